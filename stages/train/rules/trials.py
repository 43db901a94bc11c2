"""What a round's trial shows of the limits, and of the baseline."""

from typing import Literal, NamedTuple

import numpy as np

from ...config.corners import is_corner
from ...plan.costs import SIGNS
from ...promotion.episodes import Episodes
from .facts import Facts


class Excess(NamedTuple):
    """Of one end of a limit. Each has a value for each episode."""

    beyond: np.ndarray
    ends: np.ndarray


def learnt_ends(facts: Facts) -> list[tuple[str, Literal["min", "max"]]]:
    limits = facts.config.learnt_limits.items()
    return [(name, end.name) for name, limit in limits for end in limit.ends]


def trial_excess(facts: Facts, name: str, end: str) -> dict[str | None, Excess]:
    """By condition."""
    limit = facts.config.learnt_limits[name]
    found = {}
    level = getattr(limit, end)
    for scenario, ours, theirs in facts.trial.conditions() if facts.trial else ():
        episodes = Episodes.beside(ours, theirs)
        episodes = episodes.paired() if level == "baseline" else episodes
        applies = limit.is_a_rate(name) or not is_corner(scenario)
        if applies and len(episodes) and name in ours.infos:  # a rerun may have other limits
            values = episodes.values(name)
            ends = np.full_like(
                values, episodes.values(name, True) if level == "baseline" else level
            )
            found[scenario] = Excess(SIGNS[end] * (values - ends), ends)
    return found


def is_broken(facts: Facts, name: str, beyond: np.ndarray) -> bool:
    on_each = facts.config.learnt_limits[name].on_each_episode(name)
    return bool((beyond.max() if on_each else beyond.mean()) > 0)


def residuals_leads(facts: Facts) -> np.ndarray:
    """Of a residual policy over its baseline, in each episode. Otherwise there are none."""
    episodes = _beside_baseline(facts)
    return episodes.differences("mean") if episodes else np.zeros(0)


def baselines_excess(facts: Facts, name: str, end: str) -> np.ndarray | None:
    """Of a residual policy's baseline, where the limit is a number."""
    episodes = _beside_baseline(facts)
    level = getattr(facts.config.learnt_limits[name], end)
    if not episodes or level == "baseline" or name not in episodes.ours[0]:
        return None
    return SIGNS[end] * (episodes.values(name, True) - level)


def _beside_baseline(facts: Facts) -> Episodes | None:
    if not (facts.config.policy.residual and facts.trial and facts.trial.baseline):
        return None
    return Episodes.pairs(facts.trial.scores, facts.trial.baseline)
