"""Collecting from 1,024 native CartPoles into stored Parquet, beside a loop that stores nothing.

The contestants take turns, on one core each. Run it on a quiet machine.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import statistics
import tempfile
import time
from itertools import pairwise

import gymnasium
import numpy as np
from machine import describe_machine

from tqcflow.stages import TQCConfig

COUNT, LENGTH, TURNS = 1024, 200, 5


def bare_loop() -> float:
    """Seconds for a step of one simulator: a [64, 64] policy, its softmax, a draw, and the step."""
    rng, env = np.random.default_rng(0), gymnasium.make_vec("CartPole-v1", COUNT)
    *hidden, last = (rng.normal(0, 0.1, x).astype(np.float32) for x in pairwise([4, 64, 64, 2]))
    obs, began = env.reset(seed=0)[0], time.perf_counter()
    for _ in range(LENGTH):
        for weights in hidden:
            obs = np.maximum(obs @ weights + weights[0], 0)
        odds = np.exp(obs @ last + last[0])
        obs = env.step((rng.random(COUNT) * odds.sum(1) > odds[:, 0]).astype(np.int64))[0]
    return (time.perf_counter() - began) / COUNT / LENGTH


def config(vector: bool) -> TQCConfig:
    steps = COUNT * (LENGTH if vector else 20)
    made = TQCConfig().environment("CartPole-v1", vector=vector).policies(hidden=[64, 64])
    made.rollouts(num_envs=COUNT, steps=steps, random_steps=0)
    return made.training(updates=1).evaluation(every=10**6).general(rounds=10**6)


def main() -> None:
    times = {"a bare loop": [], "env.vector": [], "1,024 plain simulators": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        config(True).build(f"{folder}/vector") as vector,
        config(False).build(f"{folder}/plain") as plain,
    ):
        for _ in range(1 + TURNS):
            times["a bare loop"].append(bare_loop())
            for name, algorithm in ("env.vector", vector), ("1,024 plain simulators", plain):
                result = algorithm.train()
                times[name].append(result["seconds"]["rollout"] / result["env_steps"])
    print(f"On {describe_machine()}:\n\n| | µs a step | times the bare loop's |\n|---|---|---|")
    medians = {name: 1e6 * statistics.median(each[1:]) for name, each in times.items()}
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {median / medians['a bare loop']:.1f} |")


if __name__ == "__main__":
    main()
