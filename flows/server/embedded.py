"""Prefect's embedded server, for a command that has no PREFECT_API_URL.

Prefect would start it only once the flow is called, and leave it running if we were killed. Here
it starts while the simulator and the learner load, and it ends when its standard input closes.
"""

import gc
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...stages.errors import TqcflowError


@contextmanager
def prefect_server(embedded: bool = True) -> Iterator[Callable[[], None]]:
    """Have a Prefect API for the block. Call what it yields to wait until the API answers."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if (url := PREFECT_API_URL.value()) or not embedded:
        yield lambda: require_api(url) if url else None
        return

    from ...stages import workers as workers  # it refuses Windows, which cannot pass a socket on

    _bypass_proxies()
    with tempfile.TemporaryFile() as output:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # it must outlive a Ctrl-C, to record it
            )
        ready = False

        def wait() -> None:
            nonlocal ready
            assert server.stdout
            ready = bool(server.stdout.readline())
            if not ready:
                output.seek(0)
                tail = "\n".join(output.read().decode(errors="replace").splitlines()[-5:])
                raise TqcflowError(f"Prefect's embedded server did not start:\n{tail}")

        try:
            with temporary_settings({PREFECT_API_URL: url}):
                yield wait
        finally:
            if ready:
                flush_clients()
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=10 if ready else 0)
            if server.poll() is None:
                server.kill()
                server.wait()


def is_in_use() -> bool:
    """Whether there is a server, or the database that `tqcflow ui` would show."""
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME

    return bool(PREFECT_API_URL.value()) or (PREFECT_HOME.value() / "prefect.db").exists()


def _bypass_proxies() -> None:
    """A proxy cannot reach a server on our loopback address."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if hosts != "*" and "127.0.0.1" not in hosts.split(","):
        os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts},127.0.0.1".lstrip(",")))


def require_api(url: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise TqcflowError(
                f"the Prefect server at {url} does not answer ({error}). Start it, or unset "
                "PREFECT_API_URL to use the embedded one."
            )


def flush_clients() -> None:
    """Task runs and logs are sent in the background, and the server is about to go."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in EventsWorker, APILogWorker:
        worker.drain_all(timeout=10)


def _serve(descriptor: int) -> None:
    gc.disable()  # importing makes millions of objects that all stay
    announce = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    stop = threading.Event()
    import fcntl

    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.settings import PREFECT_HOME

    class Server(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            if not announce.closed:
                turn.close()
                gc.freeze()
                gc.enable()
                print("ready", file=announce)
                with suppress(BrokenPipeError):
                    announce.close()
            return stop.is_set() or await super().on_tick(counter)

    def watch() -> None:
        sys.stdin.read()
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    app = create_app(ephemeral=True, final=True)
    settings = uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=2)
    # A server migrates its database as it starts, and two must not do that at once.
    PREFECT_HOME.value().mkdir(parents=True, exist_ok=True)
    with open(PREFECT_HOME.value() / "tqcflow.lock", "a") as turn:
        with suppress(OSError):  # some network disks have no locks
            fcntl.flock(turn, fcntl.LOCK_EX)
        Server(settings).run([socket.socket(fileno=descriptor)])
    os._exit(0)  # all is flushed; tearing down the interpreter would take another second


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
