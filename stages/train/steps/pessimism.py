"""Whether the critics should err on the low side.

Where a mistake ends the episode, an overestimate costs much, so they should. Elsewhere it is soon
corrected, and pessimism only hides rare rewards, which lie in the top quantiles.
"""

from dataclasses import replace

import numpy as np

from ..training import Training


def prepare(training: Training) -> None:
    train, settings = training.config.train, training.settings
    # Without a simulator's steps, nothing corrects an overestimate.
    if not training.config.rollout.steps or can_fail(training):
        return
    if train.top_quantiles_to_drop_per_net == "auto":
        settings = replace(settings, drop_per_critic=0)
    if train.actor_value == "auto":
        settings = replace(settings, lowest_critic=False)
    training.settings = settings


def can_fail(training: Training) -> bool:
    """Whether some episode has ended for less than going on well would have earned.

    The mean reward would not do: a policy that has yet to learn may earn less than nothing.
    """
    rows = training.replay.rows()
    returns, discounts = rows["n_step_return"], rows["n_step_discount"]
    ended = discounts == 0
    if ended.all() or not ended.any():
        return False
    going_on = np.quantile(returns[~ended], 0.9) / max(1 - discounts[~ended].mean(), 1e-6)
    return bool(returns[ended].min() < going_on)
