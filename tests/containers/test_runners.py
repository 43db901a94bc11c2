"""Stages in containers and in work pools, on Podman."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import docker
import pytest
from docker.errors import APIError
from docker.models.containers import ContainerCollection
from prefect.blocks.system import Secret
from runs import (
    TQCFLOW,
    contents,
    digests,
    flow_runs,
    is_running,
    logs,
    saved,
    summary,
    tiny,
    tqcflow,
    train,
)
from servers import running, wait_for

from tqcflow.flows import stage_flow, training_flow
from tqcflow.flows.runners import open_runner
from tqcflow.flows.runners.container import ABANDONED_AFTER
from tqcflow.stages.errors import InputError, RunnerError, SimulatorOutputError
from tqcflow.stages.store.run import Run
from tqcflow.stages.store.steps import Outcome, Step

pytestmark = [pytest.mark.xdist_group("podman"), pytest.mark.usefixtures("prefect")]
TESTS = Path(__file__).parents[1]


def mounted(config, **settings):
    """Our test simulators reach the containers as a mount."""
    for stage in "rollout", "evaluate":
        config.resources(stage, volumes=[f"{TESTS}:/app:ro"], **{"retries": 0, **settings})
    return config


def pendulum():
    config = tiny("Pendulum-v1").rollouts(shards=2, steps=400).evaluation(shards=2)
    return config.policies(hidden=[256, 256]).training(threads=None)


def results(run):
    return [(own["digest"], own["evaluation"]["returns"]) for own in summary(run)["rounds"]]


def test_containers_give_the_local_digests_on_s3(containers, bucket, run):
    config = pendulum().rollouts(lag=1).resources("train", cpus=1, memory="1g")
    tqcflow(
        "train", saved(config), "--run", f"{bucket}/run", "--rounds", 2, "--runner", "container"
    )
    train(config, run, 2)
    assert results(f"{bucket}/run") == results(run)

    # Round 3 can only succeed if round 1's samples are in the train container's cache.
    Run.existing(f"{bucket}/run").store.delete(summary(run)["rounds"][0]["samples"][0])
    training_flow(run=f"{bucket}/run", more=1, runner="container")
    train(config, run)
    assert results(f"{bucket}/run") == results(run)
    assert stage_flow(f"{bucket}/run", "rollout", 1, runner="container") == [
        "restored",
        "reproduced",
    ]


def test_the_images_are_not_root_and_hold_only_what_their_stage_needs(images):
    script = (
        "import importlib.util as u, os\n"
        "print(os.getuid(), *[m for m in ('gymnasium', 'torch', 'prefect') if u.find_spec(m)])"
    )
    expected = {"rollout": "gymnasium", "evaluate": "gymnasium", "train": "torch"}
    for target, modules in (expected | {"worker": "gymnasium torch prefect"}).items():
        command = [
            "podman",
            "run",
            "--rm",
            "--entrypoint=python",
            f"tqcflow-{target}",
            "-c",
            script,
        ]
        assert subprocess.check_output(command, text=True) == f"1000 {modules}\n"


def test_a_users_own_image_trains_a_run_on_disk(containers, build, run):
    flags = ["--pull=never", "--build-arg=BASE=tqcflow-rollout", "--tag=tqcflow-test-tank"]
    build("podman", "build", *flags, "examples")
    library = "import ctypes; ctypes.CDLL('libgfortran.so.5')"
    build("podman", "run", "--rm", "--entrypoint=python", "tqcflow-test-tank", "-c", library)

    images = [f"--set=run_on.{stage}.image=tqcflow-test-tank" for stage in ("rollout", "evaluate")]
    arguments = [TESTS.parent / "examples/tank.yaml", "--run", run, "--runner", "container"]
    assert "cannot import tank" in tqcflow("train", *arguments, status=2).stderr
    assert not run.exists()
    cold = "--set=run_on.train.keep_warm=false", "--set=train.updates=1"
    assert (
        "rounds are too small for this runner"
        in tqcflow("check", *arguments, *images, *cold).stderr
    )
    tqcflow("train", *arguments, *images, "--rounds", 1)
    assert summary(run)["promoted_round"] == 1


def test_logs_stream_and_secrets_stay_out_of_them(containers, prefect, run, monkeypatch):
    monkeypatch.setenv("PLANT_TOKEN", "hunter2")
    training_flow(mounted(tiny("Indiscreet", token="${PLANT_TOKEN}")), run, 1, runner="container")
    flow_run = flow_runs(prefect)[0]
    wait_for(lambda: "Round 1: 20 steps" in logs(prefect, flow_run))
    assert "connecting with ${PLANT_TOKEN}" in logs(prefect, flow_run)
    assert "Trained default with the tuned update" in logs(prefect, flow_run)
    assert "hunter2" not in f"{logs(prefect, flow_run)} {flow_run.parameters} {contents(run)}"


@pytest.mark.parametrize(
    ("config", "kind", "message"),
    [
        (mounted(tiny("Glutton"), memory="400m"), RunnerError, r"more memory than run_on.rollout.memory \(400m\)"),
        (mounted(tiny("Faulty", fault="nan reward")), SimulatorOutputError, "step 7: column rewards is nan"),
        (mounted(tiny("Stuck", report="/tmp/x"), timeout=5), RunnerError, "run_on.rollout.timeout"),
        (mounted(tiny(), image="nothing"), InputError, "the image nothing of run_on.rollout.image is not here"),
        (mounted(tiny(), image="localhost/tqcflow-test-base"), RunnerError, "tqcflow-test-base|python"),
        (mounted(tiny(), env=["UNSET"]), InputError, "run_on.rollout.env names UNSET"),
        (mounted(tiny()).resources("train", gpus=1), (InputError, RunnerError), "run_on.train.gpus.*GPU"),
    ],
)  # fmt: skip
def test_failures_are_clear(containers, run, config, kind, message):
    with pytest.raises(kind, match=message):
        training_flow(config, run, runner="container")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stopped_flow_leaves_no_container(containers, run, tmp_path, how, monkeypatch):
    monkeypatch.setenv("PLANT_TOKEN", "hunter2")
    config = mounted(tiny("Flaky", flag="/app", how="${PLANT_TOKEN}", once=False))  # it hangs
    command = [
        TQCFLOW,
        "train",
        saved(config.rollouts(shards=2)),
        "--run",
        run,
        "--runner=container",
    ]
    with running(command, tmp_path / "log") as flow:
        wait_for(lambda: [c.status for c in containers()] == ["running"] * 2)
        assert "hunter2" not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
        flow.send_signal(how)
        flow.wait(20)
    if how == signal.SIGKILL:  # they stop by themselves, and the next flow removes them
        wait_for(lambda: all(c.status == "exited" for c in containers()), 30)
        time.sleep(11)
        left = containers()
        with monkeypatch.context() as patch:  # a listing that fails does not fail the flow
            patch.setattr(
                ContainerCollection, "list", Mock(side_effect=APIError("no such process"))
            )
            training_flow(run=run, max_time="0.001s", runner="container")
        assert set(containers()) == set(left) != set()
        training_flow(run=run, max_time="0.001s", runner="container")
    assert not containers()


def test_a_killed_container_is_tried_again(containers, run, tmp_path):
    config = mounted(tiny("Patient", pause="/run-data/pause"), retries=1)
    config.build(run).close()
    (run / "pause").touch()
    command = [TQCFLOW, "train", "--run", run, "--rounds=1", "--runner=container"]
    with running(command, tmp_path / "log") as flow:
        wait_for(lambda: list(run.glob("pause.*")), 120)
        (container,) = containers()
        container.kill()
        (run / "pause").unlink()
        assert flow.wait(200) == 0
    assert "was killed (status 137)" in (tmp_path / "log").read_text()
    assert digests(run) == [train(config, tmp_path / "calm")[0]["digest"]]


def test_containers_stay_warm_and_killing_one_loses_only_time(containers, run, tmp_path):
    config = mounted(tiny("Patient", pause="/run-data/pause")).resources(
        "evaluate", keep_warm=False
    )
    config.build(run).close()
    with closing(open_runner("container", Run.existing(run), config)) as runner:

        def one_round(number):
            for stage in "rollout", "train", "evaluate":
                assert runner.execute(Step(stage, number)) is Outcome.COMMITTED
            return {each.labels["tqcflow.stage"]: each for each in containers()}

        first = one_round(1)
        assert sorted(first) == ["rollout", "train"]
        first["train"].kill()
        first["train"].wait()
        time.sleep(0.5)
        second = one_round(2)
        assert [first[stage] == second[stage] for stage in ("rollout", "train")] == [True, False]
    assert digests(run) == [each["digest"] for each in train(config, tmp_path / "calm", 2)]


@pytest.mark.parametrize("status", ["created", "exited"])
def test_what_a_killed_flow_left_is_removed_by_a_later_one(containers, run, monkeypatch, status):
    config = tiny("Pendulum-v1")
    config.build(run).close()
    left = docker.from_env().containers.create(
        "tqcflow-train",
        entrypoint=["true"],
        labels={"tqcflow.run": Run.existing(run).url},
        network_mode="none",
    )
    # Attaching makes Podman prepare a process, which then waits to be started.
    with closing(left.attach_socket(params={"stdout": 1, "stream": 1})):
        if status == "exited":
            left.start()
            left.wait()
    for patience, kept in (timedelta(hours=1), [left]), (timedelta(0), []):
        monkeypatch.setitem(ABANDONED_AFTER, status, patience)
        open_runner("container", Run.existing(run), config).close()
        assert containers() == kept


def test_a_confirmation_in_containers_is_the_local_one(containers, run, tmp_path):
    config = tiny("scripted:Plant").evaluation(
        baseline="scripted:zero", scenarios={"easy": {"lead": 2}}, shards=2
    )
    shown = training_flow(mounted(config), run, rounds=1, runner="container")
    local = training_flow(config, tmp_path / "local", rounds=1)
    assert shown["standing"] == "fit"
    assert shown["confirmation"] | {"time": ""} == local["confirmation"] | {"time": ""}
    assert stage_flow(run, "confirm", runner="container") == ["reproduced"] * 2


def test_many_features_and_output_without_a_newline(containers, run):
    config = mounted(tiny("plants:Wide", features=20_000))
    config.resources(
        "train",
        volumes=[f"{TESTS}/chatty:/opt/venv/lib/python3.11/site-packages/sitecustomize:ro"],
        timeout=120,
    )
    assert (
        len(
            training_flow(config.training(replay_capacity=99), run, rounds=2, runner="container")[
                "rounds"
            ]
        )
        == 2
    )


@pytest.fixture
def pools(prefect, containers, bucket, tmp_path):
    """Places the simulator's stages in a process pool, and train in a Docker pool."""
    names = {kind: f"{kind}-{uuid.uuid4().hex[:6]}" for kind in ("process", "docker")}
    environment = os.environ | {"PREFECT_WORKER_QUERY_SECONDS": "1"}

    def worker(kind):
        command = [
            sys.executable,
            "-m",
            "prefect",
            "worker",
            "start",
            "-p",
            names[kind],
            "-t",
            kind,
        ]
        log = tmp_path / f"{kind}.log"
        return running(command, log, lambda: "started!" in log.read_text(), env=environment)

    Secret(value=os.environ["AWS_SECRET_ACCESS_KEY"]).save("s3-key", overwrite=True)
    variables = {
        name: value for name, value in os.environ.items() if name.startswith(("AWS_", "DO_NOT"))
    }
    variables["AWS_SECRET_ACCESS_KEY"] = "{{ prefect.blocks.secret.s3-key }}"
    job = {
        "env": variables,
        "network_mode": "host",
        "image_pull_policy": "Never",
        "auto_remove": True,
    }

    def place(config):
        for stage in "rollout", "evaluate":
            config.resources(stage, work_pool=names["process"])
        return config.resources(
            "train", work_pool=names["docker"], image="tqcflow-worker", job_variables=job
        )

    with worker("process"), worker("docker"):
        yield place


def children(prefect, name):
    return [
        each
        for each in flow_runs(prefect)
        if each.name.startswith(f"{name}: ") and each.work_pool_name
    ]


def test_work_pools_give_the_local_digests(pools, prefect, bucket, run):
    config = pools(pendulum().rollouts(lag=1))
    tqcflow("train", saved(config), "--run", f"{bucket}/pooled", "--rounds", 2, "--runner", "pool")
    train(config, run, 2)
    assert results(f"{bucket}/pooled") == results(run)
    found = children(prefect, "pooled")
    placed = sorted((each.parameters["stage"], each.work_pool_name.split("-")[0]) for each in found)
    assert set(placed) == {("evaluate", "process"), ("rollout", "process"), ("train", "docker")}
    assert len(placed) <= 5  # one for each shard, and none for round 2
    wait_for(lambda: all(each.state.is_final() for each in children(prefect, "pooled")))
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps(
        [f.model_dump(mode="json") for f in found]
    )


def test_a_pool_takes_the_most_features_that_are_promised(pools, prefect, bucket):
    config = pools(tiny("plants:Wide", features=100_000).training(replay_capacity=99))
    tqcflow("check", saved(config), "--run", f"{bucket}/wide", "--runner", "pool")


def test_a_crashed_child_is_retried_and_one_with_bad_config_is_not(
    pools, prefect, bucket, tmp_path
):
    address, flag = f"{bucket}/retried", tmp_path / "outage"
    pools(tiny("Flaky", flag=str(flag), how="kill the flow")).build(address).close()
    flag.touch()
    assert stage_flow(address, "rollout", 1, rerun=False, runner="pool") == ["committed"]
    with pytest.raises(InputError, match="cannot import nowhere"):
        stage_flow(address, "rollout", overrides={"env.id": "nowhere:Plant"}, runner="pool")
    ended = ["Failed", "Completed", "Crashed"]
    wait_for(lambda: [each.state.name for each in children(prefect, "retried")] == ended)
    assert digests(address) == [None]


def test_idle_jobs_give_way_in_a_pool_of_one_slot(pools, prefect, run):
    from prefect.client.schemas.actions import WorkPoolUpdate

    config = pools(tiny())
    pool = config.run_on.rollout.work_pool
    config.resources("train", work_pool=pool, image=None).run_on.train.job_variables = {}
    prefect.update_work_pool(pool, WorkPoolUpdate(concurrency_limit=1))
    config.build(run).close()
    assert stage_flow(run, "rollout", 1, rerun=False, runner="local") == ["committed"]
    assert training_flow(run=run, rounds=1, runner="pool")["promoted_round"] == 1


def test_jobs_end_when_their_flow_is_killed(pools, prefect, bucket, tmp_path):
    address, pause = f"{bucket}/orphans", tmp_path / "pause"
    config = pools(tiny("Patient", pause=str(pause)))
    train(config, address)
    pause.touch()
    with running([TQCFLOW, "train", "--run", address, "--more=1", "--runner=pool"], tmp_path / "said") as flow:  # fmt: skip
        (busy,) = wait_for(lambda: list(tmp_path.glob("pause.*")), 120)
        flow.kill()
    wait_for(lambda: not is_running(busy.suffix[1:]), 90)
    wait_for(lambda: [each.state.name for each in children(prefect, "orphans")] == ["Cancelled"])
