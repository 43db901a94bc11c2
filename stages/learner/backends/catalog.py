"""The backends: what each lacks, and how it makes a learner.

A backend's code is imported only when it is used, because torch and the kernels take seconds to
load. Until it is closed, a backend keeps what is slow to make, such as processes and CUDA graphs.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any, ClassVar, Protocol
from weakref import WeakKeyDictionary

from numpy import ndarray
from numpy.random import Generator

from ...config.model import TrainConfig
from ...model.layers import LayerNorm, Linear, ReLU, Residual
from ...model.spec import ModelSpec
from ..devices import torch_threads
from ..setup import LearnerSetup
from .distributed import DistributedLearner, Ranks


class ReplayRows(Protocol):
    """What a backend needs in order to keep a copy of the replay."""

    columns: dict[str, ndarray]
    is_charged: bool

    def changes(self, everything: bool) -> ndarray: ...


class Backend(ABC):
    name: ClassVar[str]
    """What manifests and messages call its update."""

    def __init__(self, devices: tuple[str, ...], threads: int) -> None:
        """There is a device for each data-parallel process."""
        self.devices, self.threads = devices, threads

    def lacks(self, spec: ModelSpec, train: TrainConfig) -> list[str]:
        """The layers and settings that it cannot run."""
        return []

    def load(self) -> None:
        """Import its code now, which otherwise the first `make` does."""
        import_module("torch")

    def in_use(self) -> AbstractContextManager[None]:
        """Learners are made and trained inside this."""
        return torch_threads(self.threads)

    @abstractmethod
    def make(self, setup: LearnerSetup, replay: ReplayRows, batch: int, rng: Generator) -> Any:
        """A `TQCLearner` for one round, on minibatches of this size from this replay."""

    def close(self) -> None:  # noqa: B027 (most keep nothing)
        """Free what it keeps."""

    def __str__(self) -> str:
        return f"{self.name} update on {', '.join(self.devices)}"


class Reference(Backend):
    name = "reference"

    def make(self, setup: LearnerSetup, replay: ReplayRows, batch: int, rng: Generator) -> Any:
        from .reference import ReferenceLearner

        return ReferenceLearner(setup, rng, self.devices[0])


class Tuned(Backend):
    name = "tuned"

    def lacks(self, spec: ModelSpec, train: TrainConfig) -> list[str]:
        memory = spec.actor.memory
        known = Linear | ReLU | LayerNorm | Residual
        layers = [*spec.actor.flattened(), *spec.critics.flattened()]
        settings = {
            "train.grad_clip with a memory": memory and train.grad_clip,
            "a policy.memory_size that is no multiple of 16": memory and memory.size % 16,
            "encoders": spec.encoder,
        }
        return _in_use(settings) + [f"{x} layers" for x in layers if not isinstance(x, known)]

    def load(self) -> None:
        import_module(".tuned", __package__)

    def in_use(self) -> Any:
        return nullcontext()

    def make(self, setup: LearnerSetup, replay: ReplayRows, batch: int, rng: Generator) -> Any:
        from .tuned import TunedLearner

        return TunedLearner(setup, rng, self.threads)


class Graph(Backend):
    name = "graph"

    def __init__(self, devices: tuple[str, ...], threads: int) -> None:
        super().__init__(devices, threads)
        self._graphs: WeakKeyDictionary[ReplayRows, tuple[Any, Any]] = WeakKeyDictionary()
        # Destroying a graph frees a cuBLAS workspace that a later one may share.
        self._captured: list[Any] = []

    def lacks(self, spec: ModelSpec, train: TrainConfig) -> list[str]:
        return _in_use(
            {
                "policy.recurrent": spec.actor.memory,
                "encoders": spec.encoder,
                "train.prioritized": train.prioritized,
                "train.standardize_fields": train.standardize_fields,
            }
        )

    def make(self, setup: LearnerSetup, replay: ReplayRows, batch: int, rng: Generator) -> Any:
        from .graph import DeviceReplay, GraphLearner

        constants = (setup.settings.unplanned(), batch)
        # It is kept again only once its copy of the replay is whole.
        captured_with, learner = self._graphs.pop(replay, (None, None))
        copy = (
            learner.replay
            if learner
            else DeviceReplay(setup.columns, replay.columns, self.devices[0])
        )
        copy.write(replay.columns, replay.changes(everything=not learner))
        if learner and replay.is_charged:
            copy.write(
                {"n_step_return": replay.columns["n_step_return"]}, replay.changes(everything=True)
            )
        if not learner or captured_with != constants:
            learner = GraphLearner(setup, copy, batch)
            self._captured.append(learner.graphs)
        learner.restart(setup, rng)
        self._graphs[replay] = constants, learner
        return learner

    def close(self) -> None:
        self._graphs.clear()
        self._captured.clear()


class Distributed(Backend):
    name = "reference"

    def __init__(self, devices: tuple[str, ...], threads: int) -> None:
        super().__init__(devices, threads)
        self._ranks: Ranks | None = None

    def load(self) -> None:
        """Only its ranks import torch."""

    def in_use(self) -> Any:
        return nullcontext()

    def make(self, setup: LearnerSetup, replay: ReplayRows, batch: int, rng: Generator) -> Any:
        if not (self._ranks and self._ranks.alive):
            self.close()
            self._ranks = Ranks(self.devices, self.threads)
        return DistributedLearner(setup, rng, self._ranks)

    def close(self) -> None:
        if self._ranks:
            self._ranks.close()


def _in_use(settings: dict[str, object]) -> list[str]:
    return [key for key, value in settings.items() if value]
