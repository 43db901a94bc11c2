"""Whether a round becomes the promoted one, and why."""

from typing import NamedTuple

from ..config.model import EvaluateConfig
from ..store.checks import Rules, checks, duel, objections
from ..store.entries import Results


class Decision(NamedTuple):
    promoted: bool
    reason: str
    regressed: bool = False


def judge(
    candidate: Results,
    champion: Results | None,
    settings: EvaluateConfig,
    pinned: int | None = None,
) -> Decision:
    """Both have played the same seeds. A champion that breaks the rules need not be beaten."""
    rules = Rules(settings.metric, settings.limits, settings.baseline)
    found = checks(candidate, rules)
    merits = [found[-1].finding] if candidate.baseline else []
    regressed = False
    if champion and objections(champion, rules):
        merits.append(f"it keeps the rules, which round {champion.scores.round} breaks")
    elif champion and _always_zero(candidate) and _always_zero(champion):
        merits.append(f"it is newer than round {champion.scores.round}, and both always score 0")
    elif champion:
        name = f"round {champion.scores.round}"
        found.append(duel(candidate, champion.scores, champion.scenarios, name, settings.metric))
        merits.append(found[-1].finding)
        regressed = _regressed(candidate, champion, settings)

    if failed := [check.finding for check in found if not check.passed]:
        return Decision(False, "; ".join(failed), regressed)
    reason = "; ".join(merits) or "there is no promoted round to beat"
    if pinned:
        return Decision(False, f"{reason}, but round {pinned} is pinned")
    if settings.promote == "manual":
        return Decision(False, f"{reason}, but evaluate.promote is manual")
    return Decision(True, reason)


def _always_zero(results: Results) -> bool:
    """As in self-play of a zero-sum game, where a tie would serve the first round for ever."""
    return not any(
        any(played.returns) or any(played.successes) or played.failed_episodes
        for _, played, _ in results.conditions()
    )


def _regressed(candidate: Results, champion: Results, settings: EvaluateConfig) -> bool:
    new, old = (each.scores.figures()[settings.metric] or 0.0 for each in (candidate, champion))
    return old - new > (abs(old) / 10 if settings.tolerance is None else settings.tolerance)
