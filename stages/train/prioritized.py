"""Prioritized replay (Schaul et al., 2016, arXiv 1511.05952), by each row's last critic loss."""

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..learner.setup import Statistics, TQCLearner
from ..learner.sgd import mean_statistics

EXPONENT, IMPORTANCE = 0.6, 0.4
_FLOOR = 1e-6  # so that every row can still be drawn
_FAN = 32


class SumTree:
    """Draws indices in proportion to their values. Each level sums groups of _FAN below it."""

    def __init__(self, values: np.ndarray) -> None:
        self._levels: list[np.ndarray] = []
        while not self._levels or len(values) > 1:
            self._levels.append(np.pad(values.astype(float), (0, -len(values) % _FAN)))
            values = self._levels[-1].reshape(-1, _FAN).sum(axis=1)
        self.values = self._levels[0]

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        indices = np.zeros(len(uniform), np.int64)
        rows = np.arange(len(uniform))
        for level in reversed(self._levels):
            children = level.reshape(-1, _FAN)[indices]
            ends = children.cumsum(axis=1)
            # Short of the last end, so that rounding never lands on padding.
            place = np.minimum(uniform, 1 - 1e-12) * ends[:, -1]
            child = (ends <= place[:, None]).sum(axis=1)
            uniform = 1 - (ends[rows, child] - place) / children[rows, child]
            indices = indices * _FAN + child
        return indices

    def set(self, indices: np.ndarray, values: np.ndarray) -> None:
        for level in self._levels:
            level[indices] = values
            indices = indices // _FAN
            values = level.reshape(-1, _FAN)[indices].sum(axis=1)


def carry_over(priorities: np.ndarray | None, new_rows: int, size: int) -> np.ndarray:
    """The priorities of the replay's rows, oldest first. Unseen rows get the highest so far."""
    known = np.empty(0, np.float32) if priorities is None else priorities
    highest = known.max() if len(known) else 1.0
    joined = np.concatenate([known, np.full(new_rows, highest, np.float32)])[-size:]
    return np.pad(joined, (size - len(joined), 0), constant_values=highest)


def prioritized_sgd(
    rows: SampleBatch,
    priorities: np.ndarray,
    learner: TQCLearner,
    updates: int,
    size: int,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> Statistics:
    """Draws each minibatch by `priorities`, and updates them in place. Returns mean statistics.

    The rows' `weights` are wanted, so the importance weights do not undo them.
    """
    weights = np.ones(len(priorities)) if weights is None else weights
    tree = SumTree(weights * priorities.astype(float) ** EXPONENT)
    steps = []
    for _ in range(updates):
        indices = tree.draw(rng.random(size))
        batch = rows.take(indices)
        chances = tree.values[indices] / weights[indices]
        batch["weights"] = (chances / chances.min()) ** -IMPORTANCE
        steps.append(learner.learn_on_batch(batch))
        if not np.isfinite(steps[-1]["critic_loss"]):
            break  # the stage reports it
        priorities[indices] = learner.row_losses() + _FLOOR
        tree.set(indices, weights[indices] * priorities[indices].astype(float) ** EXPONENT)
    return mean_statistics(steps)
