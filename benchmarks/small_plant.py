"""Pendulum beside RLtools: the time for 10,000 steps at its sizes, and to a return of −200.

The two take turns on five seeds. Neither's compile time or start counts. Run it on a quiet machine.
"""

import json
import math
import subprocess
import tempfile
import time

import gymnasium
import numpy as np
from machine import describe_machine
from peers import HERE, peer_python
from scoring import fresh_scores

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.store.run import Run

GOAL, EPISODES = -200, 30


def ten_thousand_steps(seed: int) -> float:
    config = TQCConfig().environment("Pendulum-v1").general(seed=seed)
    config.policies(hidden=[64, 64], blocks=0).evaluation(episodes=1, every=100)
    config.training(critic_hidden=[64, 64], critic_blocks=0, minibatch_size=100)
    with tempfile.TemporaryDirectory() as run, config.build(run) as algorithm:
        began = time.perf_counter()
        algorithm.learn(10_000, progress_bar=False)
        return time.perf_counter() - began


def to_the_goal(seed: int) -> tuple[float, float, float]:
    """With default settings: steps, seconds, and seconds with our own scoring of each round."""
    config, seconds = TQCConfig().environment("Pendulum-v1").general(seed=seed), 0.0
    with tempfile.TemporaryDirectory() as run, config.build(run) as algorithm:
        for round in range(1, 11):
            began = time.perf_counter()
            algorithm.train()
            seconds += time.perf_counter() - began
            policy, env = load_policy(run, round), gymnasium.make("Pendulum-v1")
            if fresh_scores(policy, env, episodes=EPISODES).mean() >= GOAL:
                scoring = sum(x.evaluation.seconds["total"] for x in Run.existing(run).state.rounds)
                return 1000 * round, seconds - scoring, seconds
    return math.inf, math.inf, math.inf


def main() -> None:
    python, ours, theirs = peer_python("rltools"), [], []
    ten_thousand_steps(0)  # which loads the kernels
    for seed in range(5):
        printed = subprocess.check_output([python, HERE / "rltools_run.py", str(seed)])
        theirs.append([*json.loads(printed.splitlines()[-1]), math.nan])
        ours.append([ten_thousand_steps(seed), *to_the_goal(seed)])
    print(f"Medians on {describe_machine()}:\n")
    print("| | seconds for 10,000 steps | steps to the goal | seconds to it | with scoring |")
    for name, found in ("tqcflow", ours), ("RLtools", theirs):
        print("| {} | {:.2f} | {:,.0f} | {:.2f} | {:.2f} |".format(name, *np.median(found, axis=0)))


if __name__ == "__main__":
    main()
