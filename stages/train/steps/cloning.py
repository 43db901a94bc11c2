"""Behaviour cloning: how a run that starts from logs or another policy keeps what that knows.

Round 1 begins with a warm-up, in which the critics learn while the actor is cloned or stands still.
The error that remains tells how much the replay's actions vary. Where they vary little, the critics
know nothing of other actions, so cloning goes on with a weight in inverse proportion to that error.
The weight fades as the simulator's own rows arrive.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...config.model import OFFLINE_UPDATES, Config, TrainConfig
from ...learner.setup import Hyperparameters
from ...learner.terms.cloning import Cloning
from ..training import Training

_CLONING_SHARE = 0.999  # the rest lets the actor's noise adapt
_CLONING_UPDATES = 2 * OFFLINE_UPDATES
_LEAST_ERROR = 1e-3
_NEGLIGIBLE = 1e-3
_HALF_FROM = 10_000  # new rows, from which on they are half of each minibatch


def prepare(training: Training) -> None:
    """It keeps the tensor `cloning_error`."""
    config, progress, tensors = training.config, training.progress, training.learner.tensors
    # A first round that collects nothing starts from logs, whether or not it says so.
    if progress.round == 1 and (config.start_from or not progress.env_steps):
        first, training.updates = first_round_updates(config, progress.env_steps)
        tensors["cloning_error"] = np.array([_warm_up(training, first)])
    if "cloning_error" in tensors:
        steps, size = progress.steps_after_first_round, training.replay.size
        share = cloning_share(config.train, float(tensors["cloning_error"][0]), steps)
        training.settings = with_cloning(training.settings, config, share)
        training.draw_rows = partial(draw_rows, size, min(steps, size), rng=training.draws)


def _warm_up(training: Training, updates: int) -> float:
    """Returns the cloning error of its last tenth."""
    settings = with_cloning(training.settings, training.config, _CLONING_SHARE)
    if training.config.source:
        settings = replace(settings, rates=settings.rates._replace(actor=0.0, temperature=0.0))
    last = max(updates // 10, settings.actor_delay)
    if updates > last:
        training.learn(settings, updates - last)
    return training.learn(settings, last).get("imitation_error", math.nan)


def with_cloning(settings: Hyperparameters, config: Config, share: float) -> Hyperparameters:
    """The greater cloning's share of the loss, the fewer quantiles the targets drop.

    Dropping them offsets an actor that seeks out the critics' errors. A cloned one does not, so the
    values would sink round by round, until ending an episode early looked best. Without a
    simulator's steps nothing else corrects those errors, so there the targets drop as usual.
    """
    drop = math.ceil(settings.drop_per_critic * (1 - share if config.rollout.steps else 1))
    terms = (*settings.terms, Cloning(share)) if share else settings.terms
    return replace(settings, terms=terms, drop_per_critic=drop)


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


def cloning_share(train: TrainConfig, cloning_error: float, env_steps: int) -> float:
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
