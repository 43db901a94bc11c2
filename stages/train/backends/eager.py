"""The update as it is written, one call at a time, on any device."""

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...model.tensors import Tensors
from ..learner import LearnerSetup, Statistics
from ..training_state import TrainingState
from ..transitions import Histories, Transitions, read_histories
from ..update import update


class EagerLearner:
    def __init__(self, setup: LearnerSetup, rng: np.random.Generator, device: str = "cpu") -> None:
        self._setup, self.rng, self._state = setup, rng, TrainingState(setup, device)
        self._done = int(setup.tensors["updates"][0])

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        setup, send, histories = self._setup, self._state.ops.constant, None
        rows = Transitions(*map(send, setup.read(batch, self.rng)))
        noise = send(setup.spec.head.training_noise(self.rng, 1, batch.count)[0])
        if setup.spec.actor.memory:
            preprocess = np.asarray if setup.spec.encoder else setup.preprocessor
            histories = Histories(*map(send, read_histories(batch, preprocess)))
        settings, done, self._done = setup.settings, self._done, self._done + 1
        how = settings.rates, settings.actor_is_due(done), histories
        statistics, self._row_losses = update(self._state, rows, noise, *how)
        return settings.statistics([statistics.tolist()], done)[0]

    def row_losses(self) -> np.ndarray:
        return self._row_losses.cpu().numpy()

    def tensors(self) -> Tensors:
        return self._state.export()
