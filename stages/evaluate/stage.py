"""The evaluate stage: score a checkpoint, and record whether it is promoted."""

import logging
from typing import Any

from ..config.model import Config, fingerprint
from ..envs.workers import Workers
from ..errors import InputError
from ..stopwatch import Stopwatch
from ..store.entries import Evaluation, EvaluationPart, File
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from .playing import Matches
from .pooling import pooled
from .promotion import Verdict, judge

logger = logging.getLogger("tqcflow.stage")


def evaluate(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step, config, watch = work.step, work.config, Stopwatch()
    basis = _basis(config, workers.renew(config))
    outdated = _outdated_champion(run.state, step.round, basis)
    matches = Matches(run, work, workers, step.round)
    scores, others = matches.scores(basis), matches.besides()
    rescored = Matches(run, work, workers, outdated).scores(basis) if outdated else None
    footage = matches.video() if config.evaluate.video and step.shard == 0 else None
    video, restored = _store_video(run, step.round, footage)
    part = EvaluationPart(
        round=step.round,
        shard=step.shard,
        config=work.digest,
        inputs=work.inputs,
        scores=scores,
        rescored=rescored,
        video=video,
        seconds=watch.seconds(),
        **others,
    )

    logger.info("Returns: %s", " ".join(f"{x:.5g}" for x in scores.returns[:100]))
    outcome = Outcome.COMMITTED

    def decide(state: State) -> EvaluationPart | Evaluation | None:
        nonlocal outcome
        outcome, entry = _settle(run, state, work, part)
        return entry

    run.remember_config(work)
    run.log.commit(decide)
    return Outcome.RESTORED if restored and outcome is Outcome.REPRODUCED else outcome


def _basis(config: Config, simulator: str) -> str:
    """A hash of all that a score depends on, apart from the policy."""
    neutral = {"isolate", "step_timeout", "max_failed_episodes", "on_change", "files"}
    env = config.env.model_dump(mode="json", exclude=neutral)
    scored = config.train.policies and sorted(config.train.policies)
    episodes = config.evaluate.episodes
    return fingerprint([env, simulator, config.imports, config.seed, episodes, scored])


def _outdated_champion(state: State, round: int, basis: str) -> int | None:
    """The promoted round, if it must play again before this round can be compared with it."""
    champion = state.champion_before(round)
    if champion and round == state.last_trained:
        return None if champion.scores and champion.scores.basis == basis else champion.number
    return None


def _store_video(run: Run, round: int, data: bytes | None) -> tuple[File | None, bool]:
    """The file, and whether it was restored. A closed round takes no new one."""
    if data is None:
        return None, False
    file = File.of(data, f"media/{round:06d}-evaluate-episode", ".mp4")
    old = run.state.rounds[round - 1].evaluation
    known = bool(old and old.video == file)
    missing = (known or run.state.takes_media(round)) and run.store.read(file.path) != data
    if missing:
        run.store.write(file.path, data)
    return file, known and missing


def _settle(
    run: Run, state: State, work: Assignment, part: EvaluationPart
) -> tuple[Outcome, EvaluationPart | Evaluation | None]:
    outdated = _outdated_champion(state, part.round, part.scores.basis)
    if state.inputs("evaluate", part.round) != part.inputs or not _covers(part, outdated):
        return Outcome.DISCARDED, None
    own = state.rounds[part.round - 1]
    old = own.evaluation
    if old and not work.step.rerun:
        return Outcome.ALREADY_DONE, None

    found = own.parts | {part.shard: part}
    parts = [each for _, each in sorted(found.items()) if each.config == part.config]
    if not work.step.rerun and any(each.scores.basis != part.scores.basis for each in parts):
        raise InputError(
            f"the shards of round {part.round}'s evaluation disagree on the contents of env.files. "
            f"Give every machine the same files, then: {run.rerun_command('evaluate', part.round)}"
        )
    parts = [each for each in parts if each.terms == part.terms]
    if len(parts) < work.config.evaluate.shards:
        return Outcome.COMMITTED, part

    results = pooled(parts) | ({} if outdated else {"rescored": None})
    video = parts[0].video if state.takes_media(part.round) else old and old.video
    entry = Evaluation(
        round=part.round,
        config=part.config,
        inputs=part.inputs,
        seconds={"total": max(each.seconds["total"] for each in parts)},
        video=video,
        **results,
        **_verdict(state, work, results)._asdict(),
    )
    if old and _repeats(state, old, entry):
        # Only an Evaluation clears the other shards' parts, so then the old one is repeated.
        kept = {name: getattr(old, name) for name in (*Verdict._fields, "calibration")}
        return Outcome.REPRODUCED, entry.model_copy(update=kept) if own.parts else None
    return Outcome.SUPERSEDED if old else Outcome.COMMITTED, entry


def _covers(part: EvaluationPart, outdated: int | None) -> bool:
    return outdated in (None, part.rescored and part.rescored.round)


def _verdict(state: State, work: Assignment, results: dict[str, Any]) -> Verdict:
    number, champion = work.step.round, state.champion_before(work.step.round)
    if number != state.last_trained:
        return Verdict(False, "it was scored after later rounds were trained")
    if champion and champion.number == number:
        return Verdict(False, "it has already been promoted by hand")
    rival = results["rescored"] or (champion and champion.scores)
    others = results["scenarios"], results["baseline"], state.pinned
    return judge(results["scores"], rival, work.config.evaluate, *others)


def _repeats(state: State, old: Evaluation, new: Evaluation) -> bool:
    fields = ("scores", "held_out", "scenarios", "baseline", "baseline_scenarios", "video")
    by_hand = bool(state.champions) and state.champions[-1].by_hand
    decided_alike = new.round != state.last_trained or by_hand or old.promoted == new.promoted
    return decided_alike and all(getattr(old, name) == getattr(new, name) for name in fields)
