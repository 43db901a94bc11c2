"""Finding what a run has lost, and removing what it no longer needs."""

import gzip
import re
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ..errors import DamagedRunError
from .entries import FILE_PATH, Dropped, Expired, File
from .files import Store
from .log import Log, snapshot_path
from .repairs import remedy
from .run import Run
from .state import State

# A temporary file or a part of an import has no round to close, so only its age shows it abandoned.
GRACE = 24 * 3600
_FOLDERS = ("samples", "checkpoints", "media", "log", "snapshots", "")
_TEMPORARY = re.compile(r"\.probe-[0-9a-f]{32}|\..+\.[0-9a-f]{32}\.tmp")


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


def plan_expiry(state: State) -> Expired | None:
    """The samples that neither the newest trained round nor any later one reads."""
    last = state.last_trained
    if not (last and state.current):
        return None

    def read_by(number: int, *configs: dict[str, Any]) -> set[str]:
        configs += (state.configs[state.rounds[number - 1].config_of("train")],)
        capacity = max(each["train"]["replay_capacity"] for each in configs)
        files = [x for name in state.spaces for x in state.replay_files(name, capacity, number)[0]]
        files += [each.file for name in state.spaces for each in state.samples(number, name)]
        return {file.path for file in files}

    begun = (state.configs[each.config] for each in map(state.round, (last + 1, last + 2)) if each)
    kept, earlier = read_by(last, state.current.config, *begun), range(1, last)
    old = {x.file.path for n in earlier for name in state.spaces for x in state.samples(n, name)}
    if not (paths := old - kept - state.expired):
        return None
    ruled_out = next(number for number in reversed(earlier) if read_by(number) & paths)
    return Expired(paths=sorted(paths), first_whole_round=ruled_out + 1)


def expire(run: Run, plan: Expired) -> bool:
    """Commit a plan, unless the run now needs some of its files. `collect_garbage` deletes them."""

    def decide(state: State) -> Expired | None:
        now = plan_expiry(state)
        return plan if now and set(plan.paths) <= set(now.paths) else None

    return run.log.commit(decide) is not None


def collect_garbage(run: Run, dry_run: bool = False) -> list[str]:
    """Delete the files that nothing refers to, and that no writer can still commit."""
    store = run.store
    present = [
        f"{folder}/{name}".lstrip("/") for folder in _FOLDERS for name in store.names(folder)
    ]
    state = Log(store, use_snapshot=False).state  # a snapshot is not trusted with deleting
    needed = {file.path for file in state.files()}
    garbage = [path for path in present if path not in needed and _abandoned(store, state, path)]
    for path in () if dry_run else garbage:
        store.delete(path)
    return garbage


def _abandoned(store: Store, state: State, path: str) -> bool:
    if path in state.expired:
        return True
    named = re.fullmatch(FILE_PATH, path)
    if not named:  # a file of the user's own stays
        return bool(_TEMPORARY.fullmatch(path.rpartition("/")[2])) and store.age(path) > GRACE
    folder, round, stage = named[1], int(named[2]), named[3]
    if stage in ("import", "start"):
        return store.age(path) > GRACE
    if folder == "media":
        return not state.schedule.takes_evaluation(round)
    return state.schedule.is_closed(round, stage)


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
            state.apply(entry)
        path = snapshot_path(number)
        if not _intact(log.store.read(path)) or _disagrees(log.read_snapshot(number), state):
            yield Damage(path, "not what the log adds up to", "Delete it: it only saves time.")
