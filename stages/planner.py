"""Which steps a run still needs. The flows and `TQC` both follow it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from .store.entries import Stage, Target
from .store.run import Run
from .store.state import State
from .store.steps import Step


@dataclass(frozen=True)
class Goal:
    """Totals for the whole run, of rounds or else of environment steps."""

    rounds: int | None = None
    steps: int | None = None
    deadline: float | None = None
    """A `time.monotonic`. No round is begun that is expected to end after it."""
    evaluate_last: bool = True

    def reached(self, state: State) -> bool:
        if self.steps is not None:
            return state.steps_through(state.last_trained) >= self.steps
        return state.last_trained >= (self.rounds or 0)


def total_for_more(run: Run, token: str, more: int) -> int:
    """The total that `more` rounds make. A retry with the same token gets the same total."""

    def decide(state: State) -> Target | None:
        wanted = Target(token=token, rounds=state.last_trained + more)
        return None if token in state.targets else wanted

    run.log.commit(decide)
    return run.state.targets[token]


def plan(run: Run, goal: Goal) -> Iterator[list[Step]]:
    """Lists of steps that may run at once. Each is chosen after the one before has run."""
    began, longest = time.monotonic(), 0.0
    while True:
        state = run.log.refresh()
        last, now = state.last_trained, time.monotonic()
        between_rounds = last == len(state.rounds)
        expected = max(longest, now - began)
        late = goal.deadline is not None and between_rounds and now + expected > goal.deadline
        done = late or goal.reached(state)

        if last and not state.rounds[last - 1].evaluation:
            due = last % run.config(last).evaluate.every == 0
            if due or (done and goal.evaluate_last):
                yield missing_steps(run, "evaluate", last)
                continue
        if done:
            return
        if between_rounds:
            began, longest = now, expected
        yield missing_steps(run, "rollout", last + 1) or [Step("train", last + 1)]


def missing_steps(run: Run, stage: Stage, number: int) -> list[Step]:
    """The shards of a rollout or an evaluation that are not committed."""
    own, config = run.state.round(number), run.config(number)
    if stage == "rollout":
        if own and own.collected:
            return []
        shards, done = config.rollout.shards, own.rollouts if own else {}
    else:
        assert own
        shards = config.evaluate.shards
        done = {shard for shard, part in own.parts.items() if part.config == own.config}
    return [Step(stage, number, shard) for shard in range(shards) if shard not in done]
