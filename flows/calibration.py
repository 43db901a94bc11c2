"""The flow that fits the simulator to a log, and the events that it sends."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed

from ..stages.calibration.calibrating import calibrate, source_config
from ..stages.calibration.cases_file import refuse_other_file
from ..stages.calibration.page import charts, save
from ..stages.config.files import is_config_file
from ..stages.errors import TqcflowError
from ..stages.store.files import open_store
from .ui.logs import logger
from .ui.names import name_flow_run, run_key, short_name
from .ui.outbox import send
from .ui.summary_page import WIDTH, findings_page


@flow(name="tqcflow-calibrate", persist_result=False)
def calibrate_flow(
    source: str | Path,
    logs: list[str],
    out: str | Path = "cases.csv",
    column: list[str] | None = None,
    time: str | None = None,
    time_format: str | None = None,
    actions: Literal["env", "normalized"] | None = None,
    decimal_comma: bool = False,
    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8",
) -> dict[str, Any]:
    """Fit the simulator to logs, write the cases, and send `tqcflow.calibrated`.

    If it cannot, the cases stay as they are, it sends `tqcflow.calibration_failed`, and it fails.
    The arguments are those of `tqcflow calibrate`, and the result is what its `--json` prints.
    """
    url = str(Path(source).absolute()) if is_config_file(source) else open_store(source).url
    name_flow_run(f"{short_name(url)}: calibrate")
    flags = {"actions": actions, "time_format": time_format}
    flags |= {"decimal_comma": decimal_comma, "encoding": encoding}
    try:
        refuse_other_file(Path(out), source_config(str(source)).env.randomize)
        result = calibrate(str(source), logs, column or (), time, False, **flags)
        save(result, Path(out))
        page = findings_page(result.headline, "", result.lines, charts(result, WIDTH))
        create_markdown_artifact(page, f"tqcflow-calibrate-{run_key(url)}", result.headline)
        summary = result.summary()
        if not result.follows:
            raise TqcflowError(summary["reason"])
    except Exception as error:
        send(url, "calibration_failed", {"reason": str(error)})
        raise
    logger.info("%s", summary["reason"])
    send(url, "calibrated", {name: summary[name] for name in ("arguments", "coverage", "reason")})
    state: Any = Completed(message=result.headline, data=summary)
    return state
