"""A minibatch as the update takes it."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..batches.minibatches import runs
from ..batches.sample_batch import SampleBatch
from .columns import Column

T = TypeVar("T")
U = TypeVar("U")


class Transitions(Generic[T]):
    """Each declared column as an attribute, and the `weights` of the rows in the critics' loss."""

    def __init__(self, **columns: T) -> None:
        vars(self).update(columns)

    def __getattr__(self, name: str) -> T:
        raise AttributeError(f"no column {name} is declared")

    def map(self, function: Callable[[T], U]) -> "Transitions[U]":
        return Transitions(**{name: function(x) for name, x in vars(self).items()})


def read_transitions(batch: SampleBatch, columns: Iterable[Column]) -> Transitions[np.ndarray]:
    """Only prioritized replay gives a batch weights."""
    arrays = {
        x.name: np.asarray(batch[x.name], None if x.is_precise else np.float32) for x in columns
    }
    weights = batch["weights"] if "weights" in batch else np.ones(batch.count)
    return Transitions(**arrays, weights=weights.astype(np.float32))


class Histories(NamedTuple, Generic[T]):
    """What a memory reads: each sequence's burn-in and its observations, padded at the end."""

    features: T
    """[time, sequence, features]. For a model with an encoder they are raw observations."""
    times: T
    sequences: T
    """Where each row's `obs` lies in `features`."""
    later: T
    """The time of its `n_step_obs`."""


def read_histories(batch: SampleBatch, preprocess: Callable[[Any], Any]) -> Histories[np.ndarray]:
    lengths = batch["seq_lens"]
    burn_ins = batch["state_in_length"]
    now = preprocess(batch["obs"])
    times = runs(burn_ins, lengths)
    sequences = np.repeat(np.arange(len(lengths)), lengths)
    later = times + 1 + batch["n_step_offset"]
    longest = burn_ins.max()
    # Any real observation will do as padding.
    features = np.tile(now[0], (later.max() + 1, len(lengths), 1))
    features[:longest] = preprocess(batch["state_in_obs"][:, :longest]).swapaxes(0, 1)
    features[times, sequences] = now
    features[later, sequences] = preprocess(batch["n_step_obs"])
    return Histories(features, times, sequences, later)
