"""One flow run in a work pool, seen from the flow that it works for. `flows/job.py` is its side."""

import contextlib
import dataclasses
import json
import re
import threading
import time
from typing import Any

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from ...stages.errors import RunnerError, error_from_data
from ...stages.store.steps import Outcome, Step
from ..server.labels import ANSWER, FAILURE, REQUEST, RESULT, at_once, set_label
from ..server.subscription import ASKED, Subscription, notify
from ..ui.logs import logger
from .warm import PATIENCE, Check

_NO_ROOM = re.compile(r"unschedulable|insufficient", re.IGNORECASE)  # as Kubernetes says it


class PoolJob:
    def __init__(
        self,
        client: SyncPrefectClient,
        subscription: Subscription,
        flow_run: FlowRun,
        stage: str,
        pool: str,
        needs: str,
    ) -> None:
        self._client = client
        self._subscription = subscription
        self._found = flow_run
        self._needs = needs
        self.stage, self.slots, self.crowded, self.competitors = stage, pool, False, 0
        self.notified = threading.Event()
        self.was_kept_waiting = False
        self.dismissed = False
        self._created = self._read_at = time.monotonic()
        self._asked, self._sent = 0, True
        self._request = ""

    def is_ready(self) -> bool:
        self._look()
        if (state := self._found.state) and (state.is_final() or state.is_cancelling()):
            raise RunnerError(self._ending()) if self._asked else self._failure()
        return self._answer()[0] == self._asked

    def awaited(self) -> str:
        state = self._found.state
        if state is None or state.is_scheduled():
            return f"a worker of pool {self.slots} with a free slot"
        said = f": {state.message}" if state.message else ""
        return (
            f"its job in pool {self.slots} to start ({state.name}{said}). On a cluster, that "
            f"needs a node with room, {self._needs}"
        )

    def execute(self, step: Step, check: Check) -> Outcome:
        self._ask(dataclasses.asdict(step))
        while (answer := self._answer())[0] != self._asked:
            self._wait(check)
        return Outcome[answer[1]]

    def result(self, check: Check) -> Any:
        """Of a flow that takes no requests."""
        say_at = time.monotonic() + PATIENCE / 2
        while RESULT not in self._found.labels:
            self._wait(check)
            started = self._found.state and self._found.state.is_running()
            if time.monotonic() > say_at and not started:
                logger.warning("the %s is waiting for %s.", self._found.name, self.awaited())
                say_at += 10 * PATIENCE
        return self._found.labels[RESULT]

    def end(self) -> None:
        if self.dismissed:
            return
        self.dismissed = True
        with contextlib.suppress(Exception):
            self._found = self._client.read_flow_run(self._found.id)
            state = self._found.state
            if not state or state.is_final() or {RESULT, FAILURE} & self._found.labels.keys():
                return
            if self._answer()[0] == self._asked:
                self._ask(None)
            else:
                ending = Cancelled() if state.is_scheduled() else Cancelling()
                self._client.set_flow_run_state(self._found.id, ending)
                notify(ASKED, self._found.id)

    def await_end(self, deadline: float) -> None:
        with contextlib.suppress(Exception):
            while (
                time.monotonic() < deadline and self._found.state and self._found.state.is_running()
            ):
                self.notified.wait(0.2)
                self._look()

    def _answer(self) -> list[Any]:
        """The number of the last request that it has answered, and how. 0 is its start."""
        return json.loads(str(self._found.labels.get(ANSWER, "[-1]")))

    def _ask(self, step: dict[str, Any] | None) -> None:
        self._asked += 1
        self._request = json.dumps([self._asked, step])
        self._sent = False
        self._send()

    def _send(self) -> None:
        with contextlib.suppress(httpx.HTTPError):
            set_label(self._client, self._found.id, REQUEST, self._request)
            self._sent = True
            notify(ASKED, self._found.id)

    def _wait(self, check: Check) -> None:
        state = self._found.state
        if FAILURE in self._found.labels or (state and state.is_final()):
            raise self._failure()
        check()
        self.notified.wait(0.2)
        self._look()

    def _look(self) -> None:
        """Read the flow run, if it has notified or that is due. Prefect being busy ends no job."""
        now = time.monotonic()
        if not self.notified.is_set() and now < self._read_at + self._subscription.poll:
            return
        self.notified.clear()
        self._read_at = now
        if not self._sent:
            self._send()
        try:
            self._found = at_once(self._client.read_flow_run, self._found.id)
        except ObjectNotFound:
            raise RunnerError(f"{self._found.name} was deleted.") from None
        except httpx.HTTPError:
            self._created = now  # no worker can take it meanwhile
            self._read_at -= max(self._subscription.poll - 1, 0)
            return
        # One that a worker has taken may still be pulling its image, and needs no other's slot.
        state = self._found.state
        late = bool(state and state.is_scheduled()) and now - self._created > 0.75 * PATIENCE
        self.was_kept_waiting |= late
        self.crowded |= late or bool(state and _NO_ROOM.search(f"{state.name} {state.message}"))

    def _failure(self) -> Exception:
        if FAILURE in self._found.labels:
            return error_from_data(json.loads(str(self._found.labels[FAILURE])))
        return RunnerError(self._ending())

    def _ending(self) -> str:
        state: Any = self._found.state
        return (
            f"{self._found.name} ended as {state.name} in work pool {self.slots}: {state.message}"
        )
