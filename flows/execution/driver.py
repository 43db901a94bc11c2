"""Following the planner inside a flow, and telling the UI what happens."""

import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

from prefect.task_runners import ThreadPoolTaskRunner

from ...stages.config.model import RunOn
from ...stages.engine.judging import probe_steps
from ...stages.engine.loop import follow
from ...stages.engine.planner import Goal, Planner
from ...stages.engine.runner import Runner
from ...stages.errors import StoreError, TqcflowError
from ...stages.promotion.announcements import Watcher
from ...stages.report.tracking import Trackers
from ...stages.store.steps import Outcome, Step
from ..ui.artifacts import Artifacts
from ..ui.events import Announcer
from ..ui.logs import logger
from .progress import Meter, Progress
from .retries import patiently
from .tasks import run_steps

FLOW_OPTIONS: dict[str, Any] = {
    # `run_steps` limits how many shards run at once, which depends on the runner.
    "task_runner": ThreadPoolTaskRunner(max_workers=1000),
    "persist_result": False,
}
_SLOW_STAGE = 1.0  # seconds, after which the UI is told of the next stage at once


class Driver:
    def __init__(self, runner: Runner, run_on: RunOn) -> None:
        self._runner, self._run_on, self._run = runner, run_on, runner.run
        self._artifacts = Artifacts(runner.run)
        self._watcher = Watcher(runner.run)
        self._announcer = Announcer(runner.run)
        self._probed = False

    def __enter__(self) -> Self:
        self._announcer.catch_up()  # what an earlier flow left unsent
        return self

    def __exit__(self, *exception: object) -> None:
        """A step may have committed just as the flow was stopped."""
        with suppress(TqcflowError):
            self._run.log.refresh()
        self._announcer.catch_up(last=True)

    def probe(self) -> None:
        """Once in a flow run, look for a change of the simulator or the baseline."""
        if not self._probed and (steps := patiently(lambda: probe_steps(self._run), self._run_on)):
            self.run(steps)
        self._probed = True

    def reach(self, goal: Goal) -> None:
        planner = Planner(self._run, goal)
        meter = Meter(self._run.state, goal)
        progress: Progress | None = None
        seconds: dict[str, float] = {}
        giving_up = threading.Event()
        trackers = Trackers(self._run)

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
        finished = False
        try:
            self.probe()
            follow(next_steps, planner.steps_ahead, execute, execute_ahead, stop_ahead)
            finished = True
        finally:
            trackers.close()
            if not isinstance(sys.exception(), StoreError):  # or it would be waited for again
                with suppress(TqcflowError):
                    self._run.log.refresh()
            self._artifacts.finish(meter.advance(self._run.state) or progress, finished)

    def run(self, steps: Sequence[Step]) -> list[Outcome]:
        """Run one stage's steps, and announce what they decide or change."""
        outcomes = run_steps(self._runner, self._run_on, steps)
        if steps[0].place == "evaluate" or steps[0].rerun:
            patiently(self._run.log.refresh, self._run_on)
            self._watcher.report()
            self._announcer.catch_up()
        return outcomes
