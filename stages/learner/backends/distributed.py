"""The reference update on several processes, each with its share of every minibatch."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...errors import RunnerError, WorkerDiedError
from ...model.tensors import Tensors
from ...workers.heartbeat import Heartbeat
from ...workers.process import Worker, close_all, first_to_answer
from ..setup import LearnerSetup, Statistics
from ..transitions import Transitions

_CHUNK = 32  # minibatches in one message


class Share(NamedTuple):
    """One rank's part of a minibatch."""

    rows: Transitions[np.ndarray]
    noise: np.ndarray
    fraction: float


class Rank:
    """What each process keeps between calls. Only these processes import torch."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self._fraction = 1.0

    def join(self, meeting: str, rank: int, devices: Sequence[str], threads: int) -> None:
        import torch
        import torch.distributed

        for library in "GLOO", "NCCL":  # all ranks are on this machine
            os.environ[f"{library}_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        torch.set_num_threads(threads)
        self._device = devices[rank]
        if gpu := self._device != "cpu":
            torch.cuda.set_device(self._device)
        library = "nccl" if gpu else "gloo"
        torch.distributed.init_process_group(library, meeting, world_size=len(devices), rank=rank)

    def load(self, setup: LearnerSetup) -> None:
        from ..training_state import TrainingState

        self._state = TrainingState(setup, self._device, self._average)
        self._done = int(setup.tensors["updates"][0])

    def learn(self, shares: Sequence[Share]) -> list[Statistics]:
        from ..update import update

        state, send, steps = self._state, self._state.ops.constant, []
        for share in shares:
            self._fraction = share.fraction
            with_actor = state.settings.actor_is_due(self._done)
            statistics, _ = update(state, share.rows.map(send), send(share.noise), with_actor)
            self._average([*statistics.values()])
            self._done += 1
            steps.append(statistics)
        return [{name: x.item() for name, x in step.items()} for step in steps]

    def tensors(self) -> Tensors:
        return self._state.export()

    def close(self) -> None:
        """The process group ends with the process."""

    def _average(self, tensors: Sequence[Any]) -> None:
        """In place, over the ranks, each weighted by its fraction of the rows."""
        import torch
        import torch.distributed

        flat = torch.cat([tensor.flatten() for tensor in tensors]) * self._fraction
        torch.distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))


class Ranks:
    """Processes joined by torch.distributed: gloo on the CPU, and NCCL with a GPU each."""

    def __init__(self, devices: Sequence[str], threads: int) -> None:
        self.count = len(devices)
        self._folder = tempfile.TemporaryDirectory()
        self._workers = [Worker(Rank, False, "a process of train.data_parallel") for _ in devices]
        meeting = f"file://{self._folder.name}/meeting"
        self.call(Rank.join, [(meeting, rank, devices, threads) for rank in range(self.count)])

    @property
    def alive(self) -> bool:
        return bool(self._workers) and all(worker.alive for worker in self._workers)

    def call(self, method: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> Any:
        """Run it on the first ranks, each with its own arguments. Returns rank 0's result."""
        busy = self._workers[: len(arguments)]
        try:
            for worker, values in zip(busy, arguments, strict=True):
                worker.send(method, *values)
            # In the order of their answers: the others wait for ever for a rank that has failed.
            results = {}
            while waiting := [worker for worker in busy if worker not in results]:
                worker = first_to_answer(waiting)
                results[worker] = worker.receive()
            return results[busy[0]]
        except BaseException as error:
            self.close()
            if isinstance(error, WorkerDiedError):
                raise RunnerError(error.cause) from error
            raise

    def close(self) -> None:
        close_all(self._workers)
        self._workers = []
        self._folder.cleanup()


class DistributedLearner:
    """It draws the same noise as one process would, so the two agree up to rounding."""

    def __init__(self, setup: LearnerSetup, rng: np.random.Generator, ranks: Ranks) -> None:
        self._setup, self.rng, self._ranks = setup, rng, ranks

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        return self.learn_on_epoch([batch])[0]

    def learn_on_epoch(self, batches: Iterable[SampleBatch]) -> list[Statistics]:
        """The ranks hold this learner only meanwhile, so a run's policies can take turns."""
        ranks = self._ranks
        remaining = iter(batches)
        table = []
        ranks.call(Rank.load, [(self._setup,)] * ranks.count)
        while chunk := [self._shares(batch) for batch in islice(remaining, _CHUNK)]:
            table += ranks.call(Rank.learn, [(shares,) for shares in zip(*chunk, strict=True)])
        self._setup = replace(self._setup, tensors=ranks.call(Rank.tensors, [()]))
        return table

    def tensors(self) -> Tensors:
        return {name: tensor.copy() for name, tensor in self._setup.tensors.items()}

    def _shares(self, batch: SampleBatch) -> list[Share]:
        rows = self._setup.read(batch, self.rng)
        noise = self._setup.spec.head.training_noise(self.rng, 1, batch.count)[0]
        return [
            Share(rows.map(itemgetter(part)), noise[:, part], len(part) / batch.count)
            for part in np.array_split(np.arange(batch.count), self._ranks.count)
        ]
