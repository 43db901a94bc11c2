"""A table of aligned columns, one row per agent step."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


class SampleBatch(Mapping[str, np.ndarray]):
    """Named arrays that share their first axis. `count` is the number of rows."""

    def __init__(self, columns: Mapping[str, ArrayLike] | None = None, /, **more: Any) -> None:
        self._arrays: dict[str, np.ndarray] = {}
        # For columns that `take` has selected from but not copied: which of their rows are ours.
        self._rows = np.empty(0, np.int64)
        self._deferred: set[str] = set()
        self.count = 0
        for name, values in {**(columns or {}), **more}.items():
            self[name] = values

    def __getitem__(self, name: str) -> np.ndarray:
        array = self._arrays[name]
        return array.take(self._rows, axis=0) if name in self._deferred else array

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        array = np.asarray(values)
        if array.ndim == 0:
            raise ValueError(f"column {name!r} is a single value; it needs one for each row")
        if self._arrays and len(array) != self.count:
            raise ValueError(f"column {name!r} has {len(array)} rows; the batch has {self.count}")
        self._arrays[name] = array
        self._deferred.discard(name)
        self.count = len(array)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SampleBatch)
            and self.keys() == other.keys()
            and all(np.array_equal(self[name], other[name]) for name in self)
        )

    def __repr__(self) -> str:
        return f"SampleBatch({self.count} rows: {', '.join(self)})"

    def take(self, rows: ArrayLike) -> Self:
        """The rows with these indices. A column is gathered only when it is read.

        So a train batch far larger than its replay costs only its indices.
        """
        indices = np.asarray(rows, np.int64)
        taken = type(self)()
        taken._rows = self._rows[indices] if self._deferred else indices
        taken._deferred = set(self._deferred or self._arrays)
        taken._arrays = {
            name: array if name in taken._deferred else array[indices]
            for name, array in self._arrays.items()
        }
        taken.count = len(indices)
        return taken

    def copy(self) -> Self:
        """A batch whose columns can be replaced without touching this one. Arrays are shared."""
        twin = type(self)()
        twin._arrays, twin._deferred = dict(self._arrays), set(self._deferred)
        twin._rows, twin.count = self._rows, self.count
        return twin

    @classmethod
    def concatenate(cls, batches: Sequence["SampleBatch"]) -> Self:
        """The batches' rows, in order. They must have the same columns."""
        names = list(batches[0]) if batches else []
        for batch in batches:
            if odd := set(batch) ^ set(names):
                raise ValueError(f"only some of the batches have {', '.join(sorted(odd))}")
        return cls({name: np.concatenate([batch[name] for batch in batches]) for name in names})
