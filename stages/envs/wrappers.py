"""Looking through an environment's wrappers, whether it is a plain or a vector one."""

from collections.abc import Iterator
from typing import Any

from ..errors import InputError

# Gymnasium's normalising wrappers, and the many copies of them, use these names.
_STATISTICS = ("obs_rms", "return_rms", "ret_rms")


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, the environment, and then a vector's first member."""
    yield env
    own = getattr(env, "__dict__", {})
    inner = own.get("env", own.get("venv", next(iter(own.get("envs") or ()), None)))
    if inner is not env and hasattr(inner, "reset"):
        yield from layers(inner)


def refuse_running_statistics(env: Any) -> None:
    for layer in layers(env):
        own = getattr(layer, "__dict__", {})
        kept = any(k in _STATISTICS or type(x).__name__ == "RunningMeanStd" for k, x in own.items())
        if kept and own.get("_update_running_mean", True):
            raise InputError(
                f"the wrapper {type(layer).__name__} keeps running statistics that are not stored "
                "with the policy, so the served policy would not be the one that was judged. "
                "Remove it: policy.normalize_obs scales observations and train.normalize_returns "
                "rewards, and both are stored."
            )
