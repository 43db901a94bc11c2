"""A worker process, seen from its parent. Its crash or hang is only ever a message."""

import contextlib
import logging
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Pipe, wait
from typing import Any

from ..config.secrets import sanitize
from ..errors import (
    CloseTimeoutError,
    SimulatorError,
    TqcflowError,
    WorkerDiedError,
    WorkerKilledError,
)
from . import heartbeat
from .output import Output

GRACE = 2.0  # seconds for a simulator to close
# Shards are the parallelism. More threads in each would only compete.
_DEFAULTS = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}

logger = logging.getLogger("tqcflow.simulator")


class Worker:
    """One process, which runs `function(context, *arguments)` on request."""

    def __init__(
        self,
        context: Callable[[heartbeat.Heartbeat], Any],
        capture: bool = True,
        role: str = "the simulator's process",
    ) -> None:
        """`context` makes what the process keeps between calls, and closes at its end.

        `role` is what an error calls the process if it dies.
        """
        self._role = role
        self._connection, theirs = Pipe()
        watched, self._lifeline = os.pipe()
        with tempfile.TemporaryFile() as shared, theirs:
            shared.truncate(heartbeat.SIZE)
            self._heartbeat = heartbeat.Heartbeat(shared.fileno())
            self._process = _start((theirs.fileno(), watched, shared.fileno()), capture)

        os.close(watched)
        self._connection.send([os.getcwd(), *(path for path in sys.path if path)])
        self._connection.send(context)
        self._output = Output(self._process.stdout, logger)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, function: Callable[..., Any], *arguments: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` says how it died
            self._connection.send((function, arguments))

    def receive(self, timeout: float | None = None, secrets: Sequence[str] = ()) -> Any:
        """The function's result. `timeout` applies to each call that it makes to a simulator."""
        poller = select.poll()
        for source in filter(None, (self._connection, self._process.stdout)):
            poller.register(source, select.POLLIN)
        try:
            while self._connection.fileno() not in dict(poller.poll(250)):
                self._output.forward(secrets)
                if not self.alive:  # a child of the simulator may still hold the pipe
                    raise EOFError
                if timeout and self._heartbeat.seconds_inside() > timeout:
                    self.kill()
                    raise self._timeout(timeout)
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._death() from None
        finally:
            self._output.forward(secrets, last=True)
        if isinstance(error, TqcflowError):
            raise error.reworded(lambda cause: sanitize(cause, secrets))
        if error:
            raise RuntimeError(sanitize(str(error), secrets))
        return result

    def kill(self) -> None:
        """End the process, and all that the simulator started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def hang_up(self) -> None:
        """Tell the process to close its simulators and exit."""
        self._connection.close()

    def close(self, deadline: float = 0.0) -> None:
        """Free everything, and kill what has not exited by this `time.monotonic`."""
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(deadline - time.monotonic(), 0))
        self.kill()
        self._process.wait()
        os.close(self._lifeline)
        self._heartbeat.close()
        if self._process.stdout:
            self._process.stdout.close()

    def _timeout(self, seconds: float) -> SimulatorError:
        limit = f"within env.step_timeout ({seconds:g} s)."
        if self._heartbeat.is_closing():
            return CloseTimeoutError(f"the simulator did not close {limit}")
        place = self._heartbeat.place()
        when = "" if place else "while making the simulator: "
        return SimulatorError(f"{when}the simulator did not answer {limit}", place)

    def _death(self) -> WorkerDiedError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE)
        status = self._process.returncode or 0
        how = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
        kind = WorkerKilledError if status == -signal.SIGKILL else WorkerDiedError
        return kind(f"{self._role} {how}.", self._heartbeat.place())


def _start(descriptors: Sequence[int], capture: bool) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", f"{__package__}.main", *map(str, descriptors)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if capture else None,
        stderr=subprocess.STDOUT if capture else None,
        pass_fds=descriptors,
        env=_DEFAULTS | dict(os.environ),
        start_new_session=True,
    )


def first_to_answer(workers: Sequence[Worker]) -> Worker:
    """Wait until one of them has replied or died."""
    by_connection = {worker._connection: worker for worker in workers}
    answered: Any = wait(list(by_connection))
    return by_connection[answered[0]]


def close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.hang_up()
    deadline = time.monotonic() + GRACE
    for worker in workers:
        worker.close(deadline)
