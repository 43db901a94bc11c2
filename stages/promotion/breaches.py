"""Which breaches outlast a change of the rules."""

import math
from collections.abc import Mapping
from typing import Any

from ..config.corners import is_corner
from ..config.model import Limit
from ..config.resolve import differences
from ..config.rules import JUDGES
from ..store.results import Breach


def still_stands(breach: Breach, config: Mapping[str, Any], stamp: str | None) -> bool:
    """Until the code, the simulator or that very rule changes. A tighter limit is broken too."""
    changed = differences(breach.config, config, JUDGES)
    if breach.stamp != stamp or any(not key.startswith("evaluate.") for key in changed):
        return False
    then = breach.config["evaluate"]
    now = config["evaluate"]
    rule, scenario = breach.finding.rule, breach.finding.scenario
    if scenario is not None and not is_corner(scenario):
        same = now["scenarios"].get(scenario) == then["scenarios"].get(scenario)
        if not same:
            return False
    if rule == "baseline":
        return changed.keys().isdisjoint({"evaluate.baseline", "evaluate.metric"})
    if rule not in now["limits"] or rule not in then["limits"]:
        return False
    old, new = (Limit.model_validate(each["limits"][rule]) for each in (then, now))
    if old.uses_baseline or new.uses_baseline:
        return old == new and "evaluate.baseline" not in changed
    return _is_no_looser(new, old, rule)


def _is_no_looser(new: Limit, old: Limit, metric: str) -> bool:
    def ends(limit: Limit) -> tuple[float, float]:
        low = -math.inf if limit.min is None else float(limit.min)
        return low, math.inf if limit.max is None else float(limit.max)

    alike = new.over_steps(metric) == old.over_steps(metric)
    alike &= new.on_each_episode(metric) == old.on_each_episode(metric)
    inside = ends(new)[0] >= ends(old)[0] and ends(new)[1] <= ends(old)[1]
    return alike and inside and (new.rate or 0) <= (old.rate or 0)
