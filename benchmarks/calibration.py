"""How often the true arguments lie within the spread that `calibrate` writes."""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
import yaml

from tqcflow.stages.calibration.calibrating import calibrate

RANGES = {"gain": [0.5, 4.0], "lag": [2.0, 60.0]}
ROWS = 600
# By name: what the simulator knows of the plant, and what only the plant has.
PLANTS: dict[str, tuple[dict[str, float], dict[str, float]]] = {
    "sensor noise": ({}, {"noise": 0.02}),
    "and an unmeasured load": ({}, {"noise": 0.02, "load": 0.01}),
    "and a hidden lag": ({"jacket": 4}, {"noise": 0.02, "load": 0.005}),
    "a dead time that the simulator lacks": ({}, {"noise": 0.005, "delay": 8}),
}


class Vessel(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(
        self,
        gain: float = 1.0,
        lag: float = 10.0,
        jacket: float = 1.0,
        noise: float = 0.0,
        load: float = 0.0,
        delay: float = 0,
    ) -> None:
        self.gain, self.lag, self.jacket = gain, lag, jacket
        self.noise, self.load, self.delay = noise, load, int(delay)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.inner = self.outer = float(options["obs"][0]) if options else 0.5
        self.sent: list[float] = []
        return np.array([self.inner], np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.sent.append(float(action[0]))
        acting = self.sent[max(len(self.sent) - 1 - self.delay, 0)]
        load, noise = self.np_random.standard_normal(2) if self.noise else (0, 0)
        self.outer += (self.gain * acting - self.outer) / self.jacket
        self.inner += (self.outer - self.inner) / self.lag + self.load * load
        return np.array([self.inner + self.noise * noise], np.float32), 0.0, False, False, {}


def write_log(plant: Vessel, rng: np.random.Generator) -> None:
    """A PI controller follows steps of its set point."""
    (obs, _), integral, rows = plant.reset(seed=int(rng.integers(2**31))), 0.3, []
    for wanted in rng.uniform(0.3, 1.0, ROWS // 50).repeat(50):
        integral = np.clip(integral + 0.03 * (wanted - obs[0]), 0, 1)
        action = np.clip(integral + 0.6 * (wanted - obs), 0, 1)
        rows.append([obs[0], action[0]])
        obs = plant.step(action)[0]
    np.savetxt("log.csv", rows, "%.5g", ",", header="obs,action", comments="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=34)
    trials = parser.parse_args().trials
    for number, (name, (known, unknown)) in enumerate(PLANTS.items()):
        env = {"id": "calibration:Vessel", "kwargs": known, "randomize": RANGES}
        Path("plant.yaml").write_text(yaml.safe_dump({"env": env}))
        inside, refused, widths = 0, 0, []
        for trial in range(trials):
            rng = np.random.default_rng([number, trial])
            truth = {"gain": rng.uniform(1.2, 3), "lag": rng.uniform(5, 30)}
            write_log(Vessel(**truth, **known, **unknown), rng)
            result = calibrate("plant.yaml", ["log.csv"])
            found = [(result.arguments[key], x) for key, x in truth.items()]
            refused += not result.follows
            inside += result.follows and all(x["low"] <= true <= x["high"] for x, true in found)
            widths += [(x["high"] - x["low"]) / 2 / true for x, true in found]
        print(
            f"{name}: {inside} inside and {refused} refused of {trials}, ±{median(widths):.0%}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
