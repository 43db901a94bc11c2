"""How far the arguments are spread: as wide as it takes to cover a part that was not fitted.

A fit's own confidence interval is far too narrow, because the model is wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..monitoring.replaying import Windows
from .fitting import Fit, counted, errors_of
from .model import Model

COVERED = 0.95
_DRAWS, _WIDENINGS = 32, 20
_EVEN = 12  # the precision of an even draw from [0, 1], which no spread needs to exceed
_TRIES = 50  # draws for each that is kept. If too few lie within the ranges, others are mirrored.
_TOLERATED = 1.25  # times the fit's error, one deviation away from it
_FINEST = 1e-4  # of an argument's range
# The log cannot tell two arguments apart from this correlation on, unless it fixes one to within
# this share of its range.
_ALIKE, _VAGUE = 0.9, 0.005


@dataclass(frozen=True)
class Band:
    widening: float
    coverage: float
    low: np.ndarray
    high: np.ndarray


def covariance(model: Model, chosen: Fit, other: Fit, deviation: np.ndarray) -> np.ndarray:
    """Short windows are misled by sensor noise, and long ones by unmeasured loads. How far the
    fits of two lengths disagree says by how much."""
    free, windows = model.free, chosen.windows
    bias = (chosen.point - other.point)[free]
    own = np.linalg.inv(chosen.precision + _EVEN * np.eye(len(free)))
    variances, axes = np.linalg.eigh(own + np.outer(bias, bias))
    deviations = np.sqrt(np.abs(variances))

    def error(offset: np.ndarray) -> float:
        point = chosen.point.copy()
        point[free] = (point[free] + offset).clip(0, 1)
        errors = errors_of(model.predict(point, windows), windows, deviation)
        return float(np.sqrt((errors[..., chosen.moved] ** 2).mean()))

    # The fit is linear only nearby. Further out, a direction that seems free spoils it.
    tolerated = _TOLERATED * error(np.zeros(len(free)))
    for n, axis in enumerate(axes.T):
        while (
            deviations[n] > _FINEST
            and max(error(x * deviations[n] * axis) for x in (-1, 1)) > tolerated
        ):
            deviations[n] /= 2
    return (axes * np.maximum(deviations, _FINEST) ** 2) @ axes.T


def draw(
    model: Model, centre: np.ndarray, covariance: np.ndarray, widening: float, count: int
) -> np.ndarray:
    """Whole sets of arguments, since they correlate. Those within their ranges come first."""
    variances, axes = np.linalg.eigh(covariance)
    deviations = np.minimum(widening * np.sqrt(np.abs(variances)), _EVEN**-0.5)
    normal = np.random.default_rng(0).standard_normal((_TRIES * count, len(variances)))
    points = np.tile(centre, (len(normal), 1))
    points[:, model.free] += (normal * deviations) @ axes.T
    outside = (np.abs(points - 0.5) > 0.5).any(axis=1)
    return np.abs((points[np.argsort(outside, kind="stable")[:count]] + 1) % 2 - 1)


def widened(model: Model, fit: Fit, covariance: np.ndarray, held_out: Windows) -> Band:
    """The narrowest that covers, or that covers about as much as any can."""
    margin = _margin(model, fit)
    logged = counted(held_out.obs[:, 1:])
    bands = []
    for widening in 1.5 ** np.arange(_WIDENINGS):
        points = enumerate(draw(model, fit.point, covariance, widening, _DRAWS), 1)
        played = np.array([model.predict(x, held_out, n * len(held_out)) for n, x in points])
        low = np.fmin.reduce(played) - margin
        high = np.fmax.reduce(played) + margin
        inside = (counted(low) <= logged) & (logged <= counted(high))
        bands.append(Band(float(widening), float(inside[..., fit.moved].mean()), low, high))
        whole_range = widening**2 * np.linalg.eigvalsh(covariance).min() * _EVEN > 1
        if bands[-1].coverage >= COVERED or whole_range:
            break
    best = max(each.coverage for each in bands)
    enough = COVERED if best >= COVERED else best - 0.02
    return next(each for each in bands if each.coverage >= enough)


def _margin(model: Model, fit: Fit) -> np.ndarray:
    """Three deviations of the sensor noise that the log has and the simulator lacks."""
    predicted = model.predict(fit.point, fit.windows)
    logged, simulated = (
        _noise(x)
        for x in (
            fit.windows.obs[:, 1:] - predicted,
            predicted - model.predict(fit.point, fit.windows, len(fit.windows)),
        )
    )
    # The first has the noise of both, and the second has the simulator's twice.
    return 3 * np.sqrt(np.maximum(logged**2 - simulated**2, 0))


def _noise(differences: np.ndarray) -> np.ndarray:
    steps = np.ma.masked_invalid(np.diff(differences, axis=1)).reshape(-1, differences.shape[-1])
    return 1.48 * np.ma.median(np.abs(steps), axis=0).filled(0) / np.sqrt(2)


def not_told_apart(fit: Fit, names: Sequence[str]) -> list[list[str]]:
    """Pairs that only act together, and single arguments of which the log says next to nothing."""
    posterior = np.linalg.inv(fit.precision + _EVEN * np.eye(len(names)))
    deviations = np.sqrt(np.diag(posterior))
    alike = np.triu(np.abs(posterior / np.outer(deviations, deviations)) > _ALIKE, 1)
    alike &= np.minimum.outer(deviations, deviations) > _VAGUE
    pairs: list[list[str]] = [
        [names[int(a)], names[int(b)]] for a, b in np.argwhere(alike).tolist()
    ]
    unknown = np.diag(fit.precision) < _EVEN
    return pairs + [[name] for name, flag in zip(names, unknown, strict=True) if flag]
