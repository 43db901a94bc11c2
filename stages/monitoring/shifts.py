"""Whether episodes lie elsewhere than the reference's do.

A real plant is one of the many that a run may draw, so its episodes need not be spread as the
reference's are. They count as shifted only when many of them lie beyond the reference's tail.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..promotion.statistics import rate_at_least
from ..store.results import Profile

SIGNIFICANCE = 0.01
"""Of a false alarm. All signals share it."""
TAIL = 0.01
"""Of the reference, on each side. A plant near an end of its range lies there in every episode."""
_STILL = 0.05  # of the episodes
_MANY = 0.25  # of the episodes
_SLACK, _ROUNDING = 0.1, 1e-4  # of a signal's deviation, and of its size

Side = Literal["higher", "lower"]


class Shift(NamedTuple):
    signal: int
    how: str
    ours: float
    theirs: float


def beyond(logged: np.ndarray, known: np.ndarray, slack: float, significance: float) -> Side | None:
    """On which side a metric of each episode has left the reference, if it has."""
    logged = logged[np.isfinite(logged)]
    for sign in 1, -1:
        ours, theirs = sign * logged, sign * known
        outside = ours > np.quantile(theirs, 1 - TAIL) + slack

        # A few episodes are enough if most are far off.
        far = (ours > theirs.max() + np.ptp(theirs) + slack).sum()
        if 2 * far > len(ours) or are_many(outside, significance):
            return "higher" if sign > 0 else "lower"
    return None


def are_many(episodes: np.ndarray, significance: float) -> bool:
    """Whether the share of those that are true is shown to be large."""
    count = int(episodes.sum())
    return count > 0 and rate_at_least(count, len(episodes), significance) > _MANY


def shifts(logged: Sequence[Profile], known: Sequence[Profile], runs_on: bool) -> Iterator[Shift]:
    """A plant that `runs_on` has no start-up, and may rest wherever an episode passes."""

    means, deviations = table(logged, "means"), table(logged, "deviations")
    their_means, their_deviations = table(known, "means"), table(known, "deviations")
    spread = np.sqrt((their_deviations**2).mean(axis=0) + their_means.var(axis=0))
    slacks = _SLACK * spread + _ROUNDING * np.abs(their_means).max(axis=0)
    passed = 2 * their_deviations.mean(axis=0) if runs_on else np.zeros(len(slacks))
    significance = SIGNIFICANCE / (3 * len(slacks))
    for n, slack in enumerate(slacks):
        if np.isnan(means[:, n]).all():
            continue
        levels = float(np.nanmean(means[:, n])), float(their_means[:, n].mean())
        spreads = float(np.nanmean(deviations[:, n])), float(their_deviations[:, n].mean())
        if side := beyond(means[:, n], their_means[:, n], slack + passed[n], significance):
            yield Shift(n, f"is {side}: its mean", *levels)

        elif beyond(deviations[:, n], their_deviations[:, n], slack, significance) == "higher":
            yield Shift(n, "varies more: its deviation", *spreads)


def usually_moves(known: Sequence[Profile]) -> np.ndarray:
    """For each signal, whether it stands still in hardly any episode."""
    still = table(known, "deviations") <= 1e-9 * np.abs(table(known, "means"))
    return still.mean(axis=0) < _STILL


def table(profiles: Sequence[Profile], field: str) -> np.ndarray:
    """A row for each episode."""
    return np.array([getattr(each, field) for each in profiles], float)
