"""A policy as its user holds it: raw observations in, the environment's actions out."""

import warnings
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..spaces.masks import KEY, find_mask
from .acting import Actor
from .builtin_connectors import writable
from .policy_file import PolicyFile


class Policy:
    """One round's policy. `digest` is that round's, as `show` prints it."""

    round: int = 0
    digest: str = ""

    def __init__(self, file: PolicyFile) -> None:
        self._actor = Actor(file)
        self.connectors = self._actor.connectors
        self._states: dict[Any, np.ndarray] = {}
        self._expects_mask = False

    @classmethod
    def _trained(cls, file: PolicyFile, round: int, digest: str, needs_mask: bool = False) -> Self:
        policy = cls.__new__(cls)
        Policy.__init__(policy, file)
        policy.round, policy.digest, policy._expects_mask = round, digest, needs_mask
        return policy

    def act(self, obs: Any, *, action_mask: Any = None, agent: str = "agent") -> Any:
        """The deterministic action for one observation, in the environment's units.

        A mask inside the observation is found by itself. Each `agent` has its own memory.
        """
        actor = self._actor
        row, mask = self._read(obs, action_mask)
        states = self._states[agent] if agent in self._states else actor.blank_states(1)
        outputs, states = actor.forward(row[None], states)
        self._states[agent] = states
        noise = np.zeros((1, actor.head.noise_size))
        actions, log_probs = actor.head.decide("best", outputs, noise, mask[None])
        return writable(
            actor.connect(actions[0], states[0], {"action_logp": log_probs[0]}, 0, agent)
        )

    def reset(self) -> None:
        """Call this between episodes. Only a policy with memory has anything to forget."""
        self._states.clear()

    def _read(self, obs: Any, action_mask: Any) -> tuple[np.ndarray, np.ndarray]:
        spaces = self._actor.spaces
        try:
            row = spaces.observation.flatten(obs)
            if not np.isfinite(row).all():
                raise ValueError("it is not finite")
            if not spaces.choice:
                return row, np.empty(0, bool)
            mask = find_mask(spaces.choice, {KEY: action_mask}, obs)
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
