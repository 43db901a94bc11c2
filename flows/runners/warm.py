"""Keeping each stage's containers, pool jobs or Ray actors for the flow's next round."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from ...stages.config.model import Config
from ...stages.errors import RunnerError
from ...stages.store.run import Run
from ...stages.store.steps import Outcome, Step
from ..ui.logs import logger

Check = Callable[[], None]
"""Raises if the step has been interrupted."""

PATIENCE = 25.0  # seconds. A work pool's worker looks for new jobs every ten.
_SLOWEST_START = 300.0
"""A job that takes longer is taken to lack a slot, though nothing says so."""
_REMINDER = 300.0
_POLL = 0.02


class Job(Protocol):
    """A place that takes one stage's steps, one at a time."""

    stage: str
    slots: str
    """Jobs with the same name compete for the same slots."""
    crowded: bool
    """Whether it is known by now that no slot is free for it."""

    def is_ready(self) -> bool:
        """Raises if it has ended."""
        ...

    def awaited(self) -> str:
        """What it is waiting for before it is ready."""
        ...

    def execute(self, step: Step, check: Check) -> Outcome: ...
    def end(self) -> None: ...


class WarmRunner(ABC):
    """A job holds nothing that the store lacks, so ending one at any time only costs time."""

    local = False
    at_once = 1000

    def __init__(self, run: Run, config: Config) -> None:
        self.run = run
        self._config = config
        self._run_on = config.run_on
        self._lock = threading.RLock()
        self._interruptions = 0
        self._jobs: list[Job] = []
        self._idle: list[Job] = []

    @abstractmethod
    def _start(self, step: Step) -> Job:
        """A new job for the step's stage."""

    def execute(self, step: Step) -> Outcome:
        check = self._checker(str(step))
        job = self._acquire(step, check)
        try:
            outcome = job.execute(step, check)
        except BaseException:
            self._end(job)
            raise
        self._release(job)
        return outcome

    def _checker(self, what: str) -> Check:
        interruptions = self._interruptions

        def check() -> None:
            if self._interruptions != interruptions:
                raise RunnerError(f"{what} was stopped.")

        return check

    def interrupt(self) -> None:
        self._interruptions += 1

    def close(self) -> None:
        self.interrupt()
        for job in list(self._jobs):
            self._end(job)

    def _acquire(self, step: Step, check: Check) -> Job:
        """The first of the stage's jobs to be free: a new one, or one that ends another shard."""
        if job := self._take_idle(step.place, ready=True):
            return job
        with self._lock:
            if not (new := self._take_idle(step.place, ready=False)):
                self._jobs.append(new := self._start(step))
        began = time.monotonic()
        give_way_at, say_at = began, began + PATIENCE / 2
        try:
            while not new.is_ready():
                check()
                if job := self._take_idle(step.place, ready=True):
                    self._release(new)
                    return job
                now = time.monotonic()
                stuck = new.crowded or now - began > _SLOWEST_START
                if stuck and now >= give_way_at and self._make_room(new):
                    give_way_at = now + (PATIENCE if new.crowded else _SLOWEST_START)
                if now >= say_at:
                    logger.warning("%s is waiting for %s.", step, new.awaited())
                    say_at = now + _REMINDER
                time.sleep(_POLL)
        except BaseException:
            self._end(new)
            raise
        return new

    def _take_idle(self, stage: str, ready: bool) -> Job | None:
        with self._lock:
            for job in [each for each in self._idle if each.stage == stage]:
                try:
                    if job.is_ready() == ready:
                        self._idle.remove(job)
                        return job
                except RunnerError:
                    self._end(job)
        return None

    def _make_room(self, waiting: Job) -> bool:
        """End the job that has been idle longest, of those that could hold its slot."""
        with self._lock:
            competitors = (
                x for x in self._idle if x.slots == waiting.slots and x.stage != waiting.stage
            )
            if competitor := next(competitors, None):
                self._end(competitor)
        return competitor is not None

    def _release(self, job: Job) -> None:
        if self._run_on.of(job.stage).keep_warm:
            with self._lock:
                self._idle.append(job)
        else:
            self._end(job)

    def _end(self, job: Job) -> None:
        job.end()
        with self._lock:
            self._jobs = [each for each in self._jobs if each is not job]
            self._idle = [each for each in self._idle if each is not job]
