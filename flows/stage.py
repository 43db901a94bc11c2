"""The flows that run or rerun a single stage."""

from contextlib import closing
from pathlib import Path
from typing import Any

from prefect import flow

from ..stages.config.resolve import resolve
from ..stages.config.settings import flatten
from ..stages.envs.workers import Workers
from ..stages.errors import InputError
from ..stages.planner import Goal, newest_round, whole_stage
from ..stages.probes import Probe, run_probe
from ..stages.store.entries import Stage
from ..stages.store.run import Run
from ..stages.store.steps import Outcome, Step
from .driver import FLOW_OPTIONS, Driver
from .labels import leave_result
from .runners import RunnerName, open_runner
from .ui.logs import logger
from .ui.names import name_flow_run, short_name, step_name


def requested_steps(
    run: Run, stage: Stage, round: int | None, rerun: bool, overrides: dict[str, Any] | None
) -> list[Step]:
    """Every shard of the stage. Refuses a request that cannot run."""
    if overrides and not rerun:
        raise InputError("overrides need rerun, because a round's config is fixed otherwise.")
    number = newest_round(run, stage) if round is None else round
    return whole_stage(run, Step(stage, number, 0, rerun, overrides or {}))


@flow(name="tqcflow-stage", **FLOW_OPTIONS)
def stage_flow(
    run: str | Path,
    stage: Stage,
    round: int | None = None,
    shard: int | None = None,
    rerun: bool = True,
    overrides: dict[str, Any] | None = None,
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
        overrides: Dotted keys and their values, over that round's config.
        runner: Where the stage runs.
    """
    opened = Run.existing(run)
    steps = requested_steps(opened, stage, round, rerun, overrides)
    number = steps[0].round
    config = resolve([*flatten(overrides or {})], opened.config().as_json())
    with closing(open_runner(runner, opened, config)) as placed:
        if shard is not None:
            # A work pool's child: its parent has the task, the retries and the time limit.
            step = Step(stage, number, shard, rerun, overrides or {})
            name_flow_run(step_name(opened.url, step))
            outcomes = [placed.execute(step)]
            logger.info("%s %s.", str(step).capitalize(), outcomes[0])
            leave_result(outcomes[0].name)
        else:
            name_flow_run(f"{short_name(opened.url)}: round {number} {stage}")
            driver = Driver(placed, config.run_on)
            outcomes = driver.run(steps)
            changed = Outcome.SUPERSEDED in outcomes or Outcome.COMMITTED in outcomes
            if changed and rerun:
                driver.reach(Goal(rounds=number))
    if Outcome.DIFFERS in outcomes:
        logger.info("To go on from it, fork the run at round %d, and rerun there.", number)
    return [outcome.name.lower() for outcome in outcomes]


@flow(name="tqcflow-check", persist_result=False)
def probe_flow(probe: str) -> None:
    """Try a config in a work pool, for `tqcflow check` and before a new config is stored."""
    with closing(Workers()) as workers:
        leave_result(run_probe(Probe.model_validate_json(probe), workers).model_dump_json())
