"""The kernel calls that run a plain multilayer perceptron forward and back."""

from collections.abc import Iterator

import numpy as np

from . import kernels
from .ensemble import Activations, Ensemble
from .matrices import multiply, multiply_rectified, pitch, whole_strips, zeros
from .program import Call, Task
from .tiles import TILE_ROWS


class PerceptronActivations(Activations):
    def __init__(self, ensemble: Ensemble, rows: int) -> None:
        super().__init__(ensemble, rows)
        layers, self.last_hidden = ensemble.layers, self._inputs[-1]
        self._majority_mask = zeros(ensemble.members, layers[-1].inputs)
        self._has_majority_mask = len(layers) > 2 and whole_strips(layers[-2].inputs)

    def forward(
        self, member: int, rows: slice, target: bool = False, top: int | None = None
    ) -> Iterator[Call]:
        """With `top`, it stops below that layer."""
        stack = [*zip(self.ensemble.layers, self._inputs, self._outputs, strict=True)]
        for layer, x, y in stack[:top]:
            operands = self._product(layer, member, target, x[member, rows], y[member, rows])
            relu = y is not self.output
            if layer.rectified_input:
                yield from multiply_rectified(*operands, bias_row=layer.bias_row, relu=relu)
            else:
                yield multiply(*operands, relu=relu)

    def backward(self, member: int, rows: slice, top: int | None = None) -> Iterator[Call]:
        """With `top`, it starts below that layer."""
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
            [kernels.majority(mask, hidden[member], pitch(hidden), self.rows, width)]
            for member, mask in enumerate(self._majority_mask)
            if self._has_majority_mask
        ]

    def backward_alike(self, member: int, rows: slice, slopes: np.ndarray) -> Iterator[Call]:
        """`backward`, from a gradient at `last_hidden` that is the same in every row.

        Rows then differ only in which units are active, and a critic's rows mostly agree on that.
        So the majority's row goes through the next product once, and each row adds its differences.
        """
        hidden, out = self.last_hidden[member, rows], self._gradients[-2][member, rows]
        common, width = zeros(TILE_ROWS, hidden.shape[1]), self.ensemble.layers[-1].inputs
        mask = self._majority_mask[member]
        yield kernels.mask_delta(out, common, hidden, pitch(out), slopes, mask, len(out), width)
        if self._has_majority_mask:
            below, above, weights, gate = self._step_back(-2, member, rows)
            start = zeros(TILE_ROWS, below.shape[1])[:1, : below.shape[1]]
            yield multiply(start, common[:1, :width], weights)
            yield from multiply_rectified(below, above, weights, start=start, gate=gate)
        yield from self.backward(member, rows, top=-2 if self._has_majority_mask else -1)
