"""The flow that a work pool runs for a stage. It takes step after step from its parent."""

import contextlib
import json
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextvars import copy_context
from typing import Any
from uuid import UUID

from prefect import flow, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.states import Cancelled
from tenacity import Retrying, stop_after_delay, wait_fixed

from ..stages.config.model import RunOn
from ..stages.config.resolve import Stage
from ..stages.engine.runner import LocalRunner
from ..stages.learner.devices import require_gpus
from ..stages.store.run import Run
from ..stages.store.steps import Step
from .execution.retries import patiently
from .server.labels import ANSWER, REQUEST, at_once, leave_label, leaving_failures
from .server.pulse import Silence
from .server.subscription import ANSWERED, ASKED, Subscription, notify
from .ui.logs import logger

_OUTAGE = 300.0  # seconds that Prefect may be away
_PERSISTENTLY = Retrying(stop=stop_after_delay(_OUTAGE), wait=wait_fixed(5), reraise=True)


@flow(name="tqcflow-job", persist_result=False)
def job_flow(run: str, stage: Stage, parent: str, gpus: int = 0) -> None:
    """Run one stage of a run, round after round, for as long as the parent flow run asks."""
    context: Any = FlowRunContext.get()
    this_run = context.flow_run.id

    def answer(number: int, outcome: str | None) -> None:
        _PERSISTENTLY(leave_label, ANSWER, json.dumps([number, outcome]))
        notify(ANSWERED, this_run)

    with leaving_failures(), _requests(this_run, UUID(parent)) as requests:
        require_gpus(gpus)
        with LocalRunner(patiently(lambda: Run.existing(run), RunOn())) as runner:
            answer(0, None)
            for number, request in iter(requests.get, None):
                step = Step(**request)
                outcome = runner.execute(step)
                logger.info("%s %s.", str(step).capitalize(), outcome)
                answer(number, outcome.name)


@contextlib.contextmanager
def _requests(this_run: UUID, parent: UUID) -> Iterator["queue.SimpleQueue[Any]"]:
    """Each new request's number and step, and None once there will be no more."""
    requests = queue.SimpleQueue()
    notified = threading.Event()
    over = threading.Event()
    subscription = Subscription([ASKED], lambda _: notified.set(), only=str(this_run))
    both = FlowRunFilter.model_validate({"id": {"any_": [this_run, parent]}})

    def watch() -> None:
        taken = 0
        silence = Silence()
        reached = time.monotonic()
        with get_client(sync_client=True) as client:
            while not over.is_set():
                notified.clear()
                try:
                    with silence.asking():
                        found = {
                            x.id: x for x in at_once(client.read_flow_runs, flow_run_filter=both)
                        }
                except Exception:
                    if time.monotonic() - reached > _OUTAGE:
                        os._exit(1)
                    over.wait(1)
                    continue
                reached = time.monotonic()
                ours = found.get(this_run)
                theirs = found.get(parent)
                number, step = json.loads(
                    str(ours.labels.get(REQUEST, "[0,0]") if ours else "[0,0]")
                )
                if number > taken:
                    requests.put((taken := number, step) if step else None)
                    if not step:
                        return
                # Any label, since a write of one can undo another's. A request shows life too.
                silence.hear((number, theirs and theirs.labels))
                running = all(x and x.state and x.state.is_running() for x in (ours, theirs))
                if not running or silence.is_fatal:
                    with contextlib.suppress(Exception):
                        ended = Cancelled(message="The flow that it worked for has stopped.")
                        client.set_flow_run_state(this_run, ended, force=True)
                    os._exit(0)  # also in the middle of a step, which then has no effect
                notified.wait(subscription.poll)

    threading.Thread(target=copy_context().run, args=(watch,), daemon=True).start()
    try:
        yield requests
    finally:
        over.set()
        notified.set()
        subscription.close()
