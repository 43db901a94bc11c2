"""Bringing a log with a clock to the simulator's period, or refusing it."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from .cadence import Cadence
from .episodes import by_episode

_SAME = 0.1  # of the period
_MOST_ROWS_IN_A_STEP = 10_000
_OF_ONE_STEP = {
    "rewards": "--reward module:function",
    "new_obs": "--column new_obs=",
    "t": "--column t=",
}

logger = logging.getLogger("tqcflow")


def at_period(chunks: Iterable[SampleBatch], name: str, period: float) -> Iterator[SampleBatch]:
    chunks = iter(chunks)
    if (first := next(chunks, None)) is None:
        return
    interval = _interval(first) if "time" in first else None
    if interval is None or abs(interval / period - 1) <= _SAME:
        yield from chain([first], chunks)
        return
    found = f"{name} has a row every {interval:.4g} s, and env.period is {period:g} s"
    if interval > period / (2 - _SAME):
        raise InputError(
            f"{found}. What happened at each step cannot be recovered from it. Log at the period, "
            "or at least twice as often. A clock in other units than seconds needs them in its "
            "name, as in time_min."
        )
    refuse_other_unit(name, interval, period)
    for column in _OF_ONE_STEP.keys() & first.keys():
        raise InputError(
            f"{found}, so its {column} are not those of a step. Pass {_OF_ONE_STEP[column]}."
        )
    logger.info("%s, so the row at each period is taken.", found)
    # A period begins where the controller acts.
    acted = (np.diff(first["actions"], axis=0) != 0).reshape(first.count - 1, -1).any(axis=1)
    origin = first["time"].item(acted.argmax() + 1) - interval / 2
    last: dict[object, float] = {}
    for chunk in chain([first], chunks):
        if (kept := _first_of_each_period(chunk, origin, period, interval, last)).any():
            yield SampleBatch(chunk.take(np.flatnonzero(kept)))


def refuse_other_unit(name: str, interval: float, period: float) -> None:
    if interval < period / _MOST_ROWS_IN_A_STEP:
        raise InputError(
            f"{name} has a row every {interval:.3g} s, and env.period is {period:g} s, so its "
            "clock seems not to be in seconds. Save a spreadsheet's dates as text."
        )


def _interval(chunk: SampleBatch) -> float | None:
    """The mean of the waits that are no gap."""
    rows, same = by_episode(chunk)
    waits = np.diff(rows["time"], append=0)
    if not (same & (waits > 0)).any():
        return None
    steady = Cadence.of(waits[same]).joins(waits, same)
    return float(waits[steady].mean()) or None if steady.any() else None


def _first_of_each_period(
    chunk: SampleBatch, origin: float, period: float, interval: float, last: dict[object, float]
) -> np.ndarray:
    """`last` has the period that each episode had reached. A row that comes late is no stand-in."""
    periods, since = np.divmod(chunk["time"] - origin, period)
    ids = chunk["eps_id"] if "eps_id" in chunk else np.zeros(chunk.count)
    kept = since <= 2 * interval
    for episode in set(ids):
        rows = np.flatnonzero(ids == episode)
        kept[rows] &= np.diff(periods[rows], prepend=last.get(episode, np.inf)) != 0
        last[episode] = periods.item(rows[-1])
    for name in chunk.keys() & {"terminateds", "truncateds"}:
        # An ending in a row that is left out belongs to the step before it.
        ends = np.maximum.accumulate(np.where(kept, np.arange(chunk.count), -1))[chunk[name] == 1]
        chunk[name][ends[ends >= 0]] = 1
    return kept
