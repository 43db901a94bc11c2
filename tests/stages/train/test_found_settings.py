"""What `auto` stands for follows from the task, and never from its name."""

from types import SimpleNamespace

import numpy as np
import pytest
from runs import entries, rows, tiny, train

from tqcflow.stages import TQCConfig
from tqcflow.stages.config.presets import KNOWN
from tqcflow.stages.train.reward_search import is_searching
from tqcflow.stages.train.steps.pessimism import can_fail
from tqcflow.stages.train.training import Training


@pytest.fixture
def trainings(monkeypatch):
    """Each round's `Training` and the size of its replay, once the steps have prepared it."""
    seen, learn = [], Training.learn
    monkeypatch.setattr(
        Training, "learn", lambda x, *a: seen.append((x, x.replay.size)) or learn(x, *a)
    )
    return seen


@pytest.mark.parametrize(
    ("config", "discount"),
    [
        (tiny("Counter", length=200, ending="truncated"), 0.975),
        (tiny("Counter", length=20, ending="truncated"), 0.95),
        (tiny("Counter", length=900, ending="truncated"), 0.99),
        (tiny("Counter", length=20), 0.99),
        (tiny("Counter", length=20, ending="truncated").training(gamma=0.999), 0.999),
        (tiny("Pendulum-v1").environment(vector=True).rollouts(num_envs=2), 0.975),
    ],
)
def test_the_discount_suits_the_time_limit(config, discount, run, trainings):
    train(config, run, 2)
    assert [each.replay.rows()["n_step_discount"][0] for each, _ in trainings] == [discount] * 2
    assert rows(run, 2)["n_step_discount"][0] == discount


@pytest.mark.parametrize(
    ("config", "dropped", "lowest"),
    [
        (tiny("Counter", length=9, ending="truncated"), 0, False),
        (tiny("CartPole-v1"), 1, True),
        (tiny("Target", bonus=-5), 0, False),
        (tiny("Counter", length=9, ending="truncated").training(actor_value="min"), 0, True),
    ],
    ids=["no ending", "ending is failing", "ending is a relief", "as it is told"],
)
def test_it_is_pessimistic_where_episodes_can_fail(config, dropped, lowest, run, trainings):
    train(config, run)
    ((training, _),) = trainings
    assert (training.settings.drop_per_critic, training.settings.lowest_critic) == (dropped, lowest)


def test_falling_is_failing_though_a_clumsy_policy_earns_less_than_nothing():
    rewards, discounts = np.tile([-3.0, -2, -1, 1], 25), np.append(np.full(99, 0.99), 0)
    columns = {"n_step_return": rewards, "n_step_discount": discounts}
    assert can_fail(SimpleNamespace(replay=SimpleNamespace(rows=lambda: columns)))


@pytest.mark.parametrize(
    ("task", "searches"), [("Pendulum-v1", False), ("MountainCarContinuous-v0", True)]
)
def test_it_acts_at_random_until_it_has_met_the_reward(task, searches, run):
    config = tiny(task).rollouts(steps=1000, random_steps="auto").evaluation(every=99)
    train(config, run, 14 if searches else 2)
    random = [entry["random"] for entry in entries(run, "rollout")]
    count = sum(random)
    assert random == [True] * count + [False] * (len(random) - count)
    if searches:
        successes = [rows(run, number)["terminateds"].sum() for number in range(1, count + 1)]
        assert sum(successes[:-1]) < 5 <= sum(successes)
        assert np.ptp(rows(run, 2)["actions"][:8]) == 0
    assert 1 + searches <= count <= (13 if searches else 1)


@pytest.mark.parametrize(
    ("on_change", "sizes"),
    [("fade_replay", [2000, 2000, 3000]), ("keep_replay", [4000, 5000, 6000])],
)
def test_an_earlier_simulators_rows_fade(on_change, sizes, run, trainings):
    train(tiny().rollouts(steps=1000).environment(on_change=on_change), run, 3)
    train(TQCConfig().environment(kwargs={"bonus": 10}), run, 3)
    assert [size for _, size in trainings[3:]] == sizes
    newest = trainings[-1][0].replay
    assert (newest.rows()["rewards"].min() > 5) == (on_change == "fade_replay")


def test_no_preset_says_how_to_learn():
    assert {key.partition(".")[0] for each in KNOWN.values() for key in each} == {
        "rounds",
        "evaluate",
    }


@pytest.mark.parametrize(
    ("alpha", "setting", "target"), [(9, "auto", -0.8), (1e-9, "auto", -0.5), (9, -0.5, -0.5)]
)
def test_the_entropy_is_lowered_while_alpha_is_large(alpha, setting, target, run, trainings):
    train(
        tiny().training(updates=1000, alpha_lr=0, initial_alpha=alpha, entropy_per_action=setting),
        run,
        3,
    )
    assert [each.settings.target_entropy for each, _ in trainings] == pytest.approx(
        [-0.5, -0.5, target]
    )


def test_the_entropy_stays_where_the_stake_is_staying_alive(run, trainings):
    """Each step earns 1, give or take 0.001, so beside the rewards alone any α is large."""
    config = tiny("scripted:Survivor")
    train(config.training(updates=1000, alpha_lr=0, initial_alpha=0.005), run, 3)
    assert [each.settings.target_entropy for each, _ in trainings] == [-0.5] * 3


@pytest.mark.parametrize(
    ("reward", "searching"),
    [
        (lambda state, action: 0 * state - 1, True),
        (lambda state, action: np.float32(100 - action**2 - abs(action)), True),
        (lambda state, action: 1e6 + state, False),
        (lambda state, action: 1e-9 * state - 1e-9 * action**2, False),
        (lambda state, action: 1.0 * (np.arange(1000) % 250 == 7), True),
        (lambda state, action: 1.0 * (np.arange(1000) % 200 == 7), False),
    ],
    ids=[
        "constant",
        "the action's cost",
        "far from zero",
        "tiny",
        "met four times",
        "met five times",
    ],
)
def test_which_rewards_count_as_met(reward, searching):
    state, action = np.random.default_rng(0).uniform(-1, 1, (2, 1000))
    columns = {
        "t": np.arange(1000) % 100,
        "n_step_discount": np.ones(1000),
        "policy_actions": np.float32(action[:, None]),
    }
    columns["rewards"] = reward(state, action).astype(float)
    assert is_searching(SimpleNamespace(size=1000, rows=lambda: columns)) == searching
