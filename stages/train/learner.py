"""What the implementations of the TQC update share: settings, state and inputs.

Nothing here or in the updates imports pydantic or Gymnasium, so they run on a bare GPU machine.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ..batches.minibatches import runs
from ..batches.sample_batch import SampleBatch
from ..policy.weights import Tensors, initial_memory, initial_network, layers, memory

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8
STATISTICS = ("critic_loss", "actor_loss", "alpha", "entropy", "q")

# Stored observations […, flat] -> the networks' float32 inputs […, features].
Encode = Callable[[np.ndarray], np.ndarray]
Statistics = dict[str, float]
T = TypeVar("T")


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of one update. Network sizes are read from the tensors."""

    target_entropy: float
    choices: int = 0
    """The number of joint actions, or 0 if actions are continuous."""
    drop_per_critic: int = 2
    tau: float = 0.005
    actor_lr: float = 3e-4
    critic_lr: float = 3e-4
    alpha_lr: float = 3e-4
    grad_clip: float | None = None
    tf32: bool = False


class Transitions(NamedTuple, Generic[T]):
    """What the losses read, in float32. The target is `rewards` + `discounts` · V(`new_obs`)."""

    obs: T
    actions: T
    """In [−1, 1], or for discrete actions [batch, 1], the joint index."""
    rewards: T
    discounts: T
    new_obs: T
    weights: T
    """Of each row in the critics' loss."""
    masks: T
    new_masks: T


def read_transitions(batch: SampleBatch, encode: Encode, choices: int) -> Transitions[np.ndarray]:
    def column(name: str, *shape: int) -> np.ndarray:
        return np.asarray(batch[name] if name in batch else np.ones(shape), np.float32)

    return Transitions(
        encode(batch["obs"]),
        np.asarray(batch["actions"], np.float32),
        np.asarray(batch["rewards"], np.float32),
        np.asarray(batch["discounts"], np.float32),
        encode(batch["new_obs"]),
        column("weights", batch.count),
        column("masks", batch.count, choices),
        column("new_masks", batch.count, choices),
    )


class Histories(NamedTuple, Generic[T]):
    """What a memory reads: each sequence's burn-in and own observations, padded at the end."""

    inputs: T
    """[time, sequence, features]"""
    times: T
    sequences: T
    """Where each row's `obs` lies in `inputs`. Its `new_obs` is one step later."""


def read_histories(
    batch: SampleBatch, data: Transitions[np.ndarray], encode: Encode
) -> Histories[np.ndarray]:
    lengths, burn_ins = batch["seq_lens"], batch["state_in_length"]
    inputs = np.zeros(((burn_ins + lengths).max() + 1, len(lengths), data.obs.shape[1]), np.float32)
    inputs[: burn_ins.max()] = encode(batch["state_in_obs"][:, : burn_ins.max()]).swapaxes(0, 1)
    times, sequences = runs(burn_ins, lengths), np.repeat(np.arange(len(lengths)), lengths)
    inputs[times, sequences], inputs[times + 1, sequences] = data.obs, data.new_obs
    return Histories(inputs, times, sequences)


def draw_noise(rng: np.random.Generator, choices: int, *shape: int) -> np.ndarray:
    """For [updates, 2, batch, A]: the target's and then the actor's, or just a′'s uniform."""
    updates, _, batch, _ = shape
    if choices:
        return rng.random((updates, 1, batch, 1), np.float32)
    return rng.standard_normal(shape, np.float32)


class TQCLearner(Protocol):
    def learn_on_batch(self, batch: SampleBatch) -> Statistics:
        """Take one gradient step."""
        ...

    def row_losses(self) -> np.ndarray:
        """The critics' loss on each row of the last minibatch, before weighting."""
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
    choices: int = 0,
) -> Tensors:
    """All that a learner holds, by name: networks, targets, temperature, Adam, and a counter.

    Discrete critics output M quantiles for each action. Recurrent ones share one memory.
    """
    first, *_, last = (weight for weight, _ in layers(actor, "actor"))
    inputs = first.shape[1] + (0 if choices else last.shape[0] // 2)
    widths = [inputs, *critic_hidden, quantiles * (choices or 1)]
    online = initial_network("critics", widths, rng, (critics,))
    if remembered := memory(actor, "actor"):
        (gates, features), size = remembered[0].shape, remembered[1].shape[1]
        online |= initial_memory("critics", gates // size, size, features, rng)
    trained = {**actor, **online, "log_alpha": np.array([math.log(alpha)], np.float32)}
    return {
        **trained,
        **{name.replace("critics", "targets"): value.copy() for name, value in online.items()},
        **{f"adam.{m}.{name}": np.zeros_like(x) for m in "mv" for name, x in trained.items()},
        "updates": np.zeros(1, np.int64),
    }
