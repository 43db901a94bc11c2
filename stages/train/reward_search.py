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
    costs = np.hstack(
        [np.ones((len(actions), 1)), actions, np.abs(actions), actions**2], dtype=float
    )
    if len(rewards) < 10 * costs.shape[1]:  # it would explain anything
        return np.ones(len(rewards), bool)
    errors = np.zeros(len(rewards))
    for _ in range(4):  # each fit leaves out the rows that the one before suited worst
        usual = errors <= np.median(errors)
        errors = np.abs(rewards - costs @ np.linalg.lstsq(costs[usual], rewards[usual])[0])
    return errors > 1e-4 * np.abs(rewards[errors <= np.median(errors)]).max() + 1e-12 * errors.max()
