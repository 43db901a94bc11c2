"""Real servers on loopback, which the tests and benchmarks start and end themselves."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

Start = Callable[[], Any]
"""Gives a context manager, in which the server runs. A later call starts the same one again."""

ISOLATED = {
    "AWS_ACCESS_KEY_ID": "dummy-user",
    "AWS_SECRET_ACCESS_KEY": "dummy-password",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def isolate() -> None:
    """Before Prefect or botocore is imported: no telemetry, and none of the developer's servers."""
    for name in [n for n in os.environ if n.startswith(("PREFECT_", "AWS_", "DOCKER_", "RAY_ADD"))]:
        del os.environ[name]
    os.environ.update(ISOLATED, AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name: str) -> str:
    path = f"{Path(__file__).parent.parent / '.services/bin'}{os.pathsep}{os.environ['PATH']}"
    found = shutil.which(name, path=path)
    assert found, f"{name} is not on PATH; .ci/services installs it"
    return found


def answers(url: str) -> bool:
    try:
        with urllib.request.urlopen(url, timeout=2):
            return True
    except OSError:
        return False


def wait_for(condition: Callable[[], Any], seconds: float = 60) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


@contextmanager
def running(
    command: Sequence[Any], log: Path, ready: Callable[[], Any] = lambda: True, **options: Any
) -> Iterator[subprocess.Popen]:
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        wait_for(lambda: process.poll() is not None or ready(), 120)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.terminate()
        if options.get("start_new_session"):  # its own children do the serving
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def minio_server(folder: Path) -> tuple[str, Start]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    addresses = ["--address", f"127.0.0.1:{port}", "--console-address", f"127.0.0.1:{free_port()}"]
    environment = os.environ | {
        "MINIO_ROOT_USER": ISOLATED["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": ISOLATED["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [program("minio"), "server", folder / "minio", *addresses]
    ready = partial(answers, f"{url}/minio/health/cluster")
    return url, partial(running, command, folder / "minio.log", ready, env=environment)


def prefect_server(folder: Path) -> tuple[str, Start]:
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--port", port]
    environment = os.environ | {
        "PREFECT_HOME": str(folder / "prefect"),
        "PREFECT_API_URL": url,
        # By default, servers write their UI's files into one folder of the library. Its lock goes
        # by process id, so it does not hold against the cluster tests, which have their own ids.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "prefect-ui"),
    }
    ready = partial(answers, f"{url}/health")
    return url, partial(running, command, folder / "prefect.log", ready, env=environment)


def mlflow_server(folder: Path) -> tuple[str, Start]:
    port, environment = free_port(), os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    url, tool = f"http://127.0.0.1:{port}", Path(__file__).parent.parent / ".services/mlflow/bin"
    command = [tool / "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command.append(f"--backend-store-uri=sqlite:///{folder}/mlflow.db")
    environment["PATH"] = f"{tool}{os.pathsep}{environment['PATH']}"
    ready = partial(answers, f"{url}/health")
    options = {"env": environment, "cwd": folder, "start_new_session": True}
    return url, partial(running, command, folder / "mlflow.log", ready, **options)


def new_bucket() -> str:
    import s3fs

    name = f"test-{uuid.uuid4().hex}"
    s3fs.S3FileSystem(skip_instance_cache=True).mkdir(name)
    return f"s3://{name}"


@contextmanager
def serving(folder: Path, **servers: Callable[[Path], tuple[str, Start]]) -> Iterator[None]:
    """Run each server, with its address in the environment variable that it is passed as."""
    isolate()
    os.environ["PREFECT_HOME"] = str(folder / "client")
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
    with ExitStack() as stack:
        for variable, server in servers.items():
            os.environ[variable], start = server(folder)
            stack.enter_context(start())
        yield
