"""A round is fit only once fresh episodes have shown it, and only while no others say otherwise."""

import json
import warnings
from pathlib import Path

import pytest
import verdicts
from runs import certify, command, contents, entries, learn, saved, summary, tiny, train
from scripted import FRESH

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.engine.judging import probe_steps
from tqcflow.stages.engine.planner import Goal, Planner, whole_stage
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.promotion.pin import pin
from tqcflow.stages.seeds import confirmation_seed
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step

COOL = {"info_heat": {"of": "max", "max": 332}}


def plant(limits=COOL, **kwargs):
    return tiny("scripted:Plant", **kwargs).evaluation(baseline="scripted:zero", limits=limits)


def rerun(run, stage, overrides=None, round=None):
    """As `tqcflow rerun` does, without Prefect."""
    with LocalRunner(Run.existing(run)) as runner:
        step = Step(stage, round or runner.run.state.last_trained, 0, True, overrides or {})
        outcomes = [runner.execute(each) for each in whole_stage(runner.run, step)]
        finish(runner)
    return outcomes


def finish(runner, steps=99):
    planner = Planner(runner.run, Goal(rounds=runner.run.state.last_trained or 1))
    while steps and (missing := planner.next_steps()):
        runner.execute(missing[0])
        steps -= 1
    return steps


@pytest.mark.parametrize("case", ["violates in 7%", "equals the baseline"])
@pytest.mark.slow
def test_many_rounds_do_not_get_a_bad_policy_called_fit(case, monkeypatch):
    """Before confirmation, nearly every such run was."""
    monkeypatch.setenv("PYTHONPATH", str(Path(verdicts.__file__).parent))
    assert sum(verdicts.ever_fit(case, seed, rounds=5) for seed in range(6)) <= 1


def test_a_clean_policy_is_confirmed_and_the_words_give_the_evidence(run):
    shown = learn(plant().evaluation(scenarios={"easy": {"lead": 2}}), run)
    assert (shown["standing"], shown["promoted_round"]) == ("fit", 1)
    assert "beats the baseline by 1 (at least 1) in mean return, on 86 fresh" in shown["verdict"]
    assert "was at most 332 in all 86 episodes, so in at least 95%" in shown["verdict"]
    assert shown["confirmation"]["scenarios"]["easy"]["returns"] == [2] * 86
    assert shown["rounds"][0]["evaluation"]["promoted"]
    with warnings.catch_warnings(action="error"):
        assert load_policy(run).round == 1


def test_a_good_score_alone_promotes_nothing(run):
    shown = learn(plant(hot=0.3, when="fresh"), run, 3)
    assert (shown["standing"], shown["promoted_round"]) == (None, None)
    assert "info_heat was at most 332 in only" in shown["verdict"]
    assert all(each["candidate"] for each in entries(run, "evaluate"))
    played = [len(each["scores"]["returns"]) for each in entries(run, "confirm")]
    assert (len(played), max(played) < 86) == (3, True)  # each gave up at its first failure


def test_after_a_slip_the_candidate_with_the_most_room_is_tried(run):
    config = tiny("scripted:Bold", hot=0.3, when="fresh")
    config.evaluation(baseline="scripted:zero", limits=COOL)
    means = {x["round"]: x["evaluation"]["mean"] for x in learn(config, run, 5)["rounds"]}
    attempts = Run.existing(run).state.attempts
    last = [each.round for each in attempts if each.after == 5]
    left = sorted(means.keys() - {x.round for x in attempts if x.after < 5}, key=means.get)
    assert len(left) >= 2
    assert last == left


def test_each_attempt_has_seeds_of_its_own():
    seeds = [confirmation_seed(0, attempt, n) for attempt in (1, 2, 3) for n in range(500)]
    assert len(set(seeds)) == 1500
    assert all(seed in FRESH for seed in seeds)


def test_held_out_episodes_count_against_a_round(run):
    assert not certify_new(plant(hot=1, when="held-out"), run)
    assert summary(run)["promoted_round"] is None


def certify_new(config, run):
    train(config, run)
    return certify(run)


def test_a_rerun_with_more_episodes_counts_and_a_smaller_one_does_not_undo_it(run):
    assert learn(plant(hot=0.05, when="deciding"), run)["standing"] == "fit"
    rerun(run, "evaluate", {"evaluate.episodes": 200})
    assert summary(run)["standing"] == "breach"
    rerun(run, "evaluate", {"evaluate.episodes": 2})
    assert (summary(run)["standing"], len(summary(run)["served"]["returns"])) == ("breach", 200)
    assert not certify(run)


def test_a_round_in_breach_is_refused_unless_it_is_named_or_pinned(run):
    learn(plant(), run)
    learn(TQCConfig().evaluation(limits={"info_heat": {"of": "max", "max": 4}}), run)
    for take in lambda: load_policy(run), lambda: command("export", run, "--out", "a.onnx"):
        with pytest.raises(InputError, match=r"in breach.*round=1 or --round 1"):
            take()
    assert not Path("a.onnx").exists()
    with pytest.warns(UserWarning, match="in breach"):
        assert load_policy(run, 1).round == 1
    pin(Run.existing(run), 1)
    with pytest.warns(UserWarning, match="is pinned, but in breach"):
        assert load_policy(run).round == 1


def test_a_loss_in_a_scenario_is_no_fit(run):
    shown = learn(plant().evaluation(scenarios={"storm": {"lead": -1}}), run)
    assert shown["standing"] is None
    assert "it loses to the baseline in scenario storm by 1 (at least 1)" in shown["verdict"]


@pytest.mark.parametrize(
    "setting", [{"evaluate.scenarios": {}}, {"evaluate.limits": {}, "evaluate.baseline": None}]
)
def test_a_rerun_cannot_set_the_rules_aside(run, setting):
    learn(plant().evaluation(scenarios={"hot": {"hot": 1}}), run)
    rerun(run, "evaluate", setting)
    assert summary(run)["promoted_round"] is None
    with pytest.raises(InputError, match=r"cannot change a rerun of confirm|has no confirmation"):
        rerun(run, "confirm", setting)


def test_without_rules_nothing_is_confirmed_or_called_fit(run, capsys):
    shown = learn(tiny(), run)
    assert (shown["standing"], shown["promoted_round"], entries(run, "attempt")) == (
        "no_rules",
        1,
        [],
    )
    assert not certify(run)
    command("list", run.parent)
    command("report", run)
    assert "no rules" in capsys.readouterr().out
    assert 'class="verdict no_rules"' in Path("report.html").read_text()


def test_it_is_the_same_however_it_is_sharded_and_stopped(tmp_path):
    config = plant(hot=0.01, limits={"info_heat": {"of": "max", "max": 332, "rate": 0.05}})
    whole = learn(config, tmp_path / "whole")["confirmation"]
    config.evaluation(shards=3).build(run := tmp_path / "stopped").close()
    while True:
        with LocalRunner(Run.existing(run)) as runner:
            if finish(runner, steps=2):
                break
    assert summary(run)["confirmation"] | {"time": ""} == whole | {"time": ""}
    assert (len(entries(run, "attempt")), whole["confirmed"], whole["episodes"] > 86) == (
        1,
        True,
        True,
    )
    before = contents(run)
    assert rerun(run, "confirm") == [Outcome.REPRODUCED] * 3
    assert contents(run) == before


def test_a_rerun_that_goes_otherwise_adds_evidence_and_proves_nothing(run):
    learn(plant(noise=0.1), run)
    assert rerun(run, "confirm") == [Outcome.ADDED]
    assert [each["risk"] for each in entries(run, "confirm")] == [pytest.approx(0.0125), 0]
    assert summary(run)["standing"] == "fit"


def test_certify_stores_a_tighter_claim(run, capsys):
    learn(plant().evaluation(promote="manual"), run)
    assert (summary(run)["standing"], entries(run, "attempt")) == (None, [])
    assert certify(run, "--episodes", 500, "--json")
    said = json.loads(capsys.readouterr().out)
    assert (said["standing"], said["promoted_round"], said["confirmation"]["episodes"]) == (
        "fit",
        None,
        500,
    )
    assert "so in at least 99.2% of all episodes" in said["verdict"]  # 0.025 ** (1 / 500)
    with pytest.raises(InputError, match=r"needs at least 94 episodes.*Raise --episodes"):
        certify(run, "--episodes", 93)
    with pytest.raises(InputError, match="no trained round 7"):
        certify(run, "--round", 7)


def test_a_pin_without_proof_is_unproven_until_it_is_certified(run):
    train(plant().evaluation(promote="manual"), run)
    pin(Run.existing(run), 1)
    assert summary(run)["standing"] == "unproven"
    with pytest.warns(UserWarning, match="not shown to be fit.*tqcflow certify"):
        load_policy(run)
    assert certify(run)
    assert summary(run)["standing"] == "fit"


@pytest.mark.slow
def test_failed_episodes_are_no_evidence(run):
    shown = learn(plant(fails=0.04).environment(max_failed_episodes=2), run)
    assert shown["standing"] is None
    assert "more than for the baseline" in shown["verdict"]
    failed = entries(run, "confirm")[0]["scores"]["failed_episodes"][0]
    with pytest.raises(RuntimeError, match=f"episode {failed['id']}, seed {failed['seed']}"):
        command("replay", run, failed["id"])


def test_stop_at_reads_the_episodes_that_did_not_pick_the_round(run):
    assert learn(tiny("scripted:Lucky"), run)["served"]["mean"] == 2
    state = Run.existing(run).state
    assert [Goal(stop_at=x).good_enough(state) for x in (1, 1.5)] == [True, False]


def test_a_rule_that_cannot_be_shown_is_refused_before_any_work(run):
    strict = {"info_heat": {"of": "max", "max": 332, "rate": 0.001}}
    with pytest.raises(InputError, match=r"info_heat cannot be shown.* 3,688 episodes.* is 2,000"):
        plant(strict).build(run)
    assert not run.exists()


def test_the_verdict_says_when_the_next_attempt_needs_more_episodes(run):
    config = plant(lead=0, limits={}).evaluation(max_episodes=80)
    train(config, run)
    certify(run)
    with pytest.raises(
        InputError, match=r"needs at least 94 episodes.*Raise evaluate.max_episodes"
    ):
        certify(run)


def test_check_says_what_a_confirmation_takes(run, capsys):
    command("check", saved(plant().evaluation(scenarios={"easy": {"lead": 2}})), "--json")
    found = json.loads(capsys.readouterr().out)
    assert found["confirmation_episodes"] == 86
    # An evaluation plays 2 episodes in each of 4 sets, and 2.4 more.
    assert found["confirmation_seconds"] == pytest.approx(
        found["round_seconds"]["evaluate"] * 344 / 10.4
    )


def test_a_new_run_needs_no_probe(run):
    plant().build(run).close()
    assert probe_steps(Run.existing(run)) == []
