"""Padded float32 matrices, and the kernel calls that multiply and transpose them."""

import math
from collections.abc import Iterator

import numpy as np

from .program import Call
from .sparse import STRIP, multiply_sparse
from .tiles import GATED, PLAIN, RELU, multiply_dense, transpose_blocks

LINE = 16  # floats in a cache line


def padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def zeros(*shape: int) -> np.ndarray:
    """An aligned array whose last axis is padded to an odd number of cache lines.

    With an even number, the lines of one column would crowd into a few of the cache's sets.
    """
    shape = (*shape[:-1], padded(shape[-1], LINE) | LINE)
    size = math.prod(shape)
    # The spare line at the end lets a vector load start at any column of the last row.
    memory = np.zeros(size + 2 * LINE, np.float32)
    start = -memory.ctypes.data // 4 % LINE
    return memory[start : start + size].reshape(shape)


def pitch(matrix: np.ndarray) -> int:
    """The distance from one row to the next, in floats."""
    return matrix.strides[-2] // 4


def multiply(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    *,
    relu: bool = False,
    gate: np.ndarray | None = None,
) -> Call:
    """out = left @ right, then ReLU, or zero wherever `gate` (laid out like `out`) is not positive.

    It writes whole tiles, so the arrays must be views into padded ones. `left` may have any
    strides, which makes its transpose free.
    """
    rows, depth = left.shape
    columns = right.shape[1]
    assert out.shape == (rows, columns), (out.shape, left.shape, right.shape)
    assert len(right) == depth
    assert gate is None or pitch(gate) == pitch(out)
    finish = RELU if relu else PLAIN if gate is None else GATED
    gate = out if gate is None else gate
    return multiply_dense(
        out, left, left.strides[1] // 4, right, rows, columns, depth, finish, gate
    )


def skips_zeros(columns: int) -> bool:
    """Whether a product is wide enough for `multiply_rectified` to save anything."""
    return columns >= STRIP


def multiply_rectified(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    *,
    bias_row: int | None = None,
    relu: bool = False,
    gate: np.ndarray | None = None,
) -> Iterator[Call]:
    """`multiply`, for a `left` with contiguous rows and many zeros.

    Its last column is all ones if that is `bias_row`.
    """
    wide = out.shape[1] // STRIP * STRIP
    if wide:
        assert left.strides[1] == 4
        depth, bias = (len(right), zeros(wide)) if bias_row is None else (bias_row, right[bias_row])
        finish = RELU if relu else PLAIN if gate is None else GATED
        gates = out if gate is None else gate
        masks = np.zeros(len(out), np.int64)
        yield multiply_sparse(out, left, right, len(out), wide, depth, finish, gates, bias, masks)
    if wide < out.shape[1]:
        rest = None if gate is None else gate[:, wide:]
        yield multiply(out[:, wide:], left, right[:, wide:], relu=relu, gate=rest)


def transpose(out: np.ndarray, matrix: np.ndarray) -> Call:
    """out = matrixᵀ, in whole blocks of LANES × LANES."""
    return transpose_blocks(out, matrix, *matrix.shape)
