"""One policy's training in one round, which the steps between rounds prepare."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from ..config.model import Config
from ..learner.backends.catalog import Backend
from ..learner.setup import Hyperparameters, Statistics, TQCLearner
from ..learner.sgd import do_minibatch_sgd
from ..policy.policy_file import LearnerFile, PolicyFile
from ..store.entries import Price
from ..store.results import Results
from ..user_code import users_fault
from .replay import Replay
from .sequences import sample_sequences
from .settings import learner_setup


@dataclass
class Progress:
    round: int = 1
    env_steps: int = 0
    """Of this round."""
    steps_after_first_round: int = 0
    new_rows: int = 0
    rows_since_change: int | None = None
    """If the simulator has changed: the policy's rows that have been collected since."""


@dataclass
class Training:
    """A step may change any of this. What it adds to `learner.tensors` is stored with the round."""

    config: Config
    progress: Progress
    replay: Replay
    backend: Backend
    policy: PolicyFile
    learner: LearnerFile
    settings: Hyperparameters
    updates: int
    """In each epoch."""
    noise: np.random.Generator
    draws: np.random.Generator
    trial: Results | None = None
    """How the policy that collected the round's rows plays without noise."""
    prices: list[Price] = field(default_factory=list)
    draw_rows: Callable[[int], np.ndarray] | None = None
    """So many indices into the replay, in place of uniform ones."""
    sgd: Callable[[TQCLearner, int], Statistics] | None = None
    """Makes so many updates, in place of `epochs`."""
    reports: list[Callable[[Statistics], Statistics]] = field(default_factory=list)
    """Each changes the round's statistics."""

    def learn(self, settings: Hyperparameters, updates: int) -> Statistics:
        setup = learner_setup(self.policy, self.learner, settings)
        learner = self.backend.make(
            setup, self.replay, self.config.train.minibatch_size, self.noise
        )
        with users_fault("one of train.terms") if self.config.train.terms else nullcontext():
            statistics = (self.sgd or self.epochs)(learner, updates)
        tensors = learner.tensors()
        self.policy = replace(self.policy, weights={k: tensors.pop(k) for k in self.policy.weights})
        self.learner.tensors.update(tensors)
        return statistics

    def epochs(self, learner: TQCLearner, updates: int) -> Statistics:
        """Draw a train batch for so many updates, and go through it `num_sgd_iter` times."""
        train, policy, rng = self.config.train, self.config.policy, self.draws
        rows = updates * train.minibatch_size
        if policy.recurrent:
            batch = sample_sequences(self.replay, rows, policy.max_seq_len, policy.burn_in, rng)
        elif self.draw_rows:
            batch = self.replay.rows(self.draw_rows(rows))
        else:
            batch = self.replay.rows(rng.integers(self.replay.size, size=rows))
        standardized = ["n_step_return"] if train.standardize_fields else []
        learners, size = {"default": learner}, train.minibatch_size
        return do_minibatch_sgd(batch, learners, train.num_sgd_iter, size, standardized, rng=rng)[
            "default"
        ]
