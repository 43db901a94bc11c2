"""Taking out the reward that no action changes."""

from collections.abc import Iterator

from ...plan.surveyed import Choice
from .facts import Facts


def decide(facts: Facts) -> Iterator[Choice]:
    if facts.exogenous_reward:
        reason = "signals that no action moves explain most of the reward, and that is taken out"
        yield Choice("exogenous_reward", facts.exogenous_reward, reason)
