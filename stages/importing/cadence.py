"""Telling a log's gaps from its steady steps, by its clock."""

from dataclasses import dataclass

import numpy as np

_GAP = 1.5  # times the usual interval, so that jitter is no gap and one missing row is


@dataclass(frozen=True)
class Cadence:
    """The waits from one row to the next that are no gap."""

    shortest: float
    longest: float
    rows_per_stamp: int = 0
    """If several share each stamp: the fewest of a stamp that lacks none."""

    @classmethod
    def of(cls, waits: np.ndarray) -> "Cadence":
        """A stamp that is coarser than the period rounds the waits, in a steady beat."""
        waits = np.round(waits, 6)
        usual = float(np.quantile(waits, 0.5, method="lower"))
        if not usual:
            ticks = np.flatnonzero(waits > 0)
            tick = float(np.quantile(waits[ticks], 0.5, method="lower")) if len(ticks) else 0.0
            return cls(0, _GAP * tick, _beat(ticks))
        values, counts = np.unique(
            waits[(waits != usual) & (waits >= 0) & (waits <= 2 * usual)], return_counts=True
        )
        other = float(values[counts.argmax()]) if len(values) else usual
        resolution = abs(other - usual)
        if resolution > usual / 4 and _beat(np.flatnonzero(waits == other)):
            return cls(min(usual, other), max(usual, other) + resolution / 4)
        return cls(np.nextafter(0, 1), _GAP * usual)

    def joins(self, waits: np.ndarray, possible: np.ndarray) -> np.ndarray:
        """Which of the rows that may be followed by the next are."""
        waits = np.round(waits, 6)
        steady = possible & (waits >= self.shortest) & (waits <= self.longest)
        if not self.rows_per_stamp:
            return steady
        # A stamp with too few rows has a gap somewhere, unless the log begins or ends in it.
        last = ~steady | (waits > 0)
        stamps = np.cumsum(np.roll(last, 1)) - 1
        ends = np.flatnonzero(last)
        inner = steady[ends] & np.roll(steady[ends], 1)
        holed = (inner & (np.bincount(stamps) < self.rows_per_stamp))[stamps]
        return steady & ~holed & ~np.roll(holed, -1)


def _beat(places: np.ndarray) -> int:
    """The shortest usual distance between them, if they come regularly, and else 0."""
    if len(distances := np.diff(places)) < 2:
        return 0
    middle = int(np.median(distances))
    usual, counts = np.unique(distances[np.abs(distances - middle) <= 1], return_counts=True)
    regular = counts.sum() >= 0.8 * len(distances)
    return int(usual[counts >= counts.max() / 4].min()) if regular else 0
