"""Which steps a run still needs. The flows and `TQC` both follow it."""

import dataclasses
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..config.model import Config
from ..config.resolve import STAGES, readers
from ..config.settings import flatten
from ..errors import InputError
from ..promotion.standing import reaches, served
from ..store.entries import Target
from ..store.round_order import shards_of
from ..store.run import Run
from ..store.state import State
from ..store.steps import Rerunnable, Step
from .judging import Judging, missing_shards


@dataclass(frozen=True)
class Goal:
    """Totals for the whole run, of rounds or else of environment steps."""

    rounds: int | None = None
    steps: int | None = None
    deadline: float | None = None
    """A `time.monotonic`. No round is begun that is expected to end after it."""
    evaluate_last: bool = True
    """Whether it ends a flow run, whose last round is scored and whose best is confirmed."""
    stop_at: float | None = None
    """A score of the served round that also ends training."""

    def good_enough(self, state: State) -> bool:
        if self.stop_at is None or not (now := served(state)):
            return False
        return now.standing in ("fit", "no_rules") and reaches(state, now.round, self.stop_at)

    def reached(self, state: State, round: int | None = None) -> bool:
        """By the newest trained round, or by this one."""
        round = state.last_trained if round is None else round
        if self.good_enough(state):
            return True
        if self.steps is not None:
            return state.steps_through(round) >= self.steps
        return round >= (self.rounds or 0)


def require_collecting(config: Config, what: str) -> None:
    """Refuse a goal in environment steps for a run that never takes one."""
    if not config.rollout.steps:
        raise InputError(f"{what} can never be reached while rollout.steps is 0. Count rounds.")


def total_for_more(run: Run, token: str, more: int) -> int:
    """The total that `more` rounds make. A retry with the same token gets the same total."""

    def decide(state: State) -> Target | None:
        wanted = Target(token=token, rounds=state.last_trained + more)
        return None if token in state.targets else wanted

    run.log.commit(decide)
    return run.state.targets[token]


class Planner:
    def __init__(self, run: Run, goal: Goal) -> None:
        self._run = run
        self._goal = goal
        self._judging = Judging(run)
        self._round_began = time.monotonic()
        self._longest_round = 0.0
        self._timed = -1
        self._late = False

    def next_steps(self) -> list[Step]:
        """Steps that may run at once, or none when the goal is reached or the time is up."""
        run = self._run
        goal = self._goal
        state = self._run.log.refresh()
        last, now = state.last_trained, time.monotonic()
        between_rounds = last == len(state.rounds) or state.order.lag(last + 1) > 0
        expected = max(self._longest_round, now - self._round_began)
        if goal.deadline is not None and between_rounds:
            self._late |= now + expected + self._judging.seconds_to_confirm() > goal.deadline
        done = self._late or goal.reached(state)
        ending = done and goal.evaluate_last
        may_judge = between_rounds or done

        if last and not state.rounds[last - 1].evaluation:
            due = last % run.config(state.rounds[last - 1].config).evaluate.every == 0
            if due or ending or (may_judge and last == state.promoted_round):
                return self._judging.rival_review() or missing_shards(run, "evaluate", last)
        in_time = goal.deadline is None or now < goal.deadline
        if may_judge and (steps := self._judging.next_steps(ending, goal.stop_at, in_time)):
            self._longest_round, self._round_began = expected, math.inf  # it is no part of a round
            return steps
        if done:
            return []
        if between_rounds and last != self._timed:
            self._round_began, self._longest_round, self._timed = now, expected, last
        return missing_shards(run, "rollout", last + 1) or [Step("train", last + 1)]

    def steps_ahead(self, steps: list[Step]) -> list[Step]:
        """The next round's rollout, if it may run beside these steps and the goal needs it."""
        state, number = self._run.state, steps[0].round
        if steps[0].stage != "train" or self._goal.reached(state, number):
            return []
        independent = state.order.collected_by(number + 1) < number
        return missing_shards(self._run, "rollout", number + 1) if independent else []


def whole_stage(run: Run, step: Step) -> list[Step]:
    """The step for each of its stage's shards. Refuses one that cannot run."""
    shards = shards_of(run.assign(step).config, step.stage, step.round)
    return [dataclasses.replace(step, shard=shard) for shard in range(shards)]


def newest_round(run: Run, stage: Rerunnable) -> int:
    """The round that a rerun takes by default: the newest in which the stage can run."""
    if stage == "confirm" and run.state.attempts:
        return run.state.attempts[-1].round
    numbers = range(len(run.state.rounds), 0, -1)
    return next((n for n in numbers if run.state.inputs(stage, n) is not None), 1)


def later_steps(run: Run, step: Step) -> Iterator[list[Step]]:
    """After a rerun with settings that are meant for later stages: those stages, in turn."""
    given = [*flatten(step.overrides)]
    given = [setting for setting in given if step.place not in readers(setting.key)]
    for stage in STAGES[STAGES.index(step.place) + 1 :]:
        if not given:
            return
        overrides = {
            setting.key: setting.value for setting in given if stage in readers(setting.key)
        }
        given = [setting for setting in given if setting.key not in overrides]
        if overrides or not run.log.refresh().has(Step(stage, step.round)):
            yield whole_stage(run, Step(stage, step.round, 0, bool(overrides), overrides))
