import logging

import numpy as np
import pytest
import torch
from runs import classic, contents, digests, entries, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.errors import DivergedError, InputError
from tqcflow.stages.policy.loading import find_policy
from tqcflow.stages.store.run import Run
from tqcflow.stages.train.replay import Replay


def learns(config):
    config.rollouts(steps=200).policies(hidden=[32, 32]).evaluation(episodes=10)
    rates = dict.fromkeys(["actor_lr", "critic_lr", "alpha_lr"], 3e-3)
    return config.training(
        critic_hidden=[32, 32], updates=300, minibatch_size=64, gamma=0.5, **rates
    )


@pytest.mark.parametrize(
    ("settings", "learner"),
    [
        ({}, "tuned"),
        ({"n_step": 2, "num_sgd_iter": 3}, "tuned"),
        ({"grad_clip": 10}, "tuned"),
        ({"recipe": "classic"}, "tuned"),
        ({"recipe": "classic", "grad_clip": 10}, "tuned"),
    ],
)
@pytest.mark.learning
def test_it_learns_to_follow_a_target(run, settings, learner):
    last = train(learns(tiny()).training(device="cpu", **settings), run, 4)[-1]
    assert last["learner"] == f"{learner} update on cpu"
    assert last["evaluation"]["mean"] > -0.5  # acting 0 scores −2
    assert load_policy(run).act([0.5]) == pytest.approx([0.5], abs=0.15)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_auto_learns_on_the_gpu_and_continues_on_the_cpu(run):
    assert train(learns(tiny()), run, 4)[-1]["learner"] == "graph update on cuda:0"
    assert train(learns(tiny()).training(device="cpu"), run)[0]["evaluation"]["mean"] > -0.5


def test_a_missing_gpu_is_an_error(run):
    with pytest.raises(InputError, match=r"train.device is cuda:99"):
        tiny().training(device="cuda:99").build(run)
    assert not run.exists()


def test_falling_back_to_the_reference_says_why(run, caplog):
    with caplog.at_level(logging.WARNING, "tqcflow"):
        train(tiny().policies(activation="elu").training(device="cpu"), run, 2)
    assert caplog.text.count("the tuned update lacks ELU layers") == 1


def test_the_temperature_does_not_depend_on_the_actions_units(tmp_path):
    curves = [
        [own["metrics"]["default"]["alpha"] for own in train(config, tmp_path / str(scale), 4)]
        for scale in (0.01, 1)
        for config in [tiny(scale=scale).training(updates=50, alpha_lr=0.01)]
    ]
    assert curves[0] == pytest.approx(curves[1], rel=1e-5)
    assert curves[0][-1] < 0.5


@pytest.mark.parametrize("settings", [{}, {"grad_clip": 1.0}, {"replay_capacity": 33, "n_step": 3}])
def test_a_restart_between_rounds_changes_nothing(tmp_path, settings):
    config = tiny().training(updates=50, **settings).rollouts(shards=2, num_envs=2)
    train(config, tmp_path / "calm", 3)
    for _ in range(3):
        train(config, tmp_path / "restarted")
    assert len(set(digests(tmp_path / "calm"))) == 3
    for folder in "checkpoints", "samples":
        assert contents(tmp_path / "calm" / folder) == contents(tmp_path / "restarted" / folder)


def test_another_seed_gives_other_tensors(tmp_path):
    assert len({train(tiny().general(seed=s), tmp_path / str(s))[0]["digest"] for s in (0, 1)}) == 2


@pytest.mark.parametrize(
    ("settings", "updates"),
    [({"updates_per_step": 0.5}, 10), ({"updates": 7}, 7), ({"updates": 7, "num_sgd_iter": 3}, 9)],
)
def test_the_true_count_of_updates_is_recorded(run, settings, updates):
    assert train(tiny().training(**{"updates": None, **settings}), run)[0]["updates"] == updates


def replayed(run, round, config, replay=None):
    opened = Run.existing(run)
    replay = replay or Replay("default", find_policy(opened, 1, None).file, config.train)
    replay.update(opened, round, {})
    return replay, replay.rows()


def test_replay_holds_the_newest_rows_and_reads_only_new_files(run):
    config = tiny("Counter", length=20).training(replay_capacity=25)
    rounds = train(config, run, 4)
    warm, _ = replayed(run, 3, config)
    cold, expected = replayed(run, 4, config)
    assert cold.size == 25
    assert expected["obs"][:, 0].tolist() == [*range(15, 20), *range(20)]
    for own in rounds[:3]:
        (run / own["samples"][0]).unlink()
    assert replayed(run, 4, config, warm)[1] == expected


def test_returns_are_recomputed_when_gamma_or_n_changes(run):
    train(tiny("Counter", ending="truncated"), run)
    _, batch = replayed(run, 1, tiny().training(gamma=0.9, n_step=3))
    names = "obs", "n_step_return", "n_step_discount", "n_step_obs"
    found = {tuple(row) for row in np.column_stack([batch[name] for name in names])}
    assert np.array(sorted(found)) == pytest.approx(np.array([[0, 2.8, 0.81, 2], [1, 2, 0.9, 2]]))


def test_a_replay_that_cannot_fit_is_refused(run):
    with pytest.raises(InputError, match=r"train.replay_capacity is 1,000,000,000,000 rows"):
        tiny().training(replay_capacity=10**12).build(run)


@pytest.mark.parametrize("settings", [{}, {"grad_clip": 1.0}, {"prioritized": True}])
def test_a_diverged_learner_commits_nothing(run, settings):
    first = train(classic("Counter", length=10).training(**settings), run)[0]
    overflowing = [{"id": "hooks:scale", "kwargs": {"by": 3e37}}]  # once two steps are added up
    checkpoints = contents(run / "checkpoints")
    with pytest.raises(DivergedError, match="round 2: critic_loss of policy default is not finite"):
        train(tiny("Counter").rollouts(postprocessors=overflowing).training(n_step=2), run)
    assert contents(run / "checkpoints") == checkpoints
    assert len(entries(run, "train")) == 1
    assert load_policy(run).digest == first["digest"]


def test_old_learners_are_pruned_but_not_the_promoted_one(run):
    train(tiny().training(keep_learners=2), run)
    train(tiny().evaluation(every=100), run, 4)
    checkpoints = [own["checkpoint"]["default"] for own in summary(run)["rounds"]]
    assert [bool(files["learner"]) for files in checkpoints] == [True, False, False, True, True]
    named = {path for files in checkpoints for path in files.values() if path}
    assert {f"checkpoints/{name}" for name in contents(run / "checkpoints")} == named
    assert [entry["pruned"] for entry in entries(run, "train")] == [[], [], [], [2], [3]]
