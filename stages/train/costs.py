"""One end of a limit as a cost in each step, and as an aim for whole episodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..batches.sample_batch import SEED, SampleBatch
from ..config.proof import UNSEEN
from ..spaces.action_range import ActionRange
from ..spaces.definitions import Spaces
from ..spaces.names import observed_signal

UNKNOWN = np.inf
"""The figure in rows that were stored without it. NaN is a step whose info did not have it."""
_MARGIN = 0.5  # of the figure's deviation: so far inside a limit on every step, the cost begins
_AWAY = 0.25  # of the episodes' deviation, by which the aim for their mean lies inside the limit
_SPARE = 0.1  # of the room under a limit on a mean, which the aim leaves free at least
_OF_THE_RATE = 0.25  # the share of an allowed rate that is aimed for
_NEVER = 0.01  # the rate for a limit that no episode of a confirmation may break
_STEEPNESS = 6  # a peak at the margin's inner edge counts as one violation in e⁶, or 400


def step_figure(name: str, rows: SampleBatch, spaces: Spaces) -> np.ndarray:
    """Each row's value, of a file's whole episodes."""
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


@dataclass
class Cost:
    """For a lower end, `values` and `level` are negated, so that more is always worse."""

    values: np.ndarray
    """The figure in each row, or NaN. Some row has one."""
    starts: np.ndarray
    """Which rows begin an episode."""
    level: float
    of: str
    """`sum`, `mean` or `last`, or else `worst` or `best` for an extreme."""
    rate: float | None
    """The share of episodes that may lie beyond the level. None for a limit on their mean."""

    @cached_property
    def room(self) -> float:
        """From the lowest figure that an episode could have, up to the level."""
        length = len(self.values) / self.starts.sum() if self.of == "sum" else 1
        return self.level - float(np.nanmin(self.values)) * length

    @cached_property
    def margin(self) -> float:
        """Where a single episode counts as near the level. It is 0 for a count that must be 0."""
        if self.of in ("sum", "mean"):
            return _AWAY * abs(self.room)
        low, high = np.nanquantile(self.values, [0.16, 0.84])  # a runaway must not widen it
        margin = _MARGIN * float((high - low) / 2 or np.nanstd(self.values))
        return min(margin, self.room / 2) if self.room >= 0 else margin

    def amounts(self, widening: float = 1.0) -> np.ndarray:
        """The cost of each row, with the margin so many times as wide."""
        values = self.values
        if self.of == "sum":
            return np.nan_to_num(values)
        if self.of == "mean":  # measured from the level, so that an episode's length is free
            return np.nan_to_num(values - self.level, nan=float(np.nanmean(values)) - self.level)
        if self.of == "best":
            episodes = np.split(values, np.flatnonzero(self.starts)[1:])
            values = np.concatenate([np.fmin.accumulate(each) for each in episodes])
        if self.rate is not None:
            values = self._nearness(
                values, min(widening * self.margin, max(self.room, self.margin))
            )
        return np.nan_to_num(values) if self.of == "worst" else self._increments(values)

    @property
    def is_rare(self) -> bool:
        """Whether hardly any episode may pass the level."""
        return self.rate is not None and self.rate <= UNSEEN

    @property
    def is_a_fence(self) -> bool:
        """Whether it is 0 away from a level that no episode should pass, and so does no harm."""
        return self.is_rare and self.of in ("worst", "last") and self.margin > 0

    def near_misses(self) -> np.ndarray:
        """For each episode, whether it came within half the margin of the level, or passed it."""
        values, first = self.values, np.flatnonzero(self.starts)
        known = ~np.isnan(values)
        if self.of == "last":
            rows = np.maximum.reduceat(np.where(known, np.arange(len(values)), -1), first)
            figures = np.append(values, np.nan)[rows]
        elif self.of in ("sum", "mean"):
            figures = np.add.reduceat(np.nan_to_num(values), first)
            figures /= np.maximum(np.add.reduceat(known * 1, first), 1) if self.of == "mean" else 1
        else:
            figures = (np.fmax if self.of == "worst" else np.fmin).reduceat(values, first)
        return figures > self.level - self.margin / 2

    @property
    def unit(self) -> float:
        """A large cost for one step."""
        if self.rate is not None and self.of not in ("sum", "mean"):
            return 1.0
        amounts = self.amounts()
        return 1.0 if np.isin(amounts, (-1, 0, 1)).all() else 2 * float(amounts.std()) or 1.0

    def excess(self, beyond: np.ndarray) -> float:
        """From how far some episodes lie beyond the level: above 0 if they miss the aim.

        It is in shares of the aim, so −1 is as good as can be. The aim lies inside the limit,
        because a confirmation must show that the limit is kept.
        """
        if self.rate is None and self.room:
            room = abs(self.room)
            inside = min(max(_SPARE * room, _AWAY * beyond.std()), (1 - _OF_THE_RATE) * room)
            return float(beyond.mean() + inside) / (room - inside)
        # A few episodes show no rare event, so those that come near count in part.
        events = (beyond > 0) * 1.0
        if self.margin:
            events = np.exp(_STEEPNESS * np.minimum(beyond / self.margin, 0))
        return float(events.mean()) / (_OF_THE_RATE * (self.rate or _NEVER)) - 1

    def _nearness(self, values: np.ndarray, margin: float) -> np.ndarray:
        """A rare yes or no teaches little, so the cost sets in early.

        It rises ever more steeply, to 1 at the level, so that working near the level stays cheap.
        From 2 on it hardly grows, or one runaway would drown out all other rows.
        """
        if not margin:
            return np.where(np.isnan(values), np.nan, values > self.level)
        depth = np.maximum((values - self.level) / margin + 1, 0)
        return np.minimum(depth**2, 2 + np.log1p(depth) / 10)

    def _increments(self, values: np.ndarray) -> np.ndarray:
        """They add up to an episode's last value, less what episodes usually begin with."""
        rows = np.flatnonzero(~np.isnan(values))
        known, first = values[rows], np.diff(np.cumsum(self.starts)[rows], prepend=0) > 0
        amounts = np.zeros(len(values))
        amounts[rows] = known - np.where(first, np.median(known[first]), np.roll(known, 1))
        return amounts
