"""The compose stack trains on a schedule, unattended."""

import os
import shlex
import subprocess
import time
import uuid
from pathlib import Path
from urllib.request import urlopen

import pytest
from prefect import get_client
from prefect.settings import PREFECT_API_URL, temporary_settings
from runs import TINY_FLAGS, digests, flow_runs, summary, tiny, train
from servers import free_port, program, wait_for
from webhook import alerts

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("podman")]
HERE = Path(__file__).parent
# A score then takes ten seconds, so that there is time to kill the flow in mid-round.
SLOW = """
import time, gymnasium
class Slow(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.0125)
        return super().step(action)
"""


def check_health(project):
    """Without systemd, Podman runs a health check only when it is asked to."""
    listing = ["podman", "ps", "--quiet", "--filter", f"label=com.docker.compose.project={project}"]
    for container in subprocess.check_output(listing, text=True).split():
        subprocess.run(["podman", "healthcheck", "run", container], capture_output=True)
    time.sleep(1)


@pytest.fixture
def worker(engine, images, build, monkeypatch):
    """Brings the stack up, and yields a function that runs a command in its worker."""
    project = f"tqcflow-test-{uuid.uuid4().hex[:6]}"
    settings = {
        f"{name}_PORT": free_port() for name in ("POSTGRES", "MINIO", "CONSOLE", "SERVER", "WORKER")
    }
    for name in "postgres", "minio":
        flags = ["--pull=never", "--build-context=programs=.services/conda", f"--target={name}"]
        build(
            "podman",
            "build",
            *flags,
            f"--tag=tqcflow-test-{name}",
            "-f",
            HERE / "standins.Containerfile",
            HERE,
        )
        settings |= {
            f"{name.upper()}_IMAGE": f"tqcflow-test-{name}",
            f"{name.upper()}_PASSWORD": "dummy-password",
        }
    for name, value in (settings | {"DOCKER_HOST": engine, "AWS_ACCESS_KEY_ID": "tqcflow"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{settings['MINIO_PORT']}")

    files = ["-f", HERE.parents[1] / "containers/compose.yaml", "-f", HERE / "host-network.yaml"]
    compose = [program("docker-compose"), "--project-name", project, *files]
    command = f"COMPOSE={shlex.join(map(str, compose))}"
    up = subprocess.Popen(["make", "--old-file=images", "up", command], cwd=HERE.parents[1])
    try:
        wait_for(lambda: check_health(project) or up.poll() is not None, 300)
        assert up.returncode == 0
        with temporary_settings(
            {PREFECT_API_URL: f"http://127.0.0.1:{os.environ['SERVER_PORT']}/api"}
        ):
            yield lambda *command: build(*compose, "exec", "-T", "worker", *command)
    finally:
        up.kill()
        subprocess.run([*compose, "logs", "--tail=40"])
        subprocess.run([*compose, "down", "--volumes", "--timeout=5"])


def test_a_schedule_adds_rounds_survives_a_kill_and_alerts(worker, run):
    address = "s3://runs/nightly"
    with alerts() as (block, received), get_client(sync_client=True) as prefect:
        flags = ["--run", address, "--more=2", "--cron=* * * * * */30", "--work-pool=tqcflow"]
        worker("python", "-c", f"open('/app/slow.py', 'w').write({SLOW!r})")
        slow = "--set=env.wrappers=[slow:Slow]"
        worker("tqcflow", "schedule", "Pendulum-v1", *TINY_FLAGS, slow, *flags, "--notify", block)

        def ended(*states):
            return flow_runs(prefect, state={"name": {"any_": states}})

        wait_for(lambda: len(ended("Completed")) >= 2, 300)
        assert all(digests(address)[:4])
        assert not received

        killed_in = len(digests(address)) + 1
        wait_for(lambda: len(digests(address)) == killed_in, 120)
        worker("pkill", "-KILL", "-f", "prefect.(flow_)?engine|prefect.*flow-run.execute")
        assert summary(address)["rounds"][killed_in - 1]["evaluation"] is None
        wait_for(lambda: ended("Crashed"))
        done = len(ended("Completed"))
        wait_for(lambda: len(ended("Completed")) > done, 300)
        rounds = summary(address)["rounds"][: killed_in + 1]

        # Prefect holds back, for 15 minutes, the events of a run that it scheduled less than five
        # minutes before it started. So the failure that must alert is one started by hand.
        (deployment,) = {each.deployment_id for each in ended("Crashed")}
        prefect.pause_deployment(deployment)
        wait_for(lambda: not ended("Running", "Pending", "Submitting"), 120)
        broken = {"overrides": {"env.id": "nowhere:Plant"}}
        prefect.create_flow_run_from_deployment(deployment, parameters=broken)
        wait_for(
            lambda: any("cannot import nowhere" in text and address in text for text in received),
            120,
        )
        assert b"<title>Prefect" in urlopen(f"http://127.0.0.1:{os.environ['SERVER_PORT']}").read()
    calm = train(tiny("Pendulum-v1"), run, killed_in + 1)
    assert [own["digest"] for own in rounds] == [own["digest"] for own in calm]
