"""A Prefect task for each step, with its retries and its time limit."""

import threading
from collections.abc import Sequence
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed

from ...stages.config.model import RunOn
from ...stages.engine.runner import Runner
from ...stages.errors import RunnerError, TqcflowError
from ...stages.store.steps import Outcome, Step
from ..ui.logs import logger
from ..ui.names import step_name
from .retries import retry_delay


def run_steps(
    runner: Runner, run_on: RunOn, steps: Sequence[Step], giving_up: threading.Event | None = None
) -> list[Outcome]:
    """Run the steps of one stage at once. Once `giving_up` is set, none is tried again."""
    first = steps[0]
    placement = run_on.of(steps[0].place)
    giving_up = giving_up or threading.Event()

    def may_pass(task: Any, task_run: Any, state: Any) -> bool:
        passing = not giving_up.is_set() and getattr(state.data, "may_pass", True)
        if passing and task_run.run_count <= placement.retries:
            logger.warning("%s failed, and will be tried again: %s", task_run.name, state.data)
            # Prefect's own delay could not be cut short by Ctrl-C, in a shard's thread.
            return not giving_up.wait(retry_delay(task_run.run_count))
        return passing

    @task(
        name=first.stage,
        # The store decides what is done, so Prefect must never answer from a cache.
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=placement.retries,
        retry_condition_fn=may_pass,
        timeout_seconds=placement.timeout,
    )
    def stage(round: int, shard: int) -> Outcome:
        step = next(step for step in steps if step.shard == shard)
        if giving_up.is_set():
            raise RunnerError("another shard has failed, or the flow was stopped.")
        outcome = runner.execute(step)
        if outcome not in (Outcome.COMMITTED, Outcome.UNCHANGED) or step.rerun:
            logger.info("%s %s.", str(step).capitalize(), outcome)
        return outcome

    named = [stage.with_options(task_run_name=step_name(runner.run.url, step)) for step in steps]
    try:
        if len(steps) == 1:
            return [named[0](first.round, first.shard)]
        futures, running = [], []
        for each, step in zip(named, steps, strict=True):
            if len(running) == runner.at_once:
                done = next(as_completed(running))
                done.result()
                running.remove(done)
            futures.append(each.submit(step.round, step.shard))
            running.append(futures[-1])
        for done in as_completed(running):  # the first failure ends the wait
            done.result()
        return [future.result() for future in futures]
    except BaseException as error:
        giving_up.set()
        if len(steps) > 1 or not isinstance(error, TqcflowError):
            runner.interrupt()  # or the flow would wait for the other shards
        if isinstance(error, TimeoutError):
            raise RunnerError(
                f"round {first.round} {first.stage} took longer than "
                f"run_on.{first.place}.timeout ({placement.timeout:g} s)."
            ) from error
        raise
