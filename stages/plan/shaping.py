"""Crediting what an action stores at once, by potential-based shaping (Ng et al., 1999).

Charging a battery costs now and pays later, and the critics must find the small difference of those
two large amounts. Adding γ·Φ(s′) − Φ(s) to each reward leaves the best policy as it is, for any Φ.
If Φ is the worth of what is stored, the reward then shows that difference itself.
"""

from typing import NamedTuple

import numpy as np

from ..store.plan import Potential
from .exogenous import MOST_SQUARED, quadratic_terms, ridge

_RIDGE = 1e-6


class Transitions(NamedTuple):
    """The observations are without their images."""

    obs: np.ndarray
    new_obs: np.ndarray
    terminated: np.ndarray


def fit_potential(
    steps: Transitions, rewards: np.ndarray, moved: list[int], unmoved: list[int]
) -> Potential:
    """The one that best cancels the part of the reward that the observation does not predict."""
    obs = steps.obs.astype(float)
    deviations = np.where(np.ptp(obs, axis=0) > 0, obs.std(axis=0), 1)
    blank = Potential(
        moved=moved,
        unmoved=unmoved,
        means=obs.mean(axis=0).tolist(),
        deviations=deviations.tolist(),
        coefficients=[],
    )
    stored = _terms(blank, steps.new_obs) - _terms(blank, obs)
    sizes = np.where(stored.any(axis=0), np.sqrt((stored**2).mean(axis=0)), 1)
    predicted = quadratic_terms((obs - blank.means) / deviations, MOST_SQUARED)
    found = ridge(np.hstack([stored / sizes, predicted]), rewards.mean() - rewards, _RIDGE)
    return blank.model_copy(update={"coefficients": (found[: len(sizes)] / sizes).tolist()})


def shaping(potential: Potential, gamma: float, steps: Transitions) -> np.ndarray:
    """What is added to each step's reward."""
    before, after = (_terms(potential, x) @ potential.coefficients for x in steps[:2])
    return gamma * np.where(steps.terminated, 0, after) - before


def _terms(potential: Potential, obs: np.ndarray) -> np.ndarray:
    """Each moved signal, and its product with each unmoved one: an amount times its price."""
    signals = (obs[:, : len(potential.means)] - potential.means) / potential.deviations
    prices = quadratic_terms(signals[:, potential.unmoved], 0)
    return (signals[:, potential.moved, None] * prices[:, None]).reshape(len(obs), -1)
