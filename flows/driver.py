"""Following the planner inside a flow, and telling the UI what happens."""

import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from prefect.task_runners import ThreadPoolTaskRunner

from ..stages.config.model import RunOn
from ..stages.engine.following import follow
from ..stages.engine.judging import probe_steps
from ..stages.engine.planner import Goal, Planner
from ..stages.engine.runner import Runner
from ..stages.promotion.news import Watcher
from ..stages.report.tracking import Trackers
from ..stages.store.rounds import Round
from ..stages.store.steps import Outcome, Step
from .progress import Meter, Progress
from .retries import patiently
from .tasks import run_steps
from .ui.artifacts import Artifacts
from .ui.events import announce_failed_confirmation, announce_news, announce_rejection
from .ui.logs import logger

FLOW_OPTIONS: dict[str, Any] = {
    # `run_steps` limits how many shards run at once, which depends on the runner.
    "task_runner": ThreadPoolTaskRunner(max_workers=1000),
    "persist_result": False,
}
_SLOW_STAGE = 1.0  # seconds, after which the UI is told of the next stage at once


class Driver:
    def __init__(self, runner: Runner, run_on: RunOn) -> None:
        self._runner, self._run_on, self._run = runner, run_on, runner.run
        self._artifacts, self._watcher = Artifacts(runner.run), Watcher(runner.run)
        self._probed = False

    def probe(self) -> None:
        """Once in a flow run, look for a change of the simulator or the baseline."""
        if not self._probed and (steps := patiently(lambda: probe_steps(self._run), self._run_on)):
            self.run(steps)
        self._probed = True

    def reach(self, goal: Goal) -> None:
        planner, meter = Planner(self._run, goal), Meter(self._run.state, goal)
        progress: Progress | None = None
        seconds: dict[str, float] = {}
        giving_up, trackers = threading.Event(), Trackers(self._run)

        def next_steps() -> list[Step]:
            nonlocal progress
            steps = patiently(planner.next_steps, self._run_on)
            scored = not steps or steps[0].place != "evaluate"
            if scored and (newer := meter.advance(self._run.state)):
                progress = newer
                trackers.notify()
                logger.info("%s", progress, extra={"progress": progress})
                if steps:
                    self._artifacts.update(progress)
            return steps

        def execute(steps: list[Step]) -> None:
            stage, began = steps[0].stage, time.monotonic()
            if seconds.get(stage, _SLOW_STAGE) >= _SLOW_STAGE:
                self._artifacts.show_stage(steps[0], progress)
            self.run(steps)
            seconds[stage] = time.monotonic() - began

        def stop_ahead() -> None:
            giving_up.set()
            self._runner.interrupt()

        execute_ahead = partial(run_steps, self._runner, self._run_on, giving_up=giving_up)
        try:
            self.probe()
            follow(next_steps, planner.steps_ahead, execute, execute_ahead, stop_ahead)
        finally:
            trackers.close()
            self._artifacts.update(progress, last=True)

    def run(self, steps: Sequence[Step]) -> list[Outcome]:
        """Run one stage's steps, and announce what they decide or change."""
        state, first = self._run.state, steps[0]
        before = (this_round := state.round(first.round)) and this_round.model_copy()
        outcomes = run_steps(self._runner, self._run_on, steps)
        if first.place != "evaluate" and not first.rerun:
            return outcomes
        patiently(self._run.log.refresh, self._run_on)
        announce_news(self._run.url, self._watcher.report())
        if before and (after := state.round(first.round)):
            self._announce_rejections(before, after)
        return outcomes

    def _announce_rejections(self, before: Round, after: Round) -> None:
        state, old, new = self._run.state, before.evaluation, after.evaluation
        rejected = new and not (new.promoted or new.candidate) and new.round == state.last_trained
        if new and rejected and (old and (old.scores, old.reason)) != (new.scores, new.reason):
            announce_rejection(self._run.url, new)
        ended = after.confirmation
        if ended and ended != before.confirmation and after.number != state.promoted_round:
            announce_failed_confirmation(self._run.url, ended)
