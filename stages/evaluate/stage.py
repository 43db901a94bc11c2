"""The evaluate stage: score a checkpoint, and record whether it is promoted."""

import logging

from ..envs.processes.worker_pool import Workers
from ..promotion.decision import Decision, decide_on_score
from ..promotion.standing import Criteria, judged, same_rules
from ..store.applying import with_part
from ..store.entries import Evaluation, EvaluationPart, File
from ..store.results import chained
from ..store.run import Assignment, Run, Settled
from ..store.state import State
from ..store.steps import Outcome, Stopwatch
from .matches import Matches
from .pooling import pooled, same_episodes
from .probe import current_criteria
from .review import findings_with, review

logger = logging.getLogger("tqcflow.stage")


def evaluate(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step = work.step
    config = work.config
    watch = Stopwatch()
    criteria = current_criteria(run, work, workers)
    if promoted_round := _promoted_before(run.state, step.round):
        # It plays only if that round's score does not hold under these criteria.
        review(run, work, workers, promoted_round)

    matches = Matches(run, work, workers, step.round)
    results = matches.fixed_seeds()
    calibration = matches.calibration()
    footage = matches.video() if config.evaluate.video and step.shard == 0 else None
    video, restored = _store_video(run, step.round, footage)
    part = EvaluationPart(
        round=step.round,
        shard=step.shard,
        config=work.digest,
        stamp=criteria.stamp,
        inputs=work.inputs,
        calibration=calibration,
        video=video,
        seconds=watch.seconds(),
        **results.results(),
    )
    logger.info("Returns: %s", " ".join(f"{x:.5g}" for x in results.scores.returns[:100]))
    outcome, entry = run.commit(work, lambda state: _settle(state, work, criteria, part))
    # A `Watcher` logs a promotion.
    if isinstance(entry, Evaluation) and entry.round != run.state.promoted_round:
        logger.info("Round %d was not promoted: %s.", entry.round, entry.reason)
    return Outcome.RESTORED if restored and outcome is Outcome.REPRODUCED else outcome


def _promoted_before(state: State, round: int) -> int | None:
    """The promoted round, if this round's score is to be compared with it."""
    promoted_round = state.promotions.before(round)
    return promoted_round if promoted_round != round == state.last_trained else None


def _store_video(run: Run, round: int, data: bytes | None) -> tuple[File | None, bool]:
    """Returns the file, and whether it was restored. An old round takes no new video."""
    if data is None:
        return None, False
    file = File.of(data, f"media/{round:06d}-evaluate-episode", ".mp4")
    old = run.state.rounds[round - 1].evaluation
    known = bool(old and old.video == file)
    wanted = known or run.state.order.takes_evaluation(round)
    missing = wanted and run.store.read(file.path) != data
    if missing:
        run.save(file, data)
    return file, known and missing


def _settle(state: State, work: Assignment, criteria: Criteria, part: EvaluationPart) -> Settled:
    if state.inputs("evaluate", part.round) != part.inputs:
        return Outcome.DISCARDED, None
    this_round = state.rounds[part.round - 1]
    old = this_round.evaluation
    if old and not work.step.rerun:
        return Outcome.ALREADY_DONE, None
    due = state.configs[state.digest_for(work.step)]
    if not (work.step.rerun or same_rules(criteria.config, due)):
        return Outcome.DISCARDED, None

    parts = [*with_part(this_round.parts, part.shard, part).values()]
    if len(parts) < work.config.evaluate.shards:
        return Outcome.COMMITTED, part
    promoted_round = _promoted_before(state, part.round)
    if promoted_round and not criteria.score(state, promoted_round):
        return Outcome.DISCARDED, None  # it was pinned meanwhile, and must be reviewed first

    results = pooled(parts)
    video = parts[0].video if state.order.takes_evaluation(part.round) else old and old.video
    entry = Evaluation(
        round=part.round,
        config=part.config,
        stamp=part.stamp,
        inputs=part.inputs,
        seconds={"total": max(each.seconds["total"] for each in parts)},
        calibration=chained([each.calibration for each in parts]),
        video=video,
        findings=findings_with(state, criteria, results),
        promoted=False,
        reason="",
        **results.results(),
    )
    entry = entry.model_copy(update=_decide(state, work, criteria, entry)._asdict())
    if old and _repeats(state, old, entry):
        # Only an Evaluation clears the other shards' parts, so then the old one is repeated.
        kept = {name: getattr(old, name) for name in (*Decision._fields, "calibration")}
        return Outcome.REPRODUCED, entry.model_copy(update=kept) if this_round.parts else None
    return Outcome.SUPERSEDED if old else Outcome.COMMITTED, entry


def _decide(state: State, work: Assignment, criteria: Criteria, entry: Evaluation) -> Decision:
    promoted_round = state.promotions.before(entry.round)
    old = state.rounds[entry.round - 1].evaluation
    today = Criteria.today(state)
    # Only a confirmation under the run's own rules promotes, so a rerun cannot set them aside.
    set_aside = today.rules.exist and not same_rules(criteria.config, today.config)
    if old and (entry.round != state.last_trained or set_aside or entry.round == promoted_round):
        return Decision(old.promoted, old.reason, old.regressed, old.candidate)
    if entry.round != state.last_trained:
        return Decision(False, "it was scored after later rounds were trained")
    if set_aside:
        return Decision(False, "it was scored under other rules than the run's")
    if entry.round == promoted_round:
        return Decision(False, "it is promoted already")
    promoted = judged(state, promoted_round, criteria) if promoted_round else None
    return decide_on_score(entry, entry.findings, promoted, work.config.evaluate, state.pinned)


def _repeats(state: State, old: Evaluation, new: Evaluation) -> bool:
    lasting = any(each.lasting for each in state.promotions.line[-1:])
    alike = (lasting or old.promoted == new.promoted) and old.video == new.video
    same_code = old.stamp in (None, new.stamp)
    configs = state.configs[old.config], state.configs[new.config]
    return alike and same_code and same_rules(*configs) and same_episodes(old, new)
