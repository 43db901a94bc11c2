"""Learning from pictures, beside Stable-Baselines3's `CnnPolicy`, and the size of an image replay.

Each contestant has one core, and trains until a score reaches the goal or its time is up.
Stable-Baselines3 has its defaults, and 36 × 36 pictures, which are the smallest that it takes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

HERE = Path(__file__).parent
sys.path += [str(HERE.parent / "examples"), str(HERE / ".pixels")]
EPISODES = 10


def pendulum() -> gymnasium.Env:
    return import_module("tasks").through_a_camera(gymnasium.make("Pendulum-v1"), 36)


def minigrid() -> gymnasium.Env:
    """From a random start, with only the agent's own view."""
    wrappers = import_module("minigrid.wrappers")
    env = gymnasium.make("MiniGrid-Empty-Random-5x5-v0")
    return wrappers.ImgObsWrapper(wrappers.RGBImgPartialObsWrapper(env))


GOALS = {"pendulum": -300, "minigrid": 0.9}


def ours(task: str, seed: int, folder: str) -> Any:
    """Yields the steps so far, and the score, after each round."""
    from tqcflow.stages import TQCConfig

    config = TQCConfig().environment(f"pixels:{task}").general(seed=seed, rounds=10**6)
    with config.training(threads=1).evaluation(episodes=EPISODES).build(folder) as algorithm:
        steps = 0
        while True:
            result = algorithm.train()
            steps += result["env_steps"]
            yield steps, result["evaluation"]["mean"]


def stable_baselines(task: str, seed: int, folder: str) -> Any:
    """SAC for continuous actions, and otherwise PPO, which MiniGrid's own tutorial uses."""
    import torch
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    make = globals()[task]
    if task == "pendulum":
        model, every = SAC("CnnPolicy", make(), buffer_size=100_000, seed=seed), 1000
    else:
        model, every = PPO("CnnPolicy", make(), seed=seed), 2048
    while True:
        model.learn(every, reset_num_timesteps=False)
        yield model.num_timesteps, evaluate_policy(model, make(), EPISODES, warn=False)[0]


CONTESTANTS = {"tqcflow": ours, "SB3": stable_baselines}


def race(task: str, name: str, seed: int, seconds: float) -> None:
    began, best = time.perf_counter(), -np.inf
    with tempfile.TemporaryDirectory() as folder:
        for steps, score in (scores := CONTESTANTS[name](task, seed, folder)):
            best, spent = max(best, score), time.perf_counter() - began
            print(f"{name}: {steps} steps, {spent:.0f} s, {score:.3g}", file=sys.stderr, flush=True)
            if best >= GOALS[task] or spent > seconds:
                break
        scores.close()
    print(f"| {task} | {name} | {best:.3g} | {best >= GOALS[task]} | {steps:,} | {spent:.0f} |")


def car_racing() -> None:
    import resource

    from tqcflow.stages import TQCConfig

    stack = {"id": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 4}}
    config = TQCConfig().environment("CarRacing-v3", wrappers=[stack], max_episode_steps=500)
    config.rollouts(steps=500, random_steps=500).training(updates=20).evaluation(every=10**6)
    with tempfile.TemporaryDirectory() as folder, config.build(folder) as algorithm:
        steps = sum(algorithm.train()["env_steps"] for _ in range(3))
        stored = sum(path.stat().st_size for path in Path(folder, "samples").iterdir())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"CarRacing, stacks of 4: {steps:,} steps, {steps * 96 * 96 * 3 / 2**20:.0f} MiB of new")
    print(f"pictures, {stored / 2**20:.1f} MiB stored, and a peak memory of {peak:,.0f} MiB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=[*GOALS, "car-racing"])
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=900)
    given = parser.parse_args()
    if not (folder := HERE / ".pixels").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        subprocess.run([*pip, "minigrid==3.3.0"], check=True)
    os.chdir(HERE)  # so that workers find this file
    if given.task == "car-racing":
        return car_racing()
    print("| task | | best score | reached the goal | steps | seconds |\n" + "|---" * 6 + "|")
    for name in given.only:
        race(given.task, name, given.seed, given.seconds)


if __name__ == "__main__":
    main()
