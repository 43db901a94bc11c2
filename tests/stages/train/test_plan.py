"""Each round's plan is stored and shown, follows from the task, and is all that decides."""

import re
from pathlib import Path

import numpy as np
import pytest
from runs import command, digests, entries, rows, tiny, train

from tqcflow.stages import TQCConfig
from tqcflow.stages.config.presets import KNOWN
from tqcflow.stages.plan.shaping import Transitions, shaping
from tqcflow.stages.policy.loading import policies_after
from tqcflow.stages.store.plan import Potential
from tqcflow.stages.store.run import Run
from tqcflow.stages.train import rules

KEYS = {
    "gamma": "train",
    "n_step": "train",
    "top_quantiles_to_drop_per_net": "train",
    "actor_value": "train",
    "target_entropy": "train",
    "noise_repeat": "rollout",
    "history": "policy",
}


def plans(config, run, rounds=1):
    return [each["plan"]["default"] for each in train(config, run, rounds)]


def plant(family, **keys):
    """One of the proving ground, with a first round that is long enough for the survey."""
    baseline = {"id": "proving_ground.families:baseline", "kwargs": {"family": family, "draw": 0}}
    config = tiny(f"proving_ground.families:{family}").evaluation(baseline=baseline, every=9)
    return config.rollouts(steps=1000, random_steps="auto").general(**keys)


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
def test_without_a_baseline_the_discount_suits_the_time_limit(config, discount, run):
    assert [each["gamma"] for each in plans(config, run, 2)] == [discount] * 2
    assert rows(run, 2)["n_step_discount"][0] == discount


def test_a_later_truncation_does_not_change_the_discount(run):
    train(tiny("Counter", length=20), run)
    config = TQCConfig().environment(kwargs={"length": 20, "ending": "truncated"})
    assert plans(config, run)[0]["gamma"] == 0.99


@pytest.mark.parametrize(
    ("family", "low", "high", "hold"),
    [("Flow", 0.8, 0.95, 1), ("Store", 0.97, 0.995, 3), ("Furnace", 0.995, 0.998, 12)],
)
def test_the_horizon_is_measured(family, low, high, hold, run):
    (plan,) = plans(plant(family), run)
    assert low <= plan["gamma"] <= high
    assert plan["noise_repeat"] == pytest.approx(hold, rel=0.35)
    reason = "has a cycle of 24 steps" if family == "Store" else "an action matters for"
    assert reason in plan["reasons"]["gamma"]


@pytest.mark.parametrize(
    ("family", "fewest", "most"), [("Conveyor", 4, 16), ("Crane", 1, 2), ("Level", 0, 0)]
)
def test_history_is_found_where_the_observation_is_not_the_state(family, fewest, most, run):
    assert fewest <= plans(plant(family), run)[0]["history"] <= most


@pytest.mark.parametrize(
    "task", ["Pendulum-v1", "CartPole-v1", "Acrobot-v1", "InvertedPendulum-v5", "Hopper-v5"]
)
def test_a_task_whose_observation_is_its_state_gets_no_history(task, run):
    assert plans(tiny(task).rollouts(steps=1000).evaluation(every=9), run)[0]["history"] == 0


def market(baseline, **kwargs):
    config = tiny("plants:Market", **kwargs).evaluation(baseline=f"plants:{baseline}", every=9)
    return config.rollouts(steps=1000, random_steps="auto")


@pytest.mark.parametrize("seed", range(4))
def test_the_discount_leaves_a_thin_margin_worth_trading_for(seed, run):
    """Selling half a cycle later earns 1.1 for 0.9."""
    (plan,) = plans(market("trade", swing=0.1).general(seed=seed), run)
    assert 1.1 * plan["gamma"] ** 12 > 0.9


def test_what_an_action_stores_is_credited_at_once(tmp_path):
    """The critics then learn the margins, in far smaller units than the payments."""
    config = market("trade", swing=0.05).training(gamma=0.998, n_step=1)
    (shaped,) = train(config, tmp_path / "shaped")
    (plain,) = train(config.evaluation(baseline=None), tmp_path / "plain")
    assert shaped["metrics"]["default"]["alpha"] < plain["metrics"]["default"]["alpha"] / 3
    assert plans(plant("Level"), tmp_path / "level")[0]["potential"] is None


def test_shaping_changes_each_discounted_return_by_what_its_start_is_worth():
    worth = Potential(moved=[0], unmoved=[1], means=[0, 0], deviations=[1, 1], coefficients=[2, 3])
    obs = np.array([[1.0, 2], [4, 1], [-2, 5], [7, 7]])
    added = shaping(worth, 0.9, Transitions(obs[:-1], obs[1:], np.array([False, False, True])))
    assert added @ 0.9 ** np.arange(3) == pytest.approx(-(2 * 1 + 3 * 1 * 2))


@pytest.mark.learning
def test_an_untuned_run_trades_better_than_a_rule(run):
    config = TQCConfig().environment("plants:Market", kwargs={"use": 20}).training(threads=1)
    with config.evaluation(baseline="plants:trade", every=4).build(run) as algorithm:
        assert algorithm.learn(8000, progress_bar=False).summary()["standing"] == "fit"


@pytest.mark.parametrize(
    ("task", "width", "steps"), [("Hopper-v5", 128, 1), ("Humanoid-v5", 256, 3)]
)
def test_only_a_large_task_gets_wide_critics(task, width, steps, run):
    (plan,) = plans(tiny(task).training(critic_hidden="auto").evaluation(every=9), run)
    opened = Run.existing(run)
    (policy,) = policies_after(opened, 1, opened.config(), opened.state.spaces).values()
    assert (policy.spec.critics.layers[0].outputs, plan["n_step"]) == (width, steps)


def test_a_bill_that_no_action_changes_is_taken_out(tmp_path):
    """The critics' values are of what is left, so they lie in its much smaller units."""
    (store,) = train(plant("Store"), tmp_path / "store")
    (blind,) = train(plant("Store", **{"evaluate.baseline": None}), tmp_path / "blind")
    assert store["plan"]["default"]["exogenous_reward"]["columns"] == [1, 2, 3, 4]
    assert store["metrics"]["default"]["alpha"] < blind["metrics"]["default"]["alpha"] / 3
    assert plans(plant("Crane"), tmp_path / "crane")[0]["exogenous_reward"] is None


@pytest.mark.parametrize(
    "config", [plant("Conveyor"), tiny("CartPole-v1")], ids=["plant", "failing"]
)
def test_setting_a_plans_values_by_hand_gives_the_same_tensors(config, tmp_path):
    first, second = plans(config, tmp_path / "auto", 2)
    assert [first[name] for name in KEYS] == [second[name] for name in KEYS]
    by_hand = config.model_copy(deep=True).general(**{f"{KEYS[k]}.{k}": first[k] for k in KEYS})
    assert set(plans(by_hand, tmp_path / "set", 2)[0]["reasons"].values()) >= {"it is set"}
    assert digests(tmp_path / "set") == digests(tmp_path / "auto")


def test_the_order_of_the_rules_does_not_matter(tmp_path, monkeypatch):
    config = tiny("plants:Jolted").evaluation(limits={"info_jolt": {"of": "max", "max": 0.9}})
    forwards = plans(config, tmp_path / "forwards", 3)
    monkeypatch.setattr(rules, "RULES", rules.RULES[::-1])
    assert plans(config, tmp_path / "backwards", 3) == forwards
    assert digests(tmp_path / "backwards") == digests(tmp_path / "forwards")


def test_the_rule_in_contributing_works_as_it_is_printed(run, monkeypatch, capsys):
    guide = (Path(__file__).parents[3] / "CONTRIBUTING.md").read_text()
    names = {"__name__": f"{rules.__name__}.batch_size", "__package__": rules.__name__}
    exec(re.search(r"## Adding a rule.*?```python\n(.*?)```", guide, re.S)[1], names)
    usual = train(tiny(), "usual", 2)
    monkeypatch.setattr(rules, "RULES", [*rules.RULES, names["decide"]])
    ours = train(tiny(), run, 2)
    assert [each["plan"]["default"]["tau"] for each in ours] == [0.04, 0.04]
    assert ours[0]["digest"] != usual[0]["digest"]
    command("show", run)
    assert "train.tau 0.04: the replay is still small" in capsys.readouterr().out


def test_the_report_gives_the_plan_with_its_reasons(run):
    train(tiny("Counter", length=200, ending="truncated"), run)
    command("report", run, "--out", "page.html")
    assert (
        "train.gamma 0.975: episodes are cut off after 200 steps" in Path("page.html").read_text()
    )


@pytest.mark.parametrize(
    ("config", "dropped", "value"),
    [
        (tiny("Counter", length=9, ending="truncated"), 0, "mean"),
        (tiny("CartPole-v1"), 1, "min"),
        (tiny("Target", bonus=-5), 0, "mean"),
        (tiny("Counter", length=9, ending="truncated").training(actor_value="min"), 0, "min"),
        (tiny("plants:Stumbling").rollouts(steps=1000), 0, "mean"),
    ],
    ids=["no ending", "ending is failing", "ending is a relief", "as it is told", "one in 200"],
)
def test_it_is_pessimistic_where_episodes_often_fail(config, dropped, value, run):
    (plan,) = plans(config, run)
    assert (plan["top_quantiles_to_drop_per_net"], plan["actor_value"]) == (dropped, value)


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
    ("reward", "searching"),
    [
        ("constant", True),
        ("effort", True),
        ("far", False),
        ("tiny", False),
        ("four", True),
        ("five", False),
    ],
)
def test_which_rewards_count_as_met(reward, searching, run):
    config = tiny("plants:Paying", reward=reward).rollouts(steps=1000, random_steps="auto")
    assert plans(config, run)[0]["searching"] == searching


def test_a_reward_of_the_action_alone_learns_its_limit_from_the_first_round(run):
    limits = {"info_y": {"of": "max", "max": 850}}
    first, _ = plans(plant("Kiln", **{"evaluate.limits": limits}), run, 2)
    assert first["multipliers"][0]["value"] > 0
    assert [entry["random"] for entry in entries(run, "rollout")] == [True, False]


@pytest.mark.parametrize(
    ("on_change", "sizes"), [("fade_replay", [2000, 2000, 3000]), ("keep_replay", [None] * 3)]
)
def test_an_earlier_simulators_rows_fade(on_change, sizes, run):
    config = tiny().rollouts(steps=1000).environment(on_change=on_change).training(gamma=0)
    train(config, run, 3)
    later = train(
        TQCConfig().environment(kwargs={"bonus": 10}).training(updates=200, critic_lr=0.01), run, 3
    )
    assert [each["plan"]["default"]["fresh_rows"] for each in later] == sizes
    assert (later[-1]["metrics"]["default"]["q"] > 9) == (on_change == "fade_replay")


def test_no_preset_says_how_to_learn():
    assert {key.partition(".")[0] for each in KNOWN.values() for key in each} == {
        "rounds",
        "evaluate",
    }


@pytest.mark.parametrize(
    ("alpha", "setting", "target"), [(9, "auto", -0.8), (1e-9, "auto", -0.5), (9, -0.5, -0.5)]
)
def test_the_entropy_is_lowered_while_alpha_is_large(alpha, setting, target, run):
    config = tiny().training(
        updates=1000, alpha_lr=0, initial_alpha=alpha, entropy_per_action=setting
    )
    targets = [each["target_entropy"] for each in plans(config, run, 3)]
    assert targets == pytest.approx([-0.5, -0.5, target])


def test_the_entropy_stays_where_the_stake_is_staying_alive(run):
    """Each step earns 1, give or take 0.001, so beside the rewards alone any α is large."""
    config = tiny("scripted:Survivor").training(updates=1000, alpha_lr=0, initial_alpha=0.005)
    assert [each["target_entropy"] for each in plans(config, run, 3)] == [-0.5] * 3
