"""What a training flow is asked to do, checked before Prefect is involved."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..stages.config.builder import Source
from ..stages.config.durations import parse_duration
from ..stages.config.model import Config
from ..stages.errors import InputError
from ..stages.opening import open_run
from ..stages.planner import Goal, total_for_more
from ..stages.runner import Runner, preflight
from ..stages.store.run import Run
from .runners import open_runner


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
        try:
            if self.max_time is not None:
                parse_duration(self.max_time)
        except ValueError as error:
            raise InputError(f"--max-time cannot be {self.max_time!r}: {error}.") from None

    def goal(self, run: Run, token: str, began: float) -> Goal:
        """`token` names the flow run, and `began` is a `time.monotonic`."""
        deadline = began + parse_duration(self.max_time) if self.max_time else None
        if self.steps:
            return Goal(steps=self.steps, deadline=deadline)
        rounds = total_for_more(run, token, self.more) if self.more else self.rounds
        return Goal(rounds=rounds or run.config().rounds, deadline=deadline)


@dataclass(frozen=True)
class Prepared:
    runner: Runner
    config: Config
    began: float


_prepared: ContextVar[Prepared | None] = ContextVar("prepared", default=None)


@contextmanager
def prepare(
    source: Source | None,
    address: str | Path | None,
    overrides: Mapping[str, Any] | None,
    runner_name: str,
) -> Iterator[Prepared]:
    """Open the run and try the simulator, writing nothing.

    The command line does this while Prefect starts, to refuse bad input at once. The flow that it
    then calls inside the block gets the same warm runner.
    """
    if outer := _prepared.get():
        yield outer
        return
    began = time.monotonic()
    run, config = open_run(source, address, overrides)
    with closing(open_runner(runner_name, run, config)) as runner:
        # Elsewhere a try costs two more jobs, so a config that the run already has is spared it.
        if runner.warm or not run.state.current or run.config().digest() != config.digest():
            preflight(runner, config)
        prepared = Prepared(runner, config, began)
        token = _prepared.set(prepared)
        try:
            yield prepared
        finally:
            _prepared.reset(token)
