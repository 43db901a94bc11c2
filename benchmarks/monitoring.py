"""How often `monitor` is right on the example reactor."""

import csv
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from itertools import product
from pathlib import Path

import numpy as np

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.monitoring.assessment import assess
from tqcflow.stages.policy.serving import Policy

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
from reactor import STEPS, Reactor, thermostat

LOGS, EPISODES = 20, 20
KINDS = {"in episodes": (EPISODES, 0.01), "running on": (1, 0.01), "rounded": (EPISODES, 0.5)}
RANGE = [0.8, 1.2]


def tutorial() -> TQCConfig:
    drawn = {"heat_transfer": RANGE, "activity": RANGE}
    config = TQCConfig().environment("reactor:Reactor", randomize=drawn).policies(residual=0.25)
    limits = {"info_temperature": {"of": "max", "max": 332}}
    return config.evaluation(baseline="reactor:thermostat", limits=limits)


def write_log(policy: Policy, env: Reactor, number: int, episodes: int, kelvin: float) -> None:
    """With fewer episodes than usual, the plant runs on. `kelvin` is the log's resolution."""
    with open("log.csv", "w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["episode", "left", "temperature", "action", "reward"])
        for episode in range(episodes):
            policy.reset()
            obs, _ = env.reset(seed=number * EPISODES + episode)
            for _ in range(STEPS * EPISODES // episodes):
                temperature = kelvin * round(float(obs["temperature"]) / kelvin)
                row = [episode, f"{obs['left']:.4f}", f"{temperature:.2f}"]
                obs, reward, *_ = env.step(action := policy.act(obs))
                log.writerow([*row, f"{action[0]:.2f}", reward])


def false_and_true_alarms(run: str) -> None:
    """The limit's column is left out, so that a fault must show before it breaks the limit."""
    policy, draw = load_policy(run, baseline=thermostat), np.random.default_rng(4).uniform
    plants = {
        "anywhere in the declared range": lambda: Reactor(draw(*RANGE), draw(*RANGE)),
        "30% less heat transfer than nominal": lambda: Reactor(0.7, draw(*RANGE)),
    }
    columns = ["obs=left,temperature", "info_temperature="]
    for number, (plant, kind) in enumerate(product(plants, KINDS)):
        flagged, checks = 0, Counter()
        for log in range(LOGS):
            write_log(policy, plants[plant](), number * LOGS + log, *KINDS[kind])
            result = assess(run, ["log.csv"], column=columns)
            flagged += not result.fits
            checks.update({each.name for each in result.checks if each.status == "broken"})
        print(f"{plant}, {kind}: {flagged} of {LOGS} flagged, by {dict(checks)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with tutorial().build("run") as algorithm:
            algorithm.learn(24_000, progress_bar=False)
        false_and_true_alarms("run")
