"""One TQC update, in plain autograd. It defines what every backend computes."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..model.value_scale import value_scale
from . import losses
from .terms import ActorPass, add_terms
from .training_state import NowAndLater, TrainingState
from .transitions import Histories, Transitions


class Minibatch(NamedTuple):
    """The transitions of one update, and what is derived from them only once."""

    rows: Transitions[Tensor]
    noise: Tensor
    histories: Histories[Tensor] | None
    features: NowAndLater
    actor_inputs: NowAndLater
    later_outputs: Tensor
    """The actor's, at `n_step_obs`."""
    alpha: Tensor


def update(
    state: TrainingState,
    rows: Transitions[Tensor],
    noise: Tensor,
    with_actor: bool = True,
    histories: Histories[Tensor] | None = None,
) -> tuple[dict[str, Tensor], Tensor]:
    """Returns statistics by name, and each row's critic loss."""
    batch = prepare(state, rows, noise, histories)
    critic_loss, row_losses = update_critics(state, batch)
    statistics = {"critic_loss": critic_loss}
    if with_actor:
        statistics |= update_actor(state, batch)
    state.update_averages()
    state.tensors["updates"] += 1
    return {name: x.detach() for name, x in statistics.items()}, row_losses.detach()


def prepare(
    state: TrainingState,
    rows: Transitions[Tensor],
    noise: Tensor,
    histories: Histories[Tensor] | None,
) -> Minibatch:
    actor = state.networks["actor"]
    with torch.no_grad():
        later = state.observe(rows.n_step_obs)
    features = NowAndLater(state.observe(rows.obs), later)
    histories = histories and state.observe_histories(histories)

    # Only the critics' loss trains an encoder.
    fixed = histories and histories._replace(features=histories.features.detach())
    actor_inputs = actor.inputs(NowAndLater(features.now.detach(), later), fixed)
    with torch.no_grad():
        later_outputs = actor(actor_inputs.later)
    alpha = state.log_alpha.detach().exp()
    return Minibatch(rows, noise, histories, features, actor_inputs, later_outputs, alpha)


def update_critics(state: TrainingState, batch: Minibatch) -> tuple[Tensor, Tensor]:
    """Move every critic's quantiles towards the lowest of the target critics' pooled atoms."""
    rows, head, settings = batch.rows, state.head, state.settings
    critics, targets = state.networks["critics"], state.networks["targets"]
    with torch.no_grad():
        actions, log_prob = head.sample(batch.later_outputs, batch.noise, rows.n_step_action_mask)
        inputs = targets.inputs(batch.features, batch.histories).later
        later_atoms = losses.pool(
            head.atoms(state.bounded(targets, rows.n_step_obs), inputs, actions)
        )
        rewards = value_scale(state.tensors).rewards(rows.n_step_return, rows.n_step_discount)
        discounts = rows.n_step_discount.float()
        wanted = losses.target_atoms(later_atoms, log_prob, rewards.float(), discounts, batch.alpha)

    inputs = critics.inputs(batch.features, batch.histories).now
    atoms = head.atoms(critics, inputs, rows.policy_actions)
    row_losses = losses.quantile_huber(atoms, wanted, settings.huber_threshold, state.kept_atoms)
    loss = (rows.weights * row_losses).mean()
    state.optimizers["critics"].descend(loss, settings.grad_clip)
    return loss, row_losses


def update_actor(state: TrainingState, batch: Minibatch) -> dict[str, Tensor]:
    """Move the actor towards the actions that the critics value, and towards more entropy.

    The temperature then steers that entropy to its target.
    """
    rows, head, settings = batch.rows, state.head, state.settings
    actor, critics = state.networks["actor"], state.networks["critics"]
    with torch.no_grad():
        inputs = critics.inputs(batch.features, batch.histories).now.detach()
    outputs = actor(batch.actor_inputs.now)
    value = partial(losses.value, lowest=state.lowest_critic)
    critics = state.bounded(critics, rows.obs)
    found = head.estimate(critics, value, inputs, outputs, batch.noise, rows.action_mask)
    loss = losses.actor_loss(found.value, found.log_prob, batch.alpha)

    values = None if found.discrete_values is None else found.discrete_values.detach()
    seen = ActorPass(rows, head, outputs, batch.later_outputs, batch.alpha, values)
    total, of_terms = add_terms(loss, state.terms, seen)
    state.optimizers["actor"].descend(total, settings.grad_clip)

    wanted = state.target_entropy * found.entropy_share
    temperature_loss = losses.temperature_loss(state.log_alpha, found.log_prob, wanted)
    state.optimizers["temperature"].descend(temperature_loss)
    return {
        "actor_loss": loss,
        "alpha": batch.alpha.mean(),
        "entropy": -found.log_prob.mean(0).sum(),
        "q": found.value.mean(),
    } | of_terms
