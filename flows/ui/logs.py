"""Sends what tqcflow logs to the Prefect run that it happens in."""

import logging

from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging.handlers import APILogHandler

logger = logging.getLogger("tqcflow")

_handler = APILogHandler()
_handler.addFilter(lambda record: bool(TaskRunContext.get() or FlowRunContext.get()))
logger.addHandler(_handler)
logger.setLevel(logger.level or logging.INFO)
