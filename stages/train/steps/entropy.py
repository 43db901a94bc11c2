"""Lowering the entropy that continuous actions aim for, where their noise costs too much.

Near its best action, a policy loses about α/2 of reward to the noise in each dimension. A gait
hardly notices the usual noise. A plant that is held at a set point does, and α then grows large
beside the rewards' deviation, so that the critics learn nothing of finer control.
"""

from dataclasses import replace

import numpy as np

from ...model.outliers import sane_range
from ...model.value_scale import value_scale
from ..training import Training

_MOST_ALPHA = 0.1  # as a share of the rewards' deviation
_LOWEST = -2.5  # below the usual entropy, in each dimension
_FASTEST, _SETTLED = 0.3e-3, 2000  # the largest change for each update; updates until α has settled


def prepare(training: Training) -> None:
    """It keeps the tensor `entropy_offset`."""
    train, tensors = training.config.train, training.learner.tensors
    size, target = training.policy.spec.head.continuous_size, training.settings.target_entropy
    if not size or (train.target_entropy, train.entropy_per_action) != ("auto", "auto"):
        return
    offset, rows = tensors.get("entropy_offset", np.zeros(1)), training.replay.rows()
    rewards, factor, units = rows["rewards"], train.outlier_factor, value_scale(tensors)
    rewards = rewards.clip(*sane_range(rewards, factor)) if factor else rewards
    # Where each step earns about the same, what is at stake is the value that a termination loses.
    deviation = (rewards - units.offset * (rows["n_step_discount"] == 0)).std()
    if tensors["updates"][0] >= _SETTLED and deviation:
        alpha = np.exp(tensors["log_alpha"][0]) * units.scale
        excess = np.log(alpha / deviation / _MOST_ALPHA).clip(-1, 1)
        offset = (offset - _FASTEST * min(training.updates, 1000) * excess).clip(_LOWEST, 0)
    tensors["entropy_offset"], shift = offset, float(offset[0]) * size
    lowered = (target[0] + shift, *target[1:]) if isinstance(target, tuple) else target + shift
    training.settings = replace(training.settings, target_entropy=lowered)
