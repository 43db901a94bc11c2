"""A table of aligned columns, one row per agent step."""

import re
from collections.abc import Iterator, KeysView, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

# An array, and which of its rows are ours if they have been selected but not yet copied.
_Column = tuple[np.ndarray, np.ndarray | None]
_INITIAL_STATE = re.compile(r"state_in(\d*|_.*)")
SEED = "eps_seed"  # the column with the simulator's seed, in runs that learn to keep limits


def is_per_sequence(name: str) -> bool:
    """Whether, in a recurrent batch, the column has an entry for each sequence."""
    return name == "seq_lens" or bool(_INITIAL_STATE.fullmatch(name))


class SampleBatch:
    """Named arrays that share their first axis. `count` and `len` are the number of rows.

    In a recurrent batch the rows are sequences, one after another. `seq_lens` has their lengths,
    and it and the columns `state_in` and `state_in_…` have one entry for each sequence.
    """

    def __init__(
        self,
        columns: "Mapping[str, ArrayLike] | SampleBatch | None" = None,
        /,
        *,
        max_seq_len: int | None = None,
        **more: Any,
    ) -> None:
        self._columns: dict[str, _Column] = {}
        self.count, self.max_seq_len = 0, max_seq_len
        for name, values in [*(() if columns is None else columns.items()), *more.items()]:
            self[name] = values

    def __getitem__(self, name: str) -> np.ndarray:
        array, rows = self._columns[name]
        return array if rows is None else array.take(rows, axis=0)

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        self._put(name, np.asarray(values), None)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return self.count

    def keys(self) -> KeysView[str]:
        return self._columns.keys()

    def items(self) -> list[tuple[str, np.ndarray]]:
        return [(name, self[name]) for name in self]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SampleBatch)
            and self.keys() == other.keys()
            and all(np.array_equal(self[name], other[name]) for name in self)
        )

    def __repr__(self) -> str:
        return f"SampleBatch({self.count} rows: {', '.join(self)})"

    def gather(self, name: str, array: np.ndarray, rows: np.ndarray) -> None:
        """Set a column to `array[rows]`, which is copied only when it is read."""
        self._put(name, array, rows)

    def selection(self, name: str) -> np.ndarray:
        """Which rows of the array that it was taken from a column has."""
        array, rows = self._columns[name]
        return np.arange(len(array)) if rows is None else rows

    def take(self, rows: ArrayLike, sequences: ArrayLike | None = None) -> Self:
        """The rows, and in a recurrent batch the sequences, with these indices.

        Nothing is copied until it is read, so a train batch costs only its indices.
        """
        if sequences is None and "seq_lens" in self:
            raise ValueError("a recurrent batch is cut by whole sequences")
        rows = np.asarray(rows, np.int64)
        taken = type(self)(max_seq_len=self.max_seq_len)
        last = composed = None  # neighbouring columns mostly share their selection
        for name, (array, earlier) in self._columns.items():
            indices = rows
            if sequences is not None and is_per_sequence(name):
                indices = np.asarray(sequences, np.int64)
                last = None
            if earlier is not None:
                composed = composed if earlier is last else earlier[indices]
                last = earlier if indices is rows else None
            taken._columns[name] = (array, indices if earlier is None else composed)
        taken.count = len(rows)
        return taken

    def copy(self) -> Self:
        """A batch whose columns can be replaced without touching this one. Arrays are shared."""
        twin = type(self)(max_seq_len=self.max_seq_len)
        twin._columns = dict(self._columns)
        twin.count = self.count
        return twin

    @classmethod
    def concatenate(cls, batches: Sequence["SampleBatch"]) -> Self:
        """The batches' rows, in order. They must have the same columns."""
        joined = cls()
        columns = [batch._columns for batch in batches]
        for each in columns:
            if each.keys() != columns[0].keys():
                odd = ", ".join(sorted(each.keys() ^ columns[0].keys()))
                raise ValueError(f"only some of the batches have {odd}")
        for name, (array, _) in columns[0].items() if columns else ():
            parts = [each[name] for each in columns]
            if all(values is array and rows is not None for values, rows in parts):
                joined[name] = array.take(np.concatenate([rows for _, rows in parts]), axis=0)  # pyright: ignore
            else:
                joined[name] = np.concatenate([batch[name] for batch in batches])
        return joined

    def _put(self, name: str, array: np.ndarray, rows: np.ndarray | None) -> None:
        if array.ndim == 0:
            raise ValueError(f"column {name!r} is a single value; it needs one for each row")
        length = len(array if rows is None else rows)
        per_sequence = is_per_sequence(name)
        for other, (values, selected) in self._columns.items():
            if is_per_sequence(other) == per_sequence:
                expected = len(values if selected is None else selected)
                if length != expected:
                    raise ValueError(f"column {name!r} has {length} rows; the batch has {expected}")
                break
        self._columns[name] = (array, rows)
        if not per_sequence:
            self.count = length
