"""The TQC update in plain autograd, on any device. It defines what the tuned update computes."""

import numpy as np
import torch
from torch import Tensor

from ..batches.sample_batch import SampleBatch
from ..policy.networks import mlp, squashed_gaussian
from ..policy.weights import Tensors
from . import losses
from .learner import ADAM_BETAS, ADAM_EPSILON, Encode, Hyperparameters, Statistics, Transitions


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
        self.state = {name: torch.tensor(value, device=device) for name, value in state.items()}
        self.actor_optimizer = self._adam("actor.", settings.actor_lr)
        self.critic_optimizer = self._adam("critics.", settings.critic_lr)
        self.alpha_optimizer = self._adam("log_alpha", settings.alpha_lr)

    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        columns = Transitions.read(batch, self.encode)
        noise = self.rng.standard_normal((2, *columns.actions.shape), np.float32)
        statistics = self.update(*(torch.tensor(x, device=self.device) for x in (*columns, noise)))
        return dict(zip(statistics, torch.stack([*statistics.values()]).tolist(), strict=True))

    def update(
        self,
        obs: Tensor,
        actions: Tensor,
        rewards: Tensor,
        discounts: Tensor,
        new_obs: Tensor,
        noise: Tensor,
    ) -> dict[str, Tensor]:
        """One step for the critics, the actor and the temperature. `noise` is [2, batch, A]."""
        state, settings = self.state, self.settings
        alpha = state["log_alpha"].detach().exp().squeeze()

        with torch.no_grad():
            new_actions, new_log_prob = squashed_gaussian(mlp(state, "actor", new_obs), noise[0])
            new_atoms = mlp(state, "targets", torch.cat([new_obs, new_actions], dim=1))
            kept = losses.truncate(new_atoms, settings.drop_per_critic)
            targets = losses.target_atoms(kept, new_log_prob, rewards, discounts, alpha)

        atoms = mlp(state, "critics", torch.cat([obs, actions], dim=1))
        critic_loss = losses.critic_loss(atoms, targets)
        _descend(self.critic_optimizer, critic_loss, settings.grad_clip)

        own_actions, log_prob = squashed_gaussian(mlp(state, "actor", obs), noise[1])
        own_atoms = mlp(state, "critics", torch.cat([obs, own_actions], dim=1))
        actor_loss = losses.actor_loss(own_atoms, log_prob, alpha)
        _descend(self.actor_optimizer, actor_loss, settings.grad_clip)

        alpha_loss = losses.temperature_loss(state["log_alpha"], log_prob, settings.target_entropy)
        _descend(self.alpha_optimizer, alpha_loss, None)

        with torch.no_grad():
            for name, target in state.items():
                if name.startswith("targets."):
                    target.lerp_(state[name.replace("targets", "critics")], settings.tau)
            state["updates"] += 1
            return {
                "critic_loss": critic_loss.detach(),
                "actor_loss": actor_loss.detach(),
                "alpha": alpha,
                "entropy": -log_prob.mean(),
                "q": own_atoms.mean(),
            }

    def tensors(self) -> Tensors:
        return {name: value.detach().cpu().numpy().copy() for name, value in self.state.items()}

    def _adam(self, prefix: str, rate: float) -> torch.optim.Adam:
        """An optimiser whose moments are our own named tensors, so `state` is all the state."""
        names = sorted(name for name in self.state if name.startswith(prefix))
        trained = [self.state[name].requires_grad_() for name in names]
        optimizer = torch.optim.Adam(trained, rate, ADAM_BETAS, ADAM_EPSILON)
        for name in names:
            optimizer.state[self.state[name]] = {
                "step": torch.tensor(float(self.state["updates"]), dtype=torch.float64),
                "exp_avg": self.state[f"adam.m.{name}"],
                "exp_avg_sq": self.state[f"adam.v.{name}"],
            }
        return optimizer


def _descend(optimizer: torch.optim.Adam, loss: Tensor, clip: float | None) -> None:
    """One step on the optimiser's own tensors. No gradient reaches any others."""
    trained = optimizer.param_groups[0]["params"]
    optimizer.zero_grad()
    loss.backward(inputs=trained)
    if clip is not None:
        torch.nn.utils.clip_grad_norm_(trained, clip)
    optimizer.step()
