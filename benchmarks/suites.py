"""TargetGym's process plants and DeepMind Control's tasks, as Gymnasium simulators."""

import os
from typing import Any

import gymnasium
import numpy as np

PLANTS = ("cstr", "four_tank", "ph_neutralization", "distillation", "boiler_drum")


class Plant(gymnasium.Env):
    """As TargetGym scores its baselines: the episode's key goes to the reset and to every step."""

    def __init__(self, name: str) -> None:
        import jax
        from target_gym import registry

        spec = registry.get(name)
        env, parameters = spec.make_env(), spec.make_test_params()
        self._length, self._key_of = int(parameters.max_steps_in_episode), jax.random.PRNGKey
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, env.observation_space(parameters).shape
        )
        self.action_space = gymnasium.spaces.Box(-1, 1, env.action_space(parameters).shape)
        self._reset = jax.jit(lambda key: env.reset_env(key, parameters))
        self._step = jax.jit(
            lambda key, state, action: env.step_env(key, state, action, parameters)[:4]
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self._key, self._time = self._key_of(seed), 0
        obs, self._state = self._reset(self._key)
        return np.asarray(obs), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        obs, self._state, reward, terminated = self._step(self._key, self._state, action)
        self._time += 1
        return (
            np.asarray(obs),
            float(np.asarray(reward)),
            bool(np.asarray(terminated)),
            self._time >= self._length,
            {},
        )


def _pid(name: str) -> type:
    """The shipped controller, as a class whose instances begin an episode."""

    class PID:
        def __init__(self) -> None:
            from target_gym import registry

            pid = registry.get(name).make_pid()
            pid.reset()
            self._act = pid if callable(pid) else pid.step

        def __call__(self, obs: np.ndarray) -> np.ndarray:
            return np.float32(self._act(obs)).reshape(-1)

    return PID


globals().update({f"{name}_pid": _pid(name) for name in PLANTS})


class Control(gymnasium.Env):
    """From states, with each action held for two steps."""

    def __init__(self, name: str) -> None:
        os.environ["MUJOCO_GL"] = "disable"
        from dm_control import suite

        self._env = suite.load(*name.split("-"))
        size = sum(int(np.prod(part.shape)) for part in self._env.observation_spec().values())
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,))
        self.action_space = gymnasium.spaces.Box(-1, 1, self._env.action_spec().shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self._env.task.random.seed(seed)
        return _flat(self._env.reset()), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        first, second = self._env.step(action), self._env.step(action)
        return _flat(second), first.reward + second.reward, False, second.last(), {}


def _flat(time_step: Any) -> np.ndarray:
    return np.hstack([np.ravel(part) for part in time_step.observation.values()], dtype=np.float32)
