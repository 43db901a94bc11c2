"""A recurrent policy's train batch: whole sequences, each with the rows that precede it."""

import numpy as np

from ..batches.minibatches import runs
from ..batches.sample_batch import SampleBatch
from .replay import Replay
from .row_weights import draw_rows


def sample_sequences(
    replay: Replay,
    rows: int,
    max_seq_len: int,
    burn_in: int,
    rng: np.random.Generator,
    first: int = 0,
    weights: np.ndarray | None = None,
) -> SampleBatch:
    """Up to `rows` rows. Episodes are cut into sequences, each as likely as its rows' mean weight.

    The rows before `first` are left out, and have no weights.
    """
    t = replay.rows()["t"]
    starts = np.flatnonzero((t % max_seq_len == 0) | (np.arange(len(t)) == first))
    starts = starts[starts >= first]
    lengths = np.diff(starts, append=len(t))
    # The oldest sequence may have lost the rows that lie between its others and their targets.
    if len(starts) > 1 and replay.rows(starts[:1])["n_step_offset"][0] >= lengths[0]:
        starts, lengths = starts[1:], lengths[1:]
    chances = None if weights is None else np.add.reduceat(weights, starts - first) / lengths
    drawn = np.empty(0, np.int64)
    while lengths[drawn].sum() <= rows:
        count = int(rows / lengths.mean()) + 1
        if chances is None:
            drawn = np.append(drawn, rng.integers(len(starts), size=count))
        else:
            drawn = np.append(drawn, draw_rows(chances, count, rng))
    drawn = drawn[np.cumsum(lengths[drawn]) <= rows]
    starts, lengths = starts[drawn], lengths[drawn]

    batch = replay.rows(runs(starts, lengths))
    batch.max_seq_len, batch["seq_lens"] = max_seq_len, lengths
    # The replay's oldest episode may have lost its beginning.
    batch["state_in_length"] = before = np.minimum(np.minimum(t[starts], starts), burn_in)
    preceding = np.minimum((starts - before)[:, None] + np.arange(burn_in), starts[:, None])
    batch.gather("state_in_obs", replay.observations("obs"), replay.places(preceding))
    return batch
