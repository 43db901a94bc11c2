"""The names, shapes and first values of a network's tensors.

Layer `i` of network `name` is `name.i.weight` [outputs, inputs] and `name.i.bias` [outputs]. An
ensemble has one more axis in front. A recurrent network also has the four tensors of torch's GRU or
LSTM under `name.memory`, and its first layer reads the features and then that memory's output.
"""

from collections.abc import Mapping, Sequence
from itertools import count, pairwise, takewhile
from typing import TypeVar

import numpy as np

Tensors = dict[str, np.ndarray]
LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0

_MEMORY = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")

T = TypeVar("T")


def layers(tensors: Mapping[str, T], name: str) -> list[tuple[T, T]]:
    """A network's (weight, bias) pairs, from input to output."""
    numbers = takewhile(lambda i: f"{name}.{i}.weight" in tensors, count())
    return [(tensors[f"{name}.{i}.weight"], tensors[f"{name}.{i}.bias"]) for i in numbers]


def memory(tensors: Mapping[str, T], name: str) -> list[T]:
    """A network's recurrent tensors in torch's order, or none."""
    return [tensors[key] for part in _MEMORY if (key := f"{name}.memory.{part}") in tensors]


def initial_memory(
    name: str, gates: int, size: int, inputs: int, rng: np.random.Generator
) -> Tensors:
    """`gates` is 3 for a GRU and 4 for an LSTM."""
    shapes = (gates * size, inputs), (gates * size, size), (gates * size,), (gates * size,)
    return {
        f"{name}.memory.{part}": (rng.uniform(-1, 1, shape) / np.sqrt(size)).astype(np.float32)
        for part, shape in zip(_MEMORY, shapes, strict=True)
    }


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
    rng: np.random.Generator, widths: Sequence[int], recurrent: str | None = None, size: int = 0
) -> Tensors:
    """The actor before any training. `widths` run from the features to the outputs."""
    features, *rest = widths
    if not recurrent:
        return initial_network("actor", widths, rng)
    remembered = initial_memory("actor", 3 if recurrent == "gru" else 4, size, features, rng)
    return remembered | initial_network("actor", [features + size, *rest], rng)
