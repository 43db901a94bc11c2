"""Whether an observation is like those that a policy was trained on."""

from typing import Any

import numpy as np

from ..model.outliers import sane_range
from ..spaces.definitions import Box, Dict, Discrete, Image, Space, Tuple
from .policy_file import PolicyFile

_MARGIN = 0.1  # of a signal's range in training, at each end
_ROUNDING = 1e-6  # of its size, so that a constant may come in another precision
HUGE = 1e30
"""A larger value counts as not finite, since the networks would overflow on it."""


def widened(
    policy: PolicyFile, obs: np.ndarray, t: np.ndarray, padding: int = 0
) -> np.ndarray | None:
    """A policy's `obs_range`, with rows of the replay's `obs` added. Broken readings stay out.

    `t` is each row's step, and the first `padding` steps of an episode hold no readings.
    """
    obs = obs[t >= padding, : policy.spaces.observation.without_images.size]
    return union(policy.obs_range, sane_range(obs, 1)) if len(obs) else policy.obs_range


def with_recurring(
    policy: PolicyFile, obs: np.ndarray, t: np.ndarray, padding: int
) -> np.ndarray | None:
    """Likewise, with what most of these episodes reach. A short pulse is no broken reading then."""
    real = t >= padding
    obs = obs[real, : policy.spaces.observation.without_images.size]
    starts = np.flatnonzero(t[real] == padding)
    if len(starts) < 2:
        return policy.obs_range
    lows = np.quantile(np.minimum.reduceat(obs, starts), 0.5, axis=0, method="higher")
    highs = np.quantile(np.maximum.reduceat(obs, starts), 0.5, axis=0, method="lower")
    return union(policy.obs_range, (lows, highs))


def union(known: np.ndarray | None, more: Any) -> np.ndarray:
    """Of two ranges, each the lowest and the highest values."""
    low, high = np.array(more, float)
    if known is None:
        return np.array([low, high])
    return np.array([np.minimum(low, known[0]), np.maximum(high, known[1])])


class TrainedRange:
    """Each array has a value for each column of a flat observation."""

    def __init__(self, policy: PolicyFile) -> None:
        space = policy.spaces.observation
        self.whole = np.zeros(space.size, bool)
        self.whole[space.columns_of(lambda leaf: isinstance(leaf, Discrete | Image))] = True
        declared = np.array(space.bounds())
        usable = np.where(self.whole, declared, [[-HUGE], [HUGE]])
        trained = declared.copy()
        numbers = space.number_columns
        if (known := _known(policy, len(numbers))) is not None:
            trained[:, numbers] = known
        trained = trained.clip(*usable)
        trained[:, self.whole] = np.ceil(trained[0, self.whole]), np.floor(trained[1, self.whole])
        middle = trained.mean(axis=0)

        # In the observation's own precision, so that every export draws the line at the same value.
        self.dtype = np.result_type(space.flat_dtype, np.float32)
        self.low, self.high = trained.astype(self.dtype)
        self.usable = usable.astype(self.dtype)
        """The lowest and highest values that the networks can take at all."""
        self.middle = np.where(self.whole, np.floor(middle), middle).astype(self.dtype)
        self.space = _any_numbers(space)
        """It reads the shapes of the policy's observations, whatever values they hold."""

    def inside(self, rows: np.ndarray) -> Any:
        """For each value of flat rows. NaN is outside."""
        with np.errstate(over="ignore"):
            rows = rows.astype(self.dtype)
        return self._between(rows, self.low, self.high)

    def is_usable(self, rows: np.ndarray) -> np.ndarray:
        return self._between(rows, *self.usable)

    def _between(self, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (rows >= low) & (rows <= high) & (~self.whole | (np.rint(rows) == rows))


def _known(policy: PolicyFile, size: int) -> np.ndarray | None:
    if policy.obs_range is not None:
        low, high = policy.obs_range
        rounding = _ROUNDING * np.abs(policy.obs_range).max(axis=0)
        varies = high - low > (
            0 if policy.spaces.observation.flat_dtype == np.float64 else rounding
        )
        margin = np.where(varies, _MARGIN * (high - low), rounding)
        return np.array([low - margin, high + margin])
    if policy.moments and policy.moments.count:  # an imported policy, or one of format 2
        mean = policy.moments.mean
        reach = policy.spec.obs_clip * policy.moments.deviations()
        return np.array([mean - reach, mean + reach])[:, :size]
    return None


def _any_numbers(space: Space) -> Any:
    if isinstance(space, Dict):
        return Dict(spaces={key: _any_numbers(part) for key, part in space.spaces.items()})
    if isinstance(space, Tuple):
        return Tuple(spaces=tuple(map(_any_numbers, space.spaces)))
    return Box(shape=space.shape, dtype="float64", low=(None,), high=(None,))
