"""How far a flow run has come."""

import time
from dataclasses import dataclass
from datetime import timedelta

from ...stages.engine.planner import Goal
from ...stages.store.state import State


@dataclass(frozen=True)
class Progress:
    round: int
    fraction: float
    """Of the work that this flow run set out to do."""
    score: float | None
    """The newest evaluation's mean return."""
    scored_round: int
    steps: int
    steps_per_second: float
    seconds_left: float
    baseline: float | None = None
    """Its mean return on the same episodes."""

    def metrics(self) -> str:
        score = "not scored yet" if self.score is None else f"return {self.score:.5g}"
        if self.baseline is not None:
            score += f" (baseline {self.baseline:.5g})"
        if self.score is not None and self.scored_round != self.round:
            score += f" in round {self.scored_round}"
        left = timedelta(seconds=round(self.seconds_left))
        return f"{score}, {self.steps_per_second:,.0f} steps/s, {left} left"

    def briefly(self) -> str:
        """For a card in the UI, which cuts a longer text off."""
        return f"Round {self.round}, {timedelta(seconds=round(self.seconds_left))} left"

    def __str__(self) -> str:
        return f"Round {self.round}: {self.steps:,} steps, {self.metrics()}"


class Meter:
    def __init__(self, state: State, goal: Goal) -> None:
        self._goal, self._began = goal, time.monotonic()
        self._first_round = self._reported = state.last_trained
        self._first_steps = state.steps_through(state.last_trained)
        self._score: float | None = None
        self._baseline: float | None = None
        self._scored_round = 0

        self._searched = 0  # the rounds up to this one hold no newer score

    def advance(self, state: State) -> Progress | None:
        """The progress, once for each newly trained round."""
        last = state.last_trained
        goal = self._goal
        now = time.monotonic()
        if last <= self._reported:
            return None
        self._reported, steps, elapsed = last, state.steps_through(last), now - self._began
        if goal.steps:
            done = steps - self._first_steps
            wanted = goal.steps - self._first_steps
        else:
            done = last - self._first_round
            wanted = (goal.rounds or 0) - self._first_round
        left = elapsed * max(wanted - done, 0) / max(done, 1)
        if goal.deadline is not None:
            left = min(left, max(goal.deadline - now, 0))
        newer = (state.rounds[n - 1].evaluation for n in range(last, self._searched, -1))
        if scored := next(filter(None, newer), None):
            self._score, self._scored_round = scored.scores.mean, scored.round
            self._baseline = scored.baseline and scored.baseline.mean

        self._searched = last - 1
        return Progress(
            round=last,
            fraction=elapsed / (elapsed + left),
            score=self._score,
            scored_round=self._scored_round,
            steps=steps,
            steps_per_second=(steps - self._first_steps) / elapsed,
            seconds_left=left,
            baseline=self._baseline,
        )
