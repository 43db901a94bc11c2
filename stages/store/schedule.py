"""How a run's rounds follow from each other. Nothing else assumes the answers."""

from dataclasses import dataclass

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
