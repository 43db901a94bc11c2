"""What a training flow is asked to do, checked before Prefect is involved."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..stages.config.builder import Source
from ..stages.config.model import Config
from ..stages.errors import InputError
from ..stages.planner import Goal, total_for_more
from ..stages.session import Session, open_run
from ..stages.store.run import Run

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)\s*(d|h|m(?:in)?|s)\s*")


def parse_duration(text: str) -> float:
    """Seconds, from the likes of "6h", "90m" and "1h30m"."""
    typed = text.strip().lower()
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in _AMOUNT.findall(typed))
    if not seconds or _AMOUNT.sub("", typed):
        raise InputError(f"--max-time cannot be {text!r}: write a time such as 6h, 90m or 1h30m.")
    return seconds


@dataclass(frozen=True)
class Extent:
    """How far to train."""

    rounds: int | None = None
    steps: int | None = None
    more: int | None = None
    max_time: str | None = None

    def __post_init__(self) -> None:
        counts = {"--rounds": self.rounds, "--steps": self.steps, "--more": self.more}
        given = {flag: count for flag, count in counts.items() if count is not None}
        if len(given) > 1:
            raise InputError(f"give only one of {' and '.join(given)}.")
        for flag, count in given.items():
            if count < 1:
                raise InputError(f"{flag} cannot be {count}: it should be at least 1.")
        if self.max_time is not None:
            parse_duration(self.max_time)

    def goal(self, run: Run, token: str, began: float) -> Goal:
        """`token` names the flow run, and `began` is a `time.monotonic`."""
        deadline = began + parse_duration(self.max_time) if self.max_time else None
        if self.steps:
            return Goal(steps=self.steps, deadline=deadline)
        rounds = total_for_more(run, token, self.more) if self.more else self.rounds
        return Goal(rounds=rounds or run.config().rounds, deadline=deadline)


@dataclass(frozen=True)
class Prepared:
    session: Session
    config: Config
    began: float


_prepared: ContextVar[Prepared | None] = ContextVar("prepared", default=None)


@contextmanager
def prepare(
    source: Source | None, address: str | Path | None, overrides: Mapping[str, Any] | None
) -> Iterator[Prepared]:
    """Open the run and try the simulator, writing nothing.

    The command line does this while Prefect starts, to refuse bad input at once. The flow that it
    then calls inside the block gets the same warm session.
    """
    if outer := _prepared.get():
        yield outer
        return
    began = time.monotonic()
    run, config = open_run(source, address, overrides)
    with Session(run) as session:
        session.preflight(config)
        prepared = Prepared(session, config, began)
        token = _prepared.set(prepared)
        try:
            yield prepared
        finally:
            _prepared.reset(token)
