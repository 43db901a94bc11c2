"""The train stage's loop: epochs of shuffled minibatches, for each policy."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Protocol, runtime_checkable

import numpy as np

from ..batches.minibatches import minibatches, standardized
from ..batches.sample_batch import SampleBatch


class Learner(Protocol):
    def learn_on_batch(self, batch: SampleBatch, /) -> Mapping[str, float]:
        """Take one gradient step, and return its statistics."""
        ...


@runtime_checkable
class EpochLearner(Protocol):
    def learn_on_epoch(self, batches: Iterable[SampleBatch], /) -> Sequence[Mapping[str, float]]:
        """Do what `learn_on_batch` would do for each batch in turn, but faster."""
        ...


def do_minibatch_sgd(
    samples: SampleBatch | Mapping[str, SampleBatch],
    learners: Mapping[str, Learner],
    num_sgd_iter: int,
    minibatch_size: int | None,
    standardize_fields: Sequence[str] = (),
    *,
    rng: np.random.Generator | None = None,
) -> dict[str, dict[str, float]]:
    """Train each policy on its batch, and return its statistics, averaged over the last epoch.

    A lone batch belongs to the policy "default". A policy without rows is skipped.
    """
    if num_sgd_iter < 1:
        raise ValueError(f"num_sgd_iter is {num_sgd_iter}; it must be at least 1")
    batches = {"default": samples} if isinstance(samples, SampleBatch) else samples
    results = {}
    for policy_id, learner in learners.items():
        if policy_id not in batches or not batches[policy_id].count:
            continue
        batch = batches[policy_id].copy()
        for name in standardize_fields:
            if name not in batch:
                raise ValueError(f"cannot standardize {name!r}: the batch has {', '.join(batch)}")
            batch[name] = standardized(batch[name])

        steps: Sequence[Mapping[str, float]] = []
        for _ in range(num_sgd_iter):
            epoch = minibatches(batch, minibatch_size, rng=rng)
            if isinstance(learner, EpochLearner):
                steps = learner.learn_on_epoch(epoch)
            else:
                steps = [learner.learn_on_batch(minibatch) for minibatch in epoch]
        results[policy_id] = mean_statistics(steps)
    return results


def mean_statistics(steps: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each one's mean over the steps that have it. A delayed actor's are missing from some."""
    names = dict.fromkeys(chain.from_iterable(steps))
    return {name: fmean([step[name] for step in steps if name in step]) for name in names}
