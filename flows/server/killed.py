"""Marking a run's killed flow runs as crashed. Without a worker, Prefect leaves them running."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.states import Crashed

from ..ui.names import run_key
from .labels import ALIVE, at_once, write
from .pulse import SILENCE, pulsing


@contextmanager
def marking_killed_flows(url: str) -> Iterator[None]:
    """Shows that this flow run lives, and looks at the run's others as it begins and ends."""
    context: Any = FlowRunContext.get()
    with pulsing(context.flow_run.id, ALIVE, lambda: f"{run_key(url)} {_machine()} {os.getpid()}"):
        _mark(context.client, context.flow_run.id, url)
        yield
        _mark(context.client, context.flow_run.id, url)


def _mark(client: Any, ours: Any, url: str) -> None:
    running = FlowRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING"]}}})
    with suppress(Exception):  # the next flow looks again
        found = at_once(client.read_flow_runs, flow_run_filter=running)
        now = max(each.updated for each in found)  # by the server's clock, and no later than now
        for other in found:
            key, *place = str(other.labels.get(ALIVE, "")).split()[:3] or [""]
            if key != run_key(url) or other.id == ours:
                continue
            here = place[0] == _machine()
            if (
                _has_ended(int(place[1]))
                if here
                else (now - other.updated).total_seconds() > 10 * SILENCE
            ):
                crashed = Crashed(message="Its process was killed. A later flow run has gone on.")
                write(client.set_flow_run_state, other.id, crashed, force=True)


def _machine() -> str:
    """Containers may share a host's name, but not its process ids."""
    with suppress(OSError):
        return f"{socket.gethostname()}/{os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
