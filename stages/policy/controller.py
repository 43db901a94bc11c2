"""A controller of the user's, as a function from flat observations to usable flat actions."""

import copy
from collections.abc import Callable
from functools import partial
from inspect import isbuiltin, isclass, isfunction, signature
from typing import Any

import numpy as np

from ..config.model import Plugin
from ..config.secrets import expand
from ..errors import ControllerError, InputError, Place, UnusableActionError
from ..spaces.definitions import Box, Discrete, Spaces, is_finite, to_numpy
from ..user_code import describe, find
from .batch_actions import action_scale

Maker = Callable[[], Any]
"""It gives a controller in the state in which an episode begins."""


def find_baseline(baseline: Plugin) -> Maker:
    """With arguments, a function is the controller, or makes one if it needs nothing more."""
    found = find(baseline.id, "evaluate.baseline")
    kwargs = expand(baseline.kwargs)
    if not kwargs:
        return maker_of(found)
    if isclass(found):
        return partial(found, **kwargs)
    try:
        signature(found).bind(**kwargs)
    except (TypeError, ValueError):
        return maker_of(partial(found, **kwargs))
    return partial(found, **kwargs)


def maker_of(code: Any) -> Maker:
    """A class gets a new instance, and an instance or its method a copy, so they may keep state."""
    if isclass(code):
        return code
    if isfunction(code) or isbuiltin(code):
        return lambda: code
    return partial(_copy, code)


def _copy(instance: Any) -> Any:
    try:
        return copy.deepcopy(instance)
    except Exception as error:
        raise InputError(
            f"the baseline is an instance that cannot be copied ({error}), so it would carry its "
            "state from one episode into the next. Name a class that builds it in __init__."
        ) from error


class Controller:
    """For one episode."""

    def __init__(
        self, make: Maker, name: str, spaces: Spaces, place: Callable[[], Place] | None = None
    ) -> None:
        """`name` and `place` are for messages."""
        self._name = name
        self._spaces = spaces
        self._place = place or (lambda: None)
        self._scale = action_scale(spaces.action) if spaces.continuous_size else None
        try:
            self._function = make()
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{name} cannot be made: {describe(error)}") from error

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.act(self._spaces.observation.unflatten(obs))

    def act(self, obs: Any) -> np.ndarray:
        """For an observation that is not flat."""
        return self.clipped(self.unclipped(obs))

    def clipped(self, row: np.ndarray) -> np.ndarray:
        return self._scale.clipped(row).astype(row.dtype) if self._scale else row

    def unclipped(self, obs: Any) -> np.ndarray:
        space = self._spaces.action
        try:
            action = self._function(obs)
        except Exception as error:
            message = f"{self._name} raised {describe(error)}"
            raise ControllerError(message, self._place()) from error
        try:
            if isinstance(space, (Box, Discrete)):
                action = _reshaped(action, space.shape)
            row = space.flatten(action)
            if not is_finite(row):
                raise ValueError(f"it is {action}")
        except ValueError as error:
            message = f"{self._name} gave an unusable action: {error}."
            raise UnusableActionError(message, self._place()) from None
        return row


def _reshaped(action: Any, shape: tuple[int, ...]) -> Any:
    """Axes of length 1 do not matter, so a number or a solver's column vector will do."""
    if type(action) is np.ndarray and action.shape == shape:
        return action
    array = np.asarray(to_numpy(action))
    fits = array.squeeze().shape == tuple(size for size in shape if size != 1)
    return array.reshape(shape) if fits else action
