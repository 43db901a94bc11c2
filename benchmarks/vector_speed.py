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
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Step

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


def new_runner(run: str, vector: bool) -> LocalRunner:
    steps = COUNT * (LENGTH if vector else 20)
    config = TQCConfig().environment("CartPole-v1", vector=vector).policies(hidden=[64, 64])
    config.rollouts(num_envs=COUNT, steps=steps, random_steps=0)
    config.training(updates=1).evaluation(every=10**6).general(rounds=10**6).build(run).close()
    return LocalRunner(Run.existing(run))


def collect(runner: LocalRunner, round: int) -> float:
    """Seconds for a step of one simulator, until the file is stored and committed."""
    began = time.perf_counter()
    runner.execute(Step("rollout", round, 0))
    seconds = time.perf_counter() - began
    runner.execute(Step("train", round, 0))
    return seconds / runner.run.state.rounds[round - 1].rollouts[0].env_steps


def main() -> None:
    times = {"a bare loop": [], "env.vector": [], "1,024 plain simulators": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        new_runner(f"{folder}/vector", True) as vector,
        new_runner(f"{folder}/plain", False) as plain,
    ):
        for round in range(1, TURNS + 2):
            times["a bare loop"].append(bare_loop())
            times["env.vector"].append(collect(vector, round))
            times["1,024 plain simulators"].append(collect(plain, round))
    print(f"On {describe_machine()}:\n\n| | µs a step | times the bare loop's |\n|---|---|---|")
    medians = {name: 1e6 * statistics.median(each[1:]) for name, each in times.items()}
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {median / medians['a bare loop']:.1f} |")


if __name__ == "__main__":
    main()
