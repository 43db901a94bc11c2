"""A network's forward pass for one row, in as few numpy calls as it can be written.

For one row, a call costs more than its arithmetic. `Network.forward` defines the result.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy import ndarray

from .layers import LAYER_NORM_EPSILON, Layer, LayerNorm, Linear, ReLU, Residual
from .network import Network
from .ops.numpy_ops import NUMPY

Function = Callable[[ndarray], ndarray]


def single_row_forward(network: Network, tensors: Mapping[str, ndarray]) -> Function:
    """[inputs] -> [outputs]. It keeps no buffers, so threads may share it."""
    return _chain(network.layers, tensors, centred=False)


def _chain(layers: Sequence[Layer], tensors: Mapping[str, ndarray], centred: bool) -> Function:
    """Only layer norms read the stream of residual blocks, and they ignore its mean.

    So the layers that write to it have their mean taken out of their weights, and the norms need
    only scale. `centred` says that these layers are inside such a block.
    """
    steps: list[Function] = []
    for i, layer in enumerate(layers):
        if isinstance(layer, Linear):
            writes_stream = _is_stream(layers[i + 1 :]) or (centred and layer is layers[-1])
            steps.append(_linear(layer, tensors, writes_stream))
            centred = centred or writes_stream
        elif isinstance(layer, Residual):
            steps.append(partial(_add, _chain(layer.layers, tensors, centred)))
        elif isinstance(layer, LayerNorm) and centred:
            steps.append(_scale)
            centred = layer is layers[0]
        elif isinstance(layer, ReLU):
            steps.append(partial(np.maximum, np.zeros((), np.float32)))
        else:
            steps.append(lambda x, layer=layer: layer.forward(NUMPY, tensors, x[None])[0])

    def forward(x: ndarray) -> ndarray:
        for step in steps:
            x = step(x)
        return x

    return forward


def _is_stream(following: Sequence[Layer]) -> bool:
    """Whether these begin with blocks, as `perceptron` builds them, and then a layer norm."""
    first = following[0] if following else None
    if isinstance(first, Residual):
        usual = isinstance(first.layers[0], LayerNorm) and isinstance(first.layers[-1], Linear)
        return usual and len(first.layers) == 4 and _is_stream(following[1:])
    return isinstance(first, LayerNorm)


def _linear(layer: Linear, tensors: Mapping[str, ndarray], centre: bool) -> Function:
    weight, bias = tensors[f"{layer.name}.weight"], tensors[f"{layer.name}.bias"]
    if centre:
        weight = weight - weight.mean(axis=0)
        bias = bias - bias.mean()
    multiply = np.asarray(weight, order="F" if layer.inputs < layer.outputs else "C").dot

    def linear(x: ndarray) -> ndarray:
        y = multiply(x)
        y += bias
        return y

    return linear


def _add(block: Function, x: ndarray) -> ndarray:
    return x + block(x)


def _scale(x: ndarray) -> ndarray:
    return x * (float(x.dot(x)) / len(x) + LAYER_NORM_EPSILON) ** -0.5
