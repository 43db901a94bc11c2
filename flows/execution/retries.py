"""Trying again after a fault that may pass."""

import logging
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from ...stages.config.model import RunOn
from ...stages.config.resolve import STAGES
from ...stages.errors import TqcflowError

T = TypeVar("T")

logger = logging.getLogger("tqcflow")


def retry_delay(failures: int) -> float:
    """Seconds: 2, 10, 50, and then two minutes."""
    return min(2 * 5 ** (failures - 1), 120)


def patiently(attempt: Callable[[], T], run_on: RunOn) -> T:
    """Give the work before and between stages as many tries as any stage gets."""
    return Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, TqcflowError) and error.may_pass),
        stop=stop_after_attempt(1 + max(run_on.of(stage).retries for stage in STAGES)),
        wait=lambda state: retry_delay(state.attempt_number),
        before_sleep=_say_why,
        reraise=True,
    )(attempt)


def _say_why(state: RetryCallState) -> None:
    logger.warning("trying again: %s", state.outcome and state.outcome.exception())
