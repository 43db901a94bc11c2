import contextlib
import subprocess
from pathlib import Path

import docker
import pytest

ROOT = Path(__file__).parents[2]
BASE = "localhost/tqcflow-test-base"


@pytest.fixture(scope="session")
def build():
    def build(*command):
        done = subprocess.run([*map(str, command)], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]

    return build


@pytest.fixture(scope="session")
def images(build):
    """Our images, on the base and from the wheels that .ci/services prepares."""
    flags = f"--pull=never --build-arg BASE={BASE} --build-arg PIP_NO_INDEX=1"
    build(
        "make", "images", "ENGINE=podman", f"ARGS={flags} --build-context wheels=.services/wheels"
    )


@pytest.fixture
def containers(engine, images, monkeypatch):
    """A function that lists our containers. None may be left when the test ends."""
    monkeypatch.setenv("DOCKER_HOST", engine)
    client = docker.from_env()

    def listed():
        options = {"all": True, "filters": {"label": "tqcflow.run"}, "ignore_removed": True}
        for _ in range(10):
            # Podman fails a listing during which a container ends.
            with contextlib.suppress(docker.errors.APIError):
                return client.containers.list(**options)
        return client.containers.list(**options)

    yield listed
    left = listed()
    for container in left:
        container.remove(force=True)
    assert not left
