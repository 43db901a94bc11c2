"""Where TQC for continuous and for discrete actions differ: how actor and critics are read."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ..policy.networks import masked_log_probs, mlp, pick_choice, squashed_gaussian

State = Mapping[str, Tensor]


class OwnActions(NamedTuple):
    """For each row, of the actor's own actions: sampled ones, or the exact expectation."""

    log_prob: Tensor
    value: Tensor
    """The mean of every online atom: the actor sees the critics untruncated."""
    freedom: Tensor | float
    """The share of the target entropy that the row is held to."""


class Continuous:
    def sample(self, head: Tensor, noise: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        return squashed_gaussian(head, noise[0])

    def atoms(self, state: State, name: str, obs: Tensor, actions: Tensor) -> Tensor:
        """[N, batch, M]"""
        return mlp(state, name, torch.cat([obs, actions], dim=1))

    def own(
        self, state: State, head: Tensor, obs: Tensor, noise: Tensor, masks: Tensor
    ) -> OwnActions:
        actions, log_prob = squashed_gaussian(head, noise[1])
        return OwnActions(log_prob, self.atoms(state, "critics", obs, actions).mean((0, 2)), 1.0)


class Categorical:
    def __init__(self, choices: int) -> None:
        self.choices = choices

    def sample(self, head: Tensor, noise: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = masked_log_probs(head, masks)
        actions = pick_choice(log_probs, noise[0])[:, None]
        return actions, log_probs.gather(1, actions)[:, 0]

    def atoms(self, state: State, name: str, obs: Tensor, actions: Tensor) -> Tensor:
        each = mlp(state, name, obs).unflatten(2, (self.choices, -1))
        return each.take_along_dim(actions.long()[None, :, :, None], dim=2)[:, :, 0]

    def own(
        self, state: State, head: Tensor, obs: Tensor, noise: Tensor, masks: Tensor
    ) -> OwnActions:
        log_probs = masked_log_probs(head, masks)
        with torch.no_grad():
            values = mlp(state, "critics", obs).unflatten(2, (self.choices, -1)).mean((0, 3))
        chances = log_probs.exp()
        # A row that allows fewer actions can have less entropy, and so is asked for less.
        freedom = masks.sum(1).log() / math.log(self.choices)
        return OwnActions((chances * log_probs).sum(1), (chances * values).sum(1), freedom)
