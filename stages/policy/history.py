"""What a policy with `policy.history` sees of the past, and keeps in its state."""

from typing import Any

import numpy as np

from .batch_actions import action_scale
from .policy_file import PolicyFile


class History:
    """Its part of a state is the last observation, the last actions and the episode's age.

    The actions lie in [−1, 1], newest first. The age counts from 0 to 1 as they fill up. The
    networks see the same, with the observation's change in place of the last one.
    """

    def __init__(self, policy: PolicyFile) -> None:
        observation = policy.spaces.observation
        scale = action_scale(policy.spaces.action)
        self.steps, self.action_size = policy.spec.history, policy.spaces.action.size
        self.numbers = observation.number_columns
        self.start = policy.spec.actor.state_size
        self.first_action = self.start + len(self.numbers)
        self.age = self.first_action + self.steps * self.action_size
        self.middle = (scale.low + scale.high) / 2
        self.gain = 2 / np.where(scale.width > 0, scale.width, 1)

    def seen(self, obs: np.ndarray, states: np.ndarray) -> list[np.ndarray]:
        """It also keeps the observation in `states`, for the next step."""
        now = obs[..., self.numbers].astype(np.float32)
        last = states[..., self.start : self.first_action]
        change = (now - last) * (states[..., self.age, None] > 0)
        last[:] = now
        return [change, states[..., self.first_action : self.age + 1]]

    def follow(self, actions: np.ndarray, states: np.ndarray) -> None:
        """Add the actions that were taken to `states`."""
        past = states[..., self.first_action : self.age]
        past[..., self.action_size :] = past[..., : -self.action_size]
        past[..., : self.action_size] = self.scaled(actions)
        states[..., self.age] = np.minimum(states[..., self.age] + np.float32(1 / self.steps), 1)

    def scaled(self, actions: Any) -> Any:
        """Of arrays, or of an export's values."""
        return (actions - self.middle) * self.gain

    def of_rows(
        self, obs: np.ndarray, new_obs: np.ndarray, actions: np.ndarray, t: np.ndarray
    ) -> list[list[np.ndarray]]:
        """What `seen` gave in stored episodes: at each row's observation, and at its new one."""
        if obs.shape[1] > len(self.numbers):  # the replay's rows come without their images
            obs = obs[:, self.numbers]
            new_obs = new_obs[:, self.numbers]
        t = np.minimum(t, np.arange(len(t)))
        actions = self.scaled(actions)
        change = new_obs.astype(np.float32) - obs.astype(np.float32)
        past = past_actions(actions, t, self.steps)
        new_past = np.hstack([actions, past[:, : -self.action_size]])
        age, new_age = (np.minimum(x[:, None] / self.steps, 1) for x in (t, t + 1))
        return [[np.roll(change, 1, axis=0) * (age > 0), past, age], [change, new_past, new_age]]


def past_actions(actions: np.ndarray, t: np.ndarray, steps: int) -> np.ndarray:
    """For each row, the actions of so many rows before it, or 0 before its episode's start."""
    lags = range(1, steps + 1)
    return np.hstack([np.roll(actions, lag, axis=0) * (t >= lag)[:, None] for lag in lags])
