"""What a run's log adds up to."""

from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ..config.model import fingerprint
from ..spaces.definitions import Spaces
from .entries import (
    FORMAT,
    Attempt,
    Code,
    Configured,
    ConfirmationPart,
    File,
    Imported,
    Pin,
    Samples,
    Started,
    Train,
)
from .plan import Survey
from .promotions import Begun, Promotions
from .results import Breach
from .round_order import RoundOrder
from .rounds import Held, Round, Rounds
from .steps import Step, StepKind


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
        imports = self.imports.get(number, ())
        shards = this_round.shards if this_round else ()
        found = [x for each in imports for x in each.samples.get(policy_id, ())]
        found += [each.samples[policy_id] for each in shards if policy_id in each.samples]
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
