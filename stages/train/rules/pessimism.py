"""How far the critics should err on the low side.

Where a mistake ends the episode, an overestimate costs much, so they should. Elsewhere it is soon
corrected, and pessimism only hides rare rewards, which lie in the top quantiles.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...plan.surveyed import Choice, surveyed, unless_set
from .facts import Facts

_OFTEN = 0.1  # the share of failed episodes from which on the pessimism is full


def decide(facts: Facts) -> Iterator[Choice]:
    train = facts.config.train
    if facts.config.rollout.steps:
        share = _failed_share(facts)
        degree = min(share / _OFTEN, 1)
        reason = f"{share:.0%} of the replay's episodes have failed"
        # A cloned actor does not seek out the critics' errors, so its values would only sink.
        dropped = math.ceil(round(train.n_quantiles // 5 * degree) * (1 - facts.imitation))
    else:
        degree, reason = 1, "no simulator corrects an overestimate"
        dropped = train.n_quantiles // 5
    key = "train.top_quantiles_to_drop_per_net"
    yield unless_set(key, train.top_quantiles_to_drop_per_net, dropped, reason)
    yield unless_set(
        "train.actor_value", train.actor_value, "min" if degree > 0.5 else "mean", reason
    )


def _failed_share(facts: Facts) -> float:
    """A termination counts as a failure if continuing would have earned more.

    Continuing is valued at a good reward, since an untrained policy may earn less than nothing.
    """
    rows = facts.rows
    ended = (rows["n_step_discount"] == 0) & (rows["n_step_offset"] == 0)
    if ended.all() or not ended.any():
        return 0.0
    gamma = surveyed(facts.config, facts.survey).train.discount
    rewards = rows["rewards"]
    continuing = np.quantile(rewards[~ended], 0.9) / max(1 - gamma, 1e-6)
    return float((rewards[ended] < continuing).sum() / max((rows["t"] == 0).sum(), ended.sum()))
