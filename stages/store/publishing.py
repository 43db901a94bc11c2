"""Committing a rollout or a training, given what other writers and earlier runs have committed."""

import shlex
from collections.abc import Mapping

from ..errors import InputError
from .entries import File, Rollout, Train
from .run import Assignment, Run, Settled
from .state import State
from .steps import Outcome

_WRITES = (Outcome.COMMITTED, Outcome.SUPERSEDED)


def publish(
    run: Run, work: Assignment, manifest: Rollout | Train, files: Mapping[File, bytes]
) -> Outcome:
    """Store a stage's files and commit its manifest, unless the log says otherwise."""
    outcome = _settle(run, run.log.refresh(), work, manifest)
    if outcome is Outcome.REPRODUCED:
        return Outcome.RESTORED if _restore(run, manifest, files) else outcome
    if outcome not in _WRITES:
        return outcome
    for file, data in files.items():
        run.save(file, data)

    def settle(state: State) -> Settled:
        outcome = _settle(run, state, work, manifest)
        return outcome, manifest if outcome in _WRITES else None

    return run.commit(work, settle)[0]


def _settle(run: Run, state: State, work: Assignment, manifest: Rollout | Train) -> Outcome:
    if state.inputs(manifest.kind, manifest.round) != manifest.inputs:
        return Outcome.DISCARDED
    this_round = state.round(manifest.round)
    if isinstance(manifest, Rollout):
        run.check_spaces(manifest.spaces)
        old = this_round.rollouts.get(manifest.shard) if this_round else None
    else:
        old = this_round.train if this_round else None

    if not work.step.rerun:
        if old:
            return Outcome.ALREADY_DONE
        if manifest.config != state.digest_for(work.step):
            return Outcome.DISCARDED
        simulator = this_round and this_round.simulator
        if isinstance(manifest, Rollout) and simulator not in (None, manifest.simulator):
            raise InputError(
                f"the shards of round {manifest.round} disagree on the contents of env.files. "
                "Give every machine the same files, then: "
                + run.rerun_command("rollout", manifest.round)
            )
        return Outcome.COMMITTED
    if old and _same_result(old, manifest):
        return Outcome.REPRODUCED
    if state.order.is_closed(manifest.round, manifest.kind):
        return Outcome.DIFFERS
    if manifest.round == state.pinned:
        raise InputError(
            f"the rerun gave another result, but round {state.pinned} is pinned, so it is not "
            f"stored. Fork the run, or first: tqcflow promote {shlex.quote(run.url)} --auto"
        )
    return Outcome.SUPERSEDED if old else Outcome.COMMITTED


def _restore(run: Run, manifest: Rollout | Train, files: Mapping[File, bytes]) -> bool:
    wanted = dict(files)
    if isinstance(manifest, Train) and manifest.round not in run.state.learners:
        for pruned in manifest.checkpoint.values():
            del wanted[pruned.learner]
    lost = [file for file, data in wanted.items() if run.store.read(file.path) != data]
    for file in lost:
        run.save(file, files[file])
    return bool(lost)


def _same_result(old: Rollout | Train, new: Rollout | Train) -> bool:
    alike = (
        getattr(old, key, None) == getattr(new, key, None) for key in ("shards", "drops_replay")
    )
    return old.files() == new.files() and all(alike)
