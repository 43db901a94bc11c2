"""The kernel calls that run a network forward and back.

A network is plain layers, and then any residual blocks. The last plain layer begins the stream that
the blocks add to, and each layer norm reads.
"""

from collections.abc import Iterator

import numpy as np

from .ensemble import Ensemble, Trainable
from .folding import rest_gradient, scale_rows
from .matrices import LINE, multiply, multiply_rectified, padded, zeros
from .norm_kernels import add_and_normalize, normalize_gradient
from .program import Call


class Activations(Trainable):
    """What a minibatch leaves in an ensemble: each layer's input, and its output's gradient."""

    def __init__(self, ensemble: Ensemble, rows: int) -> None:
        self.ensemble, self.rows = ensemble, rows
        members = ensemble.members
        height = padded(rows, LINE)
        first, *others = self._layers = ensemble.layers
        self.input = zeros(height, first.depth)
        self.input[:, first.bias_row] = 1
        self._inputs = [np.broadcast_to(self.input, (members, *self.input.shape))]
        for layer in others:
            self._inputs.append(zeros(members, height, layer.depth))
            self._inputs[-1][..., layer.bias_row] = 1
        self.output = zeros(members, height, self._layers[-1].outputs)

        self._norms = [i for i, layer in enumerate(self._layers) if layer.normalized_input]
        self._width = self._layers[-1].inputs
        self._stream, self._scratch = zeros(2, members, height, self._width)
        self._gains = zeros(len(self._layers), members, height)
        self._valid = zeros(self._width)
        self._valid[: self._width] = 1

        self._outputs = [*self._inputs[1:], self.output]
        for i in self._norms:
            self._outputs[i - 1] = self._stream if i == self._norms[0] else self._scratch
        self._gradients = [zeros(*output.shape) for output in self._outputs]
        self.output_gradient = self._gradients[-1]
        self._fold = ensemble.fold
        self._scaled, self._at_scaled = zeros(
            2, members, height, self._fold.depth if self._fold else 1
        )
        self._scaled[..., first.depth if self._fold else 0] = 1

    def forward(self, member: int, rows: slice, target: bool = False) -> Iterator[Call]:
        """From `input` to `output`."""
        stream = self._stream[member, rows]
        addend = self._scratch[member, rows]
        for i, layer in enumerate(self._layers):
            x = self._inputs[i][member, rows]
            y = self._outputs[i][member, rows]
            if layer.normalized_input:
                gains = self._gains[i, member, rows]
                adds = int(i > self._norms[0])
                yield add_and_normalize(
                    x, gains, stream, addend, adds, self._valid, len(x), self._width
                )
            weights = (layer.target if target else layer.weights)[member]
            y, x = y[:, : layer.outputs], x[:, : layer.depth]
            weights = weights[: layer.depth, : layer.outputs]
            relu = self._is_rectified(i)
            if self._fold and i == 1:
                scaled = self._scaled[member, rows, : self._fold.depth]
                gains = self._gains[1, member, rows]
                yield scale_rows(scaled, self.input[rows], gains, 0, len(x), self._fold.depth - 1)
                yield multiply(y, scaled, self._fold.weights(member, target), relu=True)
            elif layer.rectified_input:
                yield from multiply_rectified(y, x, weights, bias_row=layer.bias_row, relu=relu)
            else:
                yield multiply(y, x, weights, relu=relu)

    def backward(self, member: int, rows: slice) -> Iterator[Call]:
        """From `output_gradient` to the gradient at the first layer's output."""
        for i in range(len(self._layers) - 1, 0, -1):
            layer = self._layers[i]
            x = self._inputs[i][member, rows]
            below = self._gradients[i - 1][member, rows]
            above = self._gradients[i][member, rows, : layer.outputs]
            if self._fold and i == 1:
                bypass = self._gradients[2][member, rows]
                hidden = self._inputs[2][member, rows]
                bias = layer.weights[member, layer.bias_row]
                gains = self._gains[1, member, rows]
                yield rest_gradient(
                    below, bypass, x, hidden, above, bias, gains, len(x), self._width, layer.outputs
                )
                break
            weights = layer.transposed[member, : layer.outputs, : layer.inputs]
            at_input = self._scratch[member, rows] if layer.normalized_input else below
            gate = x if layer.rectified_input else None
            if self._is_rectified(i):  # then much of `above` is zero
                yield from multiply_rectified(
                    at_input[:, : layer.inputs], above, weights, gate=gate
                )
            else:
                yield multiply(at_input[:, : layer.inputs], above, weights, gate=gate)
            if layer.normalized_input:
                adds = int(i < self._norms[-1])
                gains = self._gains[i, member, rows]
                bypass = self._gradients[i + 1][member, rows] if adds else below
                yield normalize_gradient(
                    below, at_input, bypass, adds, x, gains, self._valid, len(x), self._width
                )

    def input_gradient(
        self, out: np.ndarray, member: int, rows: slice, columns: slice
    ) -> Iterator[Call]:
        """After `backward`: the gradient at some columns of `input`."""
        first, second = self._layers[:2]
        out = out[rows, : columns.stop - columns.start]
        at_first = self._gradients[0][member, rows, : first.outputs]
        yield multiply(out, at_first, first.transposed[member, : first.outputs, columns])
        if self._fold:
            at_scaled = self._at_scaled[member, rows, : out.shape[1]]
            at_hidden = self._gradients[1][member, rows, : second.outputs]
            yield multiply(
                at_scaled, at_hidden, self._fold.transposed[member, : second.outputs, columns]
            )
            yield scale_rows(out, at_scaled, self._gains[1, member, rows], 1, *out.shape)

    def _weight_gradient(self, i: int, member: int, band: slice) -> Iterator[Call]:
        if not (self._fold and i == 1):
            yield from super()._weight_gradient(i, member, band)
        if self._fold and i == 0:
            scaled = self._scaled[member, : self.rows]
            at_hidden = self._gradients[1][member, : self.rows]
            yield from self._fold.weight_gradients(member, scaled, at_hidden)

    def _is_rectified(self, i: int) -> bool:
        """Whether ReLU follows this layer."""
        return i + 1 < len(self._layers) and self._layers[i + 1].rectified_input
