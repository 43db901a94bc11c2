"""Playing a round's fixed seeds again, because its score no longer holds."""

from ..envs.processes.worker_pool import Workers
from ..promotion.findings import Sample, assess
from ..promotion.standing import Criteria
from ..store.applying import with_part
from ..store.entries import Review
from ..store.results import Finding, Results
from ..store.run import Assignment, Run, Settled
from ..store.state import State
from ..store.steps import Outcome, Stopwatch
from .matches import Matches
from .pooling import pooled
from .probe import current_criteria


def review(run: Run, work: Assignment, workers: Workers, round: int | None = None) -> Outcome:
    """Of the step's round, or of another that the step's round must be compared with."""
    round = round or work.step.round
    shard = work.step.shard
    watch = Stopwatch()
    criteria = current_criteria(run, work, workers)
    inputs = run.state.inputs("review", round)
    if criteria.score(run.state, round):
        return Outcome.ALREADY_DONE
    results = Matches(run, work, workers, round).fixed_seeds()
    part = Review(
        round=round,
        shard=shard,
        config=work.digest,
        stamp=criteria.stamp,
        inputs=inputs or [],
        seconds=watch.seconds(),
        **results.results(),
    )

    def settle(state: State) -> Settled:
        if criteria.score(state, round) or state.inputs("review", round) != part.inputs:
            return Outcome.DISCARDED, None
        parts = with_part(state.rounds[round - 1].review_parts, shard, part)
        if len(parts) < work.config.evaluate.shards:
            return Outcome.COMMITTED, part
        whole = pooled([*parts.values()])
        changes = {"shard": None, "findings": findings_with(state, criteria, whole)}
        return Outcome.COMMITTED, part.model_copy(update=whole.results() | changes)

    return run.commit(work, settle)[0]


def findings_with(
    state: State, criteria: Criteria, results: Results, attempt: int | None = None
) -> list[Finding]:
    """How a round stands once these episodes, which prove nothing, are added to its others."""
    samples = [*criteria.samples(state, results.scores.round), Sample(attempt, results)]
    return assess(samples, criteria.rules) if criteria.rules.exist else []
