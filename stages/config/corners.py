"""The corners of `env.randomize`. A plant is one fixed point of the range, and may be any of them.

A corner is played and stored like a scenario, under a name that says where it lies.
"""

from collections.abc import Mapping

from ..seeds import RUNS, corner_ends

Ranges = Mapping[str, tuple[float, float]]

PREFIX = "corner: "


def corner_names(ranges: Ranges) -> list[str]:
    count = min(2 ** len(corner_ends(ranges, 0)), RUNS) if corner_ends(ranges, 0) else 0
    return [
        PREFIX + ", ".join(_setting(*each) for each in corner_ends(ranges, run).items())
        for run in range(count)
    ]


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
