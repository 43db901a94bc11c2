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

    A size of 0 or None gives the batch whole. A recurrent batch is cut between sequences, so its
    minibatches have at most `size` rows.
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
    if "seq_lens" in batch:
        return _by_sequence(batch, size, np.random.default_rng(rng) if shuffle else None)
    order = np.random.default_rng(rng).permutation(batch.count) if shuffle else range(batch.count)
    return (batch.take(order[start : start + size]) for start in range(0, batch.count, size))


def _by_sequence(
    batch: SampleBatch, size: int, rng: np.random.Generator | None
) -> Iterator[SampleBatch]:
    lengths = batch["seq_lens"].astype(np.int64)
    if lengths.sum() != batch.count:
        raise ValueError(f"seq_lens add up to {lengths.sum()}, but there are {batch.count} rows")
    longest = max(batch.max_seq_len or 0, lengths.max(initial=0))
    if size < longest:
        raise ValueError(f"a minibatch of {size} rows cannot hold a max_seq_len of {longest}")
    order = rng.permutation(len(lengths)) if rng else np.arange(len(lengths))
    starts = np.cumsum(lengths) - lengths
    ends = np.cumsum(lengths[order])

    def cut() -> Iterator[SampleBatch]:
        first = 0
        while first < len(order):
            last = int(np.searchsorted(ends, (ends[first - 1] if first else 0) + size, "right"))
            chosen, first = order[first:last], last
            yield batch.take(runs(starts[chosen], lengths[chosen]), chosen)

    return cut()


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """start, start + 1, … for each start and length, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
