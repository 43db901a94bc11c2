"""Keeps a deployment's flow runs from overlapping or piling up.

Prefect's concurrency limit would do the first, but a flow that is killed together with its worker
can keep its slot. Here a flow run shows that it is alive by changing a label. Should that check
err, the store still makes two writers safe.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.states import Crashed

from ..server.labels import PULSE, at_once
from ..server.pulse import SILENCE, Silence, pulsing


@contextmanager
def exclusive(this_run: FlowRun) -> Iterator[str | None]:
    """Yields the reason for this flow run to stand back, or None if it is the one to work."""
    if this_run.deployment_id is None:
        yield None
        return
    phase = "waiting"
    with get_client(sync_client=True) as client, pulsing(this_run.id, PULSE, lambda: phase):
        reason = _superseded(client, this_run) or _blocked(client, this_run)
        phase = phase if reason else "working"
        yield reason


def _siblings(client: SyncPrefectClient, this_run: FlowRun, **conditions: Any) -> list[FlowRun]:
    ours = {"deployment_id": {"any_": [this_run.deployment_id]}, "id": {"not_any_": [this_run.id]}}
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(ours | conditions))


def _superseded(client: SyncPrefectClient, this_run: FlowRun) -> str | None:
    """After an outage all the missed runs start at once. Only the newest should work."""
    if not this_run.auto_scheduled:
        return None
    due = {"after_": this_run.expected_start_time, "before_": datetime.now(UTC)}
    for other in _siblings(client, this_run, expected_start_time=due):
        if other.auto_scheduled and not (other.state and other.state.is_cancelled()):
            return f"A later run is already due, at {other.expected_start_time:%Y-%m-%d %H:%M %Z}."
    return None


def _blocked(client: SyncPrefectClient, this_run: FlowRun) -> str | None:
    started = client.read_flow_run(this_run.id).start_time
    for other in _siblings(client, this_run, state={"type": {"any_": ["RUNNING"]}}):
        earlier = not (other.start_time and started) or (other.start_time, other.id) < (
            started,
            this_run.id,
        )
        if earlier and _is_working(client, other):
            return f"The flow run {other.name} ({other.id}) is still working."
    return None


def _is_working(client: SyncPrefectClient, other: FlowRun) -> bool:
    silence = Silence(other.labels.get(PULSE))
    while not silence.is_fatal:
        time.sleep(1)
        with suppress(httpx.HTTPError), silence.asking():
            other = at_once(client.read_flow_run, other.id)
        if not other.state or not other.state.is_running():
            return False
        if silence.hear(pulse := other.labels.get(PULSE)) and str(pulse).startswith("working"):
            return True
    message = f"It gave no sign of life for {SILENCE:g} s, so the next run took over."
    client.set_flow_run_state(other.id, Crashed(message=message), force=True)
    return False
