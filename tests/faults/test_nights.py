"""What must not end a night's training."""

import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from runs import TQCFLOW, digests, entries, flow_runs, saved, tiny, tqcflow, train
from s3_proxy import interfering
from servers import free_port

from tqcflow.flows.scheduled import scheduled_flow
from tqcflow.stages.errors import SimulatorError


def test_a_scheduled_run_retries_its_check(prefect, run):
    tiny("plants:Licensed", outage="outage").build(run).close()
    Path("outage").touch()
    scheduled_flow(str(run), 1)
    assert len(digests(run)) == 1


@pytest.mark.services
def test_a_scheduled_run_outlasts_eight_seconds_without_its_store(prefect, bucket, monkeypatch):
    tiny().build(run := f"{bucket}/run").close()
    back = time.monotonic() + 8
    with interfering(monkeypatch, lambda _: time.monotonic() < back and (503, "Unavailable")):
        scheduled_flow(run, 1)
    assert len(digests(run)) == 1


@pytest.mark.parametrize("streams", ["2>/dev/full >&-", "2>&1 | head -c 1"])
def test_training_needs_no_output(prefect, run, streams):
    script = f"set -o pipefail; {TQCFLOW} train {saved(tiny())} --run {run} --rounds 2 {streams}"
    assert subprocess.run(["bash", "-c", script], capture_output=True).returncode == 0
    assert len(digests(run)) == 2


def test_training_outlives_a_hang_up(prefect, run, tmp_path):
    (pause := tmp_path / "pause").touch()
    command = [TQCFLOW, "train", saved(tiny("Patient", pause=str(pause))), "--run", run]
    with subprocess.Popen([*command, "--rounds=2"], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "waiting" in line)
        process.stderr.close()
        process.send_signal(signal.SIGHUP)
        pause.unlink()
    assert (process.returncode, flow_runs(prefect)[0].state.name) == (0, "Completed")


@pytest.mark.timeout(60)
@pytest.mark.slow
def test_a_close_that_hangs_is_timed(run, caplog):
    with tiny("plants:Clinging").environment(step_timeout=2).build(run) as algorithm:
        algorithm.train()
        tiny("plants:Clinging", wage=1).build(run).close()  # so the warm simulator must close
        assert algorithm.train()["round"] == 2
    assert "the simulator did not close within env.step_timeout" in caplog.text


@pytest.mark.services
def test_the_embedded_server_waits_its_turn_and_is_reached_past_a_proxy(run, tmp_path):
    """The lock stands for another command, whose server is creating the database."""
    environment = os.environ | {
        "PREFECT_HOME": str(tmp_path),
        "http_proxy": f"http://127.0.0.1:{free_port()}",
        "no_proxy": "localhost",
    }
    command = [TQCFLOW, "train", saved(tiny()), "--run", run, "--rounds=1"]
    with open("tqcflow.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen(command, env=environment)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(20)
        assert not Path("prefect.db").exists()
    assert process.wait(120) == 0


@pytest.mark.services
def test_the_embedded_server_is_reached_past_a_proxy(run):
    proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "localhost"}
    tqcflow("train", saved(tiny()), "--run", run, "--rounds=1", env=os.environ | proxy)
    assert len(digests(run)) == 1


def test_an_error_that_is_not_utf_8_is_stored(run):
    train(tiny("plants:Unreadable").environment(max_failed_episodes=9).evaluation(every=9), run)
    assert "cannot open caf" in entries(run, "rollout")[0]["failed_episodes"][0]["cause"]


def test_a_callbacks_error_is_not_skipped_as_the_simulators(run):
    config = tiny().rollouts(callbacks=["hooks:Forgetful"]).environment(max_failed_episodes=99)
    with pytest.raises(SimulatorError, match=r"hooks:Forgetful.on_episode_step raised KeyError"):
        train(config, run)
