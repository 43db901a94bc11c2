"""How often `monitor` and `in_range` are right on the example reactor."""

import csv
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.monitoring.assessment import assess
from tqcflow.stages.policy.serving import Policy

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
from reactor import Reactor, thermostat

LOGS, EPISODES = 25, 30
RANGE = [0.8, 1.2]


def tutorial() -> TQCConfig:
    drawn = {"heat_transfer": RANGE, "activity": RANGE}
    config = TQCConfig().environment("reactor:Reactor", randomize=drawn).policies(residual=0.25)
    limits = {"info_temperature": {"of": "max", "max": 332}}
    return config.evaluation(baseline="reactor:thermostat", limits=limits)


def write_log(policy: Policy, env: Reactor, number: int) -> None:
    with open("log.csv", "w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["episode", "obs_0", "obs_1", "action", "reward", "info_temperature"])
        for episode in range(EPISODES):
            policy.reset()
            done = False

            obs, _ = env.reset(seed=number * EPISODES + episode)
            while not done:
                row = [episode, f"{obs['left']:.4f}", f"{obs['temperature']:.2f}"]
                obs, reward, _, done, info = env.step(action := policy.act(obs))
                log.writerow([*row, f"{action[0]:.2f}", reward, info["temperature"]])


def false_and_true_alarms() -> None:
    with tutorial().build("run") as algorithm:
        print("standing:", algorithm.learn(24_000, progress_bar=False).summary()["standing"])
    policy = load_policy("run", baseline=thermostat)
    for reading in 0.0, np.nan:
        print(f"in range at {reading}:", policy.in_range({"left": 0.85, "temperature": reading}))
    draw = np.random.default_rng(0).uniform
    plants = {
        "anywhere in the declared range": lambda: Reactor(draw(*RANGE), draw(*RANGE)),
        "30% less heat transfer than nominal": lambda: Reactor(0.7),
    }
    for name, plant in plants.items():
        flagged, named, outside = 0, Counter(), 0.0
        for number in range(LOGS):
            write_log(policy, plant(), number)
            result = assess("run", ["log.csv"])
            flagged, outside = flagged + (not result.fits), outside + result.out_of_range / LOGS
            named.update(result.shifted)
        print(f"{name}: {flagged} of {LOGS} flagged, {dict(named)}, {outside:.3%} out of range")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        false_and_true_alarms()
