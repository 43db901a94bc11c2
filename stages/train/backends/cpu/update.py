"""The TQC update for one minibatch size, written out as a program of kernel calls.

Read it beside `train/update.py`. Threads share out the rows for the forward and backward passes,
and then the weights for their gradients, so no sum depends on the number of threads. `continuous`
and `categorical` fill in what depends on the kind of action.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....model.value_scale import value_scale
from ...learner import ADAM_BETAS, LearnerSetup, Statistics
from ...transitions import Transitions
from . import kernels
from .ensemble import Activations, Ensemble, split
from .matrices import pitch, zeros
from .perceptron import PerceptronActivations
from .program import Call, Delayed, EachUpdate, Program, Task
from .residual import ResidualActivations
from .tiles import TILE_ROWS

_MAX_CHUNK = 256
_CHUNK_VALUES = 1 << 20  # of observations, so that they are still cached when they are used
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
        self._preprocess, self._units = setup.preprocessor, value_scale(setup.tensors)
        self.actor, self.critics = (
            (ResidualActivations if each.residual else PerceptronActivations)(each, batch)
            for each in (actor, critics)
        )
        self.remembered = slice(spec.features, spec.actor.layers[0].inputs)  # pyright: ignore
        """The columns of the networks' inputs that hold a memory's output, if there is one."""
        self.recurrent = spec.actor.memory is not None
        self.features, self.width = self.remembered.stop, spec.head.width
        self.n, self.m = critics.members, spec.quantiles
        self.kept = self.n * (self.m - settings.drop_per_critic)
        work = batch * sum(layer.weights.size for net in (actor, critics) for layer in net.layers)
        self.threads = threads = int(np.clip(work // _THREAD_WORK, 1, threads))

        # One slot for each update of a chunk: its inputs, Adam's step sizes, and its sums.
        fitting = min(_CHUNK_WORK // work, _CHUNK_VALUES // (batch * spec.features))
        self.chunk = chunk = int(np.clip(fitting, 1, 1 if self.recurrent else _MAX_CHUNK))
        self.actor_now, self.actor_later = self._slots(self.features), self._slots(self.features)
        self.critic_now, self.critic_later = (
            x.copy() if self.recurrent else x for x in (self.actor_now, self.actor_later)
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
        self.sums = np.zeros((6, chunk, 1), np.float32)

        self.height = height = len(self.actor.input)
        self.terms = zeros(3, height)  # the rows of `ActorTerms`
        self.log_prob, self.value, self.entropy_share = self.terms
        self.imitation, self.imitation_errors = (
            np.array([settings.imitation], np.float32),
            zeros(height),
        )
        self.losses, self.weighted_losses = zeros(2, self.n, height)
        self.targets = zeros(height, self.n * self.m)
        self.even, self.odd = zeros(2, self.m)
        self.threshold = np.array([settings.huber_threshold], np.float32)
        terms = batch * self.n * self.m * self.kept * settings.huber_threshold
        self.even[: self.m] = 0.5 / terms
        self.odd[: self.m] = ((np.arange(self.m) + 0.5) / self.m - 0.5) / terms
        # The gradients at what each critic, and then the actor, remembers.
        self.at_memory = zeros(self.n + 1, height, max(self.features - spec.features, 1))
        self._allocate()

        # Memories are trained between the two halves.
        halves = [*self._critic_phases()], [*self._actor_phases()]
        parts = halves if self.recurrent else [halves[0] + halves[1]]
        self.programs = [Program(phases, settings.actor_delay) for phases in parts]

    def _critic_phases(self) -> Iterator[list[Task]]:
        shares, clip = split(self.batch, TILE_ROWS, self.threads), self.settings.grad_clip
        tau, loss = np.array([self.settings.tau], np.float32), EachUpdate(self.sums[0])

        yield [
            [
                *self._targets(rows),
                *self._critic_gradients(rows),
                *self._to_memory(self.critics, rows),
            ]
            for rows in shares
        ]
        first, *rest = self.critics.descend(EachUpdate(self.critic_step), tau, clip, self.threads)
        total = kernels.add_up(loss, self.weighted_losses, self.weighted_losses.size)
        yield [*first, *self._beside_critic_step(), [total]]
        yield from rest

    def _actor_phases(self) -> Iterator[list[Task]]:
        shares, clip = split(self.batch, TILE_ROWS, self.threads), self.settings.grad_clip
        yield [
            Delayed(
                [
                    *([fill(self.critics.input, self.critic_now, rows)] if self.recurrent else []),
                    *self._actor_gradients(rows),
                    *self._to_memory(self.actor, rows),
                ]
            )
            for rows in shares
        ]
        first, *rest = self.actor.descend(EachUpdate(self.actor_step), None, clip, self.threads)
        for phase in [[*self._temperature_step()], *first], *rest:
            yield [Delayed(task) for task in phase]

    def _to_memory(self, network: Activations, rows: slice) -> Iterator[Call]:
        outs = self.at_memory[self.n :] if network is self.actor else self.at_memory[: self.n]
        for member, out in enumerate(outs if self.recurrent else ()):
            yield network.input_gradient(out, member, rows, self.remembered)

    def load(self, rows: Transitions[np.ndarray], first: int) -> None:
        """Put consecutive minibatches into the chunk's slots, from this one on."""
        places = slice(first, first + len(rows.obs) // self.batch)
        returns = self._units.rewards(rows.n_step_return, rows.n_step_discount)
        for slots, column in (
            (self.actor_now[..., : self.remembered.start], self._preprocess(rows.obs)),
            (self.actor_later[..., : self.remembered.start], self._preprocess(rows.n_step_obs)),
            (self.actions, self._actions(rows.policy_actions)),
            (self.masks, rows.action_mask),
            (self.later_masks, rows.n_step_action_mask),
            (self.returns, returns),
            (self.discounts, rows.n_step_discount),
            (self.weights, rows.weights),
        ):
            with np.errstate(over="ignore"):  # the stage reports what is no longer finite
                slots[places] = column.reshape(slots[places].shape)

    def run(self, updates: int, rng: np.random.Generator, done: int) -> list[Statistics]:
        """Make an update from each of the first slots, after `done` others."""
        self.begin(updates, rng, done)
        self.programs[0].run(updates, self.threads, done)
        return self.statistics(updates, done)

    def begin(self, updates: int, rng: np.random.Generator, done: int) -> None:
        rates = self.settings.rates
        self.noise[:updates] = self.head.training_noise(rng, updates, self.batch)
        numbers: Any = np.arange(done + 1, done + updates + 1)[:, None]
        for step, rate, steps in (
            (self.critic_step, rates.critics, numbers),
            (self.actor_step, rates.actor, self.settings.actor_steps(numbers)),
            (self.alpha_step, rates.temperature, self.settings.actor_steps(numbers)),
        ):
            debias = 1 - np.power(ADAM_BETAS, steps)
            step[:updates, 0], step[:updates, 1] = rate / debias[:, 0], debias[:, 1] ** -0.5
        self.sums[:] = 0

    def statistics(self, updates: int, done: int) -> list[Statistics]:
        critic_loss, log_alpha, log_prob, value, _, error = self.sums[:, :updates, 0].astype(float)
        with np.errstate(all="ignore"):  # the stage reports a divergence
            alpha, entropy, q = np.exp(log_alpha), -log_prob / self.batch, value / self.batch
            columns = [critic_loss, -alpha * entropy - q, alpha, entropy, q, error / self.batch]
            table = np.stack(columns, axis=1)
        return self.settings.statistics(table.tolist(), done)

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

    def _imitate(self, kernel: Callable[..., Call], width: int, rows: slice) -> Iterator[Call]:
        """Mix the imitation error's gradient into the one at the actor's output."""
        if self.settings.imitation:
            head = self.actor.output[0]
            yield kernel(
                *(self.actor.output_gradient[0, rows], self.imitation_errors[rows]),
                *(head[rows], pitch(head), EachUpdate(self.actions[:, rows]), self.imitation),
                *(self.batch, count(rows), width),
            )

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
            *(EachUpdate(self.weights[:, rows]), self.threshold, count(rows), self.m),
        )

    def _temperature_step(self) -> Iterator[Call]:
        """Record the actor's statistics, and then step the temperature."""
        log_alpha, log_prob, value, share, error = map(EachUpdate, self.sums[1:])
        t = self.temperature
        yield kernels.add_up(log_alpha, t.log_alpha, 1)
        for total, rows in zip((log_prob, value, share), self.terms, strict=True):
            yield kernels.add_up(total, rows, self.batch)
        yield kernels.add_up(error, self.imitation_errors, self.batch)
        target = np.array([self.settings.target_entropy], np.float32)
        yield kernels.temperature_gradient(t.gradient, log_prob, share, target, self.batch)
        yield kernels.adam(t.log_alpha, t.gradient, t.m, t.v, 1, EachUpdate(self.alpha_step))


def count(rows: slice) -> int:
    return rows.stop - rows.start


def fill(out: np.ndarray, column: np.ndarray, rows: slice) -> Call:
    """Copy some rows of the current update's minibatch into the first columns of `out`."""
    source = EachUpdate(column[:, rows])
    return kernels.copy_rows(out[rows], pitch(out), source, count(rows), column.shape[-1])
