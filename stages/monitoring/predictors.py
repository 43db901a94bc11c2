"""Two ways to predict a log's next steps as the simulator would."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from .replaying import Windows, predict

_WINDOWS, _WINDOWS_FOR_BIAS = 10, 50  # in each piece
_LAGS, _MOST_MULTIPLIED, _MOST_FITTED = 3, 16, 10_000  # steps, signals, rows
_RIDGE = 1e-4
_FAILED = 1e4  # times a typical error
_OUTLIER = 5  # times the median error


class Errors(NamedTuple):
    """Each is [pieces, signals]. Neither is moved by a few large errors, as at a new set point."""

    size: np.ndarray
    bias: np.ndarray


class Replay:
    """The simulator itself, started from the log.

    The size of an error is that of the mix of the candidates' predictions that suits its piece
    best, so a plant anywhere in the declared range passes. The bias is that of the first one.
    """

    name, steps = "the simulator, started from the log,", 4

    def __init__(
        self, call: Callable[..., Any], config: Config, candidates: Sequence[dict[str, Any]]
    ) -> None:
        self._call, self._config, self._candidates = call, config, candidates
        self._scale: np.ndarray | None = None

    def errors(self, pieces: Sequence[SampleBatch]) -> Errors:
        each = [self._off(arguments, pieces, _WINDOWS) for arguments in self._candidates]
        by_piece = [np.ma.stack(off) for off in zip(*each, strict=True)]
        if self._scale is None:  # from the simulator's own episodes, which come first
            typical = [np.ma.median(np.abs(off), axis=(0, 1, 2)) for off in by_piece]
            self._scale = np.ma.filled(np.ma.median(typical, axis=0), 1) + np.finfo("f4").eps
        sizes = [_size_of_best_mix(off / self._scale) * self._scale for off in by_piece]
        usual = self._off(self._candidates[0], pieces, _WINDOWS_FOR_BIAS)
        return Errors(np.array(sizes), np.array([_bias(off.mean(axis=1)) for off in usual]))

    def _off(
        self, arguments: dict[str, Any], pieces: Sequence[SampleBatch], most: int
    ) -> list[np.ndarray]:
        """For each piece, [windows, steps, signals]."""
        windows = [Windows.of([each], self.steps, most) for each in pieces]
        joined = Windows.joined(windows)
        off = joined.obs[:, 1:] - self._call(predict, self._config, arguments, joined)
        return np.split(np.ma.masked_invalid(off), np.cumsum([*map(len, windows)])[:-1])


class Regression:
    """For a simulator that cannot start from a log. It is fitted to the simulator's episodes."""

    name, steps = "a regression that was fitted to the simulator", 1

    def __init__(self, played: Sequence[SampleBatch]) -> None:
        values = np.concatenate([signals_of(each) for each in played])
        self._middle, deviation = values.mean(axis=0), values.std(axis=0)
        self._scale = np.where(deviation > 0, deviation, np.inf)
        inputs, changes = map(np.concatenate, zip(*map(self._rows, played), strict=True))
        some = slice(None, None, len(inputs) // _MOST_FITTED + 1)
        self._weights = np.transpose([_robust_fit(inputs[some], x) for x in changes[some].T])

    def errors(self, pieces: Sequence[SampleBatch]) -> Errors:
        off = [changes - inputs @ self._weights for inputs, changes in map(self._rows, pieces)]
        return Errors(
            np.array([np.median(np.abs(each), axis=0) for each in off]),
            np.array([*map(_bias, off)]),
        )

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


def _size_of_best_mix(off: np.ma.MaskedArray) -> np.ndarray:
    """From [candidates, windows, steps, signals], in typical errors. A failed step is masked."""
    from scipy.optimize import nnls

    reached = ~np.ma.getmaskarray(off).all(axis=0)
    errors = np.where(reached, off.filled(_FAILED).clip(-_FAILED, _FAILED), 0)
    rows = errors.reshape(len(errors), -1).T
    rows = rows / np.maximum(np.abs(rows).min(axis=1, keepdims=True), 1)  # as at a new set point
    # The last row asks for a sum of 1. However far that is missed, the proportions are the best.
    shares = nnls(np.vstack([rows, np.ones(len(errors))]), np.append(np.zeros(len(rows)), 1))[0]
    mixed = np.ma.masked_array(np.tensordot(shares / shares.sum(), errors, 1), ~reached)
    return np.ma.filled(np.ma.median(np.abs(mixed).mean(axis=1), axis=0), _FAILED)


def _bias(off: np.ndarray) -> np.ndarray:
    """A mean, since a sensor's noise cancels from one step to the next."""
    most = _OUTLIER * np.ma.median(np.abs(off), axis=0)
    return np.ma.filled(np.ma.clip(off, -most, most).mean(axis=0), 0)


def _robust_fit(inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Least squares, in which rows that no fit explains count less and less."""
    counts, weights = np.ones(len(wanted)), np.zeros(inputs.shape[1])
    for _ in range(4):
        weighted = inputs.T * counts / counts.sum()
        ridge = _RIDGE * np.eye(len(weights))
        weights = np.linalg.solve(weighted @ inputs + ridge, weighted @ wanted)
        errors = np.abs(wanted - inputs @ weights) + np.finfo("f4").tiny
        counts = np.minimum(2 * np.median(errors) / errors, 1) ** 2
    return weights
