"""A shortcut through the first residual block, for networks with few inputs.

With X the inputs, g each row's 1/σ and C the matrix that centres a row, the block's first product
is LayerNorm(X·W₀)·W₁ = g·X·F, where F = W₀·C·W₁ has only a row for each input. So that product, and
the two of its gradient, shrink from the block's width to the number of inputs. With dH the gradient
at its output, and G = (g·X)ᵀ·dH:

    dW₁ = (W₀·C)ᵀ·G        dW₀ = Xᵀ·R + G·W₁ᵀ·C        dX = R·W₀ᵀ + g·dH·Fᵀ

R is the rest of the stream's gradient: what bypasses the block, and what comes through g.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .matrices import LINE, multiply, padded, transpose, zeros
from .program import Call, Floats, Program, kernel
from .vectors import LANES, advance, lane_sum, load, splat, store

MOST_INPUTS = 0.4
"""As a share of the width. With more, making F costs what it saves."""


@kernel
def centre_rows(
    out: Floats,
    out_pitch: int,
    matrix: Floats,
    pitch: int,
    adds: int,
    valid: Floats,
    rows: int,
    width: int,
) -> None:
    """out = matrix·C, or with `adds` out += that. `valid` is 1 in each real column."""
    for row in range(rows):
        x = advance(matrix, row * pitch)
        y = advance(out, row * out_pitch)
        total = splat(0.0)
        for i in range(0, width, LANES):
            total += load(x, i) * load(valid, i)
        mean = splat(lane_sum(total) / width)
        for i in range(0, width, LANES):
            before = load(y, i) if adds else splat(0.0)
            store(y, i, before + (load(x, i) - mean) * load(valid, i))


@kernel
def scale_rows(
    out: Floats,
    out_pitch: int,
    matrix: Floats,
    pitch: int,
    gains: Floats,
    adds: int,
    rows: int,
    width: int,
) -> None:
    """out = g·matrix, or with `adds` out += that."""
    for row in range(rows):
        for i in range(width):
            before = out[row * out_pitch + i] if adds else 0.0
            out[row * out_pitch + i] = before + gains[row] * matrix[row * pitch + i]


@kernel
def rest_gradient(
    out: Floats,
    bypass: Floats,
    pitch: int,
    normalized: Floats,
    normalized_pitch: int,
    hidden: Floats,
    at_hidden: Floats,
    hidden_pitch: int,
    bias: Floats,
    gains: Floats,
    rows: int,
    width: int,
    hidden_width: int,
) -> None:
    """R = bypass − g·N·mean(dN·N), with N the layer norm's output. That sum is dH·(H − bias)."""
    for row in range(rows):
        along = splat(0.0)
        for i in range(0, hidden_width, LANES):
            at = row * hidden_pitch + i
            along += load(at_hidden, at) * (load(hidden, at) - load(bias, i))
        slope = splat(gains[row] * lane_sum(along) / width)
        for i in range(0, width, LANES):
            through = slope * load(normalized, row * normalized_pitch + i)
            store(out, row * pitch + i, load(bypass, row * pitch + i) - through)


class Fold:
    """F of each member, and of its target. One more row and column carry W₁'s bias through."""

    def __init__(self, first: Any, second: Any) -> None:
        """They are the `LayerBuffers` of W₀ and W₁."""
        self._first = first
        self._second = second
        self.depth = first.depth + 1
        members = len(first.weights)
        height = padded(self.depth, LINE)
        self._centred = zeros(2, members, height, second.depth)
        self._centred[..., first.depth, second.bias_row] = 1
        self._product = zeros(2, members, height, second.outputs)
        self._g = zeros(members, height, second.outputs)
        self._scratch = zeros(members, height, first.outputs)
        self.transposed = zeros(members, padded(second.outputs, LINE), height)
        self._valid = zeros(first.outputs)
        self._valid[: first.outputs] = 1
        Program([[[*self.refresh(member, True)] for member in range(members)]]).run(1, 1)

    def weights(self, member: int, target: bool) -> np.ndarray:
        return self._product[int(target), member, : self.depth, : self._second.outputs]

    def refresh(self, member: int, with_target: bool) -> Iterator[Call]:
        """After the weights have changed."""
        first, second = self._first, self._second
        for target in (False, True) if with_target else (False,):
            w0, w1 = ((x.target if target else x.weights)[member] for x in (first, second))
            centred = self._centred[int(target), member, : self.depth, : second.depth]
            yield centre_rows(centred, w0, 0, self._valid, first.depth, first.outputs)
            yield multiply(
                self.weights(member, target), centred, w1[: second.depth, : second.outputs]
            )
        yield transpose(self.transposed[member], self.weights(member, False))

    def weight_gradients(
        self, member: int, scaled: np.ndarray, at_hidden: np.ndarray
    ) -> Iterator[Call]:
        """Given g·X and dH of all the rows. W₀'s gradient already holds Xᵀ·R."""
        first, second = self._first, self._second
        g = self._g[member, : self.depth, : second.outputs]
        yield multiply(g, scaled[:, : self.depth].T, at_hidden[:, : second.outputs])
        centred = self._centred[0, member, : self.depth, : second.depth]
        yield multiply(second.gradient[member, : second.depth, : second.outputs], centred.T, g)
        back = self._scratch[member, : self.depth, : first.outputs]
        yield multiply(back, g, second.transposed[member, : second.outputs, : first.outputs])
        yield centre_rows(first.gradient[member], back, 1, self._valid, first.depth, first.outputs)
