"""Action connectors: the small transforms between a policy's output and the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any, ClassVar, NamedTuple

from ..errors import InputError

ENTRY_POINTS = "tqcflow.connectors"
Output = tuple[Any, Any, Any]


class ActionRecord(NamedTuple):
    """One agent's action on its way. `output` is (actions, states, fetches)."""

    env_id: int
    agent_id: str
    output: Output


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
        output = self.transform(*record.output)
        if not isinstance(output, tuple) or len(output) != 3:
            raise InputError(
                f"the connector {self.name} must return (actions, states, fetches), not {output!r}."
            )
        return ActionRecord(record.env_id, record.agent_id, output)

    @abstractmethod
    def transform(self, actions: Any, states: Any, fetches: Any) -> Output: ...

    def parameters(self) -> dict[str, Any]:
        """The constructor's keyword arguments, as JSON."""
        return {}

    def onnx(self, op: Callable[..., str], actions: str) -> str:
        """`transform` for a float64 [batch, flat], in ONNX operators: `op("Mul", actions, 0.5)`."""
        raise InputError(f"the connector {self.name} cannot be exported: it has no onnx method.")


def register_lambda_action_connector(
    name: str, fn: Callable[[Any, Any, Any], Output]
) -> type[ActionConnector]:
    """Make, register and return a connector class from `fn(actions, states, fetches)`."""
    return type(name, (ActionConnector,), {"transform": staticmethod(fn), "__doc__": fn.__doc__})


class ActionPipeline:
    """Connectors, applied in order. Its methods find a connector by its name."""

    def __init__(self, connectors: Iterable[ActionConnector] = ()) -> None:
        self.connectors = list(connectors)

    def __call__(self, record: ActionRecord) -> ActionRecord:
        for connector in self.connectors:
            record = connector(record)
        return record

    def append(self, connector: ActionConnector) -> None:
        self.connectors.append(connector)

    def prepend(self, connector: ActionConnector) -> None:
        self.connectors.insert(0, connector)

    def insert_before(self, name: str, connector: ActionConnector) -> None:
        self.connectors.insert(self._index(name), connector)

    def insert_after(self, name: str, connector: ActionConnector) -> None:
        self.connectors.insert(self._index(name) + 1, connector)

    def remove(self, name: str) -> None:
        del self.connectors[self._index(name)]

    def saved(self) -> list[dict[str, Any]]:
        return [{"name": c.name, "parameters": c.parameters()} for c in self.connectors]

    @classmethod
    def restore(
        cls, saved: Iterable[Mapping[str, Any]], modules: Iterable[str] = ()
    ) -> "ActionPipeline":
        """`modules` are those that may register a missing one. They are named, never imported."""
        return cls(_make(item["name"], item["parameters"], list(modules)) for item in saved)

    def _index(self, name: str) -> int:
        names = [connector.name for connector in self.connectors]
        if name not in names:
            raise InputError(f"the pipeline has no {name}. It has {', '.join(names)}.")
        return names.index(name)


def _make(name: str, parameters: Mapping[str, Any], modules: list[str]) -> ActionConnector:
    if name not in _REGISTRY:
        for entry in entry_points(group=ENTRY_POINTS, name=name):
            entry.load()  # defining the class registers it
    if name not in _REGISTRY:
        where = " or ".join(modules) or "the module that registers it, and list that in `imports`"
        raise InputError(f"no action connector named {name} is registered. Import {where}.")
    try:
        return _REGISTRY[name](**parameters)
    except TypeError as error:
        raise InputError(f"policy.connectors: {name} cannot be made: {error}.") from error
