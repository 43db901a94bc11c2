"""The statistical test of each rule, on the episodes of one condition."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..config.corners import is_corner
from ..config.model import Limit
from ..config.proof import FEWEST, UNSEEN, clean_episodes, rate_shown
from ..store.results import Status
from .episodes import Episodes
from .rules import (
    METRICS,
    STATUSES,
    TOLERATED_FAILURES,
    Rules,
    describe_limit,
    describe_mean,
    describe_metric,
    describe_share,
    where,
)
from .statistics import contributions, mean_at_least, mean_at_most, rate_at_least, rate_at_most

SURELY = 0.001
"""The significance level for calling a rule broken. It is small, since that is asked so often."""
_ROUNDING = 1e-6  # of the returns' size: a smaller lead is none

Said = tuple[Status, str]


@dataclass(frozen=True)
class RuleTests:
    episodes: Episodes
    scenario: str | None
    rules: Rules
    significance: float
    """The significance level for calling a rule kept."""
    times: float = 1.0
    """The bounds are those of so many times as many episodes."""
    noun: str = "episodes"

    @property
    def place(self) -> str:
        return where(self.scenario)

    def all(self) -> dict[str, Said]:
        """By rule."""
        said = {}
        if self.rules.baseline and self.scenario is None:
            said["baseline"] = self._paired().lead()
        elif self.rules.baseline and not is_corner(self.scenario):
            said["baseline"] = self._paired().no_loss()
        for metric, limit in self.rules.limits_in(self.scenario).items():
            said[metric] = (self._paired() if limit.uses_baseline else self).limit(metric, limit)
        if text := self.failures():
            said["failed_episodes"] = "open", text
        return said

    def lead(self) -> Said:
        if not len(self.episodes):
            return "open", "it has no episode in which the baseline did not fail"
        metric, leads = self.episodes.leads(self.rules.metric)
        rounding = self._rounding(metric)
        if len(leads) >= FEWEST and np.abs(leads).max() <= rounding:
            return "broken", f"it only equals the baseline, in all {len(leads):,} {self.noun}"
        if loss := self._loss(metric, leads, SURELY):
            return "broken", loss
        least = mean_at_least(leads, self.significance, self.times)
        shown = least > rounding and self._enough(leads)
        if metric == "success_rate":  # the exact sign test
            wins, decided = (self.times * count.sum() for count in (leads > 0, leads != 0))
            shown &= rate_at_least(wins, decided, self.significance) > 0.5
        if shown:
            size = f"{leads.mean():.3g} (at least {least:.3g}) in {METRICS[metric]}"
            count = f"{len(leads):,} {'fresh episodes' if self.noun == 'episodes' else self.noun}"
            return "kept", f"it beats the baseline by {size}, on {count}{self._caveat(leads)}"
        return "open", f"it is not shown yet to beat the baseline: {self._gap(metric, leads)}"

    def no_loss(self) -> Said:
        if not len(self.episodes):
            return "open", f"it has no episode{self.place} in which the baseline did not fail"
        metric, leads = self.episodes.leads(self.rules.metric)
        if loss := self._loss(metric, leads, SURELY):
            return "broken", loss
        if loss := self._loss(metric, leads, (1 - self.rules.confidence) / 2):
            return "open", loss
        gap = self._gap(metric, leads)
        return "kept", f"it is not shown worse than the baseline{self.place}: {gap}"

    def limit(self, metric: str, limit: Limit) -> Said:
        if not len(self.episodes):
            return "open", f"it has no episode{self.place} to judge {metric} by"
        if limit.on_each_episode(metric):
            outside = self.episodes.excess(metric, limit) > 0
            what = f"its {describe_metric(metric, limit)}{self.place} was {describe_limit(limit)}"
            return self._rate(outside, limit.rate or 0.0, what)
        sides = [*self._sides(metric, limit)]
        worst = STATUSES[max(STATUSES.index(status) for status, _ in sides)]
        return worst, "; ".join(text for status, text in sides if status == worst)

    def failures(self) -> str | None:
        """Leaving out failed episodes would flatter a policy that breaks the simulator."""
        failed = self.episodes.failed
        total = failed + len(self.episodes)
        stated = f"the simulator failed in {failed:,} of its {total:,} episodes{self.place}"
        if self.episodes.extra_failures > 0:
            return f"{stated}, which is {self.episodes.extra_failures:,} more than for the baseline"
        return f"{stated}, too many to judge it" if failed > TOLERATED_FAILURES * total else None

    def _paired(self) -> "RuleTests":
        return replace(self, episodes=self.episodes.paired())

    def _rounding(self, metric: str) -> float:
        return _ROUNDING * float(np.abs(self.episodes.values(metric)).mean())

    def _gap(self, metric: str, leads: np.ndarray) -> str:
        verb = "leads" if leads.mean() >= 0 else "trails"
        size = f"{abs(leads.mean()):.3g} in {METRICS[metric]}"
        return f"it {verb} by {size}, on {len(leads):,} {self.noun}"

    def _loss(self, metric: str, leads: np.ndarray, significance: float) -> str | None:
        most = mean_at_most(leads, significance)
        if most >= -self._rounding(metric) or len(leads) < FEWEST:
            return None
        return (
            f"it loses to the baseline{self.place} by {-leads.mean():.3g} (at least {-most:.3g}) "
            f"in {METRICS[metric]}, on {len(leads):,} {self.noun}"
        )

    def _sides(self, metric: str, limit: Limit) -> Iterator[Said]:
        """A limit on a metric of all episodes. Where that metric is a rate, the test is exact."""
        values = self.episodes.values(metric)
        flags = metric.startswith(("info_", "success_rate")) and np.isin(values, (0, 1)).all()
        counts = metric.startswith("info_") and values.min() == 0
        what = f"its {describe_metric(metric, limit)}{self.place} was"
        if isinstance(limit.min, float) and flags and 0 < limit.min <= 1:
            text = f"it succeeded{self.place}" if metric == "success_rate" else f"{what} 1"
            yield self._rate(values == 0, 1 - limit.min, text)
        elif limit.min is not None:
            yield self._mean(metric, limit, limit.min, -1)
        if limit.max == 0 and counts:
            yield self._rate(values > 0, 0.0, f"{what} 0")
        elif isinstance(limit.max, float) and flags and 0 <= limit.max < 1:
            yield self._rate(values > 0, self._allowed_rate(limit.max, values), f"{what} 0")
        elif limit.max is not None:
            yield self._mean(metric, limit, limit.max, 1)

    def _allowed_rate(self, most: float, values: np.ndarray) -> float:
        """Zeros may be amounts, with `most` as a tolerance. Where it is too small to be shown as a
        rate, it asks for no more than `max: 0` does."""
        if values.any() or not 0 < most < UNSEEN:
            return most
        return most if clean_episodes(most, self.significance) <= self.rules.max_episodes else 0.0

    def _mean(self, metric: str, limit: Limit, end: float | str, sign: int) -> Said:
        """`sign` is 1 for an upper end, and −1 for a lower one."""
        ours = contributions(metric, self.episodes.values(metric))
        values = self.episodes.differences(metric) if isinstance(end, str) else ours
        level = 0.0 if isinstance(end, str) else end
        offset = ours.mean() - values.mean()  # the baseline's metric, or 0
        name = f"the baseline's {offset:.4g}" if isinstance(end, str) else f"the limit of {end:g}"
        stated = f"its {describe_mean(metric, limit)} of {ours.mean():.4g}"
        count = f"on {len(values):,} {self.noun}"
        if len(values) >= FEWEST and mean_at_least(sign * values, SURELY) > sign * level:
            side = "above" if sign > 0 else "below"
            return "broken", f"{stated}{self.place} is {side} {name}, {count}"
        bound = sign * mean_at_most(sign * values, self.significance, self.times)
        stated += f" (at {'most' if sign > 0 else 'least'} {bound + offset:.4g}){self.place}"
        if sign * (bound - level) <= 0 and self._enough(values):
            return "kept", f"{stated} keeps {name}, {count}{self._caveat(values)}"
        return "open", f"{stated} is not shown yet to keep {name}, {count}"

    def _rate(self, outside: np.ndarray, allowed: float, what: str) -> Said:
        """An episode in which the simulator failed is not shown to have stayed inside."""
        events = int(outside.sum())
        total = len(outside)
        failed = self.episodes.failed
        seen = f"{describe_share(total - events, total)} {self.noun}"
        if events and (not allowed or rate_at_least(events, total, SURELY) > allowed):
            wanted = f"{100 * (1 - allowed):g}%" if allowed else "all"
            only = "only " if events < total else ""
            return "broken", f"{what} in {only}{seen}, where the limit asks for {wanted}"
        most = rate_at_most(
            (events + failed) * self.times, (total + failed) * self.times, self.significance
        )
        digits = 1 if most < 0.02 else 0
        share = math.floor((1 - most) * 10 ** (digits + 2)) / 10**digits
        everything = "cases" if self.rules.by_cases else "episodes"
        text = f"{what} in {seen}, so in at least {share:g}% of all {everything}"
        if most <= (allowed or UNSEEN):
            return "kept", text
        return "open", f"{text}, but {100 * (1 - (allowed or UNSEEN)):g}% is not shown yet"

    def _enough(self, values: np.ndarray) -> bool:
        """A mean needs as many episodes as a rate, or a rare disaster is never seen."""
        fewest = FEWEST if self.rules.by_cases else clean_episodes(UNSEEN, self.significance)
        return len(values) * self.times >= fewest - 1e-9

    def _caveat(self, values: np.ndarray) -> str:
        """Few test cases make a weaker claim."""
        unseen = rate_shown(len(values) * self.times, self.significance)
        if unseen <= UNSEEN + 1e-9:
            return ""
        return f", which may miss what happens in under {math.ceil(100 * unseen)}% of all cases"
