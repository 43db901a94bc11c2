"""Observation and action spaces as plain data, and their values as flat rows.

They are stored with a run, so that training and serving need no simulator.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

Shape = tuple[int, ...]


class _Space(BaseModel):
    model_config = ConfigDict(frozen=True)

    def leaves(self) -> Iterator["Box | Discrete"]:
        """The parts that are not containers, in the order of a flat row."""
        raise NotImplementedError

    def _parts(self, value: Any, dtype: np.dtype, where: str, lead: Shape) -> Iterator[np.ndarray]:
        """`lead` is the batch's axis, if there is one."""
        raise NotImplementedError

    def unflatten(self, row: np.ndarray) -> Any:
        """The value that a flat row, or a batch of them, stands for, in each part's shape."""
        raise NotImplementedError

    @cached_property
    def size(self) -> int:
        """The length of a flat row."""
        return sum(math.prod(leaf.shape) for leaf in self.leaves())

    @cached_property
    def flat_dtype(self) -> np.dtype:
        """float32, unless a part has values that it cannot hold, or all are images."""
        if self.images and not self.without_images.size:
            return np.dtype(np.uint8)
        return np.result_type(np.float32, *(leaf.dtype for leaf in self.leaves()))

    @property
    def placed_leaves(self) -> list[tuple[slice, "Box | Discrete"]]:
        """Each leaf, with its columns in a flat row."""
        ends = np.cumsum([leaf.size for leaf in self.leaves()]).tolist()
        return [(slice(end - x.size, end), x) for end, x in zip(ends, self.leaves(), strict=True)]

    @property
    def images(self) -> list[tuple[slice, "Image"]]:
        return [(place, leaf) for place, leaf in self.placed_leaves if isinstance(leaf, Image)]

    @property
    def without_images(self) -> "Tuple":
        return Tuple(spaces=tuple(x for x in self.leaves() if not isinstance(x, Image)))

    def columns_of(self, wanted: Callable[["Box | Discrete"], bool]) -> np.ndarray:
        """Where the leaves of some kind lie in a flat row."""
        places = (range(x.start, x.stop) for x, leaf in self.placed_leaves if wanted(leaf))
        return np.array([column for place in places for column in place], np.int64)

    @property
    def number_columns(self) -> np.ndarray:
        """Of all but the images."""
        return self.columns_of(lambda leaf: not isinstance(leaf, Image))

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest flat row, in float64."""
        low, high = np.concatenate([leaf.bounds() for leaf in self.leaves()], axis=1)
        return low, high

    def flatten(self, value: Any) -> np.ndarray:
        """A new flat row. A ValueError says how the value does not fit the space."""
        return np.concatenate([*self._parts(value, self.flat_dtype, "it", ())])

    def flatten_batch(self, values: Any, count: int) -> np.ndarray:
        """[count, flat], from values whose every part has that axis in front."""
        return np.hstack([*self._parts(values, self.flat_dtype, "it", (count,))])


def to_numpy(value: Any) -> Any:
    """A torch tensor's values, whatever its device and gradient. Anything else stays as it is."""
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def is_finite(row: np.ndarray) -> bool:
    """Of a flat row. For a short one, Python's sum is several times as fast as numpy's test."""
    return (len(row) < 100 and math.isfinite(sum(row.tolist()))) or bool(np.isfinite(row).all())


def _leaf_values(value: Any, shape: Shape, dtype: np.dtype, where: str, lead: Shape) -> np.ndarray:
    try:
        array = np.asarray(to_numpy(value), dtype)
    except OverflowError:
        raise ValueError(f"{where} holds a number that is too large for a float") from None
    except Exception:  # an array library may raise anything when it is converted
        raise ValueError(f"{where} is {value!r}, not an array of numbers") from None
    if array.shape != lead + shape:
        raise ValueError(f"{where} has shape {array.shape}, but its space has shape {lead + shape}")
    return array.reshape(*lead, math.prod(shape))


class Box(_Space):
    type: Literal["box"] = "box"
    shape: tuple[int, ...]
    dtype: str
    # Flat, or a single value for all. None is unbounded.
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray, dtype: Any) -> "Box":
        def compact(bounds: np.ndarray) -> tuple[float | None, ...]:
            values = tuple(float(x) if np.isfinite(x) else None for x in bounds.ravel())
            return values[:1] if len(set(values)) == 1 else values

        name = np.dtype(dtype).name
        return cls(shape=low.shape, dtype=name, low=compact(low), high=compact(high))

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low = [-math.inf if x is None else x for x in self.low]
        high = [math.inf if x is None else x for x in self.high]
        return np.resize(low, self.size), np.resize(high, self.size)

    def leaves(self) -> Iterator["Box"]:
        yield self

    def flatten(self, value: Any) -> np.ndarray:
        is_array = type(value) is np.ndarray
        if is_array and value.shape == self.shape and value.dtype == self.own_dtype:
            return value.astype(self.flat_dtype).ravel()  # the usual case needs no more checks
        return super().flatten(value)

    @cached_property
    def own_dtype(self) -> np.dtype:
        return np.dtype(self.dtype)

    def _parts(self, value: Any, dtype: np.dtype, where: str, lead: Shape) -> Iterator[np.ndarray]:
        yield _leaf_values(value, self.shape, dtype, where, lead)

    def unflatten(self, row: np.ndarray) -> np.ndarray:
        value = row.astype(self.own_dtype)
        return value if len(self.shape) == 1 else value.reshape(row.shape[:-1] + self.shape)

    def __str__(self) -> str:
        style: Any = {"precision": 4, "threshold": 8, "separator": ", "}
        low, high = (
            np.array2string(b[:1] if len(set(b)) == 1 else b, **style) for b in self.bounds()
        )
        return f"Box({low}, {high}, {self.shape}, {self.dtype})"


class Image(Box):
    """Pixels from 0 to 255: one picture, or a stack of them. A frame is one channel of one."""

    type: Literal["image"] = "image"  # pyright: ignore[reportIncompatibleVariableOverride]
    channels_last: bool

    @property
    def frame_shape(self) -> Shape:
        return self.shape[-3:-1] if self.channels_last else self.shape[-2:]

    @property
    def frame_count(self) -> int:
        return self.size // math.prod(self.frame_shape)

    def _parts(self, value: Any, dtype: np.dtype, where: str, lead: Shape) -> Iterator[np.ndarray]:
        if getattr(value, "dtype", None) != np.dtype(np.uint8):
            pixels = _leaf_values(value, self.shape, np.dtype(float), where, lead)
            if not ((pixels >= 0) & (pixels <= 255) & (pixels % 1 == 0)).all():
                raise ValueError(f"{where} is an image, but not of whole numbers from 0 to 255")
        yield _leaf_values(value, self.shape, dtype, where, lead)


class Discrete(_Space):
    """One choice (shape `()`), or as Gymnasium's MultiDiscrete, several."""

    type: Literal["discrete"] = "discrete"
    shape: tuple[int, ...] = ()
    n: tuple[int, ...]
    start: tuple[int, ...]

    @property
    def dtype(self) -> str:
        return "int16" if max(map(abs, self.start)) + max(self.n) < 2**15 else "int64"

    @property
    def choices(self) -> int:
        """Of all its parts together."""
        return math.prod(self.n)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.start, float), np.add(self.start, self.n) - 1.0

    def leaves(self) -> Iterator["Discrete"]:
        yield self

    def unflatten(self, row: np.ndarray) -> np.ndarray | int:
        shape = row.shape[:-1] + self.shape
        return row.astype(np.int64).reshape(shape) if shape else int(row[0])

    def _parts(self, value: Any, dtype: np.dtype, where: str, lead: Shape) -> Iterator[np.ndarray]:
        values = _leaf_values(value, self.shape, dtype, where, lead)
        indices = values - self.start
        if not ((indices % 1 == 0) & (indices >= 0) & (indices < self.n)).all():
            raise ValueError(f"{where} is {value}, which is not in {self}")
        yield values

    def __str__(self) -> str:
        n, start = (list(x) if self.shape else x[0] for x in (self.n, self.start))
        name = "MultiDiscrete" if self.shape else "Discrete"
        return f"{name}({n}, start={start})" if any(self.start) else f"{name}({n})"


class Dict(_Space):
    """Its parts lie in a flat row in the order of their keys, however they were written."""

    type: Literal["dict"] = "dict"
    spaces: dict[str, "Space"]

    def leaves(self) -> Iterator[Box | Discrete]:
        for key in sorted(self.spaces):
            yield from self.spaces[key].leaves()

    def _parts(self, value: Any, dtype: np.dtype, where: str, lead: Shape) -> Iterator[np.ndarray]:
        for key in sorted(self.spaces):
            if not isinstance(value, Mapping) or key not in value:
                raise ValueError(f"{where} has no key {key!r}")
            yield from self.spaces[key]._parts(value[key], dtype, f"its part {key!r}", lead)

    def columns(self, key: str) -> slice:
        """Where one part lies in a flat row."""
        start = sum(space.size for other, space in self.spaces.items() if other < key)
        return slice(start, start + self.spaces[key].size)

    def unflatten(self, row: np.ndarray) -> dict[str, Any]:
        return {key: x.unflatten(row[..., self.columns(key)]) for key, x in self.spaces.items()}

    def __str__(self) -> str:
        return f"Dict({', '.join(f'{k}: {space}' for k, space in sorted(self.spaces.items()))})"


class Tuple(_Space):
    type: Literal["tuple"] = "tuple"
    spaces: tuple["Space", ...]

    def leaves(self) -> Iterator[Box | Discrete]:
        for space in self.spaces:
            yield from space.leaves()

    def _parts(self, value: Any, dtype: np.dtype, where: str, lead: Shape) -> Iterator[np.ndarray]:
        if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(self.spaces):
            raise ValueError(f"{where} is not a tuple of {len(self.spaces)} parts")
        for i, space in enumerate(self.spaces):
            yield from space._parts(value[i], dtype, f"its part {i}", lead)

    def unflatten(self, row: np.ndarray) -> tuple[Any, ...]:
        parts = np.split(row, np.cumsum([space.size for space in self.spaces])[:-1], axis=-1)
        return tuple(space.unflatten(part) for space, part in zip(self.spaces, parts, strict=True))

    def __str__(self) -> str:
        return f"Tuple({', '.join(map(str, self.spaces))})"


Space = Annotated[Box | Image | Discrete | Dict | Tuple, Field(discriminator="type")]


class Spaces(BaseModel):
    """What one policy sees, and what it may do."""

    model_config = ConfigDict(frozen=True)

    observation: Space
    action: Space

    @cached_property
    def discrete(self) -> Discrete | None:
        """All the discrete parts of an action as one, if it has any."""
        parts = [leaf for leaf in self.action.leaves() if isinstance(leaf, Discrete)]
        if not parts or isinstance(self.action, Discrete):
            return parts[0] if parts else None
        n, start = (tuple(x for part in parts for x in getattr(part, k)) for k in ("n", "start"))
        return Discrete(shape=(len(n),), n=n, start=start)

    @property
    def choices(self) -> int:
        """The number of joint discrete actions, or 0 if all are continuous."""
        return self.discrete.choices if self.discrete else 0

    @property
    def continuous_size(self) -> int:
        return self.action.size - (self.discrete.size if self.discrete else 0)

    def seen(
        self, base_action: bool, last_action: bool, history: int = 0, bounds: bool = False
    ) -> "Spaces":
        """What a policy's networks and its replay have: see `policy/seen.py`."""

        def numbers(size: int, dtype: str = "float32") -> Box:
            return Box(shape=(size,), dtype=dtype, low=(None,), high=(None,))

        more: list[Space] = []
        if base_action:
            more.append(numbers(self.action.size, self.action.flat_dtype.name))
        if history:
            more.append(numbers(self.history_size(history)))
        if last_action:
            for leaf in self.action.leaves():
                if isinstance(leaf, Discrete):
                    more.append(Discrete(shape=leaf.shape, n=leaf.n, start=(0,) * leaf.size))
                else:
                    more.append(numbers(leaf.size))
            more.append(numbers(1))
        if bounds:
            more.append(numbers(2 * self.action.size))
        if not more:
            return self
        return Spaces(observation=Tuple(spaces=(self.observation, *more)), action=self.action)

    def history_size(self, steps: int) -> int:
        """See `policy/history.py`."""
        return steps and self.observation.without_images.size + steps * self.action.size + 1

    def fits(self, other: "Spaces") -> bool:
        """Whether a policy for one can play the other: only their Boxes' bounds may differ."""
        return _layout(self.model_dump()) == _layout(other.model_dump())

    def shapes_only(self) -> "Spaces":
        """A Box of very many values loses its bounds, which would make a message too large."""
        return Spaces.model_validate(_with_few_bounds(self.model_dump()))

    def __str__(self) -> str:
        return f"observations {self.observation}, actions {self.action}"


class ObservedRange(NamedTuple):
    """What a brief try of a simulator gave, for each value of a flat observation."""

    mean: list[float]
    deviation: list[float]
    start_mean: list[float]
    start_deviation: list[float]
    largest_step: list[float]


def _layout(tree: Any) -> Any:
    if isinstance(tree, tuple):
        return [*map(_layout, tree)]
    if not isinstance(tree, dict):
        return tree
    return tree["shape"] if tree.get("type") == "box" else {k: _layout(x) for k, x in tree.items()}


def _with_few_bounds(tree: Any) -> Any:
    if isinstance(tree, tuple):
        return [*map(_with_few_bounds, tree)]
    if not isinstance(tree, dict):
        return tree
    if tree.get("type") == "box" and len(tree["low"]) + len(tree["high"]) > 200:
        return tree | {"low": [-1], "high": [1]}
    return {key: _with_few_bounds(part) for key, part in tree.items()}
