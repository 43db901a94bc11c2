"""What every kind of logged data gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from ..spaces.definitions import Spaces
from .columns import parse_columns

CHUNK_VALUES = 2_000_000
Recorder = Literal["tqcflow", "RLlib"] | None


@dataclass(frozen=True)
class Options:
    columns: dict[str, list[str]] = field(default_factory=dict)
    """What `columns.parse_columns` gives, and under "time" the column of `--time`."""
    actions: Literal["env", "normalized"] | None = None
    policy: str | None = None
    decimal_comma: bool = False
    encoding: str = "utf-8"
    reward: str | None = None
    """`module:function` of (obs, action, new_obs), in the place of a column."""
    replace: bool = False
    time_format: str | None = None
    period: float | None = None
    """`env.period`."""
    monitored: Sequence[str] = ()
    """Columns whose missing readings stay NaN. Rewards and `info_*` among them are optional."""

    @classmethod
    def from_flags(
        cls, column: Iterable[str], time: str | None, reward: str | None, **others: Any
    ) -> "Options":
        columns = parse_columns(column, others.get("monitored", ()))
        if time:
            columns["time"] = [time]
        if reward:
            columns["rewards"] = []
        return cls(columns, reward=reward, **others)


class Source(Protocol):
    name: str
    paths: list[Path]
    """The files that it is made of."""
    recorder: Recorder

    def chunks(
        self, spaces: Spaces, policy: str | None, policies: list[str]
    ) -> Iterator[SampleBatch]:
        """The rows of one of the run's policies, or with None all rows, some at a time.

        They have those of `columns.NAMES` that the source has, in float64, and `row` for `fault`.
        A row that is marked in `gap` lacks a reading, and has another row's numbers.
        """
        ...

    def fault(self, row: int, column: str, index: int, problem: str) -> InputError:
        """The error for a value, which is number `index` of one of our columns."""
        ...
