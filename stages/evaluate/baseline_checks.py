"""Testing that the baseline plays as its owner's controller does. This runs in a worker process."""

import datetime
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..config.model import Config
from ..envs.adapters.time_step import Description, seed_globals
from ..envs.playing.episode import Episode
from ..envs.playing.policy_mapping import map_policies
from ..envs.playing.sampling import new_baseline, play_sample, random_actions, sample_seed
from ..envs.processes.simulator_process import SimulatorProcess
from ..errors import ControllerError, InputError, SimulatorError
from ..policy.batch_actions import action_scale
from ..spaces.definitions import Spaces
from ..spaces.names import signal_names
from ..store.entries import BaselineSample

_STEPS, _SECONDS = 2000, 1.0  # of one episode
_MOST_EPISODES = 8
_CLOSE = 1e-4  # of an action's range
_CLOCKS = ("time", "monotonic", "perf_counter")
_SAMPLED_EPISODES, _SAMPLED_STEPS, _MOST_VALUES = 3, 60, 20_000


@dataclass
class BaselinePlay:
    """One agent's observations in an episode, and the baseline's actions before clipping."""

    policy: str
    spaces: Spaces
    obs: list[np.ndarray] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)


def try_baseline(process: SimulatorProcess, config: Config) -> BaselinePlay | None:
    """Returns an episode in which it read a clock, if it did."""
    description = process.simulator(config).description
    episodes, failures = [], []
    for number in range(_MOST_EPISODES):
        try:
            episodes.append(_play(process, config, number, _STEPS, _SECONDS))
        except ControllerError as error:
            failures.append(error)
            if not config.env.max_failed_episodes:
                break
        if len(episodes) > 1 and not _never_inside([x for each in episodes for x in each]).any():
            break
    if failures and not (episodes and config.env.max_failed_episodes):
        raise InputError(
            f"{failures[0].cause}\nIt is called with an observation, and returns an action. If it "
            "only fails now and then, set env.max_failed_episodes."
        )
    records = [record for each in episodes for record in each if record.obs]
    if not records:
        return None
    _check_units(config, records, description)
    with _watching_clocks() as readings:
        _actions(config, records[0], steps=5)
    # The first episode, which a controller that keeps its state played with none.
    if not _alike(records[0], _actions(config, records[0])):
        cause = _WALL_CLOCK if readings else _KEEPS_STATE
        raise InputError(f"{_name(config)} gave other actions for the same observations. {cause}")
    return records[0] if readings else None


_KEEPS_STATE = (
    "It keeps state from one episode to the next, or draws noise of its own, so it would not be "
    "scored at its best. Name a class or an instance that holds the state, which each episode gets "
    "anew, and draw any noise from numpy.random."
)
_WALL_CLOCK = (
    "It goes by the wall clock, which a simulator outruns. Give it the step's length instead, as "
    "in simple-pid's pid(error, dt=…), and keep its state in a class."
)


def check_clock(process: SimulatorProcess, config: Config, record: BaselinePlay) -> None:
    """Play the episode as if each step took an hour. It spoils the process that it runs in."""
    advance = _replace_clocks()
    actions = []
    with suppress(InputError):  # a library that cannot be imported so shows nothing
        actions = _actions(config, record, before_each=lambda: advance(3600))
    if not _alike(record, actions):
        raise InputError(
            f"{_name(config)} gave other actions when steps took longer. {_WALL_CLOCK}"
        )


def sample_baseline(process: SimulatorProcess, config: Config) -> list[BaselineSample]:
    """A few steps, some of them disturbed as a residual policy would."""
    samples = {}
    for number in range(_SAMPLED_EPISODES):
        with suppress(SimulatorError):
            for record in _play(process, config, number, _SAMPLED_STEPS, np.inf, disturbed=True):
                steps = _MOST_VALUES // _SAMPLED_EPISODES // record.spaces.observation.size
                samples[record.policy, number] = BaselineSample(
                    policy=record.policy,
                    obs=[row.tolist() for row in record.obs[:steps]],
                    actions=[row.tolist() for row in record.actions[:steps]],
                )
    return [*samples.values()]


def _play(
    process: SimulatorProcess,
    config: Config,
    number: int,
    steps: int,
    seconds: float,
    disturbed: bool = False,
) -> list[BaselinePlay]:
    """Agents that the baseline does not stand in for act at random."""
    simulator = process.simulator(config)
    spaces = simulator.description.spaces
    mapping = map_policies(config, spaces)
    at_random = random_actions(spaces, number)
    policies = {agent: mapping.policy_for(agent, Episode("check")) for agent in spaces}
    records = {
        agent: BaselinePlay(policy, spaces[agent])
        for agent, policy in policies.items()
        if policy in (config.train.policies or mapping.policies)
    }
    controllers = {agent: new_baseline(config, spaces[agent]) for agent in records}

    def act(agent: str, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if agent not in records:
            return at_random(agent, obs, mask)
        record = records[agent]
        controller = controllers[agent]
        seed_globals(len(record.obs))
        record.actions.append(controller.unclipped(record.spaces.observation.unflatten(obs)))
        record.obs.append(obs)
        action = record.actions[-1]
        if disturbed and config.policy.residual:
            offset = at_random(agent, obs, mask) - action_scale(record.spaces.action).middle
            action = (action + 2 * config.policy.residual * offset).astype(action.dtype)
        return controller.clipped(action)

    play_sample(process, config, sample_seed(config, number), act, steps, seconds)
    return [*records.values()]


def _actions(
    config: Config,
    record: BaselinePlay,
    steps: int | None = None,
    before_each: Callable[[], None] = lambda: None,
) -> list[np.ndarray]:
    """Of a new controller, for the recorded observations. They stop where it fails."""
    controller = new_baseline(config, record.spaces)
    actions = []
    with suppress(ControllerError):
        for step, obs in enumerate(record.obs[:steps]):
            before_each()
            seed_globals(step)
            actions.append(controller.unclipped(record.spaces.observation.unflatten(obs)))
    return actions


def _alike(record: BaselinePlay, actions: list[np.ndarray]) -> bool:
    tolerance = _CLOSE * action_scale(record.spaces.action).width
    pairs = zip(record.actions, actions, strict=False)
    return all((np.abs(first - second) <= tolerance).all() for first, second in pairs)


def _outside(records: list[BaselinePlay]) -> np.ndarray:
    """[steps, actions], of the agents that have the first one's spaces."""
    scale = action_scale(records[0].spaces.action)
    actions = _stacked(records)
    return np.abs(actions - actions.clip(scale.low, scale.high)) > _CLOSE * scale.width


def _stacked(records: list[BaselinePlay]) -> np.ndarray:
    spaces = records[0].spaces
    rows = [row for each in records if each.spaces == spaces for row in each.actions]
    return np.array(rows, float).reshape(-1, spaces.action.size)


def _never_inside(records: list[BaselinePlay]) -> np.ndarray:
    return np.asarray(_outside(records).all(axis=0)) if records else np.zeros(0, bool)


def _check_units(config: Config, records: list[BaselinePlay], description: Description) -> None:
    """A controller that often saturates is ordinary. One in other units is clipped to nonsense."""
    space = records[0].spaces.action
    actions = _stacked(records)
    scale = action_scale(space)
    wrong = _never_inside(records)
    if description.inner_actions is not None:
        low, high = description.inner_actions
        in_plant_units = ((actions >= low) & (actions <= high)).all(axis=0)
        far = np.abs(actions - scale.middle).max(axis=0) > 3 * scale.width
        wrong |= in_plant_units & far
    if wrong.any():
        place = int(wrong.argmax())
        raise InputError(
            f"{_name(config)} gave {actions[:, place].min():.4g} to {actions[:, place].max():.4g} "
            f"for {signal_names(space, 'action')[place]}, whose bounds are {scale.low[place]:.4g} "
            f"and {scale.high[place]:.4g}. It must act in the units of the action space, after any "
            "wrapper such as RescaleAction, which tqcflow does not need. If it is meant to "
            "saturate, clip its output yourself."
        )


def _name(config: Config) -> str:
    return f"evaluate.baseline {config.evaluate.baseline and config.evaluate.baseline.id}"


@contextmanager
def _watching_clocks() -> Iterator[list[str]]:
    """Lists the clocks that are read meanwhile, under whichever name they were imported."""
    readings, earlier = [], sys.getprofile()

    def watch(frame: Any, event: str, function: Any) -> None:
        if event == "c_call":
            name = function.__name__.removesuffix("_ns")
            if name in ("now", "utcnow") or (name in _CLOCKS and function.__module__ == "time"):
                readings.append(name)

    sys.setprofile(watch)
    try:
        yield readings
    finally:
        sys.setprofile(earlier)


def _replace_clocks() -> Callable[[float], None]:
    """Returns a function that moves them all forward by so many seconds."""
    ahead = [0.0]

    def shifted(clock: Callable[[], Any], unit: Any) -> Callable[[], Any]:
        return lambda: clock() + type(unit)(ahead[0] * unit)

    for name in _CLOCKS:
        setattr(time, name, shifted(getattr(time, name), 1.0))
        setattr(time, f"{name}_ns", shifted(getattr(time, f"{name}_ns"), 10**9))

    class Shifted(datetime.datetime):
        @classmethod
        def now(cls, tz: Any = None) -> Any:
            return super().now(tz) + datetime.timedelta(seconds=ahead[0])

    datetime.datetime = Shifted

    def advance(seconds: float) -> None:
        ahead[0] += seconds

    return advance
