"""Reading a plant's logs as `import` does, one episode at a time."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..importing.conforming import Conformer
from ..importing.episodes import whole_episodes
from ..importing.finding import find_sources
from ..importing.rewards import computed_rewards
from ..importing.source import Options, Source
from ..policy.trained_range import TrainedRange
from ..spaces.definitions import Spaces


def logged_episodes(
    names: Sequence[str],
    options: Options,
    spaces: Spaces,
    trained: TrainedRange | None = None,
    policy: str | None = None,
    policies: Sequence[str] = (),
) -> Iterator[SampleBatch]:
    """`readings` are the observations as logged. With `trained`, broken ones are kept there, and
    `obs` has a stand-in for each. `policy` picks the rows of one of several `policies`."""
    with tempfile.TemporaryDirectory() as scratch:
        for source in find_sources(names, options, Path(scratch)):
            chunks = (
                _conformed(chunk, source, spaces, trained, options)
                for chunk in source.chunks(spaces, policy, [*policies])
            )
            for rows in whole_episodes(chunks, source, keep_last=True):
                if options.reward:
                    rows["rewards"] = computed_rewards(options.reward, rows, spaces, source)
                rows["actions"] = rows["actions"].reshape(rows.count, -1)
                starts = np.flatnonzero(rows["t"] == 0).tolist()
                for start, end in zip(starts, [*starts[1:], rows.count], strict=True):
                    yield SampleBatch({name: x[start:end] for name, x in rows.items()})


def _conformed(
    chunk: SampleBatch,
    source: Source,
    spaces: Spaces,
    trained: TrainedRange | None,
    options: Options,
) -> SampleBatch:
    kept = {name: chunk[name] for name in options.monitored if name in chunk}
    usable = SampleBatch({name: x for name, x in chunk.items() if name not in kept})
    for name in kept.keys() & {"obs", "new_obs"}:
        values = kept.pop(name)
        if trained and values.shape[1] == len(trained.middle):  # or else the conformer says so
            values = np.where(trained.is_usable(values), values, trained.middle)
        usable[name] = values
    # Here the actions are compared, not learnt from, so no connector needs to be undone.
    rows = Conformer(source, spaces, options, connectors=False)(usable)
    return SampleBatch(dict(rows.items()) | kept | {"readings": chunk["obs"]})
