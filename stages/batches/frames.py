"""Observations with images, held so that each distinct frame is there once.

A frame is one channel of one picture. A row keeps its other values, and the numbers of its frames.
So a stack of pictures costs no more than its newest, and `new_obs` no more than the next `obs`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..spaces.definitions import Image, Space
from .sample_batch import SampleBatch


@dataclass(frozen=True, eq=False)
class Frames:
    by_image: Sequence[np.ndarray]
    """For each image of the space: [frame, pixels] of uint8, in the order of their first use."""


def split_frames(batch: SampleBatch, space: Space) -> tuple[SampleBatch, Frames]:
    """`obs` and `new_obs` lose their pixels, and `obs_frames` and `new_obs_frames` number them."""
    both = (batch["obs"], batch["new_obs"])
    numbers = []
    by_image = []
    for place, image in space.images:
        seen: dict[bytes, int] = {}
        found = [
            [
                seen.setdefault(frame.tobytes(), len(seen))
                for frame in _frames(rows[i, place], image)
            ]
            for i in range(batch.count)
            for rows in both
        ]
        numbers.append(np.array(found, np.int32).reshape(batch.count, 2, -1))
        by_image.append(np.frombuffer(b"".join(seen), np.uint8).reshape(len(seen), -1))
    compact = batch.copy()
    others = space.number_columns
    for side, name in enumerate(("obs", "new_obs")):
        compact[name] = both[side][:, others]
        compact[f"{name}_frames"] = np.concatenate(numbers, axis=2)[:, side]
    return compact, Frames(by_image)


class WholeRows:
    """Stands for an array of whole flat observations, and builds only the rows that are taken."""

    ndim = 2

    def __init__(
        self, space: Space, others: np.ndarray, numbers: np.ndarray, frames: np.ndarray
    ) -> None:
        """`frames` has, for each row, the `Frames` that its `numbers` refer to."""
        self._space, self._others, self._numbers, self._frames = space, others, numbers, frames

    def __len__(self) -> int:
        return len(self._others)

    def take(self, rows: np.ndarray, axis: int = 0) -> np.ndarray:
        space = self._space
        places = rows.ravel()
        first = 0
        whole = np.empty((len(places), space.size), space.flat_dtype)
        whole[:, space.number_columns] = self._others[places]
        for index, (place, image) in enumerate(space.images):
            numbers = self._numbers[places, first : first + image.frame_count]
            first += image.frame_count
            pairs = zip(self._frames[places], numbers, strict=True)
            pixels = np.array([frames.by_image[index][each] for frames, each in pairs], np.uint8)
            if image.channels_last:
                pixels = pixels.reshape(len(places), -1, image.shape[-1], pixels.shape[-1]).mT
            whole[:, place] = pixels.reshape(len(places), image.size)
        return whole.reshape(*rows.shape, space.size)


def _frames(pixels: np.ndarray, image: Image) -> np.ndarray:
    size = image.size // image.frame_count
    pixels = pixels.astype(np.uint8, copy=False)
    if image.channels_last:
        pixels = pixels.reshape(-1, size, image.shape[-1]).mT
    return pixels.reshape(-1, size)
