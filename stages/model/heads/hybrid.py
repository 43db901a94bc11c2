"""Amounts and a choice together, each with a temperature of its own (arXiv 1912.11077)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy import ndarray

from . import ActionHead, ActorTerms, Critics, Decisions, Mode, Valuation
from .categorical import Categorical, masked_log_probs
from .gaussian import Gaussian, squashed_gaussian

if TYPE_CHECKING:
    from torch import Tensor

    from ..ops.onnx_ops import OnnxOps, Value


@dataclass(frozen=True)
class Hybrid(ActionHead):
    """Critics read the amounts, and give quantiles for each choice. Rows have the amounts first."""

    amounts: Gaussian
    choice: Categorical
    temperatures: ClassVar[int] = 2

    @property
    def outputs(self) -> int:
        return self.amounts.outputs + self.choice.outputs

    @property
    def width(self) -> int:
        return self.amounts.width + self.choice.width

    @property
    def mask_size(self) -> int:
        return self.choice.mask_size

    @property
    def noise_size(self) -> int:
        return self.amounts.noise_size + self.choice.noise_size

    def critic_size(self, features: int, quantiles: int) -> tuple[int, int]:
        return self.choice.critic_size(features + self.amounts.size, quantiles)

    def target_entropy(self, per_dimension: float, fraction: float) -> tuple[float, ...]:
        return tuple(x.target_entropy(per_dimension, fraction) for x in (self.amounts, self.choice))

    def draw(self, mode: Mode, rng: np.random.Generator, rows: int = 1) -> ndarray:
        return np.hstack([self.amounts.draw(mode, rng, rows), self.choice.draw(mode, rng, rows)])

    def decide(self, mode: Mode, outputs: ndarray, noise: ndarray, masks: ndarray) -> Decisions:
        (gaussian, logits), (normal, uniform) = self._outputs(outputs), self._parts(noise)
        amounts = self.amounts.decide(mode, gaussian, normal, masks)
        choice = self.choice.decide(mode, logits, uniform, masks)
        actions = np.hstack([amounts.actions, choice.actions.astype(np.float32)], dtype=np.float32)
        return Decisions(actions, amounts.log_probs + choice.log_probs)

    def stored_action(self, row: ndarray) -> ndarray:
        return row

    def values(self, critics: Critics, inputs: ndarray, actions: ndarray) -> ndarray:
        amounts, indices = self._parts(actions)
        return self.choice.values(critics, np.hstack([inputs, amounts]), indices.astype(np.int64))

    def training_noise(self, rng: np.random.Generator, updates: int, batch: int) -> ndarray:
        normal = self.amounts.training_noise(rng, updates, batch)
        return np.concatenate([normal, rng.random((updates, 2, batch, 1), np.float32)], axis=-1)

    def sample(
        self, outputs: "Tensor", noise: "Tensor", masks: "Tensor"
    ) -> tuple["Tensor", "Tensor"]:
        import torch

        (gaussian, logits), (normal, uniform) = self._outputs(outputs), self._parts(noise)
        amounts, first = self.amounts.sample(gaussian, normal, masks)
        indices, second = self.choice.sample(logits, uniform, masks)
        return torch.cat([amounts, indices], dim=1), torch.stack([first, second], dim=1)

    def atoms(self, critics: Critics, inputs: "Tensor", actions: "Tensor") -> "Tensor":
        import torch

        amounts, indices = self._parts(actions)
        return self.choice.atoms(critics, torch.cat([inputs, amounts], dim=1), indices)

    def actor_terms(
        self,
        critics: Critics,
        value: Valuation,
        inputs: "Tensor",
        outputs: "Tensor",
        noise: "Tensor",
        masks: "Tensor",
    ) -> ActorTerms:
        """Sampled amounts, and the exact expectation over the choices."""
        import torch

        gaussian, logits = self._outputs(outputs)
        amounts, log_prob = squashed_gaussian(gaussian, self._parts(noise)[0][1])
        atoms = self.amounts.atoms(critics, inputs, amounts).unflatten(2, (self.choice.outputs, -1))
        log_probs, values = masked_log_probs(logits, masks), value(atoms)
        chances, share = log_probs.exp(), self.choice.entropy_share(masks)
        return ActorTerms(
            torch.stack([log_prob, (chances * log_probs).sum(1)], dim=1),
            (chances * values).sum(1),
            torch.stack([torch.ones_like(share), share], dim=1),
            (log_probs, values),
        )

    def imitation_error(self, outputs: "Tensor", actions: "Tensor", masks: "Tensor") -> "Tensor":
        (gaussian, logits), (amounts, indices) = self._outputs(outputs), self._parts(actions)
        first = self.amounts.imitation_error(gaussian, amounts, masks)
        return first + self.choice.imitation_error(logits, indices, masks)

    def export(self, ops: "OnnxOps", outputs: "Value", mask: "Value | None") -> "Value":
        logits = ops.columns(outputs, self.amounts.outputs, self.outputs)
        indices = ops.float32(self.choice.export(ops, logits, mask))
        return ops.concat([self.amounts.export(ops, outputs, mask), indices])

    def _outputs(self, outputs: Any) -> tuple[Any, Any]:
        return outputs[..., : self.amounts.outputs], outputs[..., self.amounts.outputs :]

    def _parts(self, actions_or_noise: Any) -> tuple[Any, Any]:
        size = self.amounts.size
        return actions_or_noise[..., :size], actions_or_noise[..., size:]
