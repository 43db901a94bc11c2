"""Gymnasium's spaces as our own, and the refusal of those that cannot be trained on."""

from typing import Any

import numpy as np
from gymnasium import spaces as gym

from ..config.model import EnvConfig
from ..errors import InputError
from ..spaces import Box, Dict, Discrete, Space, Spaces, Tuple

MAX_FEATURES = 100_000
MAX_ACTIONS = 10_000
_UNBOUNDED = 1e30  # simulators also write "no limit" as the largest float32


def convert_spaces(observation: Any, action: Any, env: EnvConfig) -> Spaces:
    if (features := _features(observation)) > MAX_FEATURES:
        raise InputError(
            f"the observations of {env.id} have {features:,} features, and the limit is "
            f"{MAX_FEATURES:,}. Reduce them with one of env.wrappers."
        )
    spaces = Spaces(observation=_convert(observation, env), action=_action_space(action, env))
    if not spaces.observation.size or not 0 < spaces.action.size <= MAX_ACTIONS:
        raise InputError(
            f"{env.id} needs at least one observation, and 1 to {MAX_ACTIONS:,} actions. "
            f"It has {spaces}."
        )
    return spaces


def _features(space: Any) -> int:
    try:
        return gym.flatdim(space)
    except (NotImplementedError, ValueError):  # `_convert` says what is wrong with it
        return 0


def _convert(space: Any, env: EnvConfig) -> Space:
    match space:
        case gym.Box():
            return Box.between(space.low, space.high, space.dtype)
        case gym.MultiBinary():
            return Box.between(np.zeros(space.shape), np.ones(space.shape), np.int8)
        case gym.Discrete():
            return Discrete(n=(int(space.n),), start=(int(space.start),))
        case gym.MultiDiscrete():
            n, start = (tuple(x.ravel().tolist()) for x in (space.nvec, space.start))
            return Discrete(shape=space.shape, n=n, start=start)
        case gym.Dict() if all(isinstance(key, str) for key in space.spaces):
            return Dict(spaces={key: _convert(space[key], env) for key in sorted(space.spaces)})
        case gym.Tuple():
            return Tuple(spaces=tuple(_convert(part, env) for part in space.spaces))
    raise InputError(
        f"{env.id} has the space {space!r:.200}, which has no encoding of a fixed size. Spaces can "
        "be Box, Discrete, MultiDiscrete, MultiBinary, and Tuples and text-keyed Dicts of those."
    )


def _action_space(space: Any, env: EnvConfig) -> Space:
    if not isinstance(space, gym.Box) or np.dtype(space.dtype).kind != "f":
        raise InputError(f"the actions of {env.id} are {space}; they must be a Box of floats.")
    low, high = space.low, space.high
    if env.action_bounds is not None:
        try:
            low, high = (
                np.broadcast_to(np.asarray(bound, space.dtype), low.size).reshape(space.shape)
                for bound in env.action_bounds
            )
        except ValueError:
            raise InputError(
                f"env.action_bounds takes one number or {space.low.size} for each of low and high, "
                f"to fit {space}."
            ) from None
        if (low >= high).any() or (low < space.low).any() or (high > space.high).any():
            raise InputError(f"env.action_bounds must have low below high, and lie within {space}.")
    if np.abs([low, high], dtype=float).max(initial=0) >= _UNBOUNDED:
        raise InputError(
            f"the actions of {env.id} are unbounded: {space}. The policy needs a range to explore: "
            "set env.action_bounds to [low, high]."
        )
    return Box.between(low, high, space.dtype)
