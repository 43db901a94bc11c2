"""How a run's rounds follow from each other. Nothing else assumes the answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..config.model import BASELINE_STEPS, Config, RolloutConfig

OPEN_ROUNDS = 2
"""The newest round, and the one before it, which may still be owed its evaluation."""


@dataclass(frozen=True)
class RoundOrder:
    newest: int
    """The newest round that has begun."""
    last_trained: int
    config_of: Callable[[int], Mapping[str, Any]]
    """The stored config that a round began with, or will begin with."""

    def lag(self, round: int) -> int:
        return self.config_of(round).get("rollout", {}).get("lag", 0)

    def collected_by(self, round: int) -> int:
        """The round whose policy plays this round's episodes. 0 is the policy before round 1."""
        # There is no policy worth playing until round 1 has cloned one.
        clones = self.config_of(round).get("start_from") in ("logs", "baseline")
        return max(round - 1 - self.lag(round), 1 if clones and round > 1 else 0)

    def is_closed(self, round: int, stage: str) -> bool:
        """Whether later rounds build on its samples or its checkpoint, which then never change."""
        if stage == "rollout":
            return round < self.newest
        return round < self.last_trained or round <= self.collected_by(self.newest)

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
        width = 1 if config.env.vector else settings.num_envs  # it takes one observation at a time
        return settings.model_copy(update={"steps": steps, "num_envs": width})
    if not settings.steps or (round == 1 and config.start_from == "logs"):
        return settings.model_copy(update={"steps": 0, "shards": 1})
    return settings


def shards_of(config: Config, stage: str, round: int) -> int:
    if stage == "rollout":
        return rollout_of(config, round).shards
    return 1 if stage in ("train", "probe") else config.evaluate.shards
