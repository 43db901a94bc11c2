"""The update as one CUDA graph, over a copy of the replay that stays on the GPU.

Networks this small are bound by kernel launches, and a graph replays them all with one call. The
host sends indices and noise ahead, and reads nothing back until an epoch ends. On a CPU the same
function runs uncaptured, which is how it is tested without a GPU.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ...batches.sample_batch import SampleBatch
from ...errors import InputError
from ...model.ops.torch_ops import TorchOps
from ...model.tensors import Tensors
from ..columns import Column
from ..devices import say_once
from ..setup import LearnerSetup, Statistics
from ..training_state import TrainingState
from ..transitions import Transitions
from ..update import update
from .capturable import find_obstacle

CHUNK = 256  # updates whose indices and noise are sent together
_ROWS_AT_ONCE = 1 << 18  # of the replay, so that no whole copy is made on the host


class DeviceReplay:
    """A replay's columns on a device, place for place."""

    def __init__(
        self, declared: list[Column], columns: Mapping[str, np.ndarray], device: str
    ) -> None:
        self.declared = declared
        self.device = device
        self._send = TorchOps(device).constant
        self._columns = {}
        for each in declared:
            values = columns[each.name]
            dtype = torch.tensor(values[:0]).dtype
            self._columns[each.name] = torch.zeros(values.shape, dtype=dtype, device=device)

    def write(self, columns: Mapping[str, np.ndarray], places: np.ndarray) -> None:
        for start in range(0, len(places), _ROWS_AT_ONCE):
            part = places[start : start + _ROWS_AT_ONCE]
            for name, column in self._columns.items():
                if name in columns and column.numel():
                    column[self._send(part)] = self._send(columns[name][part])

    def gather(self, places: Tensor) -> Transitions[Tensor]:
        rows = {name: column[places] for name, column in self._columns.items()}
        rows |= {
            each.name: rows[each.name].float() for each in self.declared if not each.is_precise
        }
        return Transitions(**rows, weights=torch.ones(len(places), device=self.device))


class GraphLearner:
    """It outlives a round, so that its graph is captured once. `restart` begins each round."""

    def __init__(self, setup: LearnerSetup, replay: DeviceReplay, batch: int) -> None:
        self.replay = replay
        self.batch = batch
        self.device = (device := replay.device)
        self._state = TrainingState(setup, device)
        noise = setup.spec.head.training_noise(np.random.default_rng(0), 0, batch)
        self._places = torch.zeros(CHUNK, batch, dtype=torch.int64, device=device)
        self._noise = torch.zeros(CHUNK, *noise.shape[1:], device=device)
        self._tables: dict[bool, tuple[list[str], Tensor]] = {}
        """Without and with the actor: the statistics' names, and a row for each update."""
        self._cursor = torch.zeros(1, dtype=torch.int64, device=device)
        self.graphs: list[torch.cuda.CUDAGraph] = []
        # A graph has no branches, so updates that leave out the actor get one of their own.
        steps = {due: partial(self._step, due) for due in (True, setup.settings.actor_delay == 1)}
        self._advance: dict[bool, Callable[[], None]] = dict(steps)
        if captures_on(device):
            if obstacle := find_obstacle(steps[True], setup.settings.terms):
                say_once(f"{obstacle}, so no CUDA graph is captured, and updates are slower.")
            else:
                self._advance = {due: self._capture(step) for due, step in steps.items()}

    def restart(self, setup: LearnerSetup, rng: np.random.Generator) -> None:
        self._state.load(setup)
        self.rng = rng
        self._done = int(setup.tensors["updates"][0])

    def tensors(self) -> Tensors:
        return self._state.export()

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        return self.learn_on_epoch([batch])[0]

    def learn_on_epoch(self, batches: Iterable[SampleBatch]) -> list[Statistics]:
        """The batches must be whole minibatches, taken from the replay that we have a copy of."""
        queued = self.enqueue(batches)
        values = iter(torch.cat([row for _, row in queued]).tolist())
        return [{name: next(values) for name in names} for names, _ in queued]

    def enqueue(self, batches: Iterable[SampleBatch]) -> list[tuple[list[str], Tensor]]:
        """Start the updates without waiting for any. Returns their statistics, on the device."""
        remaining = iter(batches)
        results = []
        send = self._state.ops.constant
        while chunk := [batch.selection("obs") for batch in islice(remaining, CHUNK)]:
            count = len(chunk)
            self._places[:count] = send(np.stack(chunk))
            self._noise[:count] = send(self._state.head.training_noise(self.rng, count, self.batch))
            self._cursor.zero_()
            with_actor = [self._state.settings.actor_is_due(self._done + n) for n in range(count)]
            for due in with_actor:
                self._advance[due]()
            self._done += count
            tables = {due: table.clone() for due, (_, table) in self._tables.items()}
            results += [(self._tables[due][0], tables[due][n]) for n, due in enumerate(with_actor)]
        return results

    def _step(self, with_actor: bool) -> None:
        """All that a graph holds. It reads no value on the host, and no shape depends on one."""
        places, noise = (x.index_select(0, self._cursor)[0] for x in (self._places, self._noise))
        statistics, _ = update(self._state, self.replay.gather(places), noise, with_actor)
        row = torch.stack([*statistics.values()])
        if with_actor not in self._tables:  # in a warm-up step, so before any capture
            self._tables[with_actor] = [*statistics], row.new_zeros(CHUNK, len(row))
        self._tables[with_actor][1].index_copy_(0, self._cursor, row[None])
        self._cursor += 1

    def _capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """Its warm-up steps spoil the state, which `restart` then loads again."""
        self._cursor.zero_()
        with torch.cuda.device(self.device):
            aside = torch.cuda.Stream()
            graph = torch.cuda.CUDAGraph()
            aside.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(aside):
                for _ in range(3):
                    step()
            torch.cuda.current_stream().wait_stream(aside)
            try:
                # Prefect's threads go on meanwhile, and must not count as part of the capture.
                with torch.cuda.graph(graph, stream=aside, capture_error_mode="thread_local"):
                    step()
            except RuntimeError as error:  # torch cannot go on using the GPU after that
                raise InputError(
                    f"the update could not be captured as a CUDA graph: {error}\nSet train.device "
                    "to cpu."
                ) from error
        self.graphs.append(graph)
        return graph.replay


def captures_on(device: str) -> bool:
    return device.startswith("cuda")
