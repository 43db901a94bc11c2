"""A stack of layers, with a memory in front if it is recurrent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any

import numpy as np

from .layers import Layer, LayerNorm, Linear, ReLU, Residual
from .memory import Memory
from .ops import Ops
from .plain import Part
from .tensors import Tensors, TensorSpec

_WIDENING = 2  # inside a residual block


@dataclass(frozen=True)
class Network(Part):
    layers: tuple[Layer, ...]
    memory: Memory | None = None
    """The first layer reads the features, and then this memory's output."""
    members: int | None = None
    """In an ensemble, the layers' tensors have this axis in front. Members share one memory."""

    @property
    def state_size(self) -> int:
        return self.memory.state_size if self.memory else 0

    @property
    def weight_count(self) -> int:
        return sum(math.prod(each.shape) for each in self.tensors().values())

    def flattened(self) -> list[Layer]:
        """Every layer in order, also those inside others."""
        return [inner for layer in self.layers for inner in layer.flattened()]

    def tensors(self) -> dict[str, TensorSpec]:
        """In the order in which their initial values are drawn, which a seed's results rest on."""
        stacked = {name: each for layer in self.layers for name, each in layer.tensors().items()}
        shared = self.memory.tensors() if self.memory else {}
        if self.members is None:
            return shared | stacked
        return {n: replace(x, shape=(self.members, *x.shape)) for n, x in stacked.items()} | shared

    def initial(self, rng: np.random.Generator) -> Tensors:
        specs = self.tensors().items()
        return {name: each.initial(rng, each.shape).astype(np.float32) for name, each in specs}

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        """[batch, inputs] -> [batch, outputs], or [member, batch, outputs] for an ensemble."""
        for layer in self.layers:
            x = layer.forward(ops, tensors, x)
        return x

    def recall(
        self, ops: Ops, tensors: Mapping[str, Any], features: Any, state: Any
    ) -> tuple[Any, Any]:
        """Take one step of an episode. Returns the input of `forward`, and the next state."""
        if self.memory is None:
            return features, state
        state = self.memory.step(ops, tensors, features, state)
        return ops.concat([features, ops.columns(state, 0, self.memory.size)]), state


def perceptron(
    widths: Sequence[int], activation: type[Layer] = ReLU, blocks: int = 0
) -> tuple[Layer, ...]:
    """Linear layers from the first width to the last, with an activation between each two.

    Residual blocks take the place of the last activation, as in SimBa (arXiv 2410.09754).
    """
    names, layers = map(str, count()), []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [Linear(next(names), inputs, outputs), activation()]
    if blocks:
        layers.pop()
        width, inner = widths[-2], _WIDENING * widths[-2]
        for _ in range(blocks):
            up, down = Linear(next(names), width, inner), Linear(next(names), inner, width)
            layers.append(Residual((LayerNorm(), up, activation(), down)))
        layers.append(LayerNorm())
    return (*layers, Linear(next(names), widths[-2], widths[-1]))
