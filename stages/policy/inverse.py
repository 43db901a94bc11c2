"""From the simulator's actions back to the policy's, for rows that no policy of ours played."""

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
    return unit.clip(-1, 1).astype(np.float32)
