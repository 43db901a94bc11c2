"""Whether the fitted simulator can follow the log at all.

It is compared with a linear model that is fitted to the same rows and knows no physics. A signal
that neither predicts is noise. One that only the linear model predicts shows a wrong structure.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..monitoring.replaying import Windows
from .fitting import Fit, errors_of
from .model import Model

_TIMES_WORSE = 2
_SMALL = 0.15  # of the error of holding the first value


def misses(model: Model, fit: Fit, held_out: Windows, deviation: np.ndarray) -> np.ndarray:
    """For each signal, its error as a multiple of what is tolerated."""

    def mean_square(predicted: np.ndarray) -> np.ndarray:
        """Of each window's later half, since only the linear model knows what came before it."""
        errors = errors_of(predicted, held_out, deviation)
        return (errors[:, errors.shape[1] // 2 :] ** 2).mean(axis=(0, 1))

    first, second = (model.predict(fit.point, held_out, n * len(held_out)) for n in (0, 1))
    own_noise = np.nan_to_num((first - second) / deviation) ** 2 / 2
    excess = np.maximum(mean_square(first) - own_noise.mean(axis=(0, 1)), 0)
    still = np.minimum(mean_square(held_out.obs[:, :1]), 1)
    linear = np.minimum(mean_square(_linear_prediction(fit.windows, held_out, ~fit.moved)), still)
    return np.sqrt(excess / np.maximum(_TIMES_WORSE**2 * linear, _SMALL**2 * still + 1e-6))


def _linear_prediction(fitted: Windows, held_out: Windows, unmoved: np.ndarray) -> np.ndarray:
    """By an ARX model, which runs on its own predictions. It is given the `unmoved` signals."""
    size = fitted.obs.shape[2]
    lags = fitted.earlier.shape[1] + 1
    recent = sliding_window_view(_rows(fitted), lags, axis=1).swapaxes(2, 3)
    inputs = recent.reshape(-1, recent[0, 0].size)
    changes = np.diff(fitted.obs.astype(float), axis=1).reshape(-1, size)
    middle = inputs.mean(axis=0)
    usual = changes.mean(axis=0)
    # In closed loop a set point tells of actions to come, so only what the arguments move counts.
    used = np.append(~unmoved, np.ones(fitted.actions.shape[2], bool))
    scale = np.where(np.tile(used, lags), inputs.std(axis=0) + 1e-12, np.inf)
    weights = np.linalg.lstsq((inputs - middle) / scale, changes - usual, 1e-4)[0]

    rows, predicted = _rows(held_out), []
    ends = held_out.obs.min(axis=(0, 1)), held_out.obs.max(axis=(0, 1))
    for step in range(held_out.actions.shape[1]):
        known = rows[:, step : step + lags]
        change = (known.reshape(len(rows), -1) - middle) / scale @ weights + usual
        predicted.append((known[:, -1, :size] + change).clip(*ends))
        rows[:, step + lags : step + lags + 1, :size] = predicted[-1][:, None]
    return np.stack(predicted, axis=1)


def _rows(windows: Windows) -> np.ndarray:
    own = np.concatenate([windows.obs[:, :-1], windows.actions], axis=2)
    return np.concatenate([windows.earlier, own], axis=1)
