"""Labels on a flow run: small messages to other flow runs, which need no result storage."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect.context import FlowRunContext

from ..stages.errors import error_to_data

RESULT = "tqcflow.result"
FAILURE = "tqcflow.failure"
PULSE = "tqcflow.pulse"
# Between a flow and its jobs in work pools. They take turns to write a job's labels.
REQUEST = "tqcflow.request"
ANSWER = "tqcflow.answer"
JOBS_PULSE = "tqcflow.jobs_pulse"


def leave_label(name: str, text: str) -> None:
    context: Any = FlowRunContext.get()
    context.client.update_flow_run_labels(context.flow_run.id, {name: text})


@contextmanager
def leaving_failures() -> Iterator[None]:
    """Leave the block's error as data, so that the flow that waits for this one can raise it."""
    try:
        yield
    except Exception as error:
        leave_label(FAILURE, json.dumps(error_to_data(error)))
        raise
