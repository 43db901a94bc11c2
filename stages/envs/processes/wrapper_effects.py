"""Which of `env.wrappers` change observations or actions. This runs in a worker process.

An export holds the policy alone, so without such a wrapper it is not what was judged.
"""

import copy
import dis
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorActionWrapper, VectorObservationWrapper

from ...config.model import Config
from ...policy.bounds import clip_to
from ...spaces.definitions import Spaces
from ..adapters.make import make_layers
from ..adapters.varied import unvaried, usual_arguments
from ..playing.actors import bounds_of
from ..playing.sampling import sample_seed
from .simulator_process import SimulatorProcess

_STEPS = 200
_CHANGING = (
    gymnasium.ActionWrapper,
    gymnasium.ObservationWrapper,
    VectorActionWrapper,
    VectorObservationWrapper,
)


def wrapper_effects(process: SimulatorProcess, config: Config) -> dict[str, bool]:
    """By id. A wrapper that cannot be shown to leave both alone counts as changing them."""
    description = process.simulator(config).description
    config = unvaried(config, usual_arguments(config, description.whole_arguments))
    process.close()  # it may hold the only licence
    process.heartbeat.enter()
    layers = make_layers(config, **({"num_envs": 1} if config.env.vector else {}))
    with closing(layers[-1]):
        passing = [not _looks_changing(layer) for layer in layers[1:]]
        taps = [_tap(layer) for layer in layers]
        with suppress(Exception):  # what was played until then still counts
            _play(process, config, layers[-1], next(iter(description.spaces.values())))
    process.heartbeat.leave()
    effects: dict[str, bool] = {}
    for place, wrapper in enumerate(config.env.wrappers):
        inner, outer = taps[place : place + 2]
        unchanged = passing[place] and len(outer) > 1 and data_equivalence(inner, outer, exact=True)
        effects[wrapper.id] = effects.get(wrapper.id, False) or not unchanged
    return effects


def _play(process: SimulatorProcess, config: Config, env: Any, spaces: Spaces) -> None:
    seed = sample_seed(config, 0)
    bounds = bounds_of(config, spaces)
    env.action_space.seed(seed)
    obs, over = None, True
    for step in range(_STEPS):
        process.heartbeat.enter("check", seed, step)
        if over:
            obs, _ = env.reset(seed=seed + step)
        action = env.action_space.sample()
        if bounds:
            action = spaces.action.unflatten(clip_to(spaces.action.flatten(action), bounds.of(obs)))
        obs, _, terminated, truncated, _ = env.step(action)
        over = bool(terminated or truncated)


def _tap(layer: Any) -> list[Any]:
    """From now on, the list gets each action and observation that passes the layer."""
    passed = []

    def tapped(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*actions: Any, **options: Any) -> Any:
            given = copy.deepcopy(actions)
            result = method(*actions, **options)
            passed.append((given, copy.deepcopy(result[0])))
            return result

        return call

    layer.reset, layer.step = tapped(layer.reset), tapped(layer.step)
    return passed


def _looks_changing(wrapper: Any) -> bool:
    """A clamp may act only in states that random play never reaches, so its code is read too."""
    if isinstance(wrapper, _CHANGING):
        return True
    step = type(wrapper).step
    if step.__module__.startswith("gymnasium.") or not hasattr(step, "__code__"):
        return False
    action = step.__code__.co_varnames[1]
    code = [*dis.get_instructions(step)]
    for place, each in enumerate(code):
        names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
        if each.opname.startswith("STORE_") and action in names:
            return True
        if each.opname == "STORE_SUBSCR" and action in [x.argval for x in code[place - 2 : place]]:
            return True
        if each.argval == "step" and each.opname.startswith("LOAD_"):
            argument, following = code[place + 1 : place + 3]
            if argument.argval != action or "CALL" not in following.opname:
                return True
    return False
