import os
import runpy
import signal
import tempfile
from pathlib import Path

import hypothesis
import pytest
from servers import isolate, minio_server, new_bucket, prefect_server, program, running

isolate()
runpy.run_path(Path(__file__).with_name("sitecustomize.py"))
# A shell's background job ignores Ctrl-C, and so would every process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The tests start hundreds of processes, and without a cache each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Several tests run at once, so a library's idle threads would spin on a core that another needs.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
_home = tempfile.TemporaryDirectory(prefix="tqcflow-prefect-")
os.environ.update(
    PREFECT_HOME=_home.name,
    CONTAINERS_CONF=str(Path(__file__).parent / "containers/containers.conf"),
    PYTHONPATH=str(Path(__file__).parent),
)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "prefect_url" in item.fixturenames:
            item.add_marker(pytest.mark.services)
    # The longest test by far. Begun last, it would run on alone for minutes.
    items.sort(key=lambda item: item.name != "test_the_tutorial_and_deploying")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def nothing_said_yet():
    from tqcflow.stages.learner.devices import say_once

    say_once.cache_clear()


@pytest.fixture(autouse=True)
def forked_workers(request, monkeypatch):
    from forked_workers import Forked

    if not request.node.get_closest_marker("real_start"):
        monkeypatch.setattr("tqcflow.stages.workers.process._start", Forked)


@pytest.fixture
def logged(caplog):
    """Has `caplog` keep all that tqcflow logs, and not only its warnings."""
    caplog.set_level("INFO", "tqcflow")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    url, start = prefect_server(tmp_path_factory.mktemp("prefect"))
    with start():
        yield url
        from tqcflow.flows.server.embedded import flush_clients

        flush_clients()


@pytest.fixture
def prefect(prefect_url, monkeypatch):
    """A client of the Prefect server that this test's flows and commands use."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    with temporary_settings({PREFECT_API_URL: prefect_url}), get_client(sync_client=True) as api:
        yield api


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    url, start = minio_server(tmp_path_factory.mktemp("minio"))
    with start():
        yield url


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """The address of Podman's Docker API."""
    folder = tmp_path_factory.mktemp("podman")
    socket = folder / "api.sock"
    command = [program("podman"), "system", "service", "--time=0", f"unix://{socket}"]
    with running(command, folder / "log", socket.exists):
        yield f"unix://{socket}"


@pytest.fixture
def bucket(minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio)
    return new_bucket()


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.services)])
def address(request, run):
    """A place for a run, on each kind of store."""
    return str(run) if request.param == "disk" else f"{request.getfixturevalue('bucket')}/run"


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1100})
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1", "file:")),
            lambda route: route.abort(),
        )
        expect.set_options(timeout=60_000)
        yield page
        browser.close()
