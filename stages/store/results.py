"""What scored episodes gave, and what was found from them, as the log's entries hold it."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from ..config.corners import is_corner
from .estimates import describe_returns

T = TypeVar("T")


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, ser_json_inf_nan="constants", serialize_by_alias=True, validate_by_name=True
    )


def stored_as(name: str) -> Any:
    """For a field that has another name in the log than in the code."""
    return Field(validation_alias=name, serialization_alias=name)


Significance = Annotated[float, stored_as("risk")]


Range = tuple[list[float], list[float]]


class FailedEpisode(Record):
    id: str
    seed: int
    cause: str


class Profile(Record):
    """One agent's episode in a few numbers, which `monitor` compares logs with."""

    episode: int
    policy: str
    length: int
    reward: float
    out_of_range: float
    """The share of its steps."""
    means: list[float]
    """Of each value of the observation, images aside, and then of the action."""
    deviations: list[float]


class Signals(Record):
    """An episode's mean, lowest, highest and last value of each info and observed signal."""

    episode: int
    values: dict[str, tuple[float, float, float, float]]


class Played(Record):
    """Episodes that were played to be scored. Those that failed are not in the lists."""

    returns: list[float]
    lengths: list[int]
    successes: list[bool | None]
    policies: dict[str, list[float]]
    infos: dict[str, list[float]] = {}
    """Each episode's `action_change` and `saturation`, and the `info_KEY` that have a limit."""
    first: int = 0
    """The number of the first episode. The others follow without a gap."""
    failed_episodes: list[FailedEpisode] = []
    intervals: dict[str, tuple[float, float]] = {}
    """95% bootstrap intervals, by metric. A shard's part has none."""
    profiles: list[Profile] = Field([], exclude_if=lambda profiles: not profiles)
    """Of a confirmation's first episodes."""
    signals: list[Signals] = Field([], exclude_if=lambda signals: not signals)
    """Of a confirmation's first episodes, until it ends and they become its `Study`."""
    digests: list[str] = Field([], exclude_if=lambda digests: not digests)
    """Of each episode, in a run with rules. Copies of one episode have the same."""
    drawn: dict[str, list[float]] = Field({}, exclude_if=lambda drawn: not drawn)
    """In a confirmation, what each episode had for the arguments of `env.randomize`."""
    ranges: dict[str, Range] = Field({}, exclude_if=lambda ranges: not ranges)
    """In a confirmation, by policy: the lowest and highest value of each observed number."""

    @property
    def mean(self) -> float:
        return sum(self.returns) / len(self.returns)

    @property
    def count(self) -> int:
        """With those that failed."""
        return len(self.returns) + len(self.failed_episodes)

    def numbers(self) -> list[int]:
        """Of the episodes in the lists."""
        failed = {_number(each) for each in self.failed_episodes}
        return [n for n in range(self.first, self.first + self.count) if n not in failed]

    def metrics(self) -> dict[str, Any]:
        """Every metric. `success_rate` is None if the simulator never reports on success."""
        reported = any(flag is not None for flag in self.successes)
        return {
            **describe_returns(self.returns),
            "length": fmean(self.lengths),
            "success_rate": fmean(map(bool, self.successes)) if reported else None,
            **{name: fmean(values) for name, values in self.infos.items()},
        }

    def part(self, numbers: range) -> Self:
        """Only the episodes with these numbers."""
        kept = [place for place, number in enumerate(self.numbers()) if number in numbers]
        filled = (name for name in _LISTS if getattr(self, name))
        lists = {name: [getattr(self, name)[i] for i in kept] for name in filled}
        tables = {
            field: {
                name: [values[i] for i in kept] for name, values in getattr(self, field).items()
            }
            for field in _TABLES
        }
        failed = [each for each in self.failed_episodes if _number(each) in numbers]
        others = {"first": numbers.start, "failed_episodes": failed, "intervals": {}}
        for name in "profiles", "signals":
            others[name] = [each for each in getattr(self, name) if each.episode in numbers]

        return self.model_copy(update=lists | tables | others)

    def followed_by(self, others: Sequence["Played"]) -> Self:
        shares = [self, *others]
        lists = {
            name: [x for share in shares for x in getattr(share, name)]
            for name in (*_LISTS, "failed_episodes", "profiles", "signals")
        }
        tables = {name: chained([getattr(share, name) for share in shares]) for name in _TABLES}
        ranges = widest([share.ranges for share in shares])
        return self.model_copy(update=lists | tables | {"ranges": ranges})


_LISTS = ("returns", "lengths", "successes", "digests")
_TABLES = ("policies", "infos", "drawn")


def widest(tables: Sequence[Mapping[str, Range]]) -> dict[str, Range]:
    found: dict[str, Range] = {}
    for table in tables:
        for name, (low, high) in table.items():
            known = found.get(name, (low, high))
            found[name] = [*map(min, low, known[0])], [*map(max, high, known[1])]
    return found


def _number(episode: FailedEpisode) -> int:
    return int(episode.id.rpartition("-")[2])


def chained(tables: Sequence[Mapping[str, list[T]]]) -> dict[str, list[T]]:
    return {name: [x for table in tables for x in table.get(name, ())] for name in tables[0]}


class Scores(Played):
    """How one round's checkpoint played in the usual conditions."""

    round: int


class BiasSums(Record):
    """Weighted sums over the steps of some episodes. `evaluate/bias.py` explains them."""

    weight: float
    predicted: float
    realised: float


class Results(Record):
    """All that a checkpoint played to be judged, and what the baseline made of the same seeds."""

    scores: Scores
    held_out: Played | None = None
    """As many other seeds, which pick no round and so flatter none."""
    scenarios: dict[str, Played] = {}
    baseline: Played | None = None
    baseline_scenarios: dict[str, Played] = {}

    @staticmethod
    def of(
        round: int, ours: Mapping[str | None, Played], theirs: Mapping[str | None, Played]
    ) -> "Results":
        """From each side's episodes by scenario. None is the usual conditions."""
        return Results(
            scores=Scores(**dict(ours[None]), round=round),
            scenarios={name: x for name, x in ours.items() if name is not None},
            baseline=theirs.get(None),
            baseline_scenarios={name: x for name, x in theirs.items() if name is not None},
        )

    def results(self) -> dict[str, Any]:
        """These fields alone, also of a subclass."""
        return {name: getattr(self, name) for name in Results.model_fields}

    def conditions(self) -> list[tuple[str | None, Played, Played | None]]:
        """The usual conditions and each scenario: its name, our episodes, and the baseline's."""
        others = [(n, x, self.baseline_scenarios.get(n)) for n, x in self.scenarios.items()]
        return [(None, self.scores, self.baseline), *others]

    def sets(self) -> dict[tuple[str | None, bool], Played]:
        """Those of `conditions`, by scenario and by whether the baseline played."""
        sides = ((name, enumerate(both)) for name, *both in self.conditions())
        return {(name, bool(side)): x for name, both in sides for side, x in both if x}

    def part(self, numbers: range) -> "Results":
        """Only the episodes with these numbers, of each set."""
        return Results(
            scores=self.scores.part(numbers),
            held_out=self.held_out and self.held_out.part(numbers),
            scenarios={name: each.part(numbers) for name, each in self.scenarios.items()},
            baseline=self.baseline and self.baseline.part(numbers),
            baseline_scenarios={n: x.part(numbers) for n, x in self.baseline_scenarios.items()},
        )


def without_corners(results: Results) -> Results:
    changes = {
        field: {name: x for name, x in getattr(results, field).items() if not is_corner(name)}
        for field in ("scenarios", "baseline_scenarios")
    }
    return Results(**results.results()).model_copy(update=changes)


Status = Literal["kept", "open", "broken"]
"""Shown to be kept, not shown either way, or shown to be broken."""


class Finding(Record):
    """How a round stands to one rule, in the usual conditions or in one scenario."""

    rule: str
    """A limit's metric, `baseline`, or `failed_episodes`."""
    scenario: str | None
    status: Status
    text: str
    """A clause, such as "its mean of 3 is above the limit of 2"."""
    slack: float | None = None
    """For a limit on single episodes, how far inside it the worst one stayed, or below 0."""
    too_few: bool = False
    """The episodes keep the rule, and it is open only because too many of them are copies."""


class Breach(Record):
    """A rule that a round was shown to break, and the stored config and code that it played."""

    finding: Finding
    config: dict[str, Any]
    stamp: str | None


class Contrast(Record):
    """One metric of the policy beside the baseline's, on the same episodes."""

    signal: str
    of: Literal["mean", "min", "max", "last"]
    """`min` and `max` are of all episodes. The others are means over them."""
    policy: float
    baseline: float
    size: float
    """The difference as a share of what is usual for the signal, or 0 if it may be chance."""

    @property
    def is_large(self) -> bool:
        return self.size >= 0.5


class Margin(Record):
    """Some of a confirmation's episodes, played again on a plant that is a little off."""

    name: str
    policy: dict[str, float]
    """The mean `return`, and each limit's metric. Empty if the simulator failed."""
    baseline: dict[str, float] = {}


class Response(Record):
    """The mean of an action in ranges of a signal, as (signal, action)."""

    action: str
    signal: str
    policy: list[tuple[float, float]]
    baseline: list[tuple[float, float]] = []


class Study(Record):
    """What a confirmation shows besides its findings. It informs, and decides nothing."""

    episodes: int = 0
    contrasts: list[Contrast] = []
    """The largest differences come first."""
    margin_episodes: int = 0
    margins: list[Margin] = []
    responses: list[Response] = []


class Signal(Record):
    """A value at each step of an episode."""

    stride: int
    """Each value stands for this many steps, and is the most extreme of them."""
    values: list[float]


class Trace(Record):
    """An episode of a confirmation, played again to be drawn."""

    kind: Literal["typical", "worst"]
    episode: str
    seed: int
    scenario: str | None
    repeats: bool
    """Whether it gave the return again that it was picked with."""
    policy: dict[str, Signal]
    baseline: dict[str, Signal]
