"""The names, shapes and first values of a network's tensors.

Layer `i` of network `name` is `name.i.weight` [outputs, inputs] and `name.i.bias` [outputs]. An
ensemble has one more axis in front. Checkpoints and both learners use this layout.
"""

from collections.abc import Mapping, Sequence
from itertools import count, pairwise, takewhile
from typing import TypeVar

import numpy as np

from ..seeds import generator

Tensors = dict[str, np.ndarray]
LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0

T = TypeVar("T")


def layers(tensors: Mapping[str, T], name: str) -> list[tuple[T, T]]:
    """A network's (weight, bias) pairs, from input to output."""
    numbers = takewhile(lambda i: f"{name}.{i}.weight" in tensors, count())
    return [(tensors[f"{name}.{i}.weight"], tensors[f"{name}.{i}.bias"]) for i in numbers]


def initial_network(
    name: str, widths: Sequence[int], rng: np.random.Generator, ensemble: tuple[int, ...] = ()
) -> Tensors:
    """Uniform within ±1/√inputs, as torch.nn.Linear starts."""
    tensors = {}
    for i, (inputs, outputs) in enumerate(pairwise(widths)):
        for part, shape in ("weight", (outputs, inputs)), ("bias", (outputs,)):
            values = rng.uniform(-1, 1, ensemble + shape) / np.sqrt(inputs)
            tensors[f"{name}.{i}.{part}"] = values.astype(np.float32)
    return tensors


def initial_actor(
    seed: int, policy_id: str, features: int, hidden: Sequence[int], actions: int
) -> Tensors:
    """The actor before any training. It outputs each action's mean, then each one's log σ."""
    rng = generator(seed, "actor", policy_id)
    return initial_network("actor", [features, *hidden, 2 * actions], rng)
