"""A TQC learner that runs the tuned update."""

from collections.abc import Iterable
from itertools import groupby, islice

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...policy.weights import Tensors, memory
from ..learner import Encode, Hyperparameters, Statistics, read_transitions
from .ensemble import Ensemble
from .update import Temperature, Update


class TunedLearner:
    def __init__(
        self,
        state: Tensors,
        settings: Hyperparameters,
        encode: Encode,
        rng: np.random.Generator,
        threads: int = 1,
    ) -> None:
        if settings.grad_clip is not None or memory(state, "actor"):
            raise ValueError("the tuned update has neither gradient clipping nor memory")
        self.settings, self.encode, self.rng, self.threads = settings, encode, rng, threads
        self._actor, self._critics = Ensemble(state, "actor"), Ensemble(state, "critics", "targets")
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

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        return self.learn_on_epoch([batch])[0]

    def learn_on_epoch(self, batches: Iterable[SampleBatch]) -> list[Statistics]:
        statistics, done = [], self._scalars["updates"]
        for size, alike in groupby(batches, key=lambda batch: batch.count):
            update = self._last = self._update(size)
            while chunk := list(islice(alike, update.chunk)):
                data = read_transitions(
                    SampleBatch.concatenate(chunk), self.encode, self.settings.choices
                )
                statistics += update.run(data, self.rng, int(done[0]))
                done += len(chunk)
        return statistics

    def row_losses(self) -> np.ndarray:
        return self._last.row_losses()

    def tensors(self) -> Tensors:
        views = self._actor.views() | self._critics.views() | self._scalars
        return {name: view.copy() for name, view in views.items()}

    def _update(self, size: int) -> Update:
        if size not in self._updates:
            if self.settings.choices:  # only then are its kernels compiled
                from .categorical import CategoricalUpdate as Kind
            else:
                from .continuous import ContinuousUpdate as Kind
            networks = (self._actor, self._critics, self._temperature)
            self._updates[size] = Kind(*networks, self.settings, size, self.threads)
        return self._updates[size]
