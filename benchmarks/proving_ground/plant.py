"""A linear plant, and the best return of each of its episodes."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


@dataclass
class Episode:
    """All that a seed decides. Each but `start` is a number, or has a row for each step."""

    start: Any
    target: Any = 0.0
    load: Any = 0.0
    """It is added to the state."""
    price: Any = 0.0
    """Of each unit of input."""
    bill: Any = 0.0
    shown: Any = ()
    """What the observation has after the outputs."""


class Plant(gymnasium.Env):
    """x′ = A x + B v + load, with the outputs y = C x and the inputs v = curve(action) in [0, 1].

    A step earns worth · y − tracking · |y − target| − price · v − bill.
    """

    steps = 100
    tracking, worth, noise = 1.0, 0.0, 0.0
    low, high = -np.inf, np.inf
    """The limits of the first output."""
    on_off = False
    set_aside = False
    """No default was chosen on this family."""
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray

    def __init__(self, draw: int = 0) -> None:
        self.design(np.random.default_rng([draw, len(type(self).__name__)]))
        self.action_space = Discrete(2) if self.on_off else Box(0, 1, (self.B.shape[1],))
        self.observation_space = Box(-np.inf, np.inf, self.reset(seed=0)[0].shape)

    def design(self, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def episode(self, rng: np.random.Generator) -> Episode:
        raise NotImplementedError

    def controller(self) -> Any:
        """A new one, as an engineer would first tune it."""
        raise NotImplementedError

    def curve(self, action: np.ndarray) -> np.ndarray:
        return action

    def system(self, a: Any, b: Any, c: Any) -> None:
        self.A = np.atleast_2d(np.array(a, float))
        self.B = np.array(b, float).reshape(len(self.A), -1)
        self.C = np.array(c, float).reshape(-1, len(self.A))

    def limits(self) -> dict[str, Any]:
        if np.isfinite(self.low):
            return {"info_y": {"of": "min", "min": self.low}}
        return {"info_y": {"of": "max", "max": self.high}} if np.isfinite(self.high) else {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        drawn = self.episode(self.np_random)

        def by_step(values: Any, width: int) -> np.ndarray:
            values = np.array(values, float)
            values = values[:, None] if values.shape == (self.steps + 1,) else values
            return np.broadcast_to(values, (self.steps + 1, width))

        self.target, self.load = (
            by_step(drawn.target, len(self.C)),
            by_step(drawn.load, len(self.A)),
        )
        self.price, self.bill = by_step(drawn.price, self.B.shape[1]), by_step(drawn.bill, 1)
        self.shown = np.hstack(
            [np.zeros((self.steps + 1, 0)), *(by_step(x, 1) for x in drawn.shown)]
        )
        self.errors = self.np_random.normal(0, self.noise, (self.steps + 1, len(self.C)))
        self.x, self.t = np.array(drawn.start, float).reshape(-1), 0
        return self.observe(self.C @ self.x), {}

    def observe(self, y: np.ndarray) -> np.ndarray:
        return np.concatenate([y + self.errors[self.t], self.shown[self.t]], dtype=np.float32)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        t, inputs = self.t, self.curve(np.array(action, float, ndmin=1))
        self.x = self.A @ self.x + self.B @ inputs + self.load[t]
        y = self.C @ self.x
        reward = self.worth * y[0] - self.price[t] @ inputs - self.bill[t, 0]
        reward -= self.tracking * sum(abs(y - self.target[t]))
        self.t += 1
        return self.observe(y), float(reward), False, self.t == self.steps, {"y": y[0]}

    def optimum(self, seed: int) -> float:
        """By a linear program, which knows the whole episode and lets on/off be a fraction."""
        from scipy import sparse
        from scipy.optimize import linprog

        self.reset(seed=seed)
        steps, (states, inputs), outputs = self.steps, self.B.shape, len(self.C)
        each = sparse.eye(steps)
        # The variables are the states, the inputs and the tracking errors, each for all steps.
        follows = sparse.eye(steps * states) - sparse.kron(sparse.eye(steps, k=-1), self.A)
        no_errors = sparse.csr_array((steps * states, steps * outputs))
        dynamics = sparse.hstack([follows, -sparse.kron(each, self.B), no_errors])
        loads = self.load[:steps].copy()
        loads[0] += self.A @ self.x

        def rows(c: np.ndarray, with_errors: float) -> Any:
            count = steps * len(c)
            errors = -with_errors * sparse.eye(count, steps * outputs)
            return sparse.hstack(
                [sparse.kron(each, c), sparse.csr_array((count, steps * inputs)), errors]
            )

        target = self.target[:steps].ravel()
        bounds = [(rows(sign * self.C, 1), sign * target) for sign in (1, -1)]
        for sign, end in (1, self.high), (-1, self.low):
            if np.isfinite(end):
                bounds.append((rows(sign * self.C[:1], 0), np.full(steps, sign * end)))
        costs = [np.tile(-self.worth * self.C[0], steps), self.price[:steps].ravel()]
        found = linprog(
            np.concatenate([*costs, np.full(steps * outputs, self.tracking)]),
            sparse.vstack([left for left, _ in bounds]),
            np.concatenate([right for _, right in bounds]),
            dynamics,
            loads.ravel(),
            [(None, None)] * (steps * states)
            + [(0, 1)] * (steps * inputs)
            + [(0, None)] * (steps * outputs),
        )
        return -found.fun - self.bill[:steps].sum()
