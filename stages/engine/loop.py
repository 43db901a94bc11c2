"""Running what the planner asks for, with the next round's rollout beside it where that may be."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from ..store.steps import Step

Steps = list[Step]


def follow(
    next_steps: Callable[[], Steps],
    steps_ahead: Callable[[Steps], Steps],
    execute: Callable[[Steps], Any],
    execute_ahead: Callable[[Steps], Any],
    stop_ahead: Callable[[], None],
) -> None:
    """A rollout that runs ahead has the time of one round's training and evaluation."""
    ahead: Future[Any] | None = None
    with ThreadPoolExecutor(1) as background:
        try:
            while True:
                steps = next_steps()
                if ahead and not (steps and steps[0].place == "evaluate"):
                    ahead.result()
                    ahead = None
                    continue
                if not steps:
                    return
                if following := steps_ahead(steps):
                    ahead = background.submit(copy_context().run, execute_ahead, following)
                execute(steps)
        finally:
            if ahead and not ahead.done():
                stop_ahead()
