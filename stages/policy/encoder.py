"""From flat observations to a network's input: one-hot choices, and normalised numbers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..spaces import Discrete, Space
from .weights import Tensors

_CONSTANT = 1e-8  # a column that has varied less than this is not scaled up


@dataclass(frozen=True)
class Moments:
    """The count, mean and summed squared deviations of each column, in float64."""

    count: int
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def empty(cls, size: int) -> "Moments":
        return cls(0, np.zeros(size), np.zeros(size))

    def merged(self, rows: np.ndarray) -> "Moments":
        """These moments with new rows added, by Chan's pairwise formula."""
        rows = rows.astype(np.float64)
        count, mean = self.count + len(rows), rows.mean(axis=0)
        shift = mean - self.mean
        between = shift**2 * (self.count * len(rows) / count)
        squares = self.squares + ((rows - mean) ** 2).sum(axis=0) + between
        return Moments(count, self.mean + shift * (len(rows) / count), squares)

    def tensors(self) -> Tensors:
        count = np.array([self.count], np.int64)
        return {"obs.count": count, "obs.mean": self.mean, "obs.squares": self.squares}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> "Moments | None":
        if "obs.count" not in tensors:
            return None
        return cls(int(tensors["obs.count"][0]), tensors["obs.mean"], tensors["obs.squares"])


class Encoder:
    """[…, flat] -> […, features]: the Box columns in order, then a one-hot for each choice."""

    clip = 10.0  # standard deviations

    def __init__(self, space: Space, moments: Moments | None) -> None:
        numbers, choices, firsts, column, hot = [], [], [], 0, 0
        for leaf in space.leaves():
            if isinstance(leaf, Discrete):
                for i, (n, start) in enumerate(zip(leaf.n, leaf.start, strict=True)):
                    choices.append(column + i)
                    firsts.append(hot - start)
                    hot += n
            else:
                numbers += range(column, column + leaf.size)
            column += leaf.size
        self.features = len(numbers) + hot
        self.numbers, self.choices = np.array(numbers, np.int64), np.array(choices, np.int64)
        self.firsts = len(numbers) + np.array(firsts, np.int64)

        self.mean = self.scale = None
        if moments and moments.count:
            std = np.sqrt(moments.squares[self.numbers] / moments.count)
            # In the observations' own precision, so that float64 is rounded only when centred.
            self.mean = moments.mean[self.numbers].astype(space.flat_dtype)
            self.scale = (1 / np.where(std > _CONSTANT, std, 1)).astype(space.flat_dtype)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        numbers = rows[..., self.numbers] if len(self.choices) else rows
        if self.mean is not None:
            numbers = numbers - self.mean
            numbers *= self.scale
            np.minimum(np.maximum(numbers, -self.clip, out=numbers), self.clip, out=numbers)
        if not len(self.choices):
            return numbers.astype(np.float32, copy=False)
        features = np.zeros((*rows.shape[:-1], self.features), np.float32)
        features[..., : len(self.numbers)] = numbers
        hot = rows[..., self.choices].astype(np.int64) + self.firsts
        np.put_along_axis(features, hot, 1, axis=-1)
        return features
