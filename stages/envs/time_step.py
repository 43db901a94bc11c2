"""What every kind of simulator gives, and the checks that turn an environment's values into it."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..errors import SimulatorError, SimulatorOutputError
from ..spaces.definitions import Spaces, to_numpy
from ..spaces.masks import KEY, find_mask
from ..user_code import describe

LARGEST = float(np.finfo(np.float32).max)
"""The learner computes in float32."""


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
        """`mask` applies if neither the observation nor the info has one."""
        try:
            row = spaces.observation.flatten(obs)
            if spaces.discrete:
                self.masks[agent] = find_mask(spaces.discrete, obs, info, {KEY: mask})
        except ValueError as error:
            message = f"the observation (column {column}) is unusable: {error}."
            raise SimulatorOutputError(message) from None
        if not np.isfinite(row).all():
            index = int(np.isfinite(row).argmin())
            message = f"the observation (column {column}) is {row[index]} at index {index}."
            raise SimulatorOutputError(message)
        self.obs[agent], self.infos[agent] = row, info if isinstance(info, Mapping) else {}

    def end(self, agent: str, terminated: Any, truncated: Any) -> bool:
        """Take in an agent's flags, and return whether it is done."""
        self.terminateds[agent] = bool(number(terminated, "terminateds"))
        self.truncateds[agent] = bool(number(truncated, "truncateds"))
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


class Simulator(Protocol):
    """A step has two halves, so that isolated simulators can all work at once."""

    description: Description

    def reset(self, seed: int) -> TimeStep: ...
    def start_step(self, actions: Mapping[str, Any]) -> None: ...
    def finish_step(self) -> TimeStep: ...
    def close(self) -> None: ...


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
        raise SimulatorError(f"{name} raised {describe(error)}") from error


def unpack(result: Any, name: str) -> tuple[Any, ...]:
    """What `reset` or `step` returned."""
    parts = (
        ["obs", "info"] if name == "reset" else ["obs", "reward", "terminated", "truncated", "info"]
    )
    if not isinstance(result, tuple | list) or len(result) != len(parts):
        message = f"{name} must return ({', '.join(parts)}), but returned {result!r}."
        raise SimulatorOutputError(message)
    return tuple(result)


def number(value: Any, column: str) -> float:
    try:
        result = float(
            value if isinstance(value, float | int) else np.asarray(to_numpy(value)).item()
        )
    except OverflowError:
        raise SimulatorOutputError(f"column {column} is too large for a float.") from None
    except Exception:
        raise SimulatorOutputError(f"column {column} must be one number, not {value!r}.") from None
    if not abs(result) <= LARGEST:
        reason = ", which is too large for float32" if np.isfinite(result) else ""
        raise SimulatorOutputError(f"column {column} is {result}{reason}.")
    return result
