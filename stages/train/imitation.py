"""How a run that starts from logs, a baseline or another policy keeps what that knows.

Round 1 begins with a warm-up, in which the critics learn while the actor is cloned or stands still.
The imitation error that remains tells how much the replay's actions vary. Where they vary little,
the critics know nothing of other actions, so the actor is held in inverse proportion to that error.
The hold fades as the simulator's own rows arrive.
"""

import math
from dataclasses import replace

import numpy as np

from ..config.model import OFFLINE_UPDATES, Config, TrainConfig
from .learner import Hyperparameters

_CLONING_SHARE = 0.999  # the rest lets the actor's noise adapt
_CLONING_UPDATES = 2 * OFFLINE_UPDATES
_LEAST_ERROR = 1e-3
_NEGLIGIBLE = 1e-3
_HALF_FROM = 10_000  # new rows, from which on they are half of each minibatch


def warms_up(config: Config, round: int, env_steps: int) -> bool:
    """A first round that collects nothing starts from logs, whether or not it says so."""
    return round == 1 and (config.start_from is not None or not env_steps)


def warm_up(settings: Hyperparameters, config: Config) -> Hyperparameters:
    rates = settings.rates._replace(actor=0.0, temperature=0.0) if config.source else settings.rates
    return replace(held(settings, config, _CLONING_SHARE), rates=rates)


def held(settings: Hyperparameters, config: Config, share: float) -> Hyperparameters:
    """The more the actor is held, the fewer quantiles the targets drop.

    Dropping them offsets an actor that seeks out the critics' errors. A held actor does not, so the
    values would sink round by round, until ending an episode early looked best. Without a
    simulator's steps nothing else corrects those errors, so there the targets drop as usual.
    """
    drop = math.ceil(settings.drop_per_critic * (1 - share if config.rollout.steps else 1))
    return replace(settings, imitation=share, drop_per_critic=drop)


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


def imitation_share(train: TrainConfig, cloning_error: float, env_steps: int) -> float:
    """`env_steps` are those that were collected after round 1."""
    fading = 0.5 ** (env_steps / train.imitation_half_life)
    weight = fading * train.imitation / max(cloning_error, _LEAST_ERROR)
    return weight / (1 + weight) if weight > _NEGLIGIBLE else 0.0


def draw_rows(size: int, new: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices into a replay whose last `new` rows came after round 1.

    Those get up to half the draws, or a long log would drown them (RLPD, arXiv 2302.02948).
    """
    share = 0.5 * min(new / _HALF_FROM, 1)
    if share <= new / size:
        return rng.integers(size, size=count)
    recent = rng.random(count) < share
    return rng.integers(np.where(recent, size - new, 0), np.where(recent, size, size - new))
