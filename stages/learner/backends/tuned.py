"""A TQC learner that runs the update as kernels."""

from collections.abc import Iterable
from itertools import groupby, islice

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...model.tensors import Tensors
from ..kernels.ensemble import Ensemble
from ..kernels.update import Temperature, Update
from ..setup import LearnerSetup, Statistics

_VALUES_AT_ONCE = 1 << 15  # of observations, so that preprocessing them stays in the CPU's cache


class TunedLearner:
    def __init__(self, setup: LearnerSetup, rng: np.random.Generator, threads: int = 1) -> None:
        self._setup, self.rng, self._threads = setup, rng, threads
        spec, state = setup.spec, setup.tensors
        self._networks = {
            x.name: Ensemble(x.network, state, x.name, x.average) for x in spec.networks
        }
        self._temperature = Temperature()
        used = slice(spec.head.temperatures)
        self._scalars = {
            "log_alpha": self._temperature.log_alpha[used],
            "adam.m.log_alpha": self._temperature.m[used],
            "adam.v.log_alpha": self._temperature.v[used],
            "updates": np.zeros(1, np.int64),
        }
        for name, view in self._scalars.items():
            view[:] = state[name]
        self._updates: dict[int, Update] = {}
        self._memories = None
        if spec.actor.memory:  # only then are its kernels compiled
            from ..kernels.recurrent import Memories

            self._memories = Memories(setup)

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        return self.learn_on_epoch([batch])[0]

    def learn_on_epoch(self, batches: Iterable[SampleBatch]) -> list[Statistics]:
        statistics, done = [], self._scalars["updates"]
        for size, alike in groupby(batches, key=lambda batch: batch.count):
            update = self._last = self._update(size)
            while self._memories and (batch := next(alike, None)):
                statistics += self._memories.learn(update, batch, self.rng, int(done[0]))
                done += 1
            while chunk := list(islice(alike, update.chunk)):
                together = max(_VALUES_AT_ONCE // (size * self._setup.spec.features), 1)
                for first in range(0, len(chunk), together):
                    rows = SampleBatch.concatenate(chunk[first : first + together])
                    update.slots.load(self._setup.read(rows, self.rng), first)
                update.slots.begin(len(chunk), self.rng, int(done[0]))
                update.run(len(chunk), int(done[0]))
                statistics += update.statistics(len(chunk), int(done[0]))
                done += len(chunk)
        return statistics

    def row_losses(self) -> np.ndarray:
        return self._last.row_losses()

    def tensors(self) -> Tensors:
        views = dict(self._scalars)
        for each in filter(None, [*self._networks.values(), self._memories]):
            views |= each.views()
        return {name: x.copy() for name, x in (self._setup.tensors | views).items()}

    def _update(self, size: int) -> Update:
        if size not in self._updates:
            self._updates[size] = Update(
                self._networks, self._temperature, self._setup, size, self._threads
            )
        return self._updates[size]
