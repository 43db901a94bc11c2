"""A one-step simulator whose truth is known, for measuring how often a verdict is wrong."""

import zlib
from typing import Any

import gymnasium
import numpy as np

BASELINE_ACTION = np.float32([0.5])


class Gate(gymnasium.Env):
    """Every policy leads the baseline by `lead`, and breaks the limit in a share `violations`.

    In a share `disasters` it loses `loss` besides, and does not succeed. The noise depends on the
    action as well as on the seed, so each round is lucky in its own way, and shared seeds cancel
    nothing. The baseline succeeds in a share `baseline_successes`.
    """

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(
        self,
        lead: float = 0,
        violations: float = 0,
        disasters: float = 0,
        loss: float = 20,
        noise: float = 1,
        baseline_successes: float = 1,
    ) -> None:
        self.lead, self.violations, self.noise = lead, violations, noise
        self.disasters, self.loss, self.baseline_successes = disasters, loss, baseline_successes

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self.seed = seed or 0
        return np.zeros(1, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        rng = np.random.default_rng([self.seed, zlib.crc32(np.float32(action).tobytes())])
        reward, violated = self.noise * rng.normal(), rng.random() < self.violations
        if action[0] == BASELINE_ACTION[0]:
            success = rng.random() < self.baseline_successes
        else:
            success = rng.random() >= self.disasters
            reward += self.lead - self.loss * (not success)
        info = {"violated": violated, "is_success": success}
        return np.zeros(1, np.float32), reward, True, False, info


class Fleet(Gate):
    """The units below `known` keep the limit. Of the others, one in ten always breaks it."""

    def __init__(self, unit: int = 0, fleet: int = 0, known: int = 0) -> None:
        luck = np.random.default_rng([fleet, unit]).random()
        super().__init__(lead=luck, violations=unit >= known and luck < 0.1)


class Cornered(Gate):
    """It breaks the limit, in a share `violations`, only where both arguments are highest."""

    def __init__(self, wear: float = 0, load: float = 0, violations: float = 0) -> None:
        at_the_corner = min(wear, load) > 0.99
        super().__init__(
            lead=0.5 * 2**0.5 + (wear - load) / 100, violations=violations * at_the_corner
        )


def baseline(obs: np.ndarray) -> np.ndarray:
    return BASELINE_ACTION
