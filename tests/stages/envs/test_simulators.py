import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from runs import contents, entries, is_running, rows, tiny, train
from servers import wait_for

from tqcflow.stages.errors import InputError, SimulatorError


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan reward", "column rewards is nan"),
        ("inf obs", r"the observation \(column new_obs\) is inf at index 0"),
        ("wrong shape", r".*has shape \(2,\), but its space has shape \(1,\)"),
        ("old api", r"step must return \(obs, reward, terminated, truncated, info\)"),
        ("raise", r'step raised ZeroDivisionError: the valve is shut\n  File ".*simulators.py"'),
        ("segfault", "the simulator's process died of SIGSEGV"),
        ("exit", "the simulator's process exited with 3"),
        ("hang", r"the simulator did not answer within env.step_timeout \(3 s\)"),
    ],
)
def test_a_fault_is_placed_and_nothing_is_committed(run, fault, message, isolate):
    config = tiny("Faulty", fault=fault).environment(isolate=isolate)
    with pytest.raises(
        SimulatorError, match=rf"^episode r1-s0-e0, seed \d+, step 7: {message}"
    ) as error:
        train(config.environment(step_timeout=3 if fault == "hang" else None), run)
    assert "stages" not in str(error.value)
    assert list(contents(run)) == ["log/00000001.json"]


@pytest.mark.slow
def test_an_endless_episode_names_the_setting_that_ends_it(run):
    with pytest.raises(SimulatorError, match=r"step 100000: .* Set env.max_episode_steps"):
        train(tiny("Counter", ending="never"), run)
    assert not entries(run, "rollout")


@pytest.mark.parametrize(("limit", "length"), [(None, 3), (2, 2), (5, 5)])
def test_our_time_limit_replaces_the_registered_one(run, limit, length):
    train(tiny("simulators:Registered-v0").environment(max_episode_steps=limit), run)
    assert rows(run)["truncateds"][:length].tolist() == [False] * (length - 1) + [True]


def test_imports_and_wrappers(run):
    wrappers = ["simulators:ScaleReward", {"id": "simulators:ScaleReward", "kwargs": {"factor": 5}}]
    train(tiny("Registered-v0").general(imports=["simulators"]).environment(wrappers=wrappers), run)
    assert rows(run)["rewards"][:3].tolist() == [10, 20, 30]


@pytest.mark.real_start
def test_the_working_directory_is_importable_but_shadows_no_library(run):
    Path("plant.py").write_text("from simulators import Counter\ndef make(): return Counter(3)")
    Path("numpy.py").write_text("raise SystemExit('shadowed')")
    assert train(tiny("plant:make"), run)[0]["evaluation"]["mean"] == 6


def spaces(**written):
    return tiny("WithSpaces", **written)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (tiny("Pendulun-v1"), r"env.id Pendulun-v1 is unknown.*Did you mean: `Pendulum`"),
        (tiny("nowhere:Plant"), "cannot import nowhere"),
        (tiny("Plant"), "env.id simulators:Plant is unknown"),
        (tiny("builtins:dict"), "gave a dict, not a gymnasium.Env"),
        (tiny("Pendulum-v1", gravity=1), "unexpected keyword argument 'gravity'"),
        (tiny().general(imports=["nowhere"]), "imports: cannot import nowhere"),
        (tiny().environment(wrappers=["simulators:Nope"]), "has nothing named Nope"),
        (tiny(token="${UNSET_TOKEN}"), "no variable UNSET_TOKEN is set"),
        (spaces(observation="Text(5)"), "Text.* no encoding of a fixed size"),
        (spaces(observation="Box(0, 1, (999, 999))"), "998,001 features"),
        (spaces(action="Text(5)"), "Text"),
        (spaces(action="Dict(a=Box(0, inf))"), "bound each part"),
        (spaces(action="MultiDiscrete([33, 32])"), "1,056 joint actions"),
        (spaces(action="Discrete(2)").environment(action_bounds=[0, 1]), "applies to a Box"),
        (spaces(action="Discrete(2)").training(target_entropy=0.7), "allow at most 0.6931"),
        (tiny().rollouts(hindsight=True), "needs a goal environment"),
        (tiny().training(policies=["red"]), "train.policies names 'red'"),
        (tiny().rollouts(callbacks=["hooks:Misspelt"]), "has on_episode_ends"),
        (spaces(action="Box(-inf, inf, (2,))"), r"unbounded.*set env.action_bounds"),
        (spaces(action="Box(0, np.finfo('f').max, (2,))"), "unbounded"),
        (spaces().environment(action_bounds=[[0, 0], 1]), "takes one number or 1 for each"),
        (spaces().environment(action_bounds=[1, -1]), "low below high"),
        (spaces().environment(action_bounds=[-2, 1]), "lie within"),
    ],
)
def test_an_unusable_simulator_is_refused_before_anything_is_written(run, config, message):
    with pytest.raises(InputError, match=message):
        config.build(run)
    assert not run.exists()


def test_action_bounds_make_an_unbounded_space_usable(run):
    train(spaces(action="Box(-inf, inf, (2,))").environment(action_bounds=[[0, 10], 20]), run)
    batch = rows(run)
    assert batch["actions"] == pytest.approx([10, 15] + batch["policy_actions"] * [10, 5], abs=1e-5)


@pytest.mark.parametrize("source", ["numpy", "random"])
def test_a_simulator_on_global_generators_repeats(tmp_path, source):
    first, second = (train(tiny("Noisy", source=source), tmp_path / name)[0] for name in "ab")
    assert first["digest"] == second["digest"]


@pytest.mark.parametrize(("isolate", "processes"), [(False, 1), (True, 3)])
@pytest.mark.real_start
def test_workers_stay_warm_and_end_with_the_algorithm(run, isolate, processes):
    train(tiny("Process").environment(isolate=isolate).rollouts(num_envs=3), run, 2)
    pids = {int(pid) for round in (1, 2) for pid in rows(run, round)["rewards"]}
    assert len(pids - {os.getpid()}) == processes
    assert not any(map(is_running, pids))


def test_isolation_does_not_change_the_result(tmp_path):
    configs = {name: tiny().rollouts(num_envs=2).environment(isolate=name == "b") for name in "ab"}
    assert len({train(c, tmp_path / name, 2)[1]["digest"] for name, c in configs.items()}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker needs the GIL to exit")
def test_a_hung_worker_and_its_children_end_when_the_parent_is_killed():
    script = "from runs import *; train(tiny('Stuck', report='pids'), 'run')"
    parent = subprocess.Popen([sys.executable, "-c", script])
    try:
        pids = wait_for(lambda: Path("pids").exists() and Path("pids").read_text()).split()
        assert all(map(is_running, pids))
    finally:
        parent.send_signal(signal.SIGKILL)
        parent.wait()
    wait_for(lambda: not any(map(is_running, pids)), 10)


def test_a_flood_of_output_is_cut_short(run, caplog):
    with caplog.at_level(logging.INFO, "tqcflow"):
        train(tiny("Faulty", fault="flood"), run)
    assert caplog.text.count("noise") == 4 * 200  # a rollout, and three series of episodes
    assert "and 199800 more lines" in caplog.text


def test_a_secret_reaches_the_simulator_and_nothing_else(run, caplog, monkeypatch):
    monkeypatch.setenv("PLANT_TOKEN", "hunter2")
    with caplog.at_level(logging.INFO, "tqcflow"):
        train(tiny("Indiscreet", token="key-${PLANT_TOKEN}"), run)
        with pytest.raises(SimulatorError, match=re.escape("${PLANT_TOKEN} was refused")):
            train(tiny("Indiscreet", token="${PLANT_TOKEN}", fail=True), run)
    assert "connecting with key-${PLANT_TOKEN}" in caplog.text
    assert "hunter2" not in caplog.text
    assert not any(b"hunter2" in data for data in contents(run).values())
    monkeypatch.setenv("ENDING", "truncated")
    train(tiny("Counter", ending="${ENDING}"), run.with_name("other"))
    assert rows(run.with_name("other"))["truncateds"][1]
