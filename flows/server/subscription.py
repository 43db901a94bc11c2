"""Prefect's events say when a flow run is worth reading, which spares polling."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any
from uuid import UUID

from prefect.events import emit_event
from prefect.events.clients import get_events_subscriber
from prefect.events.filters import EventFilter

ASKED, ANSWERED = "tqcflow.job.asked", "tqcflow.job.answered"
_PREFIX = "prefect.flow-run."
_POLL_WITH, _POLL_WITHOUT = 10.0, 3.0  # seconds


def notify(event: str, flow_run: UUID) -> None:
    emit_event(event, {"prefect.resource.id": f"{_PREFIX}{flow_run}"})


class Subscription:
    """Calls `heard` with the id of each flow run that has one of the events.

    An event can be lost, so its user also reads what it waits for every `poll` seconds.
    """

    def __init__(self, events: Sequence[str], heard: Callable[[str], Any], only: str = "") -> None:
        wanted = {"event": {"name": list(events)}, "resource": {"id_prefix": [_PREFIX + only]}}
        self._filter = EventFilter.model_validate(wanted)
        self._heard = heard
        self.poll = _POLL_WITHOUT
        self._closed = threading.Event()
        run = copy_context().run  # which has Prefect's settings
        threading.Thread(target=run, args=(asyncio.run, self._until_closed()), daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    async def _until_closed(self) -> None:
        listening = asyncio.create_task(self._listen())
        while not self._closed.is_set():
            await asyncio.sleep(0.2)
        listening.cancel()

    async def _listen(self) -> None:
        while True:
            with contextlib.suppress(Exception):
                async with get_events_subscriber(self._filter) as events:
                    self.poll = _POLL_WITH
                    async for event in events:
                        self._heard(event.resource.id.removeprefix(_PREFIX))
            self.poll = _POLL_WITHOUT
            await asyncio.sleep(_POLL_WITH)
