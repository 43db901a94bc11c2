"""Choosing actions, in numpy: acting neither loads torch nor pays its overhead on each call."""

import math
from typing import Any

import numpy as np

from .connectors import ActionPipeline, ActionRecord
from .policy_file import PolicyFile
from .weights import LOG_STD_MAX, LOG_STD_MIN, layers


class Actor:
    """A policy file, ready to act on batches of flat observations."""

    def __init__(self, policy: PolicyFile) -> None:
        self.spaces = policy.spaces
        self.width = policy.spaces.action.size
        self._encode = policy.encoder()
        self._layers = [(w.T.copy(), b.copy()) for w, b in layers(policy.weights, "actor")]
        self._connectors = ActionPipeline.restore(policy.connectors)

    def best(self, obs: np.ndarray) -> np.ndarray:
        """[batch, flat] -> the deterministic actions, in [−1, 1]."""
        return np.tanh(self._head(obs)[:, : self.width])

    def sample(self, obs: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Actions in [−1, 1] and their log π, as `networks.squashed_gaussian` gives them."""
        head = self._head(obs)
        log_std = np.minimum(np.maximum(head[:, self.width :], LOG_STD_MIN), LOG_STD_MAX)
        raw = head[:, : self.width] + np.exp(log_std) * noise
        gaussian = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
        log_slope = 2 * (math.log(2) - np.logaddexp(raw, -raw))
        return np.tanh(raw), (gaussian - log_slope).sum(axis=1)

    def connect(self, action: np.ndarray, env_id: int, agent_id: str) -> Any:
        """One of our actions as the simulator takes it."""
        return self._connectors(ActionRecord(env_id, agent_id, (action, None, {}))).output[0]

    def _head(self, obs: np.ndarray) -> np.ndarray:
        x = self._encode(obs)
        for i, (weight, bias) in enumerate(self._layers):
            x = (np.maximum(x, 0, out=x) if i else x) @ weight
            x += bias
        return x
