"""Limits become costs with multipliers, actions keep their rate limit, and arguments are drawn."""

from pathlib import Path

import numpy as np
import pytest
from runs import command, digests, learn, rows, summary, tiny, train

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.diagnostics.playback import play_again
from tqcflow.stages.plan.costs import Cost
from tqcflow.stages.promotion.verdict import verdict
from tqcflow.stages.store.run import Run
from tqcflow.stages.train import rules

VALUES, STARTS = np.array([1.0, 3, 2, 1, 5, 4]), np.array([1, 0, 0, 1, 0, 0], bool)


def multipliers(run, metric="info_effort"):
    return [each["limits"]["default"][metric]["max"]["price"] for each in summary(run)["rounds"]]


@pytest.mark.parametrize(
    ("of", "amounts"),
    [
        ("sum", [1, 3, 2, 1, 5, 4]),
        ("mean", [-3, -1, -2, -3, 1, 0]),
        ("last", [0, 2, -1, 0, 4, -1]),
        ("best", [0, 0, 0, 0, 0, 0]),
    ],
)
def test_a_cost_adds_up_to_the_episodes_figure(of, amounts):
    assert Cost(VALUES, STARTS, 4.0, of, None).amounts().tolist() == amounts


def test_a_limit_on_every_step_costs_from_shortly_before_it():
    amounts = Cost(VALUES, STARTS, 4.2, "worst", 0.8).amounts()
    assert amounts[:4].tolist() == [0] * 4
    assert 0 < amounts[5] < 1 < amounts[4]


def test_the_seeds_of_near_misses_are_played_again(run):
    config = tiny("plants:Jolted").rollouts(steps=500)
    train(config.evaluation(limits={"info_jolt": {"of": "max", "max": 0.9}}), run, 3)
    opened, (*earlier, last) = Run.existing(run), (rows(run, n) for n in (1, 2, 3))
    seeds = last["eps_seed"][last["t"] == 0]
    again = np.isin(seeds, [each["eps_seed"] for each in earlier])
    assert (seeds[again] % 5 == 0).all()
    assert 0.2 < again.mean() < 0.4
    episode = last["eps_id"][last["t"] == 0][again.argmax()]
    stored = last["rewards"][last["eps_id"] == episode].sum()
    assert play_again(opened, episode, {}) == (5, pytest.approx(stored))


def test_near_misses_of_the_trial_at_a_corner_are_collected_again(run):
    config = tiny("plants:Brittle").environment(randomize={"wear": [0.0, 1.0], "load": [0.0, 1.0]})
    config.rollouts(steps=100).evaluation(
        limits={"info_strain": {"of": "max", "max": 0.9}}, every=9
    )
    found = train(config, run, 8)
    collected = {seed for n in range(1, 5) for seed in rows(run, n)["eps_seed"]}
    from_trials = set(found[3]["plan"]["default"]["seeds"]) - collected
    later = [rows(run, n) for n in range(5, 9)]
    strains = np.concatenate(
        [x["info_strain"][np.isin(x["eps_seed"], [*from_trials])] for x in later]
    )
    assert len(strains)
    assert strains == pytest.approx(1.03)


@pytest.mark.parametrize(("bounds", "charged"), [("plants:keep_a_reserve", False), (None, True)])
def test_coming_near_a_limit_is_free_if_the_bounds_keep_it(bounds, charged, run):
    config = tiny("plants:Market").policies(bounds=bounds).rollouts(steps=400)
    last = train(config.evaluation(limits={"info_stored": {"of": "min", "min": 4}}), run, 3)[-1]
    assert rows(run)["info_stored"].min() < 4.01
    assert (last["limits"]["default"]["info_stored"]["min"]["price"] > 0) == charged


def test_a_multiplier_falls_as_fast_as_it_rises(run):
    config = tiny("plants:Priced").training(actor_lr=1e-9)
    train(config.evaluation(limits={"info_gain": {"of": "max", "max": 0.5}}), run, 4)
    train(
        TQCConfig()
        .evaluation(limits={"info_gain": {"of": "max", "max": 1.5}})
        .environment(randomize={"gain": [0.1, 1.0]}),
        run,
        3,
    )
    changes = np.diff(np.log(multipliers(run, "info_gain")))
    assert changes[:3] == pytest.approx(-changes[3:])


def test_one_dead_reading_does_not_move_the_aim(tmp_path):
    found = []
    for gain in 1.0, 0.999:
        config = tiny("plants:Glitching", gain=gain).rollouts(steps=400).training(actor_lr=1e-9)
        config.evaluation(limits={"info_effort": {"of": "mean", "max": 300.5}})
        train(config, run := tmp_path / str(gain), 3)
        found.append(multipliers(run))
    assert found == [[0, 0, 0]] * 2


def test_the_first_multiplier_does_not_jump_with_the_rate(tmp_path):
    for rate in 0.05, 0.051:
        limits = {"info_jolt": {"of": "max", "max": 0.9, "rate": rate}}
        train(
            tiny("plants:Jolted").rollouts(steps=200).evaluation(limits=limits),
            tmp_path / str(rate),
            2,
        )
    assert (
        multipliers(tmp_path / "0.05", "info_jolt")
        == multipliers(tmp_path / "0.051", "info_jolt")
        != [0, 0]
    )


def test_the_critics_bias_is_against_the_rewards_that_they_learn(run):
    """Every step is charged, and the policy can do nothing about it."""
    config = (
        tiny("plants:Priced").training(gamma=0.5, updates=300, critic_lr=3e-3).rollouts(steps=100)
    )
    last = train(config.evaluation(limits={"info_gain": {"of": "max", "max": 0.5}}), run, 8)[-1]
    charge = last["limits"]["default"]["info_gain"]["max"]["price"]
    assert abs(last["evaluation"]["critics"]["default"]["bias"]) < charge / 4


@pytest.mark.parametrize("limit", [{"max": 100}, {"of": "max", "max": 100}], ids=str)
def test_a_limit_that_never_binds_changes_nothing(limit, tmp_path):
    for name, limits in ("free", {}), ("limited", {"info_effort": {"of": "last"} | limit}):
        train(tiny("plants:Cart").evaluation(limits=limits, promote="manual"), tmp_path / name, 3)
    assert digests(tmp_path / "limited") == digests(tmp_path / "free")


def test_a_price_follows_the_units(tmp_path):
    found = []
    for rewards, efforts in (1, 1), (1e6, 1e-6), (1e-6, 1e6):
        config = tiny("plants:Priced", rewards=rewards, efforts=efforts)
        config.evaluation(limits={"info_effort": {"of": "last", "max": 1e-3 * efforts}})
        train(config, run := tmp_path / str(rewards), 3)
        found.append(np.array(multipliers(run)) * efforts / rewards)
    assert 0 == found[0][0] < found[0][1] < found[0][2]
    assert found[1] == pytest.approx(found[0], rel=0.01)
    assert found[2] == pytest.approx(found[0], rel=0.01)


def test_a_limit_that_cannot_be_kept_is_named_and_drawn(run):
    train(
        tiny("plants:Priced").evaluation(limits={"info_gain": {"of": "last", "max": 0.75}}), run, 2
    )
    said = verdict(Run.existing(run).state, str(run)).detail
    assert "None of the last 2 scored rounds has kept its last info_gain at most 0.75" in said
    assert "came nearest, and missed by 0.25." in said
    command("report", run, "--out", "page.html")
    assert "Lagrange multiplier of info_gain against its upper" in Path("page.html").read_text()


def test_a_limit_that_a_scenario_breaks_is_trained_for_there(run):
    config = tiny("plants:Priced").rollouts(info_columns=["gain"])
    config.evaluation(
        limits={"info_gain": {"of": "last", "max": 1.5}}, scenarios={"strong": {"gain": 2.0}}
    )
    train(config, run, 14)
    gains = [rows(run, n)["info_gain"][0] for n in range(1, 15)]
    assert gains[:2] == [1, 1]  # round 2 has the first trial
    assert 3 <= gains.count(2) <= 9


def test_a_verdict_says_that_a_scenario_was_trained_on(run):
    config = tiny("plants:Priced").evaluation(scenarios={"strong": {"gain": 2.0}})
    train(config.evaluation(limits={"info_gain": {"of": "last", "max": 1.5}}), run, 8)
    shown = learn(TQCConfig().evaluation(limits={"info_gain": {"of": "last", "max": 3}}), run)
    assert "Training also collected in scenario strong, so that is no hold-out" in shown["verdict"]


@pytest.mark.parametrize(
    "general",
    [
        {},
        {"rollout.num_envs": 3},
        {"env.vector": True, "rollout.num_envs": 2},
        {"policy.residual": 0.5, "evaluate.baseline": "plants:flee"},
    ],
    ids=str,
)
def test_no_action_moves_by_more_than_max_change(general, run):
    config = tiny("Pendulum-v1").environment(max_episode_steps=10).policies(max_change=0.1)
    train(config.general(**general), run, 2)
    for batch in rows(run, 1), rows(run, 2):
        changes = np.abs(np.diff(batch["actions"][:, 0]))[batch["t"][1:] > 0]
        assert 0.099 < changes.max() <= 0.1
    assert summary(run)["rounds"][1]["evaluation"]["action_change"] <= 0.1 / 4


def test_each_episode_draws_its_arguments_and_a_scenario_fixes_them(run):
    config = tiny("plants:Priced").environment(randomize={"gain": [0.5, 1.5]})
    config.evaluation(
        limits={"info_gain": {"of": "last", "max": 3}}, scenarios={"strong": {"gain": 2.0}}
    )
    train(config, run)
    gains = rows(run)["info_gain"].reshape(4, 5)
    assert (np.ptp(gains, axis=1).max(), len(set(gains[:, 0]))) == (0, 4)
    assert 0.5 <= gains.min() < gains.max() <= 1.5
    assert summary(run)["rounds"][0]["evaluation"]["scenarios"]["strong"]["info_gain"] == 2
    command("report", run, "--out", "page.html")
    assert "Across the drawn arguments" in Path("page.html").read_text()


@pytest.mark.learning
def test_a_budget_is_kept_and_used(run):
    """The best push within the budget is 0.5."""
    units, budget = {"rewards": 1e6, "efforts": 1e-6}, {"of": "sum", "max": 5 * 0.25e-6}
    config = TQCConfig().environment("plants:Throttle", kwargs=units).training(threads=1)
    config.rollouts(steps=250, random_steps=250).evaluation(limits={"info_effort": budget})
    train(config, run, 30)
    assert summary(run)["standing"] == "fit"
    score = summary(run)["rounds"][load_policy(run).round - 1]["evaluation"]
    assert 0.4 < score["mean"] / 5e6 < 0.5


def brim(baseline):
    config = tiny("plants:Brim").policies(residual=0.25).rollouts(steps=100)
    config.training(gamma=0.5, updates=100, actor_lr=3e-3, critic_lr=3e-3)
    limits = {"info_spilt": {"of": "max", "max": 0.01}}
    return config.evaluation(baseline=baseline, limits=limits, every=3)


@pytest.mark.learning
def test_a_residual_policy_that_trails_its_baseline_is_drawn_back_to_it(tmp_path, monkeypatch):
    def behind(run):
        score = train(brim("plants:to_the_brim"), run, 21)[-1]["evaluation"]
        return score["baseline"]["mean"] - score["mean"]

    drawn_back = behind(run := tmp_path / "usual")
    said = verdict(Run.existing(run).state, str(run))
    assert "Keeping info_spilt may cost the whole lead" in said.detail
    assert "state them as policy.bounds" in said.advice
    monkeypatch.setattr(rules, "RULES", [x for x in rules.RULES if x is not rules.residual.decide])
    assert drawn_back < behind(tmp_path / "without") / 2


@pytest.mark.learning
def test_a_baseline_that_leads_by_breaking_the_limit_is_named_and_not_followed(run):
    rounds = train(brim("plants:over_the_brim"), run, 21)
    assert not any(each["plan"]["default"]["residual_cost"] for each in rounds)
    said = verdict(Run.existing(run).state, str(run))
    assert "The baseline breaks info_spilt." in said.detail
    assert "Name a baseline that keeps the limits" in said.advice
