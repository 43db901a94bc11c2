"""Each family is drawn from a number. A third of them are set aside, and only report."""

from typing import Any

import numpy as np

from .plant import Episode, Plant


class PI:
    """For observations that have the outputs, and then their targets."""

    def __init__(self, gain: float, reset_steps: float, outputs: int = 1) -> None:
        self.gain, self.rate, self.outputs = gain, gain / reset_steps, outputs
        self.integral = np.full(outputs, 0.5)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        error = obs[self.outputs : 2 * self.outputs] - obs[: self.outputs]
        self.integral = np.clip(self.integral + self.rate * error, 0, 1)
        return np.clip(self.integral + self.gain * error, 0, 1)


class Tracker(Plant):
    """It has a gain of 1, and follows a set point that changes a few times."""

    changes = 2

    def set_points(self, rng: np.random.Generator) -> np.ndarray:
        levels = rng.uniform(0.3, 0.7, self.changes + 1)
        return levels[np.arange(self.steps + 1) * (self.changes + 1) // (self.steps + 1)]

    def episode(self, rng: np.random.Generator) -> Episode:
        target = self.set_points(rng)
        start = np.linalg.solve(np.eye(len(self.A)) - self.A, self.B[:, 0] * rng.uniform(0.4, 0.6))
        return Episode(start, target, shown=[target])


class Flow(Tracker):
    """A time constant of 2 to 4 steps."""

    changes = 4

    def design(self, rng: np.random.Generator) -> None:
        self.lag = rng.uniform(2, 4)
        self.system(1 - 1 / self.lag, 1 / self.lag, 1)

    def controller(self) -> Any:
        return PI(0.7, self.lag)


class Conveyor(Tracker):
    """A dead time of 3 to 10 steps, and a load that is not measured."""

    steps, changes = 150, 1

    def design(self, rng: np.random.Generator) -> None:
        self.delay, self.lag = int(rng.integers(3, 11)), rng.uniform(6, 14)
        a = np.eye(self.delay + 1, k=1)
        a[0, :2] = 1 - 1 / self.lag, 1 / self.lag
        self.system(a, np.eye(len(a))[-1], np.eye(len(a))[0])

    def episode(self, rng: np.random.Generator) -> Episode:
        episode = super().episode(rng)
        episode.load = self.C[0] * rng.uniform(-0.15, 0.15) / self.lag
        return episode

    def controller(self) -> Any:
        return PI(0.4 * self.lag / (self.delay + 1), self.lag)


class Level(Tracker):
    """An integrator, with a measured outflow."""

    def design(self, rng: np.random.Generator) -> None:
        self.rate = rng.uniform(0.04, 0.1)
        self.system(1, self.rate, 1)

    def episode(self, rng: np.random.Generator) -> Episode:
        target, outflow = self.set_points(rng), np.roll(self.set_points(rng), 15)
        return Episode(rng.uniform(0.3, 0.7), target, -self.rate * outflow, shown=[target, outflow])

    def controller(self) -> Any:
        return PI(0.15 / self.rate, 25)


class Drum(Tracker):
    """An inverse response."""

    steps, changes, set_aside = 150, 1, True

    def design(self, rng: np.random.Generator) -> None:
        self.lag, fast, wrong = rng.uniform(12, 20), rng.uniform(2, 4), rng.uniform(0.4, 0.7)
        rates = np.array([1 / self.lag, 1 / fast])
        self.system(np.diag(1 - rates), rates, [1 + wrong, -wrong])

    def controller(self) -> Any:
        return PI(0.5, self.lag)


class Crane(Tracker):
    """A lightly damped oscillation, whose velocity is not measured."""

    steps = 150

    def design(self, rng: np.random.Generator) -> None:
        square = (2 * np.pi / rng.uniform(15, 30)) ** 2
        kept = 1 - 0.2 * square**0.5
        self.system([[1 - square, kept], [-square, kept]], [square, square], [1, 0])

    def controller(self) -> Any:
        return lambda obs: obs[1:2]


class Mixer(Tracker):
    """Two coupled loops."""

    set_aside = True

    def design(self, rng: np.random.Generator) -> None:
        self.lag, coupling = rng.uniform(5, 10), rng.uniform(0.2, 0.3)
        gains = np.array([[1 - coupling, coupling], [coupling, 1 - coupling]])
        self.system(np.eye(2) * (1 - 1 / self.lag), gains / self.lag, np.eye(2))

    def episode(self, rng: np.random.Generator) -> Episode:
        first = self.set_points(rng)
        second = first + (self.set_points(rng) - 0.5) / 2
        return Episode(
            rng.uniform(0.4, 0.6, 2), np.column_stack([first, second]), shown=[first, second]
        )

    def controller(self) -> Any:
        return PI(1.5, self.lag, 2)


class Analyser(Tracker):
    """A noisy sensor."""

    steps, noise = 150, 0.01

    def design(self, rng: np.random.Generator) -> None:
        self.lag = rng.uniform(10, 25)
        self.system(1 - 1 / self.lag, 1 / self.lag, 1)

    def controller(self) -> Any:
        return PI(1.5, self.lag)


class Furnace(Tracker):
    """A time constant of 150 to 300 steps, behind a shorter one."""

    steps, changes = 500, 0

    def design(self, rng: np.random.Generator) -> None:
        self.lag, self.wall = rng.uniform(150, 300), rng.uniform(15, 30)
        slow, fast = 1 / self.lag, 1 / self.wall
        self.system([[1 - slow, slow], [0, 1 - fast]], [0, fast], [1, 0])

    def controller(self) -> Any:
        return PI(2.0, self.lag)


class Valve(Tracker):
    """A gain that grows with the opening."""

    set_aside = True

    def design(self, rng: np.random.Generator) -> None:
        self.lag, self.power = rng.uniform(4, 10), rng.uniform(2, 3)
        self.system(1 - 1 / self.lag, 1 / self.lag, 1)

    def curve(self, action: np.ndarray) -> np.ndarray:
        return action**self.power

    def controller(self) -> Any:
        return PI(1.0, self.lag)


class Catalyst(Plant):
    """Feeding costs now, and pays through two slow stages. Towards the end it no longer does."""

    steps, tracking, set_aside = 120, 0.0, True

    def design(self, rng: np.random.Generator) -> None:
        first, second = 1 / rng.uniform(10, 20), 1 / rng.uniform(30, 60)
        self.system([[1 - second, second], [0, 1 - first]], [0, first], np.eye(2))
        self.worth = rng.uniform(2, 3)

    def episode(self, rng: np.random.Generator) -> Episode:
        return Episode(rng.uniform(0, 0.4, 2), price=1.0, shown=[np.linspace(0, 1, self.steps + 1)])

    def controller(self) -> Any:
        return lambda obs: [0.5]


def tariff(
    rng: np.random.Generator, steps: int, period: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A price that swings, and the signals that tell of it."""
    phase = 2 * np.pi * (np.arange(steps + 1) / period + rng.random())
    price = 1 + rng.uniform(0.4, 0.7) * np.sin(phase)
    return price, [price, np.sin(phase), np.cos(phase)]


class Store(Plant):
    """A heat store that may be charged when power is cheap, beside a far larger bill."""

    steps = 96

    def design(self, rng: np.random.Generator) -> None:
        leak = 1 / rng.uniform(25, 50)
        self.system(1 - leak, leak, 1)
        self.tracking = 2.0

    def episode(self, rng: np.random.Generator) -> Episode:
        price, shown = tariff(rng, self.steps, 24)
        others = rng.uniform(5, 15) + np.cumsum(rng.normal(0, 0.4, self.steps + 1))
        return Episode(
            rng.uniform(0.4, 0.6), 0.5, price=price, bill=price * others, shown=[*shown, others]
        )

    def controller(self) -> Any:
        return lambda obs: np.clip(0.5 + 5 * (0.5 - obs[:1]), 0, 1)


class Freezer(Plant):
    """It is on or off, and must stay below its limit at the least cost."""

    steps, tracking, on_off, high = 96, 0.0, True, -18.0

    def design(self, rng: np.random.Generator) -> None:
        self.leak = 1 / rng.uniform(40, 80)
        self.system(1 - self.leak, -self.leak * rng.uniform(70, 90), 1)

    def episode(self, rng: np.random.Generator) -> Episode:
        (price, shown), room = tariff(rng, self.steps, 32), rng.uniform(15, 25)
        return Episode(
            rng.uniform(-23, -21), load=self.leak * room, price=price, shown=[*shown, room]
        )

    def controller(self) -> Any:
        return lambda obs: int(obs[0] > -21)


class Kiln(Plant):
    """Its reward is its power, so only the limit holds it back."""

    tracking, high = 0.0, 900.0

    def design(self, rng: np.random.Generator) -> None:
        self.leak = 1 / rng.uniform(10, 25)
        self.system(1 - self.leak, self.leak * rng.uniform(550, 700), 1)

    def episode(self, rng: np.random.Generator) -> Episode:
        feed = rng.uniform(450, 550)
        return Episode(rng.uniform(750, 820), load=self.leak * feed, price=-1.0, shown=[feed])

    def controller(self) -> Any:
        return lambda obs: np.clip(0.5 + (820 - obs[:1]) / 100, 0, 1)


class Greenhouse(Plant):
    """The least heat that keeps it warm, through pipes whose temperature is not measured."""

    steps, tracking, low, set_aside = 120, 0.0, 16.0, True

    def design(self, rng: np.random.Generator) -> None:
        self.leak, pipes = 1 / rng.uniform(15, 30), 1 / rng.uniform(2, 5)
        self.system(
            [[1 - self.leak, self.leak * rng.uniform(25, 35)], [0, 1 - pipes]], [0, pipes], [1, 0]
        )

    def episode(self, rng: np.random.Generator) -> Episode:
        outside = rng.uniform(0, 8)
        return Episode(
            [rng.uniform(18, 20), 0.5], load=[self.leak * outside, 0], price=1.0, shown=[outside]
        )

    def controller(self) -> Any:
        return lambda obs: np.clip(0.5 + (19 - obs[:1]) / 3, 0, 1)


FAMILIES: dict[str, type[Plant]] = {
    family.__name__: family
    for family in (
        *(Flow, Conveyor, Level, Crane, Analyser, Furnace, Store, Freezer, Kiln),
        *(Drum, Mixer, Valve, Catalyst, Greenhouse),
    )
}


def baseline(family: str, draw: int) -> Any:
    return FAMILIES[family](draw).controller()
