"""A cart that must reach a mark, in the variations that users' simulators have."""

import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from simulators import Target


class Cart(gym.Env):
    """Each step pays `wage` minus the distance to the mark. `effort` adds up the pushes."""

    def __init__(self, wage=0.0, length=5, track=9.0):
        self.observation_space = spaces.Box(-track, track, (2,))
        self.action_space = spaces.Box(-1, 1, (1,))
        self.wage, self.length = wage, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.mark = self.np_random.uniform(-1, 1, 2)
        self.t, self.effort, self.seed = 0, 0.0, seed
        return self.observe(), {}

    def observe(self):
        return np.array([self.place, self.mark], np.float32)

    def reward(self):
        return self.wage - abs(self.place - self.mark)

    def step(self, action):
        push = float(action[0])
        self.place, self.t, self.effort = self.place + push / 3, self.t + 1, self.effort + abs(push)
        info = {"effort": self.effort, "is_success": abs(self.place - self.mark) < 0.7}
        return self.observe(), self.reward(), False, self.t == self.length, info


class Jolted(Cart):
    """Whatever it does, a seed in five has a jolt of 1."""

    def step(self, action):
        *result, info = super().step(action)
        return *result, info | {"jolt": float(self.seed % 5 == 0 and self.t == 3)}


def steer(obs):
    """The best controller there is."""
    return np.clip(3 * (obs[1] - obs[0]), -1, 1)


def flee(obs):
    """The worst one."""
    return 1.0 if obs[0] > obs[1] else -1.0


class Icy(Cart):
    """On ice the solver fails from most seeds, or with `ice="moving"` whenever it is pushed."""

    def __init__(self, ice=False):
        super().__init__()
        self.ice = ice

    def reward(self):
        fails = self.seed % 5 and (self.effort if self.ice == "moving" else self.ice)
        return float("nan") if fails else super().reward()


class Listed(Cart):
    def __init__(self, prices):
        super().__init__()


class Learned(Cart):
    """A torch model that is called without `no_grad`."""

    def observe(self):
        import torch

        return torch.tensor(super().observe(), requires_grad=True)

    def reward(self):
        import torch

        return torch.tensor(super().reward(), dtype=torch.float64, requires_grad=True)


class Enormous(Cart):
    def __init__(self, where):
        super().__init__()
        self.where = where

    def observe(self):
        return [10**400, 0] if self.where == "obs" and self.t == 2 else super().observe()

    def reward(self):
        return 10**400 if self.where == "reward" and self.t == 2 else 0


class Gears(Cart):
    """The third gear pays best and is forbidden. It says so in a method, as sb3-contrib asks."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(3)

    def action_masks(self):
        return np.array([True, True, False])

    def step(self, action):
        obs, reward, *rest = super().step([(-1, 1, 0)[action]])
        return obs, reward + (action == 2), *rest


class GearsInInfo(Gears):
    def reset(self, **how):
        return super().reset(**how)[0], {"action_mask": self.action_masks()}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.action_masks()}


class Gusty(Cart):
    """It draws from numpy's global generator, which all instances in a process share."""

    def reward(self):
        return np.random.random()


class Leaky(Cart):
    """Lets its token out in one of several ways."""

    def __init__(self, token, how):
        super().__init__()
        self.token, self.how = token, how
        if how == "print":
            print(token)
        if how == "json":
            print(json.dumps({"token": token}))

    def reward(self):
        if self.seed % 2 and self.how == "reward":
            return self.token
        if self.seed % 2 and self.how == "parse":
            return int(self.token)
        return 0.0


class Unreadable(Cart):
    def reward(self):
        if self.seed % 2:
            raise OSError("cannot open " + b"caf\xe9.csv".decode(errors="surrogateescape"))
        return 0.0


class Clinging(Cart):
    def close(self):
        time.sleep(300)


class Licensed(Cart):
    """Cannot be made once while a file exists."""

    def __init__(self, outage):
        super().__init__()
        if Path(outage).exists():
            Path(outage).unlink()
            raise ConnectionError("the licence server is away")


class Gauged(Cart):
    """In other units, or with one reading of 1e9 in the run's first episode."""

    def __init__(self, pay=1.0, shift=0.0, sight=1.0, glitch=None):
        super().__init__(length=20, track=np.inf)
        self.pay, self.shift, self.sight, self.glitch, self.resets = pay, shift, sight, glitch, 0

    def reset(self, **how):
        self.resets += 1
        return super().reset(**how)

    def glitches(self, where):
        return self.glitch == where and (self.resets, self.t) == (1, 7)

    def observe(self):
        return super().observe() * self.sight + 1e9 * self.glitches("obs")

    def reward(self):
        return 2e9 if self.glitches("reward") else self.shift + self.pay * super().reward()


class Ledge(gym.Env):
    """It pays a little more the nearer it stands to a ledge. At random it falls once in 5,000 steps."""

    observation_space, action_space = spaces.Box(-2, 2, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.t = self.np_random.uniform(-0.1, 0.1), 0
        return np.float32([self.place]), {}

    def step(self, action):
        self.place, self.t = 0.9 * self.place + 0.133 * float(action[0]), self.t + 1
        fell = self.place > 0.58
        reward = -1000 if fell else 0.1 + 0.02 * self.place
        return np.float32([self.place]), reward, fell, self.t == 100, {}


class Hot(Cart):
    """Its readings are float64, and in kelvin."""

    def __init__(self):
        super().__init__(length=20)
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def observe(self):
        return 300.0 + super().observe().astype(float)


class Speckled(Cart):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (1, 4, 4), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(1, 4, 4), dtype=np.uint8)


class Route(Cart):
    def __init__(self, waypoints=((0, 0),), wind=0.0):
        super().__init__(wage=np.sum(waypoints) + wind)

    def reward(self):
        return self.wage


class Wide(Cart):
    """Each of its many readings has bounds of its own."""

    def __init__(self, features):
        super().__init__()
        self.observation_space = spaces.Box(
            -np.arange(9, features + 9, dtype="f4") / 7, np.arange(9, features + 9, dtype="f4") / 3
        )

    def observe(self):
        return np.resize(super().observe(), self.observation_space.shape)


class Labelled(gym.wrappers.TransformObservation):
    """A signal's name would end a comment in C."""

    def __init__(self):
        env, name = Target(), "level */ int x;\n"
        super().__init__(env, lambda obs: {name: obs}, spaces.Dict({name: env.observation_space}))


class Priced(Cart):
    """Its reward and its effort come in any units, and a push goes `gain` times as far."""

    def __init__(self, rewards=1.0, efforts=1.0, gain=1.0):
        super().__init__()
        self.rewards, self.efforts, self.gain = rewards, efforts, gain

    def step(self, action):
        obs, reward, *flags, _ = super().step(self.gain * action)
        info = {"effort": self.efforts * self.effort, "gain": self.gain}
        return obs, self.rewards * reward, *flags, info


class Throttle(Priced):
    """A push pays as much as it is strong, and takes its square in effort."""

    def step(self, action):
        obs, _, *flags, _ = super().step(action)
        push = float(action[0])
        return obs, self.rewards * push, *flags, {"effort": self.efforts * push**2}


class Dry(Cart):
    def step(self, action):
        return *super().step(action)[:4], {"spilled": 0.0}


class Stumbling(Cart):
    """It earns 1 a step, and falls in its tenth episode only."""

    episodes = 0

    def step(self, action):
        obs, _, _, over, info = super().step(action)
        self.episodes += over
        return obs, 1.0, over and self.episodes == 10, over, info


class Paying(Cart):
    """Ten episodes make a round of 1,000 steps."""

    def __init__(self, reward):
        super().__init__(length=100, track=np.inf)
        self.kind, self.steps = reward, 0

    def step(self, action):
        obs, _, *rest = super().step(action)
        push, state, self.steps = float(action[0]), self.np_random.uniform(-1, 1), self.steps + 1
        rewards = {
            "constant": -1,
            "effort": 100 - push**2 - abs(push),
            "far": 1e6 + state,
            "tiny": 1e-9 * state - 1e-9 * push**2,
            "four": self.steps % 250 == 7,
            "five": self.steps % 200 == 7,
        }
        return obs, rewards[self.kind], *rest


class Glitching(Throttle):
    """One reading of its effort is dead."""

    steps = 0

    def step(self, action):
        *rest, info = super().step(action)
        self.steps += 1
        return *rest, {
            "effort": -1e4 if self.steps == 150 and self.gain < 1 else 300 + info["effort"]
        }


class Market(gym.Env):
    """A store of 10 units, and a price that swings every 24 steps. A site's own use adds a bill."""

    observation_space, action_space = spaces.Box(-99, 99, (4,)), spaces.Box(-1, 1, (1,))

    def __init__(self, swing=0.2, use=0.0):
        self.swing, self.use = swing, use

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stored, self.t, self.phase = self.np_random.uniform(4, 6), 0, self.np_random.random()
        return self.observe(), {}

    def observe(self):
        angle = 2 * np.pi * (self.t / 24 + self.phase)
        self.price = 1 + self.swing * np.sin(angle)
        return np.float32([self.stored, self.price, np.sin(angle), np.cos(angle)])

    def step(self, action):
        bought = float(np.clip(action[0], -self.stored, 10 - self.stored))
        reward = -self.price * (bought + self.use)
        self.stored, self.t = self.stored + bought, self.t + 1
        return self.observe(), reward, False, self.t == 96, {"stored": self.stored}


def trade(obs):
    """It buys and sells only near the price's extremes."""
    return np.float32([-np.sign(obs[2]) * (abs(obs[2]) > 0.9)])


def keep_a_reserve(obs):
    return max(4.001 - float(obs[0]), -1), 1


class Brittle(Cart):
    """Whatever it does, half of the episodes are strained where `wear` and `load` are highest."""

    def __init__(self, wear=0.0, load=0.0):
        super().__init__()
        self.wear, self.load = wear, load

    def step(self, action):
        *result, _ = super().step(action)
        strained = min(self.wear, self.load) == 1 and self.seed % 2 == 0
        return *result, {"strain": strained + (self.wear + 2 * self.load) / 100}


class Brim(gym.Env):
    """It pays for filling up to a mark, and anything more spills."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Box(-1, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.mark = 0, self.np_random.random(1, np.float32)
        return self.mark, {}

    def step(self, action):
        spilt = float(action[0] - self.mark[0])
        self.t, self.mark = self.t + 1, self.np_random.random(1, np.float32)
        return self.mark, spilt, False, self.t == 10, {"spilt": spilt}


def to_the_brim(obs):
    return obs


def over_the_brim(obs):
    return obs + 0.3
