"""Whether a round becomes the promoted one, and why."""

from collections.abc import Sequence
from typing import NamedTuple

from ..config.model import EvaluateConfig
from ..store.results import Finding, Results
from .findings import all_hold, all_kept, broken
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
    rules = Rules.of({"evaluate": settings.model_dump()})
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
    if ours.standing == "breach" and ours.breach and not broken(findings):
        return Decision(False, ours.breach)
    if not all_hold(findings):
        faults = broken(findings) or [each for each in findings if each.status == "open"]
        return Decision(False, "; ".join(each.text for each in faults))
    reason = "; ".join(each.text for each in findings if each.scenario is None)
    obstacle = _obstacle(settings, pinned)
    if promoted and promoted.round == ours.round:
        obstacle = "it is promoted already"
    elif promoted and promoted.standing == "fit" and not all_kept(findings):
        obstacle = obstacle or f"round {promoted.round} is fit"
    elif (opponent := _to_beat(promoted)) and ours.score:
        duel = against_round(ours.score, opponent, settings.metric)
        obstacle = obstacle or (None if duel.status == "kept" else duel.text)
    elif promoted and promoted.standing == "breach":
        reason += f"; it keeps the rules, which round {promoted.round} breaks"
    return Decision(False, f"{reason}, but {obstacle}") if obstacle else Decision(True, reason)


def _to_beat(promoted: Judged | None) -> Results | None:
    """A promoted round that is not shown to keep the rules need not be beaten."""
    stands = promoted and (promoted.holds or promoted.standing == "no_rules")
    return promoted.score if promoted and stands else None


def _obstacle(settings: EvaluateConfig, pinned: int | None) -> str | None:
    if pinned:
        return f"round {pinned} is pinned"
    return "evaluate.promote is manual" if settings.promote == "manual" else None


def _regressed(ours: Results, theirs: Results, settings: EvaluateConfig) -> bool:
    both = [each.scores for each in on_equal_episodes(ours, theirs)]
    if not all(each.returns for each in both):
        return False
    new, old = (each.metrics()[settings.metric] or 0.0 for each in both)
    return old - new > (abs(old) / 10 if settings.tolerance is None else settings.tolerance)
