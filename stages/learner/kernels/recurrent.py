"""The memories of a recurrent policy, which run around the two halves of an `Update`."""

from collections.abc import Iterator

import numpy as np

from ...batches.sample_batch import SampleBatch
from ...model.layers import Linear
from ...model.memory import LSTM, Memory
from ...model.network import Network
from ...model.tensors import Tensors
from ..setup import LearnerSetup, Statistics
from ..transitions import Histories, read_histories, read_transitions
from . import cell_kernels
from .ensemble import Ensemble, Trainable
from .matrices import LINE, multiply, padded, zeros
from .program import Call, Program
from .update import Update


class _Weights(Ensemble):
    """A memory as two layers: from the input to the gates, and from the state to the gates."""

    def __init__(self, memory: Memory, state: Tensors, name: str, targets: str | None) -> None:
        width = memory.gates * memory.size
        layers = Linear("ih", memory.inputs, width), Linear("hh", memory.size, width)
        super().__init__(Network(layers), state, name, targets)
        self.memory = memory

    def _name(self, layer: int, tensor: str) -> str:
        return f"memory.{tensor}_{('ih', 'hh')[layer]}"


class _Unrolled(Trainable):
    """A memory over `length` steps of `count` sequences. Rows are by time, and then by sequence."""

    def __init__(self, weights: _Weights, length: int, count: int, tau: float | None) -> None:
        memory, (first, second) = weights.memory, weights.layers
        self.ensemble = weights
        self.rows = length * count
        self.length = length
        self.count = count
        self._size = memory.size
        self._lstm = isinstance(memory, LSTM)
        height = padded(self.rows + count + LINE, LINE)  # a product may overrun a step's last row
        self._input = zeros(height, first.depth)
        # Their first `count` rows are the blank state.
        self._outputs, self._cells, self._at_output = zeros(3, height, second.depth)
        self._input[:, first.bias_row] = self._outputs[:, second.bias_row] = 1
        self._gates, self._at_input, at_state = zeros(3, height, first.outputs)
        self._at_state = self._at_input if self._lstm else at_state
        self._from_state = zeros(padded(count, LINE) + LINE, first.outputs)
        self._from_later = zeros(2, padded(count, LINE) + LINE, second.depth)
        self._inputs = [self._input[None], self._outputs[None]]
        self._gradients = [self._at_input[None], self._at_state[None]]

        self._step = np.zeros(2, np.float32)
        self._forward = {
            t: Program([[[*self._forward_calls(t)]]]) for t in {False, tau is not None}
        }
        blending = None if tau is None else np.array([tau], np.float32)
        descent = self.descend(self._step, blending, None, 1)
        self._backward = Program([[[*self._backward_calls()]], *descent])

    def read(self, histories: Histories[np.ndarray]) -> None:
        length, count, features = histories.features.shape
        steps = self._input[: self.rows].reshape(self.length, self.count, -1)
        steps[:length, :count, :features] = histories.features
        self.now = histories.times * self.count + histories.sequences
        self.later = histories.later * self.count + histories.sequences

    def forward(self, target: bool = False) -> np.ndarray:
        """Its output after each row."""
        self._forward[target].run(1, 1)
        return self._outputs[self.count :, : self._size]

    def learn(self, gradient: np.ndarray, step: np.ndarray) -> None:
        """After `forward`: take one step of Adam, from the gradient at the outputs of `now`."""
        self._at_output[:], self._from_later[:], self._step[:] = 0, 0, step
        self._at_output[self.now, : self._size] = gradient
        self._backward.run(1, 1)

    def _forward_calls(self, target: bool) -> Iterator[Call]:
        first, second = self.ensemble.layers
        ih, hh = (
            (x.target if target else x.weights)[0, : x.depth, : x.outputs] for x in (first, second)
        )
        everything = slice(self.rows)
        yield multiply(
            self._gates[everything, : first.outputs], self._input[everything, : first.depth], ih
        )
        step = cell_kernels.lstm_step if self._lstm else cell_kernels.gru_step
        for rows in self._steps():
            from_state = self._from_state[: self.count, : second.outputs]
            yield multiply(from_state, self._outputs[rows, : second.depth], hh)
            yield step(self._gates[rows], from_state, *self._states(rows))

    def _backward_calls(self) -> Iterator[Call]:
        second = self.ensemble.layers[1]
        from_later, carried = self._from_later
        back = cell_kernels.lstm_step_back if self._lstm else cell_kernels.gru_step_back
        for rows in reversed(self._steps()):
            at_gates = self._at_input[rows], self._at_state[rows]
            at_output = self._at_output[rows], from_later, carried
            yield back(*at_gates, self._gates[rows], *at_output, *self._states(rows))
            yield multiply(
                from_later[: self.count, : self._size],
                self._at_state[rows, : second.outputs],
                second.transposed[0, : second.outputs, : self._size],
            )

    def _steps(self) -> list[slice]:
        return [slice(start, start + self.count) for start in range(0, self.rows, self.count)]

    def _states(self, rows: slice) -> tuple[np.ndarray, np.ndarray, int, int]:
        return self._outputs[rows], self._cells[rows], self.count, self._size


class Memories:
    def __init__(self, setup: LearnerSetup) -> None:
        memory, self._setup = setup.spec.actor.memory, setup
        assert memory
        self._weights = {
            x.name: _Weights(memory, setup.tensors, x.name, x.average) for x in setup.spec.networks
        }
        self._unrolled: list[_Unrolled] = []

    def views(self) -> Tensors:
        return {name: x for each in self._weights.values() for name, x in each.views().items()}

    def learn(
        self, update: Update, batch: SampleBatch, rng: np.random.Generator, done: int
    ) -> list[Statistics]:
        """One update, as `learner/update.py` makes it with histories."""
        actor, critics = self._read(read_histories(batch, self._setup.preprocessor))
        slots, columns = update.slots, update.slots.remembered
        slots.load(read_transitions(batch, self._setup.columns), 0)
        slots.critic_now[:], slots.critic_later[:] = slots.actor_now, slots.actor_later
        outputs = actor.forward()
        slots.actor_now[0, :, columns] = outputs[actor.now]
        slots.actor_later[0, :, columns] = outputs[actor.later]
        slots.critic_later[0, :, columns] = critics.forward(target=True)[critics.later]
        slots.critic_now[0, :, columns] = critics.forward()[critics.now]
        gradients = update.at_memory[:, : update.batch, : columns.stop - columns.start]

        slots.begin(1, rng, done)
        update.run(1, done)
        critics.learn(gradients[:-1].sum(axis=0), slots.steps["critics"][0])
        if update.settings.actor_is_due(done):
            slots.critic_now[0, :, columns] = critics.forward()[critics.now]
            update.run(1, done, part=1)
            actor.learn(gradients[-1], slots.steps["actor"][0])
        return update.statistics(1, done)

    def _read(self, histories: Histories[np.ndarray]) -> list[_Unrolled]:
        """The buffers only grow. What a minibatch does not fill gets no gradient."""
        held = (self._unrolled[0].length, self._unrolled[0].count) if self._unrolled else (0, 0)
        length, count = map(max, held, histories.features.shape[:2])
        if (length, count) != held:
            self._unrolled = [
                _Unrolled(self._weights["actor"], length, count, None),
                _Unrolled(self._weights["critics"], length, count, self._setup.settings.tau),
            ]
        for each in self._unrolled:
            each.read(histories)
        return self._unrolled
