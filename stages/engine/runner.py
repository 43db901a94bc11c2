"""What a runner is, and the one that works in this process, with warm workers and replay."""

import logging
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol, Self

from ..config.model import Config
from ..envs.processes.worker_pool import Workers
from ..errors import DamagedRunError, InputError
from ..learner.backends.selection import WarmBackend
from ..notebook_code import describe_registration
from ..report.tracking import require_libraries
from ..store.run import Assignment, Run
from ..store.steps import Outcome, Step
from ..workers.machine import shards_at_once
from .preflight import Findings, Preflight, evaluates_apart, run_preflight
from .warm_start import needs_origin, open_origin

if TYPE_CHECKING:
    from ..train.replay import Replay


logger = logging.getLogger("tqcflow")


class Runner(Protocol):
    """A way to run a run's steps: here, in containers, in work pools, or on Ray."""

    run: Run
    local: bool
    """Whether it runs the stages in this process, so that starting one costs nothing."""
    at_once: int
    """How many shards it should be given at a time."""

    def execute(self, step: Step) -> Outcome:
        """Run one step. The shards of a stage may do so at once, from threads."""
        ...

    def preflight(self, request: Preflight) -> Findings:
        """Try a config where the request's stage would run."""
        ...

    def interrupt(self) -> None:
        """Make the steps that are under way fail soon."""
        ...

    def close(self) -> None: ...


def preflight(runner: Runner, config: Config, timed: bool = False) -> tuple[Findings, Findings]:
    """Refuse a config that the simulator or the learner would fail on, writing nothing."""
    require_libraries(config.track)
    origin = open_origin(config) if needs_origin(runner.run, config) else None
    observe = bool(origin and origin.needs_observations)
    stored = runner.run.state.current
    limits = stored.config["evaluate"]["limits"] if stored else {}
    without_of = [name for name, limit in limits.items() if not limit.get("of")]
    simulator = runner.preflight(
        Preflight(stage="rollout", config=config, observe=observe, stored_limits=without_of)
    )
    runner.run.check_spaces(simulator.spaces)
    if evaluates_apart(config) and config.evaluate.has_rules:
        runner.preflight(Preflight(stage="evaluate", config=config))
    if describe_registration(config.env.id) not in ("", simulator.registration):
        raise InputError(
            f"this script registers {config.env.id} otherwise than it is where rollout runs. "
            "Register it in a module, and list that in `imports`."
        )
    if origin:
        origin.require_spaces(simulator.spaces, config.env.id)
    if origin and simulator.observed:
        origin.check_observations(simulator.observed)
    gpus = 0 if runner.local else config.gpus_required
    shapes = {name: each.shapes_only() for name, each in simulator.spaces.items()}
    learner = runner.preflight(
        Preflight(stage="train", config=config, timed=timed, spaces=shapes, gpus=gpus)
    )
    if timed:  # only now, because it builds networks that the learner might have refused
        simulator = runner.preflight(Preflight(stage="rollout", config=config, timed=True))
    return simulator, learner


class LocalRunner:
    """Runs steps in this process.

    It imports a stage only when that runs, because an image may hold just one stage's libraries.
    """

    local, at_once = True, shards_at_once()

    def __init__(self, run: Run, workers: Workers | None = None) -> None:
        """If the caller passes `workers`, the caller also closes them."""
        self.run = run
        self.workers = workers or Workers()
        self._replays: dict[str, Replay] = {}
        self._backend = WarmBackend()
        self._end_workers = (
            (lambda: None) if workers else weakref.finalize(self, self.workers.close)
        )

    def execute(self, step: Step) -> Outcome:
        work = self.run.assign(step)
        if self._done(step):
            return Outcome.ALREADY_DONE
        try:
            return self._run_stage(work)
        except (DamagedRunError, InputError):
            # A faster writer may have done this step, and gone on to prune what it reads.
            self.run.log.require_in_place()
            self.run.log.refresh()
            if self._done(step):
                return Outcome.ALREADY_DONE
            raise

    def execute_all(self, steps: Sequence[Step]) -> None:
        """The shards of one stage, at once."""
        if len(steps) == 1:
            self.execute(steps[0])
            return
        with ThreadPoolExecutor(self.at_once) as pool:
            try:
                list(pool.map(self.execute, steps))
            except BaseException:
                self.interrupt()
                raise

    def _done(self, step: Step) -> bool:
        return not step.rerun and self.run.state.has(step)

    def _run_stage(self, work: Assignment) -> Outcome:
        if work.step.stage == "rollout":
            from ..rollout.stage import rollout

            return rollout(self.run, work, self.workers)
        if work.step.stage == "train":
            from ..train.stage import train

            return train(self.run, work, self._replays, self._backend)
        from ..evaluate import confirm, probe, review, stage

        scoring = {"evaluate": stage.evaluate, "confirm": confirm.confirm, "review": review.review}
        return scoring.get(work.step.stage, probe.probe)(self.run, work, self.workers)

    def preflight(self, request: Preflight) -> Findings:
        return run_preflight(request, self.workers)

    def interrupt(self) -> None:
        self.workers.interrupt()

    def close(self) -> None:
        self._end_workers()
        self._backend.close()
        self._replays.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
