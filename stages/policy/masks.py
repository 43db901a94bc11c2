"""Action masks, from the forms that simulators give them in to one flag for each joint action."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from ..spaces import Discrete

KEY = "action_mask"


def find_mask(space: Discrete, obs: Any, info: Any) -> np.ndarray:
    """The mask in the observation or else the info. Without one, every action is allowed."""
    for holder in obs, info:
        if isinstance(holder, Mapping) and holder.get(KEY) is not None:
            return joint_mask(space, holder[KEY])
    return np.ones(space.choices, bool)


def joint_mask(space: Discrete, mask: Any) -> np.ndarray:
    """A MultiDiscrete's mask may be one array for each choice, or those end to end."""
    flags = np.concatenate([np.ravel(part) for part in mask] if np.iterable(mask) else [[mask]])
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"{KEY} must hold only 0 and 1")
    if len(flags) != sum(space.n):
        raise ValueError(f"{KEY} has {len(flags)} flags, but {space} needs {sum(space.n)}")
    parts = np.split(flags.astype(bool), np.cumsum(space.n)[:-1])
    return reduce(np.logical_and.outer, parts).ravel()
