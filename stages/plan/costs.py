"""One end of a limit as a cost in each step."""

from dataclasses import dataclass

import numpy as np

from ..batches.sample_batch import SEED, SampleBatch
from ..spaces.action_range import ActionRange
from ..spaces.definitions import Spaces
from ..spaces.names import observed_signal
from ..store.plan import Multiplier

UNKNOWN = np.inf
"""The metric in rows that were stored without it. NaN is a step whose info did not have it."""
SIGNS = {"min": -1, "max": 1}


def step_metric(name: str, rows: SampleBatch, spaces: Spaces) -> np.ndarray:
    """Each row's value, of whole episodes."""
    if name.startswith("info_") or name == SEED:
        if name not in rows or rows[name].dtype == object or rows[name].size != rows.count:
            return np.full(rows.count, UNKNOWN)
        values = rows[name].ravel().astype(float)
        return np.where(np.isfinite(values), values, np.nan)
    if name.startswith("obs_"):
        place = observed_signal(spaces.observation, name)
        return np.full(rows.count, np.nan) if place is None else rows["new_obs"][:, place] * 1.0
    actions = rows["actions"].reshape(rows.count, -1).astype(float)
    scale = ActionRange(spaces.action)
    if name == "saturation":
        return scale.at_a_bound(actions)
    return np.where(rows["t"] > 0, np.append(np.nan, scale.changes(actions)), np.nan)


@dataclass(frozen=True)
class Cost:
    """For a lower end, `values` and `level` are negated, so that more is always worse."""

    values: np.ndarray
    """The metric in each row, or NaN. Some row has one."""
    starts: np.ndarray
    """Which rows begin an episode."""
    level: float
    of: str
    """`sum`, `mean` or `last`, or else `worst` or `best` for an extreme."""
    margin: float | None
    """None for a limit on the mean over episodes."""

    @classmethod
    def of_rows(cls, multiplier: Multiplier, values: np.ndarray, t: np.ndarray) -> "Cost | None":
        """Of the rows whose metric is known. None if there is nothing to charge by."""
        known = values != UNKNOWN
        if multiplier.level is None or np.isnan(values[known]).all():
            return None
        sign, of = SIGNS[multiplier.end], multiplier.of
        if of in SIGNS:
            of = "worst" if of == multiplier.end else "best"
        starts = t[known] == 0
        starts[0] = True
        return cls(sign * values[known], starts, sign * multiplier.level, of, multiplier.margin)

    @property
    def is_local(self) -> bool:
        """Whether it is 0 away from the level, and so changes nothing that is learnt there."""
        return self.margin is not None and self.of in ("worst", "last")

    def amounts(self) -> np.ndarray:
        """The cost of each row."""
        values = self.values
        if self.of == "sum":
            return np.nan_to_num(values)
        if self.of == "mean":  # measured from the level, so that an episode's length is free
            return np.nan_to_num(values - self.level, nan=float(np.nanmean(values)) - self.level)
        if self.of == "best":
            episodes = np.split(values, np.flatnonzero(self.starts)[1:])
            values = np.concatenate([np.fmin.accumulate(each) for each in episodes])
        if self.margin is not None:
            values = self._nearness(values, self.margin)
        return np.nan_to_num(values) if self.of == "worst" else self._increments(values)

    def of_episodes(self) -> np.ndarray:
        """Each episode's metric."""
        values = self.values
        first = np.flatnonzero(self.starts)
        known = ~np.isnan(values)
        if self.of == "last":
            rows = np.maximum.reduceat(np.where(known, np.arange(len(values)), -1), first)
            return np.append(values, np.nan)[rows]
        if self.of in ("worst", "best"):
            return (np.fmax if self.of == "worst" else np.fmin).reduceat(values, first)
        sums = np.add.reduceat(np.nan_to_num(values), first)
        steps = np.maximum(np.add.reduceat(known.astype(int), first), 1)
        return sums if self.of == "sum" else sums / steps

    def _nearness(self, values: np.ndarray, margin: float) -> np.ndarray:
        """A rare yes or no teaches little, so the cost sets in early.

        It rises ever more steeply, to 1 at the level, so that working near the level stays cheap.
        Beyond that it grows ever more slowly, or one runaway would drown out all other rows.
        """
        if not margin:
            return np.where(np.isnan(values), np.nan, values > self.level)
        depth = np.maximum((values - self.level) / margin + 1, 0)
        return np.minimum(depth, 1) ** 2 + 4 * np.log1p(np.maximum(depth - 1, 0) / 2)

    def _increments(self, values: np.ndarray) -> np.ndarray:
        """They add up to an episode's last value, less what episodes usually begin with."""
        rows = np.flatnonzero(~np.isnan(values))
        known = values[rows]
        first = np.diff(np.cumsum(self.starts)[rows], prepend=0) > 0
        amounts = np.zeros(len(values))
        amounts[rows] = known - np.where(first, np.median(known[first]), np.roll(known, 1))
        return amounts
