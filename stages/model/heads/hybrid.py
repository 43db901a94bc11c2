"""Continuous and discrete actions together, each with its own temperature (arXiv 1912.11077)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy import ndarray

from . import ActionHead, ActorEstimates, Critics, Decisions, Mode, Valuation
from .categorical import Categorical, masked_log_probs
from .gaussian import Gaussian, squashed_gaussian

if TYPE_CHECKING:
    from torch import Tensor

    from ..ops.onnx_ops import OnnxOps, Value


@dataclass(frozen=True)
class Hybrid(ActionHead):
    """Critics read the continuous part, which comes first, and value each discrete action."""

    continuous: Gaussian
    discrete: Categorical
    temperatures: ClassVar[int] = 2

    @property
    def outputs(self) -> int:
        return self.continuous.outputs + self.discrete.outputs

    @property
    def width(self) -> int:
        return self.continuous.width + self.discrete.width

    @property
    def mask_size(self) -> int:
        return self.discrete.mask_size

    @property
    def noise_size(self) -> int:
        return self.continuous.noise_size + self.discrete.noise_size

    def critic_size(self, features: int, quantiles: int) -> tuple[int, int]:
        return self.discrete.critic_size(features + self.continuous.size, quantiles)

    def target_entropy(self, per_dimension: float, fraction: float) -> tuple[float, ...]:
        return tuple(
            x.target_entropy(per_dimension, fraction) for x in (self.continuous, self.discrete)
        )

    def draw(self, mode: Mode, rng: np.random.Generator, rows: int = 1) -> ndarray:
        return np.hstack(
            [self.continuous.draw(mode, rng, rows), self.discrete.draw(mode, rng, rows)]
        )

    def draws(self, mode: Mode, rng: np.random.Generator) -> Iterator[ndarray]:
        while True:  # the two parts take turns with the generator
            yield self.draw(mode, rng)[0]

    def decide(self, mode: Mode, outputs: ndarray, noise: ndarray, masks: ndarray) -> Decisions:
        gaussian, logits = self._outputs(outputs)
        normal, uniform = self._parts(noise)
        continuous = self.continuous.decide(mode, gaussian, normal, masks)
        discrete = self.discrete.decide(mode, logits, uniform, masks)
        actions = np.hstack(
            [continuous.actions, discrete.actions.astype(np.float32)], dtype=np.float32
        )
        return Decisions(actions, continuous.log_probs + discrete.log_probs)

    def stored_action(self, row: ndarray) -> ndarray:
        return row

    def values(self, critics: Critics, inputs: ndarray, actions: ndarray) -> ndarray:
        continuous, indices = self._parts(actions)
        return self.discrete.values(
            critics, np.hstack([inputs, continuous]), indices.astype(np.int64)
        )

    def training_noise(self, rng: np.random.Generator, updates: int, batch: int) -> ndarray:
        noise = np.empty((updates, 2, batch, self.noise_size), np.float32)
        for each in noise:  # in turn, so that it does not matter how many are drawn together
            each[..., :-1] = self.continuous.training_noise(rng, 1, batch)[0]
            each[..., -1:] = self.discrete.training_noise(rng, 1, batch)[0]
        return noise

    def sample(
        self, outputs: "Tensor", noise: "Tensor", masks: "Tensor"
    ) -> tuple["Tensor", "Tensor"]:
        import torch

        gaussian, logits = self._outputs(outputs)
        normal, uniform = self._parts(noise)
        continuous, first = self.continuous.sample(gaussian, normal, masks)
        indices, second = self.discrete.sample(logits, uniform, masks)
        return torch.cat([continuous, indices], dim=1), torch.stack([first, second], dim=1)

    def atoms(self, critics: Critics, inputs: "Tensor", actions: "Tensor") -> "Tensor":
        import torch

        continuous, indices = self._parts(actions)
        return self.discrete.atoms(critics, torch.cat([inputs, continuous], dim=1), indices)

    def estimate(
        self,
        critics: Critics,
        value: Valuation,
        inputs: "Tensor",
        outputs: "Tensor",
        noise: "Tensor",
        masks: "Tensor",
    ) -> ActorEstimates:
        """A sample of the continuous part, and the exact expectation over the discrete one."""
        import torch

        gaussian, logits = self._outputs(outputs)
        continuous, log_prob = squashed_gaussian(gaussian, self._parts(noise)[0][1])
        atoms = self.continuous.atoms(critics, inputs, continuous).unflatten(
            2, (self.discrete.outputs, -1)
        )
        log_probs = masked_log_probs(logits, masks)
        values = value(atoms)
        chances = log_probs.exp()
        share = self.discrete.entropy_share(masks)
        return ActorEstimates(
            torch.stack([log_prob, (chances * log_probs).sum(1)], dim=1),
            (chances * values).sum(1),
            torch.stack([torch.ones_like(share), share], dim=1),
            values,
        )

    def cloning_error(self, outputs: "Tensor", actions: "Tensor", masks: "Tensor") -> "Tensor":
        gaussian, logits = self._outputs(outputs)
        continuous, indices = self._parts(actions)
        first = self.continuous.cloning_error(gaussian, continuous, masks)
        return first + self.discrete.cloning_error(logits, indices, masks)

    def export(self, ops: "OnnxOps", outputs: "Value", mask: "Value | None") -> "Value":
        logits = ops.columns(outputs, self.continuous.outputs, self.outputs)
        indices = ops.float32(self.discrete.export(ops, logits, mask))
        return ops.concat([self.continuous.export(ops, outputs, mask), indices])

    def _outputs(self, outputs: Any) -> tuple[Any, Any]:
        return outputs[..., : self.continuous.outputs], outputs[..., self.continuous.outputs :]

    def _parts(self, actions_or_noise: Any) -> tuple[Any, Any]:
        size = self.continuous.size
        return actions_or_noise[..., :size], actions_or_noise[..., size:]
