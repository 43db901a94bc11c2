"""Choosing actions, in numpy: acting neither loads torch nor pays its overhead on each call."""

import math
from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np

from ..errors import DivergedError
from ..spaces import Discrete
from .connectors import ActionPipeline, ActionRecord
from .policy_file import PolicyFile
from .weights import LOG_STD_MAX, LOG_STD_MIN, layers, memory

Mode = Literal["random", "sample", "best"]


class Decisions(NamedTuple):
    """For each row: the output before the connectors, and its log π."""

    actions: np.ndarray
    log_probs: np.ndarray


class Actor(ABC):
    """A policy file, ready to act on batches of flat observations."""

    noise_size: int

    def __init__(self, policy: PolicyFile) -> None:
        self.spaces = policy.spaces
        self._encode = policy.encoder()
        self._layers = [(w.T.copy(), b.copy()) for w, b in layers(policy.weights, "actor")]
        self._memory = [x.T.copy() for x in memory(policy.weights, "actor")]
        self.connectors = ActionPipeline.restore(policy.connectors, policy.modules)

    def blank_states(self, rows: int) -> np.ndarray:
        """A GRU's state, or an LSTM's output and cell side by side. Empty without memory."""
        size, gates = self._memory[1].shape if self._memory else (0, 0)
        return np.zeros((rows, 2 * size if gates == 4 * size else size), np.float32)

    def forward(self, obs: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[rows, flat], [rows, state] -> the network's output, and the next states."""
        x = self._encode(obs)
        if self._memory:
            states = remember(x, states, *self._memory)
            x = np.concatenate([x, states[:, : len(self._memory[1])]], axis=1)
        for i, (weight, bias) in enumerate(self._layers):
            x = (np.maximum(x, 0, out=x) if i else x) @ weight
            x += bias
        if not np.isfinite(x).all():
            raise DivergedError("the policy's output is not finite.")
        return x, states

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

    @abstractmethod
    def draw(self, mode: Mode, rng: np.random.Generator) -> np.ndarray:
        """The noise for one decision."""

    @abstractmethod
    def decide(
        self, mode: Mode, head: np.ndarray, noise: np.ndarray, masks: np.ndarray
    ) -> Decisions:
        """From `forward`'s output, which a random decision ignores."""


class GaussianActor(Actor):
    """Acts in [−1, 1], as `networks.squashed_gaussian` does."""

    def __init__(self, policy: PolicyFile) -> None:
        super().__init__(policy)
        self.noise_size = policy.spaces.action.size

    def draw(self, mode: Mode, rng: np.random.Generator) -> np.ndarray:
        if mode == "random":
            return rng.uniform(-1, 1, self.noise_size)
        return rng.standard_normal(self.noise_size, np.float32)

    def decide(
        self, mode: Mode, head: np.ndarray, noise: np.ndarray, masks: np.ndarray
    ) -> Decisions:
        rows, width = noise.shape
        if mode == "random":
            return Decisions(noise.copy(), np.full(rows, -width * math.log(2), np.float32))
        if mode == "best":
            return Decisions(np.tanh(head[:, :width]), np.zeros(rows, np.float32))
        log_std = np.minimum(np.maximum(head[:, width:], LOG_STD_MIN), LOG_STD_MAX)
        raw = head[:, :width] + np.exp(log_std) * noise
        gaussian = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
        log_slope = 2 * (math.log(2) - np.logaddexp(raw, -raw))
        return Decisions(np.tanh(raw), (gaussian - log_slope).sum(axis=1))


class CategoricalActor(Actor):
    """One softmax over the joint actions that the mask allows. It outputs indices from 0."""

    noise_size = 1

    def draw(self, mode: Mode, rng: np.random.Generator) -> np.ndarray:
        return rng.random(1, np.float32)

    def probabilities(self, head: np.ndarray, masks: np.ndarray) -> np.ndarray:
        logits = np.where(masks, head.astype(np.float64), -np.inf)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def decide(
        self, mode: Mode, head: np.ndarray, noise: np.ndarray, masks: np.ndarray
    ) -> Decisions:
        chances = self.probabilities(np.zeros(masks.shape) if mode == "random" else head, masks)
        joint = chances.argmax(axis=1) if mode == "best" else (chances.cumsum(1) <= noise).sum(1)
        space = self.spaces.action
        assert isinstance(space, Discrete)
        indices = np.stack(np.unravel_index(joint, space.n), axis=1)
        log_probs = np.log(chances[np.arange(len(joint)), joint]).astype(np.float32)
        return Decisions(indices if space.shape else indices[:, 0], log_probs)


def make_actor(policy: PolicyFile) -> Actor:
    return CategoricalActor(policy) if policy.spaces.choices else GaussianActor(policy)


def remember(x: np.ndarray, states: np.ndarray, *weights: np.ndarray) -> np.ndarray:
    """One step of torch's GRU or LSTM."""
    from_input, from_state, input_bias, state_bias = weights
    size = len(from_state)
    a, b = x @ from_input + input_bias, states[:, :size] @ from_state + state_bias
    gates = 0.5 + 0.5 * np.tanh(0.5 * (a + b))  # a sigmoid that cannot overflow
    first, second, third = (slice(i * size, (i + 1) * size) for i in range(3))
    if a.shape[1] == 3 * size:
        candidate = np.tanh(a[:, third] + gates[:, first] * b[:, third])
        return candidate + gates[:, second] * (states - candidate)
    cell = gates[:, second] * states[:, size:] + gates[:, first] * np.tanh(
        a[:, third] + b[:, third]
    )
    return np.concatenate([gates[:, 3 * size :] * np.tanh(cell), cell], axis=1)
