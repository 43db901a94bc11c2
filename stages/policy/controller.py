"""A controller of the user's, as a function from flat observations to usable flat actions."""

from collections.abc import Callable
from inspect import isclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..spaces.definitions import Box, Discrete, Spaces, is_finite
from ..user_code import users_fault
from .batch_actions import action_scale


class Controller:
    """For one episode: a class gets a new instance, so that it may keep state."""

    def __init__(self, code: Any, name: str, spaces: Spaces, place: Callable[[], str]) -> None:
        """`name` and `place` are for messages."""
        self._name, self._spaces, self._place = name, spaces, place
        self._scale = action_scale(spaces.action) if spaces.continuous_size else None
        with users_fault(name):
            self._function: Any = code() if isclass(code) else code

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.act(self._spaces.observation.unflatten(obs))

    def act(self, obs: Any) -> np.ndarray:
        """For an observation that is not flat."""
        space = self._spaces.action
        try:
            action = self._function(obs)
        except Exception:
            with users_fault(self._name):  # only now, because entering it takes microseconds
                raise
        try:
            if space.size == 1 and isinstance(space, (Box, Discrete)) and np.size(action) == 1:
                action = np.asarray(action).reshape(space.shape)
            row = space.flatten(action)
            if not is_finite(row):
                raise ValueError(f"it is {action}")
        except ValueError as error:
            message = f"{self._name} gave an unusable action in {self._place()}: {error}."
            raise InputError(message) from None
        return self._scale.clipped(row).astype(row.dtype) if self._scale else row
