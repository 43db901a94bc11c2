"""The simulators' worker processes, kept warm."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from ... import notebook_code
from ...config.model import Config, fingerprint
from ...config.secrets import secret_names
from ...errors import CloseTimeoutError, SimulatorError, TqcflowError
from ...source_files import file_stamp
from ...workers.machine import usable_cores
from ...workers.process import GRACE, Worker, close_all
from ..identity.code import find_sources
from ..identity.data import simulator_hash
from ..identity.notebook_hash import NotebookHash
from .simulator_process import SimulatorProcess
from .spare_cores import SpareCores

T = TypeVar("T")
_MOST_KINDS, _MOST_CORES = 16, 8


class Workers:
    """As many workers as there are calls at once. Threads may share it.

    A simulator's parameters may live in its library, so a process only ever makes one kind: that of
    one scenario. It may also hold a licence or a port, so the other kinds close theirs meanwhile.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False
        self._kinds: WeakKeyDictionary[Worker, str] = WeakKeyDictionary()
        self._open: WeakSet[Worker] = WeakSet()
        self._outdated: WeakSet[Worker] = WeakSet()
        self._has_code: WeakKeyDictionary[Worker, object] = WeakKeyDictionary()
        # What the workers may have loaded.
        self._versions: dict[str, str] = {}
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._parts: dict[str, dict[str, str]] = {}
        self._spare = SpareCores(Workers)
        self._spreading = threading.Lock()

    def renew(self, config: Config) -> str:
        """The simulator's hash. Workers that may have loaded another version of it are ended."""
        simulator = simulator_hash(config.env)
        stale = None
        versions = {"env.files": simulator} | _notebook(config).parts
        with self._lock:
            changed = any(self._versions.get(name, x) != x for name, x in versions.items())
            if changed or any(
                not x.exists() or file_stamp(x) != s for x, s in self._stamps.items()
            ):
                stale, self._idle, self._stamps, self._parts = self._idle, [], {}, {}
                self._outdated |= self._busy
            self._versions |= versions
        if stale is not None:
            close_all(stale)
            self._spare.close()
        return simulator

    def code(self, config: Config) -> dict[str, str]:
        """What the simulator and the baseline are made of, as `Code.parts` has it."""
        simulator = self.renew(config)
        notebook = _notebook(config, own_only=True)
        key = config.digest()
        if (parts := self._parts.get(key)) is None:
            parts, stamps = self.call(find_sources, config, notebook.modules)
            with self._lock:
                self._parts[key], self._stamps = parts, stamps | self._stamps
        files = {"env.files": simulator} if config.env.files or config.env.cases else {}
        return dict(sorted((parts | notebook.parts | files).items()))

    def call(self, function: Callable[..., T], config: Config, *arguments: Any) -> T:
        """`function(process, config, *arguments)`, in a worker."""
        kind = _kind(config)
        while True:
            for other in self._take(lambda x: x in self._open and self._kinds[x] != kind):
                self._close_simulators(other, config)
            worker = self._lease_for(kind, len(config.evaluate.scenarios) + 3)
            self._open.add(worker)
            try:
                return self._call(worker, function, config, *arguments)
            except CloseTimeoutError as error:  # a new worker has no old simulator to close
                logging.getLogger("tqcflow").warning("%s Its process was ended.", error)
            except TqcflowError as error:
                # Some simulators give their licence back only when their process ends.
                unmade = not error.place
                others = self._take(lambda x: self._kinds.get(x, kind) != kind) if unmade else []
                if not (others or (unmade and self._spare.give_way())):
                    raise
                self._end(others)

    def spread(
        self, play: Callable[["Workers", range], T], numbers: range, config: Config
    ) -> list[T]:
        """Play episodes in stretches, also on the cores that are idle. Shards use them already."""
        cores = min(usable_cores(), int(config.run_on.evaluate.cpus or _MOST_CORES))
        alone = config.evaluate.shards > 1 or not self._spreading.acquire(blocking=False)
        if alone:
            return [play(self, numbers)]
        try:
            return self._spare.spread(play, self, numbers, _kind(config), max(cores - 1, 0))
        finally:
            self._spreading.release()

    def _call(self, worker: Worker, function: Callable[..., T], config: Config, *more: Any) -> T:
        try:
            if function is not _close:
                self._send_code(worker, config)
            worker.send(function, config, *more)
            result = worker.receive(config.env.step_timeout, secret_names(config))
        except BaseException as error:
            # Its simulators may be in any state.
            with self._lock:
                self._busy.discard(worker)
            worker.close(time.monotonic() + (GRACE if isinstance(error, Exception) else 0))
            raise
        with self._lock:
            self._busy.discard(worker)
            if not (self._closed or worker in self._outdated):
                self._idle.append(worker)
                return result
        close_all([worker])
        return result

    def _close_simulators(self, worker: Worker, config: Config) -> None:
        self._open.discard(worker)
        try:
            self._call(worker, _close, config)
        except SimulatorError as error:
            logging.getLogger("tqcflow").warning("%s Its process was ended.", error)

    def _send_code(self, worker: Worker, config: Config) -> None:
        settings = config.model_dump_json()
        needed = (config.env.id, notebook_code.names_in(settings))
        if self._has_code.get(worker) != needed and (
            code := notebook_code.pickled(settings, config.env.id)
        ):
            worker.send(notebook_code.receive, code)
            worker.receive()
        self._has_code[worker] = needed

    def release(self) -> None:
        """End the idle workers, and with them their simulators."""
        self._end(self._take(lambda worker: True))

    def interrupt(self) -> None:
        """Make the calls that are under way fail at once."""
        self._spare.interrupt()
        with self._lock:
            for worker in self._busy:
                worker.kill()

    def close(self) -> None:
        """End every worker, for good."""
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, []
        self.interrupt()
        self._spare.close()
        close_all(idle)

    def _take(self, wanted: Callable[[Worker], bool], most: int | None = None) -> list[Worker]:
        """Idle workers, which are busy from now on. Those that were used last come first."""
        with self._lock:
            taken = [worker for worker in reversed(self._idle) if wanted(worker)][:most]
            self._idle = [worker for worker in self._idle if worker not in taken]
            self._busy.update(taken)
        return taken

    def _end(self, workers: Sequence[Worker]) -> None:
        with self._lock:
            self._busy.difference_update(workers)
        close_all(workers)

    def _lease_for(self, kind: str, kinds_in_use: int) -> Worker:
        self._end(self._take(lambda worker: not worker.alive))
        if warm := self._take(lambda worker: self._kinds.get(worker) == kind, 1):
            return warm[0]
        with self._lock:
            recent = [*dict.fromkeys(map(self._kinds.get, reversed(self._idle)))]
        unused = recent[min(kinds_in_use, _MOST_KINDS) :]
        self._end(self._take(lambda worker: self._kinds.get(worker) in unused))
        self._kinds[worker := self._lease()] = kind
        return worker

    def _lease(self) -> Worker:
        """One that has made no simulator."""
        if blank := self._take(lambda worker: worker not in self._kinds, 1):
            return blank[0]
        with self._lock:
            if self._closed:
                raise SimulatorError("the workers have been stopped.")
            self._busy.add(worker := Worker(SimulatorProcess))
            return worker


def _kind(config: Config) -> str:
    return fingerprint(config.env.model_dump(include={"id", "kwargs", "wrappers"}))


def _notebook(config: Config, own_only: bool = False) -> NotebookHash:
    found = notebook_code.definitions(config.model_dump_json(), config.env.id).items()
    return NotebookHash({k: x for k, x in found if not own_only or notebook_code.is_own(x)})


def _close(process: SimulatorProcess, config: Config) -> None:
    process.close()
