"""The entries of a run's log. docs/formats.md describes them for other readers."""

import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter

from ..spaces.definitions import Spaces
from .plan import Multiplier, Plan, Survey
from .results import (
    BiasSums,
    Breach,
    FailedEpisode,
    Finding,
    Played,
    Record,
    Results,
    Scores,
    Significance,
    Study,
    Trace,
    stored_as,
)

FORMAT = 4
"""Of all that is written. An older run goes on with entries and files of this format."""
FILE_PATH = r"(samples|checkpoints|media)/(\d+)-([a-z]+)-[\w.-]+"  # folder, round, stage


class File(Record):
    """An immutable data file. The pattern keeps a stranger's manifest inside its own run."""

    path: str = Field(pattern=f"^{FILE_PATH}$")
    size: int
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")

    def __hash__(self) -> int:
        return hash(self.path)

    @classmethod
    def of(cls, data: bytes, stem: str, suffix: str) -> Self:
        sha256 = hashlib.sha256(data).hexdigest()
        return cls(path=f"{stem}-{sha256[:16]}{suffix}", size=len(data), sha256=sha256)

    @property
    def round(self) -> int:
        return int(self.path.partition("/")[2].split("-")[0])

    @property
    def stage(self) -> str:
        return self.path.split("-")[1]

    def matches(self, data: bytes) -> bool:
        return len(data) == self.size and hashlib.sha256(data).hexdigest() == self.sha256

    def fault(self, data: bytes | None) -> str:
        """What is wrong with contents that do not match."""
        if data is None:
            return "missing"
        return f"damaged ({'truncated' if len(data) < self.size else 'altered'})"


class _Entry(Record):
    format: int = FORMAT
    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat())


class Configured(_Entry):
    """A whole config. Unless only a rerun uses it, it is the run's from the next round on."""

    kind: Literal["config"] = "config"
    digest: str
    config: dict[str, Any]
    current: bool = True
    from_file: list[str] | None = None
    """The keys that its config file gave. Formats 1 and 2 did not record them."""


class Target(_Entry):
    """The total that one `--more` aims for, so that its retry does not add rounds again."""

    kind: Literal["target"] = "target"
    token: str
    rounds: int


class Forked(_Entry):
    """The entries before this one were copied from another run."""

    kind: Literal["fork"] = "fork"
    source: str
    round: int
    pruned: list[int]
    """Rounds whose learner files the source no longer had."""
    dropped: list[str] = []
    """Other files that it no longer had."""
    breaches: dict[int, list[Breach]] = {}
    """By round, what the source had found, also after the entries that were copied."""


@cache
def _versions() -> dict[str, str]:
    versions = {}
    for name in "tqcflow", "numpy", "numba", "torch", "gymnasium", "pyarrow":
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # a stage's image has only what the stage needs
            continue
    return versions


class _Manifest(_Entry):
    round: int = Field(ge=1)
    config: str
    inputs: list[str]
    """The hashes of the files that it was made from."""
    versions: dict[str, str] = Field(default_factory=_versions)
    seconds: dict[str, float]


class Samples(Record):
    file: File
    rows: int
    relabelled: int = 0
    """How many of the rows hindsight made."""


class Distribution(Record):
    count: int
    mean: float
    min: float
    max: float
    quantiles: list[float] = []


class EpisodeResult(Record):
    id: str
    seed: int
    length: int
    reward: float


class Rollout(_Manifest):
    kind: Literal["rollout"] = "rollout"
    shard: int
    shards: int
    random: bool
    spaces: dict[str, Spaces]
    samples: dict[str, Samples]
    env_steps: int
    episode_count: int
    total_reward: float
    episodes: list[EpisodeResult]
    custom_metrics: dict[str, Distribution] = {}
    histograms: dict[str, Distribution] = {}
    failed_episodes: list[FailedEpisode] = []
    simulator: str | None = None
    """A hash of `env.version` and of the contents of `env.files`."""
    changed: bool = False
    """The simulator is not that of the round before."""
    drops_replay: bool = False
    """For that reason, the replay starts anew with this round."""
    time_limit: int | None = None
    """The length of its longest episode that was truncated."""
    trial: Results | None = None
    """Episodes without noise, which steer the limits' multipliers. Only shard 0 plays them."""
    masked: list[str] | None = None
    """The policies whose actions a mask restricted. The first release did not record it."""
    survey: Survey | None = None
    """Only shard 0 of the first round that collects has one."""
    scenario: str | None = None
    """The one that it collected in."""
    padding: int = 0
    """So many of each episode's first observations hold a wrapper's zeros."""

    def files(self) -> list[File]:
        return [samples.file for _, samples in sorted(self.samples.items())]


class RowPrefix(Record):
    """A count of rows and their hash, by which a longer log is found to begin with them."""

    rows: int
    hash: str


class Imported(_Entry):
    """One source's logged episodes. They precede the rollouts of `round`."""

    kind: Literal["import"] = "import"
    round: int = Field(ge=1)
    config: str
    name: str
    sha256: str
    """Of the source's bytes."""
    contents: str
    """A hash of its rows, however they were saved."""
    spaces: dict[str, Spaces]
    samples: dict[str, list[Samples]]
    episode_count: int
    extents: dict[str, RowPrefix] = {}
    """By policy, the source's rows. The first release did not record them."""
    known_rows: dict[str, int] = {}
    """How many of those an earlier import of a shorter log had taken already."""
    label: str | None = None
    """What its files and episodes are named by, if an earlier import had the same contents."""
    replaces: list[str] = []
    """The `name_in_files` of the imports that leave the replay."""

    @property
    def name_in_files(self) -> str:
        return self.label or self.contents[:8]

    @property
    def rows(self) -> int:
        return sum(each.rows for group in self.samples.values() for each in group)

    def files(self) -> list[File]:
        return [each.file for _, group in sorted(self.samples.items()) for each in group]


class Started(_Entry):
    """The policies of round 0, copied from the run or model that `start_from` names."""

    kind: Literal["start"] = "start"
    config: str
    spaces: dict[str, Spaces]
    policies: dict[str, File]
    learners: dict[str, File] = {}
    """Where the source's critics fit this run's."""

    def files(self) -> list[File]:
        return [*self.policies.values(), *self.learners.values()]


class Dropped(_Entry):
    """Sample files that are lost, and no longer part of the replay."""

    kind: Literal["drop"] = "drop"
    paths: list[str]


class Expired(_Entry):
    """Sample files that had left the replay, and are deleted."""

    kind: Literal["expire"] = "expire"
    paths: list[str]
    first_whole_round: int
    """From this round on, all that training read is still there."""


class Checkpoint(Record):
    policy: File
    learner: File


class Train(_Manifest):
    kind: Literal["train"] = "train"
    checkpoint: dict[str, Checkpoint]
    digest: str
    updates: int
    metrics: dict[str, dict[str, float]]
    learner: str
    """Which update ran, and where."""
    plans: dict[str, Plan] = {}
    """By policy."""
    prices: dict[str, list[Multiplier]] = {}
    """Where format 3 kept the multipliers."""
    pruned: list[int] = []
    """Rounds whose learner files are deleted once this entry is committed."""

    def files(self) -> list[File]:
        return [f for _, c in sorted(self.checkpoint.items()) for f in (c.policy, c.learner)]

    def plan_of(self, policy_id: str) -> Plan:
        return self.plans.get(policy_id) or Plan(multipliers=self.prices.get(policy_id, []))


class _Scored(Results, _Manifest):
    stamp: str | None = None
    """The code that it was played with: see `State.stamp`. Formats 1 and 2 have none."""
    findings: list[Finding] = []
    """How the round then stood to each rule, by all of its stored episodes."""


class _Evaluated(_Scored):
    calibration: dict[str, list[BiasSums]] = {}
    """By policy, and then by episode."""
    video: File | None = None


class EvaluationPart(_Evaluated):
    """One shard's episodes. The shard that finishes last commits the Evaluation instead."""

    kind: Literal["evaluation_part"] = "evaluation_part"
    shard: int


class Evaluation(_Evaluated):
    kind: Literal["evaluate"] = "evaluate"
    promoted: bool
    candidate: bool = False
    """Whether only its confirmation is missing."""
    regressed: bool = False
    reason: str
    # Formats 1 and 2 put here what is now a Review of the promoted round.
    rescored: Scores | None = Field(None, exclude=True)
    rescored_held_out: Played | None = Field(None, exclude=True)
    rescored_scenarios: dict[str, Played] = Field({}, exclude=True)

    def rescored_results(self) -> Results | None:
        """None also for the first release's entries, which replayed only the deciding seeds."""
        if not (self.rescored and self.rescored_held_out):
            return None
        return Results(
            scores=self.rescored,
            held_out=self.rescored_held_out,
            scenarios=self.rescored_scenarios,
            baseline=self.baseline,
            baseline_scenarios=self.baseline_scenarios,
        )


class Review(_Scored):
    """A round's fixed seeds, played again under other rules. Its evaluation stays as it was."""

    kind: Literal["review"] = "review"
    shard: int | None
    """The shard that finishes last commits all the shards' episodes, with None here."""


class BaselineSample(Record):
    """The first steps of an episode: flat observations, and what the baseline made of them."""

    policy: str
    obs: list[list[float]]
    actions: list[list[float]]


class Code(_Entry):
    """What the simulator and the baseline are made of, from now on."""

    kind: Literal["code"] = "code"
    parts: dict[str, str]
    """A hash of each of the user's modules and of `env.files`, and each package's version."""
    replay_differs: bool = False
    """Stored episodes no longer repeat, so something besides the parts has changed."""
    inspected: str = ""
    """A hash of the settings that the next three were found under."""
    test_cases: int | None = None
    wrappers: dict[str, bool] = {}
    """For each of `env.wrappers`, whether it changes observations or actions."""
    baseline_samples: list[BaselineSample] = []
    """Of a residual policy's baseline, by which `load_policy` knows it again."""


class Analysis(Record):
    """An interim analysis: a point at which an attempt judges its episodes so far."""

    episodes: int
    significance: Significance
    """The chance of confirming a round there that is not fit. With 0, it can only give up."""


class Attempt(_Entry):
    """A confirmation begins. All of it is fixed before any of its episodes is played."""

    kind: Literal["attempt"] = "attempt"
    number: int
    round: int = Field(ge=1)
    config: str
    stamp: str
    shards: int
    analyses: Annotated[list[Analysis], stored_as("looks")]


class ConfirmationPart(_Scored):
    """One shard's episodes between two analyses."""

    kind: Literal["confirmation_part"] = "confirmation_part"
    attempt: int
    analysis: Annotated[int, stored_as("look")]

    shard: int


class Confirmation(_Scored):
    """How an attempt ended, with all of its episodes."""

    kind: Literal["confirm"] = "confirm"
    attempt: int
    significance: Significance
    """Of the analysis at which it ended. A rerun's episodes have 0, so they prove nothing."""
    rerun: bool = False
    promoted: bool
    reason: str
    traces: list[Trace] = []
    study: Study | None = None


class Pin(_Entry):
    """A promotion by hand. Without a round, evaluations decide again."""

    kind: Literal["promote"] = "promote"
    round: int | None = Field(ge=1)
    reason: str


Manifest = Rollout | Train | EvaluationPart | Evaluation
Judgement = Review | Code | Attempt | ConfirmationPart | Confirmation
Entry = (
    Configured
    | Target
    | Forked
    | Imported
    | Started
    | Dropped
    | Expired
    | Pin
    | Judgement
    | Manifest
)
ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])
