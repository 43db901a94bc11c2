"""Worker processes, kept warm, so that a simulator's crash or hang is only ever a message."""

import contextlib
import logging
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Pipe
from typing import Any, TypeVar

from ..config.model import Config
from ..config.secrets import sanitize, secret_names
from ..errors import (
    CloseTimeoutError,
    SimulatorError,
    TqcflowError,
    WorkerDiedError,
    WorkerKilledError,
)
from . import heartbeat
from .identity import simulator_hash
from .output import Output

T = TypeVar("T")
_GRACE = 2.0  # seconds for a simulator to close
# Shards are the parallelism. More threads in each would only compete.
_DEFAULTS = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}

logger = logging.getLogger("tqcflow.simulator")


class Worker:
    """One process, which runs `function(host, *arguments)` on request."""

    def __init__(self, capture: bool = True, role: str = "the simulator's process") -> None:
        """`role` is what an error calls the process if it dies."""
        self._role = role
        self._connection, theirs = Pipe()
        watched, self._lifeline = os.pipe()
        with tempfile.TemporaryFile() as shared, theirs:
            shared.truncate(heartbeat.SIZE)
            self._heartbeat = heartbeat.Heartbeat(shared.fileno())
            descriptors = (theirs.fileno(), watched, shared.fileno())
            module = f"{__package__}.worker_main"
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", module, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if capture else None,
                stderr=subprocess.STDOUT if capture else None,
                pass_fds=descriptors,
                env=_DEFAULTS | dict(os.environ),
                start_new_session=True,
            )
        os.close(watched)
        self._connection.send([os.getcwd(), *(path for path in sys.path if path)])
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
            self._process.wait(_GRACE)
        status = self._process.returncode or 0
        how = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
        kind = WorkerKilledError if status == -signal.SIGKILL else WorkerDiedError
        return kind(f"{self._role} {how}.", self._heartbeat.place())


def close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.hang_up()
    deadline = time.monotonic() + _GRACE
    for worker in workers:
        worker.close(deadline)


class Workers:
    """As many workers as there are calls at once. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False
        self._simulator: str | None = None

    def renew(self, config: Config) -> str:
        """The simulator's hash. Workers that may have loaded another version of it are ended."""
        simulator, stale = simulator_hash(config.env), []
        with self._lock:
            if self._simulator not in (None, simulator):
                stale, self._idle = self._idle, []
            self._simulator = simulator
        close_all(stale)
        return simulator

    def call(self, function: Callable[..., T], config: Config, *arguments: Any) -> T:
        """`function(host, config, *arguments)`, in a worker."""
        while True:
            try:
                return self._call(function, config, *arguments)
            except CloseTimeoutError as error:  # a new worker has no old simulator to close
                logging.getLogger("tqcflow").warning("%s Its process was ended.", error)

    def _call(self, function: Callable[..., T], config: Config, *arguments: Any) -> T:
        worker = self._lease()
        try:
            worker.send(function, config, *arguments)
            result = worker.receive(config.env.step_timeout, secret_names(config))
        except BaseException as error:
            # Its simulators may be in any state.
            with self._lock:
                self._busy.discard(worker)
            worker.close(time.monotonic() + (_GRACE if isinstance(error, Exception) else 0))
            raise
        with self._lock:
            self._busy.discard(worker)
            if not self._closed:
                self._idle.append(worker)
                return result
        close_all([worker])
        return result

    def interrupt(self) -> None:
        """Make the calls that are under way fail at once."""
        with self._lock:
            for worker in self._busy:
                worker.kill()

    def close(self) -> None:
        """End every worker, for good."""
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, []
        self.interrupt()
        close_all(idle)

    def _lease(self) -> Worker:
        with self._lock:
            if self._closed:
                raise SimulatorError("the workers have been stopped.")
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else Worker()
            self._busy.add(worker)
            return worker
