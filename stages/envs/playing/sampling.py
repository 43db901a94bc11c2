"""Brief episodes that test the user's simulator and baseline. This runs in a worker process."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...config.model import Config
from ...model.build import action_head
from ...policy.batch_actions import ToEnvActions
from ...policy.bounds import clip_to
from ...policy.controller import Controller, find_baseline
from ...seeds import generator, rollout_seed
from ...spaces.definitions import Spaces
from ...spaces.masks import NO_MASK
from ..adapters.time_step import TimeStep
from ..processes.simulator_process import SimulatorProcess
from .actors import bounds_of
from .episode import info_number

Act = Callable[[str, np.ndarray, np.ndarray], np.ndarray]
"""From an agent, its flat observation and its mask, to a flat action."""

_HOLDS = (1, 8, 64, 512)


def sample_seed(config: Config, number: int) -> int:
    """A training seed, so no check meets a case that is kept apart."""
    return rollout_seed(generator(config.seed, "check", number))


def play_sample(
    process: SimulatorProcess,
    config: Config,
    seed: int,
    act: Act,
    most_steps: int,
    seconds: float = math.inf,
) -> list[TimeStep]:
    """The reset, and each step until the episode ends or the steps or the time are used up."""
    simulator = process.simulator(config)
    spaces = simulator.description.spaces
    bounds = {agent: bounds_of(config, each) for agent, each in spaces.items()}
    steps: list[TimeStep] = []

    def record(call: Callable[[], TimeStep]) -> None:
        new = process.heartbeat.watch("check", seed, len(steps), call)
        # A simulator may reuse its info.
        steps.append(replace(new, infos={agent: dict(x) for agent, x in new.infos.items()}))

    record(partial(simulator.reset, seed))
    deadline = time.monotonic() + seconds
    while (last := steps[-1]).acting and len(steps) <= most_steps and time.monotonic() < deadline:
        actions = {}
        for agent in last.acting:
            row = act(agent, last.obs[agent], last.masks.get(agent, NO_MASK))
            if bounds_at := bounds[agent]:
                row = clip_to(row, bounds_at(last.obs[agent]))
            actions[agent] = spaces[agent].action.unflatten(row)
        simulator.start_step(actions)
        record(simulator.finish_step)
    return steps


def random_actions(spaces: Mapping[str, Spaces], number: int) -> Act:
    """The same ones for the same number. Some are held for long, and so reach far."""
    rng = generator(0, "sample", number)
    hold = _HOLDS[number % len(_HOLDS)]
    heads = {agent: action_head(each) for agent, each in spaces.items()}
    to_env = {agent: ToEnvActions(each.action) for agent, each in spaces.items()}
    turns, noise = dict.fromkeys(spaces, 0), {}

    def act(agent: str, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        head = heads[agent]
        if turns[agent] % hold == 0:
            noise[agent] = head.draw("random", rng, 1)
        turns[agent] += 1
        masks = mask[None] if mask.size else np.ones((1, head.mask_size), bool)
        chosen, _ = head.decide("random", np.zeros((1, 0)), noise[agent], masks)
        return to_env[agent](chosen)[0]

    return act


def new_baseline(config: Config, spaces: Spaces) -> Controller:
    baseline = config.evaluate.baseline
    assert baseline
    return Controller(find_baseline(baseline), f"evaluate.baseline {baseline.id}", spaces)


def numbers_of(step: TimeStep, keys: Collection[str] | None = None) -> np.ndarray:
    """All that a step gave, with the infos' numbers under these keys, or under all."""

    parts: list[Any] = [*step.obs.values(), *step.masks.values(), len(step.acting)]
    parts += [*step.rewards.values(), *step.terminateds.values()]
    for info in step.infos.values():
        parts += [info_number(x) for key, x in info.items() if keys is None or key in keys]
    return np.nan_to_num(np.hstack(parts).astype(float))
