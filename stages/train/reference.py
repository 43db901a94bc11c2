"""The TQC update in plain autograd, on any device. It defines what the tuned update computes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..batches.sample_batch import SampleBatch
from ..policy.networks import mlp, remember
from ..policy.weights import Tensors, memory
from . import losses
from .heads import Categorical, Continuous
from .learner import (
    ADAM_BETAS,
    ADAM_EPSILON,
    STATISTICS,
    Encode,
    Histories,
    Hyperparameters,
    Statistics,
    Transitions,
    draw_noise,
    read_histories,
    read_transitions,
)


class ReferenceLearner:
    def __init__(
        self,
        state: Tensors,
        settings: Hyperparameters,
        encode: Encode,
        rng: np.random.Generator,
        device: str = "cpu",
    ) -> None:
        self.settings, self.encode, self.rng, self.device = settings, encode, rng, device
        if device != "cpu":
            torch.set_float32_matmul_precision("high" if settings.tf32 else "highest")
        self.state = {name: torch.tensor(value, device=device) for name, value in state.items()}
        self.head = Categorical(settings.choices) if settings.choices else Continuous()
        self.actor_optimizer = self._adam("actor.", settings.actor_lr)
        self.critic_optimizer = self._adam("critics.", settings.critic_lr)
        self.alpha_optimizer = self._adam("log_alpha", settings.alpha_lr)
        self.share_gradients: Callable[[list[Tensor]], None] = lambda gradients: None
        """A data-parallel rank averages them with the others' here."""

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        data = read_transitions(batch, self.encode, self.settings.choices)
        noise = draw_noise(self.rng, self.settings.choices, 1, 2, *data.actions.shape)[0]
        histories = None
        if memory(self.state, "actor"):
            histories = Histories(*self.move(read_histories(batch, data, self.encode)))
        statistics = self.update(Transitions(*self.move(data)), self.move([noise])[0], histories)
        return dict(zip(STATISTICS, statistics.tolist(), strict=True))

    def update(
        self, data: Transitions[Tensor], noise: Tensor, histories: Histories[Tensor] | None = None
    ) -> Tensor:
        """One step for the critics, the actor and the temperature. Returns the STATISTICS."""
        state, settings, head = self.state, self.settings, self.head
        alpha = state["log_alpha"].detach().exp().squeeze()

        def seen_by(network: str) -> tuple[Tensor, Tensor]:
            """`obs` and `new_obs`, followed by what the network remembers at each."""
            if histories is None:
                return data.obs, data.new_obs
            inputs, times, sequences = histories
            recalled = remember(state, network, inputs)
            before, after = recalled[times, sequences], recalled[times + 1, sequences]
            return torch.cat([data.obs, before], dim=1), torch.cat([data.new_obs, after], dim=1)

        actor_obs, actor_new_obs = seen_by("actor")
        with torch.no_grad():
            new_actions, new_log_prob = head.sample(
                mlp(state, "actor", actor_new_obs), noise, data.new_masks
            )
            new_atoms = head.atoms(state, "targets", seen_by("targets")[1], new_actions)
            kept = losses.truncate(new_atoms, settings.drop_per_critic)
            targets = losses.target_atoms(kept, new_log_prob, data.rewards, data.discounts, alpha)

        atoms = head.atoms(state, "critics", seen_by("critics")[0], data.actions)
        row_losses = losses.quantile_huber(atoms, targets)
        critic_loss, self._row_losses = (data.weights * row_losses).mean(), row_losses.detach()
        self._descend(self.critic_optimizer, critic_loss, settings.grad_clip)

        with torch.no_grad():
            critic_obs = seen_by("critics")[0]
        own = head.own(state, mlp(state, "actor", actor_obs), critic_obs, noise, data.masks)
        actor_loss = losses.actor_loss(own.value, own.log_prob, alpha)
        self._descend(self.actor_optimizer, actor_loss, settings.grad_clip)

        wanted = settings.target_entropy * own.freedom
        alpha_loss = losses.temperature_loss(state["log_alpha"], own.log_prob, wanted)
        self._descend(self.alpha_optimizer, alpha_loss, None)

        with torch.no_grad():
            for name, target in state.items():
                if name.startswith("targets."):
                    target.lerp_(state[name.replace("targets", "critics")], settings.tau)
            state["updates"] += 1
            return torch.stack(
                [critic_loss, actor_loss, alpha, -own.log_prob.mean(), own.value.mean()]
            )

    def row_losses(self) -> np.ndarray:
        return self._row_losses.cpu().numpy()

    def tensors(self) -> Tensors:
        return {name: value.detach().cpu().numpy().copy() for name, value in self.state.items()}

    def move(self, arrays: Iterable[np.ndarray]) -> list[Any]:
        return [torch.tensor(array, device=self.device) for array in arrays]

    def _adam(self, prefix: str, rate: float) -> torch.optim.Adam:
        """An optimiser whose moments are our own named tensors, so `state` is all the state."""
        names = sorted(name for name in self.state if name.startswith(prefix))
        trained = [self.state[name].requires_grad_() for name in names]
        gpu = self.device != "cpu"
        optimizer = torch.optim.Adam(
            trained, rate, ADAM_BETAS, ADAM_EPSILON, fused=True, capturable=gpu
        )
        for name in names:
            optimizer.state[self.state[name]] = {
                "step": self.state["updates"][0].float(),
                "exp_avg": self.state[f"adam.m.{name}"],
                "exp_avg_sq": self.state[f"adam.v.{name}"],
            }
        return optimizer

    def _descend(self, optimizer: torch.optim.Adam, loss: Tensor, clip: float | None) -> None:
        """One step on the optimiser's own tensors. No gradient reaches any others."""
        trained = optimizer.param_groups[0]["params"]
        optimizer.zero_grad()
        loss.backward(inputs=trained)
        self.share_gradients([tensor.grad for tensor in trained])
        if clip is not None:
            torch.nn.utils.clip_grad_norm_(trained, clip)
        optimizer.step()
