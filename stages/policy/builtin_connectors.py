"""The connectors that every policy has."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ..spaces.definitions import Box, Discrete, Space, to_numpy
from .connectors import ActionConnector, ActionPipeline, Output

_SPACE: TypeAdapter[Space] = TypeAdapter(Space)


def standard_pipeline(space: Space, users: Sequence[dict[str, Any]] = ()) -> list[dict[str, Any]]:
    """As it is saved. The user's connectors see actions in the environment's units."""
    if isinstance(space, Discrete):
        before, after = [IndexToActionConnector(space)], []
    else:
        before, after = [UnsquashActionsConnector(space)], [ClipActionsConnector(space)]
    first = ActionPipeline([ConvertToNumpyConnector(), *before])
    return [*first.saved(), *users, *ActionPipeline([*after, ImmutableActionsConnector()]).saved()]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` applied inside nested dicts, lists and tuples. None stays None."""
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_leaves(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return None if value is None else function(value)


def writable(action: Any) -> Any:
    """A copy that its receiver may change in place, as some simulators do."""
    return map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, action)


class ConvertToNumpyConnector(ActionConnector):
    """Turns the tensors in actions and states into numpy arrays."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> Output:
        return map_leaves(to_numpy, actions), map_leaves(to_numpy, states), fetches

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        return actions


class _OfSpace:
    def __init__(self, space: Space | Mapping[str, Any]) -> None:
        self.space: Any = _SPACE.validate_python(space)

    def parameters(self) -> dict[str, Any]:
        return {"space": self.space.model_dump(mode="json")}


class _Bounded(_OfSpace):
    def __init__(self, space: Space | Mapping[str, Any]) -> None:
        super().__init__(space)
        bounds = [leaf.bounds() for leaf in self.space.leaves() if isinstance(leaf, Box)]
        self.low, self.high = np.concatenate(bounds, axis=1)
        self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2


class UnsquashActionsConnector(_Bounded, ActionConnector):
    """Maps a flat row in [−1, 1] onto the bounds of a space of Boxes, in its shape and dtype."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> Output:
        return self.space.unflatten(self.middle + self.reach * actions), states, fetches

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        return op("Add", op("Mul", actions, self.reach), self.middle)


class ClipActionsConnector(_Bounded, ActionConnector):
    """Holds actions inside a space of Boxes, in its dtype."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> Output:
        clipped = np.minimum(np.maximum(self.space.flatten(actions), self.low), self.high)
        return self.space.unflatten(clipped), states, fetches

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        return op("Min", op("Max", actions, self.low), self.high)


class IndexToActionConnector(_OfSpace, ActionConnector):
    """Adds a discrete space's start to indices that count from 0."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> Output:
        return self.space.unflatten(np.ravel(actions) + self.space.start), states, fetches

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        return op("Add", actions, np.array(self.space.start, float))


class ImmutableActionsConnector(ActionConnector):
    """Makes actions read-only, so that nothing changes one after it is recorded."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> Output:
        return map_leaves(read_only, actions), states, fetches

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        return actions


def read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(write=False)
    return value
