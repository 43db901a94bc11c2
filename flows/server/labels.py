"""Labels on a flow run: small messages to other flow runs, which need no result storage."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from ...stages.errors import error_to_data

T = TypeVar("T")
RESULT = "tqcflow.result"
FAILURE = "tqcflow.failure"
PULSE = "tqcflow.pulse"
ALIVE = "tqcflow.alive"
# Between a flow and its jobs in work pools. They take turns to write a job's labels.
REQUEST = "tqcflow.request"
ANSWER = "tqcflow.answer"
JOBS_PULSE = "tqcflow.jobs_pulse"

_QUICKLY = Retrying(
    retry=retry_if_exception(
        lambda error: isinstance(error, httpx.HTTPStatusError) and error.response.status_code == 503
    ),
    stop=stop_after_attempt(8),
    wait=wait_exponential(0.01),
    reraise=True,
)


def set_label(client: SyncPrefectClient, flow_run: UUID, name: str, text: str) -> None:
    write(client.update_flow_run_labels, flow_run, {name: text})


def write(request: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """A server on SQLite answers 503 while it writes anything else, such as a task's start.

    That lasts milliseconds, but Prefect's client would wait two seconds before it tried again.
    """
    try:
        return _QUICKLY(at_once, request, *arguments, **options)
    except httpx.HTTPError:
        return request(*arguments, **options)


def at_once(request: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Without the client's retries, which hide an outage, and then lag behind its end."""
    return _no_retries().copy().run(request, *arguments, **options)


@cache  # making Prefect's settings takes longer than a request
def _no_retries() -> Context:
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
        return copy_context()


def leave_label(name: str, text: str) -> None:
    context: Any = FlowRunContext.get()
    set_label(context.client, context.flow_run.id, name, text)


@contextmanager
def leaving_failures() -> Iterator[None]:
    """Leave the block's error as data, so that the flow that waits for this one can raise it."""
    try:
        yield
    except Exception as error:
        leave_label(FAILURE, json.dumps(error_to_data(error)))
        raise
