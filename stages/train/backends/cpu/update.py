"""The TQC update for one minibatch size, written out as a program of kernel calls.

Read it beside `train/update.py`. Threads share out the rows for the forward and backward passes,
and then the weights for their gradients, so no sum depends on the number of threads. `continuous`
and `categorical` fill in what depends on the kind of action.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from ...learner import ADAM_BETAS, STATISTICS, LearnerSetup, Statistics
from ...transitions import Transitions
from . import kernels
from .ensemble import Activations, Ensemble, split
from .matrices import pitch, zeros
from .program import Call, EachUpdate, Program, Task
from .tiles import TILE_ROWS

_MAX_CHUNK = 256
_CHUNK_WORK = 2e10  # weights × rows × updates: about half a second, so that Ctrl-C is heard
_THREAD_WORK = 2e6  # with less than this for each, threads would mostly wait for each other


class Temperature:
    """log α, with its gradient and Adam moments, each padded to a vector."""

    def __init__(self) -> None:
        self.log_alpha, self.gradient, self.m, self.v = zeros(4, 1)


class Update(ABC):
    def __init__(
        self,
        actor: Ensemble,
        critics: Ensemble,
        temperature: Temperature,
        setup: LearnerSetup,
        batch: int,
        threads: int,
    ) -> None:
        spec, settings, self.head = setup.spec, setup.settings, setup.spec.head
        self.settings, self.batch, self.temperature = settings, batch, temperature
        self._preprocess = setup.preprocessor
        self.actor, self.critics = Activations(actor, batch), Activations(critics, batch)
        self.features, self.width = spec.features, spec.head.width
        self.n, self.m = critics.members, spec.quantiles
        self.kept = self.n * (self.m - settings.drop_per_critic)
        work = batch * sum(layer.weights.size for net in (actor, critics) for layer in net.layers)
        self.threads = threads = int(np.clip(work // _THREAD_WORK, 1, threads))

        # One slot for each update of a chunk: its inputs, Adam's step sizes, and its sums.
        self.chunk = chunk = int(np.clip(_CHUNK_WORK // work, 1, _MAX_CHUNK))
        self.features_now, self.features_later = (
            self._slots(self.features),
            self._slots(self.features),
        )
        self.masks, self.later_masks = (
            self._slots(spec.head.mask_size),
            self._slots(spec.head.mask_size),
        )
        self.returns, self.discounts, self.weights = self._slots(), self._slots(), self._slots()
        self.actions = self._slots(self._actions(np.zeros((0, self.width))).shape[1])
        noise = spec.head.training_noise(np.random.default_rng(0), 0, batch)
        self.noise = np.zeros((chunk, *noise.shape[1:]), np.float32)
        self.critic_step, self.actor_step, self.alpha_step = np.zeros((3, chunk, 2), np.float32)
        self.sums = np.zeros((5, chunk, 1), np.float32)

        self.height = height = len(self.actor.input)
        self.terms = zeros(3, height)  # the rows of `ActorTerms`
        self.log_prob, self.value, self.entropy_share = self.terms
        self.losses, self.weighted_losses = zeros(2, self.n, height)
        self.targets = zeros(height, self.n * self.m)
        self.even, self.odd = zeros(2, self.m)
        terms = batch * self.n * self.m * self.kept
        self.even[: self.m] = 0.5 / terms
        self.odd[: self.m] = ((np.arange(self.m) + 0.5) / self.m - 0.5) / terms
        self._allocate()

        shares = split(batch, TILE_ROWS, threads)
        tau = np.array([settings.tau], np.float32)
        self.program = Program(
            [
                [[*self._targets(rows), *self._critic_gradients(rows)] for rows in shares],
                [
                    *self.critics.descend(EachUpdate(self.critic_step), tau, threads),
                    *self._beside_critic_step(),
                ],
                [[*self._actor_gradients(rows)] for rows in shares],
                [
                    [*self._finish()],
                    *self.actor.descend(EachUpdate(self.actor_step), None, threads),
                ],
            ]
        )

    def run(
        self, rows: Transitions[np.ndarray], rng: np.random.Generator, done: int
    ) -> list[Statistics]:
        """Up to `chunk` updates, on consecutive minibatches of `rows`, after `done` others."""
        updates, rates = len(rows.obs) // self.batch, self.settings.rates
        for slots, column in (
            (self.features_now, self._preprocess(rows.obs)),
            (self.features_later, self._preprocess(rows.n_step_obs)),
            (self.actions, self._actions(rows.policy_actions)),
            (self.masks, rows.action_mask),
            (self.later_masks, rows.n_step_action_mask),
            (self.returns, rows.n_step_return),
            (self.discounts, rows.n_step_discount),
            (self.weights, rows.weights),
        ):
            slots[:updates] = column.reshape(slots[:updates].shape)
        self.noise[:updates] = self.head.training_noise(rng, updates, self.batch)
        debias = 1 - np.power(ADAM_BETAS, np.arange(done + 1, done + updates + 1)[:, None])
        for step, rate in (
            (self.critic_step, rates.critics),
            (self.actor_step, rates.actor),
            (self.alpha_step, rates.temperature),
        ):
            step[:updates, 0], step[:updates, 1] = rate / debias[:, 0], debias[:, 1] ** -0.5
        self.sums[:] = 0

        self.program.run(updates, self.threads)

        critic_loss, log_alpha, log_prob, value, _ = self.sums[:, :updates, 0].astype(float)
        with np.errstate(all="ignore"):  # the stage reports a divergence
            alpha, entropy, q = np.exp(log_alpha), -log_prob / self.batch, value / self.batch
            table = np.stack([critic_loss, -alpha * entropy - q, alpha, entropy, q], axis=1)
        return [dict(zip(STATISTICS, row, strict=True)) for row in table.tolist()]

    def row_losses(self) -> np.ndarray:
        return self.losses[:, : self.batch].sum(axis=0) * self.batch

    def _slots(self, *shape: int) -> np.ndarray:
        return np.zeros((self.chunk, self.batch, *shape), np.float32)

    def _actions(self, policy_actions: np.ndarray) -> np.ndarray:
        """The actions as the kernels take them."""
        return policy_actions

    def _beside_critic_step(self) -> list[Task]:
        """Tasks that may run while the critics' weights change."""
        return []

    @abstractmethod
    def _allocate(self) -> None: ...

    @abstractmethod
    def _targets(self, rows: slice) -> Iterator[Call]:
        """Fill `targets`."""

    @abstractmethod
    def _critic_gradients(self, rows: slice) -> Iterator[Call]:
        """Take the critics forward and backward."""

    @abstractmethod
    def _actor_gradients(self, rows: slice) -> Iterator[Call]:
        """Take the actor forward and backward, and fill `terms`."""

    def _truncate(self, atoms: np.ndarray, rows: slice) -> Call:
        """From the target critics' atoms [N, rows, M] at a′, and its `log_prob`."""
        return kernels.truncated_targets(
            *(self.targets[rows], pitch(self.targets)),
            *(atoms[0, rows], pitch(atoms), atoms[0].size, self.n, self.m, self.kept),
            *(EachUpdate(self.returns[:, rows]), EachUpdate(self.discounts[:, rows])),
            *(self.log_prob[rows], self.temperature.log_alpha, count(rows)),
        )

    def _quantile_loss(self, out: np.ndarray, atoms: np.ndarray, critic: int, rows: slice) -> Call:
        return kernels.quantile_gradient(
            *(out[critic, rows], atoms[critic, rows], pitch(atoms)),
            *(self.losses[critic, rows], self.weighted_losses[critic, rows]),
            *(self.targets[rows], pitch(self.targets), self.kept, self.even, self.odd),
            *(EachUpdate(self.weights[:, rows]), count(rows), self.m),
        )

    def _finish(self) -> Iterator[Call]:
        """Record the statistics, then step the temperature."""
        loss, log_alpha, log_prob, value, share = map(EachUpdate, self.sums)
        t = self.temperature
        yield kernels.add_up(loss, self.weighted_losses, self.weighted_losses.size)
        yield kernels.add_up(log_alpha, t.log_alpha, 1)
        for total, rows in zip((log_prob, value, share), self.terms, strict=True):
            yield kernels.add_up(total, rows, self.batch)
        target = np.array([self.settings.target_entropy], np.float32)
        yield kernels.temperature_gradient(t.gradient, log_prob, share, target, self.batch)
        yield kernels.adam(t.log_alpha, t.gradient, t.m, t.v, 1, EachUpdate(self.alpha_step))


def count(rows: slice) -> int:
    return rows.stop - rows.start


def fill(out: np.ndarray, column: np.ndarray, rows: slice) -> Call:
    """Copy some rows of the current update's minibatch into the first columns of `out`."""
    source = EachUpdate(column[:, rows])
    return kernels.copy_rows(out[rows], pitch(out), source, count(rows), column.shape[-1])
