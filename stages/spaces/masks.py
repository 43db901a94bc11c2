"""Action masks, from the forms that simulators give them in to one flag for each joint action."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from .definitions import Discrete, to_numpy

KEY = "action_mask"
NO_MASK = np.empty(0, bool)
"""Of actions that are all continuous."""


def has_mask(holder: Any) -> bool:
    return isinstance(holder, Mapping) and holder.get(KEY) is not None


def restricts(rows: Any) -> bool:
    """Whether a mask forbade an action anywhere in a sample batch."""
    return KEY in rows and not rows[KEY].all()


def find_mask(space: Discrete, *holders: Any) -> np.ndarray:
    """The mask of the first observation or info that has one. By default all is allowed."""
    for holder in holders:
        if has_mask(holder):
            return joint_mask(space, holder[KEY])
    return np.ones(space.choices, bool)


def joint_mask(space: Discrete, mask: Any) -> np.ndarray:
    """A MultiDiscrete's mask may be one array for each choice, or those end to end."""
    mask = to_numpy(mask)
    flags = np.concatenate([np.ravel(part) for part in mask] if np.iterable(mask) else [[mask]])
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"{KEY} must hold only 0 and 1")
    if len(flags) != sum(space.n):
        raise ValueError(f"{KEY} has {len(flags)} flags, but {space} needs {sum(space.n)}")
    parts = np.split(flags.astype(bool), np.cumsum(space.n)[:-1])
    return reduce(np.logical_and.outer, parts).ravel()


def joint_masks(space: Discrete, masks: Any, count: int) -> np.ndarray:
    """`joint_mask` for a vector simulator's [count, flags]."""
    if getattr(masks, "dtype", None) == np.dtype(object):  # each simulator's own, or None
        return np.array([find_mask(space, {KEY: each}) for each in masks])
    parts = masks if isinstance(masks, tuple) else [masks]
    flags = np.hstack([np.reshape(to_numpy(part), (count, -1)) for part in parts])
    if flags.shape[1] != sum(space.n):
        raise ValueError(f"{KEY} has {flags.shape[1]} flags, but {space} needs {sum(space.n)}")
    joint, *others = np.split(flags.astype(bool), np.cumsum(space.n)[:-1], axis=1)
    for part in others:
        joint = (joint[:, :, None] & part[:, None, :]).reshape(count, -1)
    return joint
