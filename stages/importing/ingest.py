"""An import: check every source whole, then store each one's new episodes and commit it."""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ..config.conflicts import NO_LOGS_WITH_BOUNDS, NO_LOGS_WITH_RESIDUAL
from ..config.model import Config, fingerprint
from ..envs.processes.inspection import policy_spaces
from ..envs.processes.worker_pool import Workers
from ..errors import InputError
from ..spaces.definitions import Spaces
from ..store.entries import FORMAT, Imported
from ..store.run import Run
from ..store.state import State
from .finding import find_sources
from .reading import Inventory, Reading
from .source import Options

logger = logging.getLogger("tqcflow")


@dataclass(frozen=True)
class _Candidate:
    reading: Reading
    sha256: str
    inventory: Inventory

    def is_from(self, earlier: Imported) -> bool:
        """Whether that import read this source, or a shorter log that it begins with."""
        same = earlier.sha256 == self.sha256 or earlier.contents == self.inventory.contents
        return same or self.inventory.begins_with(earlier.extents)

    def continues(self, earlier: Imported) -> bool:
        return (
            self.inventory.begins_with(earlier.extents)
            and earlier.extents != self.inventory.extents
        )


@dataclass(frozen=True)
class _Plan:
    known_rows: dict[str, int]
    replaces: list[str]
    label: str | None


def import_sources(run: Run, config: Config, names: Sequence[str], options: Options) -> None:
    """Nothing is written, and no run is created, unless every source can be read."""
    if config.policy.residual:
        raise InputError(NO_LOGS_WITH_RESIDUAL)
    if config.policy.bounds:
        raise InputError(NO_LOGS_WITH_BOUNDS)
    spaces = _spaces(run, config)
    options = replace(options, period=config.env.period)

    if options.policy not in (None, *spaces):
        raise InputError(f"--policy {options.policy} is none of {', '.join(spaces)}.")
    counts = {x.rows for each in run.state.imports_through() for x in each.extents.values()}
    with tempfile.TemporaryDirectory() as scratch:
        candidates = []
        for source in find_sources(names, options, Path(scratch)):
            reading = Reading(source, spaces, config, options)
            candidates.append(
                new := _Candidate(reading, _sha256(source.paths), reading.inventory(counts))
            )
            counts |= {extent.rows for extent in new.inventory.extents.values()}
        plans = [_plan(run.state, each) for each in candidates]
        if options.replace and all(plans) and not any(plan and plan.replaces for plan in plans):
            earlier = ", ".join(each.name for each in _in_replay(run.state)) or "none"
            raise InputError(f"--replace: the run has no import of these files. It has {earlier}.")
        run.configure(config)
        if config.rollout.postprocessors or config.rollout.hindsight:
            logger.warning("imported rows are neither post-processed nor relabelled.")
        for each in candidates:
            if options.replace or not _restore(run, each):
                _commit(run, each)


def _spaces(run: Run, config: Config) -> dict[str, Spaces]:
    """Each policy's spaces. The simulator is only asked if the run has not stored them."""
    if run.state.spaces and run.config().env == config.env:
        return run.state.spaces
    with closing(Workers()) as workers:
        spaces = workers.call(policy_spaces, config)
    run.check_spaces(spaces)
    return spaces


def _sha256(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _in_replay(state: State) -> list[Imported]:
    """Without those that were replaced, given up, or dropped with a changed simulator."""
    kept = [x for x in state.imports_through() if {f.path for f in x.files()} - state.dropped]
    rounds = range(len(state.rounds), min((each.round for each in kept), default=10**9), -1)
    first = next((number for number in rounds if state.rounds[number - 1].drops_replay), 0)
    return [each for each in kept if each.round >= first]


def _plan(state: State, new: _Candidate) -> _Plan | None:
    """None if the run has all of it."""
    earlier = _in_replay(state)
    name = new.reading.source.name
    if any(each.contents == new.inventory.contents for each in earlier):
        return None
    related = [each for each in earlier if new.is_from(each)]
    known = {}
    replaced = []
    if new.reading.options.replace:
        replaced = [each.name_in_files for each in earlier if each in related or each.name == name]
    elif not all(map(new.continues, related)):
        raise InputError(
            f"the run has {name} already, but it now gives other rows. To correct that import, add "
            "--replace. To only restore it, pass the same flags as then."
        )
    elif related:
        known = {policy_id: extent.rows for policy_id, extent in related[-1].extents.items()}
    everything = [each for group in state.imports.values() for each in group]
    repeated = any(each.contents == new.inventory.contents for each in everything)
    label = fingerprint([new.inventory.contents, len(everything)])[:8] if repeated else None
    return _Plan(known, replaced, label)


def _commit(run: Run, new: _Candidate) -> None:
    name, inventory = new.reading.source.name, new.inventory
    if not (plan := _plan(run.state, new)):
        logger.info("The run already has %s, so nothing is added.", name)
        return
    for warning in inventory.warnings:
        logger.warning("%s", warning)
    samples = {}
    episodes = 0
    label = plan.label or inventory.contents[:8]
    for policy_id, part, data, so_far in new.reading.files(
        label, plan.known_rows, inventory.extents
    ):
        run.save(part.file, data)
        samples.setdefault(policy_id, []).append(part)
        episodes = so_far

    def decide(state: State) -> Imported | None:
        run.check_spaces(new.reading.spaces)
        if _plan(state, new) != plan:
            return None
        return Imported(
            round=len(state.rounds) + 1,
            config=new.reading.config.digest(),
            name=name,
            sha256=new.sha256,
            contents=inventory.contents,
            spaces=dict(new.reading.spaces),
            samples=samples,
            episode_count=episodes,
            extents=inventory.extents,
            known_rows=plan.known_rows,
            label=plan.label,
            replaces=plan.replaces,
        )

    namesake = any(each.name == name for each in _in_replay(run.state))
    if not (entry := run.log.commit(decide)):
        return _commit(run, new)  # another import came first
    how = " new" if plan.known_rows else ""
    counts = f"{entry.rows:,}{how} rows in {episodes:,} episodes"
    logger.info("Imported %s: %s. They join round %d.", name, counts, entry.round)
    if plan.replaces:
        logger.info("The rows of its earlier import leave the replay.")
    elif namesake and not plan.known_rows:
        logger.warning(
            "an earlier import was also named %s, but this one does not begin with its rows. Any "
            "that they share are in the replay twice; --replace takes the earlier one out.",
            name,
        )


def _restore(run: Run, new: _Candidate) -> bool:
    """Make the lost files of this source's earlier imports again. Returns whether that is all."""
    restored = False
    needed = set(run.state.files())
    name = new.reading.source.name
    for earlier in filter(new.is_from, run.state.imports_through()):
        files = needed.intersection(earlier.files())
        lost = {file for file in files if not file.matches(run.store.read(file.path) or b"")}
        if not lost or earlier.format < FORMAT:  # this release would write other bytes
            continue
        as_then = replace(new.reading, spaces=earlier.spaces, config=run.config(earlier.config))
        for _, part, data, _ in as_then.files(
            earlier.name_in_files, earlier.known_rows, earlier.extents
        ):
            if part.file in lost:
                run.save(part.file, data)
                lost.remove(part.file)
        if lost:
            raise InputError(
                f"{name} gives other rows than it did before. Pass the same flags as then."
            )
        logger.info("The damaged files of %s are restored.", name)
        restored = restored or not new.continues(earlier)
    return restored
