"""What a training flow is asked to do, checked before Prefect is involved."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...stages.config.durations import parse_duration
from ...stages.config.files import parse_assignments
from ...stages.config.given import Source
from ...stages.config.model import Config, RunOn
from ...stages.engine.opening import open_run
from ...stages.engine.planner import Goal, total_for_more
from ...stages.engine.runner import Runner, preflight
from ...stages.errors import InputError
from ...stages.spaces.definitions import Spaces
from ...stages.store.run import Run
from ..runners import open_runner
from .retries import patiently

# The list comes first, because Prefect's form has no input for a dict without fixed keys.
Overrides = list[str] | dict[str, Any] | None


def read_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, list):
        return parse_assignments(filter(str.strip, overrides), "overrides")
    return overrides or {}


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
            if self.max_time and self.max_time.strip():  # a form's empty field is no limit
                parse_duration(self.max_time)
        except ValueError as error:
            raise InputError(f"--max-time cannot be {self.max_time!r}: {error}.") from None

    def goal(self, run: Run, token: str, began: float) -> Goal:
        """`token` names the flow run, and `began` is a `time.monotonic`."""
        max_time = (self.max_time or "").strip()
        deadline = began + parse_duration(max_time) if max_time else None
        stop_at = run.config().evaluate.stop_at
        if self.steps:
            return Goal(steps=self.steps, deadline=deadline, stop_at=stop_at)
        rounds = total_for_more(run, token, self.more) if self.more else self.rounds
        return Goal(rounds=rounds or run.config().rounds, deadline=deadline, stop_at=stop_at)


@dataclass(frozen=True)
class Prepared:
    runner: Runner
    config: Config
    spaces: dict[str, Spaces]
    began: float


@contextmanager
def prepare(
    source: Source | None,
    address: str | Path | None,
    overrides: Mapping[str, Any] | None,
    runner_name: str,
    in_flow: bool = False,
) -> Iterator[Prepared]:
    """Open the run and try the simulator, writing nothing.

    A flow may run unattended, so it retries faults that may pass. A command reports them at once.
    """
    began = time.monotonic()
    origin = "overrides" if in_flow else "--set"

    def attempt(work: Callable[[], Any], run_on: RunOn) -> Any:
        return patiently(work, run_on) if in_flow else work()

    run, config = attempt(lambda: open_run(source, address, overrides, origin), RunOn())
    with closing(attempt(lambda: open_runner(runner_name, run, config), config.run_on)) as runner:
        # Elsewhere a check costs two more jobs, so a config that the run already has is spared it.
        known = run.state.spaces and run.config().digest() == config.digest()
        if runner.local or not known:
            spaces = attempt(lambda: preflight(runner, config)[0].spaces, config.run_on)
        else:
            spaces = run.state.spaces
        yield Prepared(runner, config, spaces, began)
