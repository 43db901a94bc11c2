"""A run's metrics by name, and runs that differ only in their seed put together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ..config.resolve import resolve
from ..errors import DamagedRunError
from ..promotion.verdict import Verdict, verdict
from ..store.run import Run
from .charts import Series
from .evidence import Dossier, read_dossier
from .listing import run_addresses
from .plans import describe_newest_plan
from .summary import summarize

Key = tuple[str, ...]
_MAX_POOLED_POINTS = 200
_WITH_INTERVALS = ("mean", "iqm", "worst_tenth", "success_rate")


@dataclass(frozen=True)
class RunHistory:
    """A run's address, what `show --json` prints of it, its verdict, and its policy's video."""

    url: str
    summary: dict[str, Any]
    verdict: Verdict
    video: bytes | None = None
    dossier: Dossier | None = None
    plan: Sequence[str] = ()

    @property
    def rules(self) -> dict[str, Any]:
        return self.summary["config"]["evaluate"]

    @property
    def newest_results(self) -> dict[str, Any] | None:
        """The served round's under today's rules, or else the newest evaluation."""
        evaluations = (each["evaluation"] for each in reversed(self.summary["rounds"]))
        return self.summary["served"] or next(filter(None, evaluations), None)

    @property
    def offline(self) -> bool:
        return not self.summary["config"]["rollout"]["steps"]

    @cached_property
    def steps(self) -> list[int]:
        """At the end of each round. A run that collects nothing counts its updates."""
        counted = "updates" if self.offline else "env_steps"
        return list(accumulate(each[counted] or 0 for each in self.summary["rounds"]))

    @cached_property
    def metrics(self) -> list[dict[Key, float]]:
        """Every single number of each round."""
        return [dict(numbers_in(each)) for each in self.summary["rounds"]]

    def series(self, *key: str) -> Series:
        """With its interval, if it has one."""
        ends = [(*key[:-1], "intervals", key[-1], end) for end in ("low", "high")]
        rounds = list(zip(self.steps, self.metrics, strict=True))
        return Series(
            [(x, each[key]) for x, each in rounds if key in each],
            [(x, each[ends[0]], each[ends[1]]) for x, each in rounds if ends[0] in each],
        )


def read_records(addresses: Sequence[str], damaged: list[str] | None = None) -> list[RunHistory]:
    """With `damaged`, such a run's error goes there, unless no run is left."""
    records, urls = [], run_addresses(addresses)
    for url in urls:
        try:
            records.append(_read_record(Run.existing(url)))
        except DamagedRunError as error:
            if damaged is None or len(damaged) == len(urls) - 1:
                raise
            damaged.append(str(error))
    return records


def _read_record(run: Run) -> RunHistory:
    promoted = run.state.round(run.state.promoted_round or 0)
    video = None
    file = promoted and promoted.evaluation and promoted.evaluation.video
    if file and file.path not in run.state.dropped:
        video = run.load(file)
    words = verdict(run.state, run.url)
    dossier = words.subject and read_dossier(run, words.subject)
    return RunHistory(
        run.url, summarize(run.state), words, video, dossier, describe_newest_plan(run.state)
    )


def numbers_in(tree: Mapping[str, Any], above: Key = ()) -> Iterator[tuple[Key, float]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from numbers_in(value, (*above, name))
        elif isinstance(value, int | float) and (*above, name) != ("round",):
            yield (*above, name), float(value)
        elif isinstance(value, list) and name in _WITH_INTERVALS:
            yield from zip([(*above, name, "low"), (*above, name, "high")], value, strict=True)


def by_settings(records: Sequence[RunHistory]) -> list[list[RunHistory]]:
    """Runs with one seed are never pooled: a fork shares its history, and is no second sample."""
    groups: dict[tuple[str, int], list[RunHistory]] = {}
    seen = []
    for record in records:
        config = resolve([], record.summary["config"])
        identity = (config.model_copy(update={"seed": 0}).digest(), config.seed)
        groups.setdefault((identity[0], seen.count(identity)), []).append(record)
        seen.append(identity)
    return list(groups.values())


def pooled_series(group: Sequence[RunHistory], *key: str) -> Series:
    """The mean over seeds, over the steps that all of them have.

    The band holds every seed's own interval. Resampling a few seeds would give one far too narrow.
    """
    curves = [series for record in group if (series := record.series(*key)).points]
    if len(curves) < 2:
        return curves[0] if curves else Series([])
    first = max(c.points[0][0] for c in curves)
    last = min(c.points[-1][0] for c in curves)
    count = min(
        max(sum(first <= x <= last for x, _ in c.points) for c in curves), _MAX_POOLED_POINTS
    )
    xs = np.linspace(first, last, count)
    means = np.mean([np.interp(xs, *np.transpose(c.points)) for c in curves], axis=0)
    bands = [np.transpose(c.band or [(x, y, y) for x, y in c.points]) for c in curves]
    lows = np.min([np.interp(xs, x, low) for x, low, _ in bands], axis=0)
    highs = np.max([np.interp(xs, x, high) for x, _, high in bands], axis=0)
    return Series(
        list(zip(xs.tolist(), means.tolist(), strict=True)),
        list(zip(xs.tolist(), lows.tolist(), highs.tolist(), strict=True)),
    )
