"""What a brief try of the simulator found. It is read where Gymnasium is not installed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SimulatorTiming:
    steps: int
    seconds: float
    lengths: list[int]
    """Of the episodes that ended."""
    terminations: int
    """How many of those terminated."""
    time_limited: bool
    repeats: bool
    """Whether the same seed and actions gave the same observations and rewards again."""
    vector_row_seconds: float | None = None
    """What one simulator's step costs when a vector of them steps together."""
