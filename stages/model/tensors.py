"""Named tensors, and what a layer says about each of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..errors import InputError

T = TypeVar("T")
Shape = tuple[int, ...]
Tensors = dict[str, np.ndarray]
Initializer = Callable[[np.random.Generator, Shape], np.ndarray]


@dataclass(frozen=True)
class TensorSpec:
    shape: Shape
    initial: Initializer
    trained: bool = True
    """If false, it is a running statistic, which no optimiser changes."""


def uniform(fan_in: float) -> Initializer:
    """Within ±1/√fan_in, as torch's layers start."""
    return lambda rng, shape: rng.uniform(-1, 1, shape) / np.sqrt(fan_in)


def with_prefix(prefix: str, tensors: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, T]) -> dict[str, T]:
    """The tensors whose names begin with the prefix, by the rest of their names."""
    start = f"{prefix}."
    return {name.removeprefix(start): x for name, x in tensors.items() if name.startswith(start)}


def require_shapes(tensors: Tensors, shapes: Mapping[str, Shape]) -> None:
    """Refuse a file with other tensors than its model has. Ignoring one would change the policy."""
    found = {name: tensor.shape for name, tensor in tensors.items()}
    if odd := sorted({name for name, _ in found.items() ^ shapes.items()}):
        raise InputError(
            f"a checkpoint's tensors do not fit any model that this tqcflow knows: "
            f"{', '.join(odd[:5])}. Upgrade tqcflow."
        )
