"""The evaluate stage: score a checkpoint, and record whether it is promoted."""

import logging
from collections.abc import Sequence

from ..envs.survey import policy_spaces
from ..envs.workers import Workers
from ..policy.loading import policies_after
from ..stopwatch import Stopwatch
from ..store.entries import Evaluation, EvaluationPart, Scores
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from .promotion import Verdict, judge
from .scoring import basis, score

logger = logging.getLogger("tqcflow.stage")


def evaluate(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step, config, watch = work.step, work.config, Stopwatch()
    spaces = workers.call(policy_spaces, config)
    run.check_spaces(spaces)

    def play(round: int) -> Scores:
        policies = policies_after(run, round, config, spaces)
        return workers.call(score, config, round, policies, step.shard)

    outdated = _outdated_champion(run.state, work)
    part = EvaluationPart(
        round=step.round,
        shard=step.shard,
        config=work.digest,
        inputs=work.inputs,
        scores=play(step.round),
        rescored=play(outdated) if outdated else None,
        seconds=watch.seconds(),
    )

    logger.info("Returns: %s", " ".join(f"{x:.5g}" for x in part.scores.returns[:100]))
    outcome = Outcome.COMMITTED

    def decide(state: State) -> EvaluationPart | Evaluation | None:
        nonlocal outcome
        outcome, entry = _settle(state, work, part)
        return entry

    run.remember_config(work)
    run.log.commit(decide)
    return outcome


def _outdated_champion(state: State, work: Assignment) -> int | None:
    """The promoted round, if it must play again before this round can be compared with it."""
    champion = state.champion_before(work.step.round)
    if champion and work.step.round == state.last_trained and champion.basis != basis(work.config):
        return champion.round
    return None


def _settle(
    state: State, work: Assignment, part: EvaluationPart
) -> tuple[Outcome, EvaluationPart | Evaluation | None]:
    outdated = _outdated_champion(state, work)
    rescored = part.rescored and part.rescored.round
    if state.inputs("evaluate", part.round) != part.inputs or outdated not in (None, rescored):
        return Outcome.DISCARDED, None
    own = state.rounds[part.round - 1]
    old = own.evaluation
    if old and not work.step.rerun:
        return Outcome.ALREADY_DONE, None

    found = own.parts | {part.shard: part}
    parts = [found[shard] for shard in sorted(found) if found[shard].config == part.config]
    if len(parts) < work.config.evaluate.shards:
        return Outcome.COMMITTED, part

    scores = _joined([each.scores for each in parts])
    again = _joined([each.rescored for each in parts if each.rescored]) if outdated else None
    if part.round == state.last_trained:
        verdict = judge(scores, again or state.champion_before(part.round), work.config.evaluate)
    else:
        verdict = Verdict(False, "it was scored after later rounds were trained")
    entry = Evaluation(
        round=part.round,
        config=part.config,
        inputs=part.inputs,
        seconds={"total": max(each.seconds["total"] for each in parts)},
        scores=scores,
        rescored=again,
        **verdict._asdict(),
    )
    decided_alike = old and (part.round != state.last_trained or old.promoted == entry.promoted)
    if old and old.scores == scores and decided_alike:
        # Only an Evaluation clears the other shards' parts, so then the old one is repeated.
        repeated = {name: getattr(old, name) for name in Verdict._fields}
        return Outcome.REPRODUCED, entry.model_copy(update=repeated) if own.parts else None
    return Outcome.SUPERSEDED if old else Outcome.COMMITTED, entry


def _joined(parts: Sequence[Scores]) -> Scores:
    return parts[0].model_copy(
        update={
            "returns": [x for part in parts for x in part.returns],
            "successes": [x for part in parts for x in part.successes],
            "lengths": [x for part in parts for x in part.lengths],
            "policies": {
                policy_id: [x for part in parts for x in part.policies[policy_id]]
                for policy_id in parts[0].policies
            },
        }
    )
