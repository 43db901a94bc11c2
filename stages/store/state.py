"""What a run's log adds up to."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ..spaces import Spaces
from .entries import (
    FORMAT,
    Configured,
    Dropped,
    Entry,
    Evaluation,
    EvaluationPart,
    File,
    Forked,
    Imported,
    Manifest,
    Pin,
    Rollout,
    Samples,
    Scores,
    Stage,
    Target,
    Train,
)
from .rounds import Held, Round, Rounds


class Champion(BaseModel):
    """A promoted round, and the scores to beat. One that was promoted by hand may have none."""

    number: int
    scores: Scores | None
    by_hand: bool = False


class State(BaseModel):
    model_config = ConfigDict(
        ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64"
    )

    format: int = FORMAT
    entries: int = 0
    current: Configured | None = None
    configs: dict[str, dict[str, Any]] = {}
    targets: dict[str, int] = {}
    spaces: dict[str, Spaces] = {}
    held: Held = Field(default=[], alias="rounds")
    """Under that name, a release with another layout refuses the snapshot, and reads the log."""
    imports: dict[int, list[Imported]] = {}
    """By the round that they join."""
    dropped: set[str] = set()
    champions: list[Champion] = []
    """In the order of their promotion."""
    pinned: int | None = None
    pins: list[Pin] = []
    learners: list[int] = []
    """The rounds whose learner files are kept."""

    @property
    def rounds(self) -> Rounds:
        return Rounds(self.held)

    def agrees_with(self, other: "State") -> bool:
        """Not `==`: two builds of zlib may compress a round differently."""
        mine, theirs = (each.model_copy(update={"held": []}) for each in (self, other))
        return mine == theirs and all(a == b for a, b in zip_longest(self.rounds, other.rounds))

    def round(self, number: int) -> Round | None:
        return self.rounds[number - 1] if 1 <= number <= len(self.rounds) else None

    def trained(self, number: int) -> Train | None:
        found = self.round(number)
        return found.train if found else None

    def has(self, stage: Stage, number: int, shard: int) -> bool:
        own = self.round(number)
        if own is None:
            return False
        done = {"rollout": shard in own.rollouts, "train": own.train, "evaluate": own.evaluation}
        return bool(done[stage])

    @property
    def last_trained(self) -> int:
        return len(self.rounds) - (1 if self.rounds and not self.rounds[-1].train else 0)

    def takes_media(self, number: int) -> bool:
        """The round before the newest may still be owed its evaluation. Older ones are closed."""
        return number >= len(self.rounds) - 1

    @property
    def promoted_round(self) -> int | None:
        return self.champions[-1].number if self.champions else None

    def champion_before(self, number: int) -> Champion | None:
        """What a round has to beat: the promoted one, unless its own evaluation promoted it."""
        return next((c for c in reversed(self.champions) if c.by_hand or c.number < number), None)

    def samples(self, number: int, policy_id: str) -> list[Samples]:
        """What a round adds to a policy's replay, in order."""
        own = self.round(number)
        found = [
            s for each in self.imports.get(number, ()) for s in each.samples.get(policy_id, ())
        ]
        found += [s.samples[policy_id] for s in own.shards if policy_id in s.samples] if own else []
        return [each for each in found if each.file.path not in self.dropped]

    def files(self) -> Iterator[File]:
        """Every file that the run needs, in the order in which they were made."""
        for number in range(1, len(self.rounds) + 2):
            for policy_id in self.spaces:
                yield from (each.file for each in self.samples(number, policy_id))
            if train := self.trained(number):
                for checkpoint in train.checkpoint.values():
                    yield checkpoint.policy
                    if number in self.learners:
                        yield checkpoint.learner
                evaluation = self.rounds[number - 1].evaluation
                if evaluation and evaluation.video and evaluation.video.path not in self.dropped:
                    yield evaluation.video

    def steps_through(self, number: int) -> int:
        found = self.round(number)
        return found.steps_before + found.env_steps if found else 0

    def rows_through(self, number: int) -> int:
        found = self.round(number)
        return found.rows_before + found.rows if found else 0

    def inputs(self, stage: Stage, number: int) -> list[str] | None:
        """The hashes of what a stage starts from, or None while some of that is not committed."""
        before, own = self.trained(number - 1), self.round(number)
        if number < 1 or (number > 1 and not before):
            return None
        if stage == "evaluate":
            train = self.trained(number)
            return [c.policy.sha256 for c in train.checkpoint.values()] if train else None
        checkpoints = before.checkpoint.values() if before else ()
        policies = [checkpoint.policy.sha256 for checkpoint in checkpoints]
        imported = [each.contents for each in self.imports.get(number, ())]
        if stage == "rollout":
            return [*policies, *imported]
        if not own or not own.collected:
            return None
        samples = [file.sha256 for rollout in own.shards for file in rollout.files()]
        learners = [checkpoint.learner.sha256 for checkpoint in checkpoints]
        return [*policies, *learners, *imported, *samples, *sorted(self.dropped)]

    def apply(self, entry: Entry) -> None:
        match entry:
            case Configured():
                self.configs[entry.digest] = entry.config
                if entry.current:
                    self.current = entry
            case Target():
                self.targets[entry.token] = entry.rounds
            case Forked():
                self.learners = [n for n in self.learners if n not in entry.pruned]
                self.dropped = self.dropped | set(entry.dropped)
            case Imported():
                self.imports.setdefault(entry.round, []).append(entry)
                self.spaces = self.spaces | entry.spaces
            case Dropped():
                self.dropped = self.dropped | set(entry.paths)
            case Pin():
                self._pin(entry)
            case _:
                if isinstance(entry, Rollout) and entry.round > len(self.rounds):
                    self._begin(entry)
                with self.rounds.changing(entry.round) as own:
                    self._record(own, entry)
        self.entries += 1

    def _begin(self, entry: Rollout) -> None:
        steps, rows = self.steps_through(entry.round - 1), self.rows_through(entry.round - 1)
        new = Round(number=entry.round, config=entry.config, steps_before=steps, rows_before=rows)
        self.rounds.append(new)

    def _record(self, own: Round, entry: Manifest) -> None:
        match entry:
            case Rollout():
                self._collect(own, entry)
            case Train():
                self._forget_training(own)
                own.config, own.train = entry.config, _brief(entry)
                self.learners = [n for n in (*self.learners, own.number) if n not in entry.pruned]
            case EvaluationPart():
                kept = {n: part for n, part in own.parts.items() if part.terms == entry.terms}
                own.parts = kept | {entry.shard: _brief(entry)}
            case Evaluation():
                self._judge(own, entry)

    def _collect(self, own: Round, entry: Rollout) -> None:
        self._forget_training(own)
        if entry.config != own.config or own.simulator not in (None, entry.simulator):
            own.config, own.rollouts = entry.config, {}
        # Bulky details stay in the log only, which keeps snapshots small.
        own.rollouts = own.rollouts | {entry.shard: _brief(entry, episodes=[], spaces={})}
        self.spaces = self.spaces | entry.spaces

    def _forget_training(self, own: Round) -> None:
        if own.train:
            own.train, own.evaluation, own.parts = None, None, {}
            self.champions = [each for each in self.champions if each.number != own.number]
            self.learners = [number for number in self.learners if number != own.number]

    def _judge(self, own: Round, entry: Evaluation) -> None:
        own.evaluation, own.parts = _brief(entry), {}
        if entry.round == len(self.rounds):
            own.config = entry.config
        if entry.round == self.last_trained:
            earlier = [c for c in self.champions if c.by_hand or c.number < entry.round]
            if entry.rescored:
                earlier[-1].scores = entry.rescored
            if entry.promoted:
                earlier.append(Champion(number=entry.round, scores=entry.scores))
            self.champions = earlier

    def _pin(self, entry: Pin) -> None:
        self.pinned, self.pins = entry.round, [*self.pins, entry]
        if entry.round:
            evaluation = self.rounds[entry.round - 1].evaluation
            scores = evaluation and evaluation.scores
            self.champions.append(Champion(number=entry.round, scores=scores, by_hand=True))


def _brief(manifest: Any, **emptied: Any) -> Any:
    return manifest.model_copy(update={"versions": {}, **emptied})
