"""What a run's log adds up to."""

from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ..config.resolve import Stage
from ..spaces.definitions import Spaces
from .champions import Champions, Judgement
from .entries import (
    FORMAT,
    Configured,
    Dropped,
    Entry,
    Evaluation,
    EvaluationPart,
    Expired,
    File,
    Forked,
    Imported,
    Manifest,
    Pin,
    Review,
    Rollout,
    Samples,
    Started,
    Target,
    Train,
)
from .rounds import Held, Round, Rounds
from .schedule import Schedule
from .steps import Step


class State(BaseModel):
    model_config = ConfigDict(
        ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64"
    )

    format: int = FORMAT
    created: str = ""
    """The time of the first entry, which tells this run from another at its address."""
    entries: int = 0
    current: Configured | None = None
    configs: dict[str, dict[str, Any]] = {}
    targets: dict[str, int] = {}
    spaces: dict[str, Spaces] = {}
    held: Held = Field(default=[], alias="rounds")
    imports: dict[int, list[Imported]] = {}
    """By the round that they join."""
    start: Started | None = None
    dropped: set[str] = set()
    expired: set[str] = set()
    first_whole_round: int = 1
    """The samples that earlier rounds trained on have expired, in part or all."""
    masked: set[str] = set()
    """The policies whose actions a mask has restricted."""
    champions: Champions = Champions()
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

    def has(self, step: Step) -> bool:
        this_round = self.round(step.round)
        if this_round is None:
            return False
        if step.stage == "rollout":
            return step.shard in this_round.rollouts
        return bool(this_round.train if step.stage == "train" else this_round.evaluation)

    def digest_for(self, step: Step) -> str:
        """The config that a step starts from.

        A round keeps the one that it began with, and a stage the one that it ran with. Only what
        decides on promotion takes the run's present config, because that has today's rules.
        """
        assert self.current
        this_round = self.round(step.round)
        if this_round is None:
            return self.current.digest
        if step.stage != "evaluate":
            return this_round.config_of(step.stage)
        if this_round.evaluation and step.rerun:
            return this_round.evaluation.config
        decides = step.round in (self.last_trained, self.promoted_round)
        return self.current.digest if decides else this_round.config

    @property
    def simulator(self) -> str | None:
        """The hash of the one that collected last. A round that runs ahead does not count yet."""
        newest = len(self.rounds)
        if self.schedule.lag(newest):
            newest = self.last_trained or newest
        return self.rounds[newest - 1].simulator if newest else None

    @property
    def last_trained(self) -> int:
        return next((n for n in range(len(self.rounds), 0, -1) if self.rounds[n - 1].train), 0)

    @property
    def schedule(self) -> Schedule:
        return Schedule(len(self.rounds), self.last_trained, self._config_of)

    def _config_of(self, number: int) -> dict[str, Any]:
        if found := self.round(number):
            return self.configs.get(found.config, {})
        return self.current.config if self.current else {}

    @property
    def promoted_round(self) -> int | None:
        return self.champions.current and self.champions.current.number

    def imports_through(self, number: int | None = None) -> list[Imported]:
        """Those that had joined by a round, or all, without the ones that they replaced."""
        joined = (group for n, group in self.imports.items() if number is None or n <= number)
        found = [each for group in joined for each in group]
        replaced = {name for each in found for name in each.replaces}
        return [each for each in found if each.name_in_files not in replaced]

    def samples(
        self, number: int, policy_id: str, dropped: Collection[str] | None = None
    ) -> list[Samples]:
        """What a round adds to a policy's replay, in order, without the `dropped` paths."""
        this_round, dropped = self.round(number), self.dropped if dropped is None else dropped
        found = [
            s for each in self.imports.get(number, ()) for s in each.samples.get(policy_id, ())
        ]
        found += (
            [s.samples[policy_id] for s in this_round.shards if policy_id in s.samples]
            if this_round
            else []
        )
        return [each for each in found if each.file.path not in dropped]

    def replay_files(
        self,
        policy_id: str,
        capacity: int,
        last: int,
        after: int = 0,
        dropped: Collection[str] | None = None,
    ) -> tuple[list[File], bool]:
        """The files that the rounds from `after` + 1 to `last` put in a replay, oldest first.

        The flag says that they are the whole replay, so that no earlier row stays in it.
        """
        files, rows = [], 0
        for number in range(last, after, -1):
            for samples in reversed(self.samples(number, policy_id, dropped)):
                if samples.file.path in self.expired:
                    return files[::-1], True
                files.append(samples.file)
                rows += samples.rows
                if rows >= capacity:
                    return files[::-1], True
            if self.rounds[number - 1].drops_replay:
                return files[::-1], True
        return files[::-1], after == 0

    def files(self) -> Iterator[File]:
        """Every file that the run needs, in the order in which they were made."""
        yield from self.start.files() if self.start else ()
        for number in range(1, len(self.rounds) + 2):
            for policy_id in self.spaces:
                files = (each.file for each in self.samples(number, policy_id))
                yield from (file for file in files if file.path not in self.expired)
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
        source = self.schedule.collected_by(number) if stage == "rollout" else number - 1
        before, this_round = self.trained(source), self.round(number)
        previous = self.round(number - 1)
        follows = number == 1 or (previous and previous.collected)
        if not follows or (source > 0 and not before):
            return None
        if stage == "evaluate":
            train = self.trained(number)
            return [c.policy.sha256 for c in train.checkpoint.values()] if train else None
        checkpoints = before.checkpoint.values() if before else ()
        policies = [checkpoint.policy.sha256 for checkpoint in checkpoints]
        if self.start and not before:
            policies = [file.sha256 for file in self.start.files()]
        imported = [each.contents for each in self.imports.get(number, ())]
        if stage == "rollout":
            return [*policies, *imported]
        if not this_round or not this_round.collected:
            return None
        samples = [file.sha256 for rollout in this_round.shards for file in rollout.files()]
        learners = [checkpoint.learner.sha256 for checkpoint in checkpoints]
        return [*policies, *learners, *imported, *samples, *sorted(self.dropped)]

    def apply(self, entry: Entry) -> None:
        if not self.entries:
            self.format, self.created = entry.format, entry.time
        match entry:
            case Configured():
                self.configs[entry.digest] = entry.config
                if entry.current:
                    self.current = entry
                    if self.start and not self.rounds and self.start.config != entry.digest:
                        self.start = None
            case Started():
                self.start, self.spaces = entry, self.spaces | entry.spaces
            case Target():
                self.targets[entry.token] = entry.rounds
            case Forked():
                self.learners = [n for n in self.learners if n not in entry.pruned]
                self.dropped = self.dropped | set(entry.dropped)
            case Imported():
                replaced = (x for x in self.imports_through() if x.name_in_files in entry.replaces)
                self.dropped = self.dropped | {file.path for x in replaced for file in x.files()}
                self.imports.setdefault(entry.round, []).append(entry)
                self.spaces = self.spaces | entry.spaces
            case Dropped():
                self.dropped = self.dropped | set(entry.paths)
            case Expired():
                self.expired = self.expired | set(entry.paths)
                self.first_whole_round = max(self.first_whole_round, entry.first_whole_round)
            case Pin():
                self._pin(entry)
            case Review():
                self.champions.review(_brief(entry), self.simulator)
            case _:
                if isinstance(entry, Rollout) and entry.round > len(self.rounds):
                    self._begin(entry)
                with self.rounds.changing(entry.round) as this_round:
                    self._record(this_round, entry)
        self.entries += 1

    def _begin(self, entry: Rollout) -> None:
        steps, rows = self.steps_through(entry.round - 1), self.rows_through(entry.round - 1)
        config = self.current.digest if self.current else entry.config
        new = Round(number=entry.round, config=config, steps_before=steps, rows_before=rows)
        self.rounds.append(new)
        self.champions.close(self.schedule.last_settled)

    def _record(self, this_round: Round, entry: Manifest) -> None:
        match entry:
            case Rollout():
                self._collect(this_round, entry)
            case Train():
                self._forget_training(this_round, entry)
                this_round.train = _brief(entry)
                this_round.stage_configs = {**this_round.stage_configs, "train": entry.config}
                self.learners = [
                    n for n in (*self.learners, this_round.number) if n not in entry.pruned
                ]
            case EvaluationPart():
                kept = {
                    n: part for n, part in this_round.parts.items() if part.terms == entry.terms
                }
                this_round.parts = kept | {entry.shard: _brief(entry)}
            case Evaluation():
                rescored = {"rescored": None, "rescored_held_out": None, "rescored_scenarios": {}}
                this_round.evaluation, this_round.parts = _brief(entry, **rescored), {}
                if entry.round == self.last_trained:
                    self.champions.decide(entry, self.simulator)

    def _collect(self, this_round: Round, entry: Rollout) -> None:
        self._forget_training(this_round, entry)
        if entry.config != this_round.config_of("rollout") or this_round.simulator not in (
            None,
            entry.simulator,
        ):
            this_round.rollouts = {}
        this_round.stage_configs = {**this_round.stage_configs, "rollout": entry.config}
        # Bulky details stay in the log only, which keeps snapshots small.
        this_round.rollouts = this_round.rollouts | {
            entry.shard: _brief(entry, episodes=[], spaces={})
        }
        self.spaces = self.spaces | entry.spaces
        self.masked = self.masked | set(entry.masked or ())

    def _forget_training(self, this_round: Round, cause: Rollout | Train) -> None:
        if this_round.train:
            this_round.train, this_round.evaluation, this_round.parts = None, None, {}
            self.champions.withdraw(this_round.number, cause.time)
            self.learners = [number for number in self.learners if number != this_round.number]

    def _pin(self, entry: Pin) -> None:
        self.pinned, self.pins = entry.round, [*self.pins, entry]
        if entry.round:
            this_round = self.rounds[entry.round - 1]
            played = this_round.evaluation and Judgement.of(
                this_round.evaluation, this_round.evaluation, this_round.simulator
            )
            self.champions.pin(entry, entry.round, played)


def _brief(manifest: Any, **emptied: Any) -> Any:
    return manifest.model_copy(update={"versions": {}, **emptied})
