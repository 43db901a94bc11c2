import math

import pytest
import torch
from torch import tensor

from tqcflow.stages.policy.networks import squashed_gaussian
from tqcflow.stages.train import losses

ATOMS = tensor([[[1.0, 2, 3]], [[4.0, 5, 6]]])


@pytest.mark.parametrize(("drop", "kept"), [(0, [1, 2, 3, 4, 5, 6]), (1, [1, 2, 3, 4])])
def test_the_highest_atoms_of_the_mixture_are_dropped(drop, kept):
    assert losses.truncate(ATOMS, drop).tolist() == [kept]
    assert losses.truncate(ATOMS.flip(0, 2), drop).tolist() == [kept]


def test_dropping_every_atom_is_refused():
    with pytest.raises(ValueError, match="cannot drop 3 of each critic's 3"):
        losses.truncate(ATOMS, 3)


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
    loss = losses.critic_loss(tensor([[[0.0, 2.0]]]), tensor([[0.5, 3.0]]))
    assert loss.item() == pytest.approx((0.03125 + 0.625 + 0.25 + 0.375) / 4)


def test_the_actor_sees_every_atom():
    assert losses.actor_loss(ATOMS, tensor([2.0]), tensor(0.5)).item() == 1 - 3.5


@pytest.mark.parametrize(("entropy", "gradient"), [(-3.0, -2.0), (0.0, 1.0)])
def test_temperature_rises_while_entropy_is_below_its_target(entropy, gradient):
    log_alpha = torch.zeros(1, requires_grad=True)
    losses.temperature_loss(log_alpha, tensor([-entropy]), target_entropy=-1).backward()
    assert log_alpha.grad.item() == gradient
