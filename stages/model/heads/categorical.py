"""Discrete actions: one softmax over the joint actions that the mask allows."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from . import ActionHead, ActorEstimates, Critics, Decisions, Mode, Valuation

if TYPE_CHECKING:
    from torch import Tensor

    from ..ops.onnx_ops import OnnxOps, Value


@dataclass(frozen=True)
class Categorical(ActionHead):
    """The actor outputs a logit for each joint action, and each critic M quantiles for each."""

    sizes: tuple[int, ...]
    """How many values each part of an action has. An action is an index from 0 for each part."""
    scalar: bool = False
    """Whether the action is a single index, as opposed to an array of them."""

    @property
    def outputs(self) -> int:
        return math.prod(self.sizes)

    @property
    def width(self) -> int:
        return len(self.sizes)

    @property
    def mask_size(self) -> int:
        return self.outputs

    @property
    def noise_size(self) -> int:
        return 1

    def critic_size(self, features: int, quantiles: int) -> tuple[int, int]:
        return features, quantiles * self.outputs

    def target_entropy(self, per_dimension: float, fraction: float) -> float:
        return fraction * math.log(self.outputs)

    def joint(self, actions: Any) -> Any:
        """Each action's number in row-major order, in numpy or torch: [batch, parts] -> [batch]."""
        number = actions[:, 0]
        for part, size in enumerate(self.sizes[1:], 1):
            number = number * size + actions[:, part]
        return number

    def probabilities(self, logits: ndarray, masks: ndarray) -> ndarray:
        logits = np.where(masks, logits.astype(np.float64), -np.inf)
        if self.outputs < 8:  # numpy reduces short rows slowly, and sums these in the same order
            logits = np.asfortranarray(logits)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def draw(self, mode: Mode, rng: np.random.Generator, rows: int = 1) -> ndarray:
        return rng.random((rows, 1), np.float32)

    def decide(self, mode: Mode, outputs: ndarray, noise: ndarray, masks: ndarray) -> Decisions:
        chances = self.probabilities(np.zeros(masks.shape) if mode == "random" else outputs, masks)
        joint = chances.argmax(axis=1) if mode == "best" else (chances.cumsum(1) <= noise).sum(1)
        actions = np.stack(np.unravel_index(joint, self.sizes), axis=1)
        log_probs = np.log(chances[np.arange(len(joint)), joint]).astype(np.float32)
        return Decisions(actions[:, 0] if self.scalar else actions, log_probs)

    def choose(self, mode: Mode, outputs: ndarray, noise: ndarray, mask: ndarray) -> ndarray:
        if mode == "best" and self.scalar:
            return np.where(mask, outputs, -np.inf).argmax()  # pyright: ignore[reportReturnType]
        return super().choose(mode, outputs, noise, mask)

    def stored_action(self, row: ndarray) -> Any:
        return (row[..., 0] if self.scalar else row).astype(np.int64)[()]

    def values(self, critics: Critics, inputs: ndarray, actions: ndarray) -> ndarray:
        atoms = critics(inputs)
        each = atoms.reshape(*atoms.shape[:2], self.outputs, -1).mean(axis=(0, 3), dtype=float)
        return each[np.arange(len(inputs)), self.joint(actions)]

    def training_noise(self, rng: np.random.Generator, updates: int, batch: int) -> ndarray:
        """One draw, because the actor's loss takes the exact expectation."""
        return rng.random((updates, 1, batch, 1), np.float32)

    def sample(
        self, outputs: "Tensor", noise: "Tensor", masks: "Tensor"
    ) -> tuple["Tensor", "Tensor"]:
        import torch

        log_probs = masked_log_probs(outputs, masks)
        cumulative = log_probs.double().exp().cumsum(-1)
        joint = (cumulative <= noise[0] * cumulative[:, -1:]).sum(-1, keepdim=True)
        parts = [joint // math.prod(self.sizes[i + 1 :]) % n for i, n in enumerate(self.sizes)]
        return torch.cat(parts, dim=1), log_probs.gather(1, joint)[:, 0]

    def atoms(self, critics: Critics, inputs: "Tensor", actions: "Tensor") -> "Tensor":
        each = critics(inputs).unflatten(2, (self.outputs, -1))
        return each.take_along_dim(self.joint(actions).long()[None, :, None, None], dim=2)[:, :, 0]

    def estimate(
        self,
        critics: Critics,
        value: Valuation,
        inputs: "Tensor",
        outputs: "Tensor",
        noise: "Tensor",
        masks: "Tensor",
    ) -> ActorEstimates:
        import torch

        log_probs = masked_log_probs(outputs, masks)
        with torch.no_grad():
            values = value(critics(inputs).unflatten(2, (self.outputs, -1)))
        chances = log_probs.exp()
        share = self.entropy_share(masks)
        log_prob = (chances * log_probs).sum(1)
        expected = (chances * values).sum(1)
        return ActorEstimates(log_prob, expected, share, values)

    def entropy_share(self, masks: "Tensor") -> "Tensor":
        """A row that allows fewer actions can have less entropy, and so is asked for less."""
        return masks.sum(1).log() / math.log(self.outputs)

    def cloning_error(self, outputs: "Tensor", actions: "Tensor", masks: "Tensor") -> "Tensor":
        """The cross-entropy."""
        taken = self.joint(actions).long()[:, None]
        return -masked_log_probs(outputs, masks).gather(1, taken)[:, 0]

    def export(self, ops: "OnnxOps", outputs: "Value", mask: "Value | None") -> "Value":
        actions = np.stack(np.unravel_index(np.arange(self.outputs), self.sizes), axis=1)
        if mask:
            for flags in (actions + np.cumsum(self.sizes) - self.sizes).T:
                outputs = ops.node("Where", ops.gather(mask, flags), outputs, np.float32(-np.inf))
        return ops.node("Gather", actions, ops.node("ArgMax", outputs, axis=1, keepdims=0))


def masked_log_probs(logits: "Tensor", masks: "Tensor") -> "Tensor":
    """log π of each action. A masked one gets a probability of exactly 0, with a finite log."""
    return logits.masked_fill(masks == 0, -1e9).log_softmax(-1)
