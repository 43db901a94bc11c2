"""Holding a round's results against the limits, the baseline and another round."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..config.model import Limit
from .entries import Played, Results

_TOLERATED_FAILURES = 0.1
"""Past this share of failed episodes, the survivors are no evidence that a limit is kept."""


@dataclass(frozen=True)
class Rules:
    """What a round must keep to be served."""

    metric: str
    limits: Mapping[str, Limit]
    baseline: str | None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Rules":
        """From a stored config."""
        settings = config["evaluate"]
        limits = {name: Limit.model_validate(limit) for name, limit in settings["limits"].items()}
        return cls(settings["metric"], limits, settings["baseline"])


@dataclass(frozen=True)
class Check:
    passed: bool
    finding: str
    """A clause, such as "its mean of 3 is above the limit of 2"."""


def checks(results: Results, rules: Rules) -> list[Check]:
    """Each limit in each scenario, and then the baseline."""
    found = [
        check
        for scenario, played, _ in results.conditions()
        for check in _limits(played, where(scenario), rules.limits)
    ]
    if results.baseline:
        rival = results.baseline, results.baseline_scenarios
        found.append(duel(results, *rival, "the baseline", rules.metric))
    return found


def objections(results: Results, rules: Rules) -> list[str]:
    return [check.finding for check in checks(results, rules) if not check.passed]


def duel(
    ours: Results, theirs: Played, their_scenarios: Mapping[str, Played], name: str, metric: str
) -> Check:
    """Whether we beat a rival on the same seeds. Failing in more episodes anywhere loses."""
    for scenario, played, _ in ours.conditions():
        rival = theirs if scenario is None else their_scenarios.get(scenario, played)
        failed, their_failed = len(played.failed_episodes), len(rival.failed_episodes)
        if failed > their_failed:  # leaving those out would flatter a policy that breaks it
            episodes = f"{failed} of its episodes{where(scenario)}"
            return Check(
                False, f"the simulator failed in {episodes}, and {their_failed} of {name}'s"
            )
    return compare(ours.scores, theirs, name, metric)


def compare(ours: Played, theirs: Played, name: str, metric: str, place: str = "") -> Check:
    """A tie goes to the higher mean, and then to the rival."""
    new, old = ours.figures(), theirs.figures()
    metric = metric if new[metric] != old[metric] else "mean"
    a, b = new[metric] or 0.0, old[metric] or 0.0
    relation = "is above" if a > b else "is below" if a < b else "only equals"
    label = metric.replace("_", " ")
    return Check(a > b, f"its {label} of {a:.6g}{place} {relation} {name}'s {b:.6g}")


def where(scenario: str | None) -> str:
    return "" if scenario is None else f" in scenario {scenario}"


def _limits(played: Played, place: str, limits: Mapping[str, Limit]) -> Iterator[Check]:
    if not limits:
        return
    failed, figures = len(played.failed_episodes), played.figures()
    total = failed + len(played.returns)
    if failed > _TOLERATED_FAILURES * total:
        episodes = f"{failed} of its {total} episodes{place}"
        yield Check(False, f"the simulator failed in {episodes}, too many to judge the limits")
    for metric, limit in limits.items():
        value = figures[metric]
        stated = f"its {metric} of {value:.6g}{place}"
        if limit.min is not None and value < limit.min:
            yield Check(False, f"{stated} is below the limit of {limit.min:g}")
        elif limit.max is not None and value > limit.max:
            yield Check(False, f"{stated} is above the limit of {limit.max:g}")
        else:
            ends = {"at least": limit.min, "at most": limit.max}
            bounds = " and ".join(f"{words} {x:g}" for words, x in ends.items() if x is not None)
            yield Check(True, f"{stated} keeps the limit of {bounds}")
