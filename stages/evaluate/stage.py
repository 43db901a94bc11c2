"""The evaluate stage: score a checkpoint, and record whether it is promoted."""

import logging
from typing import Any

from ..config.resolve import differences
from ..config.rules import JUDGES
from ..envs.pool import Workers
from ..errors import InputError
from ..store.entries import Evaluation, EvaluationPart, File, Results
from ..store.run import Assignment, Run
from ..store.serving import is_review, judged_under
from ..store.state import State
from ..store.steps import Outcome
from ..store.stopwatch import Stopwatch
from .playing import Matches
from .pooling import pooled
from .promotion import Decision, judge
from .review import review

logger = logging.getLogger("tqcflow.stage")


def evaluate(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step, config, watch = work.step, work.config, Stopwatch()
    if is_review(run.state, step):
        return review(run, work, workers)
    matches = Matches(run, work, workers, step.round)
    results, calibration, again = matches.results(), matches.calibration(), None
    if outdated := _outdated_champion(run.state, work, matches.basis):
        again = Matches(run, work, workers, outdated).results(with_baseline=False)
    footage = matches.video() if config.evaluate.video and step.shard == 0 else None
    video, restored = _store_video(run, step.round, footage)
    part = EvaluationPart(
        round=step.round,
        shard=step.shard,
        config=work.digest,
        inputs=work.inputs,
        rescored=again and again.scores,
        rescored_held_out=again and again.held_out,
        rescored_scenarios=again.scenarios if again else {},
        calibration=calibration,
        video=video,
        seconds=watch.seconds(),
        **results.results(),
    )

    logger.info("Returns: %s", " ".join(f"{x:.5g}" for x in results.scores.returns[:100]))
    outcome = Outcome.COMMITTED

    def decide(state: State) -> EvaluationPart | Evaluation | None:
        nonlocal outcome
        outcome, entry = _settle(run, state, work, part)
        return entry

    run.remember_config(work)
    entry = run.log.commit(decide)
    if isinstance(entry, Evaluation) and not entry.promoted:  # a `Watcher` logs the promotions
        logger.info("Round %d was not promoted: %s.", entry.round, entry.reason)
    return Outcome.RESTORED if restored and outcome is Outcome.REPRODUCED else outcome


def _outdated_champion(state: State, work: Assignment, basis: str) -> int | None:
    """The promoted round, if it must play again before this round can be compared with it."""
    number = work.step.round
    champion = state.champions.before(number)
    if not champion or champion.number == number or number != state.last_trained:
        return None
    judgement = judged_under(state, champion, work.config.as_json())
    return None if judgement and judgement.scores.basis == basis else champion.number


def _store_video(run: Run, round: int, data: bytes | None) -> tuple[File | None, bool]:
    """Returns the file, and whether it was restored. An old round takes no new video."""
    if data is None:
        return None, False
    file = File.of(data, f"media/{round:06d}-evaluate-episode", ".mp4")
    old = run.state.rounds[round - 1].evaluation
    known = bool(old and old.video == file)
    missing = (known or run.state.schedule.takes_evaluation(round)) and run.store.read(
        file.path
    ) != data
    if missing:
        run.save(file, data)
    return file, known and missing


def _settle(
    run: Run, state: State, work: Assignment, part: EvaluationPart
) -> tuple[Outcome, EvaluationPart | Evaluation | None]:
    outdated = _outdated_champion(state, work, part.scores.basis)
    if state.inputs("evaluate", part.round) != part.inputs or not _covers(part, outdated):
        return Outcome.DISCARDED, None
    this_round = state.rounds[part.round - 1]
    old = this_round.evaluation
    if old and not work.step.rerun:
        return Outcome.ALREADY_DONE, None
    rules_now = state.configs[state.digest_for(work.step)]
    if not work.step.rerun and differences(work.config.as_json(), rules_now, JUDGES):
        return Outcome.DISCARDED, None

    found = this_round.parts | {part.shard: part}
    parts = [each for _, each in sorted(found.items()) if each.config == part.config]
    if not work.step.rerun and any(each.scores.basis != part.scores.basis for each in parts):
        raise InputError(
            f"the shards of round {part.round}'s evaluation disagree on the contents of env.files. "
            f"Give every machine the same files, then: {run.rerun_command('evaluate', part.round)}"
        )
    parts = [each for each in parts if each.terms == part.terms]
    if len(parts) < work.config.evaluate.shards:
        return Outcome.COMMITTED, part

    results = {k: x for k, x in pooled(parts).items() if outdated or "rescored" not in k}
    video = parts[0].video if state.schedule.takes_evaluation(part.round) else old and old.video
    entry = Evaluation(
        round=part.round,
        config=part.config,
        inputs=part.inputs,
        seconds={"total": max(each.seconds["total"] for each in parts)},
        video=video,
        promoted=False,
        reason="",
        **results,
    )
    entry = entry.model_copy(update=_decide(state, work, entry)._asdict())
    if old and _repeats(state, old, entry):
        # Only an Evaluation clears the other shards' parts, so then the old one is repeated.
        kept = {name: getattr(old, name) for name in (*Decision._fields, "calibration")}
        return Outcome.REPRODUCED, entry.model_copy(update=kept) if this_round.parts else None
    return Outcome.SUPERSEDED if old else Outcome.COMMITTED, entry


def _covers(part: EvaluationPart, outdated: int | None) -> bool:
    return outdated in (None, part.rescored and part.rescored.round)


def _decide(state: State, work: Assignment, entry: Evaluation) -> Decision:
    champion, old = state.champions.before(entry.round), state.rounds[entry.round - 1].evaluation
    if entry.round != state.last_trained:
        if old:  # later rounds were judged against this decision, so it stands
            return Decision(old.promoted, old.reason, old.regressed)
        return Decision(False, "it was scored after later rounds were trained")
    if champion and champion.number == entry.round:
        return Decision(False, "it has already been promoted by hand")
    rival = entry.rescored_results() or (champion and champion.judgement)
    return judge(entry, rival, work.config.evaluate, state.pinned)


def _repeats(state: State, old: Evaluation, new: Evaluation) -> bool:
    by_hand = state.champions.current and state.champions.current.by_hand
    decided_alike = by_hand or old.promoted == new.promoted
    return decided_alike and old.video == new.video and _same_episodes(old, new)


def _same_episodes(old: Results, new: Results) -> bool:
    """Intervals are left out: the first release gave one even to a single episode."""
    one, each = {"intervals"}, {"__all__": {"intervals"}}
    unwanted: Any = dict.fromkeys(("scores", "held_out", "baseline"), one)
    unwanted |= dict.fromkeys(("scenarios", "baseline_scenarios"), each)
    first, second = (Results(**x.results()).model_dump(exclude=unwanted) for x in (old, new))
    return first == second
