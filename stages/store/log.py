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

from ..config.model import fingerprint
from ..errors import DamagedRunError, InputError, StoreError
from .applying import apply
from .entries import ENTRY, FORMAT, Entry
from .files import Store
from .state import State

SNAPSHOT_EVERY = 100
_SEAL = "checksum"
E = TypeVar("E", bound=Entry)

logger = logging.getLogger(__name__)


def entry_path(number: int) -> str:
    return f"log/{number:08d}.json"


def snapshot_path(number: int) -> str:
    return f"snapshots/{number:08d}.json.gz"


class Log:
    """One process's view of the log. Threads may share it."""

    def __init__(self, store: Store, use_snapshot: bool = True) -> None:
        self.store = store
        self._lock = threading.RLock()
        self.state = self._newest_snapshot() if use_snapshot else State()
        last = self._last_listed(self.state.entries)
        if last < self.state.entries:
            raise DamagedRunError(
                f"{store.url}: the log ends before entry {self.state.entries}, which it once "
                "reached. Restore it from a backup."
            )
        # A listing made during a commit can miss an entry, so only a read proves a gap.
        if self.refresh().entries < last:
            raise DamagedRunError(
                f"{store.url}: {entry_path(self.state.entries + 1)} is missing, though the log "
                f"goes on to entry {last}. Restore it from a backup."
            )

    def refresh(self) -> State:
        """Take in what has been committed since the last look."""
        with self._lock:
            while entry := self.read(self.state.entries + 1):
                try:
                    apply(self.state, entry)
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
            self.require_in_place()
            while entry := decide(self.refresh()):
                if self.store.create(entry_path(self.state.entries + 1), _sealed(entry)):
                    apply(self.state, entry)
                    if self.state.entries % SNAPSHOT_EVERY == 0:
                        self._write_snapshot()
                    return entry
            return None

    def require_in_place(self) -> None:
        """Refuse to go on if the run is gone. A write would begin a log that nothing can open."""
        if not self.state.entries:
            return
        first = self.read(1)
        if not first or first.time != self.state.created:
            raise DamagedRunError(
                f"{self.store.url} was moved, deleted or replaced while it was in use: "
                f"{entry_path(1)} is not what it was. If you moved it, go on at its new address."
            )

    def read(self, number: int) -> Entry | None:
        path = entry_path(number)
        data = self.store.read(path)
        if data is None:
            return None
        try:
            fields = json.loads(data)
            newer = fields["format"] > FORMAT
            if not newer:
                entry = ENTRY.validate_python(fields)
                seal = fields.pop(_SEAL, None)
                if seal not in (None, fingerprint(fields)):
                    raise ValueError("it was altered after it was committed")
                return entry
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = _first_problem(error) if isinstance(error, ValidationError) else error
            message = f"{self.store.url}: {path} is damaged: {cause}. Restore it from a backup."
            raise DamagedRunError(message) from error
        raise InputError(
            f"{self.store.url} has format {fields['format']}, and this tqcflow reads up to "
            f"format {FORMAT}. Upgrade tqcflow."
        )

    def snapshot_numbers(self) -> list[int]:
        return self._numbers("snapshots", ".json.gz")

    def read_snapshot(self, number: int) -> State | None:
        """None if it is gone, or cannot be used. A snapshot only saves time."""
        with contextlib.suppress(OSError, EOFError, zlib.error, ValueError):
            data = self.store.read(snapshot_path(number)) or b""
            state = State.model_validate_json(gzip.decompress(data))
            same_layout = state.model_fields_set == set(State.model_fields)
            if same_layout and state.format <= FORMAT and state.entries == number:
                return state
        return None

    def _numbers(self, folder: str, suffix: str, prefix: str = "") -> list[int]:
        pattern = re.compile(r"\d{8}" + re.escape(suffix))
        return sorted(int(n[:8]) for n in self.store.names(folder, prefix) if pattern.fullmatch(n))

    def _last_listed(self, known: int) -> int:
        """Past a snapshot it lists a hundred at a time, so that a long log opens as fast."""
        if not known:
            return max(self._numbers("log", ".json"), default=0)
        last, hundred = 0, known // 100
        while numbers := self._numbers("log", ".json", f"{hundred:06d}"):
            last, hundred = numbers[-1], hundred + 1
        return last

    def _newest_snapshot(self) -> State:
        snapshots = map(self.read_snapshot, reversed(self.snapshot_numbers()))
        return next(filter(None, snapshots), State())

    def _write_snapshot(self) -> None:
        number = self.state.entries
        data = gzip.compress(
            self.state.model_dump_json(by_alias=True).encode(), compresslevel=1, mtime=0
        )
        try:
            self.store.write(snapshot_path(number), data)
            # Each holds the whole state. The one before stays for readers that have listed it.
            if number > 2 * SNAPSHOT_EVERY:
                self.store.delete(snapshot_path(number - 2 * SNAPSHOT_EVERY))
        except StoreError as error:
            logger.warning("no snapshot was stored, so opening the run will be slower: %s", error)


def _sealed(entry: Entry) -> bytes:
    fields = json.loads(entry.model_dump_json())
    return json.dumps(fields | {_SEAL: fingerprint(fields)}, indent=1).encode()


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
