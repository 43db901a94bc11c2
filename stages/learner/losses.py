"""The losses of TQC (Kuznetsov et al., 2020, arXiv 2005.04269), for N critics of M atoms."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss


def pool(atoms: Tensor) -> Tensor:
    """All the critics' atoms together, lowest first: [N, batch, M] -> [batch, N·M]."""
    return atoms.permute(1, 0, 2).flatten(1).sort(dim=1).values


def truncation(critics: int, quantiles: int, drop_per_critic: int) -> Tensor:
    """Weights for the pooled atoms that keep the lowest N·(M−d), and have a mean of 1.

    Unlike a slice, they can change under a CUDA graph.
    """
    if not 0 <= drop_per_critic < quantiles:
        raise ValueError(f"cannot drop {drop_per_critic} of each critic's {quantiles} quantiles")
    kept = torch.arange(critics * quantiles) < critics * (quantiles - drop_per_critic)
    return kept / kept.float().mean()


def entropy_cost(log_prob: Tensor, alpha: Tensor) -> Tensor:
    """Σ α·log π: [batch] or [batch, temperatures], [temperatures] -> [batch]."""
    return (log_prob.reshape(len(log_prob), -1) * alpha).sum(1)


def target_atoms(
    atoms: Tensor, log_prob: Tensor, rewards: Tensor, discounts: Tensor, alpha: Tensor
) -> Tensor:
    """y = R + γᵏ·(1 − terminated)·(z − α·log π), with the middle factor given as `discounts`."""
    return rewards[:, None] + discounts[:, None] * (atoms - entropy_cost(log_prob, alpha)[:, None])


def quantile_huber(
    atoms: Tensor, targets: Tensor, threshold: float = 1.0, kept: Tensor | float = 1.0
) -> Tensor:
    """The loss on each row: atoms [N, batch, M], targets [batch, T], kept [T] -> [batch]."""
    m = atoms.shape[-1]
    fractions = (torch.arange(m, device=atoms.device) + 0.5) / m
    predicted, wanted = torch.broadcast_tensors(atoms[..., None], targets[None, :, None, :])
    with torch.no_grad():  # |τ − 1[u < 0]|, where u = wanted − predicted
        weights = (wanted < predicted).float().sub_(fractions[:, None]).abs_().mul_(kept)
    huber = huber_loss(predicted, wanted, reduction="none", delta=threshold)
    return (weights * huber).mean((0, 2, 3)) / threshold


def value(atoms: Tensor, lowest: Tensor | float) -> Tensor:
    """The mean of all the atoms, or with `lowest` at 1 the lowest critic's: [N, …, M] -> […]."""
    means = atoms.mean(-1)
    return torch.lerp(means.mean(0), means.min(0).values, lowest)


def actor_loss(value: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """α·log π minus the critics' value of the actor's present actions."""
    return (entropy_cost(log_prob, alpha) - value).mean()


def temperature_loss(log_alpha: Tensor, log_prob: Tensor, target_entropy: Tensor | float) -> Tensor:
    """Raises α while the policy's entropy is below the target, and lowers it above."""
    return -(log_alpha * (log_prob.detach() + target_entropy)).mean()
