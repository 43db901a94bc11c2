"""Putting the shards of an evaluation together."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ..errors import SimulatorOutputError
from ..estimates import bootstrap, wilson
from ..store.entries import EvaluationPart, Played

P = TypeVar("P", bound=Played)
T = TypeVar("T")


def pooled(parts: Sequence[EvaluationPart]) -> dict[str, Any]:
    """The results of an `Evaluation`, by field."""
    results: dict[str, Any] = {"calibration": _chained([part.calibration for part in parts])}
    for field in "scores", "rescored", "held_out", "baseline":
        shares = [getattr(part, field) for part in parts]
        results[field] = joined(shares) if all(shares) else None
    for field in "scenarios", "baseline_scenarios":
        tables = [getattr(part, field) for part in parts]
        results[field] = {name: joined([table[name] for table in tables]) for name in tables[0]}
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
    whole["intervals"], flags = bootstrap(whole["returns"]), whole["successes"]
    if any(flag is not None for flag in flags):
        whole["intervals"]["success_rate"] = wilson(sum(map(bool, flags)), len(flags))
    return shares[0].model_copy(update=whole)


def _chained(tables: Sequence[Mapping[str, list[T]]]) -> dict[str, list[T]]:
    return {name: [x for table in tables for x in table.get(name, ())] for name in tables[0]}
