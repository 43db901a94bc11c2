"""The few operations that layers are written in. numpy, torch and ONNX each supply them."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np


class Ops(Protocol):
    """Values also take `+`, `-` and `*`. Every operation works on the last axis."""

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

    def relu(self, x: Any) -> Any: ...
    def elu(self, x: Any) -> Any: ...
    def sigmoid(self, x: Any) -> Any: ...
    def tanh(self, x: Any) -> Any: ...
