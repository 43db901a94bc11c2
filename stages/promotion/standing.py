"""What a run serves, and how that stands under today's rules. Everything else reads it here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..config.resolve import differences
from ..config.rules import JUDGES
from ..store.results import Finding
from ..store.rounds import Evidence
from ..store.state import State
from .breaches import still_stands
from .findings import Sample, all_hold, all_kept, broken
from .rules import Rules
from .screening import objections

Standing = Literal["fit", "no_rules", "unproven", "breach"]


@dataclass(frozen=True)
class Criteria:
    """What a round is judged under: a stored config, and the code."""

    config: Mapping[str, Any]
    stamp: str | None

    @classmethod
    def today(cls, state: State) -> "Criteria":
        assert state.current
        return cls(state.current.config, state.stamp)

    @property
    def rules(self) -> Rules:
        return Rules.of(self.config)

    def hold_for(self, state: State, config: str, stamp: str | None) -> bool:
        """The one test of whether episodes still count. How many were asked for does not matter."""
        return stamp == self.stamp and same_rules(state.configs[config], self.config)

    def evidence(self, state: State, round: int) -> list[Evidence]:
        """Oldest first."""
        stored = state.rounds[round - 1].evidence
        return [each for each in stored if self.hold_for(state, each.config, each.stamp)]

    def samples(self, state: State, round: int) -> list[Sample]:
        return [
            Sample(each.attempt, each, each.significance) for each in self.evidence(state, round)
        ]

    def score(self, state: State, round: int) -> Evidence | None:
        """The round's fullest score on the fixed seeds, unless it has too few episodes."""
        fixed = (each for each in self.evidence(state, round) if each.attempt is None)
        best = max(fixed, key=lambda each: (each.scores.count, each.entry), default=None)
        return best if best and best.scores.count >= self.config["evaluate"]["episodes"] else None


def same_rules(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return first == second or differences(first, second, JUDGES).keys() <= {"evaluate.episodes"}


@dataclass(frozen=True)
class Judged:
    """How one round stands."""

    round: int
    rules: Rules
    standing: Standing
    score: Evidence | None
    """Its fixed seeds, if it has played them under these criteria."""
    confirmation: Evidence | None
    """The newest attempt that has ended under these criteria."""
    findings: list[Finding]
    breach: str | None
    """The rules that it broke, in words."""
    time: str
    """Of its newest episodes."""

    @property
    def holds(self) -> bool:
        """Whether it is fit, or would be if its episodes were not so often copies."""
        return bool(self.score) and all_hold(self.findings)


def judged(state: State, round: int, criteria: Criteria | None = None) -> Judged:
    """It reads the findings that were stored with the newest episodes, and works out none."""
    criteria = criteria or Criteria.today(state)
    rules = criteria.rules
    evidence = criteria.evidence(state, round)
    score = criteria.score(state, round)
    findings = evidence[-1].findings if evidence else []
    if not broken(findings):
        findings = _with_earlier_breaches(findings, state, round, criteria)
    faults = [each.text for each in broken(findings)]
    standing: Standing = "breach" if faults else "unproven"
    if score and not rules.exist:
        standing = "no_rules"
    elif score and all_kept(findings):
        standing = "fit"
    elif score and not state.code:  # an earlier release judged it, by its score alone
        faults = objections(score, rules)
    confirmation = next((each for each in reversed(evidence) if each.decision), None)
    breach = "; ".join(faults) or None
    time = evidence[-1].time if evidence else ""
    return Judged(round, rules, standing, score, confirmation, findings, breach, time)


def _with_earlier_breaches(
    findings: list[Finding], state: State, round: int, criteria: Criteria
) -> list[Finding]:
    """Those found under other rules, or in the run that this one was forked from.

    Under the same rules the newest findings have weighed those episodes already.
    """
    inherited = state.inherited.get(round, ())
    earlier = {
        (each.finding.rule, each.finding.scenario): each.finding
        for each in state.breaches(round)
        if (each in inherited or not same_rules(each.config, criteria.config))
        and still_stands(each, criteria.config, criteria.stamp)
    }
    return [*earlier.values(), *(x for x in findings if (x.rule, x.scenario) not in earlier)]


def served(state: State) -> Judged | None:
    return judged(state, state.promoted_round) if state.promoted_round else None


def reaches(state: State, round: int, value: float) -> bool:
    """Whether the metric is at least this in every set of episodes that the round has played."""
    criteria = Criteria.today(state)
    sets = [
        x for each in criteria.evidence(state, round) for x in (each.scores, each.held_out) if x
    ]
    return all((each.metrics()[criteria.rules.metric] or 0.0) >= value for each in sets)
