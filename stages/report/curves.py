"""A run's figures by name, and runs that differ only in their seed put together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ..config.model import Config
from ..estimates import bootstrap
from ..store.run import Run
from ..store.summary import summarize
from .charts import Series

Key = tuple[str, ...]
_MAX_POOLED_POINTS = 200
_WITH_INTERVALS = ("mean", "iqm", "worst_tenth", "success_rate")


@dataclass(frozen=True)
class Record:
    """A run's address, what `show --json` prints of it, and its promoted round's video."""

    url: str
    summary: dict[str, Any]
    video: bytes | None = None

    @cached_property
    def steps(self) -> list[int]:
        return list(accumulate(own["env_steps"] or 0 for own in self.summary["rounds"]))

    @cached_property
    def figures(self) -> list[dict[Key, float]]:
        """Every single number of each round."""
        return [dict(_numbers(own)) for own in self.summary["rounds"]]

    def series(self, *key: str) -> Series:
        """With its interval, if it has one."""
        ends = [(*key[:-1], "intervals", key[-1], end) for end in ("low", "high")]
        rounds = list(zip(self.steps, self.figures, strict=True))
        return Series(
            [(x, own[key]) for x, own in rounds if key in own],
            [(x, own[ends[0]], own[ends[1]]) for x, own in rounds if ends[0] in own],
        )


def read_records(addresses: Sequence[str]) -> list[Record]:
    records = []
    for run in {run.url: run for run in map(Run.existing, addresses)}.values():
        promoted, video = run.state.round(run.state.promoted_round or 0), None
        file = promoted and promoted.evaluation and promoted.evaluation.video
        if file and file.path not in run.state.dropped:
            video = run.load(file)
        records.append(Record(run.url, summarize(run.state), video))
    return records


def _numbers(tree: Mapping[str, Any], above: Key = ()) -> Iterator[tuple[Key, float]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, (*above, name))
        elif isinstance(value, int | float) and (*above, name) != ("round",):
            yield (*above, name), float(value)
        elif isinstance(value, list) and name in _WITH_INTERVALS:
            yield from zip([(*above, name, "low"), (*above, name, "high")], value, strict=True)


def by_settings(records: Sequence[Record]) -> list[list[Record]]:
    """Runs with one seed are never pooled: a fork shares its history, and is no second sample."""
    groups: dict[tuple[str, int], list[Record]] = {}
    seen = []
    for record in records:
        config = Config.model_validate(record.summary["config"])
        own = (config.model_copy(update={"seed": 0}).digest(), config.seed)
        groups.setdefault((own[0], seen.count(own)), []).append(record)
        seen.append(own)
    return list(groups.values())


def pooled_series(group: Sequence[Record], *key: str) -> Series:
    """The mean over seeds and its interval, over the steps that all of them have."""
    curves = [series for record in group if (series := record.series(*key)).points]
    if len(curves) < 2:
        return curves[0] if curves else Series([])
    first, last = max(c.points[0][0] for c in curves), min(c.points[-1][0] for c in curves)
    count = min(
        max(sum(first <= x <= last for x, _ in c.points) for c in curves), _MAX_POOLED_POINTS
    )
    xs = np.linspace(first, last, count)
    table = np.transpose([np.interp(xs, *np.transpose(c.points)) for c in curves])
    rows = list(zip(xs.tolist(), table.tolist(), strict=True))
    return Series(
        [(x, sum(row) / len(row)) for x, row in rows],
        [(x, *bootstrap(row)["mean"]) for x, row in rows],
    )
