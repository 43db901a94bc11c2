"""Which charts a report has, with the lines of the limits and the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from ..config.model import Limit
from ..promotion.beside import KINDS
from ..promotion.rules import METRICS
from .charts import Level, limit_levels, line_chart
from .curves import Key, RunHistory, numbers_in, pooled_series

Groups = Mapping[str, Sequence[RunHistory]]
_LEARNER = {
    "critic_loss": "Critic loss",
    "actor_loss": "Actor loss",
    "alpha": "Weight of entropy (α)",
}


def score_charts(groups: Groups) -> Iterator[str]:
    """First the metrics that decide or have a limit, in each scenario, and then the others."""
    records = [record for group in groups.values() for record in group]
    ruled = dict.fromkeys(m for r in records for m in (r.rules["metric"], *r.rules["limits"]))
    scenarios = dict.fromkeys(name for record in records for name in record.rules["scenarios"])
    wanted = [(metric, scenario) for metric in ruled for scenario in (None, *scenarios)]
    wanted += [(metric, None) for metric in METRICS if metric not in ruled]
    for metric, scenario in wanted:
        place = () if scenario is None else ("scenarios", scenario)
        title = METRICS[metric].capitalize() if metric in METRICS else metric
        shown = _shown(records, metric)
        if shown[0] == "extremes":
            title = f"{KINDS[shown[2]].capitalize()} {metric} of all episodes"
        elif metric not in METRICS:
            title += ", mean over episodes"
        title += ", deciding seeds" if scenario is None else f", scenario {scenario}"
        levels = [x for name in groups for x in _levels(groups, name, metric, scenario)]
        key = ("evaluation", *place, *shown)
        yield from _chart(groups, title, key, [*dict.fromkeys(levels)])
    yield from _chart(groups, "Return, held out", ("evaluation", "held_out", "mean"))


def training_charts(groups: Groups) -> Iterator[str]:
    records = [record for group in groups.values() for record in group]
    keys = dict.fromkeys(key for each in records for metrics in each.metrics for key in metrics)
    policies = [key[1] for key in keys if key[0] == "metrics" and key[2:] == ("alpha",)]
    wanted: dict[str, Key] = {"Return while collecting": ("rollout_return",)}
    for policy in policies:
        whose = f" of {policy}" if len(policies) > 1 else ""
        wanted |= {title + whose: ("metrics", policy, name) for name, title in _LEARNER.items()}
        wanted[f"Predicted minus realised value{whose}"] = ("evaluation", "critics", policy, "bias")
    wanted |= {k[1]: k for k in keys if k[0] == "custom_metrics" and k[2:] == ("mean",)}
    for key in (key[:-1] for key in keys if key[0] == "limits" and key[-1] == "price"):
        title = limit_title(key[1], key[2], key[3], len(policies))
        ends = [x[(*key, "limit")] for x in records[0].metrics if (*key, "limit") in x]
        levels = [Level("limit", "limit", end) for end in ends[-1:]]
        yield from _chart(groups, title, (*key, "figure"), levels)
        yield from _chart(groups, f"Lagrange multiplier of {title}", (*key, "price"))
    for title, key in wanted.items():
        yield from _chart(groups, title, key)


def limit_title(policy: str, metric: str, end: str, policies: int) -> str:
    whose = f" of {policy}" if policies > 1 else ""
    return f"{metric}{whose} against its {'upper' if end == 'max' else 'lower'} limit"


def _shown(records: Sequence[RunHistory], metric: str) -> Key:
    """Under a limit on every episode, the most extreme of them."""
    given = next((x.rules["limits"][metric] for x in records if metric in x.rules["limits"]), None)
    limit = given and Limit.model_validate(given)
    if limit and limit.of in ("max", "min") and not limit.rate:
        return "extremes", metric, limit.of
    return (metric,)


def _levels(groups: Groups, name: str, metric: str, scenario: str | None) -> Iterator[Level]:
    """With several groups, each line says whose it is, unless all have it."""
    lines = {key: [*_lines(group, metric, scenario)] for key, group in groups.items()}
    for level in lines[name]:
        shared = all(level in each for each in lines.values())
        yield level if shared else level._replace(label=f"{name}: {level.label}")


def _lines(group: Sequence[RunHistory], metric: str, scenario: str | None) -> Iterator[Level]:
    if given := group[0].rules["limits"].get(metric):
        yield from limit_levels(Limit.model_validate(given))
    baselines = [(record.newest_results or {}).get("baseline") for record in group]
    if scenario is not None:
        baselines = [each and each["scenarios"].get(scenario) for each in baselines]
    key = _shown(group, metric)
    tables = [dict(numbers_in(each)) for each in baselines if each]
    if values := [each[key] for each in tables if key in each]:
        yield Level("baseline", "baseline", fmean(values))


def _chart(groups: Groups, title: str, key: Key, levels: Sequence[Level] = ()) -> Iterator[str]:
    """The chart, unless no run has the metric."""
    series = {name: pooled_series(group, *key) for name, group in groups.items()}
    if not any(each.points for each in series.values()):
        return
    first, *others = (record for group in groups.values() for record in group)
    number = first.summary["promoted_round"]
    star = []
    if number and not others and key[0] == "evaluation" and key in first.metrics[number - 1]:
        star = [(first.steps[number - 1], first.metrics[number - 1][key])]
    named = series if len(groups) > 1 else {"": next(iter(series.values()))}
    units = dict.fromkeys("updates" if x.offline else "environment steps" for x in (first, *others))
    yield line_chart(title, named, star, " or ".join(units), levels, () if others else first.steps)
