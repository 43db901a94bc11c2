"""From a stream of logged rows, whose episodes may be interleaved or unfinished, to whole ones.

Two rows are joined only if nothing says that they are apart. Wherever a piece ends without having
terminated it is marked as truncated, which is always safe to learn from.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from ..batches.sample_batch import SampleBatch
from .cadence import Cadence
from .source import CHUNK_VALUES, Source

_MAX_HELD = 4 * CHUNK_VALUES


def whole_episodes(
    chunks: Iterable[SampleBatch],
    source: Source,
    left_out: list[int] | None = None,
    keep_last: bool = False,
) -> Iterator[SampleBatch]:
    """Batches in which `t` counts from 0 in each episode, and `new_obs` is always there.

    The numbers of the rows that have none are added to `left_out`. The column `row` stays, and
    `last_row` says which row completed the transition. With `keep_last`, such rows stay, and
    repeat their `obs`.
    """
    held: list[SampleBatch] = []
    cadence = None
    for chunk in chain(chunks, [None]):
        if not (parts := held if chunk is None else [*held, chunk]):
            return
        rows, same = by_episode(SampleBatch.concatenate(parts))
        flagged = rows["terminateds"] | rows["truncateds"]
        gaps = rows["gap"] if "gap" in rows else np.zeros(rows.count, bool)
        joined = _joined(rows, same & ~flagged & ~gaps & ~np.roll(gaps, -1), source)
        if "time" in rows and joined.any():
            waits = np.diff(rows["time"], append=0)
            cadence = cadence or _cadence(waits, joined, rows["row"], source)
            joined = cadence.joins(waits, joined)

        # An episode that the newest chunk has added to may go on in the next.
        going = ~same & ~flagged & (chunk is not None and rows["row"] >= chunk["row"][0])
        pieces = np.cumsum(~np.roll(joined, 1))
        waiting = np.isin(pieces, pieces[going])
        if 2 * rows["obs"][waiting].size > _MAX_HELD:
            waiting = going
        held = [rows.take(np.flatnonzero(waiting))] if waiting.any() else []

        ready = ~waiting & ~gaps
        rows["last_row"] = rows["row"]
        if "new_obs" not in rows:
            # The last row has no next one to take it from, and only a termination needs none.
            ready &= joined | rows["terminateds"] | keep_last
            if left_out is not None:
                left_out += rows["row"][~ready & ~waiting & ~gaps].tolist()
            rows["last_row"] = rows["row"][np.arange(rows.count) + joined]
            for name in {"obs", "action_mask"} & rows.keys():
                rows[f"new_{name}"] = rows[name][np.arange(rows.count) + joined]
        if ready.any():
            last = ~(joined & np.roll(ready, -1))[ready]
            yield _numbered(rows.take(np.flatnonzero(ready)), last)


def by_episode(rows: SampleBatch) -> tuple[SampleBatch, np.ndarray]:
    """Each agent's rows of each episode together, and whether the next row is of the same."""
    codes = np.zeros(rows.count, np.int64)
    for name in "eps_id", "agent_id":
        if name in rows:
            found = pa.array(rows[name], pa.string()).dictionary_encode().indices.to_numpy()
            codes = codes * rows.count + found
    order = np.argsort(codes, kind="stable")
    return SampleBatch(rows.take(order)), np.append(np.diff(codes[order]) == 0, False)


def _joined(rows: SampleBatch, possible: np.ndarray, source: Source) -> np.ndarray:
    """Whether the next row is the next step."""
    follows = np.ones(rows.count, bool)
    if "t" in rows:
        step = np.diff(rows["t"], append=0)
        if "eps_id" in rows and (backwards := possible & (step <= 0)).any():
            row = int(backwards.argmax())
            before, after = rows["t"][row : row + 2]
            problem = f"step {after:g} follows step {before:g}. Sort each episode's rows by it."
            raise source.fault(rows["row"].item(row + 1), "t", 0, problem)
        follows = step > 0 if "new_obs" in rows else step == 1
    if "new_obs" in rows:
        follows &= (rows["new_obs"] == np.roll(rows["obs"], -1, axis=0)).all(axis=1)
    return possible & follows


def _cadence(waits: np.ndarray, joined: np.ndarray, rows: np.ndarray, source: Source) -> Cadence:
    backwards = joined & (waits < 0)
    if backwards.sum() < max((joined & (waits > 0)).sum(), 1):
        return Cadence.of(waits[joined])
    problem = "it is earlier than the row before, and so are most. Sort the rows, oldest first."
    raise source.fault(rows.item(int(backwards.argmax()) + 1), "time", 0, problem)


def after(rows: SampleBatch, row: int) -> SampleBatch:
    """Of `whole_episodes`, the transitions that a log which ended with this row did not have."""
    new = rows["last_row"] > row
    return _numbered(rows.take(np.flatnonzero(new)), (np.roll(rows["t"], -1) == 0)[new])


def _numbered(rows: SampleBatch, last: np.ndarray) -> SampleBatch:
    names = sorted(rows.keys() - {"eps_id", "t", "time", "gap"})
    result = SampleBatch({name: rows[name] for name in names})
    places = np.arange(rows.count)
    result["truncateds"] = rows["truncateds"] | (last & ~rows["terminateds"])
    result["t"] = (places - np.maximum.accumulate(places * np.roll(last, 1))).astype(np.int32)
    return result
