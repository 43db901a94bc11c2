"""A historian leaves a cell empty for as long as its value stays the same."""

import logging

import numpy as np

Columns = dict[int, np.ndarray]

logger = logging.getLogger("tqcflow")


class OnChange:
    def __init__(self, name: str, only_checked: bool) -> None:
        self._name = name
        # To hold a reading that was only lost would teach a wrong step. It harms no check.
        self._share = 0.02 if only_checked else 0.5
        self.applies: bool | None = None
        """The first rows decide."""
        self._above: Columns = {}

    def rewind(self) -> None:
        self._above = {}

    def filled(self, values: Columns, empty: Columns) -> Columns:
        """The next rows of a table."""
        if self.applies is None:
            self.applies = any(_is_on_change(values[n], empty[n], self._share) for n in values)
            if self.applies:
                logger.info("%s is stored on change: an empty cell repeats the last.", self._name)
        if self.applies:
            values = {n: _held(x, empty[n], self._above.get(n)) for n, x in values.items()}
            self._above = {n: x[-1] for n, x in values.items()}
        return values


def _is_on_change(values: np.ndarray, empty: np.ndarray, share: float) -> bool:
    """Whether a column never repeats a value, and over this share of them precede an empty cell.

    A sensor that drops out leaves few values before its empty cells, and one that is logged in
    every row repeats a value in the next.
    """
    stored = np.flatnonzero(~empty[:-1])
    repeats = (values[1:] == values[:-1]).all(axis=1)
    return bool(len(stored) and not repeats.any() and empty[stored + 1].mean() > share)


def _held(values: np.ndarray, empty: np.ndarray, before: np.ndarray | None) -> np.ndarray:
    """Each empty cell with the last value above it. `before` is the row above the first."""
    first = np.full(values.shape[1], np.nan) if before is None else before
    sources = np.maximum.accumulate(np.where(empty, 0, np.arange(1, len(values) + 1)))
    return np.vstack([first, values])[sources]
