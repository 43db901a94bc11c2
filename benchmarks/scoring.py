"""Scoring a policy as its user would: on a fresh simulator, with seeds that no stage uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

EPISODES = 100


def fresh_scores(
    policy: Any, env: Any, success: bool = False, episodes: int = EPISODES
) -> np.ndarray:
    """Each episode's return, or whether it ended in success."""
    scores = np.zeros(episodes)
    for seed in range(episodes):
        policy.reset()
        obs, done = env.reset(seed=seed)[0], False
        while not done:
            obs, reward, terminated, truncated, info = env.step(policy.act(obs))
            scores[seed] = info["is_success"] if success else scores[seed] + reward
            done = terminated or truncated
    return scores


def fresh_team_returns(policies: Mapping[str, Any], env: Any) -> np.ndarray:
    """In a parallel environment. An agent without a policy acts at random."""
    returns, rng = np.zeros(EPISODES), np.random.default_rng(0)
    for seed in range(EPISODES):
        obs, _ = env.reset(seed=seed)
        while env.agents:
            actions = {
                agent: policies[agent].act(obs[agent])
                if agent in policies
                else rng.integers(env.action_space(agent).n)
                for agent in env.agents
            }
            obs, rewards, *_ = env.step(actions)
            returns[seed] += sum(rewards.values())
    return returns
