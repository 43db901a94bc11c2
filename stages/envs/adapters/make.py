"""Making the environment that a config names."""

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, signature
from numbers import Real
from typing import Any

import gymnasium
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from ... import notebook_code
from ...config.model import Config, EnvConfig
from ...config.secrets import expand
from ...config.values import is_schedule
from ...errors import InputError, IsVectorError, SimulatorError, TqcflowError
from ...spaces.from_gymnasium import old_gym_advice
from ...user_code import describe, find, import_module
from .cases import load_cases
from .multi_agent import ParallelSimulator, TurnSimulator
from .single_agent import GymSimulator
from .time_step import Simulator, seed_globals
from .varied import varied
from .vector import FirstOfVector, VectorSimulator
from .wrappers import refuse_running_statistics

# What a constructor raises when the config is at fault, rather than a licence server or a disk.
_WRONG_ARGUMENTS = (
    gymnasium.error.Error,
    AssertionError,
    FileNotFoundError,
    ImportError,
    LookupError,
    TypeError,
    ValueError,
)


def make_simulator(config: Config) -> Simulator:
    env = config.env
    images = config.policy.encoder != "flat"
    if env.varies:
        return varied(config, make_simulator, _whole_arguments(config))
    if env.vector:
        vector = _make_vector(config, 1)
        single = FirstOfVector(vector)
        limit = getattr(vector.spec, "max_episode_steps", None)
        limited = TimeLimit(single, env.max_episode_steps or limit) if limit else single
        return GymSimulator(limited, env, images)
    made = _make(config)
    if isinstance(made, VectorEnv):
        raise IsVectorError(f"env.id {env.id} gave a vector simulator. Set env.vector: true.")
    if isinstance(made, gymnasium.Env):
        return GymSimulator(made, env, images)
    zoo = sys.modules.get("pettingzoo")  # whoever made one of its environments has imported it
    if zoo and isinstance(made, zoo.ParallelEnv):
        return ParallelSimulator(made, env, images)
    if zoo and isinstance(made, zoo.AECEnv):
        return TurnSimulator(made, env, images)
    raise InputError(
        f"env.id {env.id} gave a {type(made).__name__}, not a gymnasium.Env or a PettingZoo one."
        + old_gym_advice(made)
    )


def make_vector(config: Config) -> VectorSimulator:
    return VectorSimulator(
        _make_vector(config, config.rollout.num_envs), config.env, config.policy.encoder != "flat"
    )


def _make_vector(config: Config, count: int) -> VectorEnv:
    made = _make(config, num_envs=count)
    if not isinstance(made, VectorEnv) or made.num_envs != count:
        found = f"{made.num_envs} simulators" if isinstance(made, VectorEnv) else repr(made)
        raise InputError(
            f"env.vector: env.id {config.env.id} must give a gymnasium.vector.VectorEnv of "
            f"num_envs={count} simulators, but gave {found}."
        )
    refuse_running_statistics(made)
    return made


def _make(config: Config, **more: Any) -> Any:
    return make_layers(config, **more)[-1]


def make_layers(config: Config, **more: Any) -> list[Any]:
    """The bare environment, and then what each of `env.wrappers` makes of it."""
    env = config.env
    seed_globals(config.seed % 2**32)
    for module in config.imports:
        import_module(module, "imports")
    lists = {key: x for key, x in env.scheduled_lists.items() if _takes_a_list(env, key)}
    made = [_construct(f"env.id {env.id}", _factory(env), **expand(env.kwargs) | lists | more)]
    for wrapper in env.wrappers:
        wrap = find(wrapper.id, "env.wrappers")
        kwargs = expand(wrapper.kwargs)
        made.append(_construct(f"env.wrappers {wrapper.id}", wrap, made[-1], **kwargs))
    return made


def _spec(name: str) -> EnvSpec:
    """Without a version it is the newest, as in `gymnasium.make`."""
    namespace, stem, version = parse_env_id(name)
    newest = find_highest_version(namespace, stem) if version is None else version
    return gymnasium.spec(get_env_id(namespace, stem, newest))


def _registered_vector(name: str, limit: int | None, **kwargs: Any) -> VectorEnv:
    spec = _spec(name)
    # A native one takes a limit only if it was registered with one.
    if limit and (spec.max_episode_steps or not spec.vector_entry_point):
        kwargs["max_episode_steps"] = limit
    return gymnasium.make_vec(spec, **kwargs)


def _factory(env: EnvConfig) -> Callable[..., Any]:
    module, _, name = env.id.rpartition(":")
    if env.id.startswith(notebook_code.PREFIX):
        found = find(env.id, "env.id")
        return found if callable(found) else functools.partial(_as_it_is, found)
    if spec := notebook_code.registered(env.id):
        gymnasium.registry[spec.id] = spec
    if module and hasattr(import_module(module, "env.id"), name.partition(".")[0]):
        return find(env.id, "env.id")
    if env.vector:
        return functools.partial(_registered_vector, name, env.max_episode_steps)
    # -1 removes the registered limit, so that ours can be the longer one.
    limit = {"max_episode_steps": -1} if env.max_episode_steps else {}
    return functools.partial(gymnasium.make, name, disable_env_checker=True, **limit)


def refuse_doubtful_schedules(config: Config) -> None:
    """A list of pairs in `rollout.env_kwargs` is read as the argument's own default is."""
    env, schedules = config.env, config.schedules()
    for key, value in config.rollout.env_kwargs.items():
        if not is_schedule(value) or key in env.kwargs:
            continue
        default = _default_argument(env, key)
        if isinstance(default, Real) and key not in schedules:
            raise InputError(
                f"rollout.env_kwargs.{key} is a schedule, so its steps must rise, and be whole."
            )
        if (default is None or default is Parameter.empty) and key in schedules:
            raise InputError(
                f"rollout.env_kwargs.{key} may be a schedule or a plain list. Say which by "
                f"giving env.kwargs.{key} too: a number for a schedule, or else a list."
            )


def _takes_a_list(env: EnvConfig, key: str) -> bool:
    return not isinstance(_default_argument(env, key), Real)


def _whole_arguments(config: Config) -> frozenset[str]:
    """Of those that vary, the ones that are whole numbers in `env.kwargs` or by default."""
    env, cases = config.env, load_cases(config.env)
    for module in config.imports:
        import_module(module, "imports")
    keys = [key for key, ends in env.randomize.items() if type(ends[0]) is int]
    keys += cases.arguments if cases else []
    usual = {key: env.kwargs.get(key, _default_argument(env, key)) for key in keys}
    return frozenset(key for key, value in usual.items() if type(value) is int)


def _default_argument(env: EnvConfig, key: str) -> Any:
    """Without a default, an argument that is annotated `int` has 0."""
    factory: Any = _factory(env)
    with suppress(TypeError, ValueError, gymnasium.error.Error):
        if getattr(factory, "func", None) in (gymnasium.make, _registered_vector):
            spec = _spec(factory.args[0])
            if key in spec.kwargs:
                return spec.kwargs[key]
            entry = spec.entry_point or spec.vector_entry_point
            factory = load_env_creator(entry) if isinstance(entry, str) else entry
        for each in getattr(factory, "__mro__", [factory]):  # a subclass may pass it on
            if parameter := signature(each).parameters.get(key):
                if parameter.annotation in (float, "float") and type(parameter.default) is int:
                    return float(parameter.default)
                required = parameter.default is Parameter.empty
                return 0 if required and parameter.annotation in (int, "int") else parameter.default
    return Parameter.empty


def _as_it_is(instance: Any, render_mode: str | None = None, **kwargs: Any) -> Any:
    if kwargs:
        raise TypeError(f"it is an instance, so it takes no {', '.join(kwargs)}. Pass its class")
    if render_mode:
        instance.unwrapped.render_mode = render_mode
    return instance


def _construct(what: str, factory: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return factory(*args, **kwargs)
    except TqcflowError:
        raise
    except gymnasium.error.UnregisteredEnv as error:
        raise InputError(
            f"{what} is unknown: {error} Name a simulator of your own as module:Class, or list "
            "the module that registers it in `imports`."
        ) from error
    except Exception as error:
        kind = InputError if isinstance(error, _WRONG_ARGUMENTS) else SimulatorError
        raise kind(f"{what} could not be made: {describe(error)}") from error
