"""Gymnasium's vector simulators: all their instances as arrays, or one of them as a plain one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ...config.model import EnvConfig
from ...errors import SimulatorOutputError
from ...spaces.definitions import to_numpy
from ...spaces.from_gymnasium import convert_spaces
from ...spaces.masks import KEY, has_mask, joint_masks
from .autoreset import Autoreset
from .time_step import LARGEST, call, seed_globals, unpack
from .wrappers import layers


class Seen(NamedTuple):
    obs: np.ndarray
    masks: np.ndarray


class VectorStep(NamedTuple):
    new: Seen
    """What each step led to, also where a reset has followed."""
    rewards: np.ndarray
    terminateds: np.ndarray
    truncateds: np.ndarray
    real: np.ndarray
    """False where the step was spent on a reset."""
    interrupted: bool
    """Whether the episodes that did not end were reset too."""
    next: Seen
    """What the next actions answer."""
    infos: list[np.ndarray]
    """Of each key that was asked for. A number is NaN where it is absent."""


class VectorSimulator:
    """It hides which of the three ways of resetting the environment has."""

    def __init__(self, env: VectorEnv, settings: EnvConfig, images: bool) -> None:
        self._env, self.count, self._limit = env, env.num_envs, settings.max_episode_steps
        self.autoreset = Autoreset(env)
        self.time_limited = bool(self._limit or getattr(env.spec, "max_episode_steps", None))
        single = env.single_observation_space, env.single_action_space
        self.spaces = convert_spaces(*single, settings.id, settings.action_bounds, images)
        self._all_allowed = np.ones((self.count, self.spaces.choices), bool)
        self._ask_for_masks = mask_method(env) if self.spaces.discrete else None

    def reset(self, seed: int) -> Seen:
        seed_globals(seed)
        self._resetting, self._ages = np.zeros(self.count, bool), np.zeros(self.count, np.int64)
        return self._reset(seed=seed)

    def step(self, actions: np.ndarray, keys: Sequence[str] = ()) -> VectorStep:
        """`actions` is [count, flat]. `keys` are of the info."""
        result = call(self._env.step, "step", self.spaces.action.unflatten(actions))
        obs, rewards, terminateds, truncateds, info = unpack(result, "step")
        new = following = self._see(obs, info)
        rewards = self._column(rewards, "rewards", np.float64)
        real = ~self._resetting
        terminateds = self._column(terminateds, "terminateds", bool)
        truncateds = self._column(truncateds, "truncateds", bool)
        ended = terminateds | truncateds
        self.autoreset.check_resets(rewards[~real], ended[~real])
        final_obs, final_info = self.autoreset.after_step(obs, info, ended)
        mode = self.autoreset.mode
        infos = [self._numbers(info, key) for key in keys]
        if mode == AutoresetMode.SAME_STEP and ended.any():
            new = self._final(new, final_obs, final_info, ended)
            for key, column in zip(keys, infos, strict=True) if final_info is not None else ():
                column[ended] = self._numbers(final_info, key)[ended]

        late = np.zeros_like(ended)
        if self._limit:
            self._ages += real
            late = (self._ages >= self._limit) & ~ended
            truncateds |= late
            self._ages[ended | late] = 0

        interrupted = bool(late.any()) and mode != AutoresetMode.DISABLED
        if interrupted:  # nothing but a reset of all can end those episodes
            following, self._ages[:] = self._reset(), 0
        elif mode == AutoresetMode.DISABLED and (ended | late).any():
            following = self._reset_some(new, ended | late)
        if mode == AutoresetMode.NEXT_STEP:
            self._resetting = np.zeros_like(ended) if interrupted else ended
        return VectorStep(
            new, rewards, terminateds, truncateds, real, interrupted, following, infos
        )

    def close(self) -> None:
        self._env.close()

    def _reset(self, **how: Any) -> Seen:
        call(self.autoreset.before_reset, "step")
        return self._see(*unpack(call(self._env.reset, "reset", **how), "reset"))

    def _reset_some(self, before: Seen, chosen: np.ndarray) -> Seen:
        obs, info = unpack(
            call(self._env.reset, "reset", options={"reset_mask": chosen.copy()}), "reset"
        )
        after = self._see(obs, info)
        if (after.obs[~chosen] != before.obs[~chosen]).any():
            raise SimulatorOutputError(
                "reset changed simulators outside options['reset_mask'], which a vector simulator "
                "whose autoreset_mode is DISABLED must obey."
            )
        return Seen(after.obs, np.where(chosen[:, None], after.masks, before.masks))

    def _final(self, after_reset: Seen, final: Any, info: Any, ended: np.ndarray) -> Seen:
        space = self.spaces.observation
        obs = after_reset.obs.copy()
        masks = after_reset.masks.copy()
        if isinstance(final, list) or getattr(final, "dtype", None) == np.dtype(object):
            final = space.unflatten(self._patched(obs, final, ended))
        seen = self._see(final, info, ended)
        obs[ended] = seen.obs[ended]
        masks[ended] = seen.masks[ended]
        return Seen(obs, masks)

    def _patched(self, obs: np.ndarray, each: Any, ended: np.ndarray) -> np.ndarray:
        try:
            obs[ended] = [self.spaces.observation.flatten(each[i]) for i in np.flatnonzero(ended)]
        except ValueError as error:
            raise SimulatorOutputError(f"info['final_obs'] is unusable: {error}.") from None
        return obs

    def _see(self, obs: Any, info: Any, used: Any = True) -> Seen:
        """Only the `used` rows must be finite. With those it is of a past state."""
        holder = next(filter(has_mask, (obs, info)), None)
        action = self.spaces.discrete
        if not holder and self._ask_for_masks and used is True:
            holder = {KEY: call(self._ask_for_masks, "action_masks")}
        try:
            rows = self.spaces.observation.flatten_batch(obs, self.count)
            masks = self._all_allowed
            if holder and action:
                masks = joint_masks(action, holder[KEY], self.count)
                masks |= ~masks.any(axis=1, keepdims=True)  # as a last observation's may
        except ValueError as error:
            raise SimulatorOutputError(f"the observations are unusable: {error}.") from None
        if not np.isfinite(rows).all() and (wrong := ~np.isfinite(rows).all(axis=1) & used).any():
            number = wrong.argmax()
            raise SimulatorOutputError(f"the observation of simulator {number} is {rows[number]}.")
        return Seen(rows, masks)

    def _numbers(self, info: Any, key: str) -> np.ndarray:
        if not isinstance(info, Mapping) or key not in info:
            return np.full(self.count, np.nan)
        try:
            values = np.array(to_numpy(info[key]), float)
            return np.where(info.get(f"_{key}", True), np.resize(values, self.count), np.nan)
        except (TypeError, ValueError):
            raise SimulatorOutputError(f"info[{key!r}] is no number for each simulator.") from None

    def _column(self, values: Any, name: str, dtype: Any) -> np.ndarray:
        try:
            column = np.array(to_numpy(values), dtype).reshape(self.count)
        except (TypeError, ValueError):
            problem = f"must have one number for each of {self.count} simulators, not {values!r}"
            raise SimulatorOutputError(f"column {name} {problem}.") from None
        if dtype is not bool and not (usable := np.abs(column) <= LARGEST).all():
            number = usable.argmin()
            raise SimulatorOutputError(f"column {name} is {column[number]} in simulator {number}.")
        return column


class FirstOfVector(gymnasium.Env[Any, Any]):
    """A vector of one, for whatever plays whole seeded episodes: scores, videos and checks."""

    def __init__(self, env: VectorEnv) -> None:
        self._env, self.metadata = env, env.metadata
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self._autoreset = Autoreset(env)
        if ask := mask_method(env):
            self.action_masks = lambda: _first(ask())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._autoreset.before_reset()
        obs, info = unpack(self._env.reset(seed=seed), "reset")
        return _first(obs), _first_info(info)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        obs, *numbers, info = unpack(self._env.step(_batched(action)), "step")
        reward, terminated, truncated = map(_first, numbers)
        obs, final_info = self._autoreset.after_step(
            obs, info, np.array([terminated or truncated], bool)
        )
        info = info if final_info is None else final_info
        return _first(obs), reward, terminated, truncated, _first_info(info)

    def render(self) -> Any:
        return (frames := self._env.render()) and frames[0]

    def close(self) -> None:
        self._env.close()


def mask_method(env: VectorEnv) -> Callable[[], Any] | None:
    """It gives [simulators, flags], from the vector's `action_masks` or from its members'."""
    for layer in layers(env):
        if isinstance(layer, VectorEnv) and hasattr(layer, "action_masks"):
            return layer.action_masks  # pyright: ignore[reportAttributeAccessIssue]
    inner = env.unwrapped
    if (
        isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
        and inner.call("has_wrapper_attr", "action_masks")[0]
    ):
        return lambda: np.array([np.hstack([*each]) for each in inner.call("action_masks")])
    return None


def _first(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _first(part) for key, part in values.items()}
    return tuple(map(_first, values)) if isinstance(values, tuple) else to_numpy(values)[0]


def _first_info(info: Any) -> dict[str, Any]:
    """A key that begins with `_` says which simulators have the key that it is named after."""
    if not isinstance(info, Mapping):
        return {}
    present = (k for k in info if not str(k).startswith("_") and np.all(info.get(f"_{k}", True)))
    single = {}
    for key in present:
        value = to_numpy(info[key])
        if isinstance(value, Mapping):
            single[key] = _first_info(value)
        else:
            single[key] = (
                _first(value) if isinstance(value, list | tuple) or np.ndim(value) else value
            )
    return single


def _batched(action: Any) -> Any:
    if isinstance(action, Mapping):
        return {key: _batched(part) for key, part in action.items()}
    return tuple(map(_batched, action)) if isinstance(action, tuple) else np.array([action])
