"""Whether a round becomes the promoted one, and why."""

from typing import NamedTuple

from ..config.model import EvaluateConfig
from ..store.entries import Scores


class Verdict(NamedTuple):
    promoted: bool
    reason: str
    regressed: bool = False


def judge(candidate: Scores, champion: Scores | None, settings: EvaluateConfig) -> Verdict:
    """Both have played the same seeds. A tie goes to the higher mean, and then to the newer."""
    if champion is None:
        return Verdict(True, "it is the first to be scored")
    for metric in settings.metric, "mean":
        new, old = (getattr(scores, metric) or 0.0 for scores in (candidate, champion))
        if new != old:
            break
    tolerance = abs(old) / 10 if settings.tolerance is None else settings.tolerance
    reason = (
        f"its {metric.replace('_', ' ')} of {new:.6g} is {'' if new < old else 'not '}below "
        f"round {champion.round}'s {old:.6g}"
    )
    return Verdict(new >= old, reason, metric == settings.metric and old - new > tolerance)
