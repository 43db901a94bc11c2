"""Layers. Each states its tensors and its forward pass, and all else follows from those."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .ops import Ops
from .plain import Part
from .tensors import TensorSpec, uniform

LAYER_NORM_EPSILON = 1e-5


class Layer(Part):
    def tensors(self) -> dict[str, TensorSpec]:
        """By their names within the network."""
        return {}

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        """[…, batch, inputs] -> […, batch, outputs]"""
        raise NotImplementedError

    def flattened(self) -> tuple["Layer", ...]:
        """Itself, and then the layers inside it."""
        return (self,)

    def __str__(self) -> str:
        return type(self).__name__


@dataclass(frozen=True)
class Linear(Layer):
    name: str
    inputs: int
    outputs: int

    def tensors(self) -> dict[str, TensorSpec]:
        initial = uniform(self.inputs)
        return {
            f"{self.name}.weight": TensorSpec((self.outputs, self.inputs), initial),
            f"{self.name}.bias": TensorSpec((self.outputs,), initial),
        }

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        return ops.linear(x, tensors[f"{self.name}.weight"], tensors[f"{self.name}.bias"])


@dataclass(frozen=True)
class ReLU(Layer):
    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        return ops.relu(x)


@dataclass(frozen=True)
class ELU(Layer):
    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        return ops.elu(x)


@dataclass(frozen=True)
class Tanh(Layer):
    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        return ops.tanh(x)


@dataclass(frozen=True)
class LayerNorm(Layer):
    """It has no gain or bias, because the linear layer that follows it has both."""

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        return ops.layer_norm(x, LAYER_NORM_EPSILON)


@dataclass(frozen=True)
class Branches(Layer):
    """Gives its input to each stack of layers, and puts their outputs side by side."""

    branches: tuple[tuple[Layer, ...], ...]

    def tensors(self) -> dict[str, TensorSpec]:
        layers = (layer for branch in self.branches for layer in branch)
        return {name: each for layer in layers for name, each in layer.tensors().items()}

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        outputs = []
        for branch in self.branches:
            y = x
            for layer in branch:
                y = layer.forward(ops, tensors, y)
            outputs.append(y)
        return ops.concat(outputs)

    def flattened(self) -> tuple[Layer, ...]:
        layers = (layer for branch in self.branches for layer in branch)
        return (self, *(inner for layer in layers for inner in layer.flattened()))


@dataclass(frozen=True)
class Residual(Layer):
    """Adds the output of its layers to their input."""

    layers: tuple[Layer, ...]

    def tensors(self) -> dict[str, TensorSpec]:
        return {name: each for layer in self.layers for name, each in layer.tensors().items()}

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        y = x
        for layer in self.layers:
            y = layer.forward(ops, tensors, y)
        return x + y

    def flattened(self) -> tuple[Layer, ...]:
        return (self, *(inner for layer in self.layers for inner in layer.flattened()))
