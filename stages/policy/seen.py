"""What a policy sees after its observation: a baseline's action, its past, and its bounds."""

from typing import Any, NamedTuple

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..errors import InputError
from .batch_actions import action_scale
from .history import History
from .policy_file import PolicyFile

GIVEN = ("base_action", "action_bounds")
"""The columns of what the user's code makes of each observation. Each has a twin for `new_obs`."""
GIVEN_COLUMNS = (*GIVEN, *(f"new_{name}" for name in GIVEN))


class Given(NamedTuple):
    """Those, for one observation or a batch."""

    base: np.ndarray | None = None
    bounds: np.ndarray | None = None


NOTHING = Given()


class OutputScale:
    """From actions to the policy's outputs that would give them."""

    def __init__(self, policy: PolicyFile) -> None:
        scale = action_scale(policy.spaces.action)
        share = policy.spec.residual
        reach = share * scale.width if share else scale.reach
        self.origin = scale.middle
        self.gain = 1 / np.where(reach > 0, reach, 1)

    def outputs(self, actions: Any, base: Any) -> Any:
        """Of arrays, or of an export's values."""
        return (actions - (self.origin if base is None else base)) * self.gain

    def of_bounds(self, given: Given) -> np.ndarray:
        assert given.bounds is not None
        ends = [self.outputs(end, given.base) for end in np.split(given.bounds, 2, axis=-1)]
        return np.concatenate(ends, axis=-1, dtype=np.float32).clip(-1, 1)


class LastAction:
    """A state ends in the last action and a 1, and an episode begins with zeros there.

    The networks see it as the output that would repeat it.
    """

    def __init__(self, policy: PolicyFile) -> None:
        scale = action_scale(policy.spaces.action)
        self._units = OutputScale(policy)
        self.start = policy.state_size - policy.spaces.action.size - 1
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
        return [self._units.outputs(last, base) * started, started]

    def recalled(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return states[..., self.start : -1], states[..., -1:]

    def limited(self, actions: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The actions within the rate limit."""
        last, started = self.recalled(states)
        if self.max_change is not None:
            near = np.minimum(np.maximum(actions, last - self.reach), last + self.reach)
            actions = np.where(started > 0, near, actions).astype(actions.dtype)
        return actions

    def follow(self, actions: np.ndarray, states: np.ndarray) -> None:
        last, started = self.recalled(states)
        last[:], started[:] = actions, 1


def as_seen(rows: SampleBatch, policy: PolicyFile) -> None:
    """Make the observations of stored episodes what the policy sees in them."""
    bases = [
        rows[name] if policy.spec.residual else None for name in ("base_action", "new_base_action")
    ]
    more = [[] if base is None else [base] for base in bases]
    if policy.spec.history:
        actions = rows["actions"].reshape(rows.count, -1)
        seen = History(policy).of_rows(rows["obs"], rows["new_obs"], actions, rows["t"])
        more = [known + new for known, new in zip(more, seen, strict=True)]
    if policy.spec.last_action:
        memory = LastAction(policy)
        actions = rows["actions"].reshape(rows.count, -1)
        last = np.roll(actions, 1, axis=0)
        started = rows["t"] > 0
        # Only a first step is free of the rate limit, so a jump in a log is one.
        if memory.max_change is not None and not policy.spec.bounds:
            started &= (np.abs(actions - last.astype(float)) <= memory.max_change).all(axis=1)
        more[0] += memory.seen(last, started[:, None], bases[0])
        more[1] += memory.seen(actions, np.ones((rows.count, 1)), bases[1])
    if policy.spec.bounds:
        names = "action_bounds", "new_action_bounds"
        for parts, base, name in zip(more, bases, names, strict=True):
            parts.append(OutputScale(policy).of_bounds(Given(base, rows[name])))
    for name, parts in zip(("obs", "new_obs"), more, strict=True):
        if parts:
            rows[name] = np.hstack([rows[name], *parts], dtype=policy.seen.observation.flat_dtype)
