"""How long an update takes here, for `check`."""

import time
from contextlib import closing

import numpy as np

from ..batches.frames import Frames
from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..learner.backends.catalog import Backend
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Spaces
from .replay import Replay
from .sampling import Sampler
from .settings import hyperparameters, initial_learner, learner_setup


def update_seconds(config: Config, backend: Backend, spaces: Spaces) -> float:
    rows, rng = 1000, np.random.default_rng(0)
    config = config.model_copy(deep=True)
    config.train.replay_capacity, config.train.num_sgd_iter = rows, 1
    policy = PolicyFile.initial(config, "default", spaces)
    replay = Replay("default", policy, config.train)
    space = policy.seen.observation
    blank = SampleBatch({name: np.zeros_like(column) for name, column in replay.columns.items()})
    blank["t"] = np.arange(blank.count)
    blank["action_mask"][:] = blank["n_step_action_mask"][:] = True
    lowest = [getattr(leaf, "start", np.zeros(leaf.size)) for leaf in space.without_images.leaves()]
    blank["obs"][:] = blank["n_step_obs"][:] = np.concatenate([[], *lowest])
    if space.images:
        black = [np.zeros((1, x.size // x.frame_count), np.uint8) for _, x in space.images]
        blank["frames"][:] = Frames(black)
    replay.append(blank)

    seconds = 0.0
    settings = hyperparameters(config.train, policy.spec.head)
    state = initial_learner(config, "default", policy)

    setup = learner_setup(policy, state, settings)
    with closing(backend), backend.in_use():
        learner = backend.make(setup, replay, config.train.minibatch_size, rng)
        for updates in 1, 4, 32:  # the first is slow, and a large learner needs no more than a few
            start = time.perf_counter()
            Sampler(config, replay, rng).learn(learner, updates)
            seconds = (time.perf_counter() - start) / updates
            if updates > 1 and seconds > 0.05:
                break
    return seconds
