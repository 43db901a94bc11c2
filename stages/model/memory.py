"""Recurrent cells, with the tensors and arithmetic of torch's GRU and LSTM."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from .ops import Ops
from .plain import Part
from .tensors import TensorSpec, uniform

_NAMES = tuple(f"memory.{name}" for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))


@dataclass(frozen=True)
class Memory(Part):
    inputs: int
    size: int
    """The width of its output, which is the first part of its state."""
    gates: ClassVar[int]
    state_parts: ClassVar[int]

    @property
    def state_size(self) -> int:
        return self.state_parts * self.size

    def tensors(self) -> dict[str, TensorSpec]:
        rows = self.gates * self.size
        shapes = (rows, self.inputs), (rows, self.size), (rows,), (rows,)
        return {n: TensorSpec(s, uniform(self.size)) for n, s in zip(_NAMES, shapes, strict=True)}

    def step(self, ops: Ops, tensors: Mapping[str, Any], x: Any, state: Any) -> Any:
        """The next state: [batch, inputs], [batch, state_size] -> [batch, state_size]."""
        raise NotImplementedError

    def unroll(self, tensors: Mapping[str, Any], sequences: Any) -> Any:
        """Every `step` from a blank state, in one call to torch: [time, batch, …] -> outputs."""
        import torch

        weights = [tensors[name] for name in _NAMES]
        blank = sequences.new_zeros(1, sequences.shape[1], self.size)
        # With biases, one layer, no dropout, training or not, one direction, and time first.
        options = (True, 1, 0.0, torch.is_grad_enabled(), False, False)
        if isinstance(self, GRU):
            return torch.gru(sequences, blank, weights, *options)[0]
        return torch.lstm(sequences, (blank, blank), weights, *options)[0]

    def _project(self, ops: Ops, tensors: Mapping[str, Any], x: Any, state: Any) -> tuple[Any, Any]:
        """What the input and the last output each add to the gates."""
        weight_ih, weight_hh, bias_ih, bias_hh = (tensors[name] for name in _NAMES)
        output = self._part(ops, state, 0)
        return ops.linear(x, weight_ih, bias_ih), ops.linear(output, weight_hh, bias_hh)

    def _part(self, ops: Ops, x: Any, number: int) -> Any:
        return ops.columns(x, number * self.size, (number + 1) * self.size)


@dataclass(frozen=True)
class GRU(Memory):
    gates, state_parts = 3, 1

    def step(self, ops: Ops, tensors: Mapping[str, Any], x: Any, state: Any) -> Any:
        from_input, from_state = self._project(ops, tensors, x, state)
        gates = ops.sigmoid(from_input + from_state)
        reset, keep = self._part(ops, gates, 0), self._part(ops, gates, 1)
        new = ops.tanh(self._part(ops, from_input, 2) + reset * self._part(ops, from_state, 2))
        return new + keep * (state - new)


@dataclass(frozen=True)
class LSTM(Memory):
    """Its state is the output and then the cell."""

    gates, state_parts = 4, 2

    def step(self, ops: Ops, tensors: Mapping[str, Any], x: Any, state: Any) -> Any:
        from_input, from_state = self._project(ops, tensors, x, state)
        total = from_input + from_state
        gates = ops.sigmoid(total)
        write, keep, read = (self._part(ops, gates, number) for number in (0, 1, 3))
        cell = keep * self._part(ops, state, 1) + write * ops.tanh(self._part(ops, total, 2))
        return ops.concat([read * ops.tanh(cell), cell])
