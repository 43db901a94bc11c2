"""A round's episodes in one condition as arrays, each beside the baseline's on the same seed."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from ..config.model import Limit
from ..config.values import is_step_metric
from ..store.estimates import describe_returns
from ..store.results import Played, Results
from .statistics import contributions

Row = dict[str, float]
SeedSet = tuple[object, Played, Played | None]
"""What tells one set of seeds from another, our episodes on them, and an opponent's."""


@dataclass(frozen=True)
class Episodes:
    ours: list[Row]
    theirs: list[Row | None]
    """None where the opponent did not play, or failed."""
    failed: int
    extra_failures: int
    """How many more of ours failed than of the opponent's, on the seeds that both played."""
    digests: list[str]
    """Of those episodes that have one."""

    @classmethod
    def of(cls, sets: Sequence[SeedSet]) -> "Episodes":
        """An episode that was played again counts once, unless it then went otherwise."""
        pairs: dict[object, tuple[Row, Row | None]] = {}
        digests: dict[object, str] = {}
        failed, ours_failed, theirs_failed = set(), set(), set()
        for series, played, opponent in sets:
            theirs = dict(_rows(opponent)) if opponent else {}
            for number, row in _rows(played):
                pairs[series, number, *row.values()] = row, theirs.get(number)
            for number, digest in zip(played.numbers(), played.digests, strict=False):
                digests[series, number] = digest
            failed |= {(series, each.id) for each in played.failed_episodes}
            if opponent:
                ours_failed |= {(series, each.id) for each in played.failed_episodes}
                theirs_failed |= {(series, each.id) for each in opponent.failed_episodes}
        rows = pairs.values()
        extra = len(ours_failed) - len(theirs_failed)
        ours = [a for a, _ in rows]
        return cls(ours, [b for _, b in rows], len(failed), extra, [*digests.values()])

    @classmethod
    def beside(cls, ours: Played, theirs: Played | None = None) -> "Episodes":
        """Of one set of seeds."""
        return cls.of([(None, ours, theirs)])

    @classmethod
    def pairs(cls, ours: Played, theirs: Played | None) -> "Episodes":
        """Only those that both have played."""
        return cls.beside(ours, theirs).paired()

    def distinct(self, known: Collection[str] = (), times: float = 1.0) -> float:
        """How many are neither copies of each other nor `known`.

        With `times`, as many as so many times the episodes would have. Those that were met only
        once tell how often a new one comes (Good and Turing).
        """
        counts = Counter(digest for digest in self.digests if digest not in known)
        without_digest = len(self) - len(self.digests)
        singles = sum(count == 1 for count in counts.values()) + without_digest
        return len(counts) + without_digest + singles * (times - 1)

    def __len__(self) -> int:
        return len(self.ours)

    def paired(self) -> "Episodes":
        kept = [place for place, row in enumerate(self.theirs) if row]
        ours = [self.ours[i] for i in kept]
        theirs = [self.theirs[i] for i in kept]
        return replace(self, ours=ours, theirs=theirs)

    def values(self, metric: str, theirs: bool = False) -> np.ndarray:
        """What each episode has of a metric: for `iqm` and its kin, that is its return."""
        own = is_step_metric(metric) or metric in ("length", "success_rate")
        rows = self.theirs if theirs else self.ours
        return np.array([row[metric if own else "return"] for row in rows if row], float)

    def differences(self, metric: str) -> np.ndarray:
        """Of paired episodes. Their mean is our metric minus the opponent's."""
        ours, theirs = (contributions(metric, self.values(metric, x)) for x in (False, True))
        return ours - theirs

    def leads(self, metric: str) -> tuple[str, np.ndarray]:
        """The differences in a metric, or in the mean return if the metric is always equal."""
        leads = self.differences(metric)
        return (metric, leads) if leads.any() else ("mean", self.differences("mean"))

    def excess(self, metric: str, limit: Limit) -> np.ndarray:
        """How far each episode lies outside a limit. It is negative inside."""
        values = self.values(metric)
        low, high = (
            self.values(metric, True) if end == "baseline" else default if end is None else end
            for end, default in ((limit.min, -np.inf), (limit.max, np.inf))
        )
        # One episode is enough to keep a `max` of the lowest return, or a `min` of the highest.
        if metric == "min" and limit.rate is None and (values <= high).any():
            high = np.inf
        if metric == "max" and limit.rate is None and (values >= low).any():
            low = -np.inf
        return np.maximum(low - values, values - high)

    def slack(self, metric: str, limit: Limit) -> float | None:
        """How far inside the limit these episodes lie. Below 0, they break it.

        It is the one measure of distance from a limit. None if no episode can tell.
        """
        episodes = self.paired() if limit.uses_baseline else self
        if not len(episodes) or (is_step_metric(metric) and metric not in episodes.ours[0]):
            return None
        if limit.on_each_episode(metric):
            worst_first = np.sort(episodes.excess(metric, limit))[::-1]
            return -float(worst_first[int((limit.rate or 0) * len(episodes))])
        slacks = []
        for end in limit.ends:
            level = episodes.metric(metric, theirs=True) if end.level == "baseline" else end.level
            slacks.append(end.sign * (level - episodes.metric(metric)))
        return min(slacks)

    def metric(self, metric: str, theirs: bool = False) -> float:
        """Of all the episodes together."""
        values = self.values(metric, theirs).tolist()
        return describe_returns(values).get(metric, fmean(values))


def by_condition(
    evidence: Sequence[tuple[object, Results]], held_out: bool = True
) -> dict[str | None, Episodes]:
    """The usual conditions, as None, and each scenario. Each result comes with its series."""
    sets: dict[str | None, list[SeedSet]] = {}
    for series, results in evidence:
        for scenario, played, baseline in results.conditions():
            sets.setdefault(scenario, []).append((series, played, baseline))
        if results.held_out and held_out:
            sets[None].append(("held-out", results.held_out, None))
    return {scenario: Episodes.of(each) for scenario, each in sets.items()}


def _rows(played: Played) -> Iterator[tuple[int, Row]]:
    columns = {
        "return": played.returns,
        "length": played.lengths,
        "success_rate": [bool(flag) for flag in played.successes],
        **played.infos,
    }
    for place, number in enumerate(played.numbers()):
        yield number, {name: float(values[place]) for name, values in columns.items()}
