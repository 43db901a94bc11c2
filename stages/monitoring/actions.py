"""Whether logged actions are those that the policy gives for the logged observations."""

from inspect import isfunction

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..policy.acting import Actor
from ..policy.batch_actions import action_scale
from ..policy.controller import Controller, Maker
from ..policy.policy_file import PolicyFile
from ..spaces.masks import KEY, NO_MASK

CLOSE = 0.02
"""Of an action's range. A log rounds both what the policy saw and what it did."""
_ENOUGH = 50_000  # steps


class ActionCheck:
    def __init__(self, policy: PolicyFile, baseline: Maker | None) -> None:
        self._policy, self._actor, self._baseline = policy, Actor(policy), baseline
        scale = action_scale(policy.spaces.action)
        self._close = np.where(scale.whole, 0, CLOSE * scale.width)
        self._remembers = bool(
            policy.spec.actor.memory or (baseline and not isfunction(baseline()))
        )
        self.steps = self.others = 0

    def add(self, episode: SampleBatch) -> None:
        """Steps that are out of range are left out, since a fallback may have acted in them."""
        if self.steps >= _ENOUGH:
            return
        actor, spaces, controller = self._actor, self._policy.spaces, None
        if self._baseline:
            controller = Controller(self._baseline, "the baseline", spaces)
        state, no_noise = actor.blank_states(1)[0], np.zeros(actor.head.noise_size)
        actor.forget()
        for n, inside in enumerate(map(all, episode["inside"])):
            obs, logged = episode["obs"][n], episode["actions"][n]
            if inside:
                base = controller(obs) if controller else None
                outputs, state = actor.forward_one(obs, state, base)
                mask = episode[KEY][n] if KEY in episode else NO_MASK
                chosen = actor.head.choose("best", outputs, no_noise, mask)
                action = actor.connect(chosen, state, {"action_logp": 0.0}, 0, "agent", base)
                self.steps += 1
                self.others += bool(
                    (np.abs(spaces.action.flatten(action) - logged) > self._close).any()
                )
            elif self._remembers:  # what it remembers from here on is unknown
                return
            if self._policy.spec.last_action:
                state[self._policy.spec.actor.state_size :] = *logged, 1
