"""Gymnasium's spaces as our own, and the refusal of those that cannot be trained on."""

from typing import Any

import numpy as np
from gymnasium import spaces as gym

from ..errors import InputError
from .definitions import Box, Dict, Discrete, Space, Spaces, Tuple

MAX_FEATURES = 100_000
MAX_ACTIONS = 10_000
MAX_CHOICES = 1024  # each has its own quantiles in every critic
_UNBOUNDED = 1e30  # simulators also write "no limit" as the largest float32


def convert_spaces(observation: Any, action: Any, owner: str, bounds: Any = None) -> Spaces:
    """`owner` is named in errors, and `bounds` is env.action_bounds."""
    if (features := _features(observation)) > MAX_FEATURES:
        raise InputError(
            f"the observations of {owner} have {features:,} features, and the limit is "
            f"{MAX_FEATURES:,}. Reduce them with one of env.wrappers."
        )
    if isinstance(action, gym.MultiBinary):
        action = gym.MultiDiscrete(np.full(action.shape, 2))
    if bounds is not None:
        action = _bounded(action, bounds)
    spaces = Spaces(observation=_convert(observation, owner), action=_convert(action, owner))
    if not spaces.observation.size or not 0 < spaces.action.size <= MAX_ACTIONS:
        raise InputError(
            f"{owner} needs at least one observation, and 1 to {MAX_ACTIONS:,} actions. "
            f"It has {spaces}."
        )
    if not isinstance(spaces.action, Discrete):
        _require_bounded_floats(spaces.action, owner)
    elif not 2 <= spaces.choices <= MAX_CHOICES:
        raise InputError(
            f"the actions of {owner} are {spaces.action}, which makes {spaces.choices:,} joint "
            f"actions. There must be 2 to {MAX_CHOICES:,}."
        )
    return spaces


def _features(space: Any) -> int:
    try:
        return gym.flatdim(space)
    except (NotImplementedError, ValueError):  # `_convert` says what is wrong with it
        return 0


def _convert(space: Any, owner: str) -> Space:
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
            return Dict(spaces={key: _convert(space[key], owner) for key in sorted(space.spaces)})
        case gym.Tuple():
            return Tuple(spaces=tuple(_convert(part, owner) for part in space.spaces))
    raise InputError(
        f"{owner} has the space {space!r}, which has no encoding of a fixed size. Spaces can "
        "be Box, Discrete, MultiDiscrete, MultiBinary, and Tuples and text-keyed Dicts of those."
        + old_gym_advice(space)
    )


def old_gym_advice(value: Any) -> str:
    """A sentence for an error, if the space or simulator is from the package `gym`."""
    if all(kind.__module__.partition(".")[0] != "gym" for kind in type(value).__mro__):
        return ""
    return (
        " It comes from the old package gym. Import gymnasium instead, or wrap the simulator in "
        "shimmy's GymV21CompatibilityV0 or GymV26CompatibilityV0."
    )


def _bounded(space: Any, bounds: Any) -> gym.Box:
    if not isinstance(space, gym.Box):
        raise InputError(f"env.action_bounds applies to a Box, but the actions are {space}.")
    try:
        low, high = (
            np.broadcast_to(np.asarray(bound, space.dtype), space.low.size).reshape(space.shape)
            for bound in bounds
        )
    except ValueError:
        raise InputError(
            f"env.action_bounds takes one number or {space.low.size} for each of low and high, "
            f"to fit {space}."
        ) from None
    if (low >= high).any() or (low < space.low).any() or (high > space.high).any():
        raise InputError(f"env.action_bounds must have low below high, and lie within {space}.")
    return gym.Box(low, high, dtype=space.dtype.type)


def _require_bounded_floats(space: Space, owner: str) -> None:
    for leaf in space.leaves():
        if not isinstance(leaf, Box) or np.dtype(leaf.dtype).kind != "f":
            raise InputError(
                f"the actions of {owner} are {space}. They must be a Discrete, a MultiDiscrete, a "
                "Box of floats, or a Dict or Tuple of such Boxes: one policy cannot mix choices "
                "with amounts."
            )
        if np.abs(leaf.bounds()).max(initial=0) >= _UNBOUNDED:
            remedy = "set env.action_bounds to [low, high]" if leaf is space else "bound each part"
            raise InputError(
                f"the actions of {owner} are unbounded: {space}. The policy needs a range to "
                f"explore: {remedy}."
            )
