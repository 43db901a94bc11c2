"""Whether the fitted simulator can follow the log at all.

It is compared with a linear model that is fitted to the same rows and knows no physics. A signal
that neither predicts is noise. One that only the linear model predicts shows a wrong structure.
"""

import numpy as np

from ..monitoring.replaying import Windows
from .fitting import Fit, errors_of
from .model import Model

_TIMES_WORSE = 2
_SMALL = 0.15  # of the error of holding the first value


def misses(model: Model, fit: Fit, held_out: Windows, deviation: np.ndarray) -> np.ndarray:
    """For each signal, its error as a multiple of what is tolerated."""

    def mean_square(predicted: np.ndarray) -> np.ndarray:
        return (errors_of(predicted, held_out, deviation) ** 2).mean(axis=(0, 1))

    first, second = (model.predict(fit.point, held_out, n * len(held_out)) for n in (0, 1))
    own_noise = np.nan_to_num((first - second) / deviation) ** 2 / 2
    excess = np.maximum(mean_square(first) - own_noise.mean(axis=(0, 1)), 0)
    still = np.minimum(mean_square(held_out.obs[:, :1]), 1)
    linear = np.minimum(mean_square(_linear_prediction(fit.windows, held_out)), still)
    return np.sqrt(excess / np.maximum(_TIMES_WORSE**2 * linear, _SMALL**2 * still + 1e-6))


def _linear_prediction(fitted: Windows, held_out: Windows) -> np.ndarray:
    inputs = np.concatenate([fitted.obs[:, :-1], _recent_actions(fitted)], axis=2)
    inputs = inputs.reshape(-1, inputs.shape[2]).astype(float)
    middle, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12
    changes = np.diff(fitted.obs.astype(float), axis=1).reshape(len(inputs), -1)
    weights = np.linalg.lstsq((inputs - middle) / scale, changes - changes.mean(axis=0), 1e-4)[0]
    obs, predicted = held_out.obs[:, 0].astype(float), []
    ends = held_out.obs.min(axis=(0, 1)), held_out.obs.max(axis=(0, 1))
    for actions in _recent_actions(held_out).swapaxes(0, 1):
        change = (np.hstack([obs, actions]) - middle) / scale @ weights + changes.mean(axis=0)
        obs = (obs + change).clip(*ends)
        predicted.append(obs)
    return np.stack(predicted, axis=1)


def _recent_actions(windows: Windows) -> np.ndarray:
    actions, steps = (
        np.concatenate([windows.earlier, windows.actions], axis=1),
        windows.actions.shape[1],
    )
    lagged = [actions[:, n : n + steps] for n in range(windows.earlier.shape[1] + 1)]
    return np.concatenate(lagged, axis=2)
