"""A policy as an ONNX model: what `Policy.act` does, for a batch. Read it beside `acting`."""

import numpy as np

from ..errors import InputError
from ..spaces import Box, Dict, Discrete, Space
from .connectors import ActionPipeline
from .encoder import Encoder
from .masks import KEY
from .onnx_graph import Graph
from .policy_file import PolicyFile
from .weights import layers, memory


def to_onnx(policy: PolicyFile, metadata: dict[str, str], mask_input: bool = False) -> bytes:
    """From `obs` to `action`. Memory adds `state` and `new_state`, and a mask `action_mask`."""
    op, observation, action = Graph(), policy.spaces.observation, policy.spaces.action
    if mask_input and not isinstance(action, Discrete):
        raise InputError("--action-mask is for discrete actions, and this policy's are continuous.")
    obs = op.cast(op.input("obs", _dtype(observation), observation.size), observation.flat_dtype)
    x, state, width = _encode(op, obs, policy.encoder()), None, 0
    if weights := memory(policy.weights, "actor"):
        output, state, width = _remember(op, x, *weights)
        x = op("Concat", x, output, axis=1)
    for i, (weight, bias) in enumerate(layers(policy.weights, "actor")):
        x = op("Gemm", op("Relu", x) if i else x, weight, bias, transB=1)

    if not isinstance(action, Discrete):
        x = op("Tanh", op.columns(x, 0, action.size))
    elif mask_input:
        x = _choose(op, x, action, op.input(KEY, bool, sum(action.n)))
    elif isinstance(observation, Dict) and KEY in observation.spaces:
        place = observation.columns(KEY)
        x = _choose(op, x, action, op.cast(op.columns(obs, place.start, place.stop), bool))
    else:
        x = _choose(op, x, action, None)
    x = op.cast(x, np.float64)
    for connector in ActionPipeline.restore(policy.connectors, policy.modules).connectors:
        x = connector.onnx(op, x)

    shape = action.shape if isinstance(action, Box | Discrete) else (action.size,)
    op.output("action", x, _dtype(action), *shape)
    if state:
        op.output("new_state", state, np.float32, width)
    return op.model(metadata | {"spaces": policy.spaces.model_dump_json()})


def _dtype(space: Space) -> np.dtype:
    """Nested spaces are flat rows, as in the sample files."""
    if isinstance(space, Discrete):
        return np.dtype(np.int64)
    return np.dtype(space.dtype) if isinstance(space, Box) else space.flat_dtype


def _encode(op: Graph, obs: str, encoder: Encoder) -> str:
    parts = []
    if len(encoder.numbers):
        x = op("Gather", obs, encoder.numbers, axis=1)
        if encoder.mean is not None:
            x = op("Mul", op("Sub", x, encoder.mean), encoder.scale)
            limit = encoder.mean.dtype.type(encoder.clip)
            x = op("Min", op("Max", x, -limit), limit)
        parts.append(op.cast(x, np.float32))
    if len(encoder.choices):
        chosen = op.cast(op("Gather", obs, encoder.choices, axis=1), np.int64)
        places = op("Unsqueeze", op("Add", chosen, encoder.firsts), [2])
        hot = op("Equal", places, np.arange(len(encoder.numbers), encoder.features))
        parts.append(op("ReduceSum", op.cast(hot, np.float32), [1], keepdims=0))
    return op("Concat", *parts, axis=1)


def _remember(op: Graph, x: str, *weights: np.ndarray) -> tuple[str, str, int]:
    """The memory's output, its next state, and that state's width."""
    from_input, from_state, input_bias, state_bias = weights
    gates, size = from_state.shape
    width = size if gates == 3 * size else 2 * size
    state = op.input("state", np.float32, width)
    a = op("Gemm", x, from_input, input_bias, transB=1)
    b = op("Gemm", op.columns(state, 0, size), from_state, state_bias, transB=1)
    total = op("Add", a, b)
    opened = op("Sigmoid", total)

    def part(value: str, number: int) -> str:
        return op.columns(value, number * size, (number + 1) * size)

    if width == size:
        candidate = op("Tanh", op("Add", part(a, 2), op("Mul", part(opened, 0), part(b, 2))))
        new = op("Add", candidate, op("Mul", part(opened, 1), op("Sub", state, candidate)))
        return new, new, width
    added = op("Mul", part(opened, 0), op("Tanh", part(total, 2)))
    cell = op("Add", op("Mul", part(opened, 1), part(state, 1)), added)
    output = op("Mul", part(opened, 3), op("Tanh", cell))
    return output, op("Concat", output, cell, axis=1), width


def _choose(op: Graph, logits: str, space: Discrete, mask: str | None) -> str:
    """The indices of the best joint action. `mask` has each part's flags, end to end."""
    indices = np.stack(np.unravel_index(np.arange(space.choices), space.n), axis=1)
    if mask:
        for places in (indices + np.cumsum(space.n) - space.n).T:
            logits = op("Where", op("Gather", mask, places, axis=1), logits, np.float32(-np.inf))
    return op("Gather", indices, op("ArgMax", logits, axis=1, keepdims=0))
