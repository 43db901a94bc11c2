"""A run's numbered log: reading it, and committing to it without locks."""

import contextlib
import gzip
import json
import logging
import re
import threading
import zlib
from collections.abc import Callable
from typing import TypeVar

from pydantic import ValidationError

from ..errors import DamagedRunError, InputError, StoreError
from .entries import ENTRY, FORMAT, Entry
from .files import Store
from .state import State

SNAPSHOT_EVERY = 100
E = TypeVar("E", bound=Entry)

logger = logging.getLogger(__name__)


def entry_path(number: int) -> str:
    return f"log/{number:08d}.json"


def _snapshot_path(number: int) -> str:
    return f"snapshots/{number:08d}.json.gz"


class Log:
    """One process's view of the log. Threads may share it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.RLock()
        snapshots = self._numbers("snapshots", ".json.gz")  # first, so that none is past the log
        numbers = self._numbers("log", ".json")
        last = max(numbers, default=0)
        # A listing made during a commit can miss an entry, so only a read proves a gap.
        for number in sorted(set(range(1, len(numbers) + 1)) - set(numbers)):
            if self.read(number) is None:
                raise DamagedRunError(
                    f"{store.url}: {entry_path(number)} is missing, though the log goes on to "
                    f"entry {last}. Restore it from a backup."
                )
        self.state = self._newest_snapshot(snapshots, last)
        self.refresh()

    def refresh(self) -> State:
        """Take in what has been committed since the last look."""
        with self._lock:
            while entry := self.read(self.state.entries + 1):
                try:
                    self.state.apply(entry)
                except IndexError as error:
                    path = entry_path(self.state.entries + 1)
                    message = f"{self.store.url}: {path} refers to a round that the log lacks."
                    raise DamagedRunError(message) from error
            return self.state

    def commit(self, decide: Callable[[State], E | None]) -> E | None:
        """Append the entry that `decide` makes of the state, if any.

        When another writer takes the number first, `decide` is asked again and sees that entry.
        """
        with self._lock:
            while entry := decide(self.refresh()):
                data = entry.model_dump_json(indent=1).encode()
                if self.store.create(entry_path(self.state.entries + 1), data):
                    self.state.apply(entry)
                    if self.state.entries % SNAPSHOT_EVERY == 0:
                        self._write_snapshot()
                    return entry
            return None

    def read(self, number: int) -> Entry | None:
        path = entry_path(number)
        data = self.store.read(path)
        if data is None:
            return None
        try:
            fields = json.loads(data)
            newer = fields["format"] > FORMAT
            if not newer:
                return ENTRY.validate_python(fields)
        except (ValueError, KeyError, TypeError) as error:
            cause = _first_problem(error) if isinstance(error, ValidationError) else error
            raise DamagedRunError(f"{self.store.url}: {path} is damaged: {cause}.") from error
        raise InputError(
            f"{self.store.url} has format {fields['format']}, and this tqcflow reads up to "
            f"format {FORMAT}. Upgrade tqcflow."
        )

    def _numbers(self, folder: str, suffix: str) -> list[int]:
        pattern = re.compile(r"\d{8}" + re.escape(suffix))
        return [int(name[:8]) for name in self.store.names(folder) if pattern.fullmatch(name)]

    def _newest_snapshot(self, numbers: list[int], last: int) -> State:
        """A snapshot only saves time, so one that cannot be used is passed over."""
        for number in reversed(numbers):
            if number > last:
                raise DamagedRunError(
                    f"{self.store.url}: the log ends at entry {last}, but it once reached "
                    f"{number}. Restore {entry_path(last + 1)} onwards from a backup."
                )
            with contextlib.suppress(OSError, EOFError, zlib.error, ValueError):
                data = self.store.read(_snapshot_path(number)) or b""
                state = State.model_validate_json(gzip.decompress(data))
                if (state.format, state.entries) == (FORMAT, number):
                    return state
        return State()

    def _write_snapshot(self) -> None:
        number = self.state.entries
        data = gzip.compress(self.state.model_dump_json().encode(), compresslevel=1, mtime=0)
        try:
            self.store.write(_snapshot_path(number), data)
            # Each holds the whole state. The one before stays for readers that have listed it.
            if number > 2 * SNAPSHOT_EVERY:
                self.store.delete(_snapshot_path(number - 2 * SNAPSHOT_EVERY))
        except StoreError as error:
            logger.warning("no snapshot was stored, so opening the run will be slower: %s", error)


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
