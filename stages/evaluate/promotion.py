"""Whether a round becomes the promoted one, and why."""

from typing import NamedTuple

from ..config.model import EvaluateConfig
from ..store.entries import Scores


class Verdict(NamedTuple):
    promoted: bool
    reason: str
    regressed: bool = False


def judge(candidate: Scores, champion: Scores | None, settings: EvaluateConfig) -> Verdict:
    """Both have played the same seeds. A tie goes to the newer, which has trained for longer."""
    if champion is None:
        return Verdict(True, "it is the first to be scored")
    shortfall = champion.mean - candidate.mean
    tolerance = abs(champion.mean) / 10 if settings.tolerance is None else settings.tolerance
    reason = (
        f"its mean of {candidate.mean:.6g} is {'' if shortfall > 0 else 'not '}below "
        f"round {champion.round}'s {champion.mean:.6g}"
    )
    return Verdict(shortfall <= 0, reason, shortfall > tolerance)
