"""A policy at play: for all the agents whose turn it is in one batch, or for one that is alone."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..config.model import Plugin
from ..errors import SimulatorOutputError
from ..model.heads import Mode
from ..policy.acting import Actor
from ..policy.controller import Controller, find_baseline
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import Spaces
from ..user_code import users_fault
from .episode import Episode, bases_of, place_of


class Turn(NamedTuple):
    """An agent that must act. It has the same `seat` in every batch of its episode."""

    seat: int
    episode: Episode
    agent: str
    obs: np.ndarray
    mask: np.ndarray | None
    rng: np.random.Generator


class Solo(Protocol):
    """It acts for one agent throughout one episode, and keeps its own record."""

    def act(self, obs: np.ndarray, mask: np.ndarray) -> Any: ...

    def decisions(self) -> dict[str, np.ndarray]:
        """The columns `actions`, `policy_actions` and `action_logp`, of all its steps."""
        ...


class ActionSource(Protocol):
    def solo(self, episode: Episode, rng: np.random.Generator) -> Solo: ...

    def finish(self, episode: Episode, agent: str) -> None:
        """The episode is over."""

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        """Record each turn's action in its episode, and return the actions for the simulators."""
        ...


class BatchActor:
    def __init__(
        self,
        policy: PolicyFile,
        mode: Mode,
        seats: int,
        noise_repeat: int = 1,
        baseline: Plugin | None = None,
    ) -> None:
        self._actor, self._repeat = Actor(policy), noise_repeat
        self._mode: Mode = mode
        self.spaces = policy.spaces
        self._head, self._baseline = policy.spec.head, baseline if policy.spec.residual else None
        self._controllers: dict[tuple[str, str], Controller] = {}
        observation, action = policy.spaces.observation, policy.spaces.action
        # Of a fixed shape, so that an action's last bits do not depend on who else is playing.
        self._obs = np.zeros((seats, observation.size), observation.flat_dtype)
        self._bases = np.zeros((seats, action.size), action.flat_dtype) if self._baseline else None
        self._masks = np.ones((seats, self._head.mask_size), bool)
        self._noise = np.zeros((seats, self._head.noise_size), np.float32)
        self._states = self._actor.blank_states(seats)
        self._episodes: list[Episode | None] = [None] * seats
        self._turns = [0] * seats

    def solo(self, episode: Episode, rng: np.random.Generator) -> Solo:
        base = partial(self._base_action, episode, episode.get_agents()[0])
        return SoloActor(
            self._actor, self._mode, rng, self._repeat, base if self._baseline else None
        )

    def finish(self, episode: Episode, agent: str) -> None:
        """A target needs the base action at the last observation too."""
        if (episode.id, agent) in self._controllers:
            self._base_action(episode, agent, episode.last_observation_for(agent))
            del self._controllers[episode.id, agent]

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        bases = [self._seat(turn) for turn in turns]
        outputs, states = self._obs, self._states
        if self._mode != "random":
            outputs, states = self._actor.forward(self._obs, states, self._bases)
        chosen, log_probs = self._head.decide(self._mode, outputs, self._noise, self._masks)

        actions, space, standard = [], self.spaces.action, self._actor.has_standard_connectors
        for (seat, episode, agent, *_), base in zip(turns, bases, strict=True):
            fetches = {"action_logp": log_probs[seat]}
            with nullcontext() if standard else users_fault("one of policy.connectors"):
                action = self._actor.connect(
                    chosen[seat], states[seat], fetches, episode.env_id, agent, base
                )
                row = self._head.stored_action(space.flatten(action))
            self._states[seat] = states[seat]
            episode.record_action(
                agent, actions=row, policy_actions=chosen[seat], action_logp=log_probs[seat]
            )
            actions.append(action)
        return actions

    def _base_action(self, episode: Episode, agent: str, obs: Any) -> np.ndarray:
        if (episode.id, agent) not in self._controllers:
            assert self._baseline
            self._controllers[episode.id, agent] = baseline_for(
                self._baseline, self.spaces, episode
            )
        bases_of(episode, agent).append(base := self._controllers[episode.id, agent](obs))
        return base

    def _seat(self, turn: Turn) -> np.ndarray | None:
        """Returns a residual policy's base action."""
        seat = turn.seat
        if self._episodes[seat] is not turn.episode:
            self._episodes[seat], self._turns[seat], self._states[seat] = turn.episode, 0, 0
            self._actor.forget(turn.episode.env_id, turn.agent)
        base = self._base_action(turn.episode, turn.agent, turn.obs) if self._baseline else None
        self._obs[seat] = turn.obs
        if self._bases is not None:
            self._bases[seat] = base
        if turn.mask is not None:
            require_choice(turn.mask, turn.agent, turn.episode)
            self._masks[seat] = turn.mask
        if self._mode != "best" and self._turns[seat] % self._repeat == 0:
            self._noise[seat] = self._head.draw(self._mode, turn.rng)
        self._turns[seat] += 1
        return base


class SoloActor:
    """`BatchActor` for one seat and the standard connectors. log π is worked out at the end."""

    def __init__(
        self,
        actor: Actor,
        mode: Mode,
        rng: np.random.Generator,
        repeat: int,
        base_action: Callable[[np.ndarray], np.ndarray] | None,
    ) -> None:
        self._actor, self._repeat, self._base_action = actor, repeat, base_action
        self._mode: Mode = mode
        self._draws = actor.head.draws(mode, rng)
        self._state = actor.blank_states(1)[0]
        self._outputs = np.zeros(actor.head.outputs, np.float32)
        self._noise = np.zeros(actor.head.noise_size, np.float32)
        self._steps: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]] = []

    def act(self, obs: np.ndarray, mask: np.ndarray) -> Any:
        actor, mode = self._actor, self._mode
        base = self._base_action(obs) if self._base_action else None
        if mode != "random":
            self._outputs, self._state = actor.forward_one(obs, self._state, base)
        if mode != "best" and len(self._steps) % self._repeat == 0:
            self._noise = next(self._draws)
        chosen = actor.head.choose(mode, self._outputs, self._noise, mask)
        row = actor.flat_action(chosen, self._state, base)
        self._steps.append((self._outputs, self._noise, mask, row))
        return actor.spaces.action.unflatten(row)

    def decisions(self) -> dict[str, np.ndarray]:
        outputs, noise, masks, rows = map(np.array, zip(*self._steps, strict=True))
        chosen, log_probs = self._actor.head.decide(self._mode, outputs, noise, masks)
        actions = self._actor.head.stored_action(rows)
        return {"actions": actions, "policy_actions": chosen, "action_logp": log_probs}


def require_choice(mask: np.ndarray, agent: str, episode: Episode) -> None:
    if not mask.any():
        raise SimulatorOutputError(
            f"the action_mask of {agent!r} allows no action.", place_of(episode)
        )


def baseline_for(baseline: Plugin, spaces: Spaces, episode: Episode) -> Controller:
    name = f"evaluate.baseline {baseline.id}"
    return Controller(find_baseline(baseline), name, spaces, partial(place_of, episode))
