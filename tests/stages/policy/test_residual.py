"""A policy that corrects the user's controller."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from runs import command, rows, saved, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.errors import InputError
from tqcflow.stages.policy.policy_file import PolicyFile
from tqcflow.stages.policy.serving import Policy
from tqcflow.stages.store.run import Run


def residual(share=0.1, baseline="hooks:Drifting", **kwargs):
    return (
        tiny(scale=10, **kwargs)
        .policies(residual=share)
        .evaluation(baseline=baseline, promote="manual")
    )


def test_it_begins_as_the_baseline(run):
    train(config := residual(), run)
    untrained = PolicyFile.initial(config, "default", Run.existing(run).state.spaces["default"])
    policy = Policy._trained(untrained, 0, "", baseline=lambda: lambda obs: 3 * obs)
    assert policy.act(np.float32([0.5])) == [1.5]


@pytest.mark.parametrize("general", [{}, {"rollout.num_envs": 2}, {"env.isolate": True}], ids=str)
def test_rows_have_the_base_action_and_stay_near_it(general, run):
    train(residual().general(**general), run, 2)
    for batch in rows(run, 1), rows(run, 2):
        base, later = batch["base_action"][:, 0], batch["new_base_action"][:, 0]
        assert base == pytest.approx(5 * batch["obs"][:, 0] + 0.1 * batch["t"])
        assert later == pytest.approx(5 * batch["new_obs"][:, 0] + 0.1 * (batch["t"] + 1))
        assert batch["actions"][:, 0] - base == pytest.approx(2 * batch["policy_actions"][:, 0])


def test_it_is_served_and_exported_as_it_was_scored(run):
    from hooks import Drifting

    train(residual().policies(recurrent="gru", memory_size=16), run)
    with pytest.raises(
        InputError, match=r"this policy corrects hooks:Drifting\. Pass that as baseline="
    ):
        load_policy(run, 1)
    observations = np.float32([[0.5], [-0.2], [0.9]])
    given, imported = load_policy(run, 1, baseline=Drifting), load_policy(run, 1, trust_code=True)
    actions = np.array([*map(given.act, observations)])
    assert np.array_equal([*map(imported.act, observations)], actions)
    given.reset()
    assert given.act(observations)[0] == pytest.approx(
        actions[0]
    )  # a batch has an instance for each

    command("export", run, "--round", 1, "--out", "policy.onnx")
    session, controller, state = (
        onnxruntime.InferenceSession("policy.onnx"),
        Drifting(),
        np.zeros((1, 16), "f"),
    )
    for obs, action in zip(observations, actions, strict=True):
        feed = {"obs": obs[None], "base_action": np.float64([controller(obs)]), "state": state}
        exported, state, _ = session.run(None, feed)
        assert exported[0] == pytest.approx(action, abs=1e-5)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (residual(baseline=None), "needs a controller to correct"),
        (residual().general(start_from="logs"), "does not combine with start_from: logs"),
        (residual().environment("simulators:Chooser", kwargs={}), "needs continuous actions"),
    ],
)
def test_what_cannot_be_corrected_is_refused(config, message, run):
    with pytest.raises(InputError, match=message):
        config.build(run)


def test_logs_are_refused_in_either_order(run):
    Path("log.csv").write_text("obs,action,reward,terminated\n0.5,0.5,0,1\n")
    with pytest.raises(InputError, match="does not combine with imported logs"):
        command("import", run, "log.csv", "--source", saved(residual()))
    command("import", run, "log.csv", "--source", saved(tiny(scale=10)))
    with pytest.raises(InputError, match="does not combine with imported logs"):
        residual().build(run)


@pytest.mark.learning
@pytest.mark.parametrize(("share", "lowest", "highest"), [(0.3, -0.25, 0), (0.02, -1, -0.6)])
def test_it_mends_the_baseline_as_far_as_it_may(share, lowest, highest, run):
    config = (
        residual(share)
        .rollouts(steps=300)
        .training(updates=500, gamma=0, actor_lr=3e-3, critic_lr=3e-3)
    )
    train(config.training(minibatch_size=64).evaluation(episodes=50), run, 4)
    score = summary(run)["rounds"][-1]["evaluation"]
    assert score["baseline"]["mean"] == pytest.approx(
        -1, abs=0.15
    )  # it does half of what it should
    assert lowest < score["mean"] < highest
