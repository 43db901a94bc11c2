"""The Lagrange multipliers of the limits. One integral update steers each by the round's trial.

Its logarithm moves by the trial's error, which lies between −1 and 1, so it falls as fast as it
rises. The aim lies inside the limit, because a confirmation must show that the limit is kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from ...config.model import Limit
from ...plan.costs import SIGNS, Cost
from ...plan.surveyed import Choice
from ...store.plan import Multiplier
from .facts import Facts
from .trials import baselines_excess, learnt_ends, residuals_leads, trial_excess

# What a large cost is charged, in deviations of the rewards: at first, at least and at most.
_FIRST, _LOWEST, _HIGHEST = 1.0, 0.02, 200.0
# Below this, a violation by a few margins would cost less than a step can earn.
_LOWEST_IF_LOCAL = 0.3
STEP = 0.35  # of the logarithm, in a round
_MARGINS = 0.15, 0.5  # the narrowest and the widest, as shares of the metric's spread in the replay
_FORGOTTEN = 1 / 8  # of the margin, in each round: a rare violation shows in few trials
_SPARE = 0.1  # of the slack under a limit on a mean, which the aim leaves free


def decide(facts: Facts) -> Iterator[Choice]:
    earlier = {(x.metric, x.of, x.end): x for x in facts.last.multipliers}
    multipliers = []
    for name, end in learnt_ends(facts):
        limit = facts.config.learnt_limits[name]
        first = Multiplier(metric=name, of=limit.over_steps(name), end=end, value=0)
        multipliers.append(_steered(earlier.get((name, first.of, end), first), limit, facts))
    if multipliers:
        yield Choice("multipliers", multipliers, "each follows its limit in the trials")


def _steered(last: Multiplier, limit: Limit, facts: Facts) -> Multiplier:
    trial = trial_excess(facts, last.metric, last.end)
    level = getattr(limit, last.end)
    if level == "baseline":
        level = fmean(ends.mean() for _, ends in trial.values()) if trial else last.level
    now = last.model_copy(update={"level": level, "measured": None, "margin": None, "worst": None})
    cost = Cost.of_rows(now, facts.metrics[last.metric], facts.rows["t"])
    if cost is None:
        return now
    excesses = [excess for excess, _ in trial.values()]
    if limit.on_each_episode(last.metric):
        margin = _margin(cost, excesses, last.margin, _baselines_slack(facts, last))
        cost = replace(cost, margin=margin)
    scale = (facts.rewards.std() or np.abs(facts.rewards).max() or 1.0) / _unit(cost)
    value, error, measured, worst = last.value, 0.0, None, None
    if excesses:
        beyond = {_excess(cost, each, limit.rate or 0): each for each in excesses}
        excess = max(beyond)
        measured = SIGNS[last.end] * (cost.level + excess)
        if cost.margin and last.worst is not None:
            remembered = min(SIGNS[last.end] * last.worst - cost.level, 0)
            excess = max(excess, remembered - _FORGOTTEN * cost.margin)
        worst = SIGNS[last.end] * (cost.level + excess)
        error = _error(cost, excess, beyond[max(beyond)].std())
    if value:
        lowest = _LOWEST_IF_LOCAL if cost.is_local else _LOWEST
        value = np.clip(value * np.exp(STEP * error), lowest * scale, _HIGHEST * scale)
    elif _was_broken(cost, excesses) if cost.is_local else error > 0:
        value = _FIRST * scale
    found = {"value": float(value), "margin": cost.margin, "measured": measured, "worst": worst}
    return now.model_copy(update=found)


def _was_broken(cost: Cost, excesses: list[np.ndarray]) -> bool:
    """Until it is, coming near is free: something else may keep it, such as `policy.bounds`."""
    return bool((cost.of_episodes() > cost.level).any()) or any(x.max() > 0 for x in excesses)


def _baselines_slack(facts: Facts, multiplier: Multiplier) -> float:
    """Of a baseline that keeps the limit and beats the residual policy. Otherwise infinite."""
    excess = baselines_excess(facts, multiplier.metric, multiplier.end)
    if excess is None or excess.max() >= 0 or residuals_leads(facts).mean() >= 0:
        return np.inf
    return -float(excess.max())


def _excess(cost: Cost, excess: np.ndarray, rate: float) -> float:
    """Of one condition: the mean, the worst episode, or the quantile at a quarter of `rate`."""
    if cost.margin is None:
        return float(excess.mean())
    return float(np.sort(excess)[::-1][int(rate / 4 * len(excess))])


def _error(cost: Cost, excess: float, deviation: float) -> float:
    """From −1 to 1: how far the trial lies beyond the aim."""
    if cost.margin is None:
        slack = abs(_slack(cost))
        inside = min(max(_SPARE * slack, deviation / 4), 0.75 * slack)
        width = 2 * (slack - inside)
    else:
        inside = width = cost.margin / 2
    if not width:  # a count that must be 0 shows no distance, so a clean trial says little
        return 1.0 if excess > 0 else -_SPARE
    return float(np.clip((excess + inside) / width, -1, 1))


def _margin(cost: Cost, excesses: list[np.ndarray], last: float | None, most: float) -> float:
    """As wide as the trial's worse episodes differ, since a confirmation meets rarer ones.

    With a margin of `most`, the baseline costs nothing, so the best policy is no worse than it.
    """
    slack = _slack(cost)
    if cost.of in ("sum", "mean"):
        return abs(slack) / 4
    low, high = np.nanquantile(cost.values, [0.16, 0.84])
    spread = float((high - low) / 2 or np.nanstd(cost.values))
    narrowest, widest = (min(x * spread, slack / 2 if slack >= 0 else np.inf) for x in _MARGINS)
    if not excesses or last is None:
        return widest
    worst = max(excesses, key=np.max)
    # A replay that stays near the limit has little spread, so a missed aim may widen it further.
    widest = max(widest, 2 * last if worst.max() > -last / 2 else last)
    wanted = min(float(np.clip(3 * (worst.max() - np.median(worst)), narrowest, widest)), most)
    return last + (wanted - last) / 4


def _slack(cost: Cost) -> float:
    """From a low metric that an episode could have, up to the level. No single row moves it."""
    length = len(cost.values) / cost.starts.sum() if cost.of == "sum" else 1
    return cost.level - float(np.nanquantile(cost.values, 0.02)) * length


def _unit(cost: Cost) -> float:
    """A large cost for one step."""
    if cost.margin is not None and cost.of not in ("sum", "mean"):
        return 1.0
    amounts = cost.amounts()
    return 1.0 if np.isin(amounts, (-1, 0, 1)).all() else 2 * float(amounts.std()) or 1.0
