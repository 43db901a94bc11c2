"""Continuous actions: a Gaussian, squashed into [−1, 1] by tanh."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

from . import ActionHead, ActorEstimates, Critics, Decisions, Mode, Valuation

if TYPE_CHECKING:
    from torch import Tensor

    from ..ops.onnx_ops import OnnxOps, Value

LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0
_LOWEST, _HIGHEST = np.array(LOG_STD_MIN, np.float32), np.array(LOG_STD_MAX, np.float32)


@dataclass(frozen=True)
class Gaussian(ActionHead):
    """The actor outputs each action's mean, and then each one's log σ. Critics read the action."""

    size: int

    @property
    def outputs(self) -> int:
        return 2 * self.size

    @property
    def width(self) -> int:
        return self.size

    @property
    def mask_size(self) -> int:
        return 0

    @property
    def noise_size(self) -> int:
        return self.size

    def critic_size(self, features: int, quantiles: int) -> tuple[int, int]:
        return features + self.size, quantiles

    def target_entropy(self, per_dimension: float, fraction: float) -> float:
        return per_dimension * self.size

    def draw(self, mode: Mode, rng: np.random.Generator, rows: int = 1) -> ndarray:
        if mode == "random":
            return rng.uniform(-1, 1, (rows, self.size)).astype(np.float32)
        return rng.standard_normal((rows, self.size), np.float32)

    def decide(self, mode: Mode, outputs: ndarray, noise: ndarray, masks: ndarray) -> Decisions:
        rows, size = noise.shape
        if mode == "random":
            return Decisions(noise.copy(), np.full(rows, -size * math.log(2), np.float32))
        if mode == "best":
            return Decisions(np.tanh(outputs[:, :size]), np.zeros(rows, np.float32))
        log_std = np.minimum(np.maximum(outputs[:, size:], LOG_STD_MIN), LOG_STD_MAX)
        raw = outputs[:, :size] + np.exp(log_std) * noise
        gaussian = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
        log_slope = 2 * (math.log(2) - np.logaddexp(raw, -raw))
        return Decisions(np.tanh(raw), (gaussian - log_slope).sum(axis=1))

    def choose(self, mode: Mode, outputs: ndarray, noise: ndarray, mask: ndarray) -> ndarray:
        if mode == "random":
            return noise
        if mode == "best":
            return np.tanh(outputs[: self.size])
        log_std = np.minimum(np.maximum(outputs[self.size :], _LOWEST), _HIGHEST)
        return np.tanh(outputs[: self.size] + np.exp(log_std) * noise)

    def stored_action(self, row: ndarray) -> ndarray:
        return row

    def values(self, critics: Critics, inputs: ndarray, actions: ndarray) -> ndarray:
        return critics(np.concatenate([inputs, actions], axis=1)).mean(axis=(0, 2), dtype=float)

    def training_noise(self, rng: np.random.Generator, updates: int, batch: int) -> ndarray:
        return rng.standard_normal((updates, 2, batch, self.size), np.float32)

    def sample(
        self, outputs: "Tensor", noise: "Tensor", masks: "Tensor"
    ) -> tuple["Tensor", "Tensor"]:
        return squashed_gaussian(outputs, noise[0])

    def atoms(self, critics: Critics, inputs: "Tensor", actions: "Tensor") -> "Tensor":
        import torch

        return critics(torch.cat([inputs, actions], dim=1))

    def estimate(
        self,
        critics: Critics,
        value: Valuation,
        inputs: "Tensor",
        outputs: "Tensor",
        noise: "Tensor",
        masks: "Tensor",
    ) -> ActorEstimates:
        actions, log_prob = squashed_gaussian(outputs, noise[1])
        return ActorEstimates(log_prob, value(self.atoms(critics, inputs, actions)), 1.0)

    def cloning_error(self, outputs: "Tensor", actions: "Tensor", masks: "Tensor") -> "Tensor":
        """The mean square, of the deterministic action."""
        return (outputs[:, : self.size].tanh() - actions).square().mean(1)

    def export(self, ops: "OnnxOps", outputs: "Value", mask: "Value | None") -> "Value":
        return ops.tanh(ops.columns(outputs, 0, self.size))


def squashed_gaussian(outputs: "Tensor", noise: "Tensor") -> tuple["Tensor", "Tensor"]:
    """An action in [−1, 1] and its log π: [batch, 2·A], [batch, A] -> [batch, A], [batch]."""
    from torch.nn.functional import softplus

    mean, log_std = outputs.chunk(2, dim=-1)
    log_std = log_std.clamp(LOG_STD_MIN, LOG_STD_MAX)
    raw = mean + log_std.exp() * noise
    gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 − tanh²), from the pre-tanh value so that it stays finite when tanh rounds to 1.
    log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))
    return raw.tanh(), (gaussian - log_slope).sum(-1)
