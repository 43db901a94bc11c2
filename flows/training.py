"""The flow that trains a run, round by round."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.runtime import flow_run

from ..stages.config.builder import TQCConfig
from ..stages.store.summary import summarize
from .driver import FLOW_OPTIONS, Driver
from .request import Extent, Prepared, prepare
from .runners import RunnerName
from .ui.logs import logger
from .ui.names import name_flow_run, short_name


@flow(name="tqcflow-train", **FLOW_OPTIONS)
def training_flow(
    config: TQCConfig | str | Path | None = None,
    run: str | Path | None = None,
    rounds: int | None = None,
    steps: int | None = None,
    more: int | None = None,
    max_time: str | None = None,
    overrides: dict[str, Any] | None = None,
    runner: RunnerName = "local",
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
        runner: Where the stages run.
    """
    extent = Extent(rounds, steps, more, max_time)
    with prepare(config, run, overrides, runner) as prepared:
        opened = prepared.runner.run
        name_flow_run(f"{short_name(opened.url)}: train")
        train(prepared, extent, prepared.began)
        return {"run": opened.url, **summarize(opened.state)}


def train(prepared: Prepared, extent: Extent, began: float) -> None:
    """Inside a flow. `extent.max_time` counts from `began`, a `time.monotonic`."""
    run = prepared.runner.run
    run.configure(prepared.config)
    goal = extent.goal(run, str(flow_run.id), began)
    if goal.reached(run.state):
        logger.info("The run already has %d rounds. --more adds some.", run.state.last_trained)
    Driver(prepared.runner, prepared.config.run_on).reach(goal)
    if not goal.reached(run.state):
        logger.info("Stopped early: another round would not end within %s.", extent.max_time)
