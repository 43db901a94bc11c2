"""The Lagrange multipliers of the limits. One integral update steers each by the round's trial.

Its logarithm moves by the trial's error, which lies between −1 and 1, so it falls as fast as it
rises. The aim lies inside the limit, because a confirmation must show that the limit is kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Literal

import numpy as np

from ...config.corners import is_corner
from ...config.model import Limit
from ...plan.costs import SIGNS, Cost
from ...plan.surveyed import Choice
from ...promotion.episodes import Episodes
from ...store.plan import Multiplier
from .facts import Facts

# What a large cost is charged, in deviations of the rewards: at first, at least and at most.
_FIRST, _LOWEST, _HIGHEST = 1.0, 0.02, 200.0
# Below this, a violation by a few margins would cost less than a step can earn.
_LOWEST_IF_LOCAL = 0.3
_STEP = 0.35  # of the logarithm, in a round
_MARGINS = 0.15, 0.5  # the narrowest and the widest, as shares of the metric's spread in the replay
_SPARE = 0.1  # of the room under a limit on a mean, which the aim leaves free


def decide(facts: Facts) -> Iterator[Choice]:
    earlier = {(x.figure, x.of, x.end): x for x in facts.last.multipliers}
    multipliers = []
    for name, limit in facts.config.priced_limits.items():
        for end in ends_of(limit):
            first = Multiplier(figure=name, of=limit.over_steps(name), end=end, price=0)
            multipliers.append(_steered(earlier.get((name, first.of, end), first), limit, facts))
    if multipliers:
        yield Choice("multipliers", multipliers, "each follows its limit in the trials")


def ends_of(limit: Limit) -> list[Literal["min", "max"]]:
    return [end for end in ("min", "max") if getattr(limit, end) is not None]


def trial_excess(
    facts: Facts, name: str, end: str
) -> dict[str | None, tuple[np.ndarray, np.ndarray]]:
    """By condition: how far each episode of the trial lies beyond one end, and that end."""
    limit, found = facts.config.priced_limits[name], {}
    level = getattr(limit, end)
    for scenario, ours, theirs in facts.trial.conditions() if facts.trial else ():
        episodes = Episodes.of([(None, ours, theirs)])
        episodes = episodes.paired() if level == "baseline" else episodes
        applies = limit.is_a_rate(name) or not is_corner(scenario)
        if applies and len(episodes) and name in ours.infos:  # a rerun may have other limits
            values = episodes.values(name)
            ends = (
                episodes.values(name, True) if level == "baseline" else np.full(len(values), level)
            )
            found[scenario] = SIGNS[end] * (values - ends), ends
    return found


def _steered(last: Multiplier, limit: Limit, facts: Facts) -> Multiplier:
    trial = trial_excess(facts, last.figure, last.end)
    level = getattr(limit, last.end)
    if level == "baseline":
        level = fmean(ends.mean() for _, ends in trial.values()) if trial else last.level
    now = last.model_copy(update={"level": level, "measured": None, "margin": None})
    cost = Cost.of_rows(now, facts.figures[last.figure], facts.rows["t"])
    if cost is None:
        return now
    excesses = [excess for excess, _ in trial.values()]
    if limit.on_each_episode(last.figure):
        cost = replace(cost, margin=_margin(cost, excesses, last.margin))
    scale = (facts.rewards.std() or np.abs(facts.rewards).max() or 1.0) / _unit(cost)
    price = last.price or (_FIRST * scale if cost.is_local else 0.0)
    measured = None
    if excesses:
        error, excess = max(_error(cost, each, limit.rate or 0) for each in excesses)
        measured = SIGNS[last.end] * (cost.level + excess)
        if price:
            lowest = _LOWEST_IF_LOCAL if cost.is_local else _LOWEST
            price = np.clip(price * np.exp(_STEP * error), lowest * scale, _HIGHEST * scale)
        elif error > 0:
            price = _FIRST * scale
    return now.model_copy(
        update={"price": float(price), "margin": cost.margin, "measured": measured}
    )


def _error(cost: Cost, excess: np.ndarray, rate: float) -> tuple[float, float]:
    """Of one condition's episodes: the error, and the excess that it is taken from."""
    if cost.margin is None:
        room = abs(_room(cost))
        inside = min(max(_SPARE * room, excess.std() / 4), 0.75 * room)
        beyond, width = float(excess.mean()), 2 * (room - inside)
    else:  # the worst episode, or with a rate one that a quarter of that rate lies beyond
        beyond = float(np.sort(excess)[::-1][int(rate / 4 * len(excess))])
        inside = width = cost.margin / 2
    if not width:  # a count that must be 0 shows no distance, so a clean trial says little
        return 1.0 if beyond > 0 else -_SPARE, beyond
    return float(np.clip((beyond + inside) / width, -1, 1)), beyond


def _margin(cost: Cost, excesses: list[np.ndarray], last: float | None) -> float:
    """As wide as the trial's worse episodes differ, since a confirmation meets rarer ones."""
    room = _room(cost)
    if cost.of in ("sum", "mean"):
        return abs(room) / 4
    low, high = np.nanquantile(cost.values, [0.16, 0.84])
    spread = float((high - low) / 2 or np.nanstd(cost.values))
    narrowest, widest = (min(x * spread, room / 2 if room >= 0 else np.inf) for x in _MARGINS)
    if not excesses or last is None:
        return widest
    worst = max(excesses, key=np.max)
    # A replay that stays near the limit has little spread, so violations may widen it further.
    widest = max(widest, 2 * last if worst.max() > 0 else last)
    wanted = 3 * float(worst.max() - np.median(worst))
    return float(np.clip(last + (np.clip(wanted, narrowest, widest) - last) / 4, narrowest, widest))


def _room(cost: Cost) -> float:
    """From a low metric that an episode could have, up to the level. No single row moves it."""
    length = len(cost.values) / cost.starts.sum() if cost.of == "sum" else 1
    return cost.level - float(np.nanquantile(cost.values, 0.02)) * length


def _unit(cost: Cost) -> float:
    """A large cost for one step."""
    if cost.margin is not None and cost.of not in ("sum", "mean"):
        return 1.0
    amounts = cost.amounts()
    return 1.0 if np.isin(amounts, (-1, 0, 1)).all() else 2 * float(amounts.std()) or 1.0
