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
        before = [IndexToActionConnector(space)]
        after = []
    else:
        before = [UnsquashActionsConnector(space)]
        after = [ClipActionsConnector(space)]
    first = ActionPipeline([ConvertToNumpyConnector(), *before])
    return [*first.saved(), *users, *ActionPipeline([*after, ImmutableActionsConnector()]).saved()]


def is_built_in(connector: ActionConnector) -> bool:
    return connector.transform.__module__ == type(connector).__module__ == __name__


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
    """A policy's row has the continuous actions in [−1, 1], and then each discrete one's index.

    Each whole number of a Box of integers gets an equal share of that range.
    """

    def __init__(self, space: Space | Mapping[str, Any]) -> None:
        super().__init__(space)
        self.low, self.high = self.space.bounds()
        self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2
        self.width = self.high - self.low
        self.whole = np.zeros(self.space.size, bool)
        self.whole[self.space.columns_of(lambda leaf: np.dtype(leaf.dtype).kind != "f")] = True
        self.reach[self.whole] += 0.5
        self.continuous = self.space.columns_of(lambda leaf: isinstance(leaf, Box))
        self.discrete = self.space.columns_of(lambda leaf: isinstance(leaf, Discrete))
        self.middle[self.discrete] = self.low[self.discrete]
        self.reach[self.discrete] = 1
        self.order = np.argsort([*self.continuous, *self.discrete])
        self.rounds = bool(self.whole.any())

    def clipped(self, rows: np.ndarray) -> np.ndarray:
        rows = np.where(self.whole, np.rint(rows), rows) if self.rounds else rows
        return np.minimum(np.maximum(rows, self.low), self.high)

    def onnx_clipped(self, op: Callable[..., str], actions: str) -> str:
        if self.rounds:
            actions = op("Where", self.whole, op("Round", actions), actions)
        return op("Min", op("Max", actions, self.low), self.high)


class UnsquashActionsConnector(_Bounded, ActionConnector):
    """Maps a policy's row onto a space, in each part's bounds, shape and dtype."""

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        if not self.rounds:
            return self.middle + self.reach * rows
        return self.clipped(self.middle + self.reach * rows[..., self.order])

    def transform(self, actions: Any, states: Any, fetches: Any) -> Output:
        return self.space.unflatten(self.scaled(actions)), states, fetches

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        if self.rounds:
            actions = op("Gather", actions, self.order, axis=1)
        actions = op("Add", op("Mul", actions, self.reach), self.middle)
        return self.onnx_clipped(op, actions) if self.rounds else actions


class ClipActionsConnector(_Bounded, ActionConnector):
    """Holds actions inside their space, in its dtypes."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> Output:
        return self.space.unflatten(self.clipped(self.space.flatten(actions))), states, fetches

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        return self.onnx_clipped(op, actions)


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
