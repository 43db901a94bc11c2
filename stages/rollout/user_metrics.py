"""The numbers that callbacks leave in episodes, condensed for a manifest."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..envs.playing.episode import Episode
from ..errors import InputError
from ..spaces.definitions import to_numpy
from ..store.entries import Distribution

_QUANTILES = 100


class UserMetrics:
    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, episode: Episode) -> None:
        for kind in "custom_metrics", "hist_data":
            for name, value in getattr(episode, kind).items():
                self._values[kind][str(name)] += _numbers(value, f"{kind}[{name!r}]", episode)

    def condensed(self, kind: str) -> dict[str, Distribution]:
        """A histogram keeps evenly spaced quantiles, which those of other shards can join."""
        kept = _QUANTILES if kind == "hist_data" else 0
        named = sorted(self._values[kind].items())
        return {name: _distribution(np.sort(values), kept) for name, values in named if values}


def _distribution(ordered: np.ndarray, quantiles: int) -> Distribution:
    kept = min(quantiles, len(ordered))
    return Distribution(
        count=len(ordered),
        mean=ordered.mean(),
        min=ordered[0],
        max=ordered[-1],
        quantiles=[ordered[(2 * i + 1) * len(ordered) // (2 * kept)] for i in range(kept)],
    )


def _numbers(value: Any, what: str, episode: Episode) -> list[float]:
    """The finite ones: a NaN stands for a metric that an episode does not have."""
    try:
        array = np.asarray(to_numpy(value), np.float64).ravel()
    except Exception:
        raise InputError(f"episode {episode.id}: {what} is {value!r}, not numbers.") from None
    return array[np.isfinite(array)].tolist()
