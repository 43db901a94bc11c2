"""Hard bounds and history hold wherever a policy acts, and are what it learnt from."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import ovens
import pytest
from onnx.reference import ReferenceEvaluator
from runs import command, learn, rows, summary, tiny, train

from tqcflow.stages import load_policy
from tqcflow.stages.learner.backends.catalog import Reference
from tqcflow.stages.policy.tensor_file import unpack
from tqcflow.stages.seeds import evaluation_seed
from tqcflow.stages.train import stage

COMBINED = [
    {},
    {"policy.residual": 0.2},
    {"policy.max_change": 0.5},
    {"policy.history": 3, "policy.residual": 0.5, "policy.max_change": 5},
    {"policy.history": 1, "policy.recurrent": "gru", "policy.memory_size": 16},
    {"rollout.num_envs": 3, "policy.history": 2},
    {"start_from": "baseline"},
]


def bounded(**keys):
    config = tiny("ovens:Guarded").policies(bounds="ovens:gentle").rollouts(steps=60)
    return config.evaluation(baseline="ovens:thermostat").general(**keys)


@pytest.mark.parametrize("keys", COMBINED, ids=str)
def test_the_bounds_hold_everywhere_and_both_exports_agree(keys, run):
    train(bounded(**keys), run, 2)  # the simulator fails on any action outside
    for out in "policy.onnx", "policy.c":
        command("export", run, "--round", 2, "--out", out)
    subprocess.run(
        "cc -Wall -Werror policy.c policy_test.c -lm -o test && ./test", shell=True, check=True
    )
    policy, env = load_policy(run, 2, trust_code=True), ovens.Guarded()
    model, other = onnxruntime.InferenceSession("policy.onnx"), ReferenceEvaluator("policy.onnx")
    inputs = {each.name: each.shape for each in model.get_inputs()}
    (obs, _), state = env.reset(seed=1), np.zeros((1, inputs.get("state", [0, 0])[1]), np.float32)
    for _ in range(10):
        low, high = np.float32(ovens.gentle(obs)).reshape(2, 1, 1)
        feed = {"obs": obs[None], "action_low": low, "action_high": high, "state": state}
        feed = {
            name: (feed | {"base_action": ovens.thermostat(obs)[None]})[name] for name in inputs
        }
        exported, *more = model.run(None, feed)
        state, action = more[0], policy.act(obs)
        assert exported[0] == pytest.approx(action, abs=1e-3)
        assert other.run(None, feed)[0] == pytest.approx(exported, abs=1e-3)
        obs, *_ = env.step(action)


def test_the_learner_is_told_the_action_that_was_taken(run):
    train(bounded(), run)
    stored = rows(run)
    assert stored["policy_actions"] == pytest.approx(stored["actions"] / 50 - 1, abs=1e-6)
    assert (stored["actions"] == stored["action_bounds"][:, 1:]).mean() > 0.2


def test_the_kernels_clip_as_the_reference_does(tmp_path, monkeypatch):
    def actor(run):
        (last,) = train(bounded(), run)
        return unpack((run / last["checkpoint"]["default"]["learner"]).read_bytes())[0][
            "adam.m.actor.0.weight"
        ]

    tuned = actor(tmp_path / "tuned")
    monkeypatch.setattr(stage, "choose_backend", lambda config, spaces: Reference(("cpu",), 1))
    assert tuned == pytest.approx(
        actor(tmp_path / "reference"), abs=1e-3 * float(np.abs(tuned).max())
    )


def test_the_fallback_keeps_the_bounds_also_without_a_reading(run):
    train(bounded(), run)
    policy = load_policy(run, 1, bounds=ovens.gentle, fallback=lambda obs: 100.0)
    assert policy.act([100.0]) == pytest.approx(40)
    assert policy.act([np.nan]) == pytest.approx(40)


def test_the_bounds_cannot_be_forgotten(run):
    train(bounded(), run)
    with pytest.raises(ValueError, match="within the bounds of ovens:gentle"):
        load_policy(run, 1)
    with pytest.raises(ValueError, match="allows no action"):
        load_policy(run, 1, bounds=ovens.crossed).act([45.0])


def test_the_report_says_how_often_the_bounds_acted(run):
    learn(bounded(), run)
    oven, held = ovens.Guarded(), []
    for number in range(2):
        (obs, _), done = oven.reset(seed=evaluation_seed(0, number)), False
        while not done:
            wanted, (low, high) = ovens.thermostat(obs), ovens.gentle(obs)
            held.append(not low < wanted[0] < high)
            obs, _, _, done, _ = oven.step(wanted.clip(low, high))
    shown = summary(run)["rounds"][0]["evaluation"]["baseline"]["bounded"]
    assert 0 < shown == pytest.approx(np.mean(held))

    command("report", run, "--out", "page.html")
    assert "policy.bounds set the action in" in Path("page.html").read_text()


def test_the_learner_sees_the_history_that_the_policy_saw(run):

    from tqcflow.stages.policy.acting import Actor
    from tqcflow.stages.policy.seen import NOTHING, as_seen

    train(tiny("ovens:Oven").policies(history=3), run, 2)
    file, stored = load_policy(run, 1)._file, rows(run, 2)
    actor, seen = Actor(file), []
    for obs, action, t in zip(stored["obs"], stored["actions"], stored["t"], strict=True):
        if not t:
            state = actor.blank_states(1)[0]
        seen.append(actor._see(obs, state, NOTHING))
        actor.follow(action, state)
    as_seen(stored, file)
    assert stored["obs"] == pytest.approx(np.array(seen), abs=1e-6)
    assert stored["new_obs"][:9] == pytest.approx(stored["obs"][1:10])


def test_a_float32_policy_computes_in_single_precision_only(run):
    train(bounded(**COMBINED[3]), run)
    for out in "policy.onnx", "policy.c":
        command("export", run, "--round", 1, "--out", out)
    graph = onnx.shape_inference.infer_shapes(onnx.load("policy.onnx")).graph
    types = {x.type.tensor_type.elem_type for x in graph.value_info} | {
        x.data_type for x in graph.initializer
    }
    assert onnx.TensorProto.DOUBLE not in types
    assert "multiplications in a call" in Path("policy.h").read_text()
    Path("main.c").write_text("int main(void) { return 42; }")
    flags = "-Wdouble-promotion -Wfloat-conversion -Werror"
    assert (
        subprocess.run(f"cc {flags} *.c -lm -o firmware && ./firmware", shell=True).returncode == 42
    )
