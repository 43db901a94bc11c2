"""Lowering the entropy that continuous actions aim for, where their noise costs too much.

Near its best action, a policy loses about α/2 of reward to the noise in each dimension. A
locomotion task hardly notices the usual noise. A plant that is held at a set point does, and α then
grows large beside the rewards' deviation, so that the critics learn nothing of finer control.
"""

from collections.abc import Iterator

import numpy as np

from ...model.value_scale import value_scale
from ...plan.surveyed import Choice
from ..settings import target_entropies
from .facts import Facts

KEY = "train.target_entropy"
_MOST_ALPHA = 0.1  # as a share of the rewards' deviation
_MOST_LOWERED = 2.5  # in each dimension
_FASTEST = 0.3e-3  # in each dimension, for each update
_SETTLED = 2000  # updates, until α has


def decide(facts: Facts) -> Iterator[Choice]:
    train, size = facts.config.train, facts.head.continuous_size
    usual = target_entropies(train, facts.head)[0]
    if (train.target_entropy, train.entropy_per_action) != ("auto", "auto"):
        yield Choice(KEY, usual, "it is set")
        return
    last = facts.last.settings.get(KEY, usual)
    assert isinstance(last, int | float)
    step = _FASTEST * min(facts.updates, 1000) * size * _excess(facts)
    target = min(max(last - step, usual - _MOST_LOWERED * size), usual)
    yield Choice(
        KEY, target, "more noise would cost too much" if target < usual else "the usual one"
    )


def _excess(facts: Facts) -> float:
    """From −1 to 1: how far α is too high, as a logarithm."""
    units = value_scale(facts.learner)
    # Where each step earns about the same, what is at stake is the value that a termination loses.
    lost = units.offset * (facts.rows["n_step_discount"] == 0)
    deviation = (facts.rewards + facts.shaping - lost).std()
    if facts.learner["updates"][0] < _SETTLED or not deviation:
        return 0.0
    alpha = np.exp(facts.learner["log_alpha"][0]) * units.scale
    return float(np.log(alpha / deviation / _MOST_ALPHA).clip(-1, 1))
