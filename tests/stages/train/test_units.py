"""The modern recipe in any units, and with one absurd reading."""

import numpy as np
import pytest
from runs import rows, tiny, train

from tqcflow.stages import TQCConfig
from tqcflow.stages.model.outliers import sane_range
from tqcflow.stages.model.preprocessor import Moments
from tqcflow.stages.model.value_scale import ValueScale


def test_without_terminations_the_offset_is_the_mean_rewards_value():
    units = ValueScale.fit(np.array([1.0, 3.0]), np.array([0.75, 0.75]), None, 1)
    assert units[:2] == pytest.approx((2 / 0.25, 1 * np.sqrt(4)))
    assert units.rewards(np.array([1.0, 3.0]), 0.75).tolist() == [-0.5, 0.5]


def test_a_termination_keeps_its_meaning():
    """Two steps that each pay 1, and then the end. With γ = ½ they are worth 1.5 and 1."""
    returns, discounts = np.ones(2), np.array([0.5, 0])
    units = ValueScale.fit(returns, discounts, None, 1)
    first, last = units.rewards(returns, discounts)
    assert units.values(np.array([first + 0.5 * last, last])) == pytest.approx([1.5, 1])


@pytest.mark.parametrize("discount", [0.0, 0.99, 1.0])
@pytest.mark.parametrize("reward", [0.0, -7.0])
def test_equal_rewards_still_have_a_scale(reward, discount):
    units = ValueScale.fit(np.full(50, reward), np.full(50, discount), 1000, 1)
    assert np.isfinite(units).all()
    assert units.scale > 0


def test_an_absurd_value_is_an_outlier_but_a_sparse_reward_is_not():
    columns = np.c_[np.arange(20.0), np.zeros(20), np.arange(20.0)]
    columns[7] = 1e9, 1e9, 900
    assert np.array(sane_range(columns, 1000)).tolist() == [[0, 0, 0], [19, 1e9, 900]]


@pytest.mark.parametrize(
    ("usual", "rare", "discount", "whole"),
    [(0.1, -1000, 0, True), (0.1, -1000, 0.99, True), (-1e-5, 100, 0, True), (0.1, 1e9, 0.99, False), (1, 1e9, 0, False)],
)  # fmt: skip
@pytest.mark.parametrize("spread", [0, 0.1])
@pytest.mark.parametrize("times", [1, 3])
def test_a_rare_reward_reaches_the_critics_whole_unless_it_is_absurd(
    usual, rare, discount, whole, spread, times
):
    returns, discounts = usual * (1 + spread * np.linspace(-1, 1, 5000)), np.full(5000, 0.99)
    returns[:times], discounts[:times] = rare, discount
    units = ValueScale.fit(returns, discounts, 1000, 1)
    learnt = units.rewards(returns[0], discount) * units.scale + units.offset * (1 - discount)
    assert learnt == pytest.approx(rare) if whole else abs(learnt) < 1000 * abs(usual)


def test_a_stored_policy_takes_tiny_units_for_constants_until_it_trains_on():
    rows = np.array([[1e-9, 5.0, 1e6, 0.0], [3e-9, 7.0, 1e6, 1e-17]])
    moments = Moments.empty(4).merged(rows)
    assert Moments.from_tensors(moments.tensors()).deviations() == pytest.approx(
        [1e-9, 1, 1, 1], rel=1e-9, abs=0
    )
    earlier = {name: x for name, x in moments.tensors().items() if name != "obs.fine"}
    assert Moments.from_tensors(earlier).deviations().tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    "units", [{"pay": 2.0**-20}, {"pay": 2.0**20, "sight": 2.0**20}, {"pay": 1, "sight": 2.0**-40}]
)
def test_powers_of_two_change_no_weight_and_are_reported_in_the_users_units(units, tmp_path):
    plain, scaled = (
        train(tiny("plants:Gauged", **kwargs).rollouts(steps=40), tmp_path / name, 3)[-1]
        for name, kwargs in (("plain", {}), ("scaled", units))
    )
    assert (
        rows(tmp_path / "scaled", 3)["actions"].tolist()
        == rows(tmp_path / "plain", 3)["actions"].tolist()
    )
    for name in "q", "alpha", "critic_loss":
        assert (
            scaled["metrics"]["default"][name] == plain["metrics"]["default"][name] * units["pay"]
        )
    bias = plain["evaluation"]["critics"]["default"]["bias"]
    assert scaled["evaluation"]["critics"]["default"]["bias"] == pytest.approx(bias * units["pay"])


def gain(run, pay=1.0, shift=0.0, **kwargs):
    """Of the last round over the random one, in the plain task's units."""
    config = TQCConfig().environment("plants:Gauged", kwargs={"pay": pay, "shift": shift, **kwargs})
    last = train(config.training(threads=1).evaluation(episodes=100), run, 3)[-1]
    rewards = rows(run, 1)["rewards"]
    at_random = 20 * rewards[rewards < 1e9].mean()
    return (last["evaluation"]["held_out"]["mean"] - at_random) / pay


@pytest.fixture(scope="module")
def plain_gain(tmp_path_factory):
    return gain(tmp_path_factory.mktemp("plain"))


@pytest.mark.learning
@pytest.mark.parametrize(
    "change",
    [
        {"pay": 1e-6},
        {"pay": 1e6},
        {"shift": 1e6},
        {"sight": 1e6},
        {"sight": 1e-9},
        {"glitch": "obs"},
        {"glitch": "reward"},
    ],
    ids=str,
)
def test_it_learns_the_same_in_any_units(change, plain_gain, run, caplog):
    assert plain_gain > 10
    assert gain(run, **change) == pytest.approx(plain_gain, rel=0.1)
    assert ("far from all other rows" in caplog.text) == ("glitch" in change)


@pytest.mark.learning
def test_a_rare_crash_is_learnt_and_avoided(run):
    results = train(
        TQCConfig().environment("plants:Ledge").training(threads=1).evaluation(episodes=50), run, 12
    )
    assert min(rows(run, n)["rewards"].min() for n in range(1, 13)) == -1000
    last = results[-1]["evaluation"]
    assert last["held_out"]["min"] > 0  # no crash
    assert last["held_out"]["mean"] > 10.2  # what staying where it starts earns
