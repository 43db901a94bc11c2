"""Removing the files that a run no longer needs."""

import re
from typing import Any

from ..store.entries import FILE_PATH, Expired
from ..store.files import Store
from ..store.log import Log
from ..store.run import Run
from ..store.state import State

# A temporary file or a part of an import has no round to close, so only its age shows it abandoned.
GRACE = 24 * 3600
_FOLDERS = ("samples", "checkpoints", "media", "log", "snapshots", "")
_TEMPORARY = re.compile(r"\.probe-[0-9a-f]{32}|\..+\.[0-9a-f]{32}\.tmp")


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
    kept = read_by(last, state.current.config, *begun)
    earlier = range(1, last)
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
    folder = named[1]
    round = int(named[2])
    stage = named[3]
    if stage in ("import", "start"):
        return store.age(path) > GRACE
    if folder == "media":
        return not state.order.takes_evaluation(round)
    return state.order.is_closed(round, stage)
