"""Action connectors: the small transforms between a policy's output and the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import InputError
from ..spaces import Box, Space


class ActionRecord(NamedTuple):
    """One agent's action on its way. `output` is (actions, states, fetches)."""

    env_id: int
    agent_id: str
    output: tuple[Any, Any, Any]


_REGISTRY: dict[str, type["ActionConnector"]] = {}


class ActionConnector(ABC):
    """A subclass is registered under its name, and saved as that name and `parameters()`."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__
        if cls.name in _REGISTRY:
            raise InputError(f"an action connector named {cls.name} is already registered.")
        _REGISTRY[cls.name] = cls

    def __call__(self, record: ActionRecord) -> ActionRecord:
        return ActionRecord(record.env_id, record.agent_id, self.transform(*record.output))

    @abstractmethod
    def transform(self, actions: Any, states: Any, fetches: Any) -> tuple[Any, Any, Any]: ...

    def parameters(self) -> dict[str, Any]:
        """The constructor's keyword arguments, as JSON."""
        return {}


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


class ConvertToNumpyConnector(ActionConnector):
    """Turns the tensors in actions and states into numpy arrays."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> tuple[Any, Any, Any]:
        return map_leaves(_to_numpy, actions), map_leaves(_to_numpy, states), fetches


def _to_numpy(value: Any) -> Any:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


class _Bounded:
    def __init__(self, space: Box | Mapping[str, Any]) -> None:
        self.space = Box.model_validate(space)
        self.low, self.high = (bound.reshape(self.space.shape) for bound in self.space.bounds())

    def parameters(self) -> dict[str, Any]:
        return {"space": self.space.model_dump(mode="json")}


class UnsquashActionsConnector(_Bounded, ActionConnector):
    """Maps [−1, 1] onto a Box's bounds, in its shape and dtype."""

    def __init__(self, space: Box | Mapping[str, Any]) -> None:
        super().__init__(space)
        self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2

    def transform(self, actions: Any, states: Any, fetches: Any) -> tuple[Any, Any, Any]:
        scaled = self.middle + self.reach * np.asarray(actions).reshape(self.space.shape)
        return np.asarray(scaled, self.space.dtype), states, fetches


class ClipActionsConnector(_Bounded, ActionConnector):
    """Holds actions inside a Box, in its dtype."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> tuple[Any, Any, Any]:
        clipped = np.minimum(np.maximum(actions, self.low), self.high)
        return np.asarray(clipped, self.space.dtype), states, fetches


class ImmutableActionsConnector(ActionConnector):
    """Makes actions read-only, so that nothing changes one after it is recorded."""

    def transform(self, actions: Any, states: Any, fetches: Any) -> tuple[Any, Any, Any]:
        return map_leaves(_read_only, actions), states, fetches


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(write=False)
    return value


class ActionPipeline:
    """Connectors, applied in order."""

    def __init__(self, connectors: Iterable[ActionConnector] = ()) -> None:
        self.connectors = list(connectors)

    def __call__(self, record: ActionRecord) -> ActionRecord:
        for connector in self.connectors:
            record = connector(record)
        return record

    def saved(self) -> list[dict[str, Any]]:
        return [{"name": c.name, "parameters": c.parameters()} for c in self.connectors]

    @classmethod
    def restore(cls, saved: Iterable[Mapping[str, Any]]) -> "ActionPipeline":
        return cls(_find(item["name"])(**item["parameters"]) for item in saved)

    @classmethod
    def standard(cls, space: Space) -> "ActionPipeline":
        assert isinstance(space, Box)
        bounded = [UnsquashActionsConnector(space), ClipActionsConnector(space)]
        return cls([ConvertToNumpyConnector(), *bounded, ImmutableActionsConnector()])


def _find(name: str) -> type[ActionConnector]:
    if name not in _REGISTRY:
        raise InputError(f"there is no action connector named {name}.")
    return _REGISTRY[name]
