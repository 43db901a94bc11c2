"""Networks in padded buffers, and the kernel calls that train their weights.

A layer is one matrix [inputs + 1, outputs] whose last row is the bias, and its input has a column
of ones to match. Padding is zero and gets a zero gradient, so it stays zero.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...model.layers import LayerNorm, Linear, ReLU
from ...model.network import Network
from ...model.tensors import Tensors
from . import kernels
from .matrices import LINE, multiply, multiply_rectified, padded, skips_zeros, transpose, zeros
from .program import Argument, Call, Task
from .vectors import LANES


class LayerBuffers:
    """One layer of every member of an ensemble: arrays of [member, inputs, outputs]."""

    def __init__(self, members: int, linear: Linear, before: object) -> None:
        """`before` is the model's layer in front of this one, or None."""
        self.inputs, self.outputs = inputs, outputs = linear.inputs, linear.outputs
        self.rectified_input = isinstance(before, ReLU)
        self.normalized_input = isinstance(before, LayerNorm)
        # The previous layer writes whole vectors, so its column of ones lies beyond them.
        self.bias_row = inputs if before is None else padded(inputs, LANES)
        self.depth = self.bias_row + 1
        shape = (members, padded(self.depth, LINE), outputs)
        self.weights, self.target, self.gradient, self.m, self.v = (zeros(*shape) for _ in range(5))
        self.transposed = zeros(members, padded(outputs, LINE), shape[1])


class Ensemble:
    """One network's weights, their averaged copy, and Adam's moments. An actor has one member."""

    def __init__(
        self, network: Network, state: Tensors, name: str, targets: str | None = None
    ) -> None:
        self._stacked, self.members = network.members is not None, network.members or 1
        self.layers = [
            LayerBuffers(self.members, layer, before)
            for before, layer in pairwise([None, *network.flattened()])
            if isinstance(layer, Linear)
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
                views[f"{prefix}.{self._name(i, 'weight')}"] = matrix[..., : layer.inputs, :].mT
                views[f"{prefix}.{self._name(i, 'bias')}"] = matrix[..., layer.bias_row, :]
        return views

    def _name(self, layer: int, tensor: str) -> str:
        return f"{layer}.{tensor}"


class Trainable:
    """Each layer's inputs and output gradients for some rows, which train its weights."""

    ensemble: Ensemble
    rows: int
    _inputs: list[np.ndarray]
    _gradients: list[np.ndarray]

    def descend(
        self, step: Argument, tau: np.ndarray | None, clip: float | None, threads: int
    ) -> list[list[Task]]:
        """After `backward`: phases of tasks that take bands of weights through gradient and Adam.

        Clipping needs the whole gradient's norm, so it parts those two with a phase of its own.
        """
        layers, members = self.ensemble.layers, self.ensemble.members
        squares = zeros(len(layers), members, max(layer.depth for layer in layers))
        factor, bands = zeros(1), []
        for i, (layer, x, dy) in enumerate(zip(layers, self._inputs, self._gradients, strict=True)):
            for member in range(members):
                for band in split(layer.depth, LINE, max(threads, layer.depth // 64)):
                    whole, rows = slice(band.start, padded(band.stop, LINE)), band.stop - band.start
                    weights, gradient = layer.weights[member, whole], layer.gradient[member, whole]
                    moments = layer.m[member, whole], layer.v[member, whole]
                    count = rows * weights.shape[1]
                    before = [*self._weight_gradient(layer, x[member], dy[member], gradient, band)]
                    after = [
                        kernels.adam(weights, gradient, *moments, count, step),
                        transpose(layer.transposed[member, :, whole], weights[:, : layer.outputs]),
                    ]
                    if tau is not None:
                        after.append(
                            kernels.blend(layer.target[member, whole], weights, count, tau)
                        )
                    if clip is not None:
                        place = squares[i, member, band]
                        before.append(kernels.row_squares(place, gradient, rows))
                        after.insert(0, kernels.scale(gradient, count, factor))
                    bands.append((count, before, after))
        bands.sort(key=lambda band: -band[0])  # the small tasks come last, and even out the threads
        if clip is None:
            return [[before + after for _, before, after in bands]]
        norm = kernels.clip_factor(factor, squares, squares.size, np.array([clip], np.float32))
        return [[before for _, before, _ in bands], [[norm]], [after for _, _, after in bands]]

    def _weight_gradient(
        self, layer: LayerBuffers, x: np.ndarray, dy: np.ndarray, out: np.ndarray, band: slice
    ) -> Iterator[Call]:
        """A band of xᵀ @ dy."""
        x, dy = x[: self.rows, band], dy[: self.rows, : layer.outputs]
        out = out[: x.shape[1], : layer.outputs]
        if not (layer.rectified_input and skips_zeros(layer.outputs)):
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
