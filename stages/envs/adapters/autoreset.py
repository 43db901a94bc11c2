"""How a vector simulator resets, checked against what its steps really give."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ...errors import SimulatorOutputError
from ...spaces.definitions import to_numpy

_FINAL_OBS = ("final_obs", "final_observation")  # the second is from before Gymnasium 1.0
_MOST_SPENT_STEPS = 1000
_OVERWRITTEN = (
    "the vector simulator's autoreset_mode is SAME_STEP, and its reset overwrites {}. Give a copy."
)


class Autoreset:
    """Collecting and scoring both pass every step through `after_step`."""

    def __init__(self, env: VectorEnv) -> None:
        declared = env.metadata.get("autoreset_mode")
        self._declared = declared is not None
        self.mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        self._watched: list[tuple[str, np.ndarray, np.ndarray]] = []
        if self.mode == AutoresetMode.SAME_STEP:
            _protect_members(env.unwrapped)
        self._env = inner = env.unwrapped
        self._pending = False
        self._outlasts_reset = (
            isinstance(inner, AsyncVectorEnv)
            and not inner.shared_memory
            and self.mode == AutoresetMode.NEXT_STEP
        )

    @property
    def is_watching(self) -> bool:
        """Whether only another step can show that the last ending was not overwritten."""
        return bool(self._watched)

    def before_reset(self) -> None:
        """Without shared memory, Gymnasium's reset leaves a member's own reset pending.

        That one would follow ours and undo its seed, so steps are spent until none is pending.
        """
        for _ in range(_MOST_SPENT_STEPS):
            if not (self._outlasts_reset and self._pending):
                return
            _, _, terminated, truncated, _ = self._env.step(self._env.action_space.sample())
            self._pending = bool((terminated | truncated).any())
        raise SimulatorOutputError(
            "an AsyncVectorEnv with such short episodes cannot be seeded without shared memory. "
            "Make it with shared_memory=True."
        )

    def after_step(self, obs: Any, info: Any, ended: np.ndarray) -> tuple[Any, Any]:
        """The last observations and infos, where a reset has already followed them."""
        self._pending = bool(ended.any())
        if not self._pending:
            for name, live, then in self._watched:
                if not np.array_equal(live, then):
                    raise SimulatorOutputError(_OVERWRITTEN.format(name))
            self._watched = []
            return obs, info
        given = info if isinstance(info, Mapping) else {}
        final = next((given[key] for key in _FINAL_OBS if given.get(key) is not None), None)
        if final is not None and not self._declared:
            self.mode = AutoresetMode.SAME_STEP
        if self.mode != AutoresetMode.SAME_STEP:
            if final is not None:
                raise SimulatorOutputError(
                    f"its autoreset_mode is {self.mode.name}, but it gave info['final_obs'], as "
                    "one does that resets within the step. Declare SAME_STEP, or leave that out."
                )
            return obs, info
        if final is None:
            raise SimulatorOutputError(
                "an episode ended, and its last observation is lost: a vector simulator whose "
                "autoreset_mode is SAME_STEP must put it in info['final_obs']."
            )
        final_info = given.get("final_info")
        self._watched = [*_suspects("info['final_obs']", final, obs, ended)]
        for key, last in final_info.items() if isinstance(final_info, Mapping) else ():
            name = f"info['final_info'][{key!r}]"
            self._watched += _suspects(name, last, given.get(key, last), ended)
        return final, final_info

    def check_resets(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        """Of the simulators whose step is taken to have been spent on a reset."""
        if ended.any() or (rewards.any() and not self._declared):
            raise SimulatorOutputError(
                "the step after an episode's end had a reward or ended an episode, so it was no "
                "reset, as autoreset_mode NEXT_STEP would have it. Set metadata['autoreset_mode'] "
                "to SAME_STEP or DISABLED."
            )


def _suspects(
    name: str, last: Any, after_reset: Any, ended: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The arrays that equal the reset's. If one changes in a later step, it was the live state."""
    for ours, theirs in zip(_arrays(last, ended), _arrays(after_reset, ended), strict=False):
        if np.array_equal(ours, theirs):
            yield name, ours, ours.copy()


def _arrays(values: Any, ended: np.ndarray) -> Iterator[np.ndarray]:
    """Views of the first ended simulator's numbers."""
    values = to_numpy(values)
    first = int(ended.argmax())
    if isinstance(values, Mapping | tuple):
        parts = [values[key] for key in sorted(values)] if isinstance(values, Mapping) else values
        yield from (array for part in parts for array in _arrays(part, ended))
    elif isinstance(values, list) or getattr(values, "dtype", None) == np.dtype(object):
        own = to_numpy(values[first]) if len(values) == len(ended) else None
        yield from [own[None]] if isinstance(own, np.ndarray) else ()
    elif isinstance(values, np.ndarray) and values.shape[:1] == ended.shape:
        yield values[first : first + 1]


class _Copying(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            obs, info = copy.deepcopy(obs), dict(info)
        return obs, reward, terminated, truncated, info


def _protect_members(env: Any) -> None:
    """Gymnasium's own vectors keep a member's last arrays and info, and then reset the member."""
    if isinstance(env, SyncVectorEnv):
        env.envs = [_Copying(member) for member in env.envs]
    elif isinstance(env, AsyncVectorEnv):  # its members are out of reach, so try another like them
        with closing(env.env_fns[0]()) as member:
            member.reset(seed=0)
            obs, *_, info = member.step(member.action_space.sample())
            new_obs, new_info = member.reset(seed=0)
        if obs is new_obs and not np.isscalar(obs):
            raise SimulatorOutputError(_OVERWRITTEN.format("each member's last observation"))
        if info is new_info:
            raise SimulatorOutputError(_OVERWRITTEN.format("each member's last info"))
