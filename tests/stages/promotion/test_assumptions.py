"""What the verdict assumes of the simulator, the baseline and the limits is tested first."""

import json
from pathlib import Path

import numpy as np
import pytest
from runs import certify, command, learn, saved, summary, tiny, train

from tqcflow.stages import TQCConfig, load_policy

COOL = {"info_heat": {"of": "max", "max": 332}}


def oven(name="Oven", **kwargs):
    return tiny(f"ovens:{name}", **kwargs)


def refused(config, run, words):
    with pytest.raises(ValueError, match=words):
        config.build(run)
    assert not [*run.glob("log/*")]


def baseline_mean(baseline, run):
    (first,) = train(oven().evaluation(baseline=baseline, episodes=4), run)
    return first["evaluation"]["baseline"]["mean"]


@pytest.mark.parametrize("name", ["OwnGenerator", "ModulesGenerator", "Calendar"])
def test_a_simulator_that_replays_its_beginning_is_refused(name, run):
    refused(oven(name).evaluation(limits=COOL), run, "do not follow from their seed")


def test_its_own_generator_is_refused_without_rules_if_each_episode_makes_it_anew(run):
    refused(oven("OwnGenerator").environment(randomize={"gain": [0.9, 1.1]}), run, "seed")


def test_a_simulator_that_never_repeats_can_be_fit(run):
    assert learn(oven("NeverRepeats").evaluation(limits=COOL), run)["standing"] == "fit"


@pytest.mark.parametrize("days", [1, 25])
def test_copies_are_no_evidence_but_the_round_is_promoted(days, run):
    shown = learn(oven("Days", days=days).evaluation(limits=COOL), run)
    assert (shown["standing"], shown["promoted_round"]) == ("unproven", 1)
    assert f"only {days} distinct" in shown["verdict"]
    assert "env.cases" in shown["verdict"]
    assert not certify(run)


def test_many_days_are_enough_although_some_come_twice(run):
    shown = learn(oven("Days", days=400).evaluation(limits=COOL), run)
    assert shown["standing"] == "fit"
    assert "distinct and new" in shown["verdict"]


def test_a_change_of_data_that_the_first_episodes_do_not_read_ends_fit(run):
    peaks = np.full(20, 320.0)
    np.savetxt("peaks.txt", peaks + np.arange(20) / 10)
    config = oven("NoisyDays", days=20, peaks="peaks.txt").evaluation(limits=COOL)
    assert learn(config, run)["standing"] == "fit"
    met = summary(run)["served"]["extremes"]["info_heat"].values()  # both of the two fixed seeds
    np.savetxt("peaks.txt", [x if x in met else 400 for x in np.loadtxt("peaks.txt")])
    config.build(run).close()
    assert summary(run)["standing"] != "fit"


def test_an_argument_without_effect_is_refused(run):
    config = oven("Fouled").environment(randomize={"cooling": [0.8, 1.2], "colling": [1.0, 2.0]})
    refused(config, run, "varies colling, but the simulator gave the same episodes")
    oven("Late").environment(randomize={"fee": [0.0, 1.0]}).build(run).close()


@pytest.mark.parametrize(("ends", "whole"), [([0, 2], True), ([0.0, 2.0], False)])
def test_whole_numbers_are_drawn_with_both_ends(ends, whole, run):
    config = oven("Fouled", diary="diary").environment(randomize={"delay": ends})
    train(config.rollouts(steps=300), run)
    drawn = set(Path("diary").read_text().split())
    assert drawn == {"0", "1", "2"} if whole else len(drawn) > 20


@pytest.mark.parametrize("baseline", ["ovens:recipe", "ovens:method"])
def test_an_instance_begins_each_episode_afresh(baseline):
    assert baseline_mean(baseline, "instance") == baseline_mean("ovens:Recipe", "class")


@pytest.mark.parametrize("name", ["Recipe", "thermostat", "make_thermostat"])
def test_a_baseline_takes_arguments(name):
    usual = baseline_mean("ovens:thermostat", "usual")
    assert baseline_mean({"id": f"ovens:{name}", "kwargs": {"gain": 3}}, "same") == usual
    assert baseline_mean({"id": f"ovens:{name}", "kwargs": {"gain": 9}}, "harder") > usual


def test_a_baselines_argument_can_be_set_alone(run, capsys):
    usual = baseline_mean("ovens:thermostat", run)
    command("evaluate", run, "--set", "evaluate.baseline.kwargs.gain=9", "--json")
    assert json.loads(capsys.readouterr().out)["baseline"]["mean"] > usual


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("hides_its_state", "keeps state from one episode to the next"),
        ("locked", "cannot be copied"),
        ("Sampled", "wall clock"),
        ("Dated", "wall clock"),
        ("in_watts", "units of the action space"),
        ("needs_info", "evaluate.baseline ovens:needs_info raised TypeError"),
    ],
)
def test_a_crippled_baseline_is_refused(name, words, run):
    refused(oven().evaluation(baseline=f"ovens:{name}"), run, words)


def test_a_baseline_in_plant_units_is_refused_under_a_rescaling_wrapper(run):
    rescale = {
        "id": "gymnasium.wrappers:RescaleAction",
        "kwargs": {"min_action": -1, "max_action": 1},
    }
    config = oven().environment(wrappers=[rescale]).evaluation(baseline="ovens:bang_bang")
    refused(config, run, "units of the action space")


@pytest.mark.parametrize("name", ["bang_bang", "unclipped", "timed", "off"])
def test_an_ordinary_baseline_passes(name, run):
    oven().evaluation(baseline=f"ovens:{name}").build(run).close()


def test_check_calls_the_baseline():
    with pytest.raises(ValueError, match="needs_info"):
        command("check", saved(oven().evaluation(baseline="ovens:needs_info")))


def test_a_column_vector_is_an_action(run):
    (first,) = train(oven("TwoHeaters").evaluation(baseline="ovens:column"), run)
    assert first["evaluation"]["baseline"]["action_change"] == 0


def test_a_solver_that_fails_at_times_costs_episodes_and_hands_over_to_the_fallback(run):
    config = oven().environment(max_failed_episodes=30).policies(residual=0.1).rollouts(steps=1500)
    (first,) = train(config.evaluation(baseline="ovens:solver"), run)
    assert first["failed_episodes"] > 0
    policy = load_policy(run, 1, trust_code=True, fallback=lambda obs: 12.5)
    assert (policy.act([44.02]), policy.act([43.0]) > 50) == (12.5, True)


def test_a_new_limit_must_say_which_steps_it_is_on(run):
    limits = {"info_heat": {"max": 332}}
    refused(oven().evaluation(limits=limits), run, "info_heat needs `of`")
    shown = learn(oven("Reporting", how="at the end").evaluation(limits=limits), run)
    assert shown["standing"] == "fit"
    assert "average last info_heat" in shown["verdict"]


def test_a_missing_reading_is_not_a_kept_one(run):
    with pytest.raises(ValueError, match=r"info_heat.*nothing at step 4"):
        train(oven("Reporting", how="trips").evaluation(limits=COOL), run)


def test_a_violation_at_the_reset_counts(run):
    shown = learn(oven("Reporting", how="starts hot").evaluation(limits=COOL), run)
    assert shown["promoted_round"] is None
    assert shown["rounds"][0]["evaluation"]["info_heat"] == 400


def test_an_array_is_named_as_one(run):
    refused(oven("Reporting", how="array").evaluation(limits=COOL), run, r"array of shape \(2,\)")


@pytest.mark.parametrize("limit", [None, 5])
def test_a_sixth_value_is_taken_for_a_cost(limit, run):
    with pytest.raises(RuntimeError, match=r"move it to info\['cost'\]"):
        train(oven("WithCost").environment(max_episode_steps=limit), run)


@pytest.mark.parametrize(
    ("name", "signal"), [("Oven", "obs_0"), ("Named", "obs_heat"), ("Named", "obs_2")]
)
def test_an_observed_signal_can_be_limited(name, signal, run):
    limits = {signal: {"of": "max", "max": 332}, "info_heat": {"of": "max", "max": 332}}
    _, second = train(oven(name).evaluation(limits=limits), run, 2)
    assert second["evaluation"][signal] == pytest.approx(second["evaluation"]["info_heat"], abs=2)
    assert second["limits"]["default"][signal]["max"]["limit"] == 332


def test_a_limit_on_an_observed_signal_needs_its_name_and_its_steps(run):
    refused(oven("Named").evaluation(limits={"obs_hot": COOL["info_heat"]}), run, r"obs_door\[0\]")
    refused(oven().evaluation(limits={"obs_0": {"max": 3}}), run, "needs `of`")


@pytest.mark.parametrize("most", [0, 0.001])
def test_a_tolerance_asks_no_more_than_never(most, run):
    config = tiny("plants:Dry").evaluation(limits={"info_spilled": {"of": "sum", "max": most}})
    assert learn(config, run)["standing"] == "fit"


@pytest.mark.parametrize(("lead", "fit"), [(5e-9, False), (0.01, True)])
def test_a_lead_within_rounding_is_none(lead, fit, run):
    Path("tariff").write_text("200")
    config = tiny("scripted:Plant", lead=lead, tariff="tariff").evaluation(baseline="scripted:zero")
    assert (learn(config, run)["standing"] == "fit") == fit


def in_breach(run):
    config = tiny("scripted:Plant", hot=0.004, when="fresh").evaluation(limits=COOL)
    train(config, run, 2)
    assert not certify(run, "--round", 1, "--episodes", 2000)


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ({"confidence": 0.96}, True),
        ({"limits": {"info_heat": {"of": "max", "max": 331}}}, True),
        ({"limits": COOL | {"length": {"max": 9}}}, True),
        ({"limits": {"info_heat": {"of": "max", "max": 401}}}, False),
    ],
)
def test_a_breach_stays_until_its_limit_is_loosened(change, stays, run):
    in_breach(run)
    TQCConfig().evaluation(**change).build(run).close()
    assert certify(run, "--round", 1) != stays


def test_a_fork_knows_of_a_later_breach(run):
    in_breach(run)
    command("fork", run, "--to", "fork", "--round", 1)
    with pytest.warns(UserWarning, match="in breach"):
        load_policy("fork", 1)
    assert not certify("fork", "--round", 1)


def test_a_what_if_fixes_a_drawn_argument(run, capsys):
    train(oven("Late").environment(randomize={"fee": [0.0, 1.0]}), run)
    command("evaluate", run, "--set", "env.kwargs.fee=1000", "--json")
    assert json.loads(capsys.readouterr().out)["max"] < -1000
