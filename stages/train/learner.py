"""What every backend's learner shares: its settings, its state and its statistics.

Neither this nor the updates import pydantic or Gymnasium, so they run on a bare GPU machine.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..model.convolutions import Pixels, shift_at_random
from ..model.preprocessor import ObsPreprocessor
from ..model.spec import ModelSpec
from ..model.tensors import Tensors, with_prefix
from ..model.value_scale import ValueScale
from .transitions import Transitions, read_transitions

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8
STATISTICS = ("critic_loss", "actor_loss", "alpha", "entropy", "q", "imitation_error")

Statistics = dict[str, float]


class Rates(NamedTuple):
    """Adam's learning rates."""

    actor: float = 3e-4
    critics: float = 3e-4
    temperature: float = 3e-4


@dataclass(frozen=True)
class Hyperparameters:
    target_entropy: float | tuple[float, ...]
    """One for each temperature."""
    drop_per_critic: int = 2
    huber_threshold: float = 1.0
    actor_delay: int = 1
    lowest_critic: bool = False
    """Whether the actor follows the lowest critic's value, rather than the mean of all."""
    boltzmann_weight: float = 0.0
    tau: float = 0.005
    rates: Rates = Rates()  # noqa: RUF009 (a tuple)
    grad_clip: float | None = None
    tf32: bool = False
    imitation: float = 0.0
    """The share of the actor's loss that is the imitation error."""

    def actor_is_due(self, updates: int) -> bool:
        """Whether the update after this many others also changes the actor and the temperature."""
        return updates % self.actor_delay == 0

    def actor_steps(self, updates: int) -> int:
        """How many of this many updates have changed them."""
        return -(-updates // self.actor_delay)

    def statistics(self, table: Sequence[Sequence[float]], done: int) -> list["Statistics"]:
        """Name the rows that follow `done` updates. Without the actor there is only a loss."""
        names = STATISTICS if self.imitation else STATISTICS[:-1]
        return [
            dict(zip(names, row if self.actor_is_due(number) else row[:1], strict=False))
            for number, row in enumerate(table, done)
        ]


@dataclass(frozen=True)
class LearnerSetup:
    """All that a learner starts from."""

    spec: ModelSpec
    tensors: Tensors
    """The actor's, and those of `initial_state`."""
    settings: Hyperparameters
    preprocessor: ObsPreprocessor

    def read(self, batch: SampleBatch, rng: np.random.Generator) -> Transitions[np.ndarray]:
        """Images are shifted at random, `obs` and `n_step_obs` each in its own way."""
        rows = read_transitions(batch)
        if not (images := self.spec.encoder_layers(Pixels)):
            return rows
        now, later = (shift_at_random(x, images, rng) for x in (rows.obs, rows.n_step_obs))
        return rows._replace(obs=now, n_step_obs=later)


class TQCLearner(Protocol):
    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        """Make one update."""
        ...

    def row_losses(self) -> np.ndarray:
        """The critics' loss on each row of the last minibatch, before weighting."""
        ...

    def tensors(self) -> Tensors:
        """A copy of the whole training state, with the names that it was given under."""
        ...


def initial_state(spec: ModelSpec, alpha: float, rng: np.random.Generator) -> Tensors:
    """The critics, their targets, the temperature, Adam's moments, and the count of updates."""
    critics = spec.critics.initial(rng)
    state = with_prefix("critics", critics)
    state |= with_prefix("targets", {name: tensor.copy() for name, tensor in critics.items()})
    for name, shape in spec.trained_shapes().items():
        state |= {f"adam.{moment}.{name}": np.zeros(shape, np.float32) for moment in "mv"}
    if spec.normalize_returns:
        state["value_scale"] = np.array(ValueScale(limit=1.0))  # each round fits it anew
    log_alpha = np.full(spec.head.temperatures, math.log(alpha), np.float32)
    return state | {"log_alpha": log_alpha, "updates": np.zeros(1, np.int64)}
