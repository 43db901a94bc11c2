"""Hindsight relabelling (Andrychowicz et al., 2017, arXiv 1707.01495)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..envs.adapters.time_step import GoalSimulator
from ..spaces.definitions import Dict


def relabel(
    batch: SampleBatch,
    infos: Sequence[Mapping[str, Any]],
    space: Dict,
    simulator: GoalSimulator,
    copies: int,
    n_step: int,
    rng: np.random.Generator,
) -> SampleBatch:
    """Copies of a trajectory's rows, each aiming at a goal that was achieved then or later.

    Each run of `n_step` rows gets one goal and is stored as a truncated episode of its own, so that
    no return ever chains rows with different goals.
    """
    achieved, desired = space.columns("achieved_goal"), space.columns("desired_goal")
    rows = np.tile(np.arange(batch.count), copies)
    t = rows % n_step
    piece = np.cumsum(t == 0) - 1
    last_rows = np.minimum(rows[t == 0] + n_step, batch.count) - 1
    goals = batch["new_obs"][rng.integers(last_rows, batch.count)[piece], achieved]

    copied = SampleBatch(batch.take(rows))
    for name in "obs", "new_obs":
        copied[name][:, desired] = goals
    cases = [
        (parts["achieved_goal"], parts["desired_goal"], infos[row])
        for row, parts in zip(rows, map(space.unflatten, copied["new_obs"]), strict=True)
    ]
    rewards, ends = zip(*simulator.judge_goals(cases), strict=True)
    terminated = copied["terminateds"] if ends[0] is None else np.array(ends)
    copied["rewards"] = copied["train_rewards"] = np.array(rewards)
    copied["terminateds"] = terminated
    copied["truncateds"] = (rows == last_rows[piece]) & ~terminated
    copied["t"] = t.astype(np.int32)
    copied["eps_id"] = np.array([f"{batch['eps_id'][0]}-h{n}" for n in piece], object)
    copied["source"] = np.full(len(rows), "hindsight", object)

    # A piece that reaches its goal early, in a task that ends there, loses its later rows.
    ends_before = np.cumsum(terminated) - terminated
    return SampleBatch(copied.take(np.flatnonzero(ends_before == ends_before[t == 0][piece])))
