"""How long an update takes here, for `check`."""

import time
from contextlib import closing

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Spaces
from .backends.catalog import Backend
from .replay.buffer import Replay
from .trainee import hyperparameters, initial_learner, learner_setup, sgd


def update_seconds(config: Config, backend: Backend, spaces: Spaces) -> float:
    rows, rng = 1000, np.random.default_rng(0)
    config = config.model_copy(deep=True)
    config.train.replay_capacity, config.train.num_sgd_iter = rows, 1
    replay = Replay("default", spaces, config.train)
    blank = SampleBatch({name: np.ones_like(column) for name, column in replay.columns.items()})
    blank["t"], blank["policy_actions"][:] = np.arange(rows), 0
    lowest = [getattr(leaf, "start", np.zeros(leaf.size)) for leaf in spaces.observation.leaves()]
    blank["obs"][:] = blank["n_step_obs"][:] = np.concatenate(lowest)
    replay.append(blank)

    policy, seconds = PolicyFile.initial(config, "default", spaces), 0.0
    settings = hyperparameters(config.train, policy.spec.head)
    setup = learner_setup(policy, initial_learner(config, "default", policy), settings)
    with closing(backend), backend.in_use():
        learner = backend.make(setup, replay, config.train.minibatch_size, rng)
        for updates in 1, 4, 32:  # the first is slow, and a large learner needs no more than a few
            start = time.perf_counter()
            sgd(config, learner, replay, updates, rng)
            seconds = (time.perf_counter() - start) / updates
            if updates > 1 and seconds > 0.05:
                break
    return seconds
