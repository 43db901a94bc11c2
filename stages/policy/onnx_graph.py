"""Writing an ONNX graph one operator at a time."""

from typing import Any

import numpy as np

from ..lazy import extra

OPSET = 17


class Graph:
    """Values are known by their names. Any other operand becomes a constant of its own type."""

    def __init__(self) -> None:
        self._onnx = extra("onnx", "onnx", "tqcflow export")
        self._nodes, self._constants, self._inputs, self._outputs = [], [], [], []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        name, inputs = f"{operator}_{len(self._nodes)}", [*map(self._operand, operands)]
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._type(dtype))

    def columns(self, value: str, start: int, stop: int) -> str:
        return self("Slice", value, [start], [stop], [1])

    def input(self, name: str, dtype: Any, *shape: int) -> str:
        self._inputs.append(self._declare(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        value = self("Reshape", self.cast(value, dtype), [0, *shape])
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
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

    def _operand(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _declare(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), ["batch", *shape])

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
