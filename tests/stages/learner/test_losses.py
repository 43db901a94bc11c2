import math
from functools import partial

import pytest
import torch
from torch import tensor

from tqcflow.stages.learner import losses
from tqcflow.stages.learner.terms import ActorPass
from tqcflow.stages.learner.terms.boltzmann import Boltzmann
from tqcflow.stages.learner.transitions import Transitions
from tqcflow.stages.model.heads.categorical import Categorical
from tqcflow.stages.model.heads.gaussian import Gaussian, squashed_gaussian

ATOMS = tensor([[[1.0, 2, 3]], [[4.0, 5, 6]]])


@pytest.mark.parametrize(("drop", "kept"), [(0, [1, 2, 3, 4, 5, 6]), (1, [1, 2, 3, 4])])
def test_the_highest_atoms_of_the_mixture_are_dropped(drop, kept):
    weights = losses.truncation(2, 3, drop)
    assert weights.mean() == 1
    for atoms in ATOMS, ATOMS.flip(0, 2):
        assert losses.pool(atoms)[:, weights > 0].tolist() == [kept]


def test_dropping_every_atom_is_refused():
    with pytest.raises(ValueError, match="cannot drop 3 of each critic's 3"):
        losses.truncation(2, 3, 3)


def test_log_prob_stays_finite_where_tanh_saturates():
    action, log_prob = squashed_gaussian(tensor([[10.0, 0.0]]), torch.zeros(1, 1))
    assert action.item() == 1
    assert log_prob.item() == pytest.approx(17.6948, abs=1e-4)


@pytest.mark.parametrize(("given", "used"), [(5.0, 2.0), (-30.0, -20.0)])
def test_log_std_is_clamped(given, used):
    _, log_prob = squashed_gaussian(tensor([[0.0, given]]), torch.zeros(1, 1))
    assert log_prob.item() == pytest.approx(-used - 0.5 * math.log(2 * math.pi))


def test_the_target_discounts_the_entropy_bonus_too():
    kept, log_prob = tensor([[10.0, 20.0]]), tensor([-2.0])
    targets = losses.target_atoms(kept, log_prob, tensor([1.0]), tensor([0.9]), tensor(0.5))
    assert targets[0].tolist() == pytest.approx([10.9, 19.9])


def test_quantile_huber_loss_by_hand():
    # Atom 0 (τ ¼): u = 0.5, 3 cost ¼·0.125 and ¼·2.5. Atom 2 (τ ¾): u = −1.5, 1 cost ¼·1, ¾·0.5.
    loss = losses.quantile_huber(tensor([[[0.0, 2.0]]]), tensor([[0.5, 3.0]]))
    assert loss.item() == pytest.approx((0.03125 + 0.625 + 0.25 + 0.375) / 4)


def test_the_actor_sees_every_atom():
    inputs, outputs, noise = torch.zeros(1, 1), torch.zeros(1, 2), torch.zeros(2, 1, 1)
    terms = Gaussian(1).estimate(
        lambda x: ATOMS, partial(losses.value, lowest=0.0), inputs, outputs, noise, None
    )
    assert losses.actor_loss(terms.value, tensor([2.0]), tensor(0.5)).item() == 1 - 3.5


def test_the_discrete_actor_takes_the_exact_expectation_over_allowed_actions():
    # Three actions worth 2, 6 and 100, with odds of 1 to 3 between the two that are allowed.
    atoms = tensor([[[1.0, 3, 5, 7, 100, 100]]])
    logits, masks = tensor([[0, math.log(3), 9]]), tensor([[1.0, 1, 0]])
    terms = Categorical((3,)).estimate(
        lambda x: atoms, partial(losses.value, lowest=0.0), torch.zeros(1, 1), logits, None, masks
    )
    assert [x.item() for x in terms[:3]] == pytest.approx([-0.562335, 5, 0.630930])


@pytest.mark.parametrize(("uniform", "action"), [(0, 1), (0.24, 1), (0.26, 2), (1 - 2**-24, 2)])
def test_the_target_never_samples_a_masked_action(uniform, action):
    logits, masks = tensor([[9, 0, math.log(3), 9]]), tensor([[0.0, 1, 1, 0]])
    actions, log_prob = Categorical((4,)).sample(logits, tensor([[[uniform]]]), masks)
    assert (actions.item(), log_prob.exp().item()) == (
        action,
        pytest.approx([0.25, 0.75][action - 1]),
    )


@pytest.mark.parametrize(("entropy", "gradient"), [(-3.0, -2.0), (0.0, 1.0)])
def test_temperature_rises_while_entropy_is_below_its_target(entropy, gradient):
    log_alpha = torch.zeros(1, requires_grad=True)
    losses.temperature_loss(log_alpha, tensor([-entropy]), target_entropy=-1).backward()
    assert log_alpha.grad.item() == gradient


def test_a_small_threshold_makes_the_loss_nearly_the_pinball_loss():
    loss = losses.quantile_huber(tensor([[[0.0]]]), tensor([[3.0]]), threshold=0.1)
    assert loss.item() == pytest.approx(0.5 * (3 - 0.05))


def test_the_lowest_critic_is_chosen_by_its_mean():
    assert losses.value(tensor([[[0.0, 9]], [[3.0, 4]]]), 1.0).tolist() == [3.5]


def test_the_boltzmann_loss_reaches_a_choice_that_has_no_probability():
    logits = torch.tensor([[-200.0, 0.0, 0.0]], requires_grad=True)
    values, masks = torch.tensor([[0.5 * math.log(3), 0.0, 9.0]]), torch.tensor([[1, 1, 0]])
    seen = ActorPass(
        Transitions(action_mask=masks), Categorical((3,)), logits, None, tensor([0.5]), values
    )
    # At α = 0.5 the wanted odds are 3 to 1.
    loss, _ = Boltzmann(1).loss(seen)
    loss.backward()
    assert loss.item() == pytest.approx(0.5 * 0.75 * 200)
    assert logits.grad[0].tolist() == pytest.approx([-0.375, 0.375, 0])
