"""Drawing a residual policy back to a baseline that keeps the limits, while it trails that.

Such a baseline often works right at a limit, where the errors of the critics and the fear of the
limit cost more than there is to gain. A charge on the squared residual leaves what clearly pays.
"""

from collections.abc import Iterator

import numpy as np

from ...plan.surveyed import Choice
from .facts import Facts
from .multipliers import STEP
from .trials import baselines_excess, is_broken, learnt_ends, residuals_leads, trial_excess

_LOWEST, _HIGHEST = 0.05, 5.0  # for the largest residual, in deviations of the rewards


def decide(facts: Facts) -> Iterator[Choice]:
    leads = residuals_leads(facts)
    ends = learnt_ends(facts)
    theirs = ((name, baselines_excess(facts, name, end)) for name, end in ends)
    if not leads.any() or any(x is not None and is_broken(facts, name, x) for name, x in theirs):
        return
    trails = -leads.mean() / np.sqrt((leads**2).mean())  # from −1 to 1
    ours = ((name, x.beyond) for name, end in ends for x in trial_excess(facts, name, end).values())
    if any(is_broken(facts, *each) for each in ours):  # the limits come first
        trails = min(trails, 0)
    scale = float(facts.rewards.std())
    cost = (facts.last.residual_cost or _LOWEST * scale) * np.exp(STEP * trails)
    if cost > _LOWEST * scale:
        reason = "the policy has lately trailed a baseline that keeps the limits"
        yield Choice("residual_cost", float(min(cost, _HIGHEST * scale)), reason)
