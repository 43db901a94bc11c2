"""Two ways to predict a log's next steps as the simulator would."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from .replaying import Windows, predict

_WINDOWS = 20  # in each piece
_LAGS, _MOST_MULTIPLIED, _MOST_FITTED = 3, 16, 10_000  # steps, signals, rows
_RIDGE = 1e-4
_HUGE = 1e30  # the error of a piece in which the simulator always fails
_FAILED = 1e4  # times a typical error
_OUTLIER = 5  # times the median error


class Errors(NamedTuple):
    """Each is [pieces, signals]. Neither is moved by a few large errors, as at a new set point."""

    size: np.ndarray
    bias: np.ndarray


class Resimulation:
    """The simulator itself, started from the log.

    Each piece is predicted by the mix of the candidates' predictions that suits it best, so a plant
    anywhere in the declared range passes.
    """

    steps = 4

    def __init__(
        self, call: Callable[..., Any], config: Config, candidates: Sequence[dict[str, Any]]
    ) -> None:
        self._call, self._config, self._candidates = call, config, candidates
        self._scale: np.ndarray | None = None

    def errors(self, pieces: Sequence[SampleBatch]) -> Errors:
        windows = [Windows.of([each], self.steps, _WINDOWS) for each in pieces]
        joined = Windows.joined(windows)
        predicted = [self._call(predict, self._config, x, joined) for x in self._candidates]
        off = np.ma.masked_invalid(joined.obs[:, 1:] - np.array(predicted))
        if self._scale is None:  # from the simulator's own episodes, which come first
            self._scale = np.ma.median(np.abs(off), axis=(0, 1, 2)).filled(1) + np.finfo("f4").eps
        parts = np.split(off / self._scale, np.cumsum([*map(len, windows)])[:-1], axis=1)
        return _errors([_best_mix(each) * self._scale for each in parts])


class Regression:
    """It is fitted to the simulator's episodes, so that need not be able to start from a log."""

    steps = 1

    def __init__(self, played: Sequence[SampleBatch]) -> None:
        values = np.concatenate([signals_of(each) for each in played])
        self._middle = values.mean(axis=0)
        deviation = values.std(axis=0)
        self._scale = np.where(deviation > 0, deviation, np.inf)
        inputs, changes = map(np.concatenate, zip(*map(self._rows, played), strict=True))
        some = slice(None, None, len(inputs) // _MOST_FITTED + 1)
        self._weights = np.transpose([_robust_fit(inputs[some], x) for x in changes[some].T])

    def errors(self, pieces: Sequence[SampleBatch]) -> Errors:
        off = [changes - inputs @ self._weights for inputs, changes in map(self._rows, pieces)]
        return _errors([each[:, None] for each in off])

    def _rows(self, piece: SampleBatch) -> tuple[np.ndarray, np.ndarray]:
        """The inputs, and how the observation changes.

        Earlier actions stand for a dead time. Earlier observations would explain a bias away.
        """
        values = (signals_of(piece) - self._middle) / self._scale
        now, actions = values[_LAGS:-1], values[:, piece["obs"].shape[1] :]
        past = [actions[lag : lag + len(now)] for lag in range(_LAGS)]
        first, second = np.triu_indices(len(now.T) if len(now.T) <= _MOST_MULTIPLIED else 0)
        inputs = np.hstack([np.ones((len(now), 1)), now, *past, now[:, first] * now[:, second]])
        return inputs, np.diff(piece["obs"].astype(float), axis=0)[_LAGS:]


def signals_of(piece: SampleBatch) -> np.ndarray:
    """[steps, observed signals and actions]"""
    return np.hstack([piece["obs"], piece["actions"].reshape(piece.count, -1)], dtype=float)


def _best_mix(off: np.ndarray) -> np.ndarray:
    """From [candidates, windows, steps, signals], in typical errors. A failed step is masked."""
    from scipy.optimize import nnls

    reached = ~np.ma.getmaskarray(off).all(axis=0)
    errors = np.where(reached, np.ma.filled(off, _FAILED).clip(-_FAILED, _FAILED), 0)
    rows = errors.reshape(len(errors), -1).T
    rows = rows / np.maximum(np.abs(rows).min(axis=1, keepdims=True), 1)  # as at a new set point
    # The last row asks for a sum of 1. However far that is missed, the proportions are the best.
    shares = nnls(np.vstack([rows, np.ones(len(errors))]), np.append(np.zeros(len(rows)), 1))[0]
    return np.ma.masked_array(np.tensordot(shares / shares.sum(), errors, 1), ~reached)


def _errors(pieces: Sequence[np.ndarray]) -> Errors:
    """From each one's [windows, steps, signals]."""
    sizes, biases = [], []
    for off in pieces:
        size = np.ma.filled(np.ma.median(np.abs(off).mean(axis=1), axis=0), _HUGE)
        # A mean, since a sensor's noise cancels from one step to the next.
        bias = off.mean(axis=1).clip(-_OUTLIER * size, _OUTLIER * size).mean(axis=0)
        sizes.append(size)
        biases.append(np.ma.filled(bias, 0))
    return Errors(np.array(sizes), np.array(biases))


def _robust_fit(inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Least squares, in which rows that no fit explains count less and less."""
    counts = np.ones(len(wanted))
    weights = np.zeros(inputs.shape[1])
    for _ in range(4):
        weighted = inputs.T * counts / counts.sum()
        ridge = _RIDGE * np.eye(len(weights))
        weights = np.linalg.solve(weighted @ inputs + ridge, weighted @ wanted)
        errors = np.abs(wanted - inputs @ weights) + np.finfo("f4").tiny
        counts = np.minimum(2 * np.median(errors) / errors, 1) ** 2
    return weights
