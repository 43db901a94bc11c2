"""The kernel calls for continuous actions. See `heads.Gaussian`."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from . import kernels
from .matrices import multiply, pitch, zeros
from .perceptron import PerceptronActivations
from .program import Call, EachUpdate, Task
from .tiles import TILE_ROWS
from .update import Update, count, fill


class ContinuousUpdate(Update):
    def _allocate(self) -> None:
        self.entropy_share[: self.batch] = 1
        self.at_actions = zeros(self.n, self.height, self.width)
        self.at_atoms = zeros(TILE_ROWS, self.m)
        self.at_atoms[:, : self.m] = -1 / (self.batch * self.n * self.m)

    def _beside_critic_step(self) -> list[Task]:
        return critics.note_majority_mask() if (critics := self._foldable_critics()) else []

    def _foldable_critics(self) -> PerceptronActivations | None:
        """The critics, if the actor's loss is linear in their last hidden layer."""
        plain = isinstance(self.critics, PerceptronActivations)
        return cast(Any, self.critics) if plain and not self.settings.lowest_critic else None

    def _targets(self, rows: slice) -> Iterator[Call]:
        yield from self._act(self.actor_later, self.noise[:, 0], rows)
        yield fill(self.critics.input, self.critic_later, rows)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows, target=True)
        yield self._truncate(self.critics.output, rows)

    def _critic_gradients(self, rows: slice) -> Iterator[Call]:
        critics = self.critics
        yield fill(critics.input, self.critic_now, rows)
        yield fill(critics.input[:, self.features :], self.actions, rows)
        for critic in range(self.n):
            yield from critics.forward(critic, rows)
            yield self._quantile_loss(critics.output_gradient, critics.output, critic, rows)
            yield from critics.backward(critic, rows)

    def _actor_gradients(self, rows: slice) -> Iterator[Call]:
        head, at_actions = self.actor.output[0], self.at_actions
        actions, foldable = (
            slice(self.features, self.features + self.width),
            self._foldable_critics(),
        )
        yield from self._act(self.actor_now, self.noise[:, 1], rows)
        yield from self._folded_values(foldable, rows) if foldable else self._values(rows)
        for critic in range(self.n):
            yield self.critics.input_gradient(at_actions[critic], critic, rows, actions)
        yield kernels.sample_gradient(
            *(self.actor.output_gradient[0, rows], head[rows], pitch(head)),
            EachUpdate(self.noise[:, 1, rows]),
            *(self.critics.input[rows, actions], pitch(self.critics.input)),
            *(at_actions[0, rows], pitch(at_actions), at_actions[0].size, self.n),
            *(self.temperature.log_alpha, self.batch, count(rows), self.width),
        )
        yield from self._imitate(kernels.imitate, self.width, rows)
        yield from self.actor.backward(0, rows)

    def _values(self, rows: slice) -> Iterator[Call]:
        """Fill `value` for the actor's actions, and take its gradient back through the critics."""
        atoms, lowest = self.critics.output, int(self.settings.lowest_critic)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows)
        yield kernels.value_gradient(
            *(self.critics.output_gradient[0, rows], self.value[rows], atoms[0, rows]),
            *(pitch(atoms), atoms[0].size, self.n, self.m, lowest, self.batch, count(rows)),
        )
        for critic in range(self.n):
            yield from self.critics.backward(critic, rows)

    def _folded_values(self, critics: PerceptronActivations, rows: slice) -> Iterator[Call]:
        """`_values`, when only the atoms' mean matters: each last layer is folded into one row."""
        hidden, last = critics.last_hidden, critics.ensemble.layers[-1]
        slopes = zeros(self.n, TILE_ROWS, last.depth)
        for critic in range(self.n):
            folded = slopes[critic, :1, : last.depth]
            weights = last.transposed[critic, : self.m, : last.depth]
            yield multiply(folded, self.at_atoms[:1, : self.m], weights)
            yield from critics.forward(critic, rows, top=-1)
            yield from critics.backward_alike(critic, rows, folded)
        yield kernels.mean_atoms(
            *(self.value[rows], hidden[0, rows], pitch(hidden), hidden[0].size),
            *(slopes, slopes[0].size, self.n, last.depth, self.batch, count(rows)),
        )

    def _act(self, obs: np.ndarray, noise: np.ndarray, rows: slice) -> Iterator[Call]:
        """Sample the actor, into the critics' input and `log_prob`."""
        head = self.actor.output[0]
        yield fill(self.actor.input, obs, rows)
        yield from self.actor.forward(0, rows)
        yield kernels.sample(
            *(self.critics.input[rows, self.features :], pitch(self.critics.input)),
            *(self.log_prob[rows], head[rows], pitch(head), EachUpdate(noise[:, rows])),
            *(count(rows), self.width),
        )
