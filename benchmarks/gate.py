"""A one-step simulator whose truth is known, for measuring how often a verdict is wrong."""

import zlib
from typing import Any

import gymnasium
import numpy as np

BASELINE_ACTION = np.float32([0.5])


class Gate(gymnasium.Env):
    """Every policy leads the baseline by `lead`, and breaks the limit in a share `violations`.

    In a share `disasters` it loses 20 besides. The noise depends on the action as well as on the
    seed, so each round is lucky in its own way, and shared seeds cancel nothing.
    """

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(
        self, lead: float = 0, violations: float = 0, disasters: float = 0, noise: float = 1
    ) -> None:
        self.lead, self.violations, self.disasters, self.noise = lead, violations, disasters, noise

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self.seed = seed or 0
        return np.zeros(1, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        rng = np.random.default_rng([self.seed, zlib.crc32(np.float32(action).tobytes())])
        reward, violated = self.noise * rng.normal(), rng.random() < self.violations
        if action[0] != BASELINE_ACTION[0]:
            reward += self.lead - 20 * (rng.random() < self.disasters)
        return np.zeros(1, np.float32), reward, True, False, {"violated": violated}


def baseline(obs: np.ndarray) -> np.ndarray:
    return BASELINE_ACTION
