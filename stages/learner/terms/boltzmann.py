"""A cross-entropy from softmax(Q / α), where the actor's usual loss too is lowest.

That loss's gradient at a logit has the action's probability as a factor. This one's does not.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...model.heads.categorical import masked_log_probs
from . import ActorPass, Term

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Boltzmann(Term):
    weight: float

    def loss(self, seen: ActorPass) -> tuple["Tensor", dict[str, "Tensor"]]:
        assert seen.discrete_values is not None
        masks = seen.rows.action_mask
        alpha = seen.alpha[-1]
        log_probs = masked_log_probs(seen.outputs[:, -seen.head.mask_size :], masks)
        wanted = (seen.discrete_values / alpha).masked_fill(masks == 0, -math.inf).softmax(1)
        return -self.weight * alpha * (wanted * log_probs).sum(1).mean(), {}
