"""Networks of residual blocks: their kernels, and the calls that run them forward and back."""

import math
from collections.abc import Iterator

import numpy as np

from ....model.layers import LAYER_NORM_EPSILON
from .ensemble import Activations, Ensemble
from .matrices import multiply, multiply_rectified, pitch, zeros
from .program import Call, Floats, kernel
from .vectors import LANES, advance, lane_sum, load, splat, store


@kernel
def add_and_normalize(
    out: Floats,
    out_pitch: int,
    gains: Floats,
    stream: Floats,
    addend: Floats,
    pitch: int,
    adds: int,
    valid: Floats,
    rows: int,
    width: int,
) -> None:
    """stream += addend, if `adds`; then out = LayerNorm(stream). `gains` gets each row's 1/σ.

    `valid` is 1 in each real column, and 0 in the padding.
    """
    for row in range(rows):
        x, total, squares = advance(stream, row * pitch), splat(0.0), splat(0.0)
        for i in range(0, width, LANES):
            if adds:
                store(x, i, load(x, i) + load(addend, row * pitch + i))
            total += load(x, i)
        mean = splat(lane_sum(total) / width)
        for i in range(0, width, LANES):
            centred = (load(x, i) - mean) * load(valid, i)
            squares += centred * centred
        gains[row] = 1 / math.sqrt(lane_sum(squares) / width + LAYER_NORM_EPSILON)
        gain = splat(gains[row])
        for i in range(0, width, LANES):
            store(out, row * out_pitch + i, (load(x, i) - mean) * load(valid, i) * gain)


@kernel
def normalize_gradient(
    out: Floats,
    above: Floats,
    bypass: Floats,
    pitch: int,
    adds: int,
    normalized: Floats,
    normalized_pitch: int,
    gains: Floats,
    valid: Floats,
    rows: int,
    width: int,
) -> None:
    """With g the gradient above and y the output: (g − mean(g) − y·mean(g·y))/σ, plus `bypass`."""
    for row in range(rows):
        g, y = advance(above, row * pitch), advance(normalized, row * normalized_pitch)
        total, along = splat(0.0), splat(0.0)
        for i in range(0, width, LANES):
            total += load(g, i) * load(valid, i)
            along += load(g, i) * load(y, i)
        mean, slope = splat(lane_sum(total) / width), splat(lane_sum(along) / width)
        for i in range(0, width, LANES):
            below = (load(g, i) - mean - load(y, i) * slope) * load(valid, i) * splat(gains[row])
            if adds:
                below += load(bypass, row * pitch + i)
            store(out, row * pitch + i, below)


class ResidualActivations(Activations):
    """Layer 0 begins the stream, each pair after it is a block, and the last layer is the head.

    So the odd layers read a layer norm of the stream, and the even ones write to the stream.
    """

    def __init__(self, ensemble: Ensemble, rows: int) -> None:
        super().__init__(ensemble, rows)
        members, height, self._width = ensemble.members, len(self.input), ensemble.layers[0].outputs
        self._stream, self._scratch = zeros(2, members, height, self._width)
        self._gains = zeros(len(ensemble.layers), members, height)
        self._valid = zeros(self._width)
        self._valid[: self._width] = 1
        # Only the stream's gradients are as wide as the stream's own buffer.
        for i in range(0, len(ensemble.layers), 2):
            self._gradients[i] = zeros(members, height, self._width)

    def forward(self, member: int, rows: slice, target: bool = False) -> Iterator[Call]:
        stream, scratch = self._stream[member, rows], self._scratch[member, rows]
        for i, layer in enumerate(self.ensemble.layers):
            x = self._inputs[i][member, rows]
            if i % 2:
                yield add_and_normalize(
                    *(x, pitch(x), self._gains[i, member, rows], stream, scratch, pitch(stream)),
                    *(int(i > 1), self._valid, len(x), self._width),
                )
            y = self._outputs[i][member, rows] if i % 2 else scratch if i else stream
            operands = self._product(layer, member, target, x, y)
            if layer.rectified_input:
                yield from multiply_rectified(*operands, bias_row=layer.bias_row)
            else:
                yield multiply(*operands, relu=i % 2 == 1 and layer is not self.ensemble.layers[-1])

    def backward(self, member: int, rows: slice) -> Iterator[Call]:
        last, scratch = len(self.ensemble.layers) - 1, self._scratch[member, rows]
        for i in range(last, 0, -1):
            below, above, weights, x = self._step_back(i, member, rows)
            if i % 2 == 0:
                yield multiply(below, above, weights, gate=x)
                continue
            at_norm = scratch[:, : self._width]
            if i == last:
                yield multiply(at_norm, above, weights)
            else:
                yield from multiply_rectified(at_norm, above, weights)
            bypass: np.ndarray = below if i == last else self._gradients[i + 1][member, rows]
            yield normalize_gradient(
                *(below, scratch, bypass, pitch(scratch), int(i < last), x, pitch(x)),
                *(self._gains[i, member, rows], self._valid, len(x), self._width),
            )
