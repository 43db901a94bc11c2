"""The update as it is written, one call at a time, on any device."""

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...model.tensors import Tensors
from ..setup import LearnerSetup, Statistics
from ..training_state import TrainingState
from ..transitions import Histories, read_histories
from ..update import update


class ReferenceLearner:
    def __init__(self, setup: LearnerSetup, rng: np.random.Generator, device: str = "cpu") -> None:
        self._setup = setup
        self.rng = rng
        self._state = TrainingState(setup, device)
        self._done = int(setup.tensors["updates"][0])

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        setup, send, histories = self._setup, self._state.ops.constant, None
        rows = setup.read(batch, self.rng).map(send)
        noise = send(setup.spec.head.training_noise(self.rng, 1, batch.count)[0])
        if setup.spec.actor.memory:
            preprocess = np.asarray if setup.spec.encoder else setup.preprocessor
            histories = Histories(*map(send, read_histories(batch, preprocess)))
        with_actor = setup.settings.actor_is_due(self._done)
        statistics, self._row_losses = update(self._state, rows, noise, with_actor, histories)
        self._done += 1
        return {name: x.item() for name, x in statistics.items()}

    def row_losses(self) -> np.ndarray:
        return self._row_losses.cpu().numpy()

    def tensors(self) -> Tensors:
        return self._state.export()
