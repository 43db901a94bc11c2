"""Starting from logs and from a baseline, and learning without a simulator's steps."""

from pathlib import Path

import numpy as np
import pytest
from runs import command, digests, rows, saved, summary, tiny, train

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.config.model import TrainConfig
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.plan.charges import Charges
from tqcflow.stages.report.curves import read_records
from tqcflow.stages.report.page import render
from tqcflow.stages.store.plan import Plan
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step
from tqcflow.stages.train.row_weights import draw_rows, row_weights

GRID = np.linspace(-0.6, 0.6, 7)


def learner(simulator="Target", updates=3000):
    config = tiny(simulator).training(updates=updates, minibatch_size=64, gamma=0)
    return config.training(actor_lr=3e-3, critic_lr=3e-3, critic_hidden=[32, 32])


def log_of(controller, reward=lambda obs, action: -abs(obs - action)):
    rng = np.random.default_rng(0)
    pairs = [(obs, controller(obs, rng)) for obs in rng.uniform(-0.8, 0.8, 2000)]
    lines = [f"{obs},{action},{reward(obs, action)},1" for obs, action in pairs]
    Path("log.csv").write_text("\n".join(["obs,action,reward,terminated", *lines]))
    return "log.csv"


def actions(run, round):
    return np.ravel([load_policy(run, round).act([x]) for x in GRID])


@pytest.mark.learning
def test_a_deterministic_controller_is_cloned_and_then_outgrown(run):
    command("import", run, log_of(lambda obs, _: obs / 2), "--source", saved(learner()))
    (first,) = train(TQCConfig().general(start_from="logs"), run)
    assert (first["env_steps"], first["updates"], first["samples"]) == (0, 3000, [])
    assert actions(run, 1) == pytest.approx(GRID / 2, abs=0.04)

    config = TQCConfig().rollouts(steps=200).training(updates=400, imitation_half_life=100)
    later = train(config, run, 8)
    assert set(rows(run, 2)["source"]) == {"policy"}
    means = [each["evaluation"]["mean"] for each in (first, *later)]
    assert min(means[1:]) > 1.2 * means[0]  # returns are negative
    assert actions(run, 9) == pytest.approx(GRID, abs=0.1)


def test_a_noisy_log_is_improved_on_without_a_step(run):
    noisy = log_of(lambda obs, rng: np.clip(obs / 2 + rng.normal(0, 0.5), -1, 1))
    command("import", run, noisy, "--source", saved(learner().rollouts(steps=0)))
    train(TQCConfig().general(start_from="logs"), run)
    assert actions(run, 1) == pytest.approx(GRID, abs=0.12)  # cloning would be off by 0.3


@pytest.mark.parametrize(("errs", "wanted"), [(0.0, 0), (0.3, 1)], ids=["exact", "noisy"])
@pytest.mark.learning
def test_choices_are_cloned_and_improved_where_the_log_shows_how(run, errs, wanted):
    log = log_of(lambda obs, rng: int(rng.random() < errs), lambda obs, action: action)
    command("import", run, log, "--source", saved(learner("Switch").general(start_from="logs")))
    train(TQCConfig(), run)
    assert actions(run, 1).tolist() == [wanted] * 7


def test_the_baseline_plays_round_1_and_is_imitated(run):
    config = learner(updates=2000).general(start_from="baseline").rollouts(baseline_steps=500)
    first, second = train(config.evaluation(baseline="hooks:follow"), run, 2)
    assert (first["env_steps"], first["rollout_return"], second["env_steps"]) == (500, 0, 20)
    assert [set(rows(run, n)["source"]) for n in (1, 2)] == [{"baseline"}, {"policy"}]
    assert actions(run, 1) == pytest.approx(GRID, abs=0.05)
    command("replay", run, "r1-s0-e3")


def test_rounds_without_steps_repeat_and_their_schedules_count_updates(run, tmp_path):
    config = tiny().rollouts(steps=0, shards=3).training(actor_lr=[[0, 0.01], [20, 0]])
    for each in run, tmp_path / "twin":
        command("import", each, log_of(lambda obs, _: obs), "--source", saved(config))
    train(config, run, 3), train(config, tmp_path / "twin"), train(config, tmp_path / "twin", 2)
    assert digests(run) == digests(tmp_path / "twin")
    assert actions(run, 1).tolist() != actions(run, 2).tolist() == actions(run, 3).tolist()
    with LocalRunner(Run.existing(run)) as runner:
        for stage in "rollout", "train":
            assert runner.execute(Step(stage, 1, rerun=True)) is Outcome.REPRODUCED
    assert [each["env_steps"] for each in summary(run)["rounds"]] == [0, 0, 0]
    page = render(read_records([str(run)]))
    assert ">updates<" in page
    assert "environment steps<" not in page


def test_a_round_that_collects_nothing_makes_5000_updates():
    assert TrainConfig().updates_per_epoch(0) == 5000


def test_without_rows_there_is_nothing_to_start_from(run):
    with pytest.raises(InputError, match=r"round 1 collects nothing.*tqcflow import"):
        train(tiny().general(start_from="logs"), run)
    with pytest.raises(ValueError, match=r"evaluate.baseline names no controller"):
        tiny().general(start_from="baseline").validate()


def test_steps_are_no_goal_for_a_run_that_takes_none(prefect, run):
    from tqcflow.flows import training_flow

    with pytest.raises(InputError, match=r"--steps can never be reached"):
        training_flow(tiny().rollouts(steps=0), run, steps=100)


def test_the_hold_fades_and_the_dropped_quantiles_return(run):
    config = tiny().general(start_from="baseline").evaluation(baseline="hooks:follow")
    config.training(imitation=10, imitation_half_life=4, n_quantiles=25)
    plans = [
        each["plan"]["default"] for each in train(config.environment(kwargs={"bonus": 5}), run, 4)
    ]
    shares = [each["imitation"] for each in plans]
    assert 0.9 < shares[0] > shares[1] > shares[2] > shares[3]
    dropped = [each["top_quantiles_to_drop_per_net"] for each in plans]
    assert (dropped[0], dropped[3]) == (1, 5)


@pytest.mark.parametrize(("new", "share"), [(0, 0), (2000, 0.1), (50_000, 0.5), (900_000, 0.9)])
def test_new_rows_are_not_drowned_by_a_long_log(new, share):
    nothing = np.zeros(10**6, bool)
    weights = row_weights(Plan(recent_rows=new), Charges(nothing, nothing, nothing))
    drawn = draw_rows(
        np.ones(10**6) if weights is None else weights, 20_000, np.random.default_rng(0)
    )
    assert (drawn >= 10**6 - new).mean() == pytest.approx(share, abs=0.01)
