"""What is exported and loaded is what was judged, or it is refused."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import onnx
import ovens
import pytest
from runs import command, learn, summary, tiny, train

from tqcflow.stages import load_policy

COOL = {"info_heat": {"of": "max", "max": 332}}


def oven(name="Oven", **kwargs):
    return tiny(f"ovens:{name}", **kwargs).rollouts(steps=100)


@pytest.mark.parametrize("name", ["ovens:Clamp", "ovens:Biased"])
def test_an_export_refuses_to_leave_out_a_wrapper_that_acts(name, run):
    train(oven().environment(wrappers=["ovens:Bonus", name]), run)
    with pytest.raises(ValueError, match=f"none of them: {name}\\. .*--without-wrappers"):
        command("export", run, "--out", "policy.c")
    assert not Path("policy.c").exists()
    for out in "policy.c", "policy.onnx":
        command("export", run, "--out", out, "--without-wrappers")
    command("report", run, "--out", "page.html")
    metadata = {each.key: each.value for each in onnx.load("policy.onnx").metadata_props}
    assert metadata["without_wrappers"] == name
    assert f"Left out: {name}" in Path("policy.h").read_text()
    assert f"judged inside {name}" in Path("page.html").read_text()


def test_a_wrapper_of_the_reward_is_no_obstacle(run):
    clip = {"id": "gymnasium.wrappers:ClipReward", "kwargs": {"min_reward": -5}}
    train(oven().environment(wrappers=["ovens:Bonus", clip]), run)
    command("export", run, "--out", "policy.c")
    assert "Left out" not in Path("policy.h").read_text()


def test_a_confirmed_scenario_is_in_range(run):
    config = oven("Summer").evaluation(limits=COOL, scenarios={"summer": {"ambient": 300.0}})
    learn(oven("Summer").evaluation(limits=COOL), "without")
    assert not load_policy("without").in_range([345.0])
    assert learn(config, run)["standing"] == "fit"
    assert load_policy(run).in_range([345.0])


def test_a_pulse_that_each_episode_has_is_in_range(run):
    train(oven("Pulsed").rollouts(steps=20), run, 3)
    assert load_policy(run, 3).in_range([540.0])


def test_a_wrappers_padding_does_not_put_a_dead_sensor_in_range(run):
    delay = {"id": "gymnasium.wrappers:DelayObservation", "kwargs": {"delay": 2}}
    learn(oven().environment(wrappers=[delay]).evaluation(limits=COOL), run)
    assert load_policy(run).in_range([[0.0], [15.0], [44.0]]).tolist() == [False, False, True]


def test_a_large_offset_does_not_widen_the_range(run):
    train(oven("Offset"), run)
    assert load_policy(run).in_range([[1e7 + 0.3], [1e7 + 9]]).tolist() == [True, False]


def test_a_residual_policy_refuses_another_baseline(run):
    train(oven().policies(residual=0.1).evaluation(baseline="ovens:thermostat"), run)
    load_policy(run, 1, baseline=ovens.make_thermostat(3.0))
    with pytest.raises(ValueError, match="not the baseline that the policy was judged with"):
        load_policy(run, 1, baseline=ovens.make_thermostat(3.5))


def test_a_corrected_instance_begins_afresh_at_each_reset(run):
    train(oven().policies(residual=0.1).evaluation(baseline="ovens:recipe"), run)
    policy = load_policy(run, 1, baseline=ovens.recipe)
    actions = [policy.act([45.0])[0] for _ in range(11)]
    policy.reset()
    assert actions[10] < 11 < actions[0] == policy.act([45.0])[0]


def test_running_statistics_are_found_inside_an_async_vector(run):
    with pytest.raises(ValueError, match="NormalizeObservation keeps running statistics"):
        train(oven("normalized").environment(vector=True), run)


def test_an_async_vector_without_shared_memory_plays_the_seeded_episodes():
    train(
        oven("unshared").environment(vector=True).evaluation(baseline="ovens:thermostat"),
        "vector",
        2,
    )
    train(oven().evaluation(baseline="ovens:thermostat"), "plain")
    vector, plain = (
        summary(x)["rounds"][-1]["evaluation"]["baseline"] for x in ("vector", "plain")
    )
    assert (vector["returns"], vector["lengths"]) == (plain["returns"], [10, 10])


def test_an_export_keeps_the_users_own_files(run):
    train(oven(), run)
    Path("control.h").write_text("/* mine */")
    with pytest.raises(ValueError, match=r"control\.h, which exists and is not from an export"):
        command("export", run, "--out", "control.c")
    assert (Path("control.h").read_text(), Path("control.c").exists()) == ("/* mine */", False)


def test_code_beside_the_header_of_another_export_does_not_compile(run):
    train(oven(), run, 2)
    command("export", run, "--out", "policy.c", "--round", 1)
    old = Path("policy.h").read_text()
    command("export", run, "--out", "policy.c", "--round", 2)
    assert subprocess.run(["cc", "-c", "policy.c"]).returncode == 0
    Path("policy.h").write_text(old)
    assert (
        "from another export"
        in subprocess.run(["cc", "-c", "policy.c"], capture_output=True, text=True).stderr
    )


def test_a_broken_reading_leaves_a_state_that_is_updated_in_place(run):
    train(oven().policies(recurrent="gru", memory_size=4), run)
    command("export", run, "--out", "policy.c")
    subprocess.run(["cc", "-shared", "-fPIC", "policy.c", "-o", "policy.so", "-lm"], check=True)
    act = ctypes.CDLL("./policy.so").policy_act
    act.restype = ctypes.c_bool
    state, action, states = (ctypes.c_float * 4)(), (ctypes.c_float * 1)(), []
    for reading, valid in (44, True), (np.nan, False), (900, False), (45, True):
        assert act((ctypes.c_float * 1)(reading), state, action, state) == valid
        states.append([*state])
    assert [0] * 4 != states[0] == states[1] == states[2] != states[3]


def test_a_connector_that_changes_late_in_an_episode_is_not_exported(run):
    Path("derating.py").write_text(
        "from tqcflow.stages import ActionConnector\n"
        "class Derate(ActionConnector):\n"
        "    steps = 0\n"
        "    def transform(self, actions, states, fetches):\n"
        "        self.steps += 1\n"
        "        return actions * (1 if self.steps <= 90 else 0.2), states, fetches\n"
        "    def onnx(self, op, actions):\n"
        "        return actions\n"
    )
    train(
        tiny("plants:Cart", length=100)
        .general(imports=["derating"])
        .policies(connectors=["Derate"]),
        run,
    )
    with pytest.raises(ValueError, match="differ from load_policy"):
        command("export", run, "--out", "policy.onnx", "--import", "derating")
