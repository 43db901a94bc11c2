"""What a list of returns says: its means, and how far they can be trusted."""

from collections.abc import Sequence

import numpy as np

# Each is the mean of a share of the sorted returns (Agarwal et al., 2021, arXiv 2108.13264).
SHARES = {"mean": (0.0, 1.0), "iqm": (0.25, 0.75), "worst_tenth": (0.0, 0.1)}
_RESAMPLES = 2000
_AT_ONCE = 1 << 20  # values


def _weights(count: int) -> np.ndarray:
    """[count, share]. A return that lies across the end of a share counts in part."""
    low, high = np.transpose([*SHARES.values()])
    edges = np.clip(np.arange(count + 1)[:, None] / count, low, high)
    return np.diff(edges, axis=0) / (high - low)


def describe_returns(returns: Sequence[float]) -> dict[str, float]:
    ordered = np.sort(returns)
    # From the lowest, so that equal returns give exactly that value and meet a limit of it.
    means = ordered[0] + (ordered - ordered[0]) @ _weights(len(ordered))
    metrics = dict(zip(SHARES, means.tolist(), strict=True))
    extremes = {"min": float(ordered[0]), "max": float(ordered[-1])}
    return metrics | {"mean": sum(returns) / len(returns), "std": float(ordered.std()), **extremes}


def bootstrap(values: Sequence[float]) -> dict[str, tuple[float, float]]:
    """A 95% percentile interval of each mean. The same values always give the same intervals."""
    ordered = np.sort(values)
    rng = np.random.default_rng(0)
    count = len(ordered)
    weights = _weights(len(ordered))
    rows = max(_AT_ONCE // count, 1)
    means = [
        ordered[np.sort(rng.integers(count, size=(min(rows, _RESAMPLES - done), count)))] @ weights
        for done in range(0, _RESAMPLES, rows)
    ]
    ends = np.quantile(np.concatenate(means), [0.025, 0.975], axis=0).T.tolist()
    return {name: (low, high) for name, (low, high) in zip(SHARES, ends, strict=True)}


def wilson(successes: int, count: int) -> tuple[float, float]:
    """A rate's 95% interval. A bootstrap would claim certainty after ten successes in ten."""
    z2 = 1.96**2
    middle = (successes + z2 / 2) / (count + z2)
    reach = (z2 * (successes * (count - successes) / count + z2 / 4)) ** 0.5 / (count + z2)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)
