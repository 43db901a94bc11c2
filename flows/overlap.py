"""Keeps a deployment's flow runs from overlapping or piling up.

Prefect's concurrency limit would do the first, but a flow that is killed together with its worker
can keep its slot. Here a flow run shows that it is alive by changing a label. Should that check
err, the store still makes two writers safe.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.states import Crashed

from .labels import PULSE

BEAT, SILENCE = 5.0, 30.0  # seconds between pulses, and without one before a run counts as dead


@contextmanager
def exclusive(this_run: FlowRun) -> Iterator[str | None]:
    """Yields the reason for this flow run to stand back, or None if it is the one to work."""
    if this_run.deployment_id is None:
        yield None
        return
    phase, stop = "waiting", threading.Event()
    with get_client(sync_client=True) as client:

        def pulse() -> None:
            for beat in count():
                with suppress(Exception):
                    client.update_flow_run_labels(this_run.id, {PULSE: f"{phase} {beat}"})
                if stop.wait(BEAT):
                    return

        thread = threading.Thread(target=pulse, daemon=True)
        thread.start()
        try:
            reason = _superseded(client, this_run) or _blocked(client, this_run)
            phase = phase if reason else "working"
            yield reason
        finally:
            stop.set()
            thread.join(BEAT)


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
    """Watches for a change rather than comparing clocks, which differ between machines."""
    seen, deadline = other.labels.get(PULSE), time.monotonic() + SILENCE
    while time.monotonic() < deadline:
        time.sleep(1)
        now = client.read_flow_run(other.id)
        if not now.state or not now.state.is_running():
            return False
        if (pulse := now.labels.get(PULSE)) != seen:
            if str(pulse).startswith("working"):
                return True
            seen, deadline = pulse, time.monotonic() + SILENCE
    message = f"It gave no sign of life for {SILENCE:g} s, so the next run took over."
    client.set_flow_run_state(other.id, Crashed(message=message), force=True)
    return False
