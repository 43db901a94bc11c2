"""Following the planner inside a flow, and telling the UI what happens."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from prefect.task_runners import ThreadPoolTaskRunner

from ..stages.config.model import RunOn
from ..stages.errors import StoreError
from ..stages.planner import Goal, Planner
from ..stages.runner import Runner
from ..stages.store.steps import Outcome, Step
from .progress import Meter, Progress
from .tasks import retry_delay, run_steps
from .ui.artifacts import Artifacts
from .ui.events import announce
from .ui.logs import logger

T = TypeVar("T")
FLOW_OPTIONS: dict[str, Any] = {
    # `run_steps` limits how many shards run at once, which depends on the runner.
    "task_runner": ThreadPoolTaskRunner(max_workers=1000),
    "persist_result": False,
}


class Driver:
    def __init__(self, runner: Runner, run_on: RunOn) -> None:
        self._runner, self._run_on, self._run = runner, run_on, runner.run
        self._artifacts = Artifacts(runner.run)

    def reach(self, goal: Goal) -> None:
        planner, meter = Planner(self._run, goal), Meter(self._run.state, goal)
        progress: Progress | None = None
        try:
            while True:
                steps = self._patiently(planner.next_steps)
                between_rounds = not steps or steps[0].stage == "rollout"
                if between_rounds and (newer := meter.advance(self._run.state)):
                    progress = newer
                    logger.info("%s", progress, extra={"progress": progress})
                    if steps:
                        self._artifacts.update(progress)
                if not steps:
                    return
                self.run(steps)
        finally:
            self._artifacts.update(progress, last=True)

    def run(self, steps: Sequence[Step]) -> list[Outcome]:
        """Run one stage's steps, and announce the decision that they lead to, if any."""
        state, number = self._run.state, steps[0].round
        before = (own := state.round(number)) and own.evaluation
        outcomes = run_steps(self._runner, self._run_on, steps)
        if steps[0].stage == "evaluate":
            after = self._patiently(self._run.log.refresh).rounds[number - 1].evaluation
            news = after and not (
                before and (before.scores, before.reason) == (after.scores, after.reason)
            )
            if after and news and number == state.last_trained:
                announce(self._run.url, after)
        return outcomes

    def _patiently(self, look: Callable[[], T]) -> T:
        """Between stages, too, the store may be away for a moment."""
        retries = max(self._run_on.of(stage).retries for stage in ("rollout", "train", "evaluate"))
        for failures in range(1, retries + 1):
            try:
                return look()
            except StoreError as error:
                logger.warning("trying again: %s", error)
                time.sleep(retry_delay(failures))
        return look()
