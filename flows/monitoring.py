"""The flow that compares logs with a run's evidence, and the event that it sends."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed

from ..stages.monitoring.assessment import Assessment, assess
from ..stages.monitoring.page import charts
from .ui.logs import logger
from .ui.names import name_flow_run, run_key, short_name
from .ui.outbox import send
from .ui.summary_page import WIDTH, findings_page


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
    name = f"{short_name(str(run))}: monitor"
    name_flow_run(name)
    result = assess(str(run), logs, round, column or (), time, reward, **flags)
    logger.info("%s %s", result.headline, reason := result.summary()["reason"])
    announce(result)
    page = findings_page(result.headline, result.detail, result.lines, charts(result, WIDTH))
    create_markdown_artifact(page, f"tqcflow-monitor-{run_key(result.run)}", result.headline)
    outcome = "Drifted" if reason else "Unchecked limits" if result.open_limits else "Fits"
    name_flow_run(f"{name}, {outcome.lower()}")
    state: Any = Completed(name=outcome, message=result.headline, data=result.summary())
    return state


def announce(result: Assessment) -> None:
    """Also what an earlier call could not send."""
    payload = {name: result.summary()[name] for name in ("round", "shifted", "reason")}
    send(result.run, None if result.fits else "drifted", payload)
