"""Crediting what an action stores at once."""

from collections.abc import Iterator

from ...plan.surveyed import Choice
from .facts import Facts


def decide(facts: Facts) -> Iterator[Choice]:
    if facts.shaping.any():
        reason = "much of the reward pays for what an action stores, and that is credited at once"
        yield Choice("potential", facts.survey.potential, reason)
