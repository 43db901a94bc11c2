"""How many episodes it takes to show that the rules are kept."""

import math

from ..errors import InputError
from .model import EvaluateConfig, Limit

UNSEEN = 0.05
"""What happens in this share of episodes or more must not be able to go unseen."""


def attempt_risk(confidence: float, attempt: int) -> float:
    """An attempt's share of the chance of a wrong verdict. All the shares add up to the whole."""
    return (1 - confidence) / (attempt * (attempt + 1))


def clean_episodes(rate: float, risk: float) -> int:
    """So many without an event show that its rate is below this."""
    return math.ceil(math.log(risk) / math.log1p(-rate))


def episodes_needed(settings: EvaluateConfig, risk: float) -> tuple[int, str]:
    """The fewest that can confirm a round, and the key of the rule that needs them."""
    rates = {f"evaluate.limits.{k}": _rate_to_show(k, x) for k, x in settings.limits.items()}
    if settings.baseline:
        rates["evaluate.baseline"] = UNSEEN
    key = min(rates, key=rates.__getitem__)
    return max(clean_episodes(rates[key], risk), 2), key


def refuse_unprovable(settings: EvaluateConfig) -> None:
    if not settings.has_rules:
        return
    needed, key = episodes_needed(settings, attempt_risk(settings.confidence, 1))
    if needed > settings.max_episodes:
        raise InputError(
            f"{key} cannot be shown at a confidence of {settings.confidence:g} in fewer than "
            f"{needed:,} episodes, and evaluate.max_episodes is {settings.max_episodes:,}. Raise "
            "that, or ask for less."
        )


def _rate_to_show(figure: str, limit: Limit) -> float:
    if figure == "success_rate" and limit.rate is None and isinstance(limit.min, float):
        return 1 - limit.min if 0 < limit.min < 1 else UNSEEN
    return limit.rate or UNSEEN
