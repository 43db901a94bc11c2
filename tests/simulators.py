"""Small simulators whose every answer is known beforehand. Workers import them by name."""

import ctypes
import fcntl
import os
import random
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes 0, 1, 2, … and pays the step's number. It reuses one array for all of them."""

    def __init__(self, length=2, ending="terminated"):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Box(-1, 1, (1,))
        self.length, self.ending, self.obs = length, ending, np.zeros(1, np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = self.obs[0] = 0
        return self.obs, {}

    def step(self, action):
        self.t += 1
        self.obs[0] = self.t
        end = self.t >= self.length
        flags = (end and self.ending in (kind, "both") for kind in ("terminated", "truncated"))
        return self.obs, float(self.t), *flags, {}


class Target(gym.Env):
    """Pays for acting as the observation says, in whatever units. The best return is 0."""

    def __init__(self, scale=1.0, length=5, bonus=0.0, token=None):
        self.observation_space = spaces.Box(-1, 1, (1,))
        self.action_space = spaces.Box(-scale, scale, (1,), np.float64)
        self.scale, self.length, self.bonus = scale, length, bonus

    def observe(self):
        self.goal = self.np_random.uniform(-0.8, 0.8, 1).astype(np.float32)
        return self.goal

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        action /= self.scale  # in place, as careless simulators do
        reward = self.bonus - abs(float(action[0] - self.goal[0]))
        return self.observe(), reward, self.t >= self.length, False, {}


class Faulty(Counter):
    """Goes wrong at one step."""

    def __init__(self, fault, at=7):
        super().__init__(length=10)
        self.fault, self.at = fault, at

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        match self.fault if self.t == self.at else None:
            case "nan reward":
                reward = float("nan")
            case "huge reward":
                reward = 1e39
            case "inf obs":
                obs = np.array([np.inf])
            case "wrong shape":
                obs = np.zeros(2)
            case "old api":
                return obs, reward, terminated, info
            case "raise":
                raise ZeroDivisionError("the valve is shut")
            case "segfault":
                ctypes.string_at(0)
            case "killed":
                os.kill(os.getpid(), 9)
            case "exit":
                os._exit(3)
            case "hang":
                ctypes.PyDLL(None).sleep(1000)  # holding the GIL
            case "flood":
                print("noise\n" * 100_000, end="")
        return obs, reward, terminated, truncated, info


class ShortThenLong(Counter):
    """Pays 1 a step. The first two episodes of a list of seeds last 1 step, and others 10."""

    def __init__(self, short_seeds):
        super().__init__()
        self.short_seeds = short_seeds

    def reset(self, seed=None, options=None):
        self.length = 1 if seed in self.short_seeds else 10
        return super().reset(seed=seed)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 1.0, *rest


class Nested(gym.Env):
    """Dict and Tuple observations, with their keys in the order asked for."""

    def __init__(self, reverse=False):
        self.order = reversed if reverse else list
        parts = [
            ("speed", spaces.Box(-9, 9, (2,))),
            ("gear", spaces.Discrete(3, start=-1)),
            ("arm", spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 9, (), np.float64)])),
        ]
        self.observation_space = spaces.Dict(list(self.order(parts)))
        self.action_space = spaces.Box(-1, 1, (2, 2))

    def observe(self):
        arm = (np.array([self.t % 2, 2]), np.float64(self.t))
        parts = [("speed", np.array([self.t, -self.t], np.float32)), ("gear", self.t % 3 - 1)]
        return dict(self.order([*parts, ("arm", arm)]))

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), float(action[1, 1]), self.t == 4, False, {}


class Odometer(Counter):
    """Observes 1e8 and 1e8 + 1, which float32 cannot tell apart."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, np.inf, (1,), np.float64)

    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0].astype(float) + 1e8, {}

    def step(self, action):
        obs, *rest = super().step(action)
        return obs.astype(float) + 1e8, *rest


class WithSpaces(Counter):
    """Any spaces, written as Python."""

    def __init__(self, observation="Box(-1, 1, (1,))", action="Box(-1, 1, (1,))"):
        super().__init__()
        names = {**vars(spaces), "inf": np.inf, "np": np}
        self.observation_space, self.action_space = eval(observation, names), eval(action, names)


class Noisy(Counter):
    """Pays a number from a generator that `reset` does not seed."""

    def __init__(self, source):
        super().__init__()
        sources = {"numpy": np.random.random, "random": random.random, "clock": time.perf_counter}
        self.draw = sources[source]

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.draw(), *rest


class Process(Counter):
    """Pays its process id."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(os.getpid()), *rest


class Stuck(Counter):
    """Starts a child, writes both process ids to a file, and never finishes its first step."""

    def __init__(self, report):
        super().__init__()
        self.report = Path(report)

    def step(self, action):
        child = subprocess.Popen(["sleep", "300"])
        self.report.write_text(f"{os.getpid()} {child.pid}")
        ctypes.PyDLL(None).sleep(300)


class Indiscreet(Counter):
    def __init__(self, token, fail=False):
        super().__init__()
        print("connecting with", token)
        if fail:
            raise ConnectionError(f"{token} was refused")


class Flaky(Target):
    """Fails for as long as a file exists. With `once`, failing removes the file."""

    def __init__(self, flag, how="raise", once=True):
        super().__init__()
        self.flag, self.how, self.once = Path(flag), how, once

    def step(self, action):
        if self.flag.exists():
            if self.once:
                self.flag.unlink()
            if self.how == "kill the flow":
                os.kill(os.getppid(), 9)
            if self.how != "raise":
                time.sleep(300)
            raise ConnectionError("the licence server is away")
        return super().step(action)


class Glutton(Counter):
    def step(self, action):
        self.hoard = [bytearray(b"x") * 10**8 for _ in range(20)]
        return super().step(action)


class Chooser(Counter):
    """Pays for the sum of a MultiDiscrete's parts. Its info forbids the highest of each."""

    def __init__(self, mask=((1, 0), (1, 1, 0))):
        super().__init__(length=4)
        self.action_space, self.info = (
            spaces.MultiDiscrete([2, 3], start=[0, 25]),
            {"action_mask": mask},
        )

    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info

    def step(self, action):
        obs, _, *flags, _ = super().step(action)
        return (
            obs,
            float(sum(action) - 25),
            *flags,
            self.info | {"gear": "low" if action[1] == 25 else None, "heat": self.obs},
        )


class Goals(gym.Env):
    """Walks 0, 1, 2, … towards a goal that is out of reach."""

    def __init__(self, ends_at_goal=False):
        place = spaces.Box(0, 99, (1,))
        self.observation_space = spaces.Dict(
            observation=place, achieved_goal=place, desired_goal=place
        )
        self.action_space = spaces.Box(-1, 1, (1,))
        if ends_at_goal:
            self.compute_terminated = lambda achieved, desired, info: achieved[0] >= desired[0] - 1

    def observe(self):
        return {"observation": [self.t], "achieved_goal": [self.t], "desired_goal": [99]}

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), -1.0, False, self.t == 5, {"t": self.t, "is_success": False}

    def compute_reward(self, achieved, desired, info):
        assert info["t"] == achieved[0]
        return -float(achieved[0] != desired[0])


class ScaleReward(gym.RewardWrapper):
    def __init__(self, env, factor=2.0):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return reward * self.factor


gym.register("Registered-v0", entry_point=Counter, kwargs={"length": 99}, max_episode_steps=3)


class Echo(Counter):
    """Pays `gain` times its action, and reports the last one."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}

    def __init__(self, gain=1.0, length=5, render_mode=None, jitter=0.0):
        super().__init__(length)
        self.gain, self.render_mode, self.jitter = gain, render_mode, jitter

    def step(self, action):
        obs, _, *flags, _ = super().step(action)
        reward = self.gain * float(action[0]) + self.jitter * self.np_random.normal()
        return obs, reward, *flags, {"wear": abs(self.gain)}

    def render(self):
        return np.full((48, 64, 3), 40 * self.t % 256, np.uint8)


class Lottery(Counter):
    """Pays a number that depends on the seed alone."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.np_random.normal(), *rest


class Unlucky(Faulty):
    """Goes wrong only from some seeds."""

    def __init__(self, fault, seeds):
        super().__init__(fault)
        self.seeds = seeds

    def reset(self, seed=None, options=None):
        self.at = 7 if seed in self.seeds else None
        return super().reset(seed=seed)


class Tariff(Counter):
    """Pays the number that a file held when it was made."""

    def __init__(self):
        super().__init__()
        self.price = float(Path("price.txt").read_text())

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.price, *rest


class Patient(Target):
    """Waits for as long as a file exists, and leaves one of its own beside it."""

    def __init__(self, pause):
        super().__init__()
        self.pause = Path(pause)

    def step(self, action):
        if self.pause.exists():
            print("waiting")
            self.pause.with_suffix(f".{os.getpid()}").touch()
        while self.pause.exists():
            time.sleep(0.05)
        return super().step(action)


class Switch(Target):
    """Pays its action, which is 0 or 1."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(2)

    def step(self, action):
        self.t += 1
        return self.observe(), float(action), self.t >= self.length, False, {}


class Parts(gym.Env):
    """Stable-Baselines3 puts the one-hot between the numbers, and keeps the keys' order."""

    def __init__(self):
        parts = [("z", spaces.Box(-9, 9, (2,))), ("m", spaces.Discrete(3)), ("a", spaces.Box(0, 9, (1,)))]  # fmt: skip
        self.observation_space, self.action_space = spaces.Dict(parts), spaces.Box(0, 3, (2,))

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


class Camera(Counter):
    """Any observation space, written as Python, with random values from the seed."""

    def __init__(self, observation, action="Box(-1, 1, (1,))"):
        super().__init__(length=4)
        names = {
            **vars(spaces),
            "np": np,
            "image": lambda *shape: spaces.Box(0, 255, shape, np.uint8),
        }
        self.observation_space, self.action_space = eval(observation, names), eval(action, names)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        _, _, *rest = super().step(action)
        return (
            self.observation_space.sample(),
            float(spaces.flatten(self.action_space, action)[0]),
            *rest,
        )


class Endless(Counter):
    def __init__(self):
        super().__init__(length=10**9)
        self.action_space = spaces.Box(-np.inf, np.inf, (1,))


def rivals():
    from zoo import Shifts

    return Shifts(odd_one="b")


class Hesitant(Patient):
    """Waits only in a score's episodes."""

    def reset(self, seed=None, options=None):
        self.scored = seed < 2**30
        return super().reset(seed=seed)

    def step(self, action):
        return (Patient if self.scored else Target).step(self, action)


class Shared(Target):
    """It notes its process in a folder, and `second` is what another open instance does to it."""

    def __init__(self, folder, second=None):
        super().__init__()
        self.folder, self.second = Path(folder), second
        self.lock = open(self.folder / "licence", "w")  # noqa: SIM115
        if second in ("fails", "waits"):
            try:
                fcntl.flock(self.lock, fcntl.LOCK_EX | (fcntl.LOCK_NB if second == "fails" else 0))
            except OSError:
                raise RuntimeError("no licence") from None
        (self.folder / f"{os.getpid()}.pid").touch()

    def step(self, action):
        obs, reward, *rest = super().step(action)
        if self.second == "interferes":  # it works in a file that has the same name in all
            (self.folder / "scratch").write_text(str(os.getpid()))
            time.sleep(0.002)
            reward += (self.folder / "scratch").read_text() != str(os.getpid())
        return obs, reward, *rest


class Mixed(Target):
    """It also pays for choosing the side that the target is on."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Tuple([self.action_space, spaces.Discrete(2)])

    def step(self, action):
        right_side = (self.goal[0] > 0) == action[1]
        obs, reward, *rest = super().step(action[0])
        return obs, reward + right_side, *rest
