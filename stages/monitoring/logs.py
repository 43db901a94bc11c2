"""Reading logs as `import` does, but keeping the broken readings, which are what matters here."""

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
from ..policy.loading import Found
from ..policy.trained_range import TrainedRange


def logged_episodes(
    names: Sequence[str], options: Options, found: Found, policies: list[str]
) -> Iterator[SampleBatch]:
    """`readings` are the observations as logged, and `obs` has a stand-in for each unusable one."""
    spaces, trained = found.file.spaces, TrainedRange(found.file)
    whose = found.name if len(policies) > 1 and not options.policy else None
    with tempfile.TemporaryDirectory() as scratch:
        for source in find_sources(names, options, Path(scratch)):
            chunks = (
                _conformed(chunk, source, found, trained, options)
                for chunk in source.chunks(whose, policies)
            )
            for rows in whole_episodes(chunks, source, keep_last=True):
                if options.reward:
                    rows["rewards"] = computed_rewards(options.reward, rows, spaces, source)
                rows["inside"] = trained.inside(rows["readings"])
                rows["actions"] = rows["actions"].reshape(rows.count, -1)
                for places in np.split(np.arange(rows.count), np.flatnonzero(rows["t"] == 0)[1:]):
                    yield SampleBatch(rows.take(places))


def _conformed(
    chunk: SampleBatch, source: Source, found: Found, trained: TrainedRange, options: Options
) -> SampleBatch:
    kept = {name: chunk[name] for name in options.monitored if name in chunk}
    usable = SampleBatch({name: x for name, x in chunk.items() if name not in kept})
    for name in kept.keys() & {"obs", "new_obs"}:
        values = kept[name]
        if values.shape[1] == len(trained.middle):  # or else the conformer says so
            values = np.where(trained.is_usable(values), values, trained.middle)
        usable[name] = values
    # Here the actions are compared, not learnt from, so no connector needs to be undone.
    rows = Conformer(source, found.file.spaces, options, connectors=False)(usable)
    kept["readings"] = kept.pop("obs")
    kept.pop("new_obs", None)
    return SampleBatch(dict(rows.items()) | kept)
