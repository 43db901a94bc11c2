"""The simulator as a function of its uncertain arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..config.model import Config
from ..monitoring.replaying import Windows, predict

_DECADES = 20  # a range whose ends differ by more than this factor is searched by its logarithm


class Model:
    """A point has a number in [0, 1] for each argument of `env.randomize`."""

    def __init__(
        self,
        call: Callable[..., Any],
        config: Config,
        whole: frozenset[str],
        tick: Callable[[], object],
    ) -> None:
        self._call, self._config, self._tick = call, config, tick
        self.names = [*config.env.randomize]
        self.whole = np.array([name in whole for name in self.names], bool)
        self.ends = np.array([*config.env.randomize.values()], float).reshape(-1, 2).T
        low, high = self.ends
        self._logarithmic = (low > 0) & (high > _DECADES * low) & ~self.whole
        self._low, self._high = self._warped(low), self._warped(high)
        self.free = np.flatnonzero(~self.whole & (low < high))
        """The arguments that least squares can move."""

    def arguments(self, point: np.ndarray) -> dict[str, Any]:
        values = self._low + point * (self._high - self._low)
        values = np.exp(values, out=values, where=self._logarithmic).clip(*self.ends)
        each = zip(self.names, values.tolist(), self.whole, strict=True)
        return {name: round(x) if whole else x for name, x, whole in each}

    def point(self, arguments: dict[str, Any]) -> np.ndarray:
        values = np.array([arguments[name] for name in self.names], float).clip(*self.ends)
        width = self._high - self._low
        return (self._warped(values) - self._low) / np.where(width > 0, width, 1)

    def predict(self, point: np.ndarray, windows: Windows, seed: int = 0) -> np.ndarray:
        self._tick()
        return self._call(predict, self._config, self.arguments(point), windows, seed)

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return np.log(values, out=values.copy(), where=self._logarithmic)
