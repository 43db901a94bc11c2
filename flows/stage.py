"""The flows that run or rerun a single stage."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from prefect import flow
from prefect.states import Completed
from pydantic import Field

from ..stages.config.model import RunOn
from ..stages.config.resolve import resolve
from ..stages.config.settings import flatten
from ..stages.engine.planner import Goal, later_steps, newest_round, whole_stage
from ..stages.engine.preflight import Preflight, run_preflight
from ..stages.engine.runner import Runner
from ..stages.envs.processes.worker_pool import Workers
from ..stages.errors import InputError
from ..stages.promotion.announcements import Watcher
from ..stages.promotion.rules import Rules
from ..stages.promotion.verdict import describe_score
from ..stages.store.run import Run
from ..stages.store.steps import Outcome, Rerunnable, Step
from .execution.driver import FLOW_OPTIONS, Driver
from .execution.request import Overrides, read_overrides
from .execution.retries import patiently
from .runners import RunnerName, open_runner
from .server.labels import RESULT, leave_label, leaving_failures
from .ui.events import Announcer
from .ui.logs import logger
from .ui.names import name_flow_run, short_name, step_name
from .ui.outcome import completed

_NOT_STORED = {Outcome.DIFFERS, Outcome.DISCARDED}


def requested_steps(
    run: Run, stage: Rerunnable, round: int | None, rerun: bool, overrides: dict[str, Any] | None
) -> list[Step]:
    """Every shard of the stage. Refuses a request that cannot run."""
    if overrides and not rerun:
        raise InputError("overrides need rerun, because a round's config is fixed otherwise.")
    number = newest_round(run, stage) if round is None else round
    if rerun and number > len(run.state.rounds):
        raise InputError(
            f"round {number} has not begun, so it cannot be rerun: {run.url} has "
            f"{len(run.state.rounds)} rounds. tqcflow train adds more."
        )
    return whole_stage(run, Step(stage, number, 0, rerun, overrides or {}))


@flow(name="tqcflow-stage", **FLOW_OPTIONS)
def stage_flow(
    run: str | Path,
    stage: Rerunnable,
    round: Annotated[int, Field(ge=1)] | None = None,
    shard: int | None = None,
    rerun: bool = True,
    overrides: Overrides = None,
    runner: RunnerName = "local",
) -> list[str]:
    """Run one stage of one round. Returns how each shard ended, such as "reproduced".

    Args:
        run: The run's folder or URL.
        stage: The stage to run.
        round: Its round. By default, the newest.
        shard: Run this shard and nothing else. By default all run, and in the newest round the
            later stages follow if the result has changed.
        rerun: Run it even if it is committed.
        overrides: Texts such as "train.gamma=0.98", over the settings that the stage ran with.
        runner: Where the stage runs.
    """
    name_flow_run(f"{short_name(str(run))}: {stage}")
    with leaving_failures():
        opened = patiently(lambda: Run.existing(run), RunOn())
        settings = read_overrides(overrides)
        steps = requested_steps(opened, stage, round, rerun, settings)
        config = resolve([*flatten(settings)], opened.config().as_json())
        with closing(open_runner(runner, opened, config)) as placed:
            if shard is None:
                with Driver(placed, config.run_on) as driver:
                    outcomes = _run_stage(driver, opened, steps)
            else:
                outcomes = [_run_shard(placed, Step(stage, steps[0].round, shard, rerun, settings))]

    if Outcome.DIFFERS in outcomes:
        logger.info("To go on from it, fork the run at round %d, and rerun there.", steps[0].round)
    names: Any = [outcome.name.lower() for outcome in outcomes]
    if unstored := _NOT_STORED.intersection(outcomes):
        names = Completed(name="Discarded", message=f"It {unstored.pop()}.", data=names)
    elif shard is None:
        names = completed(opened, names)
    return names


def _run_stage(driver: Driver, run: Run, steps: list[Step]) -> list[Outcome]:
    first, stamp = steps[0], run.state.stamp
    name_flow_run(f"{short_name(run.url)}: round {first.round} {first.stage}")
    if first.place == "evaluate":
        driver.probe()
    outcomes = driver.run(steps)
    if first.stage == "evaluate" and (scored := run.state.rounds[first.round - 1].evaluation):
        score = describe_score(scored, Rules.of(run.state.configs[scored.config]).metric)
        logger.info("Round %d has %s.", first.round, score)

    seen = set(outcomes)
    for following in later_steps(run, first):
        if seen & _NOT_STORED:
            break
        seen.update(driver.run(following))
    changed = seen & {Outcome.SUPERSEDED, Outcome.COMMITTED, Outcome.ADDED}
    if first.rerun and (changed or run.state.stamp != stamp):
        driver.reach(Goal(rounds=first.round))
    return outcomes


def _run_shard(runner: Runner, step: Step) -> Outcome:
    name_flow_run(step_name(runner.run.url, step))
    watcher = Watcher(runner.run)
    announcer = Announcer(runner.run)
    announcer.catch_up()
    outcome = runner.execute(step)
    logger.info("%s %s.", str(step).capitalize(), outcome)
    leave_label(RESULT, outcome.name)
    runner.run.log.refresh()
    watcher.report()
    announcer.catch_up(last=True)
    return outcome


@flow(name="tqcflow-check", persist_result=False)
def probe_flow(probe: str) -> None:
    """Try a config in a work pool, for `tqcflow check` and before a new config is stored."""
    with leaving_failures(), closing(Workers()) as workers:
        leave_label(
            RESULT, run_preflight(Preflight.model_validate_json(probe), workers).model_dump_json()
        )
