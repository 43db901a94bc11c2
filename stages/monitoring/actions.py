"""Whether logged actions are those that the policy gives for the logged observations."""

from collections import deque
from inspect import isfunction

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..policy.acting import Actor
from ..policy.batch_actions import action_scale
from ..policy.bounds import Bounds
from ..policy.controller import Controller, Maker
from ..policy.history import History
from ..policy.policy_file import PolicyFile
from ..policy.seen import Given
from ..policy.trained_range import TrainedRange
from ..spaces.masks import KEY, NO_MASK

CLOSE = 0.02
"""Of an action's range. A log rounds both what the policy saw and what it did."""
_ALL_OF = 20_000  # steps. From then on, each doubling of the log gets about as many.
_STRETCH, _LATELY = 500, 2000  # steps


class ActionCheck:
    def __init__(self, policy: PolicyFile, baseline: Maker | None, bounds: Bounds | None) -> None:
        self._policy = policy
        self._actor = Actor(policy)
        self._baseline = baseline
        scale = action_scale(policy.spaces.action)
        self._close = np.where(scale.whole, 0, CLOSE * scale.width)
        has_state = baseline and not isfunction(baseline())
        self._remembers = bool(policy.spec.actor.memory or policy.spec.history or has_state)
        self._history = History(policy) if policy.spec.history else None
        self._bounds = bounds
        trained = TrainedRange(policy)
        self._range = trained.high.astype(float) - trained.low
        self._whole = trained.whole

        self.steps = self._logged = 0
        self._others = np.zeros(2, int)
        """If each action is in its own row, and if it is in the next."""
        self._lately: deque[tuple[bool, bool]] = deque(maxlen=_LATELY)
        self._due = 0.0
        self._skipped: deque[SampleBatch] = deque(maxlen=1)

    @property
    def one_row_late(self) -> bool:
        return bool(2 * self._others[1] < self._others[0])

    def shares(self) -> tuple[float, float]:
        """Of the actions that are not the policy's: in the whole log, and at its end."""
        while self._skipped:
            self._check(self._skipped.pop())
        late = int(self.one_row_late)
        lately = [each[late] for each in self._lately]
        return self._others[late] / max(self.steps, 1), sum(lately) / max(len(lately), 1)

    def _rounding(
        self, obs: np.ndarray, state: np.ndarray, action: np.ndarray, mask: np.ndarray, given: Given
    ) -> np.ndarray:
        """How far the action can move with what the log has rounded away."""
        actor, moved = self._actor, np.zeros(len(action))
        for n in np.flatnonzero(self._steps_of_log) if actor.has_standard_connectors else ():
            other, asked = obs.copy(), given
            other[n] += self._steps_of_log[n] / 2
            if self._baseline and isfunction(self._baseline()):
                base = Controller(self._baseline, "the baseline", actor.spaces)(other)
                asked = Given(base, given.bounds)
            outputs, after = actor.forward_one(other, state.copy(), asked)
            chosen = actor.head.choose("best", outputs, np.zeros(actor.head.noise_size), mask)
            moved += np.abs(actor.flat_action(chosen, after, asked) - action)
        return moved

    def add(self, episode: SampleBatch, resolution: np.ndarray) -> None:
        """A long log is sampled throughout. A policy with a state needs whole episodes."""
        rounded = (resolution > 1e-3 * self._range) & (resolution < self._range / 10)
        self._steps_of_log = np.where(rounded & ~self._whole, resolution, 0)

        length = episode.count if self._remembers or self._policy.spec.last_action else _STRETCH
        for start in range(0, episode.count, length):
            stretch = SampleBatch({k: x[start : start + length] for k, x in episode.items()})
            self._logged += stretch.count
            self._due += min(_ALL_OF / self._logged, 1)
            self._skipped.append(stretch)
            if self._due >= 1:
                self._due -= 1
                self._check(self._skipped.pop())

    def _check(self, episode: SampleBatch) -> None:
        """Steps that are out of range are left out, since a fallback may have acted in them."""

        actor, spaces, controller = self._actor, self._policy.spaces, None
        if self._baseline:
            controller = Controller(self._baseline, "the baseline", spaces)
        state = actor.blank_states(1)[0]
        no_noise = np.zeros(actor.head.noise_size)
        before = state
        actor.forget()
        for n, inside in enumerate(map(all, episode["inside"])):
            obs = episode["obs"][n]
            logged = episode["actions"][n]
            if inside:
                given = Given(
                    controller(obs) if controller else None, self._bounds and self._bounds(obs)
                )
                start = state.copy()
                outputs, state = actor.forward_one(obs, state, given)

                before = state.copy()

                mask = episode[KEY][n] if KEY in episode else NO_MASK
                chosen = actor.head.choose("best", outputs, no_noise, mask)
                action = actor.connect(chosen, state, {"action_logp": 0.0}, 0, "agent", given)
                self.steps += 1
                flat = spaces.action.flatten(action)
                off = np.abs(flat - episode["actions"][n : n + 2]) - self._close
                if (off[0] > 0).any():
                    off -= self._rounding(obs, start, flat, mask, given)
                other, *other_if_late = (bool(row.max() > 0) for row in off)

                self._lately.append((other, any(other_if_late)))
                self._others += self._lately[-1]
                if self.one_row_late and other_if_late:
                    logged = episode["actions"][n + 1]

            elif self._remembers:  # what it remembers from here on is unknown
                return
            if inside and self._history:  # the logged action is the one that was taken
                kept = slice(self._history.first_action, self._history.age + 1)
                state[kept] = before[kept]
                self._history.follow(logged, state)
            if self._policy.spec.last_action:
                state[-len(logged) - 1 :] = *logged, 1
