"""What a policy sees after its observation: a baseline's action, and its own last one."""

from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from .batch_actions import action_scale
from .policy_file import PolicyFile

BASE_COLUMNS = ("base_action", "new_base_action")


class LastAction:
    """A state ends in the last action and a 1, and an episode begins with zeros there.

    The networks see it as the output that would repeat it.
    """

    def __init__(self, policy: PolicyFile) -> None:
        scale, share = action_scale(policy.spaces.action), policy.spec.residual
        self.start, self.origin = policy.spec.actor.state_size, scale.middle
        reach = share * scale.width if share else scale.reach
        self.gain = 1 / np.where(reach > 0, reach, 1)
        self.max_change: np.ndarray | None = None
        if policy.spec.max_change:
            self.max_change = most = scale.width.copy()
            most[scale.continuous] = policy.spec.max_change
            # The state and most actions are float32, and rounding must not break the limit.
            size = np.maximum(np.abs(scale.low), np.abs(scale.high)).astype(np.float32)
            lost = np.where(scale.whole, most % 1, 2 * np.spacing(size))
            self.reach = most - lost
            if (self.reach[scale.continuous] <= 0).any():
                raise InputError(
                    f"policy.max_change is too small for {policy.spaces.action}: an action "
                    "could never move."
                )

    def seen(self, last: Any, started: Any, base: Any) -> list[Any]:
        """Of arrays, or of an export's values."""
        return [(last - (self.origin if base is None else base)) * self.gain * started, started]

    def recalled(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return states[..., self.start : -1], states[..., -1:]

    def follow(self, actions: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The actions within the rate limit. They are written into `states`."""
        last, started = self.recalled(states)
        if self.max_change is not None:
            near = np.minimum(np.maximum(actions, last - self.reach), last + self.reach)
            actions = np.where(started > 0, near, actions).astype(actions.dtype)
        last[:], started[:] = actions, 1
        return actions


def as_seen(rows: SampleBatch, policy: PolicyFile) -> None:
    """Make the observations of stored episodes what the policy sees in them."""
    bases = [rows[name] if policy.spec.residual else None for name in BASE_COLUMNS]
    more = [[] if base is None else [base] for base in bases]
    if policy.spec.last_action:
        memory, actions = LastAction(policy), rows["actions"].reshape(rows.count, -1)
        last, started = np.roll(actions, 1, axis=0), rows["t"] > 0
        if memory.max_change is not None:  # only a first step is free, so a log's jump is one
            started &= (np.abs(actions - last.astype(float)) <= memory.max_change).all(axis=1)
        more[0] += memory.seen(last, started[:, None], bases[0])
        more[1] += memory.seen(actions, np.ones((rows.count, 1)), bases[1])
    for name, parts in zip(("obs", "new_obs"), more, strict=True):
        if parts:
            rows[name] = np.hstack([rows[name], *parts], dtype=policy.seen.observation.flat_dtype)
