"""Between the policy's actions and the simulator's, for whole arrays and without connectors."""

import numpy as np

from ..spaces.definitions import Discrete, Space
from .builtin_connectors import UnsquashActionsConnector


def to_policy_actions(space: Space, actions: np.ndarray) -> np.ndarray:
    """[rows, flat] -> the column `policy_actions`."""
    if isinstance(space, Discrete):
        indices = actions.astype(np.int64) - space.start
        return indices if space.shape else indices[:, 0]
    scale = UnsquashActionsConnector(space)
    unit = (actions - scale.middle) / np.where(scale.reach > 0, scale.reach, 1)
    if not scale.continuous.size:
        return unit.astype(np.int64)
    return np.hstack(
        [unit[:, scale.continuous].clip(-1, 1), unit[:, scale.discrete]], dtype=np.float32
    )


class ToEnvActions:
    """What the standard connectors do to each row, as [rows, flat]."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._scale = None if isinstance(space, Discrete) else UnsquashActionsConnector(space)

    def __call__(self, policy_actions: np.ndarray) -> np.ndarray:
        if isinstance(self._space, Discrete):
            return policy_actions.reshape(len(policy_actions), -1) + self._space.start
        assert self._scale
        actions = self._scale.clipped(self._scale.scaled(policy_actions))
        return actions.astype(self._space.flat_dtype if self._scale.continuous.size else np.int64)
