"""Scoring a policy as its user would: on a fresh simulator, with seeds that no stage uses."""

from typing import Any

import gymnasium
import numpy as np


def fresh_returns(policy: Any, env_id: str, episodes: int = 100) -> np.ndarray:
    env, returns = gymnasium.make(env_id), np.zeros(episodes)
    for seed in range(episodes):
        policy.reset()
        obs, done = env.reset(seed=seed)[0], False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
            returns[seed] += reward
            done = terminated or truncated
    return returns
