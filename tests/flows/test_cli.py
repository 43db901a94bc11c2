import json
import os
import pty
import re
import signal
import sqlite3
import subprocess
from pathlib import Path

import gymnasium
import pytest
from runs import TINY_FLAGS, TQCFLOW, digests, is_running, summary, tqcflow
from scoring import fresh_scores
from servers import free_port, wait_for

TARGET = ["simulators:Target", *TINY_FLAGS]


def test_help_loads_neither_torch_nor_prefect():
    done = tqcflow("train", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "--max-time" in done.stdout
    assert "cyclopts" in done.stderr
    assert not re.search(r"\| +(torch|prefect|numba|gymnasium)$", done.stderr, re.MULTILINE)


@pytest.mark.learning
def test_pendulum_is_learnt_on_the_embedded_server(tmp_path):
    as_a_user = {"PREFECT_HOME": str(tmp_path), "PYTHONPATH": ""}  # without our sitecustomize.py
    done = tqcflow("train", "Pendulum-v1", env=os.environ | as_a_user)
    assert done.stdout == ""
    assert "Using preset: Pendulum-v1." in done.stderr
    assert re.search(
        r"Round 2: 2,000 steps, return -[\d.]+, [\d,]+ steps/s, [\d:]+ left", done.stderr
    )

    # The last line's code is all that a user needs.
    names = {}
    exec(done.stderr.splitlines()[-1].partition("Load it: ")[2], names)
    assert fresh_scores(names["policy"], gymnasium.make("Pendulum-v1")).mean() >= -200

    with sqlite3.connect(tmp_path / "prefect.db") as database:
        tasks = database.execute("select state_type, count(*) from task_run group by 1").fetchall()
    assert tasks == [("COMPLETED", 3 * 8)]


def test_train_continue_and_show(prefect, run):
    tqcflow("train", *TARGET, "--run", run, "--rounds", 2)
    tqcflow("train", "--run", run, "--more", 1, "--set", "rollout.steps=30")
    tqcflow("train", "--run", run, "--steps", 71)
    shown = json.loads(tqcflow("show", run, "--json").stdout)
    assert shown == summary(run)
    assert (shown["format"], shown["config"]["rollout"]["steps"]) == (4, 30)
    assert [own["env_steps"] for own in shown["rounds"]] == [20, 20, 30, 30]
    for own in shown["rounds"]:
        assert all(
            (run / p).is_file() for p in [*own["samples"], *own["checkpoint"]["default"].values()]
        )
    assert re.search(rf"\* {shown['promoted_round']} +[23]0 +10 ", tqcflow("show", run).stdout)


@pytest.mark.services
def test_s3_and_stopping_give_the_digests_of_disk(prefect, bucket, run):
    tqcflow("train", "Pendulum-v1", "--run", run, "--rounds", 3)
    tqcflow("train", "Pendulum-v1", "--run", f"{bucket}/calm", "--rounds", 3)
    tqcflow("train", "Pendulum-v1", "--run", f"{bucket}/stopped", "--rounds", 2)
    tqcflow("train", "--run", f"{bucket}/stopped", "--rounds", 3)
    assert len(set(digests(run))) == 3
    assert digests(run) == digests(f"{bucket}/calm") == digests(f"{bucket}/stopped")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["train", "Pendulum-v1", "--set", "train.n_quantile=3"], "train.n_quantile is not"),
        (["train", "Pendulum-v1", "--set", "train.gamma=2"], "train.gamma cannot be 2"),
        (["train", "Pendulum-v9"], "Pendulum-v9"),
        (["train", "gone.yaml"], "gone.yaml"),
        (["train", "Pendulum-v1", "--run", "s4://x/y"], "s4://x/y"),
        (["train", "Pendulum-v1", "--run", "s3://down/y"], "s3://down/y"),
        (["train", "Pendulum-v1", "--rounds", "1", "--more", "1"], "--rounds and --more"),
        (["train", "Pendulum-v1", "--rounds", "0"], "--rounds cannot be 0"),
        (["train", "Pendulum-v1", "--rounds", "many"], "many"),
        (["train", "Pendulum-v1", "--rounds", "2.5"], "whole number"),
        (["train", "Pendulum-v1", "--max-time", "6"], "--max-time cannot be '6'"),
        (["train", "Pendulum-v1", "--runs", "x"], "--runs"),
        (["train", "--run", "nothing"], "there is no run at"),
        (["train"], "no simulator is named"),
        (["check", "Pendulum-v1", "--run", "/dev/null/x"], "/dev/null/x"),
        (["show", "nothing"], "there is no run at"),
        (["trian"], "trian"),
    ],
)
@pytest.mark.slow
def test_bad_input_is_status_2_and_writes_nothing(arguments, named, tmp_path):
    done = tqcflow(*arguments, status=2)
    assert named in done.stderr.partition("error: ")[2]
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failing_simulator_shows_only_its_own_frames(prefect, run):
    arguments = [
        "train",
        "simulators:Faulty",
        *TINY_FLAGS,
        "--set=env.kwargs.fault=raise",
        "--set=run_on.rollout.retries=0",
        "--run",
        run,
    ]
    error = tqcflow(*arguments, status=1).stderr
    assert [Path(name).name for name in re.findall(r'File "(.*?)"', error)] == ["simulators.py"]
    assert "Traceback" in tqcflow(*arguments, "--debug", status=1).stderr


@pytest.mark.slow
def test_a_prefect_server_that_is_down_is_named(run):
    url = f"http://127.0.0.1:{free_port()}/api"
    done = tqcflow(
        "train", *TARGET, "--run", run, status=1, env=os.environ | {"PREFECT_API_URL": url}
    )
    assert f"the Prefect server at {url} does not answer" in done.stderr
    assert not run.exists()


def test_check_reports_the_overshoot_and_keeps_stdout_for_json(tmp_path):
    settings = ["--set=env.kwargs.token=x", "--set=rollout.num_envs=7", "--set=rollout.steps=8"]
    done = tqcflow("check", "simulators:Indiscreet", *TINY_FLAGS, *settings, "--json")
    report = json.loads(done.stdout)
    assert report["config"]["rollout"]["num_envs"] == 7
    assert (report["episode_length"], report["round_steps"]) == (2, 14)
    assert min(report["round_seconds"].values()) > 0
    assert "simulator: connecting with x" in done.stderr
    assert "warning: a round will collect about 14 steps" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (
            ["simulators:Noisy", "--set=env.kwargs.source=clock"],
            0,
            "different results for the same seed",
        ),
        (["simulators:Counter", "--set=env.kwargs.ending=never"], 0, "no episode ended"),
        (["simulators:Counter", "--set=evaluate.metric=success_rate"], 2, "neither is_success"),
        (
            ["simulators:Faulty", "--set=env.kwargs.fault=nan reward"],
            1,
            "step 7: column rewards is nan",
        ),
    ],
)
@pytest.mark.slow
def test_check_finds_trouble(arguments, status, message):
    assert message in tqcflow("check", *arguments, *TINY_FLAGS, status=status).stderr


def test_check_has_no_warning_for_a_sound_simulator():
    done = tqcflow("check", "Pendulum-v1")
    assert "about 1,000 steps (an overshoot of 0)" in done.stdout
    assert "warning" not in done.stderr


def test_a_terminal_gets_a_progress_bar(prefect):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen(
        [TQCFLOW, "train", *TARGET, "--rounds=2"], stderr=theirs, env=environment
    )
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal:
        while b"load_policy(" not in screen:
            screen += terminal.read(4096)
        assert process.wait() == 0
    assert re.search(r"round 2 .*━.* return \S+, \S+ steps/s, 0:00:00 left", screen.decode())


def children(pid):
    return subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_leaves_no_process_and_the_run_continues(how, run, tmp_path, prefect):
    command = [TQCFLOW, "train", *TARGET, "--run", run, "--rounds", "100000"]
    embedded = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=embedded)
    try:
        next(line for line in process.stderr if line.startswith("Round 2"))
        helpers = children(process.pid)
        process.send_signal(how)
        rest = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    assert len(helpers) == 2  # a worker and the server
    wait_for(lambda: not any(map(is_running, helpers)), 20)
    if how != signal.SIGKILL:
        assert rest.endswith(f"Continue: tqcflow train --run {run} --rounds 100000\n")
        assert "Traceback" not in rest
    total = len(digests(run)) + 1
    for folder in run, tmp_path / "calm":
        tqcflow("train", *TARGET, "--run", folder, "--rounds", total)
    assert digests(run) == digests(tmp_path / "calm")
