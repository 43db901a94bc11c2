"""Finding the files that a run has lost."""

import gzip
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ..errors import DamagedRunError
from ..store.applying import apply
from ..store.entries import Dropped, File
from ..store.files import Store
from ..store.log import Log, snapshot_path
from ..store.repairs import remedy
from ..store.run import Run
from ..store.state import State


@dataclass(frozen=True)
class Damage:
    path: str
    fault: str
    remedy: str


def verify(run: Run) -> tuple[int, list[Damage]]:
    """How many files there should be, and their damage in the order to repair it in.

    A damaged log raises, because nothing after it can be judged.
    """
    log = Log(run.store, use_snapshot=False)
    files = list(log.state.files())
    with ThreadPoolExecutor(4) as pool:
        faults = dict(
            zip(files, pool.map(lambda file: _fault(run.store, file), files), strict=True)
        )
    needed = set(log.refresh().files())  # a writer may have pruned some meanwhile
    found, lost = [], set()
    for file, fault in faults.items():
        if fault and file in needed:
            advice = remedy(log.state, run.url, file, lost)
            found.append(Damage(file.path, fault, advice.text))
            if not advice.possible:
                lost.add(file)
    run.log.refresh()
    return len(files), [*_damaged_snapshots(run.log), *found]


def drop(run: Run, damage: list[Damage]) -> list[str]:
    """Give up the damaged sample files and videos. Returns their paths."""
    paths = [each.path for each in damage if each.path.startswith(("samples/", "media/"))]
    run.log.commit(lambda state: None if set(paths) <= state.dropped else Dropped(paths=paths))
    return paths


def _fault(store: Store, file: File) -> str | None:
    data = store.read(file.path)
    return None if data is not None and file.matches(data) else file.fault(data)


def _intact(snapshot: bytes | None) -> bool:
    """A snapshot in another release's layout is not damaged, and nor is one that is gone."""
    try:
        return snapshot is None or bool(gzip.decompress(snapshot))
    except (OSError, EOFError, zlib.error):
        return False


def _disagrees(snapshot: State | None, state: State) -> bool:
    try:
        return snapshot is not None and not snapshot.agrees_with(state)
    except DamagedRunError:
        return True


def _damaged_snapshots(log: Log) -> Iterator[Damage]:
    state = State()
    for number in log.snapshot_numbers():
        while state.entries < number:
            if (entry := log.read(state.entries + 1)) is None:
                raise DamagedRunError(
                    f"{log.store.url}: the log ends at entry {state.entries}, but it once reached "
                    f"{number}. Restore it from a backup."
                )
            apply(state, entry)
        path = snapshot_path(number)
        if not _intact(log.store.read(path)) or _disagrees(log.read_snapshot(number), state):
            yield Damage(path, "not what the log adds up to", "Delete it: it only saves time.")
