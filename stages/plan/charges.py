"""What a plan takes from each row's reward before the critics learn it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..store.plan import Plan
from .costs import UNKNOWN, Cost
from .exogenous import evaluate_polynomial
from .shaping import Transitions, shaping


class Charges(NamedTuple):
    """Each has a value for each row."""

    amounts: np.ndarray
    near: np.ndarray
    """The row is charged for coming near a limit on single episodes."""
    unknown: np.ndarray
    """The row lacks the metric of a limit, and is charged the average."""


def charges_of(
    plan: Plan,
    rows: SampleBatch,
    steps: Callable[[], Transitions],
    metric: Callable[[str], np.ndarray],
) -> Charges:
    """For rows of whole episodes. `metric` gives each row's value of a limit's metric."""
    t = rows["t"]
    charges = Charges(np.zeros(len(t)), np.zeros(len(t), bool), np.zeros(len(t), bool))
    if plan.exogenous_reward:
        charges.amounts[:] = evaluate_polynomial(plan.exogenous_reward, steps().obs)
    if plan.residual_cost:
        residuals = rows["policy_actions"].reshape(rows.count, -1)
        charges.amounts[:] += plan.residual_cost * (residuals**2).mean(axis=1)
    if plan.potential:
        gamma = plan.settings["train.gamma"]
        assert isinstance(gamma, int | float)
        charges.amounts[:] -= shaping(plan.potential, gamma, steps())
    for multiplier in plan.multipliers:
        values = metric(multiplier.metric)
        if multiplier.value and (cost := Cost.of_rows(multiplier, values, t)):
            known = values != UNKNOWN
            amounts = cost.amounts()
            charges.amounts[known] += multiplier.value * amounts
            charges.amounts[~known] += multiplier.value * amounts.mean()
            charges.unknown[~known] = True
            if cost.margin is not None:
                charges.near[known] |= amounts > 0
    return charges
