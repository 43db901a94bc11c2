"""How each entry of the log changes a run's state."""

from collections.abc import Mapping
from typing import Any, TypeVar

from .entries import (
    Attempt,
    Code,
    Configured,
    Confirmation,
    ConfirmationPart,
    Dropped,
    Entry,
    Evaluation,
    EvaluationPart,
    Expired,
    Forked,
    Imported,
    Manifest,
    Pin,
    Review,
    Rollout,
    Started,
    Target,
    Train,
)
from .promotions import Begun
from .results import Results
from .rounds import Evidence, Round
from .state import State

Part = TypeVar("Part", EvaluationPart, Review)


def apply(state: State, entry: Entry) -> None:
    if not state.entries:
        state.created = entry.time
    state.format = entry.format
    promoted = state.promoted_round
    match entry:
        case Configured():
            state.configs[entry.digest] = entry.config
            if entry.current:
                state.current = entry
                if state.start and not state.rounds and state.start.config != entry.digest:
                    state.start = None
        case Started():
            state.start, state.spaces = entry, state.spaces | entry.spaces
        case Target():
            state.targets[entry.token] = entry.rounds
        case Forked():
            state.learners = [n for n in state.learners if n not in entry.pruned]
            state.dropped = state.dropped | set(entry.dropped)
            state.inherited = entry.breaches
        case Imported():
            replaced = (x for x in state.imports_through() if x.name_in_files in entry.replaces)
            state.dropped = state.dropped | {file.path for x in replaced for file in x.files()}
            state.imports.setdefault(entry.round, []).append(entry)
            state.spaces = state.spaces | entry.spaces
        case Dropped():
            state.dropped = state.dropped | set(entry.paths)
        case Expired():
            state.expired = state.expired | set(entry.paths)
            state.first_whole_round = max(state.first_whole_round, entry.first_whole_round)
        case Pin():
            state.pinned, state.pins = entry.round, [*state.pins, entry]
            if entry.round:
                state.promotions.promote(state.rounds[entry.round - 1].number)
                promoted = None  # pinning the promoted round is announced too
        case Code():
            state.code = entry
            state.replay_changes += entry.replay_differs
        case Attempt():
            state.attempts = [*state.attempts, Begun(round=entry.round, after=state.last_trained)]
            state.attempt, state.attempt_parts = entry, []
        case ConfirmationPart():
            state.attempt_parts = [*state.attempt_parts, _brief(entry)]
        case _:
            if isinstance(entry, Rollout) and entry.round > len(state.rounds):
                _begin(state, entry)
            with state.rounds.changing(entry.round) as this_round:
                _record(state, this_round, entry)
    if state.promoted_round != promoted:
        _record_promotion(state, entry)
    state.entries += 1


def _begin(state: State, entry: Rollout) -> None:
    before = state.round(entry.round - 1)
    new = Round(
        number=entry.round,
        config=state.current.digest if state.current else entry.config,
        steps_before=state.steps_through(entry.round - 1),
        rows_before=state.rows_through(entry.round - 1),
        time_limit_before=state.time_limit(entry.round - 1),
        stale_rows_before=before.stale_rows if before else 0,
    )
    state.rounds.append(new)
    state.promotions.close(state.order.last_settled)


def _record(state: State, this_round: Round, entry: Manifest | Review | Confirmation) -> None:
    match entry:
        case Rollout():
            _collect(state, this_round, entry)
        case Train():
            _forget_training(state, this_round)
            this_round.train = _brief(entry)
            this_round.stage_configs = {**this_round.stage_configs, "train": entry.config}
            state.learners = [
                n for n in (*state.learners, this_round.number) if n not in entry.pruned
            ]
        case EvaluationPart():
            this_round.parts = with_part(this_round.parts, entry.shard, _brief(entry))
        case Evaluation():
            rescored = {"rescored": None, "rescored_held_out": None, "rescored_scenarios": {}}
            this_round.evaluation = _brief(entry, **rescored)
            this_round.parts = {}
            _add_evidence(state, this_round, entry, entry)
            if again := entry.rescored_results():
                with state.rounds.changing(again.scores.round) as rescored:
                    _add_evidence(state, rescored, again, entry)
            if entry.round == state.last_trained:
                state.promotions.decide(entry)
        case Review(shard=int(shard)):
            this_round.review_parts = with_part(this_round.review_parts, shard, _brief(entry))
        case Review():
            this_round.review_parts = {}
            _add_evidence(state, this_round, entry, entry)
        case Confirmation():
            decision = None if entry.rerun else (entry.promoted, entry.reason)
            more = {"attempt": entry.attempt, "significance": entry.significance}
            _add_evidence(state, this_round, entry, entry, decision=decision, **more)
            if not entry.rerun:
                state.attempt, state.attempt_parts = None, []
            if entry.promoted:
                state.promotions.promote(entry.round)


def _add_evidence(
    state: State,
    to: Round,
    results: Results,
    entry: Evaluation | Review | Confirmation,
    **more: Any,
) -> None:
    evidence = Evidence(
        **results.results(),
        entry=state.entries + 1,
        time=entry.time,
        config=entry.config,
        stamp=entry.stamp or state.simulator,
        findings=entry.findings,
        study=entry.study if isinstance(entry, Confirmation) else None,
        **more,
    )
    to.evidence = [*to.evidence, evidence]


def _collect(state: State, this_round: Round, entry: Rollout) -> None:
    _forget_training(state, this_round)
    same_simulator = this_round.simulator in (None, entry.simulator)
    if entry.config != this_round.config_of("rollout") or not same_simulator:
        this_round.rollouts = {}
    this_round.stage_configs = {**this_round.stage_configs, "rollout": entry.config}
    # Bulky details stay in the log only, which keeps snapshots small.
    this_round.rollouts = this_round.rollouts | {entry.shard: _brief(entry, episodes=[], spaces={})}
    state.spaces = state.spaces | entry.spaces
    state.masked = state.masked | set(entry.masked or ())
    state.survey = entry.survey or state.survey
    if entry.scenario is not None:
        state.collected_in = state.collected_in | {entry.scenario}


def _forget_training(state: State, this_round: Round) -> None:
    if this_round.train:
        this_round.train, this_round.evaluation, this_round.evidence = None, None, []
        this_round.parts, this_round.review_parts = {}, {}
        state.inherited = {n: x for n, x in state.inherited.items() if n != this_round.number}
        state.promotions.withdraw(this_round.number)
        state.learners = [number for number in state.learners if number != this_round.number]
        if state.attempt and state.attempt.round == this_round.number:
            state.attempt, state.attempt_parts = None, []


def _record_promotion(state: State, cause: Any) -> None:
    if isinstance(cause, Rollout | Train):
        reason = f"a rerun superseded round {cause.round}"
    elif cause.round == state.promoted_round:
        reason = cause.reason
    else:
        reason = f"round {cause.round} was judged again, and {cause.reason}"
    now = state.round(state.promoted_round or 0)
    scores = [each for each in now.evidence if each.attempt is None] if now else []
    state.promotions.record_change(cause.time, reason, scores[-1] if scores else None)


def with_part(parts: Mapping[int, Part], shard: int, new: Part) -> dict[int, Part]:
    """By shard, the new part and those that were played under the same config and code."""
    kept = {n: x for n, x in parts.items() if (x.config, x.stamp) == (new.config, new.stamp)}
    return dict(sorted((kept | {shard: new}).items()))


def _brief(manifest: Any, **emptied: Any) -> Any:
    return manifest.model_copy(update={"versions": {}, **emptied})
