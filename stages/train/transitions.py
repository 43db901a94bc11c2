"""The transition that the learner reads, from the Parquet file to the losses.

A column that a sample file has keeps its name and its meaning all the way.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..batches.minibatches import runs
from ..batches.sample_batch import SampleBatch
from ..model.heads import ActionHead

T = TypeVar("T")


class Transitions(NamedTuple, Generic[T]):
    """The critics' target is `n_step_return` + `n_step_discount` · V(`n_step_obs`)."""

    obs: T
    """Flat, and not yet preprocessed."""
    policy_actions: T
    action_mask: T
    n_step_return: T
    n_step_discount: T
    n_step_obs: T
    """The `new_obs` of the last of the n steps."""
    n_step_action_mask: T
    """The `new_action_mask` of that step."""
    weights: T
    """Of each row in the critics' loss. Only prioritized replay sets them."""


PRECISE = ("obs", "n_step_obs", "n_step_return", "n_step_discount")
"""These may lie far from zero, so they are rounded to float32 only once they are normalised."""
STORED_COLUMNS = (
    *("obs", "new_obs", "policy_actions", "action_mask", "new_action_mask", "t"),
    *("n_step_return", "n_step_discount", "n_step_offset", "obs_frames", "new_obs_frames"),
)


def column_types(obs: np.dtype, head: ActionHead, frames: int = 0) -> dict[str, np.dtype]:
    """What the replay holds of a row, given its observation's type without images, and frames."""
    numbers = np.dtype((np.int32, (frames,)))
    images = {"obs_frames": numbers, "n_step_obs_frames": numbers, "frames": np.dtype(object)}
    number, mask = np.dtype(np.float64), np.dtype((bool, (head.mask_size,)))
    return {
        "obs": obs,
        "policy_actions": np.dtype((np.float32, (head.width,))),
        "action_mask": mask,
        "n_step_return": number,
        "n_step_discount": number,
        "n_step_obs": obs,
        "n_step_action_mask": mask,
        "t": np.dtype(np.int32),
        "n_step_offset": np.dtype(np.int16),
    } | (images if frames else {})


def from_samples(samples: SampleBatch) -> SampleBatch:
    """The replay's columns, from the `STORED_COLUMNS` of whole episodes."""
    last = np.arange(samples.count) + samples["n_step_offset"]
    no_mask = np.empty((samples.count, 0), bool)
    masked = "action_mask" in samples
    kept = ("obs", "n_step_return", "n_step_discount", "n_step_offset", "t", "obs_frames", "frames")
    columns = {name: samples[name] for name in kept if name in samples}
    if "frames" in samples:
        columns["n_step_obs_frames"] = samples["new_obs_frames"][last]
    return SampleBatch(
        columns,
        policy_actions=samples["policy_actions"].reshape(samples.count, -1),
        action_mask=samples["action_mask"] if masked else no_mask,
        n_step_obs=samples["new_obs"][last],
        n_step_action_mask=samples["new_action_mask"][last] if masked else no_mask,
    )


def read_transitions(batch: SampleBatch) -> Transitions[np.ndarray]:
    """The `PRECISE` columns keep their type, and the others become float32."""
    columns = {"weights": np.ones(batch.count, np.float32)}
    for name in Transitions._fields:
        if name != "weights" or name in batch:
            columns[name] = np.asarray(batch[name], None if name in PRECISE else np.float32)
    return Transitions(**columns)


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
    lengths, burn_ins, now = batch["seq_lens"], batch["state_in_length"], preprocess(batch["obs"])
    times, sequences = runs(burn_ins, lengths), np.repeat(np.arange(len(lengths)), lengths)
    later, longest = times + 1 + batch["n_step_offset"], burn_ins.max()
    # Any real observation will do as padding.
    features = np.tile(now[0], (later.max() + 1, len(lengths), 1))
    features[:longest] = preprocess(batch["state_in_obs"][:, :longest]).swapaxes(0, 1)
    features[times, sequences] = now
    features[later, sequences] = preprocess(batch["n_step_obs"])
    return Histories(features, times, sequences, later)
