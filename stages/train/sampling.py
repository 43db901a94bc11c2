"""Drawing a round's minibatches from the replay, and learning from them."""

from dataclasses import dataclass

import numpy as np

from ..config.model import Config
from ..learner.setup import Statistics, TQCLearner
from ..learner.sgd import do_minibatch_sgd
from .prioritized import prioritized_sgd
from .replay import Replay
from .row_weights import draw_rows
from .sequences import sample_sequences


@dataclass(frozen=True)
class Sampler:
    config: Config
    replay: Replay
    rng: np.random.Generator
    first: int = 0
    """The rows before this one have faded."""
    weights: np.ndarray | None = None
    """Of the others."""
    priorities: np.ndarray | None = None
    """Likewise, for prioritized replay. Learning updates them."""

    def learn(self, learner: TQCLearner, updates: int) -> Statistics:
        """Draw a train batch for so many updates, and go through it `num_sgd_iter` times."""
        train, policy, replay = self.config.train, self.config.policy, self.replay
        size, rng = train.minibatch_size, self.rng
        if self.priorities is not None:
            rows = replay.rows(np.arange(self.first, replay.size))
            return prioritized_sgd(rows, self.priorities, learner, updates, size, rng, self.weights)
        count = updates * size
        if policy.recurrent:
            lengths = policy.max_seq_len, policy.burn_in
            batch = sample_sequences(replay, count, *lengths, rng, self.first, self.weights)
        elif self.weights is None:
            batch = replay.rows(self.first + rng.integers(replay.size - self.first, size=count))
        else:
            batch = replay.rows(self.first + draw_rows(self.weights, count, rng))
        standardized = ["n_step_return"] if train.standardize_fields else []
        learners = {"default": learner}
        found = do_minibatch_sgd(batch, learners, train.num_sgd_iter, size, standardized, rng=rng)
        return found["default"]
