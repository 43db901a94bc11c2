"""The flow that compares logs with a run's evidence, and the event that it sends."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow, get_client
from prefect.artifacts import create_markdown_artifact
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from ..stages.monitoring.assessment import Assessment, assess
from ..stages.monitoring.page import charts
from .ui.events import event
from .ui.logs import logger
from .ui.names import run_key
from .ui.summary_page import WIDTH, monitor_page


@flow(name="tqcflow-monitor", persist_result=False)
def monitor_flow(
    run: str | Path,
    logs: list[str],
    round: int | None = None,
    column: list[str] | None = None,
    time: str | None = None,
    time_format: str | None = None,
    reward: str | None = None,
    actions: Literal["env", "normalized"] | None = None,
    policy: str | None = None,
    decimal_comma: bool = False,
    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8",
) -> dict[str, Any]:
    """Send `tqcflow.drifted` unless the logs look like what the policy was confirmed on.

    The arguments are those of `tqcflow monitor`, and the result is what its `--json` prints.
    """
    flags = {"actions": actions, "policy": policy, "time_format": time_format}
    flags |= {"decimal_comma": decimal_comma, "encoding": encoding}
    result = assess(str(run), logs, round, column or (), time, reward, **flags)
    logger.info("%s %s", result.headline, reason := result.summary()["reason"])
    if reason:
        _announce(result)
    page = monitor_page(result.headline, result.detail, result.lines, charts(result, WIDTH))
    create_markdown_artifact(page, f"tqcflow-monitor-{run_key(result.run)}", result.headline)
    return result.summary()


def announce_if_there_is_a_server(result: Assessment) -> None:
    try:
        if get_current_settings().api.url:
            _announce(result)
    except Exception as error:
        logger.warning("tqcflow.drifted could not be sent: %s", error)


def _announce(result: Assessment) -> None:
    context: Any = FlowRunContext.get()
    payload = {name: result.summary()[name] for name in ("round", "shifted", "reason")}
    drifted = event(result.run, "drifted", payload, context and context.flow_run.id)
    with get_client(sync_client=True) as client:
        client.request("POST", "/events", json=[drifted])
