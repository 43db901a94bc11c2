"""The served round answers to today's rules, and every reader says how it stands."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from runs import command, contents, entries, events, rows, summary, summary_artifact, tiny, train
from servers import wait_for

from tqcflow.flows import stage_flow, training_flow
from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.errors import InputError

pytestmark = pytest.mark.usefixtures("logged")
STRICTER = {
    "limit": (
        {"evaluate.limits": {"info_effort": {"of": "last", "max": 0}}},
        "is above the limit of 0",
    ),
    "scenario": ({"evaluate.scenarios": {"long": {"length": 9}}}, "of 9 in scenario long is above"),
    "baseline": ({"evaluate.baseline": "plants:steer"}, "it loses to the baseline"),
    "simulator": ({"env.kwargs.length": 9}, "its length of 9 is above the limit of 5"),
}


def cart(**kwargs):
    return tiny("plants:Cart", **kwargs).evaluation(limits={"length": {"max": 5}})


def improving():
    """Each of its first rounds beats the one before."""
    return tiny("Echo").training(actor_lr=3e-3, critic_lr=1e-2, initial_alpha=0.01)


@pytest.mark.parametrize(("change", "reason"), STRICTER.values(), ids=STRICTER)
def test_stricter_rules_leave_it_unjudged_and_then_in_breach(run, change, reason, capsys, caplog):
    train(cart(), run)
    TQCConfig().general(**change).build(run).close()
    with pytest.warns(UserWarning, match="Round 1 is promoted, but not yet judged"):
        load_policy(run)
    assert (summary(run)["judged"], summary(run)["breach"]) == (False, None)

    train(TQCConfig(), run)
    assert "round 1 is in breach" in caplog.text
    assert reason in summary(run)["breach"]
    assert summary(run)["rounds"][0]["evaluation"]["promoted"]  # the record stays
    with pytest.warns(UserWarning, match="but in breach"):
        assert load_policy(run, 1).round == 1
    caplog.clear()
    command("export", run, "--round", 1, "--out", "policy.onnx")
    command("show", run)
    command("report", run)
    for text in caplog.text, capsys.readouterr().out, Path("report.html").read_text():
        assert "Round 1 is promoted, but in breach." in text


def test_a_round_that_keeps_the_rules_replaces_one_in_breach_whatever_its_score(run):
    best = train(improving(), run, 4)[-1]["evaluation"]["mean"]
    # The simulator's pay is reversed while collecting, so later rounds score less and less.
    unlearning = improving().rollouts(postprocessors=[{"id": "hooks:scale", "kwargs": {"by": -9}}])
    unlearning.training(updates=100).evaluation(limits={"mean": {"max": best - 1e-3}})
    train(unlearning, run, 4)
    with pytest.warns(UserWarning, match="copies of only 1 distinct"):  # it ignores its seed
        assert load_policy(run).round > 4
    assert summary(run)["served"]["mean"] < best
    assert "it keeps the rules, which round 4 breaks" in summary(run)["promotions"][4]["reason"]


def test_a_pinned_round_in_breach_stays_pinned_and_the_breach_is_an_event(prefect, run):
    training_flow(cart(), run, rounds=2)
    command("promote", run, "--round", 1)
    shown = training_flow(run=run, rounds=2, overrides=STRICTER["limit"][0])
    assert (shown["promoted_round"], shown["pinned"], len(shown["rounds"])) == (1, True, 2)
    assert "Round 1 is pinned, but in breach." in summary_artifact(prefect, run)
    wait_for(lambda: events(prefect, run).count(("breached", 1)) == 1)


def test_the_reported_score_is_from_todays_simulator(run, capsys):
    old = train(cart().training(actor_lr=1e-30).policies(normalize_obs=False), run)[0]
    train(cart(wage=100), run)  # the same policy again, which ties and is not promoted
    command("show", run)
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert last_line.startswith("Round 1 is promoted")
    assert summary(run)["served"]["mean"] == pytest.approx(old["evaluation"]["mean"] + 500)
    fresh = summary(run)["confirmation"]["mean"]
    assert fresh == pytest.approx(old["evaluation"]["mean"] + 500, abs=5)
    assert f"its mean return is {fresh:.5g}" in last_line


@pytest.mark.parametrize(
    "change",
    [{"kwargs": {"wage": 1}}, {"id": "plants:Gusty"}, {"wrappers": ["simulators:ScaleReward"]}],
    ids=lambda change: next(iter(change)),
)
def test_on_change_sees_every_way_to_change_a_simulator(run, change):
    train(cart().environment(on_change="fail"), run)
    with pytest.raises(InputError, match=f"env.{next(iter(change))} changed since round 1"):
        train(TQCConfig().environment(**change), run)
    train(TQCConfig().environment(on_change="drop_replay"), run, 2)
    assert [entry["drops_replay"] for entry in entries(run, "rollout")] == [False, True, False]


def test_a_rerun_says_its_score_and_every_change_of_the_promoted_round(prefect, run, caplog):
    train(improving(), run, 3)
    stage_flow(run, "evaluate", overrides={"env.kwargs.gain": -1})
    reversed_score = entries(run, "evaluate")[-1]["held_out"]["returns"][0]
    assert f"Round 3 has a mean return of {reversed_score:.5g}" in caplog.text
    assert "Round 2 is now promoted: round 3 was judged again" in caplog.text
    wait_for(lambda: ("promoted", 2) in events(prefect, run))
    assert summary(run)["judged"]
    assert summary(run)["served"]["mean"] == summary(run)["rounds"][1]["evaluation"]["mean"]


def test_a_rerun_of_train_that_hands_promotion_back_is_an_event(prefect, run):
    train(improving(), run, 2)
    stage_flow(run, "train", shard=0, overrides={"train.updates": 1})
    wait_for(lambda: events(prefect, run) == [("promoted", 1)], 20)


def test_scoring_an_old_round_again_keeps_its_decision(prefect, run):
    before = train(improving(), run, 2)[0]["evaluation"]
    stage_flow(run, "evaluate", 1, overrides={"evaluate.episodes": 3})
    after = summary(run)["rounds"][0]["evaluation"]
    assert (len(after["returns"]), after["promoted"], after["reason"]) == (
        3,
        True,
        before["reason"],
    )
    command("report", run)
    assert "rejected" not in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("ice", "rules", "reason"),
    [
        (True, {"limits": {"mean": {"min": -99}}}, "in scenario ice, too many to judge the limits"),
        ("moving", {"baseline": "hooks:idle"}, "in scenario ice, and 0 of the baseline's"),
    ],
)
def test_failed_episodes_in_a_scenario_count_and_are_shown(run, ice, rules, reason, capsys):
    config = tiny("plants:Icy").environment(max_failed_episodes=9)
    config.evaluation(episodes=6, scenarios={"ice": {"ice": ice}}, **rules)
    evaluation = train(config, run)[0]["evaluation"]
    assert not evaluation["promoted"]
    assert reason in evaluation["reason"]
    command("show", run)
    command("report", run)
    failed = evaluation["scenarios"]["ice"]["failed_episodes"]
    for text in capsys.readouterr().out, Path("report.html").read_text():
        assert f"failed in {failed} of 6 evaluation episodes in scenario ice" in text


def test_the_summary_follows_a_pin(prefect, run):
    training_flow(improving(), run, rounds=2)
    command("promote", run, "--round", 1)
    assert "Round 1 is pinned" in summary_artifact(prefect, run)
    wait_for(lambda: events(prefect, run).count(("promoted", 1)) == 2)


def test_serving_without_the_mask_is_refused_and_an_export_has_an_input_for_it(run):
    train(tiny("plants:GearsInInfo"), run)
    with pytest.raises(ValueError, match=r"action_mask=info\['action_mask'\]"):
        load_policy(run).act([0, 0])
    with warnings.catch_warnings(action="error"):
        assert load_policy(run).act([0, 0], action_mask=[0, 1, 0]) == 1
    command("export", run, "--out", "policy.onnx")
    inputs = onnxruntime.InferenceSession("policy.onnx").get_inputs()
    assert [each.name for each in inputs] == ["obs", "action_mask"]


def test_a_new_run_obeys_the_action_masks_method(run):
    train(tiny("plants:Gears"), run)
    assert set(rows(run)["actions"]) == {0, 1}


@pytest.mark.parametrize(
    ("format", "extra", "message"),
    [(99, {}, "has format 99"), (1, {"actor.0.gain": np.ones(1)}, "actor.0.gain")],
)
def test_a_policy_file_that_is_not_understood_is_refused(run, format, extra, message):
    from safetensors import safe_open
    from safetensors.numpy import load_file, save

    from tqcflow.stages.policy.policy_file import PolicyFile

    path = run / train(tiny(), run)[0]["checkpoint"]["default"]["policy"]
    with safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["tqcflow"]) | {"format": format}
    with pytest.raises(InputError, match=message):
        PolicyFile.from_bytes(save(load_file(path) | extra, {"tqcflow": json.dumps(description)}))


def test_evaluate_answers_what_if_and_writes_nothing(run, capsys):
    first = train(cart(), run, 2)[0]["evaluation"]
    before = contents(run)

    def asked(*flags):
        command("evaluate", run, "--round", 1, *flags)
        return capsys.readouterr().out

    assert json.loads(asked("--json")) == first
    other = json.loads(asked("--json", "--episodes", 3, "--set", "env.kwargs.wage=2"))
    assert other["returns"][:2] == pytest.approx([x + 10 for x in first["returns"]])
    assert (len(other["returns"]), other.keys()) == (3, first.keys())
    assert "BROKEN Its length of 9 is above" in asked("--set", "env.kwargs.length=9")
    with pytest.raises(InputError, match=r"train.gamma has no effect on an evaluation"):
        asked("--set", "train.gamma=0.5")
    assert contents(run) == before
