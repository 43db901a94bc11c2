"""The reference update on several processes, each with its share of every minibatch."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..envs.host import Host
from ..envs.workers import Worker, close_all
from ..errors import RunnerError, WorkerDiedError
from ..policy.weights import Tensors
from .learner import (
    STATISTICS,
    Encode,
    Hyperparameters,
    Statistics,
    Transitions,
    draw_noise,
    read_transitions,
)

_CHUNK = 32  # minibatches in one message
Share = tuple[Transitions[np.ndarray], np.ndarray, float]  # rows, their noise, and their fraction


class Ranks:
    """Processes joined by torch.distributed: gloo on the CPU, and NCCL with a GPU each."""

    def __init__(self, devices: Sequence[str], threads: int) -> None:
        self.devices, self.threads = list(devices), threads
        self._folder = tempfile.TemporaryDirectory()
        self._workers = [Worker(False, "a process of train.data_parallel") for _ in devices]
        meeting = f"file://{self._folder.name}/meeting"
        self.call(_join, [(meeting, rank, devices, threads) for rank in range(len(devices))])

    @property
    def alive(self) -> bool:
        return bool(self._workers) and all(worker.alive for worker in self._workers)

    def call(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> Any:
        """Run it on the first ranks, each with its own arguments. Returns rank 0's result."""
        busy = self._workers[: len(arguments)]
        try:
            for worker, own in zip(busy, arguments, strict=True):
                worker.send(function, *own)
            return [worker.receive() for worker in busy][0]  # noqa: RUF015 (all must answer)
        except BaseException as error:
            self.close()
            if isinstance(error, WorkerDiedError):
                raise RunnerError(error.cause) from error
            raise

    def close(self) -> None:
        close_all(self._workers)
        self._workers = []
        self._folder.cleanup()


class ParallelLearner:
    """It draws the same noise as one process would, so the two agree up to rounding."""

    def __init__(
        self,
        state: Tensors,
        settings: Hyperparameters,
        encode: Encode,
        rng: np.random.Generator,
        ranks: Ranks,
    ) -> None:
        self.settings, self.encode, self.rng, self.ranks = settings, encode, rng, ranks
        self._state = state

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        return self.learn_on_epoch([batch])[0]

    def learn_on_epoch(self, batches: Iterable[SampleBatch]) -> list[Statistics]:
        """The ranks hold this learner only meanwhile, so a run's policies can take turns."""
        ranks, remaining, rows = self.ranks, iter(batches), []
        ranks.call(_load, [(self._state, self.settings, device) for device in ranks.devices])
        while chunk := [self._shares(batch) for batch in islice(remaining, _CHUNK)]:
            rows += ranks.call(_learn, [(own,) for own in zip(*chunk, strict=True)])
        self._state = ranks.call(_tensors, [()])
        return [dict(zip(STATISTICS, row, strict=True)) for row in rows]

    def tensors(self) -> Tensors:
        return {name: tensor.copy() for name, tensor in self._state.items()}

    def _shares(self, batch: SampleBatch) -> list[Share]:
        data = read_transitions(batch, self.encode, self.settings.choices)
        noise = draw_noise(self.rng, self.settings.choices, 1, 2, *data.actions.shape)[0]
        return [
            (
                Transitions(*(column[rows] for column in data)),
                noise[:, rows],
                len(rows) / batch.count,
            )
            for rows in np.array_split(np.arange(batch.count), len(self.ranks.devices))
        ]


# These run in the ranks.


def _join(host: Host, meeting: str, rank: int, devices: Sequence[str], threads: int) -> None:
    import torch
    import torch.distributed

    for library in "GLOO", "NCCL":  # all ranks are on this machine
        os.environ[f"{library}_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(threads)
    if gpu := devices[rank] != "cpu":
        torch.cuda.set_device(devices[rank])
    backend = "nccl" if gpu else "gloo"
    torch.distributed.init_process_group(backend, meeting, world_size=len(devices), rank=rank)


def _load(host: Host, state: Tensors, settings: Hyperparameters, device: str) -> None:
    from .reference import ReferenceLearner

    host.learner = ReferenceLearner(state, settings, np.asarray, np.random.default_rng(), device)


def _learn(host: Host, shares: Sequence[Share]) -> list[list[float]]:
    learner, statistics = host.learner, []
    for data, noise, fraction in shares:
        learner.share_gradients = lambda tensors, fraction=fraction: _average(tensors, fraction)
        statistics.append(learner.update(Transitions(*learner.move(data)), *learner.move([noise])))
        _average(statistics[-1:], fraction)
    return [row.tolist() for row in statistics]


def _average(tensors: Sequence[Any], fraction: float) -> None:
    """In place, over the ranks, each weighted by its fraction of the rows."""
    import torch
    import torch.distributed

    flat = torch.cat([tensor.flatten() for tensor in tensors]) * fraction
    torch.distributed.all_reduce(flat)
    for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(part.view_as(tensor))


def _tensors(host: Host) -> Tensors:
    return host.learner.tensors()
