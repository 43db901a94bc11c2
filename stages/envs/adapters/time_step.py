"""What every kind of simulator gives, and the checks that turn an environment's values into it."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ...errors import SimulatorError, SimulatorOutputError
from ...spaces.definitions import Spaces, is_finite, to_numpy
from ...spaces.masks import KEY, NO_MASK, find_mask
from ...user_code import describe

LARGEST = float(np.finfo(np.float32).max)
"""The learner computes in float32."""
_WITH_COST = (
    "If one is a cost, as in Safety-Gymnasium, move it to info['cost'] in a wrapper, and give "
    "info_cost a limit."
)
_SCALARS = (float, int, np.floating, np.bool_)
_RETURNED = {"reset": ("obs", "info"), "step": ("obs", "reward", "terminated", "truncated", "info")}


@dataclass
class TimeStep:
    """A reset's or a step's result, by agent."""

    acting: list[str] = field(default_factory=list)
    """The agents that act next. If there are none, the episode is over."""
    obs: dict[str, np.ndarray] = field(default_factory=dict)
    masks: dict[str, np.ndarray] = field(default_factory=dict)
    rewards: dict[str, float] = field(default_factory=dict)
    terminateds: dict[str, bool] = field(default_factory=dict)
    truncateds: dict[str, bool] = field(default_factory=dict)
    infos: dict[str, Mapping[str, Any]] = field(default_factory=dict)

    def observe(
        self, agent: str, spaces: Spaces, obs: Any, info: Any, column: str, mask: Any = None
    ) -> None:
        self.obs[agent], mask = read_observation(spaces, obs, info, column, mask)
        self.infos[agent] = as_mapping(info)
        if mask.size:
            self.masks[agent] = mask

    def end(self, agent: str, terminated: Any, truncated: Any) -> bool:
        """Take in an agent's flags, and return whether it is done."""
        self.terminateds[agent] = flag(terminated, "terminateds")
        self.truncateds[agent] = flag(truncated, "truncateds")
        return self.terminateds[agent] or self.truncateds[agent]


@dataclass(frozen=True)
class Description:
    spaces: dict[str, Spaces]
    """For every agent that can appear."""
    time_limited: bool
    has_goals: bool = False
    frame_rate: int = 0
    """0 if it cannot be filmed."""
    render_modes: tuple[str, ...] = ()
    padding: int = 0
    """So many of an episode's first observations hold a wrapper's zeros, and no readings."""
    inner_actions: tuple[np.ndarray, np.ndarray] | None = None
    """The bounds of the bare simulator's actions, if a wrapper has replaced them."""
    whole_arguments: frozenset[str] = frozenset()
    """Of those that vary from episode to episode."""


class Simulator(Protocol):
    """A step has two halves, so that isolated simulators can all work at once."""

    description: Description

    def reset(self, seed: int) -> TimeStep: ...
    def start_step(self, actions: Mapping[str, Any]) -> None: ...
    def finish_step(self) -> TimeStep: ...
    def close(self) -> None: ...


Stepped = tuple[np.ndarray, np.ndarray, float, bool, bool, Mapping[str, Any]]
"""One agent's flat observation, mask, reward, terminated, truncated and info."""


@runtime_checkable
class SingleAgentSimulator(Simulator, Protocol):
    def step(self, action: Any) -> Stepped:
        """Both halves at once. It may change `action` in place."""
        ...


class GoalSimulator(Simulator, Protocol):
    def judge_goals(self, cases: Sequence[tuple[Any, Any, Any]]) -> list[tuple[float, bool | None]]:
        """For each (achieved goal, desired goal, info): the reward, and if known, termination."""
        ...


class RenderingSimulator(Simulator, Protocol):
    def render(self) -> Any: ...


def seed_globals(seed: int) -> None:
    """Many simulators draw from these, rather than from the generator that `reset` seeds."""
    random.seed(seed)
    np.random.seed(seed)


def call(method: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return method(*args, **kwargs)
    except SimulatorOutputError:
        raise
    except Exception as error:
        if name == "step" and "too many values to unpack (expected 5" in str(error):
            raise SimulatorOutputError(f"step gave more than five values. {_WITH_COST}") from error
        raise SimulatorError(f"{name} raised {describe(error)}") from error


def unpack(result: Any, name: str) -> Sequence[Any]:
    """What `reset` or `step` returned."""
    parts = _RETURNED[name]
    if not isinstance(result, (tuple, list)) or len(result) != len(parts):
        message = f"{name} must return ({', '.join(parts)}), but returned {result!r}."
        six = name == "step" and isinstance(result, tuple) and len(result) == 6
        raise SimulatorOutputError(f"{message} {_WITH_COST}" if six else message)
    return result


def read_observation(
    spaces: Spaces, obs: Any, info: Any, column: str, mask: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """A new flat row, and its mask. `mask` applies if neither `obs` nor `info` has one."""
    try:
        row = spaces.observation.flatten(obs)
        discrete = spaces.discrete
        mask = find_mask(discrete, obs, info, {KEY: mask}) if discrete else NO_MASK
    except ValueError as error:
        message = f"the observation (column {column}) is unusable: {error}."
        raise SimulatorOutputError(message) from None
    if not is_finite(row):
        index = int(np.isfinite(row).argmin())
        message = f"the observation (column {column}) is {row[index]} at index {index}."
        raise SimulatorOutputError(message)
    return row, mask


def as_mapping(info: Any) -> Mapping[str, Any]:
    return info if isinstance(info, (dict, Mapping)) else {}


def flag(value: Any, column: str) -> bool:
    return value if type(value) is bool else bool(number(value, column))


def number(value: Any, column: str) -> float:
    try:
        result = float(value if isinstance(value, _SCALARS) else np.asarray(to_numpy(value)).item())
    except OverflowError:
        raise SimulatorOutputError(f"column {column} is too large for a float.") from None
    except Exception:
        raise SimulatorOutputError(f"column {column} must be one number, not {value!r}.") from None
    if not abs(result) <= LARGEST:
        reason = ", which is too large for float32" if np.isfinite(result) else ""
        raise SimulatorOutputError(f"column {column} is {result}{reason}.")
    return result
