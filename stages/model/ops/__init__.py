"""The few operations that layers are written in. numpy, torch and ONNX each supply them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

OPSET = 17  # of ONNX


class Ops(Protocol):
    """Values also take `+`, `-` and `*`. Those for flat values work on the last axis."""

    def constant(self, array: np.ndarray) -> Any:
        """A stored tensor, as a value."""

    def linear(self, x: Any, weight: Any, bias: Any) -> Any:
        """x · weightᵀ + bias. An ensemble's tensors have one more axis in front."""

    def columns(self, x: Any, start: int, stop: int) -> Any: ...
    def gather(self, x: Any, indices: Any) -> Any: ...
    def concat(self, parts: Sequence[Any]) -> Any: ...
    def clip(self, x: Any, low: Any, high: Any) -> Any: ...
    def float32(self, x: Any) -> Any: ...

    def one_hot(self, x: Any, offsets: Any, width: int) -> Any:
        """float32 zeros, with a one at each x + offset."""

    def layer_norm(self, x: Any, epsilon: float) -> Any:
        """(x − mean) / √(variance + epsilon)"""

    def reshape(self, x: Any, shape: Sequence[int]) -> Any:
        """To [batch, *shape]."""

    def transpose(self, x: Any, axes: Sequence[int]) -> Any: ...

    def conv(self, x: Any, weight: Any, bias: Any, stride: int, padding: int) -> Any:
        """On [batch, channel, height, width], padded with zeros."""

    def user_encoder(self, layer: Any, tensors: Mapping[str, Any], rows: Any) -> Any:
        """Run a `UserEncoder`, which is not written in these operations."""

    def relu(self, x: Any) -> Any: ...
    def elu(self, x: Any) -> Any: ...
    def sigmoid(self, x: Any) -> Any: ...
    def tanh(self, x: Any) -> Any: ...
