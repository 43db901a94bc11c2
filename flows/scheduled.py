"""The flow that a schedule runs: it adds rounds to a run that exists."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any

from prefect import flow
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.states import Cancelled
from pydantic import Field

from .execution.driver import FLOW_OPTIONS
from .execution.request import Extent, Overrides, prepare, read_overrides
from .runners import RunnerName
from .schedules.overlap import exclusive
from .training import train
from .ui.logs import logger
from .ui.names import name_flow_run, short_name
from .ui.outcome import completed


# It takes no whole config: Prefect's form would fill in every default, over the stored values.
@flow(name="tqcflow-continue", **FLOW_OPTIONS)
def scheduled_flow(
    run: str,
    more: Annotated[int, Field(ge=1)],
    max_time: str | None = None,
    overrides: Overrides = None,
    runner: RunnerName = "local",
) -> Any:
    """Add rounds to a run.

    Args:
        run: The run's folder or URL.
        more: Rounds to add.
        max_time: End within this time of the scheduled start, such as "6h".
        overrides: Texts such as "train.gamma=0.98". They stay in the run's config.
        runner: Where the stages run.
    """
    context: Any = FlowRunContext.get()
    this_run = context.flow_run
    extent = Extent(more=more, max_time=max_time)
    now = datetime.now(UTC)
    due = this_run.expected_start_time or now
    name_flow_run(f"{short_name(run)}: {due:%Y-%m-%d %H:%M} UTC")
    began = time.monotonic() - max(
        (now - _clock_start(context.client, this_run)).total_seconds(), 0
    )
    with exclusive(this_run) as reason:
        if reason:
            logger.info("Skipped. %s", reason)
            return Cancelled(name="Skipped", message=reason)
        with prepare(None, run, read_overrides(overrides), runner, in_flow=True) as prepared:
            train(prepared, extent, began)
            return completed(prepared.runner.run)


def _clock_start(client: Any, this_run: FlowRun) -> datetime:
    """A run that starts late, or is evicted, still ends on time. A retry by hand starts anew."""
    states = sorted(client.read_flow_run_states(this_run.id), key=lambda state: state.timestamp)
    ended = [place for place, state in enumerate(states) if state.is_final()]
    if not ended and this_run.auto_scheduled and this_run.expected_start_time:
        return this_run.expected_start_time
    running = (state.timestamp for state in states[max(ended, default=0) :] if state.is_running())
    return next(running, datetime.now(UTC))
