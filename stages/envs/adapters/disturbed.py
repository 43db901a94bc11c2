"""A simulator with one agent, made a little worse than the one that a policy was judged on."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .time_step import Simulator, SingleAgentSimulator, Stepped, TimeStep


@dataclass(frozen=True)
class Disturbance:
    delay: int = 0
    """In steps. Until then the first action holds."""
    noise: tuple[float, ...] = ()
    """The deviation for each observed value."""
    gain: float = 1.0
    """Of each action, from the point of its range that is nearest to 0."""


def disturbed(simulator: Simulator, disturbance: Disturbance) -> Simulator:
    kind = _Single if isinstance(simulator, SingleAgentSimulator) else _Any
    return kind(simulator, disturbance)


class _Any:
    def __init__(self, inner: Any, disturbance: Disturbance) -> None:
        self._inner, self._disturbance, self.description = inner, disturbance, inner.description
        ((self._agent, spaces),) = inner.description.spaces.items()
        self._space = spaces.action
        self._ends = spaces.action.bounds()
        self._rest = np.clip(0, *self._ends)

    def reset(self, seed: int) -> TimeStep:
        self._rng = np.random.default_rng([seed, 1])
        self._waiting: deque[np.ndarray] = deque(maxlen=self._disturbance.delay + 1)
        return self._observed(self._inner.reset(seed))

    def start_step(self, actions: Mapping[str, Any]) -> None:
        self._inner.start_step({self._agent: self._applied(actions[self._agent])})

    def finish_step(self) -> TimeStep:
        return self._observed(self._inner.finish_step())

    def close(self) -> None:
        """Its simulator belongs to the process."""

    def _applied(self, action: Any) -> Any:
        row = self._space.flatten(action)
        scaled = self._rest + self._disturbance.gain * (row - self._rest)
        self._waiting.append(scaled.clip(*self._ends).astype(row.dtype))
        return self._space.unflatten(self._waiting[0].copy())

    def _observed(self, step: TimeStep) -> TimeStep:
        step.obs = {agent: self._noisy(obs) for agent, obs in step.obs.items()}
        return step

    def _noisy(self, obs: np.ndarray) -> np.ndarray:
        noise = self._disturbance.noise
        return (obs + self._rng.normal(0, noise)).astype(obs.dtype) if noise else obs


class _Single(_Any):
    def step(self, action: Any) -> Stepped:
        obs, *rest = self._inner.step(self._applied(action))
        return self._noisy(obs), *rest
