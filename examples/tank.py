"""A simulator of one's own: hold a leaking tank at a level, with a pump that costs power."""

from typing import Any

import gymnasium
import numpy as np


class Tank(gymnasium.Env):
    def __init__(self, leak: float = 0.2, power_price: float = 0.01) -> None:
        self.leak, self.power_price = leak, power_price
        # The level and the wanted level, in metres.
        self.observation_space = gymnasium.spaces.Box(0, 10, (2,))
        # The pump's inflow, in metres a step.
        self.action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.level, self.wanted = self.np_random.uniform(2, 8, size=2)
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        inflow = float(action[0])
        self.level = np.clip(self.level + inflow - self.leak * np.sqrt(self.level), 0, 10)
        reward = -abs(self.level - self.wanted) - self.power_price * inflow
        # The task has no end of its own. env.max_episode_steps truncates it.
        return self.observe(), reward, False, False, {}

    def observe(self) -> np.ndarray:
        return np.array([self.level, self.wanted], np.float32)


def float_valve(obs: np.ndarray) -> float:
    """The controller to beat: the pump runs flat out whenever the level is too low."""
    level, wanted = obs
    return 1.0 if level < wanted else 0.0
