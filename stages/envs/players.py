"""A policy at play: it chooses for all the slots whose turn it is, in one batch."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import DivergedError
from ..policy.acting import Actor
from ..policy.policy_file import PolicyFile
from .episode import Episode

Mode = Literal["random", "sample", "best"]


class Turn(NamedTuple):
    """An agent that must act. It has the same `seat` in every batch of its episode."""

    seat: int
    episode: Episode
    agent: str
    obs: np.ndarray
    rng: np.random.Generator


class Player:
    def __init__(self, policy: PolicyFile, mode: Mode, seats: int) -> None:
        self._actor, self._mode = Actor(policy), mode
        observation = policy.spaces.observation
        # Of a fixed shape, so that an action's last bits do not depend on who else is playing.
        self._obs = np.zeros((seats, observation.size), observation.flat_dtype)
        self._noise = np.zeros((seats, self._actor.width), np.float32)

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        """Record each turn's choice in its episode, and return the actions for the simulators."""
        choices, log_probs = self._choose(turns)
        if not np.isfinite(choices).all():
            raise DivergedError("the policy's output is not finite.")
        actions = []
        for seat, episode, agent, _, _ in turns:
            actions.append(self._actor.connect(choices[seat], episode.env_id, agent))
            episode.record_action(
                agent,
                actions=np.ravel(actions[-1]),
                policy_actions=choices[seat],
                action_logp=log_probs[seat],
            )
        return actions

    def _choose(self, turns: Sequence[Turn]) -> tuple[np.ndarray, np.ndarray]:
        seats, width = self._noise.shape
        if self._mode == "random":
            for turn in turns:
                self._noise[turn.seat] = turn.rng.uniform(-1, 1, width)
            return self._noise.copy(), np.full(seats, -width * math.log(2), np.float32)
        for turn in turns:
            self._obs[turn.seat] = turn.obs
        if self._mode == "best":
            return self._actor.best(self._obs), np.zeros(seats, np.float32)
        for turn in turns:
            turn.rng.standard_normal(dtype=np.float32, out=self._noise[turn.seat])
        return self._actor.sample(self._obs, self._noise)
