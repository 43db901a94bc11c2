"""Looking through an environment's wrappers, whether it is a plain or a vector one."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from ...errors import InputError

# Gymnasium's normalising wrappers, and the many copies of them, use these names.
_STATISTICS = ("obs_rms", "return_rms", "ret_rms")


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, the environment, and then a vector's first member."""
    yield env
    own = getattr(env, "__dict__", {})
    inner = own.get("env", own.get("venv", next(iter(own.get("envs") or ()), None)))
    if inner is not env and hasattr(inner, "reset"):
        yield from layers(inner)


def padded_steps(env: Any) -> int:
    """How many observations Gymnasium's wrappers fill with zeros at an episode's start."""
    steps = 0
    for layer in layers(env):
        kinds = [kind.__name__ for kind in type(layer).__mro__]
        if "DelayObservation" in kinds:
            steps += layer.delay
        elif "FrameStackObservation" in kinds and layer.padding_type == "zero":
            steps += layer.stack_size - 1
    return steps


def inner_action_bounds(env: Any) -> tuple[np.ndarray, np.ndarray] | None:
    outer = env.action_space
    inner = getattr(env.unwrapped, "action_space", None)
    if inner is None or not hasattr(inner, "low") or inner.shape != outer.shape or inner == outer:
        return None
    return inner.low.ravel(), inner.high.ravel()


def refuse_running_statistics(env: Any) -> None:
    for layer in layers(env):
        own = getattr(layer, "__dict__", {})
        is_async = "processes" in own and hasattr(layer, "env_fns")
        if is_async and any(layer.call("has_wrapper_attr", name)[0] for name in _STATISTICS):
            with closing(layer.env_fns[0]()) as member:  # its own members are out of reach
                refuse_running_statistics(member)
        kept = any(k in _STATISTICS or type(x).__name__ == "RunningMeanStd" for k, x in own.items())
        if kept and own.get("_update_running_mean", True):
            raise InputError(
                f"the wrapper {type(layer).__name__} keeps running statistics that are not stored "
                "with the policy, so the served policy would not be the one that was judged. "
                "Remove it: policy.normalize_obs scales observations and train.normalize_returns "
                "rewards, and both are stored."
            )
