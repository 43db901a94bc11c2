"""Messages name the cause, and claim no more than is known."""

from pathlib import Path

import pytest
from runs import command, rows, tiny, tqcflow, train

from tqcflow.flows import training_flow
from tqcflow.stages.errors import InputError, SimulatorError

OLD_GYM = {
    "space": "class Rig(plants.Cart):\n    def __init__(self):\n        super().__init__()\n        self.action_space = gym.Box()",
    "simulator": "class Rig(gym.Env): pass",
}


def test_tensors_with_gradients_are_taken(run):
    train(tiny("plants:Learned"), run)
    batch = rows(run)
    assert batch["rewards"] == pytest.approx(-abs(batch["new_obs"] @ [1, -1]), abs=1e-6)


@pytest.mark.parametrize("where", ["obs", "reward"])
def test_a_number_too_large_for_a_float_names_episode_and_step(run, where):
    with pytest.raises(SimulatorError, match=r"episode r1-s0-e0, .*step 2: .*too large"):
        train(tiny("plants:Enormous", where=where), run)


@pytest.mark.parametrize("source", OLD_GYM.values(), ids=OLD_GYM)
def test_the_old_gym_is_named(run, source):
    Path("gym.py").write_text("class Box: pass\nclass Env: pass")
    Path("rig.py").write_text(f"import gym, plants\n{source}")
    with pytest.raises(InputError, match=r"old package gym.*shimmy"):
        train(tiny("rig:Rig"), run)


def test_an_unknown_command_lists_them_all():
    said = tqcflow("learn", status=2).stderr
    assert all(verb in said for verb in ("check", "train", "verify"))


def test_export_says_why_nothing_is_promoted(run):
    train(tiny().evaluation(limits={"mean": {"min": 9}}), run)
    with pytest.raises(InputError, match=r"is below the limit of 9.*--round"):
        command("export", run, "--out", "policy.onnx")


def test_progress_marks_an_older_score(prefect, run, logged, caplog):
    mean = training_flow(tiny().evaluation(every=2), run, rounds=4)["rounds"][1]["evaluation"][
        "mean"
    ]
    assert f"Round 2: 40 steps, return {mean:.5g}, " in caplog.text
    assert f"Round 3: 60 steps, return {mean:.5g} in round 2, " in caplog.text


def test_one_episode_has_no_interval(run, capsys):
    train(tiny().evaluation(episodes=1), run)
    command("show", run)
    assert "over 1 held-out episode." in capsys.readouterr().out


def test_the_success_rate_is_shown_when_it_decides(run, capsys):
    config = tiny("plants:Cart").evaluation(metric="success_rate", episodes=5)
    rate = train(config, run)[0]["evaluation"]["held_out"]["success_rate"]
    command("show", run)
    assert f"a success rate of {rate:.0%}" in capsys.readouterr().out


def test_a_scenario_may_have_other_bounds(run):
    config = tiny("plants:Cart").evaluation(scenarios={"short track": {"track": 5}})
    evaluation = train(config, run)[0]["evaluation"]
    assert evaluation["scenarios"]["short track"]["returns"] == evaluation["returns"]
