"""Returns over whole trajectories that lie one after another in a batch."""

import numpy as np

from .sample_batch import SampleBatch


def add_n_step_returns(batch: SampleBatch, gamma: float, n: int) -> None:
    """Add what a target needs: return + discount · V(new_obs of the row `offset` further on).

    The sum stops at a trajectory's end. After a termination the discount is 0; after a time
    limit it is not, because the task would have gone on.
    """
    rewards, terminated = batch["train_rewards"], batch["terminateds"]
    if n == 1:  # the same, several times sooner
        batch["n_step_return"] = rewards + 0.0
        batch["n_step_discount"] = gamma * (1.0 - terminated)
        batch["n_step_offset"] = np.zeros(batch.count, np.int32)
        return
    rows = np.arange(batch.count)
    ends = np.flatnonzero(terminated | batch["truncateds"] | (rows == batch.count - 1))
    offsets = np.minimum(ends[np.searchsorted(ends, rows)] - rows, n - 1)
    powers = np.array([gamma ** (k + 1) for k in range(n)])
    batch["n_step_return"] = n_step_sums(rewards, offsets, gamma)
    batch["n_step_discount"] = np.where(terminated[rows + offsets], 0.0, powers[offsets])
    batch["n_step_offset"] = offsets.astype(np.int32)


def n_step_sums(values: np.ndarray, offsets: np.ndarray, gamma: float) -> np.ndarray:
    """For each row, the discounted sum from its own value to that `offset` rows further on."""
    sums = values.astype(np.float64)
    for k in range(1, offsets.max(initial=0) + 1):
        reaching = np.flatnonzero(offsets >= k)
        sums[reaching] += gamma**k * values[reaching + k]
    return sums


def add_discounted_returns(batch: SampleBatch, gamma: float) -> None:
    """Add the discounted sum of each row's remaining rewards, with no bootstrap."""
    ends = (batch["terminateds"] | batch["truncateds"]).tolist()
    returns = batch["train_rewards"].tolist()
    rest = 0.0
    for row in reversed(range(batch.count)):
        rest = returns[row] = returns[row] + (0.0 if ends[row] else gamma * rest)
    batch["discounted_return"] = np.array(returns, float)
