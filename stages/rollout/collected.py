"""What a shard's worker hands back: its rows as Parquet, and metrics about its episodes."""

from dataclasses import dataclass, field
from typing import Literal

from ..batches.parquet import BatchMetadata
from ..config.model import Config
from ..spaces.definitions import Spaces
from ..store.entries import Distribution, EpisodeResult

Source = Literal["policy", "random", "baseline"]
"""Who chooses the actions. It is the column `source`."""


@dataclass(frozen=True)
class Rows:
    """Of one policy."""

    parquet: bytes
    count: int
    relabelled: int
    masked: bool


@dataclass(frozen=True)
class Collected:
    rows: dict[str, Rows] = field(default_factory=dict)
    env_steps: int = 0
    returns: list[float] = field(default_factory=list)
    """Of the episodes that ended."""
    episodes: list[EpisodeResult] = field(default_factory=list)
    """A vector simulator's are not listed, since they have no seeds of their own."""
    custom_metrics: dict[str, Distribution] = field(default_factory=dict)
    histograms: dict[str, Distribution] = field(default_factory=dict)
    time_limit: int | None = None


def batch_metadata(config: Config, spaces: Spaces) -> BatchMetadata:
    return BatchMetadata(
        spaces=spaces,
        env_version=config.env.version,
        gamma=config.train.discount,
        n_step=config.train.return_steps,
    )
