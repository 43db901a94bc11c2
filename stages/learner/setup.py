"""What every backend's learner shares: its settings, its state and its statistics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..model.convolutions import Pixels, shift_at_random
from ..model.preprocessor import ObsPreprocessor
from ..model.spec import ModelSpec
from ..model.tensors import Tensors, under, with_prefix
from ..model.value_scale import ValueScale
from .columns import COLUMNS, Column
from .terms import Term
from .terms.cloning import Cloning
from .transitions import Transitions, read_transitions

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8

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
    tau: float = 0.005
    rates: Rates = Rates()  # noqa: RUF009 (a tuple)
    grad_clip: float | None = None
    tf32: bool = False
    terms: tuple[Term, ...] = ()

    def actor_is_due(self, updates: int) -> bool:
        """Whether the update after this many others also changes the actor and the temperature."""
        return updates % self.actor_delay == 0

    def unplanned(self) -> tuple[Any, ...]:
        """What a CUDA graph is captured with. `TrainingState.load` can change the rest."""
        terms = [
            type(x) if isinstance(x, Cloning) else (type(x), repr(vars(x))) for x in self.terms
        ]
        return self.huber_threshold, self.actor_delay, self.tau, self.grad_clip, self.tf32, terms

    def steps_of(self, optimizer: str, updates: Any) -> Any:
        """How many steps an optimiser has taken in this many updates."""
        return updates if optimizer == "critics" else -(-updates // self.actor_delay)


def learner_columns(terms: Iterable[Term]) -> list[Column]:
    return [*COLUMNS, *(column for term in terms for column in term.columns)]


@dataclass(frozen=True)
class LearnerSetup:
    """All that a learner starts from."""

    spec: ModelSpec
    tensors: Tensors
    """The actor's, and those of `initial_state`."""
    settings: Hyperparameters
    preprocessor: ObsPreprocessor

    @property
    def columns(self) -> list[Column]:
        return learner_columns(self.settings.terms)

    def read(self, batch: SampleBatch, rng: np.random.Generator) -> Transitions[np.ndarray]:
        """Images are shifted at random, `obs` and `n_step_obs` each in its own way."""
        rows = read_transitions(batch, self.columns)
        if images := self.spec.encoder_layers(Pixels):
            for name in "obs", "n_step_obs":
                setattr(rows, name, shift_at_random(getattr(rows, name), images, rng))
        return rows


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


def initial_state(
    spec: ModelSpec, policy: Tensors, alpha: float, rng: np.random.Generator
) -> Tensors:
    """The tensors of a learner file, given the policy's weights. Adam's moments are zero."""
    state = {name: np.zeros(shape, np.float32) for name, shape in spec.learner_shapes().items()}
    for each in spec.networks:
        weights = under(each.name, policy) if each.acts else each.network.initial(rng)
        state |= {} if each.acts else with_prefix(each.name, weights)
        if each.average:
            state |= with_prefix(each.average, {name: x.copy() for name, x in weights.items()})
    if spec.normalize_returns:
        state["value_scale"] = np.array(ValueScale(limit=1.0))  # each round fits it anew
    state["log_alpha"][:] = math.log(alpha)
    return state | {"updates": np.zeros(1, np.int64)}
