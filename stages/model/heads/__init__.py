"""Action heads. A head owns all that depends on the kind of action, from acting to export."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy import ndarray

from ..plain import Part

if TYPE_CHECKING:
    from torch import Tensor

    from ..ops.onnx_ops import OnnxOps, Value

Mode = Literal["random", "sample", "best"]
Critics = Callable[[Any], Any]
"""An ensemble's forward pass: [batch, inputs] -> [N, batch, outputs]."""
Valuation = Callable[["Tensor"], "Tensor"]
"""What the actor takes an action to be worth, given its atoms: [N, …, M] -> […]."""


class Decisions(NamedTuple):
    """For each row: the policy's action before the connectors, and its log π."""

    actions: ndarray
    log_probs: ndarray


class ActorEstimates(NamedTuple):
    """For each row, of the actor's present actions: sampled ones, or the exact expectation."""

    log_prob: "Tensor"
    """With several temperatures, it has a column for each."""
    value: "Tensor"
    entropy_share: "Tensor | float"
    """The share of the target entropy that the row is held to."""
    discrete_values: "Tensor | None" = None
    """The value of each discrete action, if there are any: [batch, actions]."""


class ActionHead(Part, ABC):
    temperatures: ClassVar[int] = 1

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The width of the actor's last layer."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The values in a row of the column `policy_actions`."""

    @property
    @abstractmethod
    def mask_size(self) -> int:
        """The flags in a row of the column `action_mask`, or 0 if there is no such column."""

    @property
    def continuous_size(self) -> int:
        """The continuous actions. They come first, in `policy_actions` and in the outputs."""
        return (self.outputs - self.mask_size) // 2

    @property
    @abstractmethod
    def noise_size(self) -> int:
        """The random numbers that one decision takes."""

    @abstractmethod
    def critic_size(self, features: int, quantiles: int) -> tuple[int, int]:
        """A critic's inputs and outputs."""

    @abstractmethod
    def target_entropy(self, per_dimension: float, fraction: float) -> float | tuple[float, ...]:
        """What `train.target_entropy: auto` stands for, for each temperature."""

    # Acting and measuring, in numpy.

    @abstractmethod
    def draw(self, mode: Mode, rng: np.random.Generator, rows: int = 1) -> ndarray:
        """The noise for some decisions: [rows, noise_size]."""

    def draws(self, mode: Mode, rng: np.random.Generator) -> Iterator[ndarray]:
        """What `draw` would give row after row. Drawing many at once is faster."""
        while True:
            yield from self.draw(mode, rng, 64)

    @abstractmethod
    def decide(self, mode: Mode, outputs: ndarray, noise: ndarray, masks: ndarray) -> Decisions:
        """From the actor's outputs, which a random decision ignores."""

    def choose(self, mode: Mode, outputs: ndarray, noise: ndarray, mask: ndarray) -> ndarray:
        """`decide` for one row, and only its action."""
        return self.decide(mode, outputs[None], noise[None], mask[None]).actions[0]

    @abstractmethod
    def stored_action(self, row: ndarray) -> Any:
        """A flat action of the simulator's, or rows of them, as the column `actions` holds it."""

    @abstractmethod
    def values(self, critics: Critics, inputs: ndarray, actions: ndarray) -> ndarray:
        """The mean of all the atoms of each row's action, in float64."""

    # Training, in torch.

    @abstractmethod
    def training_noise(self, rng: np.random.Generator, updates: int, batch: int) -> ndarray:
        """[updates, draws, batch, noise_size]. `sample` takes the first draw."""

    @abstractmethod
    def sample(
        self, outputs: "Tensor", noise: "Tensor", masks: "Tensor"
    ) -> tuple["Tensor", "Tensor"]:
        """The next actions for the critics' target, as `policy_actions`, and their log π."""

    @abstractmethod
    def atoms(self, critics: Critics, inputs: "Tensor", actions: "Tensor") -> "Tensor":
        """Of each row's action: [N, batch, M]."""

    @abstractmethod
    def estimate(
        self,
        critics: Critics,
        value: Valuation,
        inputs: "Tensor",
        outputs: "Tensor",
        noise: "Tensor",
        masks: "Tensor",
    ) -> ActorEstimates:
        """What the losses of the actor and the temperature are made of."""

    @abstractmethod
    def cloning_error(self, outputs: "Tensor", actions: "Tensor", masks: "Tensor") -> "Tensor":
        """How far the actor is from each row's `policy_actions`: [batch]."""

    # Export.

    @abstractmethod
    def export(self, ops: "OnnxOps", outputs: "Value", mask: "Value | None") -> "Value":
        """The best action. `mask` has the flags of each part of the action, end to end."""
