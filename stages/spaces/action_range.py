"""How much actions move, and how often they lie at a bound."""

import numpy as np

from .definitions import Box, Space

_AT_A_BOUND = 0.01
"""As a share of the range. A squashed action comes close to its bound, and never reaches it."""


class ActionRange:
    def __init__(self, space: Space) -> None:
        self._low, self._high = space.bounds()
        self._continuous = np.zeros(space.size, bool)
        self._continuous[space.columns_of(lambda leaf: isinstance(leaf, Box))] = True
        self._continuous &= self._high > self._low
        self._width = np.where(self._continuous, self._high - self._low, 1)

    def changes(self, actions: np.ndarray) -> np.ndarray:
        """From each step to the next. Another discrete action is a change of 1."""
        return np.minimum(np.abs(np.diff(actions, axis=0)) / self._width, 1).mean(axis=1)

    def held_by(self, actions: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Whether each step's action lies at a bound that is narrower than the space's."""
        low, high = np.hsplit(bounds, 2)
        at_low = (actions <= low) & (low > self._low)
        at_high = (actions >= high) & (high < self._high)
        return np.asarray((at_low | at_high).any(axis=1), float)

    def at_a_bound(self, actions: np.ndarray) -> np.ndarray:
        share = (actions - self._low) / self._width
        near = self._continuous & (np.abs(share - 0.5) >= 0.5 - _AT_A_BOUND)
        return np.asarray(near.any(axis=1), float)
