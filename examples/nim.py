"""A turn-based game. Players take 1 to 3 stones in turn, and whoever takes the last one wins."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Nim(AECEnv):
    def __init__(self, stones: int = 11) -> None:
        super().__init__()
        self.possible_agents, self.most = ["first", "second"], stones

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(self.most + 1)

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(3, start=1)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        # Never a multiple of four, so that the first player can always win.
        self.stones = np.random.default_rng(seed).choice([n for n in range(self.most + 1) if n % 4])
        self.agents, self.agent_selection = self.possible_agents[:], "first"
        self.settle(winner=None)

    def observe(self, agent: str) -> int:
        return self.stones

    def step(self, action: int | None) -> None:
        player = self.agent_selection
        if self.terminations[player]:
            self._was_dead_step(action)
            return
        self.stones -= action
        self.agent_selection = "second" if player == "first" else "first"
        self.settle(winner=None if self.stones else player)

    def settle(self, winner: str | None) -> None:
        self.rewards = {a: 0 if not winner else 1 if a == winner else -1 for a in self.agents}
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, bool(winner))
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {a: {"action_mask": np.arange(1, 4) <= self.stones} for a in self.agents}
