"""How often each row of the replay is drawn: one product of all that the plan says of it."""

import numpy as np

from ..plan.charges import Charges
from ..store.plan import Plan

_HALF_FROM = 10_000  # recent rows, from which on they get half of the draws
_FEWEST_KNOWN = 5000  # rows. Those whose cost is unknown make up the number.
_LEAD_UP = 5  # steps before a row that is near a limit
_NEAR_SHARE, _MOST_REPEATS = 0.2, 30  # of the draws; times as often as another row


def row_weights(plan: Plan, charges: Charges) -> np.ndarray | None:
    """For the rows that have not faded, oldest first. None if all are alike."""
    weights = _recent(len(charges.near), plan.recent_rows) * _near(charges.near)
    weights *= _known(charges.unknown)
    return weights if np.ptp(weights) else None


def draw_rows(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    ends = np.cumsum(weights)
    return np.searchsorted(ends, rng.random(count) * ends[-1], side="right").clip(max=len(ends) - 1)


def _recent(size: int, recent: int) -> np.ndarray:
    """A long log would drown out the simulator's own rows (RLPD, arXiv 2302.02948)."""
    return _with_share(np.arange(size) >= size - recent, 0.5 * min(recent / _HALF_FROM, 1))


def _near(near: np.ndarray) -> np.ndarray:
    """The few rows that lead up to a limit would otherwise teach little."""
    leading = np.convolve(near, np.ones(_LEAD_UP + 1))[_LEAD_UP:] > 0
    return np.minimum(_with_share(leading, _NEAR_SHARE), _MOST_REPEATS)


def _known(unknown: np.ndarray) -> np.ndarray:
    """Rows without a limit's metric would teach that breaking it costs no more than keeping it."""
    spare = max(_FEWEST_KNOWN - int((~unknown).sum()), 0)
    return np.where(unknown & (np.cumsum(unknown[::-1])[::-1] > spare), 0.0, 1.0)


def _with_share(chosen: np.ndarray, share: float) -> np.ndarray:
    """Weights that give the chosen rows at least this share of the draws."""
    usual = chosen.mean()
    if not 0 < usual < share:
        return np.ones(len(chosen))
    return np.where(chosen, share * (1 - usual) / ((1 - share) * usual), 1.0)
