"""Choosing actions for batches of observations, in numpy."""

from typing import Any

import numpy as np

from ..errors import DivergedError
from ..model.ops.numpy_ops import NUMPY
from ..model.tensors import under
from .connectors import ActionPipeline, ActionRecord
from .policy_file import PolicyFile


class Actor:
    """A policy file, ready to act. Its `head` turns the network's outputs into actions."""

    def __init__(self, policy: PolicyFile) -> None:
        self.spaces, self.head = policy.spaces, policy.spec.head
        self._preprocess, self._network = policy.observer(), policy.spec.actor
        self._tensors = {n: NUMPY.constant(x) for n, x in under("actor", policy.weights).items()}
        self.connectors = ActionPipeline.restore(policy.connectors, policy.modules)

    def blank_states(self, rows: int) -> np.ndarray:
        """The memory at an episode's start. It has no columns if the policy is not recurrent."""
        return np.zeros((rows, self._network.state_size), np.float32)

    def forward(self, obs: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[rows, flat], [rows, state] -> the network's outputs, and the next states."""
        inputs, states = self._network.recall(NUMPY, self._tensors, self._preprocess(obs), states)
        outputs = self._network.forward(NUMPY, self._tensors, inputs)
        if not np.isfinite(outputs).all():
            raise DivergedError("the policy's output is not finite.")
        return outputs, states

    def connect(
        self,
        action: np.ndarray,
        state: np.ndarray,
        fetches: dict[str, Any],
        env_id: int,
        agent: str,
    ) -> Any:
        """One action as the simulator takes it. What the connectors make of `state` is kept."""
        output = (action, state if len(state) else None, fetches)
        action, changed, _ = self.connectors(ActionRecord(env_id, agent, output)).output
        if len(state):
            state[:] = changed
        return action
