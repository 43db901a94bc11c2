"""A flow run shows that it is alive by changing a label. Others watch for that change."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from itertools import count
from uuid import UUID

from prefect import get_client

from .labels import at_once, set_label

SILENCE = float(os.environ.get("TQCFLOW_SILENCE_SECONDS", 30))
"""Without a pulse for so long, a flow run counts as dead."""
BEAT = SILENCE / 6
_AGAIN = 0.25  # seconds until a pulse that failed is sent again
_SLOW = 5.0  # seconds for one request


@contextmanager
def pulsing(flow_run: UUID, label: str, text: Callable[[], str] = str) -> Iterator[None]:
    """The first pulse comes before the block, so that a kill at its very start is noticed too."""
    stop = threading.Event()
    with suppress(Exception), get_client(sync_client=True) as client:
        set_label(client, flow_run, label, f"{text()} 0")

    def pulse() -> None:
        pause = BEAT
        with get_client(sync_client=True) as client:
            for beat in count(1):
                if stop.wait(pause):
                    return
                pause = _AGAIN  # a busy server on SQLite refuses many writes
                with suppress(Exception):
                    at_once(client.update_flow_run_labels, flow_run, {label: f"{text()} {beat}"})
                    pause = BEAT

    thread = threading.Thread(target=copy_context().run, args=(pulse,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(BEAT)


class Silence:
    """How long a pulse has stood still. An outage resets it, since nobody can pulse then."""

    def __init__(self, pulse: object = None) -> None:
        self._pulse = pulse
        self._since = time.monotonic()

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Around each request that reads the pulse."""
        began, answered = time.monotonic(), False
        try:
            yield
            answered = True
        finally:
            if not answered or time.monotonic() - began > _SLOW:
                self._since = time.monotonic()

    def hear(self, pulse: object) -> bool:
        """Whether it has changed."""
        if changed := pulse != self._pulse:
            self._pulse = pulse
            self._since = time.monotonic()
        return changed

    @property
    def is_fatal(self) -> bool:
        return time.monotonic() - self._since > SILENCE
