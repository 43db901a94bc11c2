"""What a round must keep to be fit to ship."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..config.corners import PREFIX, is_corner
from ..config.model import EvaluateConfig, Limit
from ..config.values import is_signal
from ..store.results import Finding, Status

METRICS = {
    "mean": "mean return",
    "iqm": "interquartile mean",
    "worst_tenth": "worst tenth",
    "success_rate": "success rate",
}
STATUSES: tuple[Status, ...] = ("kept", "open", "broken")
TOLERATED_FAILURES = 0.1
"""Past this share of failed episodes, the survivors are no evidence that a limit is kept."""


@dataclass(frozen=True)
class Rules:
    metric: str
    limits: Mapping[str, Limit]
    baseline: str | None
    confidence: float
    max_episodes: int
    by_cases: bool = False
    """Whether a confirmation plays the test cases of `env.cases`, each once."""

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Rules":
        """From a stored config, which need not be valid in this release."""
        settings = config["evaluate"]
        usual = EvaluateConfig()
        baseline = settings["baseline"]
        return cls(
            metric=settings["metric"],
            limits={name: Limit.model_validate(x) for name, x in settings["limits"].items()},
            baseline=baseline["id"] if isinstance(baseline, Mapping) else baseline,
            confidence=settings.get("confidence", usual.confidence),
            max_episodes=settings.get("max_episodes", usual.max_episodes),
            by_cases=bool(config.get("env", {}).get("cases")),
        )

    def limits_in(self, scenario: str | None) -> Mapping[str, Limit]:
        """A mean is over the whole range of `env.randomize`, so it need not hold at a corner."""
        if not is_corner(scenario):
            return self.limits
        return {name: limit for name, limit in self.limits.items() if limit.is_a_rate(name)}

    @property
    def exist(self) -> bool:
        return bool(self.limits or self.baseline)


def where(scenario: str | None) -> str:
    if scenario is None:
        return ""
    if is_corner(scenario):
        return f" at the corner ({scenario.removeprefix(PREFIX)})"
    return f" in scenario {scenario}"


def describe_limit(limit: Limit) -> str:
    """Such as "at least 2 and at most the baseline's"."""
    levels = ("the baseline's" if x.level == "baseline" else f"{x.level:g}" for x in limit.ends)
    return " and ".join(f"{x.inside} {level}" for x, level in zip(limit.ends, levels, strict=True))


def describe_metric(metric: str, limit: Limit) -> str:
    """What one episode has of it."""
    if metric in ("mean", "iqm", "worst_tenth", "min", "max"):
        return "return"
    words = {"max": "highest", "min": "lowest", "sum": "summed", "mean": "mean", "last": "last"}
    said = limit.of or is_signal(metric)
    return f"{words[limit.over_steps(metric)]} {metric}" if said else metric


def worst_corners(findings: Sequence[Finding]) -> list[Finding]:
    """Of each rule's findings at the corners, only the worst."""

    def gravity(finding: Finding) -> tuple[int, float]:
        return STATUSES.index(finding.status), -(finding.slack or 0.0)

    at_corners = sorted((each for each in findings if is_corner(each.scenario)), key=gravity)
    worst = {each.rule: each for each in at_corners}
    return [each for each in findings if not is_corner(each.scenario) or worst[each.rule] is each]


def describe_mean(metric: str, limit: Limit) -> str:
    """Its mean over episodes, such as "average last info_T"."""
    return f"average {describe_metric(metric, limit)}" if is_signal(metric) else metric


def describe_share(count: int, total: int) -> str:
    if count == total:
        return f"all {total:,}"
    return f"{count:,} of {total:,}" if count else f"none of {total:,}"
