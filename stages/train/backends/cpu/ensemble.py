"""Multilayer perceptrons in padded buffers, and the kernel calls that run and train them.

A layer is one matrix [inputs + 1, outputs] whose last row is the bias, and its input has a column
of ones to match. Padding is zero and gets a zero gradient, so it stays zero.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ....model.layers import Linear
from ....model.network import Network
from ....model.tensors import Tensors
from . import kernels
from .matrices import (
    LINE,
    multiply,
    multiply_rectified,
    padded,
    pitch,
    skips_zeros,
    transpose,
    whole_strips,
    zeros,
)
from .program import Argument, Call, Task
from .tiles import TILE_ROWS
from .vectors import LANES

_ALL = slice(None)


class Layer:
    """One layer of every member of an ensemble: arrays of [member, inputs, outputs]."""

    def __init__(self, members: int, inputs: int, outputs: int, first: bool) -> None:
        self.inputs, self.outputs, self.first = inputs, outputs, first
        # The previous layer writes whole vectors, so its column of ones lies beyond them.
        self.bias_row = inputs if first else padded(inputs, LANES)
        self.depth = self.bias_row + 1
        shape = (members, padded(self.depth, LINE), outputs)
        self.weights, self.target, self.gradient, self.m, self.v = (zeros(*shape) for _ in range(5))
        self.transposed = zeros(members, padded(outputs, LINE), shape[1])


class Ensemble:
    """The weights, targets and Adam moments of the actor (one member) or the critics."""

    def __init__(
        self, network: Network, state: Tensors, name: str, targets: str | None = None
    ) -> None:
        self._stacked, self.members = network.members is not None, network.members or 1
        self.layers = [
            Layer(self.members, each.inputs, each.outputs, first=each is network.layers[0])
            for each in network.layers
            if isinstance(each, Linear)
        ]
        self._prefixes = {"weights": name, "m": f"adam.m.{name}", "v": f"adam.v.{name}"}
        if targets:
            self._prefixes["target"] = targets
        for key, view in self.views().items():
            view[...] = state[key]
        for layer in self.layers:
            weights = layer.weights[:, :, : layer.outputs]
            layer.transposed[:, : layer.outputs, : weights.shape[1]] = weights.mT

    def views(self) -> Tensors:
        """Our buffers under the names, and in the layout, of the model's tensors."""
        views = {}
        for i, layer in enumerate(self.layers):
            for attribute, prefix in self._prefixes.items():
                matrix = getattr(layer, attribute)[..., : layer.outputs]
                matrix = matrix if self._stacked else matrix[0]
                views[f"{prefix}.{i}.weight"] = matrix[..., : layer.inputs, :].mT
                views[f"{prefix}.{i}.bias"] = matrix[..., layer.bias_row, :]
        return views


class Activations:
    """What a minibatch leaves in an ensemble: each layer's input, and its output's gradient."""

    def __init__(self, ensemble: Ensemble, rows: int) -> None:
        self.ensemble, self.rows = ensemble, rows
        members, height = ensemble.members, padded(rows, LINE)
        first, *others = ensemble.layers
        self.input = zeros(height, first.depth)
        self.input[:, first.bias_row] = 1
        self._inputs = [np.broadcast_to(self.input, (members, *self.input.shape))]
        for layer in others:
            self._inputs.append(zeros(members, height, layer.depth))
            self._inputs[-1][..., layer.bias_row] = 1
        self.output = zeros(members, height, ensemble.layers[-1].outputs)
        self._outputs = [*self._inputs[1:], self.output]
        self._gradients = [zeros(*output.shape) for output in self._outputs]
        self.last_hidden, self.output_gradient = self._inputs[-1], self._gradients[-1]
        self._majority_mask = zeros(members, ensemble.layers[-1].inputs)
        self._has_majority_mask = len(others) > 1 and whole_strips(others[-2].inputs)

    def forward(
        self, member: int, rows: slice, target: bool = False, layers: slice = _ALL
    ) -> Iterator[Call]:
        """From `input` to `output`."""
        stack = [*zip(self.ensemble.layers, self._inputs, self._outputs, strict=True)]
        for layer, x, y in stack[layers]:
            weights = layer.target if target else layer.weights
            operands = (
                y[member, rows, : layer.outputs],
                x[member, rows, : layer.depth],
                weights[member, : layer.depth, : layer.outputs],
            )
            relu = y is not self.output
            if layer.first:
                yield multiply(*operands, relu=relu)
            else:
                yield from multiply_rectified(*operands, bias_row=layer.bias_row, relu=relu)

    def backward(self, member: int, rows: slice, top: int | None = None) -> Iterator[Call]:
        """From `output_gradient`, or from below the layer `top`, to the first layer's output."""
        for i in reversed(range(len(self.ensemble.layers))[1:top]):
            *operands, gate = self._step_back(i, member, rows)
            if self.ensemble.layers[i] is self.ensemble.layers[-1]:
                yield multiply(*operands, gate=gate)
            else:
                yield from multiply_rectified(*operands, gate=gate)

    def note_majority_mask(self) -> list[Task]:
        """After `forward`: tasks that find which units of `last_hidden` are mostly active."""
        hidden, width = self.last_hidden, self.ensemble.layers[-1].inputs
        return [
            [
                kernels.majority(
                    self._majority_mask[member], hidden[member], pitch(hidden), self.rows, width
                )
            ]
            for member in range(self.ensemble.members if self._has_majority_mask else 0)
        ]

    def backward_alike(self, member: int, rows: slice, slopes: np.ndarray) -> Iterator[Call]:
        """`backward`, from a gradient at `last_hidden` that is the same in every row.

        Rows then differ only in which units are active, and a critic's rows mostly agree on that.
        So the usual row goes through the next product once, and each row adds its few differences.
        """
        hidden, out = self.last_hidden[member, rows], self._gradients[-2][member, rows]
        common, width = zeros(TILE_ROWS, hidden.shape[1]), self.ensemble.layers[-1].inputs
        majority_mask = self._majority_mask[member]
        yield kernels.mask_delta(
            out, common, hidden, pitch(out), slopes, majority_mask, len(out), width
        )
        if self._has_majority_mask:
            below, above, weights, gate = self._step_back(-2, member, rows)
            start = zeros(TILE_ROWS, below.shape[1])[:1, : below.shape[1]]
            yield multiply(start, common[:1, :width], weights)
            yield from multiply_rectified(below, above, weights, start=start, gate=gate)
        yield from self.backward(member, rows, top=-2 if self._has_majority_mask else -1)

    def _step_back(self, i: int, member: int, rows: slice) -> tuple[np.ndarray, ...]:
        """The gradients below and above a layer, its transposed weights, and its input."""
        layer = self.ensemble.layers[i]
        return (
            self._gradients[i - 1][member, rows, : layer.inputs],
            self._gradients[i][member, rows, : layer.outputs],
            layer.transposed[member, : layer.outputs, : layer.inputs],
            self._inputs[i][member, rows],
        )

    def input_gradient(self, out: np.ndarray, member: int, rows: slice, columns: slice) -> Call:
        """After `backward`: the gradient at some columns of `input`."""
        layer = self.ensemble.layers[0]
        return multiply(
            out[rows, : columns.stop - columns.start],
            self._gradients[0][member, rows, : layer.outputs],
            layer.transposed[member, : layer.outputs, columns],
        )

    def descend(self, step: Argument, tau: np.ndarray | None, threads: int) -> list[Task]:
        """After `backward`: tasks that each take a band of weights through gradient and Adam."""
        bands = []
        for layer, x, dy in zip(self.ensemble.layers, self._inputs, self._gradients, strict=True):
            for member in range(self.ensemble.members):
                for band in split(layer.depth, LINE, max(threads, layer.depth // 64)):
                    whole = slice(band.start, padded(band.stop, LINE))
                    weights, gradient = layer.weights[member, whole], layer.gradient[member, whole]
                    moments = layer.m[member, whole], layer.v[member, whole]
                    count = (band.stop - band.start) * weights.shape[1]
                    task = [
                        *self._weight_gradient(layer, x[member], dy[member], gradient, band),
                        kernels.adam(weights, gradient, *moments, count, step),
                        transpose(layer.transposed[member, :, whole], weights[:, : layer.outputs]),
                    ]
                    if tau is not None:
                        task.append(kernels.blend(layer.target[member, whole], weights, count, tau))
                    bands.append((count, task))
        # The small tasks come last, where they even out the threads.
        return [task for _, task in sorted(bands, key=lambda band: -band[0])]

    def _weight_gradient(
        self, layer: Layer, x: np.ndarray, dy: np.ndarray, out: np.ndarray, band: slice
    ) -> Iterator[Call]:
        """A band of xᵀ @ dy."""
        x, dy = x[: self.rows, band], dy[: self.rows, : layer.outputs]
        out = out[: x.shape[1], : layer.outputs]
        if layer.first or not skips_zeros(layer.outputs):
            yield multiply(out, x.T, dy)
            return
        turned = zeros(padded(len(out), LINE), self.rows)
        yield transpose(turned, x)
        yield from multiply_rectified(out, turned[: len(out), : self.rows], dy)


def split(size: int, unit: int, parts: int) -> list[slice]:
    """range(size) in at most `parts` nearly equal slices, each starting on a multiple of `unit`."""
    units = -(-size // unit)
    edges = sorted({min(size, units * part // parts * unit) for part in range(parts + 1)})
    return [slice(start, stop) for start, stop in pairwise(edges)]
