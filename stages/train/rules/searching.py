"""Whether the run has yet to meet its reward. Until it has, acting at random finds it sooner."""

from collections.abc import Iterator

import numpy as np

from ...config.values import is_signal
from ...plan.surveyed import Choice
from .facts import Facts

_MOST_ROWS = 20_000
_ENOUGH_EPISODES, _DENSE = 5, 0.2


def decide(facts: Facts) -> Iterator[Choice]:
    """A step tells states apart if it terminates, or has a reward that its action does not explain.

    With limits, such a reward is the whole task: the least effort that keeps them.
    """
    config, rows = facts.config, facts.rows
    may_search = facts.at_random and config.rollout.random_steps == "auto"
    if not may_search or rows.count >= _MOST_ROWS:
        return
    if any(map(is_signal, config.learnt_limits)) and np.ptp(rows["rewards"]):
        return
    telling = (rows["n_step_discount"] == 0) | _unexplained(rows["rewards"], rows["policy_actions"])
    episodes = np.unique(np.cumsum(rows["t"] == 0)[telling])
    if len(episodes) < _ENOUGH_EPISODES and telling.mean() < _DENSE:
        yield Choice("searching", True, f"only {len(episodes)} episodes have met a reward")


def _unexplained(rewards: np.ndarray, actions: np.ndarray) -> np.ndarray:
    if len(rewards) < 30 * actions.shape[1]:  # a fit would explain anything
        return np.ones(len(rewards), bool)
    costs = np.hstack(
        [np.ones((len(actions), 1)), actions, np.abs(actions), actions**2], dtype=float
    )
    usual = np.ones(len(rewards), bool)
    errors = rewards
    for _ in range(4):  # each fit leaves out the rows that the one before suited worst
        errors = np.abs(rewards - costs @ np.linalg.lstsq(costs[usual], rewards[usual])[0])
        usual = errors <= np.median(errors)
    return errors > 1e-4 * np.ptp(rewards[usual]) + 1e-12 * np.abs(rewards).max()
