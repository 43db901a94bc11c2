"""Putting the parts of a score or of a confirmation together."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ..errors import SimulatorOutputError
from ..store.estimates import bootstrap, wilson
from ..store.results import Played, Results

P = TypeVar("P", bound=Played)


def pooled(parts: Sequence[Results], intervals: bool = True) -> Results:
    """The episodes of all, in order."""
    fields = {}
    for field, first in parts[0].results().items():
        shares = [getattr(part, field) for part in parts]
        if isinstance(first, Played):
            fields[field] = _joined(shares, intervals)
        elif first:
            fields[field] = {n: _joined([table[n] for table in shares], intervals) for n in first}
    return Results(**fields)


def _joined(shares: Sequence[P], with_intervals: bool) -> P:
    whole = shares[0].followed_by(shares[1:])
    if not whole.returns:
        first = whole.failed_episodes[0]
        raise SimulatorOutputError(
            f"the simulator failed in every episode of a score. The first: episode {first.id}, "
            f"seed {first.seed}, {first.cause}"
        )
    if not with_intervals:
        return whole
    # Resampling one return would claim that it is certain.
    intervals = bootstrap(whole.returns) if len(whole.returns) > 1 else {}
    if any(flag is not None for flag in whole.successes):
        intervals["success_rate"] = wilson(sum(map(bool, whole.successes)), len(whole.successes))
    return whole.model_copy(update={"intervals": intervals})


def same_episodes(first: Results, second: Results, tolerance: float = 0.0) -> bool:
    """In the usual conditions and each scenario. Metrics that only one has are left out."""
    ours, theirs = first.sets(), second.sets()
    alike = (_same(x, theirs[key], tolerance) for key, x in ours.items())
    return ours.keys() == theirs.keys() and all(alike)


def _same(first: Played, second: Played, tolerance: float) -> bool:
    ours, theirs = ((x.numbers(), x.lengths, x.successes) for x in (first, second))
    if ours != theirs:
        return False
    columns = [(first.returns, second.returns)]
    columns += [(x, second.infos[name]) for name, x in first.infos.items() if name in second.infos]
    return all(np.allclose(a, b, rtol=tolerance, atol=0) for a, b in columns)
