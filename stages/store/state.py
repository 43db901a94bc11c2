"""What a run's log adds up to."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from ..spaces import Spaces
from .entries import (
    FORMAT,
    Configured,
    Entry,
    Evaluation,
    EvaluationPart,
    Forked,
    Rollout,
    Scores,
    Stage,
    Target,
    Train,
)


class Round(BaseModel):
    """A round's manifests that have not been superseded."""

    number: int
    config: str
    steps_before: int
    rollouts: dict[int, Rollout] = {}
    train: Train | None = None
    parts: dict[int, EvaluationPart] = {}
    evaluation: Evaluation | None = None

    @property
    def shards(self) -> list[Rollout]:
        return [self.rollouts[shard] for shard in sorted(self.rollouts)]

    @property
    def collected(self) -> bool:
        return any(rollout.shards == len(self.rollouts) for rollout in self.rollouts.values())

    @property
    def env_steps(self) -> int:
        return sum(rollout.env_steps for rollout in self.rollouts.values())


class State(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    entries: int = 0
    current: Configured | None = None
    configs: dict[str, dict[str, Any]] = {}
    targets: dict[str, int] = {}
    spaces: dict[str, Spaces] = {}
    rounds: list[Round] = []
    champions: list[Scores] = []
    """Each round that was promoted, in order, with the scores to beat."""
    learners: list[int] = []
    """The rounds whose learner files are kept."""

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

    @property
    def promoted_round(self) -> int | None:
        return self.champions[-1].round if self.champions else None

    def champion_before(self, number: int) -> Scores | None:
        """What a round has to beat: the promoted one, unless it is that round itself."""
        return next((scores for scores in reversed(self.champions) if scores.round < number), None)

    def steps_through(self, number: int) -> int:
        found = self.round(number)
        return found.steps_before + found.env_steps if found else 0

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
        if stage == "rollout":
            return policies
        if not own or not own.collected:
            return None
        samples = [file.sha256 for rollout in own.shards for file in rollout.files()]
        return [*policies, *(checkpoint.learner.sha256 for checkpoint in checkpoints), *samples]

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
            case Rollout():
                self._collect(entry)
            case Train():
                own = self.rounds[entry.round - 1]
                self._forget_training(own)
                own.config, own.train = entry.config, _brief(entry)
                self.learners = [n for n in (*self.learners, own.number) if n not in entry.pruned]
            case EvaluationPart():
                self.rounds[entry.round - 1].parts[entry.shard] = _brief(entry)
            case Evaluation():
                self._judge(entry)
        self.entries += 1

    def _collect(self, entry: Rollout) -> None:
        if entry.round > len(self.rounds):
            steps = self.steps_through(entry.round - 1)
            self.rounds.append(Round(number=entry.round, config=entry.config, steps_before=steps))
        own = self.rounds[entry.round - 1]
        self._forget_training(own)
        if entry.config != own.config:
            own.config, own.rollouts = entry.config, {}
        # Bulky details stay in the log only, which keeps snapshots small.
        own.rollouts = own.rollouts | {entry.shard: _brief(entry, episodes=[], spaces={})}
        self.spaces = self.spaces | entry.spaces

    def _forget_training(self, own: Round) -> None:
        if own.train:
            own.train, own.evaluation, own.parts = None, None, {}
            self.champions = [scores for scores in self.champions if scores.round != own.number]
            self.learners = [number for number in self.learners if number != own.number]

    def _judge(self, entry: Evaluation) -> None:
        own = self.rounds[entry.round - 1]
        own.evaluation, own.parts = _brief(entry), {}
        if entry.round == len(self.rounds):
            own.config = entry.config
        if entry.round == self.last_trained:
            earlier = [scores for scores in self.champions if scores.round < entry.round]
            if entry.rescored:
                earlier[-1] = entry.rescored
            self.champions = [*earlier, entry.scores] if entry.promoted else earlier


def _brief(manifest: Any, **emptied: Any) -> Any:
    return manifest.model_copy(update={"versions": {}, **emptied})
