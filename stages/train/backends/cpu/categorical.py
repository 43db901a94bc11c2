"""The kernel calls for discrete actions. See `heads.Categorical`."""

from collections.abc import Iterator

import numpy as np

from ....model.heads.categorical import Categorical
from . import categorical_kernels
from .matrices import pitch, zeros
from .program import Argument, Call, EachUpdate
from .update import Update, count, fill


class CategoricalUpdate(Update):
    def _actions(self, policy_actions: np.ndarray) -> np.ndarray:
        assert isinstance(self.head, Categorical)
        return self.head.joint(policy_actions)[:, None]

    def _allocate(self) -> None:
        self.new_actions = zeros(self.height)
        # The atoms of one action in each row, and their gradient.
        self.taken, self.at_taken = zeros(2, self.n, self.height, self.m)

    def _targets(self, rows: slice) -> Iterator[Call]:
        head, actions = self.actor.output[0], self.new_actions[rows]
        yield from self._log_probs(self.actor_later, self.later_masks, rows)
        yield categorical_kernels.pick(
            *(actions, self.log_prob[rows], head[rows], pitch(head)),
            *(EachUpdate(self.noise[:, 0, rows]), count(rows), self.head.outputs),
        )
        yield fill(self.critics.input, self.critic_later, rows)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows, target=True)
            yield self._take(critic, actions, rows)
        yield self._truncate(self.taken, rows)

    def _critic_gradients(self, rows: slice) -> Iterator[Call]:
        actions, at_each = EachUpdate(self.actions[:, rows]), self.critics.output_gradient
        yield fill(self.critics.input, self.critic_now, rows)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows)
            yield self._take(critic, actions, rows)
            yield self._quantile_loss(self.at_taken, self.taken, critic, rows)
            yield categorical_kernels.scatter_atoms(
                *(at_each[critic, rows], pitch(at_each)),
                *(self.at_taken[critic, rows], pitch(self.at_taken), actions, count(rows), self.m),
            )
            yield from self.critics.backward(critic, rows)

    def _actor_gradients(self, rows: slice) -> Iterator[Call]:
        head, atoms = self.actor.output[0], self.critics.output
        yield from self._log_probs(self.actor_now, self.masks, rows)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows)
        gradient, choices = self.actor.output_gradient[0, rows], self.head.outputs
        yield categorical_kernels.action_values(
            *(gradient, pitch(gradient), atoms[0, rows], pitch(atoms), atoms[0].size, self.n),
            *(self.m, int(self.settings.lowest_critic), count(rows), choices),
        )
        yield categorical_kernels.expectation_gradient(
            *(gradient, head[rows], pitch(head), EachUpdate(self.masks[:, rows])),
            *(self.terms[:, rows], pitch(self.terms), self.temperature.log_alpha),
            np.array([self.settings.boltzmann_weight], np.float32),
            *(self.batch, count(rows), choices),
        )
        yield from self._imitate(categorical_kernels.imitate, choices, rows)
        yield from self.actor.backward(0, rows)

    def _log_probs(self, obs: np.ndarray, masks: np.ndarray, rows: slice) -> Iterator[Call]:
        """They take the place of the actor's output."""
        head, allowed = self.actor.output[0], EachUpdate(masks[:, rows])
        yield fill(self.actor.input, obs, rows)
        yield from self.actor.forward(0, rows)
        yield categorical_kernels.log_softmax(
            head[rows], pitch(head), allowed, count(rows), self.head.outputs
        )

    def _take(self, critic: int, actions: Argument, rows: slice) -> Call:
        each = self.critics.output
        return categorical_kernels.gather_atoms(
            *(self.taken[critic, rows], pitch(self.taken), each[critic, rows], pitch(each)),
            *(actions, count(rows), self.m),
        )
