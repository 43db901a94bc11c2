"""Starting from logs and from a baseline, and learning without a simulator's steps."""

from pathlib import Path

import numpy as np
import pytest
from runs import command, digests, rows, saved, summary, tiny, train

from tqcflow.stages import TQCConfig, load_policy
from tqcflow.stages.config.model import Config, TrainConfig
from tqcflow.stages.engine.runner import LocalRunner
from tqcflow.stages.errors import InputError
from tqcflow.stages.learner.setup import Hyperparameters
from tqcflow.stages.report.curves import read_records
from tqcflow.stages.report.page import render
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step
from tqcflow.stages.train.steps.cloning import cloning_share, draw_rows, with_cloning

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


def test_the_hold_follows_the_cloning_error_and_fades():
    train = TrainConfig(imitation=0.1, imitation_half_life=10)
    shares = [cloning_share(train, *x) for x in ((0.1, 0), (0.1, 10), (0.0, 0), (0.1, 200))]
    assert shares == pytest.approx([1 / 2, 1 / 3, 100 / 101, 0])


@pytest.mark.parametrize(("steps", "expected"), [(1000, [1, 3, 5]), (0, [5, 5, 5])])
def test_a_held_actor_drops_fewer_quantiles_unless_it_is_offline(steps, expected):
    config = Config.model_validate({"env": {"id": "Pendulum-v1"}, "rollout": {"steps": steps}})
    settings = Hyperparameters(-1, drop_per_critic=5)
    assert [with_cloning(settings, config, x).drop_per_critic for x in (0.999, 0.5, 0)] == expected


@pytest.mark.parametrize(("new", "share"), [(0, 0), (2000, 0.1), (50_000, 0.5), (900_000, 0.9)])
def test_new_rows_are_not_drowned_by_a_long_log(new, share):
    drawn = draw_rows(10**6, new, 20_000, np.random.default_rng(0))
    assert (drawn >= 10**6 - new).mean() == pytest.approx(share, abs=0.01)
