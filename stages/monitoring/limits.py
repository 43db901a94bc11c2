"""How a log's episodes stand to the run's limits."""

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.model import Limit
from ..config.proof import UNSEEN
from ..envs.figures import OVER_STEPS
from ..promotion.rules import describe_limit
from ..promotion.statistics import mean_at_least, rate_at_least
from ..spaces.action_range import ActionRange
from ..spaces.definitions import Spaces
from ..spaces.names import observed_signal
from ..store.results import Played, Status
from .reference import Reference
from .shifts import RISK


def figure_of(episode: SampleBatch, name: str, limit: Limit, spaces: Spaces) -> float:
    """NaN if the log does not have it."""
    if name in ("mean", "min", "max"):
        return float(episode["rewards"].sum()) if "rewards" in episode else np.nan
    if name == "length":
        return episode.count
    steps = episode[name] if name in episode else np.zeros(0)
    if name.startswith("obs_") and (place := observed_signal(spaces.observation, name)) is not None:
        numbers = spaces.observation.columns_of(lambda leaf: leaf.type != "image")
        steps = episode["obs"][:, numbers[place]]
    if name in ("action_change", "saturation"):
        scale = ActionRange(spaces.action)

        steps = (scale.changes if name == "action_change" else scale.at_a_bound)(episode["actions"])
    steps = steps[np.isfinite(steps)]
    return float(OVER_STEPS[limit.over_steps(name)](steps)) if len(steps) else np.nan


def judge(
    name: str, limit: Limit, values: np.ndarray, reference: Reference, limits: int
) -> tuple[Status, str]:
    """A limit is broken if the log shows that it is, and open if the log only lies beyond it."""
    values, asked = values[np.isfinite(values)], f"{name} {describe_limit(limit)}"
    low, high = (
        _mean(reference.baseline, name) if end == "baseline" else end
        for end in (limit.min, limit.max)
    )
    if not len(values) or (low is None and high is None):
        advice = f" Name its column: --column {name}=…" if name.startswith("info_") else ""
        return "open", f"{asked} is not checked, since the log does not give it.{advice}".rstrip(
            "."
        )
    low, high, risk = (
        -np.inf if low is None else low,
        np.inf if high is None else high,
        RISK / limits,
    )
    if limit.on_each_episode(name):
        passed, rate = int(((values < low) | (values > high)).sum()), limit.rate or UNSEEN
        shown = passed and rate_at_least(passed, len(values), risk) > rate
        text = (
            f"{asked}: {passed} of {len(values)} episodes lie beyond it, and the evidence allows "
            f"for {100 * rate:g}%"
        )
        return "broken" if shown else "open" if passed > (limit.rate or 0) * len(
            values
        ) else "kept", text
    shown = len(values) > 1 and (
        mean_at_least(values, risk) > high or -mean_at_least(-values, risk) < low
    )
    text = f"{asked}: it is {values.mean():.4g}"
    if (theirs := _mean(reference.ours, name)) is not None:
        text += f", and was {theirs:.4g} in the evidence"
    return "broken" if shown else "kept" if low <= values.mean() <= high else "open", text


def _mean(played: Played | None, name: str) -> float | None:
    return played.figures().get(name) if played else None
