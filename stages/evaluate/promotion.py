"""Whether a round becomes the promoted one, and why."""

from collections.abc import Mapping
from typing import NamedTuple

from ..config.model import EvaluateConfig
from ..store.entries import Played, Scores


class Verdict(NamedTuple):
    promoted: bool
    reason: str
    regressed: bool = False


def judge(
    candidate: Played,
    champion: Scores | None,
    settings: EvaluateConfig,
    scenarios: Mapping[str, Played] | None = None,
    baseline: Played | None = None,
    pinned: int | None = None,
) -> Verdict:
    """All have played the same seeds."""
    objections = _broken_limits(candidate, "", settings)
    for name, played in (scenarios or {}).items():
        objections += _broken_limits(played, f" in scenario {name}", settings)
    rivals = [(baseline, "the baseline"), (champion, champion and f"round {champion.round}")]
    duels = [_duel(candidate, rival, name, settings.metric) for rival, name in rivals if rival]
    objections += [reason for won, reason in duels if not won]

    regressed = False
    if champion:
        new, old = (each.figures()[settings.metric] or 0.0 for each in (candidate, champion))
        regressed = old - new > (
            abs(old) / 10 if settings.tolerance is None else settings.tolerance
        )
    if objections:
        return Verdict(False, "; ".join(objections), regressed)
    merits = "; ".join(reason for _, reason in duels) or "there is no promoted round to beat"
    if pinned:
        return Verdict(False, f"{merits}, but round {pinned} is pinned")
    if settings.promote == "manual":
        return Verdict(False, f"{merits}, but evaluate.promote is manual")
    return Verdict(True, merits)


def _duel(candidate: Played, rival: Played, name: str | None, metric: str) -> tuple[bool, str]:
    """A tie goes to the higher mean, and then to the rival."""
    ours, theirs = len(candidate.failed_episodes), len(rival.failed_episodes)
    if ours > theirs:  # leaving those out would flatter a policy that breaks the simulator
        return False, f"the simulator failed in {ours} of its episodes, and {theirs} of {name}'s"
    new, old = candidate.figures(), rival.figures()
    metric = metric if new[metric] != old[metric] else "mean"
    a, b = new[metric] or 0.0, old[metric] or 0.0
    relation = "is above" if a > b else "is below" if a < b else "only equals"
    return a > b, f"its {metric.replace('_', ' ')} of {a:.6g} {relation} {name}'s {b:.6g}"


def _broken_limits(played: Played, where: str, settings: EvaluateConfig) -> list[str]:
    figures, broken = played.figures(), []
    for metric, limit in settings.limits.items():
        value = figures[metric]
        stated = f"its {metric} of {value:.6g}{where}"
        if limit.min is not None and value < limit.min:
            broken.append(f"{stated} is below the limit of {limit.min:g}")
        if limit.max is not None and value > limit.max:
            broken.append(f"{stated} is above the limit of {limit.max:g}")
    return broken
