"""The reward that no action changes, as a regression on the signals that no action moves.

Taking it out leaves the best policy as it is (Dietterich et al., 2018, arXiv 1806.01584), and lets
the critics see what the actions earn.
"""

import numpy as np

from ..store.plan import Polynomial

MOST_SQUARED = 12  # signals. With more, the polynomial is linear.
_RIDGE = 1e-6


def fit_polynomial(obs: np.ndarray, rewards: np.ndarray, columns: list[int]) -> Polynomial:
    """Its mean over these rows is 0, so that ending an episode is worth what it was."""
    signals = obs[:, columns].astype(float)
    means = signals.mean(axis=0)
    deviations = signals.std(axis=0)
    deviations[deviations == 0] = 1
    terms = quadratic_terms((signals - means) / deviations, MOST_SQUARED)
    return Polynomial(
        columns=columns,
        means=means.tolist(),
        deviations=deviations.tolist(),
        coefficients=ridge(terms, rewards - rewards.mean(), _RIDGE).tolist(),
    )


def evaluate_polynomial(polynomial: Polynomial, obs: np.ndarray) -> np.ndarray:
    signals = (obs[:, polynomial.columns] - polynomial.means) / polynomial.deviations
    parts = np.array_split(signals, len(signals) // 50_000 + 1)
    return np.concatenate(
        [quadratic_terms(x, MOST_SQUARED) @ polynomial.coefficients for x in parts]
    )


def quadratic_terms(signals: np.ndarray, most: int) -> np.ndarray:
    """1 and each signal, and if there are at most so many, the product of each two."""
    first, second = np.triu_indices(signals.shape[1] if signals.shape[1] <= most else 0)
    return np.hstack([np.ones((len(signals), 1)), signals, signals[:, first] * signals[:, second]])


def ridge(terms: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """The coefficients of a least-squares fit, for terms of about unit size."""
    gram = np.einsum("ri,rj->ij", terms, terms)  # not BLAS, whose sums depend on its threads
    gram += penalty * len(terms) * np.eye(len(gram))
    return np.linalg.solve(gram, np.einsum("ri,r...->i...", terms, targets))
