"""The simulators' worker processes, kept warm."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from .. import notebook_code
from ..config.model import Config
from ..config.secrets import secret_names
from ..errors import (
    CloseTimeoutError,
    SimulatorError,
)
from ..workers.process import GRACE, Worker, close_all
from .host import Host
from .identity import simulator_hash

T = TypeVar("T")


class Workers:
    """As many workers as there are calls at once. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False
        self._simulator: str | None = None
        self._has_code: WeakKeyDictionary[Worker, object] = WeakKeyDictionary()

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
            self._send_code(worker, config)
            worker.send(function, config, *arguments)
            result = worker.receive(config.env.step_timeout, secret_names(config))
        except BaseException as error:
            # Its simulators may be in any state.
            with self._lock:
                self._busy.discard(worker)
            worker.close(time.monotonic() + (GRACE if isinstance(error, Exception) else 0))
            raise
        with self._lock:
            self._busy.discard(worker)
            if not self._closed:
                self._idle.append(worker)
                return result
        close_all([worker])
        return result

    def _send_code(self, worker: Worker, config: Config) -> None:
        """A notebook's code, as it is when the worker first needs it."""
        settings = config.model_dump_json()
        needed = (config.env.id, notebook_code.names_in(settings))
        if self._has_code.get(worker) != needed and (
            code := notebook_code.pickled(settings, config.env.id)
        ):
            worker.send(notebook_code.receive, code)
            worker.receive()
        self._has_code[worker] = needed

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
            worker = self._idle.pop() if self._idle else Worker(Host)
            self._busy.add(worker)
            return worker
