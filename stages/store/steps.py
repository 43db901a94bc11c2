"""What a stage is asked to do, and how that can end."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from ..config.resolve import Stage

END_OF_STEP = "tqcflow: the step has ended"
"""The last line that a warm container logs for each step."""


Rerunnable = Literal["rollout", "train", "evaluate", "confirm"]
StepKind = Literal[Rerunnable, "review", "probe"]
"""A review scores a round again under today's rules. A probe looks for a change of the code."""


@dataclass(frozen=True)
class Step:
    stage: StepKind
    round: int
    shard: int = 0
    rerun: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def place(self) -> Stage:
        """The section of `run_on` that says where it runs."""
        return self.stage if self.stage in ("rollout", "train") else "evaluate"

    def __str__(self) -> str:
        shard = "" if self.stage in ("train", "probe") else f", shard {self.shard}"
        return f"round {self.round} {self.stage}{shard}"


class Outcome(StrEnum):
    COMMITTED = "is committed"
    ALREADY_DONE = "was already done, so that result stands"
    DISCARDED = "was discarded, because its inputs were superseded meanwhile"
    REPRODUCED = "reproduced the stored result"
    RESTORED = "reproduced the stored result, and restored its missing or damaged files"
    SUPERSEDED = "gave another result, which supersedes the stored one"
    ADDED = "gave other episodes, which are kept as evidence beside the stored ones"
    UNCHANGED = "found the simulator and the baseline as they were"
    DIFFERS = "gave another result, which is not stored, because later rounds build on the old one"


class Stopwatch:
    """The timings that go into a step's manifest."""

    def __init__(self) -> None:
        self._start = self._last = time.perf_counter()
        self._laps: dict[str, float] = {}

    def lap(self, name: str) -> None:
        """Book the time since the last lap under this name."""
        now = time.perf_counter()
        self._laps[name] = self._laps.get(name, 0.0) + now - self._last
        self._last = now

    def seconds(self) -> dict[str, float]:
        laps = {**self._laps, "total": time.perf_counter() - self._start}
        return {name: round(seconds, 4) for name, seconds in laps.items()}
