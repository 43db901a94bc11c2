"""Testing what the verdict assumes of the simulator. This runs in a worker process."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from ..config.model import WHICH_STEPS, Config
from ..envs.adapters.cases import load_cases
from ..envs.adapters.time_step import TimeStep
from ..envs.adapters.varied import unvaried, usual_arguments
from ..envs.playing.episode import describe_reading, info_number
from ..envs.playing.metrics import ONE_READING
from ..envs.playing.sampling import (
    Act,
    new_baseline,
    numbers_of,
    play_sample,
    random_actions,
    sample_seed,
)
from ..envs.processes.simulator_process import SimulatorProcess
from ..errors import InputError, TqcflowError

Trajectory = list[np.ndarray]
Seeding = Literal["repeats", "constant", "differs"]

_STEPS, _SECONDS = 200, 0.2  # of an episode that only needs its beginning
_RESETS = 101
_ROUNDING = 1e-5
_EPISODES, _PATIENCE = 32, 10.0  # before an argument is said to have no effect; seconds
_LONGEST = 100_000


def try_seeding(process: SimulatorProcess, config: Config) -> tuple[Seeding, int]:
    """Whether a seed gives its episode again in a used instance, and how many steps were tried."""
    config = _usual(process, config)
    first = beginning(process, config, _STEPS, _SECONDS)
    length = len(first) - 1
    simulator = process.simulator(config)
    varies = False
    deadline = time.monotonic() + _SECONDS
    for number in range(1, _RESETS):  # many, since a counter may show only after some episodes
        act = random_actions(simulator.description.spaces, 0)
        steps = 0 if varies else length
        other = play_sample(process, config, sample_seed(config, number), act, steps)
        varies = varies or differ(first, _numbers(config, other))
        if time.monotonic() > deadline:
            break
    if differ(first, _play(process, config, length)):
        return "differs", length
    return "repeats" if varies else "constant", length


def beginning(process: SimulatorProcess, config: Config, steps: int, seconds: float) -> Trajectory:
    """Of the first episode of a new instance."""
    config = _usual(process, config)
    process.close()
    return _play(process, config, steps, seconds)


def differ(first: Trajectory, second: Trajectory) -> bool:
    """Where the two part by no more than rounding, as a solver's warm start does, they do not."""
    for ours, theirs in zip(first, second, strict=False):
        if not np.array_equal(ours, theirs):
            return ours.shape != theirs.shape or not np.allclose(ours, theirs, _ROUNDING, 1e-12)
    return False


def check_readings(process: SimulatorProcess, config: Config, stored: Collection[str]) -> None:
    """`stored` are limits that the run already has without `of`. They stay on the last step."""
    limits = {k: x for k, x in config.evaluate.limits.items() if k.startswith("info_")}
    simulator = process.simulator(config)
    act = random_actions(simulator.description.spaces, 0)
    steps = play_sample(process, config, sample_seed(config, 0), act, 5 * _STEPS, 5 * _SECONDS)
    for name, limit in limits.items():
        key = name.removeprefix("info_")
        readings = [[x[key] for x in step.infos.values() if key in x] for step in steps]
        early = any(
            found for found, step in zip(readings[1:], steps[1:], strict=True) if step.acting
        )
        if early and not limit.of and name not in stored:
            raise InputError(
                f"evaluate.limits.{name} needs `of`, since the info has {key} in more steps than "
                f"the last. {WHICH_STEPS}."
            )
        for number, (found, step) in enumerate(zip(readings, steps, strict=True)):
            judged = number and (not step.acting or limit.over_steps(name) != "last")
            if judged and len(step.infos) == len(steps[0].infos) == 1:
                _require_number(name, found, number)


def _require_number(name: str, found: Sequence[Any], step: int) -> None:
    if not (found and np.isfinite(info_number(found[0]))):
        instead = describe_reading(found[0]) if found else "nothing"
        raise InputError(
            f"evaluate.limits has {name}, but the info of step {step} has no finite number named "
            f"{name.removeprefix('info_')}: it has {instead}. {ONE_READING} If only the end "
            "counts, say `of: last`."
        )


def check_effects(process: SimulatorProcess, config: Config) -> None:
    """Refuse an argument that varies, but changes no episode."""
    whole = process.simulator(config).description.whole_arguments
    usual = usual_arguments(config, whole)
    for key, setting, values in _values_to_try(config, whole):
        variants = [unvaried(config, usual | {key: value}) for value in values]
        if not _may_differ(process, variants):
            raise InputError(
                f"{setting} varies {key}, but the simulator gave the same episodes with "
                f"{' and '.join(map(repr, values))}. The verdict would claim a range that was "
                "never played. Make the simulator use the argument, or leave it out."
            )


def _values_to_try(config: Config, whole: Collection[str]) -> Iterator[tuple[str, str, list[Any]]]:
    cases = load_cases(config.env)
    for key in cases.arguments if cases else ():
        assert cases
        values = [*{repr(case[key]): case[key] for case in cases.train}.values()]
        if all(isinstance(x, int | float) for x in values):
            values.sort()
        if len(values) > 1:
            spread = {0, len(values) // 2, len(values) - 1}
            yield key, "env.cases", [values[place] for place in sorted(spread)]
    for key, (low, high) in config.env.randomize.items():
        if low < high and not (cases and key in cases.arguments):
            kind = int if key in whole else float
            inner = low + 0.38 * (high - low)  # the ends of an angle may be alike
            yield key, "env.randomize", [*dict.fromkeys(map(kind, (low, high, inner)))]


def _may_differ(process: SimulatorProcess, variants: list[Config]) -> bool:
    """False only once whole episodes of several kinds have shown no difference."""
    deadline = time.monotonic() + _PATIENCE
    for number in range(_EPISODES):
        first: Trajectory = []
        for config in variants:
            longest = len(first) - 1 if first else _LONGEST if number else _STEPS
            seconds = _PATIENCE if first or number else _SECONDS
            try:
                simulator = process.simulator(config)
                act = _player(config, simulator.description.spaces, number)
                steps = play_sample(
                    process, config, sample_seed(config, number), act, longest, seconds
                )
            except TqcflowError:  # the arguments of two cases may not go together
                process.close()
                return True
            played = [numbers_of(step) for step in steps]
            if not all(map(np.array_equal, first, played)):
                return True
            first = played
        if time.monotonic() > deadline:
            return number < 4
    return False


def _player(config: Config, spaces: Any, number: int) -> Act:
    """Random play may end an episode before an argument matters, so the baseline plays too."""
    if config.evaluate.baseline and number % 3 == 2:
        with suppress(TqcflowError):  # it may be installed only where evaluate runs
            controllers = {agent: new_baseline(config, each) for agent, each in spaces.items()}
            return lambda agent, obs, mask: controllers[agent](obs)
    return random_actions(spaces, number)


def _usual(process: SimulatorProcess, config: Config) -> Config:
    if not config.env.varies:
        return config
    whole = process.simulator(config).description.whole_arguments
    return unvaried(config, usual_arguments(config, whole))


def _play(
    process: SimulatorProcess, config: Config, steps: int, seconds: float = np.inf
) -> Trajectory:
    simulator = process.simulator(config)
    act = random_actions(simulator.description.spaces, 0)
    played = play_sample(process, config, sample_seed(config, 0), act, steps, seconds)
    return _numbers(config, played)


def _numbers(config: Config, steps: list[TimeStep]) -> Trajectory:
    """Of the infos only what is judged, since they may also hold timings."""
    keys = [name.removeprefix("info_") for name in config.evaluate.limits]
    return [numbers_of(step, keys) for step in steps]
