"""Playing logged actions in the simulator, from a logged observation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..envs.adapters.single_agent import GymSimulator
from ..envs.adapters.varied import unvaried
from ..envs.processes.simulator_process import SimulatorProcess
from ..errors import InputError, SimulatorError

HOW_TO_START = (
    'In reset, set the state from options["obs"] when that is given. It is an observation like '
    "those that the simulator returns."
)
_SIGNALS_TRIED, _EARLIER = 16, 10


@dataclass(frozen=True)
class Windows:
    obs: np.ndarray
    """[windows, steps + 1, flat]"""
    actions: np.ndarray
    """[windows, steps, flat]"""
    earlier: np.ndarray
    """The rows just before each, as observation and action. No simulator is given them."""

    @classmethod
    def of(cls, stretches: Sequence[SampleBatch], steps: int, most: int) -> "Windows":
        """Evenly spread. They overlap by half, unless there are enough without."""
        starts = [
            (each, start)
            for each in stretches
            for start in _starts(each.count - 1 - steps, max(steps // 2, 1))
        ]
        picked = np.linspace(0, len(starts) - 1, min(most, len(starts))).round().astype(int)
        chosen = [starts[n] for n in picked]
        return cls(
            np.array([each["obs"][n : n + steps + 1] for each, n in chosen]),
            np.array([each["actions"][n : n + steps] for each, n in chosen]),
            np.array([_earlier(each, n) for each, n in chosen]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> "Windows":
        return cls(*(np.concatenate([getattr(x, f.name) for x in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.obs)


def _earlier(stretch: SampleBatch, start: int) -> np.ndarray:
    rows = np.arange(start - _EARLIER, start).clip(0)
    return np.hstack([stretch["obs"][rows], stretch["actions"][rows]], dtype=float)


def _starts(last: int, stride: int) -> list[int]:
    if last < 0:
        return []
    return np.linspace(0, last, -(-last // stride) + 1).round().astype(int).tolist()


def predict(
    process: SimulatorProcess,
    config: Config,
    arguments: Mapping[str, Any],
    windows: Windows,
    seed: int = 0,
) -> np.ndarray:
    """The observations after each step, as [windows, steps, flat]. This runs in a worker.

    They are NaN from where the simulator fails or ends its episode.
    """
    simulator = _simulator(process, config, arguments)
    (spaces,) = simulator.description.spaces.values()
    predicted = np.full(windows.obs[:, 1:].shape, np.nan)
    for number, actions in enumerate(windows.actions):
        process.heartbeat.enter("replay", seed + number, 0)
        try:
            simulator.start_from(windows.obs[number, 0], seed + number)
            for step, action in enumerate(actions):
                obs, _, _, *ended, _ = simulator.step(spaces.action.unflatten(action.copy()))
                predicted[number, step] = obs
                if any(ended):
                    break
        except SimulatorError:
            continue  # a fit tries arguments at which it diverges
        finally:
            process.heartbeat.leave()
    return predicted


def require_starting(
    process: SimulatorProcess, config: Config, arguments: Mapping[str, Any], obs: np.ndarray
) -> None:
    """The simulator must take over some signal of these observations. This runs in a worker."""
    simulator = _simulator(process, config, arguments)
    for signal in np.flatnonzero(np.ptp(obs, axis=0))[:_SIGNALS_TRIED]:
        rows = obs[[obs[:, signal].argmin(), obs[:, signal].argmax()]]
        process.heartbeat.enter("replay", 0, 0)
        try:
            low, high = (simulator.start_from(row, 0)[signal] for row in rows)
        except SimulatorError as error:
            raise InputError(
                f"{config.env.id} cannot start from a logged observation: {error} {HOW_TO_START}"
            ) from error
        finally:
            process.heartbeat.leave()
        wanted = float(np.ptp(rows[:, signal]))
        if abs(high - low - wanted) < wanted / 2:
            return
    raise InputError(f'{config.env.id} ignores reset(options={{"obs": obs}}). {HOW_TO_START}')


def _simulator(
    process: SimulatorProcess, config: Config, arguments: Mapping[str, Any]
) -> GymSimulator:
    fixed = unvaried(config, arguments)
    fixed.env.isolate = False  # it is the only one in this worker
    simulator = process.simulator(fixed)
    if not isinstance(simulator, GymSimulator):
        raise InputError(
            f"{config.env.id} cannot replay a log: that takes a plain Gymnasium environment, and "
            "not a vector or several agents."
        )
    return simulator
