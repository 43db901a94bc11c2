"""A policy as its user holds it: raw observations in, the environment's actions out."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..spaces.definitions import is_finite
from ..spaces.masks import KEY, NO_MASK, find_mask
from .acting import Actor
from .builtin_connectors import writable
from .controller import Controller
from .policy_file import PolicyFile


class Policy:
    """One round's policy. `digest` is that round's, as `show` prints it."""

    round: int = 0
    digest: str = ""
    _baseline: Any = None

    def __init__(self, file: PolicyFile) -> None:
        self._actor = Actor(file)
        self.connectors = self._actor.connectors
        self._states: dict[Any, np.ndarray] = {}
        self._controllers: dict[tuple[str, int], Controller] = {}
        self._expects_mask = False
        self._no_state = self._actor.blank_states(1)[0]
        self._no_noise = np.zeros(self._actor.head.noise_size)

    @classmethod
    def _trained(
        cls,
        file: PolicyFile,
        round: int,
        digest: str,
        needs_mask: bool = False,
        baseline: Any = None,
    ) -> Self:
        policy = cls.__new__(cls)
        Policy.__init__(policy, file)
        policy.round, policy.digest, policy._expects_mask = round, digest, needs_mask
        policy._baseline = baseline
        return policy

    def act(self, obs: Any, *, action_mask: Any = None, agent: str = "agent") -> Any:
        """The deterministic action for one observation, in the environment's units.

        A mask inside the observation is found by itself. Each `agent` has its own memory.
        For a batch, as a list or as a vector simulator gives it, the actions are batched alike.
        """
        try:
            row, mask = self._read(obs, action_mask)
        except InputError:
            if not (batch := self._split(obs)):
                raise
            masks = [None] * len(batch) if action_mask is None else action_mask
            if len(masks) != len(batch):
                raise InputError(f"{len(batch)} observations need as many masks.") from None
            read = [self._read(*pair) for pair in zip(batch, masks, strict=True)]
            rows, masks = map(np.stack, zip(*read, strict=True))
            actions = self._act_on_rows(rows, masks, agent)
            space = self._actor.spaces.action
            return space.unflatten(np.stack([space.flatten(action) for action in actions]))
        actor = self._actor
        if self._no_state.size or not actor.has_standard_connectors:
            return writable(self._act_on_rows(row[None], mask[None], agent)[0])
        base = self._base_action(row, agent, 0)
        outputs, _ = actor.forward_one(row, self._no_state, base)
        chosen = actor.head.choose("best", outputs, self._no_noise, mask)
        return actor.spaces.action.unflatten(actor.flat_action(chosen, self._no_state, base))

    def _base_action(self, row: np.ndarray, agent: str, place: int) -> np.ndarray | None:
        """Each agent, and each place in a batch, has its own instance of a class."""
        if not self._actor.residual:
            return None
        if (agent, place) not in self._controllers:
            controller = Controller(
                self._baseline, "the baseline", self._actor.spaces, lambda: "act"
            )
            self._controllers[agent, place] = controller
        return self._controllers[agent, place](row)

    def _act_on_rows(self, rows: np.ndarray, masks: np.ndarray, agent: str) -> list[Any]:
        actor = self._actor
        blank = actor.blank_states(len(rows))
        if (states := self._states.get(agent, blank) if blank.size else blank).shape != blank.shape:
            raise InputError("the policy remembers a batch of another size. Call reset() first.")
        bases = [self._base_action(row, agent, i) for i, row in enumerate(rows)]
        outputs, states = actor.forward(rows, states, np.array(bases) if actor.residual else None)
        self._states[agent] = states
        noise = np.zeros((len(rows), actor.head.noise_size))
        chosen, log_probs = actor.head.decide("best", outputs, noise, masks)
        return [
            actor.connect(chosen[i], states[i], {"action_logp": log_probs[i]}, i, agent, bases[i])
            for i in range(len(rows))
        ]

    def _split(self, obs: Any) -> list[Any]:
        """A batch's observations, or none if it is no batch."""
        space = self._actor.spaces.observation
        first = obs
        while isinstance(first, Mapping | tuple) and first:
            first = next(iter(first.values() if isinstance(first, Mapping) else first))
        with suppress(TypeError, ValueError):
            return [space.unflatten(row) for row in space.flatten_batch(obs, len(first))]
        with suppress(TypeError, ValueError):
            return [space.unflatten(space.flatten(each)) for each in obs]
        return []

    def reset(self) -> None:
        """Call this between episodes. It clears the state of memory, connectors and baseline."""
        self._actor.forget()
        self._states.clear()
        self._controllers.clear()

    def _read(self, obs: Any, action_mask: Any) -> tuple[np.ndarray, np.ndarray]:
        spaces = self._actor.spaces
        try:
            row = spaces.observation.flatten(obs)
            if not is_finite(row):
                raise ValueError("it is not finite")
            if not spaces.discrete:
                return row, NO_MASK
            mask = find_mask(spaces.discrete, {KEY: action_mask}, obs)
            if not mask.any():
                raise ValueError(f"its {KEY} allows no action")
        except ValueError as error:
            raise InputError(f"cannot act on this observation: {error}.") from None
        if self._expects_mask and action_mask is None:
            self._expects_mask = False  # once is enough
            warnings.warn(
                "this policy learned with an action mask, and without one may choose a forbidden "
                "action. Pass it, as in policy.act(obs, action_mask=info['action_mask']) or "
                "action_mask=env.action_masks().",
                stacklevel=3,
            )
        return row, mask
