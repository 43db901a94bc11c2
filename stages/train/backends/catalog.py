"""The backends: what each lacks, and how it makes a learner.

A backend's code is imported only when it is used, because torch and the kernels take seconds to
load. Until it is closed, a backend keeps what is slow to make, such as processes and CUDA graphs.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

from numpy.random import Generator

from ...config.model import TrainConfig
from ...model.heads.hybrid import Hybrid
from ...model.layers import LayerNorm, Linear, ReLU, Residual
from ...model.spec import ModelSpec
from ..learner import LearnerSetup
from .devices import keeping_torch_settings
from .distributed import DistributedLearner, Ranks

if TYPE_CHECKING:
    from ..replay.buffer import Replay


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

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Learners are made and trained inside this."""
        import torch

        with keeping_torch_settings():
            torch.set_num_threads(self.threads)
            yield

    @abstractmethod
    def make(self, setup: LearnerSetup, replay: "Replay", batch: int, rng: Generator) -> Any:
        """A `TQCLearner` for one round, on minibatches of this size from this replay."""

    def close(self) -> None:  # noqa: B027 (most keep nothing)
        """Free what it keeps."""

    def __str__(self) -> str:
        return f"{self.name} update on {', '.join(self.devices)}"


class Eager(Backend):
    name = "reference"

    def make(self, setup: LearnerSetup, replay: "Replay", batch: int, rng: Generator) -> Any:
        from .eager import EagerLearner

        return EagerLearner(setup, rng, self.devices[0])


class CpuKernels(Backend):
    name = "tuned"

    def lacks(self, spec: ModelSpec, train: TrainConfig) -> list[str]:
        # The first release had no kernels for memory or clipping, and its runs keep their backend.
        classic, memory = train.recipe == "classic", spec.actor.memory
        found = _in_use(
            {
                "policy.recurrent": memory and classic,
                "train.grad_clip": train.grad_clip and (classic or memory),
                "a policy.memory_size that is no multiple of 16": memory
                and not classic
                and memory.size % 16,
                "encoders": spec.encoder,
                "mixed actions": isinstance(spec.head, Hybrid),
            }
        )
        for network in spec.actor, spec.critics:
            layers, known = network.flattened(), Linear | ReLU | LayerNorm | Residual
            found += [f"{layer} layers" for layer in layers if not isinstance(layer, known)]
            if any(isinstance(each, Residual) for each in layers[2:]) and layers[1] == ReLU():
                found.append("residual blocks after several hidden layers")
        return found

    def load(self) -> None:
        import_module(".cpu.learner", __package__)

    def in_use(self) -> Any:
        return nullcontext()

    def make(self, setup: LearnerSetup, replay: "Replay", batch: int, rng: Generator) -> Any:
        from .cpu.learner import KernelLearner

        return KernelLearner(setup, rng, self.threads)


class CudaGraph(Backend):
    name = "graph"

    def __init__(self, devices: tuple[str, ...], threads: int) -> None:
        super().__init__(devices, threads)
        self._graphs: WeakKeyDictionary[Replay, tuple[Any, Any]] = WeakKeyDictionary()

    def lacks(self, spec: ModelSpec, train: TrainConfig) -> list[str]:
        return _in_use(
            {
                "policy.recurrent": spec.actor.memory,
                "encoders": spec.encoder,
                "train.prioritized": train.prioritized,
                "train.standardize_fields": train.standardize_fields,
            }
        )

    def make(self, setup: LearnerSetup, replay: "Replay", batch: int, rng: Generator) -> Any:
        from .cuda_graph import DeviceReplay, GraphLearner

        constants = (setup.settings, batch)
        # It is kept again only once its copy of the replay is whole.
        captured_with, learner = self._graphs.pop(replay, (None, None))
        copy = learner.replay if learner else DeviceReplay(replay.columns, self.devices[0])
        copy.write(replay.columns, replay.changes(everything=not learner))
        if not learner or captured_with != constants:
            learner = GraphLearner(setup, copy, batch)
        learner.restart(setup, rng)
        self._graphs[replay] = constants, learner
        return learner

    def close(self) -> None:
        self._graphs.clear()


class Distributed(Backend):
    name = "reference"

    def __init__(self, devices: tuple[str, ...], threads: int) -> None:
        super().__init__(devices, threads)
        self._ranks: Ranks | None = None

    def load(self) -> None:
        """Only its ranks import torch."""

    def in_use(self) -> Any:
        return nullcontext()

    def make(self, setup: LearnerSetup, replay: "Replay", batch: int, rng: Generator) -> Any:
        if not (self._ranks and self._ranks.alive):
            self.close()
            self._ranks = Ranks(self.devices, self.threads)
        return DistributedLearner(setup, rng, self._ranks)

    def close(self) -> None:
        if self._ranks:
            self._ranks.close()


def _in_use(settings: dict[str, object]) -> list[str]:
    return [key for key, value in settings.items() if value]
