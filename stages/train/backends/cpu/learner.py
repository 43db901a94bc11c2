"""A TQC learner that runs the update as kernels."""

from collections.abc import Iterable
from itertools import groupby, islice

import numpy as np

from ....batches.sample_batch import SampleBatch
from ....model.heads.categorical import Categorical
from ....model.tensors import Tensors
from ...learner import LearnerSetup, Statistics
from ...transitions import read_transitions
from .ensemble import Ensemble
from .update import Temperature, Update

_VALUES_AT_ONCE = 1 << 15  # of observations, so that preprocessing them stays in the CPU's cache


class KernelLearner:
    def __init__(self, setup: LearnerSetup, rng: np.random.Generator, threads: int = 1) -> None:
        self._setup, self.rng, self._threads = setup, rng, threads
        spec, state = setup.spec, setup.tensors
        self._actor = Ensemble(spec.actor, state, "actor")
        self._critics = Ensemble(spec.critics, state, "critics", "targets")
        self._temperature = Temperature()
        self._scalars = {
            "log_alpha": self._temperature.log_alpha[:1],
            "adam.m.log_alpha": self._temperature.m[:1],
            "adam.v.log_alpha": self._temperature.v[:1],
            "updates": np.zeros(1, np.int64),
        }
        for name, view in self._scalars.items():
            view[:] = state[name]
        self._updates: dict[int, Update] = {}
        self._memories = None
        if spec.actor.memory:  # only then are its kernels compiled
            from .recurrent import Memories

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
                    update.load(read_transitions(rows), first)
                statistics += update.run(len(chunk), self.rng, int(done[0]))
                done += len(chunk)
        return statistics

    def row_losses(self) -> np.ndarray:
        return self._last.row_losses()

    def tensors(self) -> Tensors:
        views = self._actor.views() | self._critics.views() | self._scalars
        views |= self._memories.views() if self._memories else {}
        return {name: x.copy() for name, x in (self._setup.tensors | views).items()}

    def _update(self, size: int) -> Update:
        if size not in self._updates:
            if isinstance(self._setup.spec.head, Categorical):  # only then are its kernels compiled
                from .categorical import CategoricalUpdate as Kind
            else:
                from .continuous import ContinuousUpdate as Kind
            networks = (self._actor, self._critics, self._temperature)
            self._updates[size] = Kind(*networks, self._setup, size, self._threads)
        return self._updates[size]
