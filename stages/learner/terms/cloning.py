"""Behaviour cloning, which moves the actor towards the replay's actions (arXiv 2106.06860)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import ActorPass, Term

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Cloning(Term):
    share: float = 1.0  # pyright: ignore[reportIncompatibleVariableOverride]

    def loss(self, seen: ActorPass) -> tuple["Tensor", dict[str, "Tensor"]]:
        rows = seen.rows
        error = seen.head.cloning_error(seen.outputs, rows.policy_actions, rows.action_mask).mean()
        return self.share * error, {"imitation_error": error}
