"""The steps that keep a run's verdict true: probes, reviews and confirmations."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, Literal

from ..errors import InputError
from ..promotion import attempts
from ..promotion.candidates import best_ever, due_confirmation, due_review, ranked
from ..promotion.standing import Criteria, Judged, judged, same_rules
from ..store.entries import Analysis
from ..store.round_order import shards_of
from ..store.run import Run
from ..store.steps import Step

_MOST_CHANGES = 6
"""Of the code, with no round between them."""
logger = logging.getLogger("tqcflow")


class Judging:
    def __init__(self, run: Run) -> None:
        self._run, self._stamps, self._announced = run, [], 0

    def next_steps(self, ending: bool, stop_at: float | None, in_time: bool) -> list[Step]:
        """A confirmation for which there is no time goes on in the next flow run."""
        run, state = self._run, self._run.state
        self.require_steady_code()
        if round := due_review(state, ending and not attempts.under_way(state)):
            return missing_shards(run, "review", round)
        if not in_time:
            return []
        free = not attempts.under_way(state) and self._analyses()
        if free and (round := due_confirmation(state, ending, stop_at)):
            attempts.begin_attempt(run, round)
        return self.confirmation()

    def rival_review(self) -> list[Step]:
        """Of the promoted round, before the newest is compared with it."""
        self.require_steady_code()
        round = due_review(self._run.state, ending=False)
        wanted = round and round != self._run.state.last_trained
        return missing_shards(self._run, "review", round) if round and wanted else []

    def confirmation(self) -> list[Step]:
        """The next steps of the attempt that is under way."""
        if not (attempt := attempts.under_way(self._run.state)):
            return []
        if self._announced != attempt.number:
            self._announced = attempt.number
            logger.info("Confirming round %d on fresh episodes.", attempt.round)
        shards = attempts.missing_shards(self._run.state, attempt)
        return [Step("confirm", attempt.round, shard) for shard in shards]

    def seconds_to_confirm(self) -> float:
        """For a clean policy, going by the newest evaluation."""
        analyses = self._analyses()
        evaluations = filter(None, (each.evaluation for each in reversed(self._run.state.rounds)))
        if not (analyses and (scored := next(evaluations, None))):
            return 0.0
        episodes = next(analysis.episodes for analysis in analyses if analysis.significance)
        return scored.seconds["total"] * episodes / scored.scores.count

    def require_steady_code(self) -> None:
        """Machines with different code would undo each other's work for ever."""
        state = self._run.state
        self._stamps = [each for each in self._stamps if each[0] == state.last_trained]
        if not self._stamps or self._stamps[-1][1] != state.stamp:
            self._stamps.append((state.last_trained, state.stamp, state.code))
        if len(self._stamps) > _MOST_CHANGES:
            first, second = (code.parts.items() for *_, code in self._stamps[-2:])
            raise InputError(
                f"the steps of round {state.last_trained} disagree on the contents of "
                f"{', '.join(sorted({name for name, _ in first ^ second}))}. Give every machine "
                "the same code and files, and leave them alone while the run is judged."
            )

    def _analyses(self) -> list[Analysis]:
        state = self._run.state
        if not Criteria.today(state).rules.exist:
            return []
        settings = self._run.config().evaluate
        return attempts.plan_analyses(settings, len(state.attempts) + 1, state.test_cases)


def probe_steps(run: Run) -> list[Step]:
    """For the start of a flow run, if there is a score that a change of the code would outdate."""
    state = run.log.refresh()
    criteria = Criteria.today(state)
    newest = range(state.last_trained, 0, -1)
    scored = (n for n in (state.promoted_round, *newest) if n and criteria.score(state, n))
    return [Step("probe", round)] if (round := next(scored, None)) else []


def review_steps(run: Run, round: int) -> Iterator[list[Step]]:
    """Until the round has a score under today's rules."""
    judging = Judging(run)
    while not Criteria.today(run.log.refresh()).score(run.state, round):
        judging.require_steady_code()
        yield missing_shards(run, "review", round)


def certify(
    run: Run, round: int | None, episodes: int | None, execute: Callable[[list[Step]], Any]
) -> Judged:
    """Confirm a round now: by default the promoted one, or else the best."""
    state, judging = run.state, Judging(run)
    run.require_trained(state.last_trained if round is None else round)
    execute(probe_steps(run))
    best = next((each.round for each in ranked(run.log.refresh())), None)
    round = round or state.promoted_round or best or best_ever(state) or state.last_trained
    ours = None
    while True:
        judging.require_steady_code()
        for number in filter(None, (round, run.state.promoted_round)):
            for steps in review_steps(run, number):
                execute(steps)
        if not Criteria.today(run.state).rules.exist:
            return judged(run.state, round)
        # An attempt that was stopped ends first, so that none is dropped for looking bad.
        attempt = attempts.begin_attempt(run, round, episodes)
        asked = attempts.most_episodes(run.config().evaluate, run.state.test_cases, episodes)
        as_asked = attempt and (not episodes or attempt.analyses[-1].episodes == asked)
        if attempt and as_asked and attempt.round == round:
            ours = attempt.number
        while steps := judging.confirmation():
            execute(steps)
            run.log.refresh()
        now = judged(run.state, round)
        if now.confirmation and now.confirmation.attempt == ours:
            return now


def missing_shards(
    run: Run, stage: Literal["rollout", "evaluate", "review"], number: int
) -> list[Step]:
    """Those that are not committed, under today's config and code."""
    state = run.state
    this_round = state.round(number)
    digest = state.digest_for(Step(stage, number))
    if stage == "rollout":
        if this_round and this_round.collected:
            return []
        done = set(this_round.rollouts) if this_round else set()
    else:
        assert this_round
        parts = this_round.review_parts if stage == "review" else this_round.parts
        ours = same_rules(state.configs[digest], Criteria.today(state).config)
        current = {n for n, x in parts.items() if x.stamp == state.stamp or not ours}
        done = {n for n in current if parts[n].config == digest}
    shards = shards_of(run.config(digest), stage, number)
    return [Step(stage, number, shard) for shard in range(shards) if shard not in done]
