"""The confirm stage: play a candidate on fresh seeds, and promote it if it is shown to be fit."""

import logging

from ..envs.playing.scoring import share
from ..envs.processes.worker_pool import Workers
from ..promotion.attempts import complete_parts, ending, missing_shards, under_way
from ..promotion.decision import decide_on_confirmation
from ..promotion.findings import Sample, all_kept
from ..promotion.standing import Criteria, judged, served
from ..store.entries import Attempt, Confirmation, ConfirmationPart
from ..store.results import Finding, Results
from ..store.run import Assignment, Run, Settled
from ..store.state import State
from ..store.steps import Outcome, Stopwatch
from .matches import Matches
from .pooling import pooled, same_episodes
from .probe import current_criteria
from .review import findings_with
from .traces import pick

logger = logging.getLogger("tqcflow.stage")


def confirm(run: Run, work: Assignment, workers: Workers) -> Outcome:
    """Play one shard up to the attempt's next analysis. Whoever finds it decided ends it."""
    if work.step.rerun:
        return _play_again(run, work, workers)
    criteria = current_criteria(run, work, workers)
    attempt = under_way(run.state)
    if not attempt or attempt.round != work.step.round:
        return Outcome.DISCARDED if run.state.attempt else Outcome.ALREADY_DONE
    if not criteria.hold_for(run.state, attempt.config, attempt.stamp):
        return Outcome.DISCARDED
    matches = Matches(run, work, workers, attempt.round)
    outcome = Outcome.ALREADY_DONE
    if not _ending(run.state, attempt) and work.step.shard in missing_shards(run.state, attempt):
        outcome = _play(run, work, attempt, matches)
    if run.state.attempt == attempt and (ended := _ending(run.state, attempt)):
        outcome = _end(run, work, attempt, matches, ended[0], all_kept(ended[2]))
    return outcome


def _play(run: Run, work: Assignment, attempt: Attempt, matches: Matches) -> Outcome:
    watch, shard = Stopwatch(), work.step.shard
    analysis = len(run.state.attempt_parts) // attempt.shards
    ends = [0, *(each.episodes for each in attempt.analyses)]
    numbers = share(range(ends[analysis], ends[analysis + 1]), shard, attempt.shards)
    results = matches.results(numbers, f"confirm-{attempt.number}")
    part = ConfirmationPart(
        round=attempt.round,
        attempt=attempt.number,
        analysis=analysis,
        shard=shard,
        config=attempt.config,
        stamp=attempt.stamp,
        inputs=work.inputs,
        seconds=watch.seconds(),
        **results.results(),
    )

    def settle(state: State) -> Settled:
        known = (analysis, shard) in [(x.analysis, x.shard) for x in state.attempt_parts]
        wanted = state.attempt == attempt and not known
        return (Outcome.COMMITTED, part) if wanted else (Outcome.ALREADY_DONE, None)

    return run.commit(work, settle)[0]


def _ending(state: State, attempt: Attempt) -> tuple[Results, float, list[Finding]] | None:
    """The episodes, their significance level and the findings, once the attempt is decided."""
    parts = complete_parts(state, attempt)
    if not parts or len(parts) < len(state.attempt_parts):
        return None
    criteria = Criteria(state.configs[attempt.config], attempt.stamp)
    analysis = parts[-1].analysis
    significance = attempt.analyses[analysis].significance
    fresh = Sample(attempt.number, pooled(parts, intervals=False), significance)
    earlier = criteria.samples(state, attempt.round)
    findings = ending(attempt.analyses, analysis, fresh, earlier, criteria)
    return None if findings is None else (fresh.results, fresh.significance, findings)


def _end(
    run: Run,
    work: Assignment,
    attempt: Attempt,
    matches: Matches,
    results: Results,
    confirmed: bool,
) -> Outcome:
    series = f"confirm-{attempt.number}"
    rules = Criteria.today(run.state).rules
    traces = [matches.trace(picked, series) for picked in pick(results, rules)]
    study = matches.study(results, series, confirmed)
    results = _without_signals(pooled([results]))

    def settle(state: State) -> Settled:
        if under_way(state) != attempt or not (ended := _ending(state, attempt)):
            return Outcome.ALREADY_DONE, None
        _, significance, findings = ended
        ours = judged(state, attempt.round)
        settings = run.config().evaluate
        decision = decide_on_confirmation(ours, findings, served(state), settings, state.pinned)
        seconds = sum(x.seconds["total"] for x in state.attempt_parts) / attempt.shards
        return Outcome.COMMITTED, Confirmation(
            round=attempt.round,
            attempt=attempt.number,
            config=attempt.config,
            stamp=attempt.stamp,
            inputs=work.inputs,
            seconds={"total": seconds},
            significance=significance,
            findings=findings,
            promoted=decision.promoted,
            reason=decision.reason,
            traces=traces,
            study=study,
            **results.results(),
        )

    outcome, entry = run.commit(work, settle)
    if isinstance(entry, Confirmation) and not entry.promoted:  # a `Watcher` logs the promotions
        logger.info("Round %d's confirmation has ended: %s.", entry.round, entry.reason)
    return outcome


def _without_signals(results: Results) -> Results:
    sides = {"scores": results.scores, "baseline": results.baseline}
    return results.model_copy(
        update={name: x and x.model_copy(update={"signals": []}) for name, x in sides.items()}
    )


def _play_again(run: Run, work: Assignment, workers: Workers) -> Outcome:
    """Other episodes than the stored ones count against the round, and give it no second chance."""
    step = work.step
    watch = Stopwatch()
    criteria = current_criteria(run, work, workers)
    stored = run.state.rounds[step.round - 1].confirmation
    assert stored
    assert stored.attempt
    numbers = share(range(stored.scores.count), step.shard, work.config.evaluate.shards)
    results = Matches(run, work, workers, step.round).results(numbers, f"confirm-{stored.attempt}")
    if same_episodes(results, stored.part(numbers)):
        return Outcome.REPRODUCED
    results = _without_signals(pooled([results]))
    attempt = stored.attempt

    def settle(state: State) -> Settled:
        if state.inputs("confirm", step.round) != work.inputs:
            return Outcome.DISCARDED, None
        return Outcome.ADDED, Confirmation(
            round=step.round,
            attempt=attempt,
            config=work.digest,
            stamp=criteria.stamp,
            inputs=work.inputs,
            seconds=watch.seconds(),
            significance=0,
            rerun=True,
            findings=findings_with(state, criteria, results, attempt),
            promoted=False,
            reason="it was played again",
            **results.results(),
        )

    return run.commit(work, settle)[0]
