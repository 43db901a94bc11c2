"""A work pool whose jobs start slowly, and whose Prefect server goes away."""

import os
import sys
import time
from contextlib import ExitStack

import pytest
from prefect.client.orchestration import SyncPrefectClient
from runs import TQCFLOW, digests, flow_runs, tiny, train
from servers import prefect_server, running, wait_for

from tqcflow.stages.store.run import Run

pytestmark = pytest.mark.services
SILENCE = 15


@pytest.fixture
def pool(tmp_path, monkeypatch):
    """Gives a way to start the server again, and the stack that it runs in."""
    url, serve = prefect_server(tmp_path)
    monkeypatch.setenv("PREFECT_API_URL", url)
    monkeypatch.setenv("TQCFLOW_SILENCE_SECONDS", str(SILENCE))
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "4")  # they then last 30 seconds

    command = [sys.executable, "-m", "prefect", "worker", "start", "-p", "plant", "-t", "process"]
    environment, log = os.environ | {"PREFECT_WORKER_QUERY_SECONDS": "2"}, tmp_path / "worker.log"
    with ExitStack() as server:
        server.enter_context(serve())
        with running(command, log, lambda: "started!" in log.read_text(), env=environment):
            yield url, serve, server


def pooled(config, run, **settings):
    for stage in "rollout", "train", "evaluate":
        config.resources(stage, work_pool="plant", **settings)
    train(config, run)  # so that the flow needs no jobs for its checks
    return [TQCFLOW, "train", "--run", run, "--runner=pool"]


def jobs(url):
    with SyncPrefectClient(url) as api:
        return [each for each in flow_runs(api) if each.work_pool_name]


def test_outages_beyond_the_silence_and_beyond_the_retries_lose_no_step(pool, run, tmp_path):
    (url, serve, server), pause, said = pool, tmp_path / "pause", tmp_path / "said"
    config = tiny("Patient", pause=str(pause))
    with running([*pooled(config, run), "--rounds=40"], said) as flow:
        for round, seconds in (2, SILENCE + 2), (4, 45):
            wait_for(lambda: Run.existing(run).state.last_trained >= round, 200)  # noqa: B023
            pause.touch()
            (waiting,) = wait_for(lambda: list(tmp_path.glob("pause.*")))
            server.close()
            time.sleep(seconds)
            server.enter_context(serve())
            time.sleep(
                SILENCE + 3
            )  # a job that took the outage for its flow's death would end by now
            pause.unlink(), waiting.unlink()
        assert flow.wait(300) == 0, said.read_text()
    assert "tried again" not in said.read_text()
    wait_for(lambda: [each.state.name for each in jobs(url)] == ["Completed"] * 3)
    assert digests(run) == [each["digest"] for each in train(config, tmp_path / "calm", 40)]


def test_jobs_that_take_40_seconds_to_start_are_started_once(pool, run, tmp_path):
    slow = {"command": f"sh -c 'sleep 40; exec {sys.executable} -m prefect.engine'"}
    command = pooled(tiny(), run, job_variables=slow)
    with running([*command, "--rounds=5"], said := tmp_path / "said") as flow:
        assert flow.wait(500) == 0, said.read_text()
    assert sorted(each.parameters["stage"] for each in jobs(pool[0])) == [
        "evaluate",
        "rollout",
        "train",
    ]
