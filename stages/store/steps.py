"""What a stage is asked to do, and how that can end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ..config.resolve import Stage

END_OF_STEP = "tqcflow: the step has ended"
"""The last line that a warm container logs for each step."""


@dataclass(frozen=True)
class Step:
    stage: Stage
    round: int
    shard: int = 0
    rerun: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        shard = "" if self.stage == "train" else f", shard {self.shard}"
        return f"round {self.round} {self.stage}{shard}"


class Outcome(StrEnum):
    COMMITTED = "is committed"
    ALREADY_DONE = "was already done, so that result stands"
    DISCARDED = "was discarded, because its inputs were superseded meanwhile"
    REPRODUCED = "reproduced the stored result"
    RESTORED = "reproduced the stored result, and restored its missing or damaged files"
    SUPERSEDED = "gave another result, which supersedes the stored one"
    DIFFERS = "gave another result, which is not stored, because later rounds build on the old one"
