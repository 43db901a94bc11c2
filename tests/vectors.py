"""Vector simulators whose every answer is known beforehand."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv
from plants import Gears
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


class Fives(gym.vector.VectorEnv):
    """Counts to five, and resets within that step."""

    single_observation_space, single_action_space = (
        gym.spaces.Box(0, 9, (1,)),
        gym.spaces.Box(-1, 1, (1,)),
    )

    def __init__(self, num_envs, gives, mode=None):
        self.num_envs, self.gives = num_envs, gives
        self.metadata = {"autoreset_mode": mode} if mode else {}

    def reset(self, *, seed=None, options=None):
        self.obs, self.count = np.zeros((self.num_envs, 1), np.float32), np.zeros(self.num_envs)
        return self.obs, {}

    def step(self, actions):
        self.obs += 1
        self.count += 1
        over, info = self.count >= 5, {"count": self.count}
        if over.any() and self.gives != "nothing":
            info["final_obs"] = self.obs if self.gives == "live obs" else self.obs.copy()
            info["final_info"] = {
                "count": self.count if self.gives == "live info" else self.count.copy()
            }
        self.obs[over], self.count[over] = 0, 0
        return self.obs, np.ones(self.num_envs), np.zeros_like(over), over, info


class Reusing(Counter):
    def step(self, action):
        return *super().step(action)[:4], {"count": self.t}


def reusing(num_envs, kind):
    return getattr(gym.vector, kind)(
        [lambda: Reusing(5, "truncated")] * num_envs, autoreset_mode="SameStep"
    )


class Geared(gym.vector.VectorWrapper):
    def action_masks(self):
        return np.tile([True, True, False], (self.num_envs, 1))


def gears(num_envs, own):
    made = SyncVectorEnv([Gears] * num_envs)
    return Geared(made) if own else made
