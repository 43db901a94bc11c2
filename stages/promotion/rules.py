"""What a round must keep to be fit to ship."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..config.model import EvaluateConfig, Limit

METRICS = {
    "mean": "mean return",
    "iqm": "interquartile mean",
    "worst_tenth": "worst tenth",
    "success_rate": "success rate",
}
TOLERATED_FAILURES = 0.1
"""Past this share of failed episodes, the survivors are no evidence that a limit is kept."""


@dataclass(frozen=True)
class Rules:
    metric: str
    limits: Mapping[str, Limit]
    baseline: str | None
    confidence: float

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Rules":
        """From a stored config, which need not be valid in this release."""
        settings = config["evaluate"]
        limits = {name: Limit.model_validate(limit) for name, limit in settings["limits"].items()}
        confidence = settings.get("confidence", EvaluateConfig().confidence)
        return cls(settings["metric"], limits, settings["baseline"], confidence)

    @property
    def exist(self) -> bool:
        return bool(self.limits or self.baseline)


def where(scenario: str | None) -> str:
    return "" if scenario is None else f" in scenario {scenario}"


def describe_limit(limit: Limit) -> str:
    """Such as "at least 2 and at most the baseline's"."""
    ends = {"at least": limit.min, "at most": limit.max}
    return " and ".join(f"{words} {describe_end(x)}" for words, x in ends.items() if x is not None)


def describe_end(end: float | str) -> str:
    return "the baseline's" if isinstance(end, str) else f"{end:g}"


def describe_figure(figure: str, limit: Limit) -> str:
    """What one episode has of it."""
    if figure in ("mean", "iqm", "worst_tenth", "min", "max"):
        return "return"
    word = {"max": "highest", "min": "lowest", "sum": "summed", "mean": "mean"}.get(limit.of or "")
    return f"{word} {figure}" if word else figure
