"""Processes and servers that are stopped or killed in mid-run."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from runs import TQCFLOW, contents, digests, flow_runs, saved, tiny, train
from servers import prefect_server, wait_for

from tqcflow.stages.errors import SimulatorError
from tqcflow.stages.store.run import Run

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def start(config, run, *flags):
    command = [TQCFLOW, "train", saved(config), "--run", run, *map(str, flags)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_ctrl_c_does_not_wait_for_a_shards_next_try(prefect, run, tmp_path):
    (flag := tmp_path / "outage").touch()
    with start(
        tiny("Flaky", flag=str(flag), once=False)
        .rollouts(shards=2)
        .resources("rollout", retries=9),
        run,
    ) as process:
        try:
            failures = (line for line in process.stderr if "will be tried again" in line)
            for _ in range(5):  # the next wait is 50 seconds
                next(failures)
            process.send_signal(signal.SIGINT)
            rest = process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert rest.endswith(f"Continue: tqcflow train --run {run}\n")
    assert list(contents(run)) == ["log/00000001.json"]


@pytest.mark.real_start
def test_a_killed_worker_is_named_and_its_episode_is_not_blamed(run, tmp_path):
    with pytest.raises(SimulatorError, match="step 7: the simulator's process died of SIGKILL"):
        train(tiny("Faulty", fault="killed").environment(max_failed_episodes=9), run)
    assert list(contents(run)) == ["log/00000001.json"]


@pytest.mark.services
def test_the_prefect_server_restarts_in_mid_run(run, tmp_path, monkeypatch):
    from prefect.client.orchestration import SyncPrefectClient

    url, serve = prefect_server(tmp_path)
    monkeypatch.setenv("PREFECT_API_URL", url)
    (pause := tmp_path / "pause").touch()
    config = tiny("Patient", pause=str(pause))
    with serve() as server:
        process = start(config, run, "--rounds", 6)
        next(line for line in process.stderr if "waiting" in line)
        server.kill()
    try:
        pause.unlink()
        wait_for(lambda: Run.existing(run).state.last_trained)  # stages need no server
        time.sleep(2)
        with serve(), SyncPrefectClient(url) as api:
            rest = process.communicate(timeout=200)[1]
            assert process.returncode == 0, rest
            assert [each.state.name for each in flow_runs(api)] == ["Completed"]
    finally:
        process.kill()
    assert "is promoted" in rest
    assert digests(run) == [own["digest"] for own in train(config, tmp_path / "calm", 6)]


@pytest.mark.services
def test_a_short_soak():
    command = [sys.executable, BENCHMARKS / "soak.py", "--kills=8", "--races=2", "--seed=1"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": ""}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "equals the calm run's" in done.stdout
