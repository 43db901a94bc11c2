"""Multi-agent simulators whose every answer is known beforehand."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Shifts(ParallelEnv):
    """Each agent works from one step to another, observes the time, and earns its own wage."""

    def __init__(self, shifts=None, odd_one=None, resting=None):
        self.shifts = shifts or {"a": [0, 2, "terminated"], "b": [0, 5, "truncated"]}
        self.possible_agents, self.odd_one, self.resting = list(self.shifts), odd_one, resting

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == self.odd_one else spaces.Box(-1, 1, (1,))

    def results(self):
        present = [a for a, (start, end, _) in self.shifts.items() if start <= self.t <= end]
        self.agents = [
            a for a in present if self.t < self.shifts[a][1] or self.shifts[a][2] == "back"
        ]
        infos = {a: {"training_enabled": a != self.resting} for a in present}
        return {a: np.float32([self.t]) for a in present}, infos

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.results()

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(a).contains(x) for a, x in actions.items())
        self.t += 1
        obs, infos = self.results()
        wages = {a: 10.0 ** self.possible_agents.index(a) for a in actions}
        flags = [
            {a: self.shifts[a][1:] == [self.t, kind] for a in obs}
            for kind in ("terminated", "truncated")
        ]
        return obs, wages, *flags, infos


class Turns(AECEnv):
    """Agents 0 and 1 take five turns in all. Turn n pays 10ⁿ to each, whoever took it."""

    possible_agents = (0, 1)

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([self.t])

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, [0, 1]
        self.settle(0)

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.t += 1
        self.settle(10 ** (self.t - 1))

    def settle(self, reward):
        self.agent_selection = self.t % 2
        self.rewards, self._cumulative_rewards = ({0: reward, 1: reward} for _ in "ab")
        self.terminations = dict.fromkeys(self.agents, self.t == 5)
        self.truncations, self.infos = dict.fromkeys(self.agents, False), {0: {}, 1: {}}
