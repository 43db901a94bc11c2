"""A run's rounds, of which all but the newest are held compressed."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from pydantic import BaseModel, ConfigDict, ValidationError

from ..config.resolve import Stage
from ..errors import DamagedRunError
from .entries import Evaluation, EvaluationPart, Review, Rollout, Train
from .results import Finding, Results, Significance, Study
from .round_order import OPEN_ROUNDS


class Evidence(Results):
    """Episodes that a round has played to be judged. A rerun adds to them, and removes none."""

    entry: int
    """The number of the log's entry that has them."""
    time: str
    config: str
    stamp: str | None
    findings: list[Finding]
    attempt: int | None = None
    """None for the fixed seeds."""
    significance: Significance = 0.0
    """The chance of a wrong verdict that they were allowed. With 0, they can only count against."""
    decision: tuple[bool, str] | None = None
    """Whether a confirmation promoted the round, and why."""
    study: Study | None = None


class Round(BaseModel):
    """A round's manifests that have not been superseded."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    number: int
    config: str
    """The digest of the run's config when the round began."""
    stage_configs: dict[Stage, str] = {}
    """What each stage last ran with. Only a rerun of that stage changes it."""
    steps_before: int
    rows_before: int
    time_limit_before: int | None = None
    stale_rows_before: int = 0
    rollouts: dict[int, Rollout] = {}
    train: Train | None = None
    parts: dict[int, EvaluationPart] = {}
    evaluation: Evaluation | None = None
    review_parts: dict[int, Review] = {}
    evidence: list[Evidence] = []

    def config_of(self, stage: Stage) -> str:
        return self.stage_configs.get(stage, self.config)

    @property
    def confirmation(self) -> Evidence | None:
        """The newest attempt that has ended."""
        return next((each for each in reversed(self.evidence) if each.decision), None)

    @property
    def decided(self) -> Evaluation | None:
        """Its evaluation, with what its confirmations then decided."""
        decisions = [each.decision for each in self.evidence if each.decision]
        if not (decisions and self.evaluation) or self.evaluation.promoted:
            return self.evaluation
        promoted, reason = next((each for each in decisions if each[0]), decisions[-1])
        change = {"promoted": promoted, "candidate": False, "reason": reason}
        return self.evaluation.model_copy(update=change)

    @property
    def shards(self) -> list[Rollout]:
        return [self.rollouts[shard] for shard in sorted(self.rollouts)]

    @property
    def collected(self) -> bool:
        return any(rollout.shards == len(self.rollouts) for rollout in self.rollouts.values())

    @property
    def simulator(self) -> str | None:
        """The hash that its shards share."""
        return next((shard.simulator for shard in self.rollouts.values()), None)

    @property
    def drops_replay(self) -> bool:
        return any(shard.drops_replay for shard in self.rollouts.values())

    @property
    def stale_rows(self) -> int:
        """How many rows were collected before the simulator last changed."""
        changed = any(shard.changed for shard in self.rollouts.values())
        return self.rows_before if changed else self.stale_rows_before

    @property
    def time_limit(self) -> int | None:
        """The length of the longest episode up to here that was truncated."""
        lengths = [self.time_limit_before, *(shard.time_limit for shard in self.rollouts.values())]
        return max(filter(None, lengths), default=None)

    @property
    def env_steps(self) -> int:
        return sum(rollout.env_steps for rollout in self.rollouts.values())

    @property
    def rows(self) -> int:
        """Of all policies, without those that hindsight made."""
        collected = (samples for shard in self.shards for samples in shard.samples.values())
        return sum(samples.rows - samples.relabelled for samples in collected)


Held = list[Round | bytes]


class Rounds(Sequence[Round]):
    """Unpacks old rounds on demand. Kept as objects, they would take twenty times the memory."""

    def __init__(self, held: Held) -> None:
        self._held = held

    def __len__(self) -> int:
        return len(self._held)

    def __getitem__(self, index: int) -> Round:  # type: ignore[override]
        held = self._held[index]
        return _unpack(held) if isinstance(held, bytes) else held

    def append(self, new: Round) -> None:
        self._held.append(new)
        if len(self) > OPEN_ROUNDS:
            self._held[-OPEN_ROUNDS - 1] = _pack(self[-OPEN_ROUNDS - 1])

    @contextmanager
    def changing(self, number: int) -> Iterator[Round]:
        if number > len(self) - OPEN_ROUNDS:
            yield self[number - 1]
        else:
            yield (this_round := self[number - 1].model_copy())
            self._held[number - 1] = _pack(this_round)


def _pack(this_round: Round) -> bytes:
    return zlib.compress(this_round.model_dump_json().encode())


@lru_cache(8)
def _unpack(data: bytes) -> Round:
    try:
        return Round.model_validate_json(zlib.decompress(data))
    except (zlib.error, ValidationError) as error:
        raise DamagedRunError(
            "a snapshot of the run is damaged. Delete the files in its snapshots/ folder: they "
            "only save time."
        ) from error
