"""What the two implementations of the TQC update share: settings, state and inputs.

Nothing here or in the updates imports pydantic or Gymnasium, so they run on a bare GPU machine.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..policy.weights import Tensors, initial_network, layers

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8

# Stored observations [rows, flat] -> the networks' float32 inputs [rows, features].
Encode = Callable[[np.ndarray], np.ndarray]
Statistics = dict[str, float]


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of one update. Network sizes are read from the tensors."""

    target_entropy: float
    drop_per_critic: int = 2
    tau: float = 0.005
    actor_lr: float = 3e-4
    critic_lr: float = 3e-4
    alpha_lr: float = 3e-4
    grad_clip: float | None = None


class Transitions(NamedTuple):
    """What the losses read. The target is `rewards` + `discounts` · V(`new_obs`)."""

    obs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    new_obs: np.ndarray

    @classmethod
    def read(cls, batch: SampleBatch, encode: Encode) -> "Transitions":
        plain = (
            np.asarray(batch[name], np.float32) for name in ("actions", "rewards", "discounts")
        )
        actions, rewards, discounts = plain
        return cls(encode(batch["obs"]), actions, rewards, discounts, encode(batch["new_obs"]))


class TQCLearner(Protocol):
    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        """Take one gradient step."""
        ...

    def tensors(self) -> Tensors:
        """A copy of the whole training state, in the layout of `initial_state`."""
        ...


def initial_state(
    actor: Tensors,
    critic_hidden: Sequence[int],
    critics: int,
    quantiles: int,
    alpha: float,
    rng: np.random.Generator,
) -> Tensors:
    """All that a learner holds, by name: networks, targets, temperature, Adam, and a counter."""
    first, *_, last = (weight for weight, _ in layers(actor, "actor"))
    widths = [first.shape[1] + last.shape[0] // 2, *critic_hidden, quantiles]
    online = initial_network("critics", widths, rng, (critics,))
    trained = {**actor, **online, "log_alpha": np.array([math.log(alpha)], np.float32)}
    return {
        **trained,
        **{name.replace("critics", "targets"): value.copy() for name, value in online.items()},
        **{f"adam.{m}.{name}": np.zeros_like(x) for m in "mv" for name, x in trained.items()},
        "updates": np.zeros(1, np.int64),
    }
