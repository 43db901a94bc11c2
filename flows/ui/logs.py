"""Sends what tqcflow logs to the Prefect run that it happens in."""

import logging

from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging.handlers import APILogHandler

logger = logging.getLogger("tqcflow")

_handler = APILogHandler()
_handler.addFilter(lambda record: bool(TaskRunContext.get() or FlowRunContext.get()))
logger.addHandler(_handler)
logger.setLevel(logger.level or logging.INFO)


def _a_stop_is_no_crash(record: logging.LogRecord) -> bool:
    """A cancel reaches a task as a signal, which Prefect's engine logs as a crash."""
    if str(record.msg).startswith("Crash detected! Execution was aborted by"):
        record.msg = "Stopped on request. What is committed is kept."
        record.levelno, record.levelname = logging.INFO, "INFO"
    return True


logging.getLogger("prefect.task_runs").addFilter(_a_stop_is_no_crash)
