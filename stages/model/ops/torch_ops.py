"""The operations in torch, for training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


class TorchOps:
    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def constant(self, array: np.ndarray) -> Tensor:
        """A GPU is sent it from pinned memory, so that the host does not wait for earlier work."""
        tensor = torch.tensor(array)
        if self.device == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return x @ weight.mT + bias.unsqueeze(-2)

    def columns(self, x: Tensor, start: int, stop: int) -> Tensor:
        return x[..., start:stop]

    def gather(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.index_select(-1, indices)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), dim=-1)

    def clip(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return x.clamp(low, high)

    def float32(self, x: Tensor) -> Tensor:
        return x.float()

    def one_hot(self, x: Tensor, offsets: Tensor, width: int) -> Tensor:
        zeros = torch.zeros(*x.shape[:-1], width, device=x.device)
        return zeros.scatter_(-1, x.long() + offsets, 1.0)

    def layer_norm(self, x: Tensor, epsilon: float) -> Tensor:
        return torch.nn.functional.layer_norm(x, x.shape[-1:], eps=epsilon)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(len(x), *shape)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.permute(*axes)

    def conv(self, x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)  # which its kernels are fastest on
        return torch.nn.functional.conv2d(x, weight, bias, stride, padding)

    def user_encoder(self, layer: Any, tensors: Mapping[str, Tensor], rows: Tensor) -> Tensor:
        return layer.call(tensors, rows)

    def relu(self, x: Tensor) -> Tensor:
        return x.relu()

    def elu(self, x: Tensor) -> Tensor:
        return torch.nn.functional.elu(x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()
