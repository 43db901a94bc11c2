"""Whether a round becomes the promoted one, and why."""

from collections.abc import Sequence
from typing import NamedTuple

from ..config.model import EvaluateConfig
from ..store.results import Finding, Results
from .findings import all_kept, broken
from .rules import Rules
from .screening import against_round, on_equal_episodes, screen
from .standing import Judged


class Decision(NamedTuple):
    promoted: bool
    reason: str
    regressed: bool = False
    candidate: bool = False


def decide_on_score(
    score: Results,
    findings: Sequence[Finding],
    promoted: Judged | None,
    settings: EvaluateConfig,
    pinned: int | None = None,
) -> Decision:
    """Where there are rules, a good score only makes a candidate."""
    rules = Rules(settings.metric, settings.limits, settings.baseline, settings.confidence)
    found = screen(score, rules)
    merits = [found[-1].text] if score.baseline else []
    regressed = False
    if promoted and promoted.score and promoted.standing != "breach":
        regressed = _regressed(score, promoted.score, settings)
    if opponent := _to_beat(promoted):
        found.append(against_round(score, opponent, rules.metric))
        merits.append(found[-1].text)
    if faults := broken(found) or broken(findings):
        return Decision(False, "; ".join(each.text for each in faults), regressed)
    reason = "; ".join(merits) or "there is no promoted round to beat"
    if obstacle := _obstacle(settings, pinned):
        return Decision(False, f"{reason}, but {obstacle}")
    if rules.exist:
        return Decision(False, f"{reason}, but it is not confirmed", candidate=True)
    return Decision(True, reason)


def decide_on_confirmation(
    ours: Judged,
    findings: Sequence[Finding],
    promoted: Judged | None,
    settings: EvaluateConfig,
    pinned: int | None = None,
) -> Decision:
    if not all_kept(findings):
        faults = broken(findings) or [each for each in findings if each.status == "open"]
        return Decision(False, "; ".join(each.text for each in faults))
    reason = "; ".join(each.text for each in findings if each.scenario is None)
    obstacle = _obstacle(settings, pinned)
    if promoted and promoted.round == ours.round:
        obstacle = "it is promoted already"
    elif (opponent := _to_beat(promoted)) and ours.score:
        duel = against_round(ours.score, opponent, settings.metric)
        obstacle = obstacle or (None if duel.status == "kept" else duel.text)
    elif promoted and promoted.standing == "breach":
        reason += f"; it keeps the rules, which round {promoted.round} breaks"
    return Decision(False, f"{reason}, but {obstacle}") if obstacle else Decision(True, reason)


def _to_beat(promoted: Judged | None) -> Results | None:
    """A promoted round that is not shown to keep the rules need not be beaten."""
    return promoted.score if promoted and promoted.standing in ("fit", "no_rules") else None


def _obstacle(settings: EvaluateConfig, pinned: int | None) -> str | None:
    if pinned:
        return f"round {pinned} is pinned"
    return "evaluate.promote is manual" if settings.promote == "manual" else None


def _regressed(ours: Results, theirs: Results, settings: EvaluateConfig) -> bool:
    both = [each.scores for each in on_equal_episodes(ours, theirs)]
    if not all(each.returns for each in both):
        return False
    new, old = (each.figures()[settings.metric] or 0.0 for each in both)
    return old - new > (abs(old) / 10 if settings.tolerance is None else settings.tolerance)
