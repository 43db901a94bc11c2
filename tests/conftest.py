import os
import signal
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from servers import answers, free_port, program, running

# Before Prefect or botocore is imported: no telemetry, and none of the developer's own servers.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "DOCKER_"))]:
    del os.environ[name]
# A shell's background job ignores Ctrl-C, and so would every process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
_home = tempfile.TemporaryDirectory(prefix="tqcflow-prefect-")
os.environ.update(
    PREFECT_HOME=_home.name,
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    DO_NOT_TRACK="1",
    AWS_ACCESS_KEY_ID="dummy-user",
    AWS_SECRET_ACCESS_KEY="dummy-password",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    CONTAINERS_CONF=str(Path(__file__).parent / "containers/containers.conf"),
    PYTHONPATH=str(Path(__file__).parent),
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("prefect"), free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--port", port]
    environment = os.environ | {"PREFECT_HOME": str(folder), "PREFECT_API_URL": url}
    with running(command, folder / "log", lambda: answers(f"{url}/health"), env=environment):
        yield url
        from tqcflow.flows.embedded import flush_clients

        flush_clients()


@pytest.fixture
def prefect(prefect_server, monkeypatch):
    """A client of the Prefect server that this test's flows and commands use."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_server)
    with temporary_settings({PREFECT_API_URL: prefect_server}), get_client(sync_client=True) as api:
        yield api


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    url = f"http://127.0.0.1:{port}"
    addresses = ["--address", f"127.0.0.1:{port}", "--console-address", f"127.0.0.1:{free_port()}"]
    environment = os.environ | {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [program("minio"), "server", folder / "data", *addresses]
    with running(
        command, folder / "log", lambda: answers(f"{url}/minio/health/cluster"), env=environment
    ):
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
    import s3fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", minio)
    name = f"test-{uuid.uuid4().hex}"
    s3fs.S3FileSystem(skip_instance_cache=True).mkdir(name)
    return f"s3://{name}"


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.services)])
def address(request, run):
    """A place for a run, on each kind of store."""
    return str(run) if request.param == "disk" else f"{request.getfixturevalue('bucket')}/run"
