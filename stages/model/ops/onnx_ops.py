"""The operations as nodes of an ONNX graph, for export. Values are [batch, columns]."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ...lazy import extra
from . import OPSET


@dataclass(frozen=True)
class Value:
    """The output of a node, or a constant."""

    graph: "OnnxOps"
    name: str

    def __add__(self, other: Any) -> "Value":
        return self.graph.node("Add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.node("Sub", self, other)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.node("Mul", self, other)


def onnx_runner(model: bytes) -> Callable[[dict[str, np.ndarray]], list[np.ndarray]]:
    """From a model's inputs to its outputs."""
    runtime = extra("onnxruntime", "onnx", "checking an ONNX model")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None)


class OnnxOps:
    def __init__(self, single: bool = False) -> None:
        """With `single`, float32 stands wherever float64 is asked for."""
        self._single = single

        self._onnx = extra("onnx", "onnx", "tqcflow export")
        self._nodes, self._constants, self._inputs, self._outputs = [], [], [], []

    def constant(self, array: Any) -> Value:
        name = f"constant_{len(self._constants)}"
        array = np.asarray(array)
        array = array.astype(self._dtype(array.dtype))
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return Value(self, name)

    def linear(self, x: Value, weight: Value, bias: Value) -> Value:
        return self.node("Gemm", x, weight, bias, transB=1)

    def columns(self, x: Value, start: int, stop: int) -> Value:
        return self.node("Slice", x, [start], [stop], [1])

    def gather(self, x: Value, indices: Any) -> Value:
        return self.node("Gather", x, indices, axis=1)

    def concat(self, parts: Sequence[Value]) -> Value:
        return self.node("Concat", *parts, axis=1)

    def clip(self, x: Value, low: Value, high: Value) -> Value:
        return self.node("Min", self.node("Max", x, low), high)

    def float32(self, x: Value) -> Value:
        return self.cast(x, np.float32)

    def positive(self, x: Value) -> Value:
        """Of float32 values. Some compilers of ONNX have no Cast to bool."""
        return self.node("Greater", x, np.float32(0))

    def one_hot(self, x: Value, offsets: Value, width: int) -> Value:
        places = self.node("Unsqueeze", self.cast(x, np.int64) + offsets, [2])
        hot = self.float32(self.node("Equal", places, np.arange(width)))
        return self.node("ReduceSum", hot, [1], keepdims=0)

    def layer_norm(self, x: Value, epsilon: float) -> Value:
        y = x - self.node("ReduceMean", x, axes=[1])
        variance = self.node("ReduceMean", y * y, axes=[1])
        return self.node("Div", y, self.node("Sqrt", variance + np.float32(epsilon)))

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.node("Reshape", x, [0, *shape])

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return self.node("Transpose", x, perm=list(axes))

    def conv(self, x: Value, weight: Value, bias: Value, stride: int, padding: int) -> Value:
        return self.node("Conv", x, weight, bias, strides=[stride] * 2, pads=[padding] * 4)

    def user_encoder(self, layer: Any, tensors: Mapping[str, Value], rows: Value) -> Value:
        """Splice in the graph that was traced when the run began."""
        if not layer.graph:
            raise InputError(
                f"policy.encoder {layer.reference} could not be traced for ONNX, so it cannot "
                f"be exported: {layer.no_graph}"
            )
        traced = self._onnx.GraphProto.FromString(base64.b64decode(layer.graph))
        graph = self._onnx.compose.add_prefix_graph(traced, "encoder/")
        self._nodes.append(self._onnx.helper.make_node("Identity", [rows.name], ["encoder/rows"]))
        for tensor in graph.initializer:
            if (ours := tensors.get(tensor.name.removeprefix("encoder/"))) is None:
                self._constants.append(tensor)
                continue
            shaped = self.node("Reshape", ours, np.array(tensor.dims, np.int64))
            self._nodes.append(
                self._onnx.helper.make_node("Identity", [shaped.name], [tensor.name])
            )
        self._nodes += graph.node
        return Value(self, "encoder/features")

    def relu(self, x: Value) -> Value:
        return self.node("Relu", x)

    def elu(self, x: Value) -> Value:
        return self.node("Elu", x)

    def sigmoid(self, x: Value) -> Value:
        return self.node("Sigmoid", x)

    def tanh(self, x: Value) -> Value:
        return self.node("Tanh", x)

    def node(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        """Add any ONNX operator. An operand that is no value or name becomes a constant."""
        name = f"{operator}_{len(self._nodes)}"
        inputs = [*map(self._name, operands)]
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, [name], **attributes))
        return Value(self, name)

    def cast(self, x: Value, dtype: Any) -> Value:
        return self.node("Cast", x, to=self._type(dtype))

    def input(self, name: str, dtype: Any, *shape: int) -> Value:
        self._inputs.append(self._declare(name, dtype, shape))
        return Value(self, name)

    def output(self, name: str, x: Value, dtype: Any, *shape: int) -> None:
        x = self.node("Reshape", x if dtype is bool else self.cast(x, dtype), [0, *shape])
        self._nodes.append(self._onnx.helper.make_node("Identity", [x.name], [name]))
        self._outputs.append(self._declare(name, dtype, shape))

    def model(self, metadata: dict[str, str]) -> bytes:
        helper = self._onnx.helper
        graph = helper.make_graph(
            self._nodes, "policy", self._inputs, self._outputs, self._constants
        )
        # The oldest IR version for the opset, so that old runtimes load it too.
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="tqcflow")
        helper.set_model_props(model, metadata)
        self._onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        return (operand if isinstance(operand, Value) else self.constant(operand)).name

    def _declare(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", *shape])

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(self._dtype(dtype))

    def _dtype(self, dtype: Any) -> np.dtype:
        dtype = np.dtype(dtype)
        return np.dtype(np.float32) if self._single and dtype == np.float64 else dtype
