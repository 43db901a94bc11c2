"""Vector simulators whose every answer is known beforehand."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv
from simulators import Chooser, Counter, Nested


class Copying(Counter):
    """Gymnasium keeps the array of a last observation without copying it, and then resets."""

    def step(self, action):
        obs, *rest = super().step(action)
        return obs.copy(), *rest


def counters(num_envs, mode, lengths=(2, 3)):
    """Even ones terminate, and odd ones are truncated."""
    made = [(lengths[n % 2], ("terminated", "truncated")[n % 2]) for n in range(num_envs)]
    return SyncVectorEnv([lambda each=each: Copying(*each) for each in made], autoreset_mode=mode)


def of(num_envs, kind):
    return SyncVectorEnv([{"Chooser": Chooser, "Nested": Nested}[kind]] * num_envs, autoreset_mode="SameStep")  # fmt: skip


class Spoilt(gym.vector.VectorWrapper):
    def __init__(self, env, how):
        super().__init__(env)
        self.how = how

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options=None if self.how == "mask" else options)

    def step(self, actions):
        obs, rewards, *flags, info = self.env.step(actions)
        if self.how == "final":
            info.pop("final_obs", None)
        if self.how == "nan":
            rewards[-1] = np.nan
        return obs, rewards, *flags, info
