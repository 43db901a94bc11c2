"""How a run's rounds follow from each other. Nothing else assumes the answers."""

from dataclasses import dataclass

from ..config.model import BASELINE_STEPS, Config, RolloutConfig

OPEN_ROUNDS = 2
"""The newest round, and the one before it, which may still be owed its evaluation."""


@dataclass(frozen=True)
class Schedule:
    newest: int
    """The newest round that has begun."""

    def collected_by(self, round: int) -> int:
        """The round whose policy plays this round's episodes. 0 is the untrained policy."""
        return round - 1

    def is_closed(self, round: int) -> bool:
        """Whether later rounds build on its samples and checkpoint, which then never change."""
        return round < self.newest

    def takes_evaluation(self, round: int) -> bool:
        """Whether an evaluation of the round may still decide on promotion, and store a video."""
        return round > self.last_settled

    @property
    def last_settled(self) -> int:
        """The newest round about which nothing can be decided any more."""
        return self.newest - OPEN_ROUNDS


def rollout_of(config: Config, round: int) -> RolloutConfig:
    """How a round collects. With no `steps`, it collects nothing."""
    settings = config.rollout
    if round == 1 and config.start_from == "baseline":
        steps = settings.baseline_steps or settings.steps or BASELINE_STEPS
        return settings.model_copy(update={"steps": steps})
    if not settings.steps or (round == 1 and config.start_from == "logs"):
        return settings.model_copy(update={"steps": 0, "shards": 1})
    return settings


def shards_of(config: Config, stage: str, round: int) -> int:
    if stage == "rollout":
        return rollout_of(config, round).shards
    return config.evaluate.shards if stage == "evaluate" else 1
