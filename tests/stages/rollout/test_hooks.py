import re
from base64 import b64decode

import numpy as np
import pytest
from runs import entries, rows, tiny, train

from tqcflow.flows.ui.summary_page import summary_page
from tqcflow.stages.errors import TqcflowError
from tqcflow.stages.policy.acting import Actor
from tqcflow.stages.policy.policy_file import PolicyFile
from tqcflow.stages.store.run import Run


def test_callbacks_and_postprocessors_run_in_order_and_shape_the_returns(run):
    config = tiny("Counter").rollouts(callbacks=["hooks:Diary"]).training(gamma=0.5)
    train(config.rollouts(postprocessors=[{"id": "hooks:scale", "kwargs": {"by": 3}}]), run)
    batch = rows(run)
    assert set(batch["diary"]) == {"start 0, step 1, step 2, end"}
    assert (batch["rewards"][:2].tolist(), batch["train_rewards"][:2].tolist()) == (
        [1, 2],
        [103, 106],
    )
    assert batch["discounted_return"][0] == 156


def test_custom_metrics_reach_the_manifest_and_the_ui(run):
    diary = {"id": "hooks:Diary", "kwargs": {"name": "<b>](x)"}}
    result = train(tiny("Counter").rollouts(callbacks=[diary], shards=2, steps=1000), run)[0]
    assert result["custom_metrics"] == {"slot": {"count": 500, "mean": 0.5, "min": 0, "max": 1}}
    assert result["histograms"]["<b>](x)"]["counts"] == pytest.approx([500, *[0] * 18, 500])
    assert [entry["custom_metrics"]["slot"]["count"] for entry in entries(run, "rollout")] == [
        250,
        250,
    ]
    page = summary_page(str(run), Run.existing(run).state).partition("## Config")[0]
    pictures = [b64decode(data).decode() for data in re.findall(r"base64,([^)]+)", page)]
    assert (">slot<" in pictures[-2], "&lt;b&gt;](x)" in pictures[-1]) == (True, True)
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("replace", "hooks:misbehave changed rewards.*Shape train_rewards"),
        ("in place", r"hooks:misbehave raised ValueError: .*read-only\n.*hooks.py"),
        ("nan", "made column train_rewards nan at t = 1"),
        ("sometimes", "only some of the batches have extra"),
        ("return", "must return a SampleBatch or None"),
    ],
)
def test_a_wrong_postprocessor_commits_nothing(run, how, message):
    wrong = {"id": "hooks:misbehave", "kwargs": {"how": how}}
    with pytest.raises(TqcflowError, match=message):
        train(tiny("Counter").rollouts(postprocessors=[wrong]), run)
    assert not entries(run, "rollout")


def test_info_columns_hold_each_steps_own_values(run):
    train(tiny("Chooser").rollouts(steps=400, info_columns=["heat", "gear", "absent"]), run)
    batch = rows(run)
    assert batch["info_heat"].tolist() == [[1], [2], [3], [4]] * 100
    assert batch["info_gear"].tolist() == [
        "low" if x == 25 else None for x in batch["actions"][:, 1]
    ]
    assert [None] * 4 in batch["info_gear"].reshape(-1, 4).tolist()  # in a whole episode, too
    assert np.isnan(batch["info_absent"]).all()


@pytest.mark.parametrize("random_steps", [0, 20])
def test_noise_is_held_for_several_steps(run, random_steps):
    config = tiny("Counter", length=7).rollouts(steps=14, noise_repeat=3, random_steps=random_steps)
    train(config, run)
    noise = rows(run)["policy_actions"][:, 0]
    if not random_steps:
        actor = Actor(
            PolicyFile.initial(config, "default", Run.existing(run).state.spaces["default"])
        )
        mean, log_std = actor.forward(rows(run)["obs"], actor.blank_states(14))[0].T
        noise = (np.arctanh(noise) - mean) / np.exp(log_std)
    assert (np.flatnonzero(abs(np.diff(noise)) > 1e-3) + 1).tolist() == [3, 6, 7, 10, 13]


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize("n_step", [1, 3])
def test_hindsight_relabels_with_later_goals_and_counts_for_nothing(run, n_step, isolate):
    config = (
        tiny("Goals")
        .rollouts(hindsight=True, steps=50, random_steps=51)
        .environment(isolate=isolate)
    )
    result = train(config.training(n_step=n_step, updates=None), run, 2)[0]
    assert (result["env_steps"], result["updates"], result["evaluation"]["success_rate"]) == (
        50,
        50,
        0,
    )
    assert "random" in set(rows(run, 2)["source"])

    everything = rows(run)
    batch = everything.take(np.flatnonzero(everything["source"] == "hindsight"))
    achieved, goal = batch["new_obs"][:, 0], batch["new_obs"][:, 1]
    assert batch.count == 4 * 50
    assert (batch["obs"][:, 1] == goal).all()
    assert ((achieved <= goal) & (goal <= 5)).all()
    assert set(goal[achieved == 1]) == set(range(n_step, 6))
    assert (batch["rewards"] == (achieved == goal) - 1).all()
    assert batch["n_step_offset"].max() == n_step - 1
    assert (goal[np.arange(batch.count) + batch["n_step_offset"]] == goal).all()
    assert len(set(batch["eps_id"])) == (batch["t"] == 0).sum() == batch["truncateds"].sum()


def test_a_relabelled_episode_ends_where_its_goal_is_reached(run):
    train(tiny("Goals", ends_at_goal=True).rollouts(hindsight=1, steps=5).training(n_step=5), run)
    relabelled = rows(run).take(range(5, rows(run).count))
    assert relabelled["terminateds"].tolist() == [False, False, False, True]  # one short of goal 5
    assert not relabelled["truncateds"].any()
