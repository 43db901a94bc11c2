"""The corners of `env.randomize`. A plant is one fixed point of the range, and may be any of them.

A corner is played and stored like a scenario, under a name that says where it lies.
"""

from collections.abc import Mapping

Ranges = Mapping[str, tuple[float, float]]

PREFIX = "corner: "
RUNS = 16
# The columns of a two-level fractional factorial design with 16 runs. Up to four arguments get all
# of their corners, and among up to eight, any three meet in every combination of their ends.
_DESIGN = (1, 2, 4, 8, 7, 11, 13, 14, 3, 5, 6, 9, 10, 12, 15)


def corner_names(ranges: Ranges) -> list[str]:
    count = min(2 ** len(corner_ends(ranges, 0)), RUNS) if corner_ends(ranges, 0) else 0
    return [
        PREFIX + ", ".join(_setting(*each) for each in corner_ends(ranges, run).items())
        for run in range(count)
    ]


def corner_ends(ranges: Ranges, run: int) -> dict[str, float]:
    """The arguments of one run of the design."""
    varied = sorted((key, ends) for key, ends in ranges.items() if ends[0] < ends[1])
    return {
        key: ends[(run & _DESIGN[place % len(_DESIGN)]).bit_count() % 2]
        for place, (key, ends) in enumerate(varied)
    }


def is_corner(condition: str | None) -> bool:
    return condition is not None and condition.startswith(PREFIX)


def narrowed(ranges: Ranges, corner: str) -> dict[str, tuple[float, float]]:
    """The ranges, with each one that the corner names reduced to that end."""
    settings = corner.removeprefix(PREFIX).split(", ")
    fixed = {
        key: (end, end)
        for key, ends in ranges.items()
        for end in ends
        if _setting(key, end) in settings
    }
    return {**ranges, **fixed}


def _setting(key: str, end: float) -> str:
    return f"{key}={end:.12g}"
