"""What can bring back a file that is missing or damaged."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ..config.secrets import without_credentials
from .entries import FORMAT, File, Train
from .state import State


@dataclass(frozen=True)
class Remedy:
    possible: bool
    """Whether anything but a backup gives the same bytes."""
    text: str


def rerun_command(url: str, stage: str, round: int) -> str:
    return f"tqcflow rerun {shlex.quote(url)} {stage} --round {round}"


def remedy(state: State, url: str, file: File, lost: Collection[File] = ()) -> Remedy:
    """`lost` are the other files that only a backup can restore."""
    if _format_of(state, file) < FORMAT:
        return Remedy(False, "Only a backup can restore it: an earlier release made it.")
    if file.stage == "import":
        imports = (each for group in state.imports.values() for each in group)
        name = without_credentials(next(each.name for each in imports if file in each.files()))
        command = shlex.join(["tqcflow", "import", url, name])
        return Remedy(True, f"Restore it, with the same flags: {command}")
    if file.stage == "start":
        command = shlex.join(["tqcflow", "train", "--run", url, "--rounds", "1"])
        return Remedy(True, f"Restore it from start_from, if that is as it was: {command}")
    if obstacle := next(_obstacles(state, file, lost), None):
        return Remedy(False, f"Only a backup can restore it: {obstacle}.")
    command = rerun_command(url, file.stage, file.round)
    if file.stage != "train" and _files_have_changed(state, file.round):
        return Remedy(
            True, f"Put env.files back as they were in round {file.round}, then: {command}"
        )
    return Remedy(True, f"Restore it: {command}")


def _format_of(state: State, file: File) -> int:
    """That of the entry that names it. A video's bytes do not depend on it."""
    entries = [state.start, *state.imports.get(file.round, ())]
    if this_round := state.round(file.round):
        entries += [*this_round.shards, this_round.train]
    return next((each.format for each in entries if each and file in each.files()), FORMAT)


def _obstacles(state: State, file: File, lost: Collection[File]) -> Iterator[str]:
    """Why the stage that made the file cannot make it again."""
    sources = {"rollout": state.order.collected_by(file.round), "train": file.round - 1}
    source = state.trained(sources.get(file.stage, file.round))
    needed = [each.policy for each in source.checkpoint.values()] if source else []
    if state.start and not source:
        needed += state.start.files()
    if source and file.stage != "rollout":
        if source.round in state.learners:
            needed += [each.learner for each in source.checkpoint.values()]
        elif file.stage == "train":
            yield f"the learner of round {source.round} was pruned"
    if file.stage == "train" and file.round < state.first_whole_round:
        yield "gc --samples has deleted what it was trained on"
    if file.stage == "train" and (train := state.trained(file.round)):
        needed += _samples_read_by(state, train)
    for each in needed:
        if each.path in state.dropped:
            yield f"it was made from {each.path}, which was dropped"
        elif each in lost:
            yield f"it was made from {each.path}, which is lost too"


def _samples_read_by(state: State, train: Train) -> Iterator[File]:
    capacity = state.configs[train.config]["train"]["replay_capacity"]
    dropped_then = state.dropped.intersection(train.inputs)
    for name in train.metrics:
        yield from state.replay_files(name, capacity, train.round, dropped=dropped_then)[0]
        # All of the round's own rows count in the observations' statistics.
        yield from (each.file for each in state.samples(train.round, name, dropped_then))


def _files_have_changed(state: State, number: int) -> bool:
    then, now = state.rounds[number - 1], state.rounds[-1]
    old, new = (state.configs[each.config_of("rollout")]["env"] for each in (then, now))
    same_names = all(old[key] == new[key] for key in ("version", "files"))
    return same_names and then.simulator != now.simulator
