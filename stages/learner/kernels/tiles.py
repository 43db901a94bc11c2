"""The kernels that multiply and transpose dense matrices, a tile of registers at a time."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .program import Floats, kernel
from .vectors import (
    LANES,
    REGISTERS,
    ZERO,
    advance,
    call_llvm,
    emit_load,
    emit_splat,
    emit_store,
    floats,
    instruction,
    shuffle,
)

# A tile is TILE_ROWS × 2 vectors, so that its sums fill half of the registers.
TILE_ROWS = REGISTERS // 4
# Half of 16 registers barely keeps a core busy, so there two larger tiles replace each three.
FEW_REGISTERS = REGISTERS == 16
_TALL_ROWS = TILE_ROWS * 3 // 2
PLAIN, RELU, GATED = range(3)

_I64 = ir.IntType(64)


def emit_finish(builder: Any, out: Any, gate: Any, finish: Any, sums: list[Any]) -> None:
    """Store each (index, sum): plainly, through ReLU, or as zero where `gate` is not positive."""
    for mode in PLAIN, RELU, GATED:
        with builder.if_then(builder.icmp_signed("==", finish, _I64(mode))):
            for index, total in sums:
                value = builder.load(total)
                if mode != PLAIN:
                    sign = value if mode == RELU else emit_load(builder, gate, index)
                    value = builder.select(builder.fcmp_ordered("<=", sign, ZERO), ZERO, value)
                emit_store(builder, out, index, value)


def _tile(rows: int, vectors: int) -> Any:
    """`rows` × `vectors` vectors of a product, summed in registers."""
    size = types.int64

    @instruction(types.void, floats, size, floats, size, size, floats, size, size, size, floats)
    def tile(builder: Any, *values: Any) -> None:
        out, out_pitch, left, left_pitch, left_step, right, right_pitch, depth, finish, gate = (
            values
        )
        cells = [(row, column) for row in range(rows) for column in range(vectors)]
        sums = {cell: cgutils.alloca_once_value(builder, ZERO) for cell in cells}

        with cgutils.for_range(builder, depth) as loop:
            left_k = builder.gep(left, [builder.mul(loop.index, left_step)])
            right_k = builder.gep(right, [builder.mul(loop.index, right_pitch)])
            rights = [emit_load(builder, right_k, _I64(c * LANES)) for c in range(vectors)]
            for row in range(rows):
                scalar = builder.load(builder.gep(left_k, [builder.mul(_I64(row), left_pitch)]))
                factor = emit_splat(builder, scalar)
                for column in range(vectors):
                    total = builder.load(sums[row, column])
                    total = call_llvm(builder, "fmuladd", factor, rights[column], total)
                    builder.store(total, sums[row, column])

        places = [
            builder.add(builder.mul(_I64(row), out_pitch), _I64(column * LANES))
            for row, column in cells
        ]
        emit_finish(builder, out, gate, finish, list(zip(places, sums.values(), strict=True)))

    return tile


_wide, _thin = _tile(TILE_ROWS, 2), _tile(TILE_ROWS, 1)
_tall_wide, _tall_thin = _tile(_TALL_ROWS, 2), _tile(_TALL_ROWS, 1)


@kernel
def multiply_dense(
    out: Floats,
    out_pitch: int,
    left: Floats,
    left_pitch: int,
    left_step: int,
    right: Floats,
    right_pitch: int,
    rows: int,
    columns: int,
    depth: int,
    finish: int,
    gate: Floats,
) -> None:
    tall_end = rows - rows % (2 * _TALL_ROWS)
    # Columns are the outer loop, so that their strip of `right` stays in the first-level cache.
    for column in range(0, columns, 2 * LANES):
        b = advance(right, column)
        wide = columns - column > LANES
        row = 0
        while row < rows:
            a = advance(left, row * left_pitch)
            at = row * out_pitch + column
            c = advance(out, at)
            g = advance(gate, at)
            tall = FEW_REGISTERS and row < tall_end
            if tall and wide:
                _tall_wide(c, out_pitch, a, left_pitch, left_step, b, right_pitch, depth, finish, g)
            elif tall:
                _tall_thin(c, out_pitch, a, left_pitch, left_step, b, right_pitch, depth, finish, g)
            elif wide:
                _wide(c, out_pitch, a, left_pitch, left_step, b, right_pitch, depth, finish, g)
            else:
                _thin(c, out_pitch, a, left_pitch, left_step, b, right_pitch, depth, finish, g)
            row += _TALL_ROWS if tall else TILE_ROWS


@instruction(types.void, floats, types.int64, floats, types.int64)
def _transpose_block(builder: Any, out: Any, out_pitch: Any, block: Any, block_pitch: Any) -> None:
    """Interleaving the two halves of the rows, log₂ LANES times, transposes them."""
    rows = [emit_load(builder, block, builder.mul(_I64(i), block_pitch)) for i in range(LANES)]
    half = LANES // 2
    zips = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [shuffle(builder, rows[i], rows[i + half], z) for i in range(half) for z in zips]
    for i, row in enumerate(rows):
        emit_store(builder, out, builder.mul(_I64(i), out_pitch), row)


@kernel
def transpose_blocks(
    out: Floats, out_pitch: int, matrix: Floats, matrix_pitch: int, rows: int, columns: int
) -> None:
    for column in range(0, columns, LANES):
        for row in range(0, rows, LANES):
            block = advance(matrix, row * matrix_pitch + column)
            _transpose_block(advance(out, column * out_pitch + row), out_pitch, block, matrix_pitch)
