"""Telling a sensor's absurd reading from the honest extremes of a column."""

import numpy as np

FEW = 3
"""So many values at each end of a column may be outliers. More of them are taken to be real."""
_AT_AN_END = 100


def sane_range(values: np.ndarray, factor: float, few: int = FEW) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value that is no outlier, for each column of [rows, …].

    Leave out a few values at each end. An outlier lies outside the rest by more than `factor` times
    their range. If the rest are all equal, as sparse rewards are, nothing is an outlier.
    """
    if len(values) < 4 * few:
        return values.min(axis=0), values.max(axis=0)
    ordered = np.partition(values, [few, len(values) - 1 - few], axis=0)
    lows = ordered[: few + 1].astype(float)
    highs = ordered[-1 - few :].astype(float)
    low, high = lows[-1], highs[0]
    reach = np.where(high > low, factor * (high - low), np.inf)
    return (
        np.where(lows >= low - reach, lows, low).min(axis=0),
        np.where(highs <= high + reach, highs, high).max(axis=0),
    )


def absurd_rewards(returns: np.ndarray, ends: np.ndarray, factor: float, few: int) -> np.ndarray:
    """Which rows have a broken sensor's reading, as opposed to a rare crash or a first success.

    Those are outliers too, and the rows that matter most. So an absurd value must be `factor` times
    further out again, and further still in a row that `ends` its episode, as crashes and goals do.
    """
    if len(returns) < 4 * few:
        return np.zeros(len(returns), bool)
    places = [few, len(returns) - 1 - few]
    size = np.abs(np.partition(returns, places)[places].astype(float)).max() or np.inf
    return np.abs(returns) > factor**2 * size * np.where(ends, _AT_AN_END, 1)
