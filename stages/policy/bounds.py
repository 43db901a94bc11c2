"""`policy.bounds`: the user's function from an observation to the actions that are allowed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import InputError
from ..spaces.definitions import Box, Spaces, to_numpy
from ..user_code import users_fault
from .batch_actions import action_scale


class Bounds:
    """It gives one flat row: the lows, and then the highs. All lie within the action space."""

    def __init__(self, function: Callable[[Any], Any], spaces: Spaces) -> None:
        self._function = function
        self._spaces = spaces
        self._scale = action_scale(spaces.action)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.of(self._spaces.observation.unflatten(obs))

    def of(self, obs: Any) -> np.ndarray:
        """For an observation that is not flat."""
        try:
            given = self._function(obs)
        except Exception:
            with users_fault("policy.bounds"):  # only now, because entering it takes microseconds
                raise
        try:
            low, high = map(self._flat, given)
        except (TypeError, ValueError):
            raise InputError(
                f"policy.bounds must return (low, high), each one number or an action of "
                f"{self._spaces.action}, but gave {given!r}."
            ) from None
        if not (low <= high).all():
            raise InputError(
                f"policy.bounds allows no action: for the observation {obs} it gave a low of {low} "
                f"and a high of {high}. Let it say which one yields."
            )
        scale, dtype = self._scale, self._spaces.action.flat_dtype
        low = low.clip(scale.low, scale.high)
        high = high.clip(scale.low, scale.high)
        # Inwards, so that rounding to the action's own type cannot break them.
        low = np.where(scale.whole, np.ceil(low), low)
        high = np.where(scale.whole, np.floor(high), high)
        near_low = low.astype(dtype)
        near_high = high.astype(dtype)
        near_high = np.where(near_high > high, np.nextafter(near_high, -np.inf), near_high)
        near_low = np.where(near_low < low, np.nextafter(near_low, np.inf), near_low)
        return np.concatenate([np.minimum(near_low, near_high), near_high], dtype=dtype)

    def _flat(self, end: Any) -> np.ndarray:
        space = self._spaces.action
        if isinstance(space, Box) or np.isscalar(end):
            return np.broadcast_to(np.array(to_numpy(end), float).ravel(), space.size)
        return space.flatten(end).astype(float)


def clip_to(actions: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    size = actions.shape[-1]
    clipped = np.minimum(np.maximum(actions, bounds[..., :size]), bounds[..., size:])
    return clipped.astype(actions.dtype)
