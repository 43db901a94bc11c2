"""Putting columns that are named after a Dict's parts into the order of a flat row."""

import re
from collections.abc import Mapping, Sequence

from ..spaces.definitions import Dict, Space, Spaces
from ..spaces.names import signal_names
from .columns import plain

_UNIT = re.compile(r"\s*(\(.*\)|\[.*[^\d\]].*\])\s*$")  # but not an index, such as [2]
_STEM = re.compile(r"^((next|new)_)?((obs|observations?|actions?)_)?|_(next|new)$")


def in_signal_order(
    columns: Mapping[str, list[int]], header: Sequence[str], spaces: Spaces
) -> dict[str, list[int]]:
    """A ValueError says where names and places contradict each other."""
    arranged, orders = dict(columns), {}
    vectors = {"obs": spaces.observation, "new_obs": spaces.observation, "actions": spaces.action}
    for ours, space in vectors.items():
        positions = columns.get(ours, [])
        orders[ours] = order = _order([header[n] for n in positions], space)
        if ours == "new_obs" and not order and len(orders["obs"]) == len(positions):
            order = orders["obs"]
        if order:
            arranged[ours] = [positions[n] for n in order]
    return arranged


def _order(names: Sequence[str], space: Space) -> list[int]:
    """Empty if the names do not say."""
    if not isinstance(space, Dict) or len(names) < 2:
        return []
    signals = [name.removeprefix(".") for name in signal_names(space, "")]
    places = {_words(key): space.columns(key).start for key in space.spaces}
    places |= {_words(name): place for place, name in enumerate(signals)}
    found = [_place(name, places) for name in names]
    if None not in found and len(set(found)) == len(found):
        return sorted(range(len(names)), key=lambda n: found[n] or 0)
    for place, (name, named) in enumerate(zip(names, found, strict=True)):
        if len(names) == space.size and named not in (None, place):
            raise ValueError(
                f"column {name} would be read as {signals[place]}. Name the columns in this "
                f"order: {', '.join(signals)[:500]}"
            )
    return []


def _place(column: str, places: Mapping[str, int]) -> int | None:
    name = _words(_UNIT.sub("", column))
    return places.get(name, places.get(_STEM.sub("", name)))


def _words(name: str) -> str:
    return plain(re.sub(r"[.\[\],]", " ", name))
