"""Simulator steps until Pendulum scores −200, with and without imported episodes.

The log is a CSV of 50 episodes of a noisy hand-written controller. Both kinds of run have the same
settings, and a score is the mean of 20 held-out episodes.
"""

import csv
import tempfile
from pathlib import Path

import gymnasium
import numpy as np

from tqcflow.stages import TQCConfig
from tqcflow.stages.engine.opening import open_run
from tqcflow.stages.importing.ingest import import_sources
from tqcflow.stages.importing.source import Options

GOAL, MAX_STEPS = -200, 10_000


def write_log(path: Path) -> float:
    """Returns the controller's mean return."""
    env, rng, total = gymnasium.make("Pendulum-v1"), np.random.default_rng(0), 0.0
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", "obs_0", "obs_1", "obs_2", "action", "reward"])
        for episode in range(50):
            obs = env.reset(seed=episode)[0]
            for _ in range(200):
                cos, sin, speed = obs
                lacking = 15 * (1 - cos) - speed**2 / 2  # the energy to reach the top
                torque = -10 * sin - 2 * speed if cos > 0.85 else lacking * speed
                action = np.clip(np.clip(torque, -2, 2) + rng.normal(0, 1.5), -2, 2)
                new_obs, reward, *_ = env.step(np.array([action], np.float32))
                writer.writerow([episode, *obs, action, reward])
                obs, total = new_obs, total + reward
    return total / 50


def steps_needed(run: str, seed: int, log: Path | None) -> int | None:
    config = TQCConfig().environment("Pendulum-v1").general(seed=seed).rollouts(steps=200)
    config.policies(hidden=[64, 64]).training(critic_hidden=[64, 64], updates=4000, threads=1)
    if log:
        import_sources(*open_run(config, run), [str(log)], Options())
    with config.build(run) as algorithm:
        for steps in range(200, MAX_STEPS + 1, 200):
            if algorithm.train()["evaluation"]["held_out"]["mean"] >= GOAL:
                return steps
    return None


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        print(f"The logged controller scores {write_log(log):.0f}.\n")
        print("| seed | from nothing | with the log |\n|---|---|---|")
        for seed in range(3):
            without = steps_needed(f"{folder}/plain-{seed}", seed, None)
            print(
                f"| {seed} | {without} | {steps_needed(f'{folder}/{seed}', seed, log)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
