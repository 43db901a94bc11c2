"""The operations in numpy, for acting: it neither loads torch nor pays its cost on each call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view


class NumpyOps:
    def constant(self, array: ndarray) -> ndarray:
        """A matrix is stored column by column, which makes `linear` faster."""
        return array.mT.copy().mT if array.ndim in (2, 3) else array.copy()

    def linear(self, x: ndarray, weight: ndarray, bias: ndarray) -> ndarray:
        y = x @ weight.mT
        y += bias if bias.ndim == 1 else bias[:, None]
        return y

    def columns(self, x: ndarray, start: int, stop: int) -> ndarray:
        return x[..., start:stop]

    def gather(self, x: ndarray, indices: ndarray) -> ndarray:
        return x.take(indices, axis=-1)

    def concat(self, parts: Sequence[ndarray]) -> ndarray:
        return np.concatenate(parts, axis=-1)

    def clip(self, x: ndarray, low: ndarray, high: ndarray) -> ndarray:
        y = np.maximum(x, low)
        return np.minimum(y, high, out=y)

    def float32(self, x: ndarray) -> ndarray:
        return x.astype(np.float32, copy=False)

    def one_hot(self, x: ndarray, offsets: ndarray, width: int) -> ndarray:
        y = np.zeros((*x.shape[:-1], width), np.float32)
        np.put_along_axis(y, x.astype(np.int64) + offsets, 1, axis=-1)
        return y

    def layer_norm(self, x: ndarray, epsilon: float) -> ndarray:
        share = 1 / x.shape[-1]  # `mean` and `var` take several times as long for one row
        y = x - np.add.reduce(x, -1, keepdims=True) * share
        y /= np.sqrt(np.add.reduce(y * y, -1, keepdims=True) * share + epsilon)
        return y

    def reshape(self, x: ndarray, shape: Sequence[int]) -> ndarray:
        return x.reshape(len(x), *shape)

    def transpose(self, x: ndarray, axes: Sequence[int]) -> ndarray:
        return x.transpose(axes)

    def conv(
        self, x: ndarray, weight: ndarray, bias: ndarray, stride: int, padding: int
    ) -> ndarray:
        *lead, height, width = x.shape
        padded = np.zeros((*lead, height + 2 * padding, width + 2 * padding), np.float32)
        padded[..., padding : padding + height, padding : padding + width] = x
        axes: Any = (2, 3)
        windows = sliding_window_view(padded, weight.shape[2:], axes)[:, :, ::stride, ::stride]
        return (np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))) + bias).transpose(0, 3, 1, 2)

    def user_encoder(self, layer: Any, tensors: Mapping[str, ndarray], rows: ndarray) -> ndarray:
        import torch

        lent = {name: torch.from_numpy(x).contiguous() for name, x in tensors.items()}
        with torch.no_grad():
            return layer.call(lent, torch.tensor(rows)).numpy()

    def relu(self, x: ndarray) -> ndarray:
        return np.maximum(x, 0)

    def elu(self, x: ndarray) -> ndarray:
        return np.maximum(x, 0) + np.expm1(np.minimum(x, 0))

    def sigmoid(self, x: ndarray) -> ndarray:
        return 0.5 + 0.5 * np.tanh(0.5 * x)  # this form cannot overflow

    def tanh(self, x: ndarray) -> ndarray:
        return np.tanh(x)


NUMPY = NumpyOps()
