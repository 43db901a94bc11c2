"""Charging the replay's rewards for the limits, at prices that follow the round's trial.

A price is 0 until its limit is first missed, unless its cost is 0 away from the limit. It rises
quickly while the limit is missed, and otherwise falls slowly. So most rounds end up inside the
limit, and promotion picks among those.
"""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from ...batches.sample_batch import SEED
from ...config.model import Limit
from ...model.outliers import sane_range
from ...promotion.episodes import Episodes
from ...store.entries import Price
from ..costs import UNKNOWN, Cost
from ..training import Training

_HIGHEST = 200.0  # a large cost's charge, in deviations of the rewards
_GAIN, _LEAST_RISE = 0.15, 0.05
# Rare misses of a fence are slips, and a price that drowns out the reward makes them worse.
_FOR_SLIPS, _OFTEN = 10.0, 0.3
_FEWEST = 5000  # rows. Those whose cost is unknown make up the number.
_LEAD_UP, _RARE_SHARE, _MOST_REPEATS = 5, 0.2, 30  # steps; of the draws; times as often
_MOST_SEEDS = 32
_SIGNS: dict[Literal["min", "max"], int] = {"min": -1, "max": 1}


class _Pace(NamedTuple):
    first: float
    """The first price, in the units of `_HIGHEST`."""
    rise: float
    """The most that its logarithm rises in a round."""
    fall: float


# A fence is passed too seldom for a trial to show that its price is too high.
_USUAL, _FENCE = _Pace(0.5, 0.35, 0.06), _Pace(4.0, 0.5, 0.02)


def prepare(training: Training) -> None:
    replay, limits = training.replay, training.config.priced_limits
    earlier, training.prices = {(x.figure, x.of, x.end): x for x in training.prices}, []
    if not limits:
        return
    rewards, t = replay.rows()["rewards"], replay.rows()["t"]
    deviation = rewards.clip(*sane_range(rewards, 1000)).std() or np.abs(rewards).max() or 1.0
    charges, unknown = np.zeros(replay.size), np.zeros(replay.size, bool)
    near = np.zeros(replay.size, bool)
    for name, limit in limits.items():
        values, of = replay.figure(name), limit.over_steps(name)
        known = values != UNKNOWN
        for end in _SIGNS:
            if getattr(limit, end) is None:
                continue
            price = earlier.get((name, of, end)) or Price(figure=name, of=of, end=end, price=0)
            trial = dict(_trial(training, name, limit, end))
            if cost := _cost(price, limit, values[known], t[known], trial):
                scale = float(deviation) / cost.unit
                price = _steered(price, cost, trial, scale)
                seeds = _hard_seeds(cost, replay.figure(SEED)[known]) if price.price else []
                price = price.model_copy(update={"seeds": seeds})
                # A dearer fence also stands further in, where more rows can teach of it.
                amounts = cost.amounts(1 + np.log(max(price.price / scale / _FENCE.first, 1)) / 2)
                charges[known] += price.price * amounts
                charges[~known] += price.price * amounts.mean()
                unknown |= ~known & (price.price > 0)
                near[known] |= (amounts > 0) & (price.price > 0) & (cost.rate is not None)
            training.prices.append(price)
    replay.charge(charges)
    if unknown.any():
        shown = np.flatnonzero(~_hidden(unknown))
        replay.shown, near = replay.places(shown), near[shown]
    if near.any():
        leading = np.convolve(near, np.ones(_LEAD_UP + 1))[_LEAD_UP:] > 0
        training.draw_rows = partial(_draw_rows, leading, rng=training.draws)


Trial = dict[str | None, tuple[np.ndarray, np.ndarray]]
"""By condition, each episode's figure, and the limit's end for that episode."""


def _trial(
    training: Training, name: str, limit: Limit, end: str
) -> Iterator[tuple[str | None, tuple[np.ndarray, np.ndarray]]]:
    level = getattr(limit, end)
    for scenario, ours, theirs in training.trial.conditions() if training.trial else ():
        episodes = Episodes.of([(None, ours, theirs)])
        episodes = episodes.paired() if level == "baseline" else episodes
        if len(episodes) and name in ours.infos:  # a rerun may have other limits than the trial
            values = episodes.values(name)
            ends = episodes.values(name, True) if level == "baseline" else level + 0 * values
            yield scenario, (values, ends)


def _cost(
    price: Price, limit: Limit, values: np.ndarray, t: np.ndarray, trial: Trial
) -> Cost | None:
    level, sign = getattr(limit, price.end), _SIGNS[price.end]
    if level == "baseline":
        level = fmean(ends.mean() for _, ends in trial.values()) if trial else price.level
    if level is None or np.isnan(values).all():
        return None
    of = price.of if price.of not in _SIGNS else "worst" if price.of == price.end else "best"
    rate = (limit.rate or 0.0) if limit.on_each_episode(price.figure) else None
    starts = (t == 0) | (np.arange(len(t)) == 0)
    return Cost(sign * values, starts, sign * level, of, rate)


def _steered(price: Price, cost: Cost, trial: Trial, scale: float) -> Price:
    """By the condition in which the limit is missed most."""
    if not trial:
        return price.model_copy(update={"measured": None})
    sign, value = _SIGNS[price.end], price.price
    pace = _FENCE if cost.is_a_fence else _USUAL
    excess = {name: cost.excess(sign * (ours - ends)) for name, (ours, ends) in trial.items()}
    worst = max(excess, key=excess.__getitem__)
    if excess[worst] > 0:
        rise = min(_LEAST_RISE + _GAIN * excess[worst], pace.rise)
        ours, ends = trial[worst]
        slip = cost.is_a_fence and (sign * (ours - ends) > 0).mean() < _OFTEN
        highest = max(value, _FOR_SLIPS * scale) if slip else _HIGHEST * scale
        value = min(value * np.exp(rise), highest) if value else pace.first * scale
    else:
        value *= np.exp(max(_GAIN * excess[worst], -pace.fall))
        value = max(value, pace.first * scale * cost.is_a_fence)
    figures = sign * trial[worst][0]
    missed = [name for name, each in excess.items() if name is not None and each > 0]
    return price.model_copy(
        update={
            "price": float(value),
            "level": sign * cost.level,
            "measured": float(sign * (figures.mean() if cost.rate is None else figures.max())),
            "scenarios": sorted({*price.scenarios, *missed}),
        }
    )


def _hard_seeds(cost: Cost, seeds: np.ndarray) -> list[int]:
    """Those whose newest episode was a near miss. Fresh episodes seldom meet such conditions."""
    if not cost.is_rare:
        return []
    plays = groupby(zip(seeds[cost.starts], cost.near_misses(), strict=True), itemgetter(0))
    newest = {seed: any(near for _, near in agents) for seed, agents in plays}
    return [int(seed) for seed, near in newest.items() if near and seed != UNKNOWN][-_MOST_SEEDS:]


def _hidden(unknown: np.ndarray) -> np.ndarray:
    """Such rows would teach that breaking a limit costs no more than keeping it."""
    spare = max(_FEWEST - int((~unknown).sum()), 0)
    return unknown & (np.cumsum(unknown[::-1])[::-1] > spare)


def _draw_rows(leading: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The few rows that lead up to a limit are drawn more often, or they would teach little."""
    rare, rows = np.flatnonzero(leading), rng.integers(len(leading), size=count)
    more = rng.random(count) < min(_RARE_SHARE - leading.mean(), _MOST_REPEATS * leading.mean())
    return np.where(more, rng.choice(rare, count), rows)
