"""How a log's episodes stand to the run's limits."""

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Limit
from ..config.proof import UNSEEN
from ..config.values import ACTION_METRICS
from ..envs.playing.metrics import OVER_STEPS
from ..promotion.rules import describe_limit
from ..promotion.statistics import mean_at_least, mean_at_most, rate_at_least
from ..spaces.action_range import ActionRange
from ..spaces.definitions import Spaces
from ..spaces.names import observed_signal
from ..store.results import Played, Status
from .reference import Expectation
from .shifts import SIGNIFICANCE

_FEWEST = 10  # episodes. Fewer too often agree by chance.


class LimitCheck:
    def __init__(self, name: str, limit: Limit, spaces: Spaces) -> None:
        self.name, self.limit, self._spaces = name, limit, spaces
        self.metrics: list[float] = []
        """Of each episode."""
        self._missing = 0

    def add(self, piece: SampleBatch, whole: bool) -> None:
        """An extreme counts in a piece of any length, such as one that a trip cut short."""
        if whole or self.limit.of in ("max", "min"):
            self.metrics.append(_metric(piece, self.name, self.limit, self._spaces))
            steps = _steps(piece, self.name, self._spaces)
            self._missing += int(np.isnan(steps).sum()) if self.limit.of != "last" else 0

    def judge(self, reference: Expectation, limits: int) -> tuple[Status, str]:
        metrics = np.array(self.metrics, float)
        status, text = _judge(self.name, self.limit, metrics, reference, limits)
        if status == "kept" and self._missing:
            return "open", f"{text}, but {self._missing:,} readings are missing"
        return status, text


def _metric(episode: SampleBatch, name: str, limit: Limit, spaces: Spaces) -> float:
    """NaN if the log does not have it."""

    if name in ("mean", "min", "max"):
        return float(episode["rewards"].sum()) if "rewards" in episode else np.nan
    if name == "length":
        return episode.count
    steps = _steps(episode, name, spaces)
    steps = steps[~np.isnan(steps)]
    return float(OVER_STEPS[limit.over_steps(name)](steps)) if len(steps) else np.nan


def _steps(episode: SampleBatch, name: str, spaces: Spaces) -> np.ndarray:
    if name.startswith("obs_") and (place := observed_signal(spaces.observation, name)) is not None:
        return episode["readings"][:, spaces.observation.number_columns[place]]
    if name in ACTION_METRICS:
        scale = ActionRange(spaces.action)
        return (scale.changes if name == "action_change" else scale.at_a_bound)(episode["actions"])
    return episode[name] if name in episode else np.zeros(0)


def _judge(
    name: str, limit: Limit, values: np.ndarray, reference: Expectation, limits: int
) -> tuple[Status, str]:
    """A limit is broken if the log shows that it is, and open if the log only lies beyond it."""
    values = values[~np.isnan(values)]
    asked = f"{name} {describe_limit(limit)}"
    low, high = (
        _mean(reference.baseline, name) if end == "baseline" else end
        for end in (limit.min, limit.max)
    )
    if not len(values) or (low is None and high is None):
        advice = f". Name its column: --column {name}=…" if name.startswith("info_") else ""
        return "open", f"{asked} is not checked, since the log does not give it{advice}"
    low = -np.inf if low is None else low
    high = np.inf if high is None else high
    significance = SIGNIFICANCE / limits
    if limit.on_each_episode(name):
        passed = int(((values < low) | (values > high)).sum())
        text = f"{asked}: {passed:,} of {len(values):,} episodes lie beyond it"
        if not limit.rate and not limit.uses_baseline:  # a hard limit
            worst = values[np.maximum(values - high, low - values).argmax()]
            return "broken" if passed else "kept", f"{text}, and the worst reached {worst:.5g}"
        rate = limit.rate or UNSEEN
        text += f", and the evidence allows for {100 * rate:g}%"
        if passed and rate_at_least(passed, len(values), significance) > rate:
            return "broken", text
        return "open" if passed > (limit.rate or 0) * len(values) else "kept", text
    least, most = mean_at_least(values, significance), mean_at_most(values, significance)
    shown = len(values) >= _FEWEST and (least > high or most < low)
    text = f"{asked}: it is {values.mean():.4g}"
    if (theirs := _mean(reference.ours, name)) is not None:
        text += f", and was {theirs:.4g} in the evidence"
    return "broken" if shown else "kept" if low <= values.mean() <= high else "open", text


def _mean(played: Played | None, name: str) -> float | None:
    return played.metrics().get(name) if played else None
