"""Cutting a train batch into minibatches."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .sample_batch import SampleBatch


def standardized(values: ArrayLike) -> np.ndarray:
    """(x − mean) / max(std, 1e-4), over all the values."""
    array = np.asarray(values)
    if not array.size:
        return array
    return (array - array.mean()) / max(array.std(), 1e-4)


def minibatches(
    batch: SampleBatch,
    size: int | None,
    shuffle: bool = True,
    *,
    rng: np.random.Generator | None = None,
) -> Iterator[SampleBatch]:
    """One epoch: every row exactly once, in batches of `size` and a shorter last one.

    A size of 0 or None gives the batch whole.
    """
    if not isinstance(batch, SampleBatch):
        raise ValueError(
            f"minibatches takes one policy's SampleBatch, not a {type(batch).__name__}. "
            "Split a multi-agent batch by policy first."
        )
    if not size:
        return iter([batch])
    if size < 0:
        raise ValueError(f"a minibatch cannot have {size} rows")
    order = np.random.default_rng(rng).permutation(batch.count) if shuffle else range(batch.count)
    return (batch.take(order[start : start + size]) for start in range(0, batch.count, size))
