"""Copying a run's first rounds to a new run, which can then go another way."""

from itertools import count, takewhile
from pathlib import Path

from ..errors import InputError
from ..store.applying import apply
from ..store.entries import Configured, Entry, Forked, Rollout, Train
from ..store.files import open_store
from ..store.log import entry_path
from ..store.run import Run
from ..store.state import State


def fork(source: Run, round: int, address: str | Path) -> Run:
    """The same call finishes a fork that was interrupted."""
    state = source.state
    source.require_trained(round)
    if round not in state.learners:
        raise InputError(
            f"the learner of round {round} was pruned, so nothing can continue from it. Rounds "
            f"{', '.join(map(str, state.learners))} have theirs; see train.keep_learners."
        )
    source.require_samples(round, "be forked")
    store = open_store(address)
    store.check()
    taken = InputError(f"{store.url} already holds a run. Fork to a new address.")
    history = _history(source, round)
    # What an interrupted fork left is the start of the history, and at most our own mark.
    present = takewhile(bool, map(store.read, map(entry_path, count(1))))
    foreign = any(ours != theirs for (_, ours), theirs in zip(history, present, strict=False))
    if foreign or store.url == source.url or store.read(entry_path(len(history) + 2)):
        raise taken
    copied, live = State(), set(state.files())
    for entry, _ in history:
        apply(copied, entry)
    # What the source has pruned, dropped or recorded anew since is not there to copy.
    gone = {file for file in copied.files() if file not in live}
    for file in copied.files():
        if file not in gone:
            store.write(file.path, source.load(file))
    for number, (_, data) in enumerate(history, 1):
        if not store.create(entry_path(number), data):
            raise taken

    forked = Run(store)
    config = forked.config()  # what the source began its next round with
    now = source.config()
    config.run_on, config.rounds, config.track = now.run_on, now.rounds, now.track
    pruned = [number for number in forked.state.learners if number not in state.learners]
    lost = sorted(file.path for file in gone if file.stage != "train")
    breaches = {n: found for n in range(1, round + 1) if (found := state.breaches(n))}
    mark = Forked(source=source.url, round=round, pruned=pruned, dropped=lost, breaches=breaches)
    forked.log.commit(lambda copy: mark if copy.entries == len(history) else None)
    keys = forked.state.current and forked.state.current.from_file
    entry = Configured(digest=config.digest(), config=config.as_json(), from_file=keys)
    forked.log.commit(lambda _: entry)
    return forked


def _history(source: Run, round: int) -> list[tuple[Entry, bytes]]:
    """The entries up to the first that builds on the round. They include the next one's imports.

    With `rollout.lag`, the next round was collected without this one's policy, and is copied too.
    """
    history = []
    for number in range(1, source.state.entries + 1):
        entry = source.log.read(number)
        if isinstance(entry, Train) and entry.round > round:
            break
        if isinstance(entry, Rollout) and source.state.order.collected_by(entry.round) >= round:
            break
        history.append((entry, source.store.read(entry_path(number))))
    return history
