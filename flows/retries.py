"""Trying again after a fault that may pass."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from ..stages.config.model import RunOn
from ..stages.config.resolve import STAGES
from ..stages.errors import TqcflowError

T = TypeVar("T")

logger = logging.getLogger("tqcflow")


def retry_delay(failures: int) -> float:
    """Seconds: 2, 10, 50, and then two minutes."""
    return min(2 * 5 ** (failures - 1), 120)


def patiently(attempt: Callable[[], T], run_on: RunOn) -> T:
    """Give the work before and between stages as many tries as any stage gets."""
    for failures in range(1, max(run_on.of(stage).retries for stage in STAGES) + 1):
        try:
            return attempt()
        except TqcflowError as error:
            if not error.may_pass:
                raise
            logger.warning("trying again: %s", error)
            time.sleep(retry_delay(failures))
    return attempt()
