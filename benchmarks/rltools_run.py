"""One seed of RLtools' SAC on Pendulum, for `small_plant.py`. Scoring is off the clock.

It must not share a process with torch.
"""

import json
import sys
import time

import gymnasium
import numpy as np
from gymnasium.wrappers import RescaleAction
from rltools import SAC

GOAL, EPISODES, EVERY = -200, 30, 500
seed = int(sys.argv[1])


def make() -> gymnasium.Env:
    env = RescaleAction(
        gymnasium.make("Pendulum-v1", disable_env_checker=True), np.float32(-1), np.float32(1)
    )
    env.reset(seed=seed)
    return env


def score() -> float:
    env, total = make(), 0.0
    for episode in range(EPISODES):
        obs, _ = env.reset(seed=episode)
        for _ in range(200):
            obs, reward, *_ = env.step(state.action(obs))
            total += reward
    return total / EPISODES


state = SAC(make, enable_evaluation=False).State(seed)
seconds, reached = 0.0, None
for steps in range(EVERY, 10_001, EVERY):
    began = time.perf_counter()
    for _ in range(EVERY):
        state.step()
    seconds += time.perf_counter() - began
    if not reached and score() >= GOAL:
        reached = steps, seconds
print(json.dumps([seconds, *(reached or (float("inf"),) * 2)]))
