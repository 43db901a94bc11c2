"""Least squares on windows of the log, each replayed from its first observation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from ..monitoring.replaying import Windows
from .model import Model

_LEAD_IN = 8  # one step in so many of a window is not counted, while hidden state settles
_LOST = 10  # deviations of its signal: the error of a step at which the simulator has diverged
_STARTS, _MOST_CHOICES, _BLOCKS = 8, 32, 16
_NUDGE, _MOST_NUDGED = 0.05, 16  # of a deviation; signals


@dataclass(frozen=True)
class Fit:
    point: np.ndarray
    windows: Windows
    precision: np.ndarray
    """Of the free arguments, allowing for errors that are correlated in time."""
    moved: np.ndarray
    """Which signals depend on the arguments."""
    error: float
    """Of those signals, in their deviations."""

    @property
    def steps(self) -> int:
        return self.windows.actions.shape[1]


def counted(values: np.ndarray) -> np.ndarray:
    """Of [..., steps, signals], the steps after the lead-in."""
    return values[..., values.shape[-2] // _LEAD_IN :, :]


def errors_of(predicted: np.ndarray, windows: Windows, deviation: np.ndarray) -> np.ndarray:
    """[windows, counted steps, signals], in deviations of each signal."""
    errors = counted(predicted - windows.obs[:, 1:]) / deviation
    return np.nan_to_num(errors, nan=_LOST).clip(-_LOST, _LOST)


def fit(
    model: Model, windows: Windows, deviation: np.ndarray, known: list[np.ndarray], search: bool
) -> Fit:
    """From the best of the `known` points, and with `search` of some others."""

    def errors(point: np.ndarray) -> np.ndarray:
        return errors_of(model.predict(point, windows), windows, deviation)

    def cost(point: np.ndarray) -> float:
        """The likelihood, when each signal has a noise of its own."""
        return float(np.log(_rms(errors(point))).sum())

    others = _spread_out(len(model.names)) if search else []
    point = min([*known, *others], key=cost)
    free = model.free
    jacobian = np.zeros(0)
    left = errors(point)
    # The weights, and the whole numbers, are better known the second time.
    for _ in range(2 if left.shape[-1] > 1 or model.whole.any() else 1):
        for n in np.flatnonzero(model.whole).tolist():
            choices = min(int(np.ptp(model.ends[:, n])) + 1, _MOST_CHOICES)
            point = min((_with(point, n, x) for x in np.linspace(0, 1, choices)), key=cost)
        noise = _rms(errors(point))
        starts = _effects_of_starts(model, point, windows, deviation, noise)

        def weighted(
            x: np.ndarray,
            point: np.ndarray = point,
            noise: np.ndarray = noise,
            starts: np.ndarray = starts,
        ) -> np.ndarray:
            off = (errors(_with(point, free, x - 1)) / noise).reshape(len(windows), -1, 1)
            return (off - starts @ (starts.swapaxes(1, 2) @ off)).ravel()

        # In [1, 2], since scipy's differences are relative, and observations have 7 digits.
        found = least_squares(
            weighted,
            point[free] + 1,
            bounds=(1, 2),
            diff_step=1e-3,
            ftol=1e-4,
            xtol=1e-4,
            max_nfev=30,
        )
        point = _with(point, free, found.x - 1)
        left = found.fun.reshape(left.shape) * noise
        jacobian = found.jac.reshape(*left.shape, -1) * (noise / _rms(left))[:, None]
    moved = np.abs(jacobian).max(axis=(0, 1, 3)) > 0
    error = float(_rms(errors(point))[moved].mean()) if moved.any() else np.inf
    return Fit(point, windows, _precision(jacobian, left / _rms(left)), moved, error)


def _effects_of_starts(
    model: Model, point: np.ndarray, windows: Windows, deviation: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """For each window, an orthonormal basis of the errors that another start would explain.

    A slow plant never forgets a start that noise or hidden state has made wrong. Leaving those
    errors out is the same as fitting each window's first observation.
    """
    usual = errors_of(model.predict(point, windows), windows, deviation)
    effects = []
    for signal in np.flatnonzero(np.isfinite(deviation))[:_MOST_NUDGED]:
        obs = windows.obs.copy()
        # Towards the mean, so that it stays a valid observation.
        inwards = np.where(obs[:, 0, signal] > obs[..., signal].mean(), -1, 1)
        obs[:, 0, signal] += (_NUDGE * deviation[signal] * inwards).astype(obs.dtype)
        nudged = errors_of(model.predict(point, replace(windows, obs=obs)), windows, deviation)
        effects.append(((nudged - usual) / noise).reshape(len(windows), -1))
    basis, sizes, _ = np.linalg.svd(np.stack(effects, axis=2), full_matrices=False)
    # What has died away after the lead-in explains nothing.
    return basis * (sizes > 0.1 * _NUDGE / noise.max())[:, None]


def _spread_out(size: int) -> np.ndarray:
    """A Latin hypercube."""
    levels = np.tile((np.arange(_STARTS) + 0.5) / _STARTS, (size, 1))
    return np.random.default_rng(0).permuted(levels, axis=1).T


def _precision(jacobian: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The textbook's JᵀJ, less by as much as blocks of the log disagree more than it expects."""
    rows = jacobian.reshape(errors.size, -1)
    textbook = rows.T @ rows
    pulls = np.array([x.sum(axis=0) for x in np.array_split(rows * errors.reshape(-1, 1), _BLOCKS)])
    ratios = np.linalg.eigvals(np.linalg.pinv(textbook) @ pulls.T @ pulls).real
    return textbook / max(ratios.max(), 1)


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt((errors**2).mean(axis=(0, 1))) + 1e-4


def _with(point: np.ndarray, places: int | np.ndarray, values: float | np.ndarray) -> np.ndarray:
    changed = point.copy()
    changed[places] = values
    return changed
