"""A historian leaves a cell empty for as long as its value stays the same."""

import numpy as np


def is_stored_on_change(values: np.ndarray, empty: np.ndarray, share: float) -> bool:
    """Whether a column never repeats a value, and over this share of them precede an empty cell.

    A sensor that drops out leaves few values before its empty cells, and one that is logged in
    every row repeats a value in the next.
    """
    stored = np.flatnonzero(~empty[:-1])
    repeats = (values[1:] == values[:-1]).all(axis=1)
    return bool(len(stored) and not repeats.any() and empty[stored + 1].mean() > share)


def held(values: np.ndarray, empty: np.ndarray, before: np.ndarray | None) -> np.ndarray:
    """Each empty cell with the last value above it. `before` is the row above the first."""
    first = np.full(values.shape[1], np.nan) if before is None else before
    sources = np.maximum.accumulate(np.where(empty, 0, np.arange(1, len(values) + 1)))
    return np.vstack([first, values])[sources]
