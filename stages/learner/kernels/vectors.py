"""A SIMD vector of float32 for numba, as wide as the CPU's registers.

Kernels use `load`, `store`, `splat` and ordinary arithmetic. The functions that take a `builder`
emit the LLVM instructions behind them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

# What numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can override.
TRIPLE, _, _features = cpu_target.target_context.codegen().magic_tuple()  # pyright: ignore
LANES = 16 if "+avx512f" in _features.split(",") else 8 if "+avx" in _features.split(",") else 4
REGISTERS = 32 if LANES == 16 or TRIPLE.startswith(("arm64", "aarch64")) else 16

VECTOR = ir.VectorType(ir.FloatType(), LANES)
ZERO = ir.Constant(VECTOR, None)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


vector = _VectorType(f"float32x{LANES}")
floats = types.CPointer(types.float32)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from kernels, with this signature."""

    def define(emit: Callable[..., Any]) -> Any:
        def name() -> None:
            raise TypeError(f"{emit.__name__} runs only inside a kernel")

        _define(name, result, parameters, emit)
        return name

    return define


def _define(name: Any, result: Any, parameters: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    class Typing(AbstractTemplate):
        key = name

        def generic(self, args: Any, kws: Any) -> Any:
            pairs = zip(args, parameters, strict=False)
            if len(args) == len(parameters) and all(self.context.can_convert(*p) for p in pairs):
                return result(*parameters)

    infer_global(name, types.Function(Typing))

    @lower_builtin(name, *parameters)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(builder, *values)
        return context.get_dummy_value() if result is types.void else value


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values)


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes)
    return builder.shuffle_vector(first, second, order)


def emit_load(builder: Any, pointer: Any, index: Any) -> Any:
    address = builder.bitcast(builder.gep(pointer, [index]), VECTOR.as_pointer())
    return builder.load(address, align=4)


def emit_store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    address = builder.bitcast(builder.gep(pointer, [index]), VECTOR.as_pointer())
    builder.store(value, address, align=4)


def emit_splat(builder: Any, value: Any) -> Any:
    return shuffle(
        builder, builder.insert_element(ZERO, value, ir.IntType(32)(0)), ZERO, [0] * LANES
    )


load = instruction(vector, floats, types.int64)(emit_load)
store = instruction(types.void, floats, types.int64, vector)(emit_store)
splat = instruction(vector, types.float32)(emit_splat)


@instruction(floats, floats, types.int64)
def advance(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [count])


@instruction(types.void, floats, types.int64)
def prefetch(builder: Any, pointer: Any, index: Any) -> None:
    """Start to read a cache line. Any address will do, valid or not."""
    address = builder.gep(pointer, [index])
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, word(0), word(3), word(1)])  # to read, to keep, as data


@instruction(vector, vector)
def root(builder: Any, value: Any) -> Any:
    return call_llvm(builder, "sqrt", value)


@instruction(vector, vector, vector, vector)
def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return call_llvm(builder, "fmuladd", left, right, addend)


@instruction(vector, vector, vector, vector, vector)
def if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if left < right and else `otherwise`, which a NaN also gives."""
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@instruction(types.float32, vector)
def lane_sum(builder: Any, value: Any) -> Any:
    for half in (LANES >> level for level in range(1, LANES.bit_length())):
        rotated = shuffle(builder, value, value, [(lane + half) % LANES for lane in range(LANES)])
        value = builder.fadd(value, rotated)
    return builder.extract_element(value, ir.IntType(32)(0))


_define(abs, vector, (vector,), lambda builder, value: call_llvm(builder, "fabs", value))
for _operators, _emit in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub,), ir.IRBuilder.fsub),
    ((operator.mul,), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
):
    for _operator in _operators:
        _define(_operator, vector, (vector, vector), _emit)
