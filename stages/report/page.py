"""The report: one HTML file that needs nothing else, and runs no script."""

import base64
import json
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from ..config.settings import flatten
from .charts import line_chart
from .curves import Key, Record, by_settings, pooled_series
from .markup import Markup, table, tag

_HEAD = """<meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline';
media-src data:"><style>
body { font: 15px/1.5 system-ui, sans-serif; color: #24292f; max-width: 1320px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere }
h2 { border-top: 1px solid #d0d7de; padding-top: 1em; margin-top: 1.5em }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr));
  gap: 12px }
.scroll { overflow-x: auto } .note { color: #57606a }
svg { width: 100%; height: auto; border: 1px solid #d0d7de; border-radius: 6px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { text-align: left; padding: 4px 20px 4px 0; border-bottom: 1px solid #e1e4e8 }
video { width: 480px; max-width: 100% } summary { cursor: pointer; margin: .8em 0 }
</style>"""
_METRICS = {
    "mean": "mean",
    "iqm": "interquartile mean",
    "worst_tenth": "worst tenth",
    "success_rate": "success rate",
}
_LEARNER = {"critic_loss": "Critic loss", "actor_loss": "Actor loss", "alpha": "Temperature"}
_NOTE = (
    "Bands and brackets are 95% intervals: over episodes for one run, and over seeds for pooled "
    "runs. Held-out episodes have no say in promotion, so picking the best does not flatter them."
)


def render(records: Sequence[Record]) -> str:
    groups = {chr(ord("A") + i): group for i, group in enumerate(by_settings(records))}
    title = ", ".join(dict.fromkeys(each.summary["config"]["env"]["id"] for each in records))
    body = [tag("h1", title), _overview(groups), tag("p", _NOTE, class_="note")]
    body += [
        _differences(groups),
        tag("h2", "Curves"),
        tag("div", *_charts(groups), class_="charts"),
    ]
    body += [part for record in records for part in _details(record)]
    head = tag("head", Markup(_HEAD), tag("title", f"{title}: tqcflow report"))
    return "<!doctype html>\n" + tag("html", head, tag("body", *body), lang="en")


def _promoted(record: Record) -> dict[str, Any]:
    number = record.summary["promoted_round"]
    return (number and record.summary["rounds"][number - 1]["evaluation"]) or {}


def _figure(played: dict[str, Any] | None, metric: str) -> str:
    if not played or played[metric] is None:
        return "–"
    ends = played["intervals"].get(metric)
    return f"{played[metric]:.4g}" + (f" [{ends[0]:.4g},\xa0{ends[1]:.4g}]" if ends else "")


def _overview(groups: dict[str, list[Record]]) -> Markup:
    rows = []
    for name, group in groups.items():
        scores = [_promoted(each).get("held_out") for each in group]
        for each, score in zip(group, scores, strict=True):
            summary, steps = each.summary, f"{max(each.steps, default=0):,}"
            promoted = f"{summary['promoted_round'] or 'none'}" + ", pinned" * summary["pinned"]
            seed, rounds = summary["config"]["seed"], len(each.steps)
            rows.append([name, each.url, seed, rounds, steps, promoted, _figure(score, "mean")])
        if len(group) > 1 and all(scores):
            mean = f"{fmean(score['mean'] for score in scores if score):.4g}"
            rows.append([name, tag("b", f"mean of {len(group)} seeds"), *[""] * 4, tag("b", mean)])
    return table(["", "run", "seed", "rounds", "steps", "promoted round", "held-out return"], rows)


def _differences(groups: dict[str, list[Record]]) -> Markup | None:
    settings = [{s.key: s.value for s in flatten(g[0].summary["config"])} for g in groups.values()]
    rows = [
        [key, *(json.dumps(own.get(key)) for own in settings)]
        for key, value in settings[0].items()
        if key != "seed" and any(own.get(key) != value for own in settings)
    ]
    return table(["differing setting", *groups], rows) if rows else None


def _charts(groups: dict[str, list[Record]]) -> Iterator[Markup]:
    records = [each for group in groups.values() for each in group]
    keys = dict.fromkeys(key for each in records for figures in each.figures for key in figures)
    policies = [key[1] for key in keys if key[0] == "metrics" and key[2:] == ("alpha",)]
    wanted: dict[str, Key] = {"Return, held out": ("evaluation", "held_out", "mean")}
    wanted |= {f"Evaluation: {label}": ("evaluation", name) for name, label in _METRICS.items()}
    wanted["Return while collecting"] = ("rollout_return",)
    for policy in policies:
        whose = f" of {policy}" if len(policies) > 1 else ""
        wanted |= {title + whose: ("metrics", policy, name) for name, title in _LEARNER.items()}
        wanted[f"Predicted minus realised value{whose}"] = ("evaluation", "critics", policy, "bias")
    wanted |= {k[1]: k for k in keys if k[0] == "custom_metrics" and k[2:] == ("mean",)}

    for title, key in wanted.items():
        if key in keys:
            series = {name: pooled_series(group, *key) for name, group in groups.items()}
            number = records[0].summary["promoted_round"] if len(records) == 1 else None
            own = records[0].figures[number - 1] if number and key[0] == "evaluation" else {}
            star = [(records[0].steps[number - 1], own[key])] if number and key in own else []
            yield Markup(line_chart(title, series if len(groups) > 1 else {"": series["A"]}, star))


def _details(record: Record) -> Iterator[Markup]:
    summary, evaluation = record.summary, _promoted(record)
    yield tag("h2", record.url)
    if evaluation:
        yield tag("h3", f"Round {summary['promoted_round']}, which is promoted")
        yield _scenarios(evaluation)
    if record.video:
        source = f"data:video/mp4;base64,{base64.b64encode(record.video).decode()}"
        yield tag("p", tag("video", src=source, controls="", loop="", muted=""))
    yield tag("h3", "Promotions")
    yield from _decisions(summary)
    yield tag("h3", "Timings")
    rows = []
    for stage in "rollout", "train", "evaluate":
        if times := [x for own in summary["rounds"] if (x := own["seconds"][stage]) is not None]:
            rows.append([stage, len(times), *(f"{f(times):,.2f}" for f in (fmean, max, sum))])
    yield table(["stage", "rounds", "mean seconds", "longest", "total"], rows)
    config = json.dumps(summary["config"], indent=2, ensure_ascii=False)
    yield tag("details", tag("summary", "Config"), tag("pre", config))


def _scenarios(evaluation: dict[str, Any]) -> Markup:
    baseline = evaluation["baseline"]
    conditions = [("held-out seeds", evaluation["held_out"], None)]
    conditions.append(("deciding seeds", evaluation, baseline))
    for name, played in evaluation["scenarios"].items():
        conditions.append((f"scenario {name}", played, baseline and baseline["scenarios"][name]))
    metrics = [metric for metric in _METRICS if evaluation[metric] is not None]
    rows = [
        [name, len(own["returns"]), *(_figure(own, metric) for metric in metrics)]
        + ([_figure(rival, "mean")] if baseline else [])
        for name, own, rival in conditions
        if own
    ]
    labels = [_METRICS[metric] for metric in metrics] + ["baseline's mean"] * bool(baseline)
    return table(["", "episodes", *labels], rows)


def _decisions(summary: dict[str, Any]) -> Iterator[Markup]:
    header, promotions, rejections = ["round", "decision", "reason"], [], []
    for own in summary["rounds"]:
        if evaluation := own["evaluation"]:
            kind = "regressed" if evaluation["regressed"] else "rejected"
            rows, kind = (promotions, "promoted") if evaluation["promoted"] else (rejections, kind)
            rows.append([own["round"], kind, evaluation["reason"]])
    for pin in summary["pins"]:
        kind = f"{'pinned' if pin['round'] else 'unpinned'} on {pin['time'][:10]}"
        promotions.append([pin["round"], kind, pin["reason"]])
    yield table(header, promotions)
    if rejections:
        label = tag("summary", f"Not promoted: {len(rejections)}")
        yield tag("details", label, table(header, rejections))
