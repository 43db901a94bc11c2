"""Between the policy's actions and the simulator's, for whole arrays and without connectors."""

import json
from functools import lru_cache

import numpy as np

from ..spaces.definitions import Discrete, Space
from .builtin_connectors import UnsquashActionsConnector


def action_scale(space: Space) -> UnsquashActionsConnector:
    """The space's bounds as arrays. They are kept, since making them is slow."""
    return _action_scale(space.model_dump_json())


@lru_cache(64)
def _action_scale(space: str) -> UnsquashActionsConnector:
    return UnsquashActionsConnector(json.loads(space))


def to_policy_actions(space: Space, actions: np.ndarray) -> np.ndarray:
    """[rows, flat] -> the column `policy_actions`."""
    if isinstance(space, Discrete):
        indices = actions.astype(np.int64) - space.start
        return indices if space.shape else indices[:, 0]
    scale = action_scale(space)
    unit = (actions - scale.middle) / np.where(scale.reach > 0, scale.reach, 1)
    if not scale.continuous.size:
        return unit.astype(np.int64)
    return np.hstack(
        [unit[:, scale.continuous].clip(-1, 1), unit[:, scale.discrete]], dtype=np.float32
    )


class ToEnvActions:
    """What the standard connectors do to each row, as [rows, flat]."""

    def __init__(self, space: Space) -> None:
        self._start = np.array(space.start) if isinstance(space, Discrete) else None
        self._scale = action_scale(space)
        self._dtype = space.flat_dtype if self._scale.continuous.size else np.dtype(np.int64)
        ends = self._scale.scaled(np.outer([-1, 1], np.ones(space.size)))
        self._overshoots = (self._scale.clipped(ends) != ends).any()  # by rounding

    def __call__(self, policy_actions: np.ndarray) -> np.ndarray:
        if self._start is not None:
            policy_actions = policy_actions.reshape(len(policy_actions), -1)
        return self.one(policy_actions)

    def residual(self, base: np.ndarray, share: float, policy_action: np.ndarray) -> np.ndarray:
        """A residual policy's action: from the base action, by at most a share of the range."""
        scale = self._scale
        return scale.clipped(base + share * scale.width * policy_action).astype(self._dtype)

    def one(self, policy_action: np.ndarray) -> np.ndarray:
        """For a single row."""
        if self._start is not None:
            return policy_action + self._start
        action = self._scale.scaled(policy_action)
        return (self._scale.clipped(action) if self._overshoots else action).astype(self._dtype)
