"""`in_range`, and handing over where an observation is not."""

from dataclasses import replace

import numpy as np
import pytest
from hooks import Drifting
from runs import rows, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.errors import InputError
from tqcflow.stages.policy.loading import find_policy
from tqcflow.stages.policy.serving import Policy
from tqcflow.stages.policy.trained_range import widened
from tqcflow.stages.store.run import Run

USUAL, FAR, BROKEN = np.float32([[0.1], [50], [np.nan]])


def test_the_range_is_that_of_all_rounds_and_a_tenth_more(run):
    train(tiny(), run, 2)
    seen, policy = np.concatenate([rows(run, n)["obs"] for n in (1, 2)]), load_policy(run, 2)
    low, high, width = seen.min(), seen.max(), np.ptp(seen)
    edges = [low - 0.11 * width, low - 0.09 * width, high + 0.09 * width, high + 0.11 * width]
    assert policy.in_range(np.array(edges)[:, None]).tolist() == [False, True, True, False]
    assert [policy.in_range([x]) for x in (0, np.nan, np.inf, 1e300, None)] == [True] + [False] * 4
    with pytest.raises(InputError, match=r"has shape \(2,\), but its space has shape \(1,\)"):
        policy.in_range([0, 0])


def test_a_broken_reading_in_training_does_not_widen_it(run):
    train(tiny(), run)
    file = replace(find_policy(Run.existing(run), 1, None).file, obs_range=None)
    obs = np.append(np.linspace(320, 330, 999), 0)[:, None]
    assert widened(file, obs, np.arange(len(obs))).tolist() == [[320], [330]]
    # A policy that was stored without a range has its observation statistics.
    assert Policy(file).in_range([[0.5], [50]]).tolist() == [True, False]


def test_a_category_must_be_one(run):
    train(tiny("FrozenLake-v1"), run)
    policy = load_policy(run, fallback=lambda obs: 3)
    assert [*map(policy.in_range, [0, 0.5, -1, 16])] == [True, False, False, False]
    assert policy.act(99) == 3


def test_the_fallback_acts_only_out_of_range_and_within_bounds(run):
    train(tiny(), run)
    plain, policy = load_policy(run), load_policy(run, fallback=lambda obs: 7.0)
    assert policy.act(USUAL) == plain.act(USUAL)
    assert policy.act(FAR) == policy.act(BROKEN) == [1]
    assert policy.act([USUAL, BROKEN]).tolist() == [plain.act(USUAL).tolist(), [1]]
    with pytest.raises(InputError, match="it is not finite"):
        plain.act(BROKEN)
    with pytest.raises(InputError, match="fallback= takes a function or a class"):
        load_policy(run, fallback="hooks:Drifting")


def test_a_handover_keeps_the_rate_limit(run):
    train(tiny().policies(max_change=0.125), run)
    policy = load_policy(run, fallback=lambda obs: 1.0)
    actions = np.ravel([policy.act(obs) for obs in (USUAL, FAR, FAR, USUAL)])
    assert np.diff(actions) == pytest.approx([0.125, 0.125, -0.125], abs=1e-5)


def test_a_baseline_takes_over_warm_and_nan_holds_the_last_action(run):
    config = tiny(scale=1000).policies(residual=0.1)
    train(config.evaluation(baseline="hooks:Drifting", promote="manual"), run)
    policy = load_policy(run, 1, baseline=Drifting, fallback=Drifting)
    policy.act(USUAL), policy.act(USUAL)
    assert (last := policy.act(FAR)) == pytest.approx(5 * 50 + 0.2)
    with pytest.warns(UserWarning, match="the last action is held"):
        assert policy.act(BROKEN) == last
    assert policy.act(FAR) == pytest.approx(5 * 50)
