"""From flat observations to a network's input: normalised numbers, and one-hot categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .ops import Ops
from .ops.numpy_ops import NUMPY
from .tensors import Tensors

if TYPE_CHECKING:
    from ..spaces.definitions import Space

_ROUNDING = 1e-13
"""A column that varies by less than this share of its size, or of the others', is constant."""
_COARSE = 1e-8  # what formats 1 and 2 took for constant, whatever the units
FINE = "obs.fine"


@dataclass(frozen=True)
class Moments:
    """The count, mean and summed squared deviations of each column, in float64."""

    count: int
    mean: np.ndarray
    squares: np.ndarray
    fine: bool = True
    """Whether tiny units count. A stored policy acts as it did, until it trains on."""

    @classmethod
    def empty(cls, size: int) -> "Moments":
        return cls(0, np.zeros(size), np.zeros(size))

    def merged(self, rows: np.ndarray) -> "Moments":
        """These moments with new rows added, by Chan's pairwise formula."""
        rows = rows.astype(np.float64)
        count = self.count + len(rows)
        mean = rows.mean(axis=0)
        shift = mean - self.mean
        between = shift**2 * (self.count * len(rows) / count)
        squares = self.squares + ((rows - mean) ** 2).sum(axis=0) + between
        return Moments(count, self.mean + shift * (len(rows) / count), squares)

    def deviations(self) -> np.ndarray:
        """What each column is divided by. One that has not varied is not scaled up."""
        std = np.sqrt(self.squares / max(self.count, 1))
        size = np.maximum(np.abs(self.mean), min(std.max(initial=0), 1))
        return np.where(std > (_ROUNDING * size + 1e-30 if self.fine else _COARSE), std, 1)

    def tensors(self) -> Tensors:
        count = np.array([self.count], np.int64)
        tensors = {"obs.count": count, "obs.mean": self.mean, "obs.squares": self.squares}
        matters = (self.deviations() != replace(self, fine=False).deviations()).any()
        return tensors | ({FINE: np.ones(1, np.int64)} if matters else {})

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> "Moments | None":
        if "obs.count" not in tensors:
            return None
        count = int(tensors["obs.count"][0])
        return cls(count, tensors["obs.mean"], tensors["obs.squares"], FINE in tensors)


class ObsPreprocessor:
    """[…, flat] -> […, features]: the numbers in order, and then a one-hot for each category."""

    def __init__(
        self,
        columns: Sequence[range | None],
        moments: Moments | None = None,
        dtype: Any = np.float32,
        clip: float = 10.0,
        among: np.ndarray | None = None,
    ) -> None:
        """Each column is a category with a range of values, or else a number.

        `among` says where they lie in a row that also has images.
        """
        numbers = [place for place, values in enumerate(columns) if values is None]
        categories = {place: values for place, values in enumerate(columns) if values is not None}
        ends = np.cumsum([len(values) for values in categories.values()], dtype=np.int64)
        self._numbers = len(numbers)
        self._hot = sum(map(len, categories.values()))
        self.features = self._numbers + self._hot
        self.tensors: Tensors = {} if among is None or not columns else {"among": among}
        if categories:
            self.tensors["numbers"] = np.array(numbers, np.int64)
            self.tensors["categories"] = np.array([*categories], np.int64)
            self.tensors["offsets"] = ends - [values.stop for values in categories.values()]
        if moments and moments.count:
            scaling = {"mean": moments.mean[numbers], "scale": 1 / moments.deviations()[numbers]}
            scaling |= {"low": np.array(-clip), "high": np.array(clip)}
            # In the observations' own precision, so that float64 is rounded only when centred.
            self.tensors |= {name: values.astype(dtype) for name, values in scaling.items()}

    @classmethod
    def of(
        cls, space: "Space", moments: Moments | None = None, clip: float = 10.0
    ) -> "ObsPreprocessor":
        columns: list[range | None] = []
        for leaf in space.without_images.leaves():
            if leaf.type == "discrete":
                columns += [range(s, s + n) for s, n in zip(leaf.start, leaf.n, strict=True)]
            else:
                columns += [None] * leaf.size
        among = space.number_columns if space.images else None
        return cls(columns, moments, space.flat_dtype, clip, among)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.forward(NUMPY, self.tensors, rows)

    def forward(self, ops: Ops, tensors: Mapping[str, Any], rows: Any) -> Any:
        """`tensors` are this preprocessor's own, as values of `ops`."""
        parts = []
        rows = ops.gather(rows, tensors["among"]) if "among" in tensors else rows
        if self._numbers:
            x = ops.gather(rows, tensors["numbers"]) if self._hot else rows
            if "mean" in tensors:
                x = (x - tensors["mean"]) * tensors["scale"]
                x = ops.clip(x, tensors["low"], tensors["high"])
            parts.append(ops.float32(x))
        if self._hot:
            categories = ops.gather(rows, tensors["categories"])
            parts.append(ops.one_hot(categories, tensors["offsets"], self._hot))
        return ops.concat(parts) if len(parts) > 1 else parts[0]
