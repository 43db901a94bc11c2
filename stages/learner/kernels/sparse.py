"""A matrix product that skips the zeros of its left operand.

ReLU leaves half or more of a hidden layer's values, and of their gradients, exactly zero, and every
large product of the update has such a matrix on its left. The other terms are added in the same
order as in a dense product.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .program import Floats, Integers, kernel
from .tiles import FEW_REGISTERS, GATED, PLAIN, emit_finish
from .vectors import (
    LANES,
    ZERO,
    advance,
    call_llvm,
    emit_load,
    emit_splat,
    floats,
    instruction,
    prefetch,
)

_VECTORS = 8  # sums in flight: two multiply-add units with a latency of four need this many
STRIP = _VECTORS * LANES
_BROAD = STRIP * 3 // 2
# Rows of `right` at a time: one bit for each fills a word, and their strip the first-level cache.
_BLOCK = 64
_I64, _size = ir.IntType(64), types.int64


@instruction(_size, floats, _size)
def _nonzero_lanes(builder: Any, pointer: Any, index: Any) -> Any:
    """A bit for each lane. NaN counts as nonzero, so that it spreads."""
    flags = builder.fcmp_unordered("!=", emit_load(builder, pointer, index), ZERO)
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _I64)


def _strip(width: int) -> Any:
    """out = start + Σ left[k] · right[k], over the k whose bits are set."""

    @instruction(types.void, floats, floats, floats, floats, _size, _size, _size, floats)
    def strip(builder: Any, *values: Any) -> None:
        out, start, left, right, right_pitch, bits, finish, gate = values
        offsets = [_I64(i) for i in range(0, width, LANES)]
        sums = [cgutils.alloca_once_value(builder, emit_load(builder, start, i)) for i in offsets]
        remaining = cgutils.alloca_once_value(builder, bits)

        test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
        builder.branch(test)
        builder.position_at_end(test)
        bits = builder.load(remaining)
        builder.cbranch(builder.icmp_unsigned("!=", bits, _I64(0)), body, end)
        builder.position_at_end(body)
        k = builder.cttz(bits, ir.IntType(1)(1))
        factor = emit_splat(builder, builder.load(builder.gep(left, [k])))
        row = builder.gep(right, [builder.mul(k, right_pitch)])
        for offset, total in zip(offsets, sums, strict=True):
            term = emit_load(builder, row, offset)
            builder.store(call_llvm(builder, "fmuladd", factor, term, builder.load(total)), total)
        builder.store(builder.and_(bits, builder.sub(bits, _I64(1))), remaining)
        builder.branch(test)
        builder.position_at_end(end)
        emit_finish(builder, out, gate, finish, list(zip(offsets, sums, strict=True)))

    return strip


_plain_strip, _broad_strip = _strip(STRIP), _strip(_BROAD)


@kernel
def multiply_sparse(
    out: Floats,
    out_pitch: int,
    left: Floats,
    left_pitch: int,
    right: Floats,
    right_pitch: int,
    rows: int,
    columns: int,
    depth: int,
    finish: int,
    gate: Floats,
    bias: Floats,
    masks: Integers,
) -> None:
    """out = bias + left @ right, for whole strips of columns. `masks` has room for each row's."""
    broad_end = columns - columns % (2 * _BROAD)
    for first in range(0, depth, _BLOCK):
        count = min(depth - first, _BLOCK)
        valid = -1 if count == _BLOCK else (1 << count) - 1
        for row in range(rows):
            bits = 0
            for k in range(0, count, LANES):
                bits |= _nonzero_lanes(left, row * left_pitch + first + k) << k
            masks[row] = bits & valid
        mode = finish if first + count == depth else PLAIN
        column = 0
        while column < columns:
            broad = FEW_REGISTERS and column < broad_end
            block = advance(right, first * right_pitch + column)
            for row in range(rows):
                a = advance(left, row * left_pitch + first)
                at = row * out_pitch + column
                c, g = advance(out, at), advance(gate, at)
                for line in range(0, _BLOCK, 16):
                    prefetch(a, left_pitch + line)
                for line in range(0, _BROAD if FEW_REGISTERS else STRIP, 16):
                    prefetch(c, out_pitch + line)
                    if mode == GATED:
                        prefetch(g, line)
                start = c if first else advance(bias, column)
                if broad:
                    _broad_strip(c, start, a, block, right_pitch, masks[row], mode, g)
                else:
                    _plain_strip(c, start, a, block, right_pitch, masks[row], mode, g)
            column += _BROAD if broad else STRIP
