"""An environment behind one interface, with everything that it returns checked and flattened."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..config.model import Config
from ..errors import InputError, SimulatorError, SimulatorOutputError
from ..policy.connectors import map_leaves
from ..spaces import Space, Spaces
from .gym_spaces import convert_spaces
from .make import has_time_limit, make_env
from .user_code import describe

AGENT = "agent"


class Feedback(NamedTuple):
    """A reset's or a step's result, by agent. Those with an observation act next, unless done."""

    obs: dict[str, np.ndarray]
    rewards: dict[str, float]
    terminateds: dict[str, bool]
    truncateds: dict[str, bool]
    infos: dict[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Description:
    spaces: dict[str, Spaces]
    """For every agent that can appear."""
    time_limited: bool


class Simulator(Protocol):
    """A step has two halves, so that isolated simulators can all work at once."""

    description: Description

    def reset(self, seed: int) -> Feedback: ...
    def start_step(self, actions: Mapping[str, Any]) -> None: ...
    def finish_step(self) -> Feedback: ...
    def close(self) -> None: ...


class GymSimulator:
    def __init__(self, config: Config) -> None:
        _seed_globals(config.seed % 2**32)
        self._env = env = make_env(config.env, config.imports)
        for name in "observation_space", "action_space":
            if getattr(env, name, None) is None:
                raise InputError(f"env.id {config.env.id} has no {name}.")
        self._spaces = convert_spaces(env.observation_space, env.action_space, config.env)
        self.description = Description({AGENT: self._spaces}, has_time_limit(env))

    def reset(self, seed: int) -> Feedback:
        _seed_globals(seed)
        obs, info = _call(self._env.reset, "reset", 2, seed=seed)
        return Feedback(
            {AGENT: _row(self._spaces.observation, obs, "obs")}, {}, {}, {}, {AGENT: info}
        )

    def start_step(self, actions: Mapping[str, Any]) -> None:
        # A copy, because some simulators scale their argument in place.
        self._action = map_leaves(np.copy, actions[AGENT])

    def finish_step(self) -> Feedback:
        obs, reward, terminated, truncated, info = _call(self._env.step, "step", 5, self._action)
        return Feedback(
            {AGENT: _row(self._spaces.observation, obs, "new_obs")},
            {AGENT: _number(reward, "rewards")},
            {AGENT: bool(_number(terminated, "terminateds"))},
            {AGENT: bool(_number(truncated, "truncateds"))},
            {AGENT: info},
        )

    def close(self) -> None:
        self._env.close()


def _seed_globals(seed: int) -> None:
    """Many simulators draw from these, rather than from the generator that `reset` seeds."""
    random.seed(seed)
    np.random.seed(seed)


def _call(method: Any, name: str, values: int, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    try:
        result = method(*args, **kwargs)
    except Exception as error:
        raise SimulatorError(f"{name} raised {describe(error)}") from error
    if not isinstance(result, tuple | list) or len(result) != values:
        expected = "(obs, info)" if values == 2 else "(obs, reward, terminated, truncated, info)"
        raise SimulatorOutputError(f"{name} must return {expected}, but returned {result!r:.100}.")
    return tuple(result)


def _row(space: Space, value: Any, column: str) -> np.ndarray:
    try:
        row = space.flatten(value)
    except ValueError as error:
        raise SimulatorOutputError(
            f"the observation (column {column}) is unusable: {error}."
        ) from None
    if not np.isfinite(row).all():
        index = int(np.isfinite(row).argmin())
        raise SimulatorOutputError(
            f"the observation (column {column}) is {row[index]} at index {index}."
        )
    return row


def _number(value: Any, column: str) -> float:
    try:
        number = float(value if isinstance(value, float | int) else np.asarray(value).item())
    except (TypeError, ValueError):
        raise SimulatorOutputError(
            f"column {column} must be one number, not {value!r:.60}."
        ) from None
    if not math.isfinite(number):
        raise SimulatorOutputError(f"column {column} is {number}.")
    return number
