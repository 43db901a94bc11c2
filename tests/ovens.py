"""An oven and its controllers, with the flaws that a verdict must not take on trust."""

import copy
import datetime
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Oven(gym.Env):
    """It starts at 40 to 45 degrees, and should hold 50. Half of the heater's 100% does that."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(0, 100, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heat, self.t = self.start(), 0
        return np.float32([self.heat]), {}

    def start(self):
        return self.np_random.uniform(40, 45)

    def step(self, action):
        self.heat += 0.1 * (20 + 0.6 * float(action[0]) - self.heat)
        self.t += 1
        return np.float32([self.heat]), -abs(self.heat - 50), False, self.t == 10, self.info()

    def info(self):
        return {"heat": self.heat}


class OwnGenerator(Oven):
    def __init__(self, gain=1.0):
        self.gain, self.rng = gain, np.random.default_rng(42)

    def start(self):
        return self.gain * self.rng.uniform(40, 45)


SHARED = np.random.default_rng(42)


class ModulesGenerator(Oven):
    def start(self):
        return SHARED.uniform(40, 45)


class Calendar(Oven):
    """It goes through its days by a counter, and the first fifty are alike."""

    day = 0

    def start(self):
        self.day += 1
        return super().start() + 30 * (self.day > 50)


class NeverRepeats(Oven):
    def start(self):
        return np.random.default_rng().uniform(40, 45)


class Days(Oven):
    """So many days of data, whose peaks may be in a file."""

    def __init__(self, days=25, peaks=None):
        self.days, self.peaks = days, peaks and np.loadtxt(peaks)

    def start(self):
        self.day = self.np_random.integers(self.days)
        return 40 + self.day / self.days

    def info(self):
        return {"heat": self.heat if self.peaks is None else self.peaks[self.day]}


class NoisyDays(Days):
    def start(self):
        return super().start() + self.np_random.normal(0, 0.1)


class Weeks(Oven):
    """It notes each week that it plays, with the seed. Those in `hot` reach 400."""

    def __init__(self, week=0, hot=(), load=0.0, diary=None):
        self.week, self.hot, self.load, self.diary = week, hot, load, diary

    def reset(self, *, seed=None, options=None):
        if self.diary:
            with Path(self.diary).open("a") as diary:
                diary.write(f"{self.week!r} {seed}\n")
        return super().reset(seed=seed)

    def start(self):
        return 40 + self.week / 100 + self.load

    def info(self):
        return {"heat": 400 if self.week in self.hot else self.heat}


class Fouled(Oven):
    """Its peak passes 332 only where cooling is at its lowest and activity at its highest."""

    def __init__(self, cooling=1.0, activity=1.0, delay=0, diary=None, **swallowed):
        self.peak = 300 + 21.4 * activity / cooling + int(delay) / 100
        if diary:
            with Path(diary).open("a") as file:
                file.write(f"{delay!r}\n")

    def info(self):
        return {"heat": self.peak}


class Late(Oven):
    """Its argument matters only in the last step."""

    def __init__(self, fee=0.0):
        self.fee = fee

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward - self.fee * (self.t == 10), *rest


class Reporting(Oven):
    def __init__(self, how):
        self.how = how

    def reset(self, **how):
        obs, _ = super().reset(**how)
        self.trips = self.how == "trips" and how["seed"] < 2**30
        return obs, {"heat": 400} if self.how == "starts hot" else {}

    def info(self):
        if self.how == "array":
            return {"heat": np.array([self.heat, 3])}
        silent = (self.how == "at the end" and self.t < 10) or (self.trips and self.t == 4)
        return {} if silent else super().info()


class WithCost(Oven):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward, 0.0, *rest


class Named(gym.wrappers.TransformObservation):
    def __init__(self):
        parts = spaces.Dict(heat=spaces.Box(-np.inf, np.inf, ()), door=spaces.Box(0, 1, (2,)))
        super().__init__(Oven(), lambda x: {"heat": x[0], "door": np.float32([0, 1])}, parts)


class TwoHeaters(Oven):
    action_space = spaces.Box(0, 100, (2,))


class Pulsed(Oven):
    """Each episode has one reading of 500."""

    def step(self, action):
        obs, reward, *_, info = super().step(action)
        return obs + 500 * (self.t == 7), reward, False, self.t == 20, info


class Summer(Oven):
    def __init__(self, ambient=0.0):
        self.ambient = ambient

    def step(self, action):
        obs, *rest = super().step(action)
        return obs + np.float32(self.ambient), *rest


class Offset(Oven):
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, **how):
        return super().reset(**how)[0] * 0.0 + np.array([1e7]), {}

    def step(self, action):
        return np.array([self.np_random.normal(1e7, 0.3)]), *super().step(action)[1:]


class Clamp(gym.Wrapper):
    """It acts only in a state that random play never reaches."""

    def step(self, action):
        return self.env.step(0 * action if self.env.unwrapped.heat > 1000 else action)


class Bonus(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward + 1, *rest


class Biased(gym.Wrapper):
    def step(self, action):
        obs, *rest = self.env.step(action)
        return obs + 1, *rest


def unshared(num_envs):
    return gym.vector.AsyncVectorEnv([Oven] * num_envs, shared_memory=False)


def normalized(num_envs):
    return gym.vector.AsyncVectorEnv([lambda: gym.wrappers.NormalizeObservation(Oven())] * num_envs)


def thermostat(obs, gain=3.0):
    return np.clip(50 + gain * (50 - obs), 0, 100)


def make_thermostat(gain):
    return lambda obs: thermostat(obs, gain)


def bang_bang(obs):
    return 100.0 * (obs[0] < 50)


def off(obs):
    return 0.0


def unclipped(obs):
    return 50 + 12 * (50 - obs)


def in_watts(obs):
    return 1000 + thermostat(obs)


def column(obs):
    return np.array([[50.0], [40.0]])


def needs_info(obs, info):
    return 50.0


def solver(obs):
    if 44 < obs[0] < 44.05:
        raise RuntimeError("infeasible")
    return thermostat(obs)


class Recipe:
    """It heats for one batch of ten steps."""

    def __init__(self, gain=3.0):
        self.gain, self.steps = gain, 0

    def __call__(self, obs):
        self.steps += 1
        return thermostat(obs, self.gain) * (self.steps <= 10)


recipe = Recipe()
method = Recipe().__call__
hidden = Recipe()
locked = Recipe()
locked.lock = threading.Lock()


def hides_its_state(obs):
    return hidden(obs)


class Sampled:
    """It acts once a minute, and holds its output between."""

    def __init__(self, clock=time.monotonic):
        self.clock, self.last, self.output = clock, None, 0.0

    def __call__(self, obs):
        if self.last is None or self.clock() - self.last >= 60:
            self.last, self.output = self.clock(), thermostat(obs)
        return self.output


class Dated(Sampled):
    def __init__(self):
        super().__init__(lambda: datetime.datetime.now().timestamp())


def timed(obs):
    """It reads the clock only for its own statistics."""
    began, action = time.perf_counter(), copy.copy(thermostat(obs))
    timed.seconds = time.perf_counter() - began
    return action


def gentle(obs):
    """Never below 20, and less than 60 the hotter it is."""
    return 20.1, max(60 - (obs[0] - 40) / 3, 21)


def crossed(obs):
    return 60, 20


class Guarded(Oven):
    """It fails if it is ever given an action outside `gentle`."""

    def step(self, action):
        low, high = gentle(np.float32([self.heat]))
        assert low <= float(action[0]) <= high, f"{action} is outside {low} to {high}"
        return super().step(action)


class Furnace(gym.Env):
    """An oven that can start from a log, with a gain, a lag and a dead time to find."""

    observation_space, action_space = Oven.observation_space, Oven.action_space

    def __init__(self, gain=0.6, lag=10.0, delay=0, noise=0.1, length=40, spare=1.0):
        self.gain, self.lag, self.delay = gain * spare, lag, delay
        self.noise, self.length = noise, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heat = float(options["obs"][0]) if options else self.np_random.uniform(40, 45)
        self.t, self.sent = 0, []
        return self.measure(), {}

    def measure(self):
        return np.float32([self.heat + self.np_random.normal(0, self.noise)])

    def step(self, action):
        self.sent.append(float(action[0]))
        acting = self.sent[max(self.t - self.delay, 0)]
        self.heat += (20 + self.gain * acting - self.heat) / self.lag
        self.t += 1
        info = {"heat": self.heat}
        return self.measure(), -abs(self.heat - 50), False, self.t == self.length, info


class ShownGain(Furnace):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def measure(self):
        return np.append(super().measure(), np.float32(self.gain))


def shown_thermostat(obs):
    return thermostat(obs[:1])


class WithoutOptions(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed)
