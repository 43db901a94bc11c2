"""Simulators whose episodes a test writes out, and the runs that are judged on them."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

FRESH, HELD_OUT, DECIDING = (range(2**n, 2 ** (n + 1)) for n in (27, 28, 29))


class Plant(gym.Env):
    """Three steps. Any policy earns `lead` more than `zero`, and `heat` is 1, 5 and 2.

    In a share `hot` of episodes the middle step's is 400, but only on the seeds named by `when`.
    """

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, lead=1.0, hot=0.0, when="all", fails=0.0, tariff=None, noise=0.0):
        self.lead, self.hot, self.when, self.fails, self.noise = lead, hot, when, fails, noise
        self.wage = json.loads(Path(tariff).read_text()) if tariff else 0.0
        self.info = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed = seed = seed or 0
        seeds = {"fresh": FRESH, "held-out": HELD_OUT, "deciding": DECIDING, "all": [seed]}
        self.peak = 400 if self.np_random.random() < self.hot and seed in seeds[self.when] else 5
        self.t, self.failing = 0, self.np_random.random() < self.fails and seed in FRESH
        return np.float32([seed % 10**6 / 10**6]), {}  # so that no two episodes are alike

    def step(self, action):
        self.t += 1
        self.info["heat"] = (1, self.peak, 2)[self.t - 1]  # the same dict, as many simulators give
        reward = (self.lead * (action[0] != 0) + self.wage) * (self.t == 3)
        reward += self.noise * np.random.default_rng().normal()  # which no seed repeats
        reward = np.nan if self.failing and action[0] else reward
        return np.full(1, self.t, np.float32), reward, False, self.t == 3, self.info


class Lucky(Plant):
    """It pays 2 on the deciding seeds, and 1 on all others."""

    def step(self, action):
        self.wage = float(self.seed in DECIDING)
        return super().step(action)


class Bold(Plant):
    """The higher the last action, the more it earns, and the hotter it ends."""

    def step(self, action):
        obs, reward, *flags, info = super().step(action)
        more = float(action[0]) * (self.t == 3)
        return obs, reward + more / 2, *flags, {"heat": info["heat"] + (10 + more) * (self.t == 3)}


class Survivor(Plant):
    """Each step earns about 1, until the episode terminates."""

    def step(self, action):
        obs, _, _, over, info = super().step(action)
        return obs, 1 + float(action[0]) / 1000, over, False, info


def plants(num_envs, **kwargs):
    made = [lambda: Plant(**kwargs)] * num_envs
    return gym.vector.SyncVectorEnv(made, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


def zero(obs):
    return 0.0


def bang(obs):
    """−1, 1 and 0.5."""
    return (-1.0, 1.0, 0.5)[int(obs[0])]


LIBRARY = {}


class Bound(Plant):
    """Its parameter lives in its library, and is only set when it is given."""

    def __init__(self, **parameters):
        super().__init__(lead=0)
        LIBRARY.update(parameters)

    def step(self, action):
        self.wage = LIBRARY.get("wage", 1.0)
        return super().step(action)


class Seat(Plant):
    """Only one can be open on the machine. Unless it is `polite`, its process keeps the seat."""

    kept = []

    def __init__(self, polite, lead=1.0):
        import fcntl

        super().__init__(lead)
        self.file, self.polite = open("seat.lock", "w"), polite  # noqa: SIM115
        if not self.kept:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.kept += [] if polite else [self.file]

    def close(self):
        if self.polite:
            self.file.close()


def nearly_bang(obs):
    """It moves a lot, and ends with the action that earns nothing."""
    return (-1.0, 1.0, 0.0)[int(obs[0])]


class alternate:
    gear = 0

    def __call__(self, obs):
        self.gear = 1 - self.gear
        return self.gear


def normalized_plants(num_envs):
    return gym.vector.SyncVectorEnv([lambda: gym.wrappers.NormalizeObservation(Plant())] * num_envs)
