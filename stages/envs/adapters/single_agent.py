"""A Gymnasium environment as a simulator with one agent."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from ...config.model import EnvConfig
from ...errors import InputError
from ...policy.builtin_connectors import writable
from ...spaces.definitions import Dict
from ...spaces.from_gymnasium import convert_spaces
from ...spaces.masks import has_mask
from .time_step import (
    Description,
    Stepped,
    TimeStep,
    as_mapping,
    call,
    flag,
    number,
    read_observation,
    seed_globals,
    unpack,
)
from .wrappers import inner_action_bounds, layers, padded_steps, refuse_running_statistics

AGENT = "agent"


class GymSimulator:
    def __init__(self, env: gymnasium.Env[Any, Any], settings: EnvConfig, images: bool) -> None:
        for name in "observation_space", "action_space":
            if getattr(env, name, None) is None:
                raise InputError(f"env.id {settings.id} has no {name}.")
        limit = settings.max_episode_steps
        self._env = env = TimeLimit(env, limit) if limit else env
        self._spaces = spaces = convert_spaces(
            env.observation_space, env.action_space, settings.id, settings.action_bounds, images
        )
        parts = spaces.observation.spaces if isinstance(spaces.observation, Dict) else {}
        goals = [parts[key].size for key in ("achieved_goal", "desired_goal") if key in parts]
        has_goals = (
            len(goals) == 2 and goals[0] == goals[1] and env.has_wrapper_attr("compute_reward")
        )
        frame_rate = max(round(env.metadata.get("render_fps") or 30), 1)
        self._asks_for_masks = bool(spaces.choices) and env.has_wrapper_attr("action_masks")
        refuse_running_statistics(env)
        time_limited = any(isinstance(each, TimeLimit) for each in layers(env))
        self.description = Description(
            {AGENT: spaces},
            time_limited,
            has_goals,
            frame_rate,
            tuple(env.metadata.get("render_modes") or ()),
            padded_steps(env),
            inner_action_bounds(env),
        )

    def reset(self, seed: int) -> TimeStep:
        seed_globals(seed)
        obs, info = unpack(call(self._env.reset, "reset", seed=seed), "reset")
        time_step = TimeStep([AGENT])
        time_step.observe(AGENT, self._spaces, obs, info, "obs", self._mask(obs, info))
        return time_step

    def start_from(self, obs: np.ndarray, seed: int) -> np.ndarray:
        """Ask it to begin at a flat observation, and return the one that it gives."""
        seed_globals(seed)
        options = {"obs": writable(self._spaces.observation.unflatten(obs.copy()))}
        first, info = unpack(call(self._env.reset, "reset", seed=seed, options=options), "reset")
        return read_observation(self._spaces, first, info, "obs", self._mask(first, info))[0]

    def start_step(self, actions: Mapping[str, Any]) -> None:
        self._action = writable(actions[AGENT])

    def finish_step(self) -> TimeStep:
        obs, mask, reward, terminated, truncated, info = self.step(self._action)
        return TimeStep(
            acting=[] if terminated or truncated else [AGENT],
            obs={AGENT: obs},
            masks={AGENT: mask} if mask.size else {},
            rewards={AGENT: reward},
            terminateds={AGENT: terminated},
            truncateds={AGENT: truncated},
            infos={AGENT: info},
        )

    def step(self, action: Any) -> Stepped:
        obs, reward, terminated, truncated, info = unpack(
            call(self._env.step, "step", action), "step"
        )
        row, mask = read_observation(self._spaces, obs, info, "new_obs", self._mask(obs, info))
        reward = number(reward, "rewards")
        terminated, truncated = flag(terminated, "terminateds"), flag(truncated, "truncateds")
        return row, mask, reward, terminated, truncated, as_mapping(info)

    def judge_goals(self, cases: Sequence[tuple[Any, Any, Any]]) -> list[tuple[float, bool | None]]:
        reward = self._env.get_wrapper_attr("compute_reward")
        ends = None
        if self._env.has_wrapper_attr("compute_terminated"):
            ends = self._env.get_wrapper_attr("compute_terminated")
        return [
            (
                number(call(reward, "compute_reward", *case), "rewards"),
                bool(call(ends, "compute_terminated", *case)) if ends else None,
            )
            for case in cases
        ]

    def render(self) -> Any:
        return call(self._env.render, "render")

    def close(self) -> None:
        self._env.close()

    def _mask(self, obs: Any, info: Any) -> Any:
        if not self._asks_for_masks or any(has_mask(holder) for holder in (obs, info)):
            return None
        return call(self._env.get_wrapper_attr("action_masks"), "action_masks")
