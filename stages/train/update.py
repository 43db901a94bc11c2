"""One TQC update, in plain autograd. It defines what every backend computes."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..model.heads import ActorTerms
from ..model.value_scale import value_scale
from . import losses
from .learner import Rates
from .training_state import TrainingState
from .transitions import Histories, Transitions


class Minibatch(NamedTuple):
    """The transitions of one update, and what is derived from them only once."""

    rows: Transitions[Tensor]
    noise: Tensor
    histories: Histories[Tensor] | None
    features: tuple[Tensor, Tensor]
    """Of `obs` and of `n_step_obs`."""
    actor_inputs: tuple[Tensor, Tensor]


def update(
    state: TrainingState,
    rows: Transitions[Tensor],
    noise: Tensor,
    rates: Rates,
    with_actor: bool = True,
    histories: Histories[Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns the `STATISTICS`, which without the actor are zero, and each row's critic loss."""
    with torch.no_grad():
        later = state.observe(rows.n_step_obs)
    now, histories = state.observe(rows.obs), histories and state.observe_histories(histories)
    # Only the critics' loss trains an encoder.
    fixed = histories and histories._replace(features=histories.features.detach())
    actor_inputs = state.actor.inputs(now.detach(), later, fixed)
    batch = Minibatch(rows, noise, histories, (now, later), actor_inputs)
    alpha = state.log_alpha.detach().exp().squeeze()

    critic_loss, row_losses = update_critics(state, batch, alpha, rates.critics)
    others = [torch.zeros_like(critic_loss)] * 5
    if with_actor:
        actor_loss, terms, error = update_actor(state, batch, alpha, rates.actor)
        update_temperature(state, terms, rates.temperature)
        others = [
            actor_loss,
            alpha.mean(),
            -terms.log_prob.mean(0).sum(),
            terms.value.mean(),
            error,
        ]
    update_targets(state)

    state.tensors["updates"] += 1
    return torch.stack([critic_loss, *others]).detach(), row_losses.detach()


def update_critics(
    state: TrainingState, batch: Minibatch, alpha: Tensor, rate: float
) -> tuple[Tensor, Tensor]:
    """Move every critic's quantiles towards the lowest of the target critics' pooled atoms."""
    rows, head, settings = batch.rows, state.head, state.settings
    with torch.no_grad():
        outputs = state.actor(batch.actor_inputs[1])
        actions, log_prob = head.sample(outputs, batch.noise, rows.n_step_action_mask)
        _, inputs = state.targets.inputs(*batch.features, batch.histories)
        kept = losses.truncate(head.atoms(state.targets, inputs, actions), settings.drop_per_critic)
        rewards = value_scale(state.tensors).rewards(rows.n_step_return, rows.n_step_discount)
        discounts = rows.n_step_discount.float()
        wanted = losses.target_atoms(kept, log_prob, rewards.float(), discounts, alpha)

    inputs, _ = state.critics.inputs(*batch.features, batch.histories)
    atoms = head.atoms(state.critics, inputs, rows.policy_actions)
    row_losses = losses.quantile_huber(atoms, wanted, settings.huber_threshold)
    loss = (rows.weights * row_losses).mean()
    state.critic_optimizer.descend(loss, rate, settings.grad_clip)
    return loss, row_losses


def update_actor(
    state: TrainingState, batch: Minibatch, alpha: Tensor, rate: float
) -> tuple[Tensor, ActorTerms, Tensor]:
    """Move the actor towards the actions that the critics value, and towards more entropy.

    With imitation it also moves towards the replay's actions (TD3+BC, arXiv 2106.06860).
    """
    with torch.no_grad():
        inputs = state.critics.inputs(*batch.features, batch.histories)[0].detach()
    outputs, masks = state.actor(batch.actor_inputs[0]), batch.rows.action_mask
    value = losses.lowest_value if state.settings.lowest_critic else losses.mean_value
    terms = state.head.actor_terms(state.critics, value, inputs, outputs, batch.noise, masks)
    loss = total = losses.actor_loss(terms.value, terms.log_prob, alpha)
    if terms.choices and (weight := state.settings.boltzmann_weight):
        choice_alpha = alpha.flatten()[-1]
        total = loss + weight * losses.boltzmann_loss(*terms.choices, masks, choice_alpha)
    error = torch.zeros_like(loss)
    if share := state.settings.imitation:
        error = state.head.imitation_error(outputs, batch.rows.policy_actions, masks).mean()
        total = (1 - share) * total + share * error
    state.actor_optimizer.descend(total, rate, state.settings.grad_clip)
    return loss, terms, error


def update_temperature(state: TrainingState, terms: ActorTerms, rate: float) -> None:
    """Steer the actor's entropy to its target."""
    wanted = state.target_entropy * terms.entropy_share
    loss = losses.temperature_loss(state.log_alpha, terms.log_prob, wanted)
    state.temperature_optimizer.descend(loss, rate)


def update_targets(state: TrainingState) -> None:
    """Move the target critics a share τ of the way to the critics."""
    with torch.no_grad():
        for name, target in state.targets.tensors.items():
            target.lerp_(state.critics.tensors[name], state.settings.tau)
