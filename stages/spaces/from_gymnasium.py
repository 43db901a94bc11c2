"""Gymnasium's spaces as our own, and the refusal of those that cannot be trained on."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from ..errors import InputError, UnboundedActionsError
from .definitions import Box, Dict, Discrete, Image, Space, Spaces, Tuple

MAX_FEATURES = 100_000
MAX_PIXELS = 1_000_000  # counting each channel, and each picture of a stack
MAX_ACTIONS = 10_000
MAX_CHOICES = 1024  # each has its own quantiles in every critic
_SMALLEST_SIDE = 8  # of an image
_UNBOUNDED = 1e30  # simulators also write "no limit" as the largest float32


def convert_spaces(
    observation: Any, action: Any, owner: str, bounds: Any = None, images: bool = False
) -> Spaces:
    """`owner` is named in errors, and `bounds` is env.action_bounds."""
    pixels = _pixels(observation) if images else 0
    for count, name, limit in (
        (_features(observation) - pixels, "features", MAX_FEATURES),
        (pixels, "pixel values", MAX_PIXELS),
    ):
        if count > limit:
            raise InputError(
                f"the observations of {owner} have {count:,} {name}, and the limit is "
                f"{limit:,}. Reduce them with one of env.wrappers."
            )
    action = action if bounds is None else _bounded(action, bounds)
    spaces = Spaces(
        observation=_convert(observation, owner, images=images),
        action=_convert(action, owner, is_action=True),
    )
    if not spaces.observation.size or not 0 < spaces.action.size <= MAX_ACTIONS:
        raise InputError(
            f"{owner} needs at least one observation, and 1 to {MAX_ACTIONS:,} actions. "
            f"It has {spaces}."
        )
    _require_bounded(spaces.action, owner)
    if spaces.discrete and not 2 <= spaces.choices <= MAX_CHOICES:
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


def _pixels(space: Any) -> int:
    if isinstance(space, gym.Dict | gym.Tuple):
        return sum(map(_pixels, space.values() if isinstance(space, gym.Dict) else space))
    return image.size if (image := _image(space)) else 0


def _image(space: Any) -> Image | None:
    """Channels lie on the smallest of the last three axes, and an axis before those is a stack."""
    pixels = isinstance(space, gym.Box) and space.dtype == np.uint8 and 2 <= len(space.shape) <= 4
    if not pixels or space.low.any() or (space.high != 255).any():
        return None
    last = len(space.shape) > 2 and space.shape[-1] < min(space.shape[-3:-1])
    image = Image(shape=space.shape, dtype="uint8", low=(0,), high=(255,), channels_last=last)
    return image if min(image.frame_shape) >= _SMALLEST_SIDE else None


def _convert(space: Any, owner: str, images: bool = False, is_action: bool = False) -> Space:
    inner = partial(_convert, owner=owner, images=images, is_action=is_action)
    match space:
        case gym.Box() if images and (image := _image(space)):
            return image
        case gym.MultiBinary() if is_action:
            return inner(gym.MultiDiscrete(np.full(space.shape, 2)))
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
            return Dict(spaces={key: inner(space[key]) for key in sorted(space.spaces)})
        case gym.Tuple():
            return Tuple(spaces=tuple(map(inner, space.spaces)))
    raise InputError(
        f"{owner} has the space {space!r}, which has no encoding of a fixed size. Spaces can "
        "be Box, Discrete, MultiDiscrete, MultiBinary, and Tuples and text-keyed Dicts of those."
        + old_gym_advice(space)
    )


def to_gymnasium(space: Space) -> Any:
    if isinstance(space, Dict):
        return gym.Dict({key: to_gymnasium(part) for key, part in space.spaces.items()})
    if isinstance(space, Tuple):
        return gym.Tuple(map(to_gymnasium, space.spaces))
    if isinstance(space, Box):
        low, high = (x.reshape(space.shape).astype(space.dtype) for x in space.bounds())
        return gym.Box(low, high, dtype=np.dtype(space.dtype).type)
    n, start = np.reshape(space.n, space.shape), np.reshape(space.start, space.shape)
    return (
        gym.MultiDiscrete(n, start=start) if space.shape else gym.Discrete(int(n), start=int(start))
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


def _require_bounded(space: Space, owner: str) -> None:
    for leaf in space.leaves():
        whole = np.dtype(leaf.dtype).kind != "f"
        if np.abs(leaf.bounds()).max(initial=0) >= (2**31 - 1 if whole else _UNBOUNDED):
            remedy = "set env.action_bounds to [low, high]" if leaf is space else "bound each part"
            raise (UnboundedActionsError if leaf is space else InputError)(
                f"the actions of {owner} are unbounded: {space}. The policy needs a range to "
                f"explore: {remedy}."
            )
