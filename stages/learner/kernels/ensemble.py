"""Networks in padded buffers, and the kernel calls that train their weights.

A layer is one matrix [inputs + 1, outputs] whose last row is the bias, and its input has a column
of ones to match. Padding is zero and gets a zero gradient, so it stays zero.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...model.layers import LayerNorm, Linear, ReLU
from ...model.network import Network
from ...model.tensors import Tensors
from . import kernels
from .folding import MOST_INPUTS, Fold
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
        self._stacked = network.members is not None
        self.members = network.members or 1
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
        first, second = self.layers[:2]
        foldable = second.normalized_input and first.depth <= MOST_INPUTS * first.outputs
        self.fold = Fold(first, second) if foldable else None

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


class _Band(NamedTuple):
    """The calls that find some weights' gradient, and those that then change them."""

    size: int
    gradient: list[Call]
    step: list[Call]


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
        factor = zeros(1)

        def band_of(i: int, member: int, band: slice) -> _Band:
            layer = layers[i]
            whole = slice(band.start, padded(band.stop, LINE))
            weights = layer.weights[member, whole]
            gradient = layer.gradient[member, whole]
            m = layer.m[member, whole]
            v = layer.v[member, whole]
            rows = band.stop - band.start
            count, measure = rows * weights.shape[1], []
            step_calls = [
                kernels.adam(weights, gradient, m, v, count, step),
                transpose(layer.transposed[member, :, whole], weights[:, : layer.outputs]),
            ]
            if tau is not None:
                step_calls.append(kernels.blend(layer.target[member, whole], weights, count, tau))
            if clip is not None:
                measure = [kernels.row_squares(squares[i, member, band], gradient, rows)]
                step_calls.insert(0, kernels.scale(gradient, count, factor))
            return _Band(count, [*self._weight_gradient(i, member, band), *measure], step_calls)

        bands, fold = [], self.ensemble.fold
        for member in range(members):
            for i, layer in [*enumerate(layers)][2 if fold else 0 :]:
                parts = split(layer.depth, LINE, max(threads, layer.depth // 64))
                bands += [band_of(i, member, part) for part in parts]
            if fold:  # its two layers need each other's weights and gradients
                first, second = (band_of(i, member, slice(0, layers[i].depth)) for i in (0, 1))
                step_calls = [*first.step, *second.step, *fold.refresh(member, tau is not None)]
                bands.append(_Band(second.size, first.gradient + second.gradient, step_calls))
        bands.sort(
            key=lambda band: -band.size
        )  # the small ones come last, and even out the threads
        if clip is None:
            return [[band.gradient + band.step for band in bands]]
        norm = kernels.clip_factor(factor, squares, squares.size, np.array([clip], np.float32))
        return [[band.gradient for band in bands], [[norm]], [band.step for band in bands]]

    def _weight_gradient(self, i: int, member: int, band: slice) -> Iterator[Call]:
        """A band of xᵀ @ dy."""
        layer = self.ensemble.layers[i]
        x = self._inputs[i][member, : self.rows, band]
        dy = self._gradients[i][member, : self.rows, : layer.outputs]
        out = layer.gradient[member, band, : layer.outputs]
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
