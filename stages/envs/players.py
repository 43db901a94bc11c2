"""A policy at play: it chooses for all the agents whose turn it is, in one batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import SimulatorOutputError
from ..policy.acting import Mode, make_actor
from ..policy.policy_file import PolicyFile
from ..spaces import Discrete
from .episode import Episode, place_of
from .user_code import users_fault


class Turn(NamedTuple):
    """An agent that must act. It has the same `seat` in every batch of its episode."""

    seat: int
    episode: Episode
    agent: str
    obs: np.ndarray
    mask: np.ndarray | None
    rng: np.random.Generator


class Chooser(Protocol):
    def act(self, turns: Sequence[Turn]) -> list[Any]:
        """Record each turn's choice in its episode, and return the actions for the simulators."""
        ...


class Player:
    def __init__(self, policy: PolicyFile, mode: Mode, seats: int, noise_repeat: int = 1) -> None:
        self._actor, self._repeat = make_actor(policy), noise_repeat
        self._mode: Mode = mode
        self.spaces = spaces = policy.spaces
        # Of a fixed shape, so that an action's last bits do not depend on who else is playing.
        self._obs = np.zeros((seats, spaces.observation.size), spaces.observation.flat_dtype)
        self._masks = np.ones((seats, spaces.choices), bool)
        self._noise = np.zeros((seats, self._actor.noise_size), np.float32)
        self._states = self._actor.blank_states(seats)
        self._episodes: list[Episode | None] = [None] * seats
        self._turns = [0] * seats

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        for turn in turns:
            self._seat(turn)
        head, states = self._obs, self._states
        if self._mode != "random":
            head, states = self._actor.forward(self._obs, states)
        choices, log_probs = self._actor.decide(self._mode, head, self._noise, self._masks)

        actions, space = [], self.spaces.action
        for seat, episode, agent, *_ in turns:
            fetches = {"action_logp": log_probs[seat]}
            with users_fault("one of policy.connectors"):
                action = self._actor.connect(
                    choices[seat], states[seat], fetches, episode.env_id, agent
                )
                row = space.flatten(action)
            if isinstance(space, Discrete):
                row = row.astype(np.int64) if space.shape else np.int64(row[0])
            self._states[seat] = states[seat]
            episode.record_action(
                agent, actions=row, policy_actions=choices[seat], action_logp=log_probs[seat]
            )
            actions.append(action)
        return actions

    def _seat(self, turn: Turn) -> None:
        seat = turn.seat
        if self._episodes[seat] is not turn.episode:
            self._episodes[seat], self._turns[seat], self._states[seat] = turn.episode, 0, 0
        self._obs[seat] = turn.obs
        if turn.mask is not None:
            if not turn.mask.any():
                raise SimulatorOutputError(
                    f"the action_mask of {turn.agent!r} allows no action.", place_of(turn.episode)
                )
            self._masks[seat] = turn.mask
        if self._mode != "best" and self._turns[seat] % self._repeat == 0:
            self._noise[seat] = self._actor.draw(self._mode, turn.rng)
        self._turns[seat] += 1
