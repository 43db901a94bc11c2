"""What a round's episodes show about each rule: that it is kept, that it is broken, or neither."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..config.model import Limit
from ..config.proof import UNSEEN, clean_episodes
from ..store.results import Finding, Results, Status
from .episodes import Episodes, by_condition
from .rules import METRICS, TOLERATED_FAILURES, Rules, describe_figure, describe_limit, where
from .statistics import (
    FEWEST,
    contributions,
    mean_at_least,
    mean_at_most,
    rate_at_least,
    rate_at_most,
)

_SURELY = 0.001
"""The risk in calling a rule broken. It is small, because the question is asked again and again."""
_ORDER: tuple[Status, ...] = ("kept", "open", "broken")
Said = tuple[Status, str]


class Sample(NamedTuple):
    """Episodes of one round: an attempt's, or without one the fixed seeds'."""

    attempt: int | None
    results: Results
    risk: float = 0.0
    """The chance of a wrong verdict that it was allowed. With 0, it can only count against."""


def assess(samples: Sequence[Sample], rules: Rules, times: float = 1.0) -> list[Finding]:
    """A rule is kept if one attempt's fresh episodes show it, and all episodes together do too.

    Without such an attempt, only the broken rules are listed. With `times`, the findings are those
    that so many times as many episodes like these would give.
    """
    everything = by_condition([(each.attempt, each.results) for each in samples])
    tried: list[list[Finding]] = []
    for proof in (each for each in reversed(samples) if each.risk):
        fresh = _findings(by_condition([(proof.attempt, proof.results)]), rules, proof.risk, times)
        pooled = _findings(everything, rules, proof.risk, times)
        merged = {(each.rule, each.scenario): each for each in fresh}
        for each in pooled:
            known = merged.get((each.rule, each.scenario))
            if not known or _ORDER.index(each.status) > _ORDER.index(known.status):
                merged[each.rule, each.scenario] = each
        tried.append([*merged.values()])
        if all_kept(tried[-1]) or broken(tried[-1]):
            return tried[-1]
    return tried[0] if tried else broken(_findings(everything, rules, _SURELY, times))


def all_kept(findings: Sequence[Finding]) -> bool:
    return bool(findings) and all(each.status == "kept" for each in findings)


def broken(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.status == "broken"]


def _findings(
    conditions: dict[str | None, Episodes], rules: Rules, risk: float, times: float
) -> list[Finding]:
    found = []
    for scenario, episodes in conditions.items():
        test, said = _Test(episodes, where(scenario), risk, times), {}
        if rules.baseline:
            paired = replace(test, episodes=episodes.paired())
            said["baseline"] = paired.lead(rules) if scenario is None else paired.no_loss(rules)
        said |= {figure: test.limit(figure, limit) for figure, limit in rules.limits.items()}
        if text := test.failures():
            said["failed_episodes"] = "open", text
        found += [
            Finding(rule=rule, scenario=scenario, status=status, text=text)
            for rule, (status, text) in said.items()
        ]
    return found


@dataclass(frozen=True)
class _Test:
    """The rules in one condition."""

    episodes: Episodes
    place: str
    risk: float
    times: float

    def lead(self, rules: Rules) -> Said:
        if not len(self.episodes):
            return "open", "it has no episode in which the baseline did not fail"
        metric, leads = self.episodes.leads(rules.metric)
        if loss := self._loss(metric, leads, _SURELY):
            return "broken", loss
        if len(leads) >= FEWEST and not leads.any():
            return "broken", f"it only equals the baseline, in all {len(leads):,} episodes"
        least = mean_at_least(leads, self.risk, self.times)
        shown = least > 0 and self._enough(leads)
        if metric == "success_rate":  # the exact sign test
            wins, decided = (self.times * count.sum() for count in (leads > 0, leads != 0))
            shown &= rate_at_least(wins, decided, self.risk) > 0.5
        size = f"{leads.mean():.3g} (at least {least:.3g}) in {METRICS[metric]}"
        if shown:
            return "kept", f"it beats the baseline by {size}, on {len(leads):,} fresh episodes"
        seen = f"it leads by {size}, on {len(leads):,} episodes"
        return "open", f"it is not shown yet to beat the baseline: {seen}"

    def no_loss(self, rules: Rules) -> Said:
        if not len(self.episodes):
            return "open", f"it has no episode{self.place} in which the baseline did not fail"
        metric, leads = self.episodes.leads(rules.metric)
        if loss := self._loss(metric, leads, _SURELY):
            return "broken", loss
        if loss := self._loss(metric, leads, (1 - rules.confidence) / 2):
            return "open", loss
        size = f"{leads.mean():.3g} in {METRICS[metric]}, on {len(leads):,} episodes"
        return "kept", f"it is not shown worse than the baseline{self.place}: it leads by {size}"

    def limit(self, figure: str, limit: Limit) -> Said:
        test = replace(self, episodes=self.episodes.paired()) if limit.uses_baseline else self
        if not len(test.episodes):
            return "open", f"it has no episode{self.place} to judge {figure} by"
        if limit.on_each_episode(figure):
            outside = test.episodes.excess(figure, limit) > 0
            what = f"its {describe_figure(figure, limit)}{self.place} was {describe_limit(limit)}"
            return test._rate(outside, limit.rate or 0.0, what)
        sides = [*test._sides(figure, limit)]
        worst = _ORDER[max(_ORDER.index(status) for status, _ in sides)]
        return worst, "; ".join(text for status, text in sides if status == worst)

    def failures(self) -> str | None:
        """Leaving out failed episodes would flatter a policy that breaks the simulator."""
        failed, total = self.episodes.failed, self.episodes.failed + len(self.episodes)
        stated = f"the simulator failed in {failed:,} of its {total:,} episodes{self.place}"
        if self.episodes.extra_failures > 0:
            return f"{stated}, which is {self.episodes.extra_failures:,} more than for the baseline"
        return f"{stated}, too many to judge it" if failed > TOLERATED_FAILURES * total else None

    def _loss(self, metric: str, leads: np.ndarray, risk: float) -> str | None:
        most = mean_at_most(leads, risk)
        if most >= 0 or len(leads) < FEWEST:
            return None
        return (
            f"it loses to the baseline{self.place} by {-leads.mean():.3g} (at least {-most:.3g}) "
            f"in {METRICS[metric]}, on {len(leads):,} episodes"
        )

    def _sides(self, figure: str, limit: Limit) -> Iterator[Said]:
        """A limit on a figure of all episodes. Where that figure is a rate, the test is exact."""
        values = self.episodes.values(figure)
        flags = figure.startswith(("info_", "success_rate")) and np.isin(values, (0, 1)).all()
        counts = figure.startswith("info_") and values.min() == 0
        what = f"its {describe_figure(figure, limit)}{self.place} was"
        if isinstance(limit.min, float) and flags and 0 < limit.min <= 1:
            what = f"it succeeded{self.place}" if figure == "success_rate" else f"{what} 1"
            yield self._rate(values == 0, 1 - limit.min, what)
        elif limit.min is not None:
            yield self._mean(figure, limit.min, -1)
        if isinstance(limit.max, float) and (
            (flags and 0 <= limit.max < 1) or (counts and not limit.max)
        ):
            yield self._rate(values > 0, limit.max, f"its {figure}{self.place} was 0")
        elif limit.max is not None:
            yield self._mean(figure, limit.max, 1)

    def _mean(self, figure: str, end: float | str, sign: int) -> Said:
        """`sign` is 1 for an upper end, and −1 for a lower one."""
        ours = contributions(figure, self.episodes.values(figure))
        values, level = (
            (self.episodes.differences(figure), 0.0) if isinstance(end, str) else (ours, end)
        )
        offset = ours.mean() - values.mean()  # the baseline's figure, or 0
        name = f"the baseline's {offset:.4g}" if isinstance(end, str) else f"the limit of {end:g}"
        stated, count = f"its {figure} of {ours.mean():.4g}", f"on {len(values):,} episodes"
        if len(values) >= FEWEST and mean_at_least(sign * values, _SURELY) > sign * level:
            side = "above" if sign > 0 else "below"
            return "broken", f"{stated}{self.place} is {side} {name}, {count}"
        bound = sign * mean_at_most(sign * values, self.risk, self.times)
        stated += f" (at {'most' if sign > 0 else 'least'} {bound + offset:.4g}){self.place}"
        if sign * (bound - level) <= 0 and self._enough(values):
            return "kept", f"{stated} keeps {name}, {count}"
        return "open", f"{stated} is not shown yet to keep {name}, {count}"

    def _rate(self, outside: np.ndarray, allowed: float, what: str) -> Said:
        """An episode in which the simulator failed is not shown to have stayed inside."""
        events, total, failed = int(outside.sum()), len(outside), self.episodes.failed
        seen = f"{total - events:,} of {total:,}" if events else f"all {total:,}"
        if events and (not allowed or rate_at_least(events, total, _SURELY) > allowed):
            wanted = f"{100 * (1 - allowed):g}%" if allowed else "all"
            return "broken", f"{what} in only {seen} episodes, where the limit asks for {wanted}"
        most = rate_at_most(
            (events + failed) * self.times, (total + failed) * self.times, self.risk
        )
        digits = 1 if most < 0.02 else 0
        share = math.floor((1 - most) * 10 ** (digits + 2)) / 10**digits
        text = f"{what} in {seen} episodes, so in at least {share:g}% of all episodes"
        if most <= (allowed or UNSEEN):
            return "kept", text
        return "open", f"{text}, but {100 * (1 - (allowed or UNSEEN)):g}% is not shown yet"

    def _enough(self, values: np.ndarray) -> bool:
        """A mean needs as many episodes as a rate, or a rare disaster is never seen."""
        return len(values) * self.times >= clean_episodes(UNSEEN, self.risk)
