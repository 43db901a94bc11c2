"""How many episodes it takes to show that the rules are kept."""

import math

from ..errors import InputError
from .model import EvaluateConfig, Limit

UNSEEN = 0.05
"""What happens in this share of episodes or more must not be able to go unseen."""


FEWEST = 10
"""Fewer values too often agree by chance, and then their bounds claim certainty."""
_ATTEMPTS = 3  # that an advised rate leaves room for


def attempt_significance(confidence: float, attempt: int) -> float:
    """An attempt's share of the chance of a wrong verdict. All the shares add up to the whole."""
    return (1 - confidence) / (attempt * (attempt + 1))


def clean_episodes(rate: float, significance: float) -> int:
    """So many without an event show that its rate is below this."""
    return math.ceil(math.log(significance) / math.log1p(-rate))


def rate_shown(episodes: float, significance: float) -> float:
    """The inverse of `clean_episodes`."""
    return 1 - significance ** (1 / episodes)


def episodes_needed(
    settings: EvaluateConfig, significance: float, by_cases: bool = False
) -> tuple[int, str]:
    """The fewest that can confirm a round, and the key of the rule that needs them.

    There are only so many test cases, so a mean takes those that there are, for a weaker claim.
    """
    for_a_mean = FEWEST if by_cases else clean_episodes(UNSEEN, significance)
    needed = {"evaluate.baseline": for_a_mean} if settings.baseline else {}
    for metric, limit in settings.limits.items():
        rate = _rate_to_show(metric, limit)
        needed[f"evaluate.limits.{metric}"] = (
            clean_episodes(rate, significance) if rate else for_a_mean
        )
    key = max(reversed(needed), key=needed.__getitem__)
    return max(needed[key], 2), key


def refuse_unprovable(settings: EvaluateConfig) -> None:
    if not settings.has_rules:
        return
    needed, key = episodes_needed(settings, attempt_significance(settings.confidence, 1))
    if needed > settings.max_episodes:
        raise InputError(
            f"{key} cannot be shown at a confidence of {settings.confidence:g} in fewer than "
            f"{needed:,} episodes, and evaluate.max_episodes is {settings.max_episodes:,}. Raise "
            "that, or ask for less."
        )


def refuse_too_few_cases(settings: EvaluateConfig, test_cases: int) -> None:
    if not settings.has_rules:
        return
    count = min(test_cases, settings.max_episodes)
    needed, key = episodes_needed(
        settings, attempt_significance(settings.confidence, 1), by_cases=True
    )
    if needed <= count:
        return
    advice = "Add test cases" if count == test_cases else "Raise evaluate.max_episodes"
    metric = key.removeprefix("evaluate.limits.")
    if count > 1 and metric in settings.limits and _rate_to_show(metric, settings.limits[metric]):
        rate = rate_shown(count, attempt_significance(settings.confidence, _ATTEMPTS))
        rate = math.ceil(1000 * rate) / 1000
        advice += (
            f", or ask for what these can show in up to {_ATTEMPTS} attempts: rate: {rate:g}, "
            f"which lets {100 * rate:g}% of all cases lie outside"
        )
    raise InputError(
        f"{key} needs {needed:,} test cases at a confidence of {settings.confidence:g}, and "
        f"env.cases gives {count:,}. {advice}."
    )


def _rate_to_show(metric: str, limit: Limit) -> float | None:
    """None for a limit on a mean."""
    if metric == "success_rate" and limit.rate is None and isinstance(limit.min, float):
        return 1 - limit.min if 0 < limit.min < 1 else UNSEEN
    return (limit.rate or UNSEEN) if limit.is_a_rate(metric) else None
