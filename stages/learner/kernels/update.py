"""The TQC update for one minibatch size, written out as a program of kernel calls.

Read it beside `learner/update.py`. Threads share out the rows for the forward and backward passes,
and then the weights for their gradients, so no sum depends on the number of threads.
"""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext

import numpy as np

from ..devices import torch_threads
from ..setup import LearnerSetup, Statistics
from ..terms import ActorPass, add_terms
from ..terms.boltzmann import Boltzmann
from . import categorical_kernels, kernels
from .activations import Activations
from .ensemble import Ensemble, split
from .matrices import zeros
from .program import Argument, Call, Delayed, EachUpdate, Program, PythonCall, Task
from .slots import Slots
from .tiles import TILE_ROWS

_MAX_CHUNK = 256
_CHUNK_VALUES = 1 << 20  # of observations, so that they are still cached when they are used
_CHUNK_WORK = 2e10  # weights × rows × updates: about half a second, so that Ctrl-C is heard
_THREAD_WORK = 2e6  # with less than this for each, threads would mostly wait for each other


class Temperature:
    """Each log α, with its gradient and Adam moments, padded to a vector."""

    def __init__(self) -> None:
        self.log_alpha, self.gradient, self.m, self.v = zeros(4, 2)


class Update:
    def __init__(
        self,
        networks: Mapping[str, Ensemble],
        temperature: Temperature,
        setup: LearnerSetup,
        batch: int,
        threads: int,
    ) -> None:
        spec, settings = setup.spec, setup.settings
        self.settings, self.head, self.batch = settings, spec.head, batch
        self.temperature = temperature
        self.recurrent = spec.actor.memory is not None
        self.actor = Activations(networks["actor"], batch)
        self.critics = Activations(networks["critics"], batch)
        self.n = networks["critics"].members
        self.m = spec.quantiles
        self.kept = self.n * (self.m - settings.drop_per_critic)

        work = batch * sum(x.weights.size for each in networks.values() for x in each.layers)
        self.threads = int(np.clip(work // _THREAD_WORK, 1, threads))
        fitting = min(_CHUNK_WORK // work, _CHUNK_VALUES // (batch * spec.features))
        self.chunk = int(np.clip(fitting, 1, 1 if self.recurrent else _MAX_CHUNK))
        self.slots = Slots(setup, self.chunk, batch)

        # The default term has a kernel, so that the default update needs no torch.
        self._terms = list(settings.terms)
        self._boltzmann_weight = floats(0)
        if self._terms and type(first := self._terms[0]) is Boltzmann:
            self._terms = self._terms[1:]
            self._boltzmann_weight = floats(first.weight)
        self._torch = PythonCall(self._add_terms, self.chunk)

        self._allocate()
        # Memories are trained between the two halves.
        halves = [*self._critic_phases()], [*self._actor_phases()]
        parts = halves if self.recurrent else [halves[0] + halves[1]]
        self._programs = [Program(phases, settings.actor_delay) for phases in parts]

    def run(self, updates: int, done: int, part: int = 0) -> None:
        """Make an update from each of the first slots, after `done` others."""
        # On several threads, torch's sums would depend on their number.
        with torch_threads(1) if self._terms else nullcontext():
            self._programs[part].run(updates, self.threads, done)
        self._torch.check()

    def statistics(self, updates: int, done: int) -> list[Statistics]:
        steps = [{"critic_loss": x} for x in self._critic_loss[:updates].tolist()]
        for slot, row in enumerate(self._actor_statistics[:updates].tolist()):
            if self.settings.actor_is_due(done + slot):
                steps[slot].update(zip(kernels.ACTOR_STATISTICS, row, strict=True))
                steps[slot].update(self._term_statistics.get(slot, {}))
        return steps

    def row_losses(self) -> np.ndarray:
        return self._losses[:, : self.batch].sum(axis=0) * self.batch

    def _allocate(self) -> None:
        height = len(self.actor.input)
        n = self.n
        m = self.m
        remembered = self.slots.remembered
        self._continuous, self._choices = self.head.continuous_size, self.head.mask_size
        self._action_columns = slice(remembered.stop, remembered.stop + self._continuous)
        self._logit_columns = slice(2 * self._continuous, None)

        self._log_prob, self._entropy_share = zeros(2, 2, height)  # a row for each temperature
        self._entropy_share[0] = 1
        self._log_probs, self._values = zeros(2, height, max(self._choices, 1))
        self._expected_value, self._later_actions = zeros(2, height)
        self._later_outputs = zeros(height, self.head.outputs)
        self._taken, self._at_taken = zeros(2, n, height, m)  # the atoms of one discrete action
        self._at_actions = zeros(n, height, self._continuous)
        self._wanted = zeros(height, self._continuous)  # the actions, before `policy.bounds`
        self._targets = zeros(height, n * m)
        self._losses, self._weighted_losses = zeros(2, n, height)
        self.at_memory = zeros(n + 1, height, remembered.stop - remembered.start)
        """The gradients at what each critic, and then the actor, remembers."""

        self._even, self._odd = zeros(2, m)  # see `kernels.quantile_gradient`
        divisor = self.batch * n * m * self.kept * self.settings.huber_threshold
        self._even[:m] = 0.5 / divisor
        self._odd[:m] = ((np.arange(m) + 0.5) / m - 0.5) / divisor

        self._critic_loss = np.zeros(self.chunk, np.float32)
        self._actor_statistics = np.zeros((self.chunk, len(kernels.ACTOR_STATISTICS)), np.float32)
        self._term_statistics: dict[int, Statistics] = {}

    def _critic_phases(self) -> Iterator[list[Task]]:
        shares = split(self.batch, TILE_ROWS, self.threads)
        yield [[*self._target_atoms(rows), *self._critic_gradients(rows)] for rows in shares]
        step = EachUpdate(self.slots.steps["critics"])
        tau = floats(self.settings.tau)
        first, *rest = self.critics.descend(step, tau, self.settings.grad_clip, self.threads)
        losses = self._weighted_losses
        yield [*first, [kernels.add_up(EachUpdate(self._critic_loss), losses, losses.size)]]
        yield from rest

    def _actor_phases(self) -> Iterator[list[Task]]:
        shares = split(self.batch, TILE_ROWS, self.threads)
        forward = [[*self._actor_gradients(rows)] for rows in shares]
        backward = [[*self._actor_backward(rows)] for rows in shares]
        if self._terms:
            phases = [forward, [[self._torch.call]], backward]
        else:
            phases = [[first + second for first, second in zip(forward, backward, strict=True)]]
        step = EachUpdate(self.slots.steps["actor"])
        first, *rest = self.actor.descend(step, None, self.settings.grad_clip, self.threads)
        for phase in *phases, [[*self._temperature_step()], *first], *rest:
            yield [Delayed(task) for task in phase]

    def _target_atoms(self, rows: slice) -> Iterator[Call]:
        slots, critics = self.slots, self.critics
        yield from self._act(
            slots.actor_later, slots.later_noise, slots.later_masks, slots.later_bounds, rows
        )
        if self._terms:
            outputs = self.actor.output[0, rows]
            yield kernels.copy_rows(
                self._later_outputs[rows], outputs, count(rows), outputs.shape[1]
            )
        if self._choices:
            log_prob = self._log_prob[self.head.temperatures - 1, rows]
            actions = self._later_actions[rows]
            noise = each(slots.discrete_noise, rows)
            yield categorical_kernels.pick(
                actions, log_prob, self._log_probs[rows], noise, count(rows), self._choices
            )
        yield fill(critics.input, slots.critic_later, rows)
        for critic in range(self.n):
            yield from critics.forward(critic, rows, target=True)
            yield from self._take(critic, self._later_actions[rows], rows)
        yield kernels.truncated_targets(
            self._targets[rows],
            (self._taken if self._choices else critics.output)[:, rows],
            self.n,
            self.m,
            self.kept,
            each(slots.returns, rows),
            each(slots.discounts, rows),
            self._log_prob[:, rows],
            self.temperature.log_alpha,
            count(rows),
        )

    def _critic_gradients(self, rows: slice) -> Iterator[Call]:
        slots = self.slots
        critics = self.critics
        actions = each(self.slots.discrete, rows)
        atoms = self._taken if self._choices else critics.output
        at_atoms = self._at_taken if self._choices else critics.output_gradient
        yield fill(critics.input, slots.critic_now, rows)
        yield fill(critics.input[:, self._action_columns], slots.continuous, rows)
        for critic in range(self.n):
            yield from critics.forward(critic, rows)
            yield from self._take(critic, actions, rows)
            yield kernels.quantile_gradient(
                at_atoms[critic, rows],
                atoms[critic, rows],
                self._losses[critic, rows],
                self._weighted_losses[critic, rows],
                self._targets[rows],
                self.kept,
                self._even,
                self._odd,
                each(slots.weights, rows),
                floats(self.settings.huber_threshold),
                count(rows),
                self.m,
            )
            if self._choices:
                at_all = critics.output_gradient[critic, rows]
                at_taken = at_atoms[critic, rows]
                yield categorical_kernels.scatter_atoms(
                    at_all, at_taken, actions, count(rows), self.m
                )
            yield from critics.backward(critic, rows)
            if self.recurrent:
                yield from critics.input_gradient(
                    self.at_memory[critic], critic, rows, slots.remembered
                )

    def _actor_gradients(self, rows: slice) -> Iterator[Call]:
        """Up to the gradient at the actor's outputs."""
        slots, critics = self.slots, self.critics
        if self.recurrent:  # the critics' memory has learnt meanwhile
            yield fill(critics.input, slots.critic_now, rows)
        yield from self._act(slots.actor_now, slots.now_noise, slots.masks, slots.bounds, rows)
        for critic in range(self.n):
            yield from critics.forward(critic, rows)
        yield kernels.action_values(
            self._values[rows],
            critics.output_gradient[:, rows],
            critics.output[:, rows],
            self._log_probs[rows],
            self.n,
            self.m,
            int(self.settings.lowest_critic),
            self.batch,
            count(rows),
            max(self._choices, 1),
        )
        if self._choices:
            part = self.head.temperatures - 1
            yield categorical_kernels.expectation_gradient(
                self.actor.output_gradient[0, rows, self._logit_columns],
                self._log_probs[rows],
                self._values[rows],
                each(slots.masks, rows),
                self._log_prob[part, rows],
                self._expected_value[rows],
                self._entropy_share[part, rows],
                self.temperature.log_alpha[part:],
                self._boltzmann_weight,
                self.batch,
                count(rows),
                self._choices,
            )
        if self._continuous:
            actions = critics.input[rows, self._action_columns]
            wanted = self._wanted[rows] if slots.bounds.size else actions
            for critic, at_actions in enumerate(self._at_actions):
                yield from critics.backward(critic, rows)
                yield from critics.input_gradient(at_actions, critic, rows, self._action_columns)
                if slots.bounds.size:
                    yield kernels.clip_gradient(
                        at_actions[rows], actions, wanted, count(rows), self._continuous
                    )

            yield kernels.sample_gradient(
                self.actor.output_gradient[0, rows],
                self.actor.output[0, rows],
                each(slots.now_noise, rows),
                wanted,
                self._at_actions[:, rows],
                self.n,
                self.temperature.log_alpha,
                self.batch,
                count(rows),
                self._continuous,
            )

    def _add_terms(self, slot: int) -> None:
        """In torch. The usual loss enters as a linear one that has its gradient at the outputs."""
        import torch

        rows, columns = slice(self.batch), slice(self.head.outputs)
        gradient = torch.from_numpy(self.actor.output_gradient[0, rows, columns])
        outputs = torch.tensor(self.actor.output[0, rows, columns], requires_grad=True)
        seen = ActorPass(
            self.slots.rows(slot).map(torch.from_numpy),
            self.head,
            outputs,
            torch.from_numpy(self._later_outputs[rows, columns]),
            torch.from_numpy(np.exp(self.temperature.log_alpha[: self.head.temperatures])),
            torch.from_numpy(self._values[rows, : self._choices]) if self._choices else None,
        )
        loss, statistics = add_terms((outputs * gradient).sum(), self._terms, seen)
        gradient.copy_(torch.autograd.grad(loss, outputs)[0])
        self._term_statistics[slot] = {name: x.item() for name, x in statistics.items()}

    def _actor_backward(self, rows: slice) -> Iterator[Call]:
        yield from self.actor.backward(0, rows)
        if self.recurrent:
            yield from self.actor.input_gradient(self.at_memory[-1], 0, rows, self.slots.remembered)

    def _temperature_step(self) -> Iterator[Call]:
        t = self.temperature
        yield kernels.temperature_gradient(
            t.gradient,
            EachUpdate(self._actor_statistics),
            t.log_alpha,
            self._log_prob,
            self._entropy_share,
            self._expected_value[:, None] if self._choices else self._values,
            floats(self.settings.target_entropy),
            self.head.temperatures,
            self.batch,
        )
        step = EachUpdate(self.slots.steps["temperature"])
        yield kernels.adam(t.log_alpha, t.gradient, t.m, t.v, 1, step)

    def _act(
        self,
        inputs: np.ndarray,
        noise: np.ndarray,
        masks: np.ndarray,
        bounds: np.ndarray,
        rows: slice,
    ) -> Iterator[Call]:
        """Sample continuous actions into the critics' input, and give discrete ones their log π."""
        outputs = self.actor.output[0, rows]
        yield fill(self.actor.input, inputs, rows)
        yield from self.actor.forward(0, rows)
        if self._continuous:
            actions = self.critics.input[rows, self._action_columns]
            log_prob = self._log_prob[0, rows]
            yield kernels.sample(
                actions, log_prob, outputs, each(noise, rows), count(rows), self._continuous
            )
            if bounds.size:
                yield kernels.clip_actions(
                    actions, self._wanted[rows], each(bounds, rows), count(rows), self._continuous
                )
        if self._choices:
            logits = outputs[:, self._logit_columns]
            allowed = each(masks, rows)
            yield categorical_kernels.log_softmax(
                self._log_probs[rows], logits, allowed, count(rows), self._choices
            )

    def _take(self, critic: int, actions: Argument, rows: slice) -> Iterator[Call]:
        """Pick out the atoms of each row's discrete action."""
        if self._choices:
            taken = self._taken[critic, rows]
            atoms = self.critics.output[critic, rows]
            yield categorical_kernels.gather_atoms(taken, atoms, actions, count(rows), self.m)


def floats(values: float | tuple[float, ...]) -> np.ndarray:
    return np.array(values, np.float32, ndmin=1)


def count(rows: slice) -> int:
    return rows.stop - rows.start


def each(slots: np.ndarray, rows: slice) -> EachUpdate:
    return EachUpdate(slots[:, rows])


def fill(out: np.ndarray, slots: np.ndarray, rows: slice) -> Call:
    """Copy some rows of the current update's minibatch into the first columns of `out`."""
    return kernels.copy_rows(out[rows], each(slots, rows), count(rows), slots.shape[-1])
