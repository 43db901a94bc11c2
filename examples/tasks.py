"""Small simulators, one for each kind of task. The YAML files beside this one train them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, TransformObservation

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class Dispatch(gymnasium.Env):
    """Send a job to the fastest machine that is free. The mask says which ones are."""

    def __init__(self, machines: int = 4) -> None:
        self.action_space = spaces.Discrete(machines)
        self.observation_space = spaces.Dict(
            speeds=spaces.Box(0, 1, (machines,)), action_mask=spaces.MultiBinary(machines)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        return self.next_job(), {}

    def step(self, action: int) -> Step:
        if not self.free[action]:
            raise ValueError(f"machine {action} is busy")
        regret = self.speeds[self.free].max() - self.speeds[action]
        return self.next_job(), -float(regret), False, False, {}

    def next_job(self) -> dict[str, np.ndarray]:
        machines = self.action_space.n
        self.speeds, self.free = (
            self.np_random.random(machines),
            self.np_random.random(machines) < 0.5,
        )
        self.free[self.np_random.integers(machines)] = True
        return {"speeds": self.speeds, "action_mask": self.free}


class DelayedCue(gymnasium.Env):
    """A cue is shown once. Naming it `delay` steps later pays 1, and naming another costs 1."""

    def __init__(self, cues: int = 3, delay: int = 6) -> None:
        self.action_space, self.delay = spaces.Discrete(cues), delay
        # The cue, then nothing, and last the question.
        self.observation_space = spaces.Discrete(cues + 2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.t, self.cue = 0, self.np_random.integers(self.action_space.n)
        return self.cue, {}

    def step(self, action: int) -> Step:
        self.t += 1
        blank, answered = self.action_space.n, self.t > self.delay
        reward = (1.0 if action == self.cue else -1.0) if answered else 0.0
        return blank + (self.t == self.delay), reward, answered, False, {}


def hide_velocity(pendulum: gymnasium.Env) -> gymnasium.Env:
    """A wrapper that leaves only the angle, so that a policy needs memory."""
    return TransformObservation(pendulum, lambda obs: obs[:2], spaces.Box(-1, 1, (2,)))


class Reach(gymnasium.Env):
    """Move a point to a goal. Each step away from it costs 1, and nothing says how far it is."""

    def __init__(self, dimensions: int = 3, tolerance: float = 0.08) -> None:
        place, self.tolerance = spaces.Box(-1, 1, (dimensions,)), tolerance
        self.action_space = spaces.Box(-0.2, 0.2, (dimensions,))
        self.observation_space = spaces.Dict(
            observation=place, achieved_goal=place, desired_goal=place
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-0.8, 0.8, (2, *self.action_space.shape))
        return self.observe(), {}

    def step(self, action: np.ndarray) -> Step:
        self.place = np.clip(self.place + action, -1, 1)
        reward = self.compute_reward(self.place, self.goal, {})
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> float:
        return -float(np.linalg.norm(achieved - desired) > self.tolerance)

    def observe(self) -> dict[str, np.ndarray]:
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}


class Crane(gymnasium.Env):
    """Actions in named parts: match the trolley's place and the hoist's height to an order."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (3,))
        self.action_space = spaces.Dict(trolley=spaces.Box(0, 20, (2,)), hoist=spaces.Box(0, 5, ()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.order = self.np_random.uniform(0.1, 0.9, 3)
        return self.order, {}

    def step(self, action: dict[str, np.ndarray]) -> Step:
        reached = np.append(action["trolley"] / 20, action["hoist"] / 5)
        return self.order, -float(np.abs(reached - self.order).mean()), True, False, {}


class Courier(gymnasium.Env):
    """Choose the vehicle that suits the distance, and the speed that fits it and the haste.

    The best return is 1. With either part held fixed, it is under 0.6.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (2,))  # the distance, and the haste
        self.action_space = spaces.Dict(vehicle=spaces.Discrete(3), speed=spaces.Box(0, 90, ()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.order = self.np_random.random(2)
        return self.order, {}

    def step(self, action: dict[str, Any]) -> Step:
        distance, haste = self.order
        vehicle = int(3 * distance)
        miss = abs(action["speed"] - (10 + 15 * vehicle + 40 * haste)) / 25
        return self.order, float(action["vehicle"] == vehicle) - float(miss), True, False, {}


def through_a_camera(pendulum: gymnasium.Env, size: int = 32) -> gymnasium.Env:
    """A wrapper that leaves only the last three grey pictures of the rod."""
    down, across = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]

    def draw(obs: np.ndarray) -> np.ndarray:
        along = np.clip(across * obs[1] - down * obs[0], 0, 0.8)
        distance = np.hypot(across - along * obs[1], down + along * obs[0])
        return (255 * np.clip(1.5 - 8 * distance, 0, 1)).astype(np.uint8)

    picture = spaces.Box(0, 255, (size, size), np.uint8)
    return FrameStackObservation(TransformObservation(pendulum, draw, picture), 3)


class Spot(gymnasium.Env):
    """Say in which quarter of a colour picture the red spot lies. A green one distracts."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 255, (24, 24, 3), np.uint8)
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.picture = np.zeros(self.observation_space.shape, np.uint8)
        for colour in 1, 0:
            self.quarter = self.np_random.integers(4)
            y, x = 12 * np.array(divmod(self.quarter, 2)) + self.np_random.integers(2, 7, 2)
            self.picture[y : y + 4, x : x + 4, colour] = 255
        return self.picture, {}

    def step(self, action: int) -> Step:
        return self.picture, float(action == self.quarter), True, False, {}
