"""What a run's log adds up to."""

from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from ..config.model import fingerprint
from ..spaces.definitions import Spaces
from .entries import (
    FORMAT,
    Attempt,
    Code,
    Configured,
    Confirmation,
    ConfirmationPart,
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
from .plan import Survey
from .promotions import Begun, Promotions
from .results import Breach, Results
from .round_order import RoundOrder
from .rounds import Evidence, Held, Round, Rounds
from .steps import Step, StepKind

Part = TypeVar("Part", EvaluationPart, Review)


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
    survey: Survey | None = None
    collected_in: set[str] = set()
    """The scenarios that rounds have collected in."""
    inherited: dict[int, list[Breach]] = {}
    """By round, the breaches that were known in the run that this one was forked from."""
    code: Code | None = None
    replay_changes: int = 0
    """How often stored episodes were found not to repeat."""
    attempts: list[Begun] = []
    """Every attempt at confirmation, in order."""
    attempt: Attempt | None = None
    """The one that is under way."""
    attempt_parts: list[ConfirmationPart] = []
    promotions: Promotions = Promotions()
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
        """Of a round's own three stages. The others find out for themselves what is left to do."""
        this_round = self.round(step.round)
        if this_round is None:
            return False
        if step.stage == "rollout":
            return step.shard in this_round.rollouts
        return bool({"train": this_round.train, "evaluate": this_round.evaluation}.get(step.stage))

    def digest_for(self, step: Step) -> str:
        """The config that a step starts from.

        A round keeps the one that it began with, and a stage the one that it ran with. Only what
        decides on promotion takes the run's present config, because that has today's rules.
        """
        assert self.current
        this_round = self.round(step.round)
        if this_round is None:
            return self.current.digest
        if step.stage in ("rollout", "train"):
            return this_round.config_of(step.stage)
        if step.stage == "confirm" and step.rerun and (confirmed := this_round.confirmation):
            return confirmed.config
        if step.stage != "evaluate":
            return self.current.digest
        if this_round.evaluation and step.rerun:
            return this_round.evaluation.config
        decides = step.round in (self.last_trained, self.promoted_round)
        return self.current.digest if decides else this_round.config

    @property
    def stamp(self) -> str | None:
        """What a score must have been played with, to hold today.

        Formats 1 and 2 recorded no code, so until some is, only the simulator's files tell.
        """
        return self.stamp_of(self.code.parts) if self.code else self.simulator

    @property
    def test_cases(self) -> int | None:
        return self.code.test_cases if self.code else None

    def breaches(self, round: int) -> list[Breach]:
        """Under whatever rules and code."""
        found = [
            Breach(finding=finding, config=self.configs[each.config], stamp=each.stamp)
            for each in self.rounds[round - 1].evidence
            for finding in each.findings
            if finding.status == "broken"
        ]
        return [*self.inherited.get(round, ()), *found]

    def stamp_of(self, parts: Mapping[str, str]) -> str:
        return f"{fingerprint(parts)}-{self.replay_changes}"

    @property
    def simulator(self) -> str | None:
        """The hash of the one that collected last. A round that runs ahead does not count yet."""
        newest = len(self.rounds)
        if self.order.lag(newest):
            newest = self.last_trained or newest
        return self.rounds[newest - 1].simulator if newest else None

    @property
    def last_trained(self) -> int:
        return next((n for n in range(len(self.rounds), 0, -1) if self.rounds[n - 1].train), 0)

    @property
    def order(self) -> RoundOrder:
        return RoundOrder(len(self.rounds), self.last_trained, self._config_of)

    def _config_of(self, number: int) -> dict[str, Any]:
        if found := self.round(number):
            return self.configs.get(found.config, {})
        return self.current.config if self.current else {}

    @property
    def promoted_round(self) -> int | None:
        return self.promotions.current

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
        this_round = self.round(number)
        dropped = self.dropped if dropped is None else dropped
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

    def survey_for(self, number: int) -> Survey:
        """What was known of the task by this round. Formats before 4 knew only the time limit."""
        if self.survey and self.survey.round <= number:
            return self.survey
        return Survey(round=0, time_limit=self.time_limit(min(number, len(self.rounds))))

    def time_limit(self, number: int) -> int | None:
        found = self.round(number)
        return found.time_limit if found else None

    def inputs(self, stage: StepKind, number: int) -> list[str] | None:
        """The hashes of what a stage starts from, or None while some of that is not committed."""
        source = self.order.collected_by(number) if stage == "rollout" else number - 1
        before = self.trained(source)
        this_round = self.round(number)
        previous = self.round(number - 1)
        follows = number == 1 or (previous and previous.collected)
        if not follows or (source > 0 and not before):
            return None
        if stage not in ("rollout", "train"):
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
            self.created = entry.time
        self.format = entry.format
        promoted = self.promoted_round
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
                self.inherited = entry.breaches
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
                self.pinned, self.pins = entry.round, [*self.pins, entry]
                if entry.round:
                    self.promotions.promote(self.rounds[entry.round - 1].number)
                    promoted = None  # pinning the promoted round is announced too
            case Code():
                self.code = entry
                self.replay_changes += entry.replay_differs
            case Attempt():
                self.attempts = [*self.attempts, Begun(round=entry.round, after=self.last_trained)]
                self.attempt, self.attempt_parts = entry, []
            case ConfirmationPart():
                self.attempt_parts = [*self.attempt_parts, _brief(entry)]
            case _:
                if isinstance(entry, Rollout) and entry.round > len(self.rounds):
                    self._begin(entry)
                with self.rounds.changing(entry.round) as this_round:
                    self._record(this_round, entry)
        if self.promoted_round != promoted:
            self._record_promotion(entry)
        self.entries += 1

    def _begin(self, entry: Rollout) -> None:
        before = self.round(entry.round - 1)
        new = Round(
            number=entry.round,
            config=self.current.digest if self.current else entry.config,
            steps_before=self.steps_through(entry.round - 1),
            rows_before=self.rows_through(entry.round - 1),
            time_limit_before=self.time_limit(entry.round - 1),
            stale_rows_before=before.stale_rows if before else 0,
        )
        self.rounds.append(new)
        self.promotions.close(self.order.last_settled)

    def _record(self, this_round: Round, entry: Manifest | Review | Confirmation) -> None:
        match entry:
            case Rollout():
                self._collect(this_round, entry)
            case Train():
                self._forget_training(this_round)
                this_round.train = _brief(entry)
                this_round.stage_configs = {**this_round.stage_configs, "train": entry.config}
                self.learners = [
                    n for n in (*self.learners, this_round.number) if n not in entry.pruned
                ]
            case EvaluationPart():
                this_round.parts = with_part(this_round.parts, entry.shard, _brief(entry))
            case Evaluation():
                rescored = {"rescored": None, "rescored_held_out": None, "rescored_scenarios": {}}
                this_round.evaluation = _brief(entry, **rescored)
                this_round.parts = {}
                self._add_evidence(this_round, entry, entry)
                if again := entry.rescored_results():
                    with self.rounds.changing(again.scores.round) as rescored:
                        self._add_evidence(rescored, again, entry)
                if entry.round == self.last_trained:
                    self.promotions.decide(entry)
            case Review(shard=int(shard)):
                this_round.review_parts = with_part(this_round.review_parts, shard, _brief(entry))
            case Review():
                this_round.review_parts = {}
                self._add_evidence(this_round, entry, entry)
            case Confirmation():
                decision = None if entry.rerun else (entry.promoted, entry.reason)
                self._add_evidence(
                    this_round,
                    entry,
                    entry,
                    attempt=entry.attempt,
                    significance=entry.significance,
                    decision=decision,
                )
                if not entry.rerun:
                    self.attempt, self.attempt_parts = None, []
                if entry.promoted:
                    self.promotions.promote(entry.round)

    def _add_evidence(
        self, to: Round, results: Results, entry: Evaluation | Review | Confirmation, **more: Any
    ) -> None:
        evidence = Evidence(
            **results.results(),
            entry=self.entries + 1,
            time=entry.time,
            config=entry.config,
            stamp=entry.stamp or self.simulator,
            findings=entry.findings,
            study=entry.study if isinstance(entry, Confirmation) else None,
            **more,
        )
        to.evidence = [*to.evidence, evidence]

    def _collect(self, this_round: Round, entry: Rollout) -> None:
        self._forget_training(this_round)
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
        self.survey = entry.survey or self.survey
        if entry.scenario is not None:
            self.collected_in = self.collected_in | {entry.scenario}

    def _forget_training(self, this_round: Round) -> None:
        if this_round.train:
            this_round.train, this_round.evaluation, this_round.evidence = None, None, []
            this_round.parts, this_round.review_parts = {}, {}
            self.inherited = {n: x for n, x in self.inherited.items() if n != this_round.number}
            self.promotions.withdraw(this_round.number)
            self.learners = [number for number in self.learners if number != this_round.number]
            if self.attempt and self.attempt.round == this_round.number:
                self.attempt, self.attempt_parts = None, []

    def _record_promotion(self, cause: Any) -> None:
        if isinstance(cause, Rollout | Train):
            reason = f"a rerun superseded round {cause.round}"
        elif cause.round == self.promoted_round:
            reason = cause.reason
        else:
            reason = f"round {cause.round} was judged again, and {cause.reason}"
        now = self.round(self.promoted_round or 0)
        scores = [each for each in now.evidence if each.attempt is None] if now else []
        self.promotions.record_change(cause.time, reason, scores[-1] if scores else None)


def with_part(parts: Mapping[int, Part], shard: int, new: Part) -> dict[int, Part]:
    """By shard, the new part and those that were played under the same config and code."""
    kept = {n: x for n, x in parts.items() if (x.config, x.stamp) == (new.config, new.stamp)}
    return dict(sorted((kept | {shard: new}).items()))


def _brief(manifest: Any, **emptied: Any) -> Any:
    return manifest.model_copy(update={"versions": {}, **emptied})
