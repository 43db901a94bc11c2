"""Putting the shards of an evaluation together."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ..errors import SimulatorOutputError
from ..store.entries import Played, Results
from ..store.estimates import bootstrap, wilson

P = TypeVar("P", bound=Played)
T = TypeVar("T")


def pooled(parts: Sequence[Results]) -> dict[str, Any]:
    """The episodes of all the shards, by the fields that the parts have them in."""
    results: dict[str, Any] = {}
    for field, first in parts[0]:
        shares = [getattr(part, field) for part in parts]
        if isinstance(first, Played):
            results[field] = joined(shares)
        elif field == "calibration":
            results[field] = _chained(shares)
        elif field.endswith("scenarios"):
            results[field] = {name: joined([table[name] for table in shares]) for name in first}
    return results


def joined(shares: Sequence[P]) -> P:
    """The episodes of all, in order, and their intervals."""
    lists = ("returns", "lengths", "successes", "failed_episodes")
    whole: dict[str, Any] = {name: [x for s in shares for x in getattr(s, name)] for name in lists}
    whole |= {name: _chained([getattr(s, name) for s in shares]) for name in ("policies", "infos")}
    if not whole["returns"]:
        first = whole["failed_episodes"][0]
        raise SimulatorOutputError(
            f"the simulator failed in every episode of a score. The first: episode {first.id}, "
            f"seed {first.seed}, {first.cause}"
        )
    # Resampling one return would claim that it is certain.
    whole["intervals"] = bootstrap(whole["returns"]) if len(whole["returns"]) > 1 else {}
    flags = whole["successes"]
    if any(flag is not None for flag in flags):
        whole["intervals"]["success_rate"] = wilson(sum(map(bool, flags)), len(flags))
    return shares[0].model_copy(update=whole)


def _chained(tables: Sequence[Mapping[str, list[T]]]) -> dict[str, list[T]]:
    return {name: [x for table in tables for x in table.get(name, ())] for name in tables[0]}
