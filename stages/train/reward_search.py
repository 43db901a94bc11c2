"""Telling whether a run has met its reward yet. Until it has, acting at random finds it sooner."""

import numpy as np

from .replay import Replay

MOST_ROWS = 20_000
_ENOUGH_EPISODES, _DENSE = 5, 0.2


def is_searching(replay: Replay) -> bool:
    """Whether few episodes have had a step that tells one state from another.

    A termination does, and so does a reward that the action's own cost does not explain.
    """
    if replay.size >= MOST_ROWS:
        return False
    rows = replay.rows()
    telling = (rows["n_step_discount"] == 0) | _unexplained(rows["rewards"], rows["policy_actions"])
    episodes = np.unique(np.cumsum(rows["t"] == 0)[telling])
    return bool(len(episodes) < _ENOUGH_EPISODES and telling.mean() < _DENSE)


def _unexplained(rewards: np.ndarray, actions: np.ndarray) -> np.ndarray:
    if len(rewards) < 30 * actions.shape[1]:  # a fit would explain anything
        return np.ones(len(rewards), bool)
    costs = np.hstack(
        [np.ones((len(actions), 1)), actions, np.abs(actions), actions**2], dtype=float
    )
    usual, errors = np.ones(len(rewards), bool), rewards
    for _ in range(4):  # each fit leaves out the rows that the one before suited worst
        errors = np.abs(rewards - costs @ np.linalg.lstsq(costs[usual], rewards[usual])[0])
        usual = errors <= np.median(errors)
    return errors > 1e-4 * np.ptp(rewards[usual]) + 1e-12 * np.abs(rewards).max()
