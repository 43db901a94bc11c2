"""How often the true arguments lie within the spread that `calibrate` writes.

The logs are of the proving ground's plants under their own controllers, with a noisy sensor.
"""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium
import numpy as np
import yaml
from proving_ground.families import FAMILIES, Tracker

from tqcflow.stages.calibration.calibrating import calibrate

RANGES = {"gain": [0.5, 2.0], "speed": [0.1, 2.0], "load": [-0.5, 0.5]}
ROWS, NOISE = 600, 0.005
FITTED = ("Flow", "Conveyor", "Drum", "Crane", "Mixer", "Analyser", "Furnace", "Valve")
# A first-order simulator lacks their dead time, their inverse response and their oscillation.
MISFITTED = ("Conveyor", "Drum", "Crane")


class Adjustable(gymnasium.Env):
    """A plant with another gain and a load at its input, whose first state has another speed."""

    def __init__(
        self, family: str, draw: int, gain: float = 1.0, speed: float = 1.0, load: float = 0.0
    ) -> None:
        plant = FAMILIES[family](draw)
        assert isinstance(plant, Tracker)
        plant.B = gain * plant.B
        first = np.eye(len(plant.A))[0]
        plant.A[0], plant.B[0] = first + speed * (plant.A[0] - first), speed * plant.B[0]
        self.plant, self.outputs, self.load = plant, len(plant.C), load * plant.B.sum(axis=1)
        self.observation_space, self.action_space = plant.observation_space, plant.action_space
        at_rest = np.linalg.solve(np.eye(len(plant.A)) - plant.A, plant.B)
        self._resting = at_rest @ np.linalg.inv(plant.C @ at_rest)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        """It takes the plant to be at rest."""
        super().reset(seed=seed)
        self.obs = np.array(options["obs"] if options else [0.5] * 2 * self.outputs, np.float32)
        self.x = self._resting @ self.obs[: self.outputs]
        return self.obs.copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.x = self.plant.A @ self.x + self.plant.B @ self.plant.curve(action) + self.load

        self.obs[: self.outputs] = self.plant.C @ self.x
        return self.obs.copy(), 0.0, False, False, {}


def write_log(true: Adjustable, seed: int) -> None:
    plant = true.plant

    plant.steps, plant.changes, plant.noise = ROWS, ROWS // 50 - 1, NOISE
    (obs, _), controller, rows = plant.reset(seed=seed), plant.controller(), []
    plant.load = np.tile(true.load, (ROWS, 1))
    for _ in range(ROWS):
        rows.append([*obs, *(action := controller(obs))])
        obs = plant.step(action)[0]
    names = [f"obs_{n}" for n in range(len(obs))] + [f"action_{n}" for n in range(len(plant.B.T))]
    np.savetxt("log.csv", rows, "%.5g", ",", header=",".join(names), comments="")


def trials(family: str, simulator: str, draws: range) -> str:
    inside, refused, widths = 0, 0, []
    for draw in draws:
        rng = np.random.default_rng(draw)
        truth = {"gain": rng.uniform(0.85, 1.3), "speed": rng.uniform(0.7, 1.2)}
        truth["load"] = rng.uniform(-0.1, 0.1)
        write_log(Adjustable(family, draw, **truth), draw)
        kwargs = {"family": simulator, "draw": draw}
        env = {"id": "calibration:Adjustable", "kwargs": kwargs, "randomize": RANGES}
        Path("plant.yaml").write_text(yaml.safe_dump({"env": env}))
        result = calibrate("plant.yaml", ["log.csv"])
        found = [(result.arguments[key], x) for key, x in truth.items()]
        refused += not result.follows
        inside += result.follows and all(x["low"] <= true <= x["high"] for x, true in found)
        widths += [(x["high"] - x["low"]) / 2 / true for x, true in found[:2]]
    return f"{inside} inside and {refused} refused of {len(draws)}, ±{median(widths):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=13, help="for each family")
    parser.add_argument("--first", type=int, default=200, help="the first draw")
    given = parser.parse_args()
    draws = range(given.first, given.first + given.trials)
    for family in FITTED:
        print(f"{family}: {trials(family, family, draws)}", flush=True)
    for family in MISFITTED:
        print(f"{family}, fitted by Flow: {trials(family, 'Flow', draws)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
