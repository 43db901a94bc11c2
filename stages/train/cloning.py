"""Behaviour cloning: how a run that starts from logs or another policy keeps what that knows.

Round 1 begins with a warm-up, in which the critics learn while the actor is cloned or stands still.
The error that remains tells how much the replay's actions vary. Where they vary little, the critics
know nothing of other actions, so cloning goes on with a weight in inverse proportion to that error.
The weight fades as the simulator's own rows arrive.
"""

import math
from dataclasses import replace

from ..config.model import OFFLINE_UPDATES, Config
from ..learner.setup import Hyperparameters
from ..learner.terms.cloning import Cloning

_WARM_UP_SHARE = 0.999  # the rest lets the actor's noise adapt
_CLONING_UPDATES = 2 * OFFLINE_UPDATES


def with_cloning(settings: Hyperparameters, share: float) -> Hyperparameters:
    return replace(settings, terms=(*settings.terms, Cloning(share))) if share else settings


def for_warm_up(settings: Hyperparameters, config: Config) -> Hyperparameters:
    """A cloned actor does not seek out the critics' errors, so few quantiles need dropping."""
    settings = with_cloning(settings, _WARM_UP_SHARE)
    if config.rollout.steps:
        dropped = math.ceil(settings.drop_per_critic * (1 - _WARM_UP_SHARE))
        settings = replace(settings, drop_per_critic=dropped)
    if config.source:
        settings = replace(settings, rates=settings.rates._replace(actor=0.0, temperature=0.0))
    return settings


def first_round_updates(config: Config, env_steps: int) -> tuple[int, int]:
    """In each epoch: of the warm-up, and after it."""
    train = config.train
    least = train.actor_delay  # so that each part has an update of the actor
    if train.updates:
        total = train.updates_per_epoch(env_steps)
        return max(total // 2, least), max(total - total // 2, least)
    if config.source:
        usual = max(train.updates_per_epoch(env_steps), least)
        return usual, usual
    return max(_CLONING_UPDATES // train.num_sgd_iter, least), train.updates_per_epoch(0)
