"""A cooled tank reactor that converts more the hotter it runs, and today's controller.

The constants are those of the exothermic reactor in Henson and Seborg's Nonlinear Process Control.
"""

import math
from typing import Any

import gymnasium
import numpy as np

MINUTES, SUBSTEPS, STEPS = 0.2, 10, 100
COOLANT = (285.0, 310.0)  # kelvin


class Reactor(gymnasium.Env):
    """It shows the share of the feed that is left, and the temperature. Actions set the coolant."""

    observation_space = gymnasium.spaces.Dict(
        left=gymnasium.spaces.Box(-np.inf, np.inf, ()),
        temperature=gymnasium.spaces.Box(-np.inf, np.inf, ()),
    )
    action_space = gymnasium.spaces.Box(*COOLANT, (1,))

    def __init__(self, heat_transfer: float = 1.0, activity: float = 1.0) -> None:
        self.cooling, self.activity = 2.09 * heat_transfer, 7.2e10 * activity

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        draw = self.np_random.uniform
        self.left, self.temperature, self.steps = draw(0.87, 0.9), draw(320, 323), 0
        self.upset, self.upset_at = draw(-4, 4), draw(20, 80)  # of the feed's temperature
        if options and "obs" in options:  # `calibrate` and `monitor` start it at a row of a log
            self.left, self.temperature = (
                float(options["obs"][x]) for x in ("left", "temperature")
            )

        return self.measure(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        coolant, dt = float(action[0]), MINUTES / SUBSTEPS
        feed = 350 + self.upset * (self.steps > self.upset_at)
        for _ in range(SUBSTEPS):
            rate = self.activity * math.exp(-8750 / self.temperature)
            converted = -self.left * math.expm1(-rate * dt)  # never more than is there
            self.left += dt * (1 - self.left) - converted
            flows = feed - self.temperature + self.cooling * (coolant - self.temperature)
            self.temperature += dt * flows + 209 * converted
        self.steps += 1
        info = {"temperature": self.temperature}
        return self.measure(), 1 - self.left, False, self.steps == STEPS, info

    def measure(self) -> dict:
        left, temperature = self.np_random.normal([self.left, self.temperature], [0.002, 0.1])
        return {"left": np.array(left, "float32"), "temperature": np.array(temperature, "float32")}


def thermostat(obs: dict) -> np.ndarray:
    """It holds about 326 K, which is safe however fouled the jacket is."""
    return np.clip([299 + 2 * (326 - obs["temperature"])], *COOLANT)
