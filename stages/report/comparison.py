"""How several runs compare, in words and in their settings."""

from statistics import fmean
from typing import Any, NamedTuple

from ..config.resolve import resolve
from ..config.settings import flatten
from ..promotion.rules import METRICS
from .round_charts import Groups


class _Standing(NamedTuple):
    value: float
    low: float
    high: float
    name: str


def compare_in_words(groups: Groups) -> str:
    """On held-out episodes of the rounds that may be shipped, by the first run's metric."""
    records = [record for group in groups.values() for record in group]
    metric, ranked = records[0].rules["metric"], []
    for name, group in groups.items():
        eligible = (each for each in group if each.verdict.standing in ("fit", "no_rules"))
        scores = [each.summary["served"]["held_out"] for each in eligible]
        if scores := [score for score in scores if score and score[metric] is not None]:
            ends = [x for s in scores for x in s["intervals"].get(metric, [s[metric]])]
            label = f"{name} (mean of {len(scores)} seeds)" if len(scores) > 1 else name
            ranked.append(_Standing(fmean(s[metric] for s in scores), min(ends), max(ends), label))
    ranked.sort(reverse=True)

    fit = sum(record.verdict.standing == "fit" for record in records)
    ruled = sum(bool(record.rules["limits"] or record.rules["baseline"]) for record in records)
    words = [f"Runs with rules whose promoted round is fit: {fit} of {ruled}."] if ruled else []
    if ruled > fit:
        words.append("The others are not ranked.")
    if ranked:
        scores = ", ".join(f"{each.name} has {each.value:.4g}" for each in ranked)
        words.append(f"By {METRICS[metric]} on held-out episodes, {scores}.")
    if len(ranked) > 1:
        first, second = ranked[:2]
        if first.low > second.high and first.low < first.high:
            words.append("The best one's interval lies wholly above the next one's.")
        else:
            words.append("The best one's lead over the next may be chance.")
    if any(key.startswith("env.") for key in differing_settings(groups)):
        words.append("Their simulators' settings differ, so the scores may not compare.")
    return " ".join(words)


def differing_settings(groups: Groups) -> dict[str, list[Any]]:
    """Each key on which the groups differ, with each group's value."""
    configs = (resolve([], group[0].summary["config"]).as_json() for group in groups.values())
    settings = [{each.key: each.value for each in flatten(config)} for config in configs]
    return {
        key: [each[key] for each in settings]
        for key, value in settings[0].items()
        if key != "seed" and any(each[key] != value for each in settings)
    }
