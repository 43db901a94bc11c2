"""Compiling an ONNX graph to C, for a batch of one.

A value is a view of an array, so slicing and reshaping cost nothing. Each other operator becomes a
loop that fills a buffer, and a buffer is used again once nothing reads it.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..lazy import extra

# `{f}` picks libm's function for a float.
_SAME_TYPE = {
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Div": "{0} / {1}",
    "Neg": "-{0}",
    "Min": "{0} > {1} ? {1} : {0}",
    "Max": "{0} < {1} ? {1} : {0}",
    "Clip": "{0} < {1} ? {1} : {0} > {2} ? {2} : {0}",
    "Where": "{0} ? {1} : {2}",
    "Sign": "({0} > 0) - ({0} < 0)",
    "Relu": "{0} < 0 ? 0 : {0}",
    "Elu": "{0} < 0 ? expm1{f}({0}) : {0}",
    "Sigmoid": "1 / (1 + exp{f}(-{0}))",
    "Abs": "fabs{f}({0})",
    "Round": "rint{f}({0})",
    "Pow": "pow{f}({0}, {1})",
}
_IN_LIBM = "Tanh", "Sqrt", "Exp", "Log", "Floor", "Ceil", "Sin", "Cos"
_SAME_TYPE |= {name: name.lower() + "{f}({0})" for name in _IN_LIBM}
_LOGICAL = {
    "Equal": "{0} == {1}",
    "Less": "{0} < {1}",
    "LessOrEqual": "{0} <= {1}",
    "Greater": "{0} > {1}",
    "GreaterOrEqual": "{0} >= {1}",
    "And": "{0} && {1}",
    "Or": "{0} || {1}",
    "Not": "!{0}",
}
_REDUCTIONS = {"ReduceSum": "Add", "ReduceMean": "Add", "ReduceMin": "Min", "ReduceMax": "Max"}
_ARRAYS = re.compile(r"\b(?:buffer|constant|index)_\d+\b")


def c_type(dtype: np.dtype) -> str:
    if dtype == np.float16:
        raise InputError("C99 has no float16, so this policy cannot be exported as C.")
    return {"float32": "float", "float64": "double", "bool": "bool"}.get(dtype.name, f"{dtype}_t")


def literal(value: np.generic) -> str:
    if not isinstance(value, np.floating):
        return str(value).lower()
    if not np.isfinite(value):
        return "NAN" if np.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return str(value) + _suffix(value.dtype)


class Array(NamedTuple):
    name: str
    dtype: np.dtype
    size: int

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class _View:
    array: str
    places: np.ndarray
    """In the array, and in the value's shape."""
    dtype: np.dtype


class CProgram:
    """A function's parameters, its buffers and its body, and the constants that it reads."""

    def __init__(self, model: bytes) -> None:
        self._onnx = onnx = extra("onnx", "onnx", "tqcflow export")
        graph = onnx.load_from_string(model).graph
        self.multiplications = 0
        self._constants: dict[str, np.ndarray] = {}
        self._buffers: dict[str, Array] = {}
        self._steps: list[tuple[str, str]] = []  # the array that each fills, and its code
        views = {
            x.name: self._constant(onnx.numpy_helper.to_array(x), "constant")
            for x in graph.initializer
        }
        self.inputs, self.outputs = ([*map(self._declared, x)] for x in (graph.input, graph.output))
        for each, array in zip(graph.input, self.inputs, strict=True):
            views[each.name] = _View(
                each.name, np.arange(array.size).reshape(_shape(each)), array.dtype
            )
        for node in graph.node:
            given = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
            views[node.output[0]] = self._node(node.op_type, [views[x] for x in node.input], given)
        # The new state comes last, since it waits for `valid`.
        for each in sorted(self.outputs, key=lambda x: x.name == "new_state"):
            self._steps.append((each.name, self._copy(views[each.name], each.name, 0)))

        self.buffers, self.body = self._allocate(self._needed())
        read = set(_ARRAYS.findall("\n".join(self.body)))
        self.constants = {name: x for name, x in self._constants.items() if name in read}

    def _node(self, operator: str, operands: list[_View], attributes: dict[str, Any]) -> _View:
        x, axis = operands[0], attributes.get("axis", 0)
        if moved := self._moved(operator, operands, axis):
            return moved
        if operator == "Cast":
            dtype = np.dtype(self._onnx.helper.tensor_dtype_to_np_dtype(attributes["to"]))
            form = "{0} != 0" if dtype.kind == "b" else f"({c_type(dtype)}){{0}}"
            return x if dtype == x.dtype else self._each(form, operands, dtype)
        if form := _LOGICAL.get(operator):
            return self._each(form, operands, np.dtype(bool))
        form = _SAME_TYPE.get(operator, "")
        if not attributes and len(set(re.findall(r"\{\d}", form))) == len(operands):
            return self._each(form, operands, operands[operator == "Where"].dtype)
        if operator in _REDUCTIONS:
            axes = attributes.get("axes") or [k for y in operands[1:] for k in self._known(y)]
            if len(axes) == 1:
                return self._reduce(operator, x, axes[0], attributes.get("keepdims", 1))
        if operator == "Gemm" and attributes == {"transB": 1}:
            return self._linear(*operands)
        if operator == "Concat" and axis % x.places.ndim == 1:
            return self._concat(operands)
        if operator == "ArgMax" and x.places.ndim == 2 and attributes == {"axis": 1, "keepdims": 0}:
            return self._arg_max(x)
        if operator == "Gather" and axis == 0 and operands[1].places.shape == (1,):
            return self._row(*operands)
        raise InputError(
            f"a connector uses the ONNX operator {operator} in a way that the C export lacks. It "
            f"has these, without attributes: {', '.join(sorted(_SAME_TYPE | _LOGICAL))}."
        )

    def _moved(self, operator: str, operands: list[_View], axis: int) -> _View | None:
        """If the operator only rearranges values."""
        x, *others = operands
        if operator not in ("Identity", "Reshape", "Unsqueeze", "Gather", "Slice"):
            return None
        if any(each.array not in self._constants for each in others):
            return None
        places = x.places
        given = [self._known(each) for each in others]
        if operator == "Reshape":
            places = places.reshape([n or places.shape[i] for i, n in enumerate(given[0])])
        elif operator == "Unsqueeze":
            places = np.expand_dims(places, given[0])
        elif operator == "Gather":
            places = places.take(given[0], axis)
        elif operator == "Slice":
            axes = given[2] if len(given) > 2 else range(len(given[0]))
            for n, along in enumerate(axes):
                part = slice(given[0][n], given[1][n], given[3][n] if len(given) > 3 else 1)
                places = places.take(np.arange(places.shape[along])[part], along)
        return replace(x, places=places)

    def _each(self, form: str, operands: list[_View], dtype: np.dtype) -> _View:
        shape = np.broadcast_shapes(*(x.places.shape for x in operands))
        if form == _SAME_TYPE["Mul"]:
            self.multiplications += int(np.prod(shape))
        values = (self._at(replace(x, places=np.broadcast_to(x.places, shape))) for x in operands)
        value = form.format(*values, f=_suffix(dtype))
        return self._fill(
            shape, dtype, lambda out: _loop("i", np.prod(shape), f"{out}[i] = {value};")
        )

    def _reduce(self, operator: str, x: _View, axis: int, keep: bool) -> _View:
        places = np.moveaxis(x.places, axis, -1)
        x = replace(x, places=places)
        shape = places.shape[:-1]
        count = places.shape[-1]
        first, other = (self._at(x, f"i * {count}{more}") for more in ("", " + j"))
        step = _SAME_TYPE[_REDUCTIONS[operator]].format("value", other)
        mean = f" / {count}" if operator == "ReduceMean" else ""

        def code(out: str) -> str:
            rest = [_loop("j", count, f"value = {step};", start=1)] if count > 1 else []
            lines = f"{c_type(x.dtype)} value = {first};", *rest, f"{out}[i] = value{mean};"
            return _loop("i", np.prod(shape), *lines)

        y = self._fill(shape, x.dtype, code)
        return replace(y, places=np.expand_dims(y.places, axis)) if keep else y

    def _linear(self, x: _View, weight: _View, bias: _View) -> _View:
        rows, columns = weight.places.shape
        self.multiplications += rows * columns
        product = f"{self._at(weight, f'i * {columns} + j')} * {self._at(x, 'j')}"
        lines = f"{c_type(x.dtype)} sum = 0;", _loop("j", columns, f"sum += {product};")
        return self._fill(
            (1, rows),
            x.dtype,
            lambda out: _loop("i", rows, *lines, f"{out}[i] = sum + {self._at(bias)};"),
        )

    def _concat(self, parts: list[_View]) -> _View:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(x.places.size for x in parts)])
        return self._fill(
            np.hstack([x.places for x in parts]).shape,
            parts[0].dtype,
            lambda out: "\n".join(self._copy(x, out, starts[n]) for n, x in enumerate(parts)),
        )

    def _arg_max(self, x: _View) -> _View:
        def code(out: str) -> str:
            better = f"if ({self._at(x)} > {self._at(x, f'{out}[0]')}) {out}[0] = i;"
            return f"{out}[0] = 0;\n{_loop('i', x.places.size, better)}"

        return self._fill((1,), np.dtype(np.int64), code)

    def _row(self, table: _View, number: _View) -> _View:
        width = table.places[0].size
        value = self._at(table, f"{self._at(number, '0')} * {width} + i")
        shape = 1, *table.places.shape[1:]
        return self._fill(shape, table.dtype, lambda out: _loop("i", width, f"{out}[i] = {value};"))

    def _copy(self, x: _View, out: str, start: int) -> str:
        return _loop("i", x.places.size, f"{out}[{f'{start} + ' * bool(start)}i] = {self._at(x)};")

    def _at(self, x: _View, n: str = "i") -> str:
        """The nth of a view's values, as an expression."""
        places = x.places.ravel()
        first = int(places[0])
        steps = set(np.diff(places).tolist())
        if steps <= {0} and x.array in self._constants:
            text = literal(self._constants[x.array][first])
            return f"({text})" if text.startswith("-") else text
        if steps <= {0}:
            return f"{x.array}[{first}]"
        if steps == {1}:
            return f"{x.array}[{f'{first} + ' * bool(first)}{n}]"
        table = self._constant(places.astype(np.min_scalar_type(places.max())), "index")
        return f"{x.array}[{table.array}[{n}]]"

    def _constant(self, values: np.ndarray, kind: str) -> _View:
        name = f"{kind}_{len(self._constants)}"
        self._constants[name] = values.ravel()
        return _View(name, np.arange(values.size).reshape(values.shape), values.dtype)

    def _known(self, x: _View) -> Any:
        return self._constants[x.array][x.places].tolist()

    def _fill(self, shape: tuple[int, ...], dtype: np.dtype, code: Callable[[str], str]) -> _View:
        name = f"buffer_{len(self._buffers)}"
        size = int(np.prod(shape))
        self._buffers[name] = Array(name, dtype, size)
        self._steps.append((name, code(name)))
        return _View(name, np.arange(size).reshape(shape), dtype)

    def _declared(self, value: Any) -> Array:
        dtype = self._onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        return Array(value.name, np.dtype(dtype), int(np.prod(_shape(value))))

    def _needed(self) -> list[tuple[str, str]]:
        """The steps that an output depends on. A compiler warns of the others."""
        read = {each.name for each in self.outputs}
        steps = []
        for name, code in reversed(self._steps):
            if name in read:
                read |= set(_ARRAYS.findall(code))
                steps.append((name, code))
        return steps[::-1]

    def _allocate(self, steps: list[tuple[str, str]]) -> tuple[list[Array], list[str]]:
        last_read = {x: n for n, (_, code) in enumerate(steps) for x in _ARRAYS.findall(code)}
        buffers, names, body = {}, {}, []
        free: dict[np.dtype, list[str]] = defaultdict(list)
        for n, (name, code) in enumerate(steps):
            if wanted := self._buffers.get(name):
                spare = free[wanted.dtype]
                spare.sort(key=lambda x, size=wanted.size: -abs(buffers[x].size - size))
                names[name] = given = spare.pop() if spare else f"buffer_{len(buffers)}"
                size = max(wanted.size, buffers[given].size if given in buffers else 0)
                buffers[given] = Array(given, wanted.dtype, size)
            body.append(_ARRAYS.sub(lambda found: names.get(found[0], found[0]), code))
            for done in (x for x in names if last_read[x] == n):
                free[self._buffers[done].dtype].append(names[done])
        return [*buffers.values()], body


def _shape(value: Any) -> list[int]:
    return [each.dim_value or 1 for each in value.type.tensor_type.shape.dim]


def _suffix(dtype: np.dtype) -> str:
    """Of C's constants and functions."""
    return "f" if dtype == np.float32 else ""


def _loop(counter: str, count: Any, *lines: str, start: int = 0) -> str:
    head = f"for (long {counter} = {start}; {counter} < {count}; {counter}++)"
    if len(lines) == 1:
        return f"{head} {lines[0]}"
    return "\n".join([f"{head} {{", *(f"    {line}" for line in lines), "}"])
