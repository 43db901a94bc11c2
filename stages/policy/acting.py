"""Choosing actions for observations, in numpy."""

import random
from typing import Any

import numpy as np

from ..errors import DivergedError, InputError
from ..model.ops.numpy_ops import NUMPY
from ..model.single_row import single_row_forward
from ..model.tensors import under
from ..spaces.definitions import is_finite
from ..user_code import users_fault
from .batch_actions import ToEnvActions
from .bounds import clip_to
from .builtin_connectors import is_built_in, standard_pipeline
from .connectors import ActionConnector, ActionPipeline, ActionRecord
from .history import History
from .policy_file import PolicyFile
from .seen import NOTHING, Given, LastAction, OutputScale

_TRIED_STEPS = 4


class Actor:
    """A policy file, ready to act. Its `head` turns the network's outputs into actions."""

    def __init__(self, policy: PolicyFile) -> None:
        self.spaces, self.head = policy.spaces, policy.spec.head
        self.residual, self.seen = policy.spec.residual, policy.seen.observation
        self._preprocess = policy.observer()
        self._network = policy.spec.actor
        self._tensors = {n: NUMPY.constant(x) for n, x in under("actor", policy.weights).items()}
        self._single = single_row_forward(self._network, self._tensors)
        self._last = LastAction(policy) if policy.spec.last_action else None
        self._history = History(policy) if policy.spec.history else None
        self.has_bounds = policy.spec.bounds
        self._units = OutputScale(policy)
        self._state_size = policy.state_size
        self._sees_more = bool(self.residual or self._state_size or self.has_bounds)
        self._takes_rows = not (policy.spec.encoder or self._network.memory)
        self.connectors = ActionPipeline.restore(policy.connectors, policy.modules)
        standard = policy.connectors == standard_pipeline(self.spaces.action)
        self._standard = [*self.connectors.connectors] if standard else None
        self.to_env = ToEnvActions(self.spaces.action)
        self._users = [
            pair
            for pair in zip(self.connectors.connectors, policy.connectors, strict=True)
            if not is_built_in(pair[0])
        ]
        self._copies: dict[tuple[int, str], dict[int, ActionConnector]] = {}

    @property
    def has_standard_connectors(self) -> bool:
        """Whether `to_env` does all that they do. A user may add to them at any time."""
        return self.connectors.connectors == self._standard

    def taken(self, chosen: np.ndarray, given: Given) -> np.ndarray:
        """The policy's own action within the bounds, which is what the learner is told."""
        return chosen if given.bounds is None else clip_to(chosen, self._units.of_bounds(given))

    def flat_action(self, chosen: np.ndarray, state: np.ndarray, given: Given) -> np.ndarray:
        """What the standard connectors make of one action, or a residual policy does."""
        if given is NOTHING and not self._sees_more:
            return self.to_env.one(chosen)
        if given.base is None or not self.residual:
            return self.follow(self.to_env.one(chosen), state, given.bounds)
        action = self.to_env.residual(given.base, self.residual, chosen)
        return self.follow(action, state, given.bounds)

    def follow(
        self, actions: np.ndarray, states: np.ndarray, bounds: np.ndarray | None = None
    ) -> np.ndarray:
        """Flat actions within any rate limit, and then any bounds. `states` remember them."""
        if self._last:
            actions = self._last.limited(actions, states)
        if bounds is not None:
            actions = clip_to(actions, bounds)
        if self._last:
            self._last.follow(actions, states)
        if self._history:
            self._history.follow(actions, states)
        return actions

    def forget(self, env_id: int | None = None, agent: str | None = None) -> None:
        """An episode begins, for one agent of one simulator or for all."""
        for key in [*self._copies]:
            if env_id in (None, key[0]) and agent in (None, key[1]):
                del self._copies[key]

    def blank_states(self, rows: int) -> np.ndarray:
        """At an episode's start. They have no columns if the policy remembers nothing."""
        return np.zeros((rows, self._state_size), np.float32)

    def forward(
        self, obs: np.ndarray, states: np.ndarray, given: Given = NOTHING
    ) -> tuple[np.ndarray, np.ndarray]:
        """[rows, flat], [rows, state] -> the network's outputs, and the next states."""
        states = states.copy() if self._history else states
        features = self._preprocess(self._see(obs, states, given))
        size = self._network.state_size
        inputs, memory = self._network.recall(NUMPY, self._tensors, features, states[:, :size])
        states = np.hstack([memory, states[:, size:]]) if self._state_size > size else memory
        if len(obs) == 1:
            return _finite(self._single(inputs[0]))[None], states
        outputs = self._network.forward(NUMPY, self._tensors, inputs)
        _finite(outputs.ravel())
        return outputs, states

    def forward_one(
        self, obs: np.ndarray, state: np.ndarray, given: Given
    ) -> tuple[np.ndarray, np.ndarray]:
        """`forward` for one row, to the same bits."""
        if self._takes_rows:
            seen = self._see(obs, state, given) if self._sees_more else obs
            return _finite(self._single(self._preprocess(seen))), state
        outputs, states = self.forward(
            obs[None], state[None], Given(*(None if x is None else x[None] for x in given))
        )
        return outputs[0], states[0]

    def _see(self, obs: np.ndarray, states: np.ndarray, given: Given) -> np.ndarray:
        bases = given.base
        if not self._sees_more:
            return obs
        parts = [obs] if bases is None else [obs, bases]
        if self._history:
            parts += self._history.seen(obs, states)
        if self._last:
            parts += self._last.seen(*self._last.recalled(states), bases)
        if self.has_bounds:
            parts.append(self._units.of_bounds(given))
        return np.concatenate(parts, axis=-1, dtype=self.seen.flat_dtype)

    def connect(
        self,
        action: np.ndarray,
        state: np.ndarray,
        fetches: dict[str, Any],
        env_id: int,
        agent: str,
        given: Given = NOTHING,
    ) -> Any:
        """One action as the simulator takes it. What the connectors make of `state` is kept."""
        if self.has_standard_connectors:
            return self.spaces.action.unflatten(self.flat_action(action, state, given))
        if self.residual or self._last or self.has_bounds:
            raise InputError(
                "a policy with a baseline, bounds or a last action takes no more connectors."
            )
        memory = state[: self._network.state_size]
        output = (action, memory if len(memory) else None, fetches)
        action, changed, _ = self._pipeline(env_id, agent)(
            ActionRecord(env_id, agent, output)
        ).output
        if len(memory):
            memory[:] = changed
        if self._history:
            self._history.follow(self.spaces.action.flatten(action), state)

        return action

    def _pipeline(self, env_id: int, agent: str) -> ActionPipeline:
        """The user's connectors may keep state, so each agent's episode gets its own."""
        if not self._users:
            return self.connectors
        if (env_id, agent) not in self._copies:
            made = ActionPipeline.restore(saved for _, saved in self._users).connectors
            self._copies[env_id, agent] = {
                id(x): new for (x, _), new in zip(self._users, made, strict=True)
            }
        copies = self._copies[env_id, agent]
        return ActionPipeline(copies.get(id(each), each) for each in self.connectors.connectors)


def _finite(outputs: np.ndarray) -> np.ndarray:
    if not is_finite(outputs):
        raise DivergedError("the policy's output is not finite.")
    return outputs


def refuse_lasting_state(policy: PolicyFile) -> None:
    """Refuse connectors whose state a new episode does not clear."""
    actor = Actor(policy)
    space = policy.spaces.action
    head, rng = actor.head, np.random.default_rng(0)
    masks = np.ones((_TRIED_STEPS, head.mask_size), bool)
    blank = np.zeros((_TRIED_STEPS, 0))
    chosen, log_probs = head.decide("random", blank, head.draw("random", rng, _TRIED_STEPS), masks)

    def episode() -> list[list[float]]:
        random.seed(0)
        np.random.seed(0)
        actor.forget()
        steps = zip(chosen, log_probs, strict=True)
        state = actor.blank_states(1)[0]
        with users_fault("one of policy.connectors"):
            actions = [actor.connect(x, state, {"action_logp": p}, 0, "agent") for x, p in steps]
            return [space.flatten(action).tolist() for action in actions]

    if episode() != episode():
        raise InputError(
            "policy.connectors gave other actions for the same episode, so what is served would "
            "not be what was judged. Keep a connector's state in its instance, which is made anew "
            "for each episode, and draw any noise from numpy.random."
        )
