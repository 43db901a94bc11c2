"""Terms: additions to the actor's loss. Each is written once, in torch, for every backend."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ...model.heads import ActionHead
from ..columns import Column
from ..transitions import Transitions

if TYPE_CHECKING:
    from torch import Tensor


class ActorPass(NamedTuple):
    """What a term sees of one minibatch. Its gradient reaches the actor through `outputs`."""

    rows: Transitions["Tensor"]
    head: ActionHead
    outputs: "Tensor"
    """At `obs`: [batch, outputs]. The means, the log σ and the logits, as far as there are any."""
    later_outputs: "Tensor"
    """At `n_step_obs`."""
    alpha: "Tensor"
    """[temperatures]. With mixed actions, the discrete part's is the last."""
    discrete_values: "Tensor | None"
    """The critics' value of each discrete action: [batch, actions]."""


class Term(ABC):
    """Its constructor's arguments are its settings."""

    columns: ClassVar[tuple[Column, ...]] = ()
    """What it reads of `rows`, besides the usual columns."""
    share: float = 0.0
    """The share of the loss so far that it replaces."""

    @abstractmethod
    def loss(self, seen: ActorPass) -> tuple["Tensor", dict[str, "Tensor"]]:
        """A scalar to add, and scalar statistics by name. Each is a mean over the rows."""


def add_terms(
    loss: "Tensor", terms: Iterable[Term], seen: ActorPass
) -> tuple["Tensor", dict[str, "Tensor"]]:
    statistics = {}
    for term in terms:
        addition, own = term.loss(seen)
        loss = (1 - term.share) * loss + addition
        statistics |= own
    return loss, statistics
