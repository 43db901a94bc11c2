"""A policy at play: for all the agents whose turn it is in one batch, or for one that is alone."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...config.model import Config, Plugin
from ...errors import SimulatorOutputError
from ...model.heads import Mode
from ...policy.acting import Actor
from ...policy.bounds import Bounds
from ...policy.controller import Controller, find_baseline
from ...policy.policy_file import PolicyFile
from ...policy.seen import NOTHING, Given
from ...spaces.definitions import Spaces
from ...user_code import find, users_fault
from .episode import Episode, given_of, place_of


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


class Givens:
    """It asks the user's code about each observation, and records the answers in the episode."""

    def __init__(self, config: Config, spaces: Spaces, residual: bool) -> None:
        self._spaces = spaces
        self._baseline = config.evaluate.baseline if residual else None
        self._bounds = bounds_of(config, spaces)
        self._controllers: dict[tuple[str, str], Controller] = {}

    def __call__(self, episode: Episode, agent: str, obs: np.ndarray) -> Given:
        if not (self._baseline or self._bounds):
            return NOTHING
        key = episode.id, agent
        if self._baseline and key not in self._controllers:
            self._controllers[key] = baseline_for(self._baseline, self._spaces, episode)
        base = self._controllers[key](obs) if self._baseline else None
        given = Given(base, self._bounds(obs) if self._bounds else None)
        given_of(episode, agent).append(given)
        return given

    def finish(self, episode: Episode, agent: str) -> None:
        """A target needs them at the last observation too."""
        if given_of(episode, agent) and (obs := episode.last_observation_for(agent)) is not None:
            self(episode, agent, obs)
        self._controllers.pop((episode.id, agent), None)


class BatchActor:
    def __init__(self, config: Config, policy: PolicyFile, mode: Mode, seats: int) -> None:
        self._actor = Actor(policy)
        self._repeat = config.rollout.held_steps
        self._mode: Mode = mode
        self.spaces, self._head = policy.spaces, policy.spec.head
        self._givens = Givens(config, policy.spaces, bool(policy.spec.residual))
        observation, action = policy.spaces.observation, policy.spaces.action
        # Of a fixed shape, so that an action's last bits do not depend on who else is playing.
        self._obs = np.zeros((seats, observation.size), observation.flat_dtype)
        self._given = Given(
            np.zeros((seats, action.size), action.flat_dtype) if policy.spec.residual else None,
            np.zeros((seats, 2 * action.size), action.flat_dtype) if policy.spec.bounds else None,
        )
        self._masks = np.ones((seats, self._head.mask_size), bool)
        self._noise = np.zeros((seats, self._head.noise_size), np.float32)
        self._states = self._actor.blank_states(seats)
        self._episodes: list[Episode | None] = [None] * seats
        self._turns = [0] * seats

    def solo(self, episode: Episode, rng: np.random.Generator) -> Solo:
        given = partial(self._givens, episode, episode.get_agents()[0])
        needed = any(each is not None for each in self._given)
        return SoloActor(self._actor, self._mode, rng, self._repeat, given if needed else None)

    def finish(self, episode: Episode, agent: str) -> None:
        self._givens.finish(episode, agent)

    def act(self, turns: Sequence[Turn]) -> list[Any]:
        givens = [self._seat(turn) for turn in turns]
        outputs, states = self._obs, self._states
        if self._mode != "random":
            outputs, states = self._actor.forward(self._obs, states, self._given)
        chosen, log_probs = self._head.decide(self._mode, outputs, self._noise, self._masks)

        actions, space, standard = [], self.spaces.action, self._actor.has_standard_connectors
        for (seat, episode, agent, *_), given in zip(turns, givens, strict=True):
            fetches = {"action_logp": log_probs[seat]}
            with nullcontext() if standard else users_fault("one of policy.connectors"):
                action = self._actor.connect(
                    chosen[seat], states[seat], fetches, episode.env_id, agent, given
                )
                row = self._head.stored_action(space.flatten(action))
            self._states[seat] = states[seat]
            taken = self._actor.taken(chosen[seat], given)
            episode.record_action(
                agent, actions=row, policy_actions=taken, action_logp=log_probs[seat]
            )
            actions.append(action)
        return actions

    def _seat(self, turn: Turn) -> Given:
        seat = turn.seat
        if self._episodes[seat] is not turn.episode:
            self._episodes[seat], self._turns[seat], self._states[seat] = turn.episode, 0, 0
            self._actor.forget(turn.episode.env_id, turn.agent)
        given = self._givens(turn.episode, turn.agent, turn.obs)
        self._obs[seat] = turn.obs
        for seats, own in zip(self._given, given, strict=True):
            if seats is not None:
                seats[seat] = own
        if turn.mask is not None:
            require_choice(turn.mask, turn.agent, turn.episode)
            self._masks[seat] = turn.mask
        if self._mode != "best" and self._turns[seat] % self._repeat == 0:
            self._noise[seat] = self._head.draw(self._mode, turn.rng)
        self._turns[seat] += 1
        return given


class SoloActor:
    """`BatchActor` for one seat and the standard connectors. log π is worked out at the end."""

    def __init__(
        self,
        actor: Actor,
        mode: Mode,
        rng: np.random.Generator,
        repeat: int,
        given: Callable[[np.ndarray], Given] | None,
    ) -> None:
        self._actor, self._repeat, self._ask = actor, repeat, given
        self._givens: list[Given] = []
        self._mode: Mode = mode
        self._draws = actor.head.draws(mode, rng)
        self._state = actor.blank_states(1)[0]
        self._outputs = np.zeros(actor.head.outputs, np.float32)
        self._noise = np.zeros(actor.head.noise_size, np.float32)
        self._steps: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]] = []

    def act(self, obs: np.ndarray, mask: np.ndarray) -> Any:
        actor, mode = self._actor, self._mode
        given = NOTHING
        if self._ask:
            self._givens.append(given := self._ask(obs))
        if mode != "random":
            self._outputs, self._state = actor.forward_one(obs, self._state, given)
        if mode != "best" and len(self._steps) % self._repeat == 0:
            self._noise = next(self._draws)
        chosen = actor.head.choose(mode, self._outputs, self._noise, mask)
        row = actor.flat_action(chosen, self._state, given)
        self._steps.append((self._outputs, self._noise, mask, row))
        return actor.spaces.action.unflatten(row)

    def decisions(self) -> dict[str, np.ndarray]:
        outputs, noise, masks, rows = map(np.array, zip(*self._steps, strict=True))
        chosen, log_probs = self._actor.head.decide(self._mode, outputs, noise, masks)
        if self._actor.has_bounds:
            chosen = np.array([*map(self._actor.taken, chosen, self._givens)])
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


def bounds_of(config: Config, spaces: Spaces) -> Bounds | None:
    name = config.policy.bounds
    return Bounds(find(name, "policy.bounds"), spaces) if name else None
