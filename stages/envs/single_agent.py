"""A Gymnasium environment as a simulator with one agent."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from ..config.model import EnvConfig
from ..errors import InputError
from ..gym_spaces import convert_spaces
from ..policy.builtin_connectors import writable
from ..spaces import Dict
from .feedback import Description, Feedback, call, number, seed_globals, unpack

AGENT = "agent"


class GymSimulator:
    def __init__(self, env: gymnasium.Env[Any, Any], settings: EnvConfig) -> None:
        for name in "observation_space", "action_space":
            if getattr(env, name, None) is None:
                raise InputError(f"env.id {settings.id} has no {name}.")
        limit = settings.max_episode_steps
        self._env = env = TimeLimit(env, limit) if limit else env
        self._spaces = spaces = convert_spaces(
            env.observation_space, env.action_space, settings.id, settings.action_bounds
        )
        parts = spaces.observation.spaces if isinstance(spaces.observation, Dict) else {}
        goals = [parts[key].size for key in ("achieved_goal", "desired_goal") if key in parts]
        has_goals = (
            len(goals) == 2 and goals[0] == goals[1] and env.has_wrapper_attr("compute_reward")
        )
        frame_rate = max(round(env.metadata.get("render_fps") or 30), 1)
        self.description = Description({AGENT: spaces}, _has_time_limit(env), has_goals, frame_rate)

    def reset(self, seed: int) -> Feedback:
        seed_globals(seed)
        obs, info = unpack(call(self._env.reset, "reset", seed=seed), "reset")
        feedback = Feedback([AGENT])
        feedback.observe(AGENT, self._spaces, obs, info, "obs")
        return feedback

    def start_step(self, actions: Mapping[str, Any]) -> None:
        self._action = writable(actions[AGENT])

    def finish_step(self) -> Feedback:
        obs, reward, *flags, info = unpack(call(self._env.step, "step", self._action), "step")
        feedback = Feedback()
        feedback.observe(AGENT, self._spaces, obs, info, "new_obs")
        feedback.rewards[AGENT] = number(reward, "rewards")
        if not feedback.end(AGENT, *flags):
            feedback.acting.append(AGENT)
        return feedback

    def judge_goals(self, cases: Sequence[tuple[Any, Any, Any]]) -> list[tuple[float, bool | None]]:
        reward, ends = self._env.get_wrapper_attr("compute_reward"), None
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


def _has_time_limit(env: Any) -> bool:
    return isinstance(env, TimeLimit) or (
        isinstance(env, gymnasium.Wrapper) and _has_time_limit(env.env)
    )
