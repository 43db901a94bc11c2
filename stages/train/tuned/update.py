"""The TQC update for one minibatch size, written out as a program of kernel calls.

Read it beside `reference.update`. Threads share out the rows for the forward and backward passes,
and then the weights for their gradients, so no sum depends on the number of threads.
"""

from collections.abc import Iterator

import numpy as np

from ..learner import ADAM_BETAS, Hyperparameters, Statistics, Transitions
from . import kernels
from .ensemble import Activations, Ensemble, split
from .matrices import TILE_ROWS, pitch, zeros
from .program import Call, EachUpdate, Program

_MAX_CHUNK = 256
_CHUNK_WORK = 2e10  # weights × rows × updates: about half a second, so that Ctrl-C is heard


class Temperature:
    """log α, with its gradient and Adam moments, each padded to a vector."""

    def __init__(self) -> None:
        self.log_alpha, self.gradient, self.m, self.v = zeros(4, 1)


class Update:
    def __init__(
        self,
        actor: Ensemble,
        critics: Ensemble,
        temperature: Temperature,
        settings: Hyperparameters,
        batch: int,
        threads: int,
    ) -> None:
        self.settings, self.batch, self.threads = settings, batch, threads
        self.temperature = temperature
        self.actor, self.critics = Activations(actor, batch), Activations(critics, batch)
        self.features, self.width = actor.layers[0].inputs, actor.layers[-1].outputs // 2
        self.n, self.m = critics.members, critics.layers[-1].outputs
        self.kept = self.n * (self.m - settings.drop_per_critic)

        # One slot for each update of a chunk: its inputs, Adam's step sizes, and its sums.
        weights = sum(layer.weights.size for net in (actor, critics) for layer in net.layers)
        self.chunk = chunk = int(np.clip(_CHUNK_WORK // (weights * batch), 1, _MAX_CHUNK))
        obs, actions = (self.features,), (self.width,)
        shapes = (obs, actions, (), (), obs)
        self.data = Transitions(*(np.zeros((chunk, batch, *s), np.float32) for s in shapes))
        self.noise = np.zeros((chunk, 2, batch, self.width), np.float32)
        self.critic_step, self.actor_step, self.alpha_step = np.zeros((3, chunk, 2), np.float32)
        self.sums = np.zeros((4, chunk, 1), np.float32)

        height = len(self.actor.input)
        self.log_prob, self.losses = zeros(height), zeros(self.n, height)
        self.targets = zeros(height, self.n * self.m)
        self.at_actions = zeros(self.n, height, self.width)
        self.at_atoms = zeros(height, self.m)
        self.at_atoms[:, : self.m] = -1 / (batch * self.n * self.m)
        self.even, self.odd = zeros(2, self.m)
        terms = batch * self.n * self.m * self.kept
        self.even[: self.m] = 0.5 / terms
        self.odd[: self.m] = ((np.arange(self.m) + 0.5) / self.m - 0.5) / terms

        shares = split(batch, TILE_ROWS, threads)
        tau = np.array([settings.tau], np.float32)
        self.program = Program(
            [
                [[*self._targets(rows), *self._critic_gradients(rows)] for rows in shares],
                self.critics.descend(EachUpdate(self.critic_step), tau, threads),
                [[*self._actor_gradients(rows)] for rows in shares],
                [
                    [*self._finish()],
                    *self.actor.descend(EachUpdate(self.actor_step), None, threads),
                ],
            ]
        )

    def run(self, data: Transitions, rng: np.random.Generator, done: int) -> list[Statistics]:
        """Up to `chunk` updates, on consecutive minibatches of `data`, after `done` others."""
        updates = len(data.rewards) // self.batch
        for slots, column in zip(self.data, data, strict=True):
            slots[:updates] = column.reshape(slots[:updates].shape)
        rng.standard_normal(dtype=np.float32, out=self.noise[:updates])
        debias = 1 - np.power(ADAM_BETAS, np.arange(done + 1, done + updates + 1)[:, None])
        for step, rate in (
            (self.critic_step, self.settings.critic_lr),
            (self.actor_step, self.settings.actor_lr),
            (self.alpha_step, self.settings.alpha_lr),
        ):
            step[:updates, 0], step[:updates, 1] = rate / debias[:, 0], debias[:, 1] ** -0.5
        self.sums[:] = 0

        self.program.run(updates, self.threads)

        critic_loss, log_prob, atoms, log_alpha = self.sums[:, :updates, 0].astype(float)
        with np.errstate(all="ignore"):  # the stage reports a divergence
            alpha, entropy = np.exp(log_alpha), -log_prob / self.batch
            q = atoms / (self.batch * self.n * self.m)
            table = np.stack([critic_loss, -alpha * entropy - q, alpha, entropy, q], axis=1)
        names = ("critic_loss", "actor_loss", "alpha", "entropy", "q")
        return [dict(zip(names, row, strict=True)) for row in table.tolist()]

    def _targets(self, rows: slice) -> Iterator[Call]:
        atoms = self.critics.output
        yield from self._act(self.data.new_obs, self.noise[:, 0], rows)
        yield _fill(self.critics.input, self.data.new_obs, rows)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows, target=True)
        yield kernels.truncated_targets(
            *(self.targets[rows], pitch(self.targets)),
            *(atoms[0, rows], pitch(atoms), atoms[0].size, self.n, self.m, self.kept),
            *(EachUpdate(self.data.rewards[:, rows]), EachUpdate(self.data.discounts[:, rows])),
            *(self.log_prob[rows], self.temperature.log_alpha, _count(rows)),
        )

    def _critic_gradients(self, rows: slice) -> Iterator[Call]:
        atoms = self.critics.output
        yield _fill(self.critics.input, self.data.obs, rows)
        yield _fill(self.critics.input[:, self.features :], self.data.actions, rows)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows)
            yield kernels.quantile_gradient(
                *(self.critics.output_gradient[critic, rows], atoms[critic, rows], pitch(atoms)),
                *(self.losses[critic, rows], self.targets[rows], pitch(self.targets), self.kept),
                *(self.even, self.odd, _count(rows), self.m),
            )
            yield from self.critics.backward(critic, rows)

    def _actor_gradients(self, rows: slice) -> Iterator[Call]:
        head, at_actions = self.actor.output[0], self.at_actions
        actions = slice(self.features, self.features + self.width)
        yield from self._act(self.data.obs, self.noise[:, 1], rows)
        for critic in range(self.n):
            yield from self.critics.forward(critic, rows)
            yield from self.critics.backward(critic, rows, start=self.at_atoms)
            yield self.critics.input_gradient(at_actions[critic], critic, rows, actions)
        yield kernels.sample_gradient(
            *(self.actor.output_gradient[0, rows], head[rows], pitch(head)),
            EachUpdate(self.noise[:, 1, rows]),
            *(self.critics.input[rows, actions], pitch(self.critics.input)),
            *(at_actions[0, rows], pitch(at_actions), at_actions[0].size, self.n),
            *(self.temperature.log_alpha, self.batch, _count(rows), self.width),
        )
        yield from self.actor.backward(0, rows)

    def _act(self, obs: np.ndarray, noise: np.ndarray, rows: slice) -> Iterator[Call]:
        """Sample the actor, into the critics' input and `log_prob`."""
        head = self.actor.output[0]
        yield _fill(self.actor.input, obs, rows)
        yield from self.actor.forward(0, rows)
        yield kernels.sample(
            *(self.critics.input[rows, self.features :], pitch(self.critics.input)),
            *(self.log_prob[rows], head[rows], pitch(head), EachUpdate(noise[:, rows])),
            *(_count(rows), self.width),
        )

    def _finish(self) -> Iterator[Call]:
        """Record the statistics, then step the temperature."""
        loss, log_prob, q, log_alpha = map(EachUpdate, self.sums)
        t = self.temperature
        yield kernels.add_up(loss, self.losses, self.losses.size)
        yield kernels.add_up(log_prob, self.log_prob, self.batch)
        for atoms in self.critics.output[:, : self.batch]:
            yield kernels.add_up(q, atoms, atoms.size)
        yield kernels.add_up(log_alpha, t.log_alpha, 1)
        target = np.array([self.settings.target_entropy], np.float32)
        yield kernels.temperature_gradient(t.gradient, log_prob, self.batch, target)
        yield kernels.adam(t.log_alpha, t.gradient, t.m, t.v, 1, EachUpdate(self.alpha_step))


def _count(rows: slice) -> int:
    return rows.stop - rows.start


def _fill(out: np.ndarray, column: np.ndarray, rows: slice) -> Call:
    """Copy some rows of the current update's minibatch into the first columns of `out`."""
    source = EachUpdate(column[:, rows])
    return kernels.copy_rows(out[rows], pitch(out), source, _count(rows), column.shape[-1])
