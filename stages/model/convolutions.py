"""Strided convolutions with a small normalised output, as in DrQ (arXiv 2004.13649)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .layers import Layer, LayerNorm, Linear, ReLU, Tanh
from .ops import Ops
from .tensors import Shape, TensorSpec, uniform

if TYPE_CHECKING:
    from ..spaces.definitions import Image

FEATURES = 50  # for each image
_LAST_SIDE = 6
_LARGE_SIDE = 48


@dataclass(frozen=True)
class Pixels(Layer):
    """An image's columns of the flat observation, as [batch, frame, height, width] around 0."""

    start: int
    shape: Shape
    """Pictures, height, width and channels. Channels that come first count as pictures."""

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        pictures, height, width, channels = self.shape
        x = ops.reshape(ops.columns(x, self.start, self.stop), self.shape)
        x = ops.reshape(ops.transpose(x, (0, 1, 4, 2, 3)), (pictures * channels, height, width))
        return ops.float32(x) * np.float32(1 / 128) - np.float32(1)


@dataclass(frozen=True)
class Conv(Layer):
    name: str
    inputs: int
    outputs: int
    kernel: int
    stride: int
    padding: int

    def side(self, before: int) -> int:
        return (before + 2 * self.padding - self.kernel) // self.stride + 1

    def tensors(self) -> dict[str, TensorSpec]:
        shape = (self.outputs, self.inputs, self.kernel, self.kernel)
        fan_in = math.prod(shape[1:])
        return {
            # He's scale, which keeps a faint change of the picture from fading layer by layer.
            f"{self.name}.weight": TensorSpec(shape, uniform(fan_in / 6)),
            f"{self.name}.bias": TensorSpec((self.outputs,), lambda rng, shape: np.zeros(shape)),
        }

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        weight, bias = tensors[f"{self.name}.weight"], tensors[f"{self.name}.bias"]
        return ops.conv(x, weight, bias, self.stride, self.padding)


@dataclass(frozen=True)
class Flatten(Layer):
    size: int

    def forward(self, ops: Ops, tensors: Mapping[str, Any], x: Any) -> Any:
        return ops.reshape(x, (self.size,))


def image_layers(name: str, start: int, image: "Image") -> tuple[Layer, ...]:
    height, width = image.frame_shape
    channels = image.shape[-1] if image.channels_last else 1
    depth, convs = image.frame_count, []
    layers: list[Layer] = [Pixels(start, (depth // channels, height, width, channels))]
    while len(convs) < 2 or max(height, width) > _LAST_SIDE:
        geometry = (4, 4, 0) if min(height, width) > _LARGE_SIDE else (3, 2, 1)
        convs.append(conv := Conv(f"{name}.{len(convs)}", depth, 32 if convs else 16, *geometry))
        depth = conv.outputs
        height = conv.side(height)
        width = conv.side(width)
        layers += [conv, ReLU()]
    size = depth * height * width
    return (*layers, Flatten(size), Linear(f"{name}.out", size, FEATURES), LayerNorm(), Tanh())


def shift_at_random(
    rows: np.ndarray, images: Sequence[Pixels], rng: np.random.Generator
) -> np.ndarray:
    """Move each image by up to a 21st of its side, and repeat its edge. A stack moves as one."""
    rows, count = rows.copy(), len(rows)
    for image in images:
        _, height, width, _ = image.shape
        reach = round(min(height, width) / 21)
        pixels = rows[:, image.start : image.stop].reshape(count, *image.shape)
        padded = np.pad(pixels, [(0, 0), (0, 0), (reach, reach), (reach, reach), (0, 0)], "edge")
        for row, (y, x) in enumerate(rng.integers(2 * reach + 1, size=(count, 2)).tolist()):
            pixels[row] = padded[row, :, y : y + height, x : x + width]
        rows[:, image.start : image.stop] = pixels.reshape(count, -1)
    return rows
