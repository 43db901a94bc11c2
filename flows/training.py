"""The flow that trains a run, round by round."""

from pathlib import Path
from typing import Any

from prefect import Flow, flow
from prefect.runtime import flow_run

from ..stages.api import TQCConfig
from ..stages.engine.planner import require_collecting
from ..stages.engine.warm_start import begin
from ..stages.report.summary import summarize
from .execution.driver import FLOW_OPTIONS, Driver
from .execution.request import Extent, Overrides, Prepared, prepare, read_overrides
from .execution.retries import patiently
from .runners import RunnerName
from .server.killed import marking_killed_flows
from .ui.logs import logger
from .ui.names import name_flow_run, short_name
from .ui.outcome import completed


@flow(name="tqcflow-train", **FLOW_OPTIONS)
def training_flow(
    config: TQCConfig | str | Path | None = None,
    run: str | Path | None = None,
    rounds: int | None = None,
    steps: int | None = None,
    more: int | None = None,
    max_time: str | None = None,
    overrides: Overrides = None,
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
        overrides: Texts such as "train.gamma=0.98", or a dict of such keys and values.
        runner: Where the stages run.
    """
    extent = Extent(rounds, steps, more, max_time)
    with prepare(config, run, read_overrides(overrides), runner, in_flow=True) as prepared:
        opened = prepared.runner.run
        name_flow_run(f"{short_name(opened.url)}: train")
        train(prepared, extent, prepared.began)
        return completed(opened, {"run": opened.url, **summarize(opened.state)})


def prepared_flow(prepared: Prepared) -> Flow[..., None]:
    """The training flow for a command that prepared the run while Prefect was starting."""

    @flow(name=training_flow.name, **FLOW_OPTIONS)
    def train_prepared(run: str, extent: Extent, overrides: list[str], runner: str) -> None:
        """Train a run from the command line. The parameters record what was typed."""
        name_flow_run(f"{short_name(run)}: train")
        train(prepared, extent, prepared.began)
        return completed(prepared.runner.run)

    return train_prepared


def train(prepared: Prepared, extent: Extent, began: float) -> None:
    """Inside a flow. `extent.max_time` counts from `began`, a `time.monotonic`."""
    run, run_on = prepared.runner.run, prepared.config.run_on
    if extent.steps:
        require_collecting(prepared.config, "--steps")
    patiently(lambda: begin(run, prepared.config, prepared.spaces), run_on)
    goal = patiently(lambda: extent.goal(run, str(flow_run.id), began), run_on)
    if goal.reached(run.state) and not goal.good_enough(run.state):
        logger.info("The run already has %d rounds. --more adds some.", run.state.last_trained)
    with marking_killed_flows(run.url), Driver(prepared.runner, run_on) as driver:
        driver.reach(goal)
    if goal.good_enough(run.state):
        logger.info("Stopped: the promoted round has reached evaluate.stop_at (%g).", goal.stop_at)
    elif not goal.reached(run.state):
        logger.info("Stopped early: another round would not end within %s.", extent.max_time)
