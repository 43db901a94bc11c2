"""The losses of TQC (Kuznetsov et al., 2020, arXiv 2005.04269), for N critics of M atoms."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss


def truncate(atoms: Tensor, drop_per_critic: int) -> Tensor:
    """The lowest N·(M−d) of all the critics' atoms together: [N, batch, M] -> [batch, kept]."""
    n, batch, m = atoms.shape
    if not 0 <= drop_per_critic < m:
        raise ValueError(f"cannot drop {drop_per_critic} of each critic's {m} quantiles")
    mixture = atoms.permute(1, 0, 2).reshape(batch, n * m)
    return mixture.sort(dim=1).values[:, : n * (m - drop_per_critic)]


def entropy_cost(log_prob: Tensor, alpha: Tensor) -> Tensor:
    """Σ α·log π: [batch] or [batch, temperatures], [temperatures] -> [batch]."""
    return (log_prob.reshape(len(log_prob), -1) * alpha).sum(1)


def target_atoms(
    kept: Tensor, log_prob: Tensor, rewards: Tensor, discounts: Tensor, alpha: Tensor
) -> Tensor:
    """y = R + γᵏ·(1 − terminated)·(z − α·log π), with the middle factor given as `discounts`."""
    return rewards[:, None] + discounts[:, None] * (kept - entropy_cost(log_prob, alpha)[:, None])


def quantile_huber(atoms: Tensor, targets: Tensor, threshold: float = 1.0) -> Tensor:
    """The critics' loss on each row: atoms [N, batch, M], targets [batch, kept] -> [batch]."""
    m = atoms.shape[-1]
    fractions = (torch.arange(m, device=atoms.device) + 0.5) / m
    predicted, wanted = torch.broadcast_tensors(atoms[..., None], targets[None, :, None, :])
    with torch.no_grad():  # |τ − 1[u < 0]|, where u = wanted − predicted
        weights = (wanted < predicted).float().sub_(fractions[:, None]).abs_()
    huber = huber_loss(predicted, wanted, reduction="none", delta=threshold)
    return (weights * huber).mean((0, 2, 3)) / threshold


def mean_value(atoms: Tensor) -> Tensor:
    """The mean of all the atoms, untruncated: [N, …, M] -> […]."""
    return atoms.mean((0, -1))


def lowest_value(atoms: Tensor) -> Tensor:
    """The mean of the atoms of whichever critic has the lowest: [N, …, M] -> […]."""
    return atoms.mean(-1).min(0).values


def actor_loss(value: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """α·log π minus the critics' value of the actor's present actions."""
    return (entropy_cost(log_prob, alpha) - value).mean()


def temperature_loss(log_alpha: Tensor, log_prob: Tensor, target_entropy: Tensor | float) -> Tensor:
    """Raises α while the policy's entropy is below the target, and lowers it above."""
    return -(log_alpha * (log_prob.detach() + target_entropy)).mean()
