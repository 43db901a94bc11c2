"""What a runner is, and the one that works in this process, with warm workers and replay."""

import logging
import weakref
from typing import TYPE_CHECKING, Protocol, Self

from .config.model import Config
from .envs.workers import Workers
from .errors import DamagedRunError, InputError
from .machine import shards_at_once
from .probes import Findings, Probe, run_probe
from .store.run import Assignment, Run
from .store.serving import is_review
from .store.steps import Outcome, Step
from .train.choice import Learners

if TYPE_CHECKING:
    from .train.replay import Replay


logger = logging.getLogger("tqcflow")


class Runner(Protocol):
    """A way to run a run's steps: here, in containers, in work pools, or on Ray."""

    run: Run
    warm: bool
    """Whether its processes outlive a step."""
    at_once: int
    """How many shards it should be given at a time."""

    def execute(self, step: Step) -> Outcome:
        """Run one step. The shards of a stage may do so at once, from threads."""
        ...

    def probe(self, probe: Probe) -> Findings:
        """Try a config where the probe's stage would run."""
        ...

    def interrupt(self) -> None:
        """Make the steps that are under way fail soon."""
        ...

    def close(self) -> None: ...


def preflight(runner: Runner, config: Config, timed: bool = False) -> tuple[Findings, Findings]:
    """Refuse a config that the simulator or the learner would fail on, writing nothing."""
    simulator = runner.probe(Probe(stage="rollout", config=config))
    runner.run.check_spaces(simulator.spaces)
    learner = runner.probe(
        Probe(stage="train", config=config, timed=timed, spaces=simulator.spaces)
    )
    if timed:  # only now, because it builds networks that the learner might have refused
        simulator = runner.probe(Probe(stage="rollout", config=config, timed=True))
    else:
        for warning in simulator.warnings:
            logger.warning("%s", warning)
    return simulator, learner


class LocalRunner:
    """A stage is imported when it first runs: an image may hold only its own."""

    warm, at_once = True, shards_at_once()

    def __init__(self, run: Run, workers: Workers | None = None) -> None:
        """Workers that are given stay open."""
        self.run, self.workers = run, workers or Workers()
        self._replays: dict[str, Replay] = {}
        self._learners = Learners()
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

    def _done(self, step: Step) -> bool:
        state = self.run.state
        return not (step.rerun or is_review(state, step)) and state.has(step)

    def _run_stage(self, work: Assignment) -> Outcome:
        if work.step.stage == "rollout":
            from .rollout.stage import rollout

            return rollout(self.run, work, self.workers)
        if work.step.stage == "train":
            from .train.stage import train

            return train(self.run, work, self._replays, self._learners)
        from .evaluate.stage import evaluate

        return evaluate(self.run, work, self.workers)

    def probe(self, probe: Probe) -> Findings:
        return run_probe(probe, self.workers)

    def interrupt(self) -> None:
        self.workers.interrupt()

    def close(self) -> None:
        self._end_workers()
        self._learners.close()
        self._replays.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
