"""PettingZoo's parallel and turn-based environments as simulators. Agents' ids become text."""

from collections.abc import Mapping
from typing import Any

from ...config.model import EnvConfig
from ...errors import InputError, SimulatorOutputError
from ...policy.builtin_connectors import writable
from ...spaces.from_gymnasium import convert_spaces
from .time_step import Description, TimeStep, call, number, seed_globals, unpack
from .wrappers import refuse_running_statistics


class _PettingZoo:
    def __init__(self, env: Any, settings: EnvConfig, images: bool) -> None:
        self._env, self._limit, self._steps = env, settings.max_episode_steps, 0
        self._ids = {str(agent): agent for agent in getattr(env, "possible_agents", ())}
        if not self._ids:
            raise InputError(f"env.id {settings.id} must list its agents in possible_agents.")
        refuse_running_statistics(env)
        spaces = {
            name: convert_spaces(
                call(env.observation_space, "observation_space", agent),
                call(env.action_space, "action_space", agent),
                f"agent {name!r} of {settings.id}",
                settings.action_bounds,
                images,
            )
            for name, agent in self._ids.items()
        }
        self.description = Description(spaces, time_limited=bool(self._limit))

    def start_step(self, actions: Mapping[str, Any]) -> None:
        self._actions = {self._ids[name]: writable(action) for name, action in actions.items()}
        self._steps += 1

    def close(self) -> None:
        self._env.close()

    def _reset(self, seed: int) -> Any:
        seed_globals(seed)
        self._steps = 0
        result = call(self._env.reset, "reset", seed=seed)
        if not self._env.agents:
            raise SimulatorOutputError("there is no agent after the reset.")
        return result

    def _observe(self, time_step: TimeStep, agent: Any, obs: Any, info: Any) -> None:
        spaces = self.description.spaces.get(str(agent))
        if spaces is None:
            raise SimulatorOutputError(f"agent {agent!r} is not among possible_agents.")
        try:
            time_step.observe(str(agent), spaces, obs, info, "new_obs" if self._steps else "obs")
        except SimulatorOutputError as error:
            raise SimulatorOutputError(f"agent {agent!r}: {error}") from None

    def _reward(self, time_step: TimeStep, rewards: Mapping[Any, Any]) -> None:
        for agent, reward in rewards.items():
            time_step.rewards[str(agent)] = number(reward, f"rewards of agent {agent!r}")


class ParallelSimulator(_PettingZoo):
    def reset(self, seed: int) -> TimeStep:
        obs, infos = unpack(self._reset(seed), "reset")
        return self._time_step(obs, {}, {}, {}, infos)

    def finish_step(self) -> TimeStep:
        return self._time_step(*unpack(call(self._env.step, "step", self._actions), "step"))

    def _time_step(self, *results: Mapping[Any, Any]) -> TimeStep:
        if not all(isinstance(result, Mapping) for result in results):
            raise SimulatorOutputError("a parallel environment must return dicts, by agent.")
        obs, rewards, terminateds, truncateds, infos = results
        time_step = TimeStep()
        out_of_time = self._steps == self._limit
        present = [*self._env.agents, *(self._actions if self._steps else ())]
        self._reward(time_step, {agent: r for agent, r in rewards.items() if agent in present})
        for agent in dict.fromkeys(present):
            if agent in obs:
                self._observe(time_step, agent, obs[agent], infos.get(agent))
            truncated = truncateds.get(agent, False) or out_of_time
            done = time_step.end(str(agent), terminateds.get(agent, False), truncated)
            if not done and agent in self._env.agents:
                time_step.acting.append(str(agent))
        return time_step


class TurnSimulator(_PettingZoo):
    """A step is one agent's turn. An agent observes only when its turn comes, or when it ends."""

    def reset(self, seed: int) -> TimeStep:
        self._reset(seed)
        return self._next_turn(TimeStep())

    def finish_step(self) -> TimeStep:
        env, time_step = self._env, TimeStep()
        call(env.step, "step", *self._actions.values())
        self._reward(time_step, env.rewards)
        if self._steps != self._limit:
            return self._next_turn(time_step)
        for agent in env.agents:
            self._look(time_step, agent)
            time_step.end(str(agent), env.terminations[agent], True)
        return time_step

    def _next_turn(self, time_step: TimeStep) -> TimeStep:
        """Step through the agents that have ended, up to one that can act."""
        env = self._env
        while env.agents:
            agent = env.agent_selection
            if str(agent) in time_step.terminateds:
                raise SimulatorOutputError(f"agent {agent!r} has ended, but is never removed.")
            self._look(time_step, agent)
            if not time_step.end(str(agent), env.terminations[agent], env.truncations[agent]):
                time_step.acting.append(str(agent))
                break
            call(env.step, "step", None)
        return time_step

    def _look(self, time_step: TimeStep, agent: Any) -> None:
        obs = call(self._env.observe, "observe", agent)
        self._observe(time_step, agent, obs, self._env.infos.get(agent))
