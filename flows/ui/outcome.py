"""Telling the UI how a run stands: as a flow run ends, or after a command that runs no flow."""

from typing import Any

from prefect.context import FlowRunContext
from prefect.states import Completed

from ...stages.errors import TqcflowError
from ...stages.promotion.standing import Standing
from ...stages.promotion.verdict import verdict
from ...stages.store.run import Run
from ...stages.store.state import State
from ..server.embedded import flush_clients, prefect_server
from .artifacts import refresh_summary
from .events import Announcer
from .logs import logger
from .names import name_flow_run

_WORDS: dict[Standing | None, str] = {
    "fit": "fit to ship",
    "unproven": "unproven",
    "breach": "in breach",
    None: "nothing to ship",
}


def completed(run: Run, result: Any = None) -> Any:
    """The state that a flow returns. Its caller gets `result`."""
    words = verdict(run.state, run.url)
    context = FlowRunContext.get()
    assert context
    assert context.flow_run
    if said := _WORDS.get(words.standing):
        name = context.flow_run.name.partition(" – ")[0]
        if ": " in name:  # or else somebody typed it
            name_flow_run(f"{name} – {said}")
    name = "In breach" if words.standing == "breach" else "Completed"
    return Completed(name=name, message=words.headline, data=result)


def announce_change(run: Run, before: State) -> None:
    """The change is stored already, so this neither holds it up nor fails."""
    try:
        with prefect_server() as wait_for_server:
            wait_for_server()
            Announcer(run, before).catch_up(last=True)
            refresh_summary(run)
            flush_clients()
    except TqcflowError as error:
        logger.warning("that is stored, but only the next flow can send its event: %s", error)
