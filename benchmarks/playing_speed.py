"""What playing costs beside the bare simulator, on Pendulum with the default network.

With another checkout's Python as its argument, it also compares the two. Run it on a quiet machine.
"""

import json
import subprocess
import sys
import tempfile
import time
import timeit
from statistics import median

import gymnasium
import numpy as np
from machine import describe_machine

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.store.run import Run

EPISODES, LENGTH, TURNS = 200, 200, 5


def bare_step() -> float:
    env, action = gymnasium.make("Pendulum-v1", disable_env_checker=True), np.zeros(1, np.float32)
    began = time.perf_counter()
    for seed in range(50):
        env.reset(seed=seed)
        for _ in range(LENGTH):
            env.step(action)
    return (time.perf_counter() - began) / (50 * LENGTH)


def measure() -> dict[str, float]:
    """Seconds for a step. Each stage's time is whole, from loading the policy to its result."""
    config = (
        TQCConfig().environment("Pendulum-v1").training(updates=2).evaluation(episodes=EPISODES)
    )
    scored = LENGTH * (2 * EPISODES + EPISODES // 5)  # with the held-out and the sampled ones
    found = {"bare": [], "scoring": [], "collecting": [], "act": []}
    with tempfile.TemporaryDirectory() as folder, config.build(folder) as algorithm:
        algorithm.train()
        policy, obs = load_policy(folder), np.float32([0.6, 0.8, 1.0])
        for _ in range(TURNS):
            algorithm.train()
            newest = Run.existing(folder).state.rounds[-1]
            found["bare"].append(bare_step())
            found["scoring"].append(newest.evaluation.seconds["total"] / scored)
            found["collecting"].append(newest.shards[0].seconds["total"] / newest.env_steps)
            found["act"].append(min(timeit.repeat(lambda: policy.act(obs), number=1000)) / 1000)
    return {name: median(values) for name, values in found.items()}


def main() -> None:
    print(f"On {describe_machine()}:\n")
    for python in sys.executable, *sys.argv[1:]:
        found = json.loads(subprocess.check_output([python, __file__, "--measure"]))
        print(python)
        for name, seconds in found.items():
            print(f"  {name}: {1e6 * seconds:.1f} µs, {seconds / found['bare']:.2f} times bare")


if __name__ == "__main__":
    print(json.dumps(measure())) if sys.argv[1:] == ["--measure"] else main()
