"""One-sided confidence bounds. `significance` is the chance that the truth lies beyond one.

scipy is loaded on first use, so that serving a policy never needs it.
"""

import numpy as np

from ..store.estimates import SHARES, describe_returns

_REACH = 3.0  # in standard errors: how far a sample's share may lie from the true one


def rate_at_most(events: float, episodes: float, significance: float) -> float:
    """The exact bound of Clopper and Pearson."""
    from scipy.special import betaincinv

    if events >= episodes:
        return 1.0
    return float(betaincinv(events + 1, episodes - events, 1 - significance))


def rate_at_least(events: float, episodes: float, significance: float) -> float:
    return 1 - rate_at_most(episodes - events, episodes, significance)


def mean_at_least(values: np.ndarray, significance: float, times: float = 1.0) -> float:
    """Student's bound, widened where rare values lie far below the others.

    Student's alone takes one disaster in a hundred episodes for noise. The widening is Hall's
    (1992, "On the removal of skewness by transformation"). With `times`, it is the bound that so
    many times as many such values would give.
    """
    from scipy.special import stdtrit

    if len(values) < 2:
        return -np.inf
    if not np.ptp(values):
        return float(values[0])
    count = max(len(values) * times, 1.5)
    errors = values - values.mean()
    reach = -stdtrit(count - 1, significance)
    skew = np.mean((errors / errors.std()) ** 3) / np.sqrt(count)
    if skew < -1e-6:
        reach = max(reach, 3 / skew * (np.cbrt(1 + skew * (reach - skew / 6)) - 1))
    return float(values.mean() - reach * errors.std(ddof=1) / np.sqrt(count))


def mean_at_most(values: np.ndarray, significance: float, times: float = 1.0) -> float:
    return -mean_at_least(-values, significance, times)


def contributions(metric: str, values: np.ndarray) -> np.ndarray:
    """A value for each episode, whose mean is the metric and varies as the metric does.

    That is the metric plus the episode's influence on it. So the bounds of a mean serve for the
    trimmed means and the deviation too.
    """
    if metric not in ("iqm", "worst_tenth", "std") or not len(values):
        return values
    estimate = describe_returns(values.tolist())[metric]
    if metric == "std":
        # Between two equal peaks all values lie equally far from the sample's mean, but not from
        # the true one.
        shift = _REACH * estimate / np.sqrt(len(values))
        squares = ((values - values.mean() + side * shift) ** 2 for side in (-1, 1))
        influence = max(squares, key=np.var) / (2 * estimate or 1)
    else:
        low, high = SHARES[metric]
        # The true quantiles may lie across a gap between two peaks from the sample's own.
        reach = _REACH * np.sqrt(np.array([low * (1 - low), high * (1 - high)]) / len(values))
        shares = np.clip([low - reach[0], high + reach[1]], 0, 1)
        influence = np.clip(values, *np.quantile(values, shares)) / (high - low)
    return estimate + (influence - influence.mean()) * bool(np.ptp(influence))
