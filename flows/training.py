"""The flow that trains a run, round by round."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from ..stages.config.builder import TQCConfig
from ..stages.cores import shards_at_once
from ..stages.planner import plan
from ..stages.store.summary import summarize
from .logs import logger
from .progress import Meter
from .request import Extent, prepare
from .tasks import run_steps


@flow(
    name="tqcflow-train",
    task_runner=ThreadPoolTaskRunner(max_workers=shards_at_once()),  # pyright: ignore
    persist_result=False,
)
def training_flow(
    config: TQCConfig | str | Path | None = None,
    run: str | Path | None = None,
    rounds: int | None = None,
    steps: int | None = None,
    more: int | None = None,
    max_time: str | None = None,
    overrides: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Train a run, continuing it if it exists. Returns what `show --json` prints, and "run".

    Args:
        config: The settings, a config file, or an environment id. An existing run needs none.
        run: The run's folder or URL. By default, a new folder under runs/.
        rounds: The total of rounds to reach.
        steps: The total of environment steps to reach.
        more: Rounds to add.
        max_time: Begin no round that is expected to end later than this, such as "6h".
        overrides: Dotted keys and their values, as --set gives them.
    """
    extent = Extent(rounds, steps, more, max_time)
    with prepare(config, run, overrides) as prepared:
        session, opened = prepared.session, prepared.session.run
        opened.configure(prepared.config)
        goal = extent.goal(opened, str(flow_run.id), prepared.began)
        meter = Meter(opened.state, goal)

        def report() -> None:
            if progress := meter.advance(opened.state):
                logger.info("%s", progress, extra={"progress": progress})

        for stage in plan(opened, goal):
            if stage[0].stage == "rollout":
                report()
            run_steps(session, stage)
        report()
        if not goal.reached(opened.state):
            logger.info("Stopped early: another round would not end within %s.", max_time)
        return {"run": opened.url, **summarize(opened.state)}
