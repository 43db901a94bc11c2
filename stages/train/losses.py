"""The losses of TQC (Kuznetsov et al., 2020, arXiv 2005.04269), for N critics of M atoms."""

import torch
from torch import Tensor


def truncate(atoms: Tensor, drop_per_critic: int) -> Tensor:
    """The lowest N·(M−d) of all the critics' atoms together: [N, batch, M] -> [batch, kept]."""
    n, batch, m = atoms.shape
    if not 0 <= drop_per_critic < m:
        raise ValueError(f"cannot drop {drop_per_critic} of each critic's {m} quantiles")
    mixture = atoms.permute(1, 0, 2).reshape(batch, n * m)
    return mixture.sort(dim=1).values[:, : n * (m - drop_per_critic)]


def target_atoms(
    kept: Tensor, log_prob: Tensor, rewards: Tensor, discounts: Tensor, alpha: Tensor
) -> Tensor:
    """y = R + γᵏ·(1 − terminated)·(z − α·log π), with the middle factor given as `discounts`."""
    return rewards[:, None] + discounts[:, None] * (kept - alpha * log_prob[:, None])


def critic_loss(atoms: Tensor, targets: Tensor) -> Tensor:
    """The quantile Huber loss of atoms [N, batch, M] against targets [batch, kept]."""
    m = atoms.shape[-1]
    fractions = (torch.arange(m, device=atoms.device) + 0.5) / m
    error = targets[None, :, None, :] - atoms[..., None]
    huber = torch.where(error.abs() <= 1, 0.5 * error.square(), error.abs() - 0.5)
    return ((fractions[:, None] - (error < 0).float()).abs() * huber).mean()


def actor_loss(atoms: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """α·log π minus the mean of every atom: the actor sees the critics untruncated."""
    return (alpha * log_prob).mean() - atoms.mean()


def temperature_loss(log_alpha: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """Raises α while the policy's entropy is below the target, and lowers it above."""
    return -(log_alpha * (log_prob.detach() + target_entropy)).mean()
