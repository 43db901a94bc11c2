"""A run's summary in Markdown: the verdict, curves, decisions, rounds and the config."""

import base64
import json
import math
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from ...stages.promotion.verdict import MARKS, sentence, verdict
from ...stages.report.charts import Points, Series, line_chart
from ...stages.report.plans import describe_newest_plan
from ...stages.report.round_charts import limit_title
from ...stages.report.summary import summarize
from ...stages.store.rounds import Round
from ...stages.store.state import State
from .names import short_name
from .printing import columns, round_rows

_TABLE_ROWS, _MAX_CUSTOM, _MAX_POINTS, _DECISIONS, WIDTH = 50, 12, 200, 10, 640
_METRICS = {"critic_loss": "Critic loss", "alpha": "Weight of entropy (α)"}


def summary_page(url: str, state: State) -> str:
    shown = _shown_rounds(state)
    summary = summarize(state, shown)
    rounds, config, best = summary["rounds"], summary["config"], summary["promoted_round"]
    collects = config["rollout"]["steps"]
    steps = [each.steps_before + each.env_steps if collects else each.number for each in shown]
    picture = partial(_picture, x_title="environment steps" if collects else "round")

    def curve(*keys: str) -> Points:
        values = rounds
        for key in keys:
            values = [value and value.get(key) for value in values]
        return [(x, y) for x, y in zip(steps, values, strict=True) if isinstance(y, float)]

    parts = [f"# {_text(short_name(url)[:40])}", *_verdict(url, state)]
    parts.append(f"{_literal(config['env']['id'])} in {_literal(url)}")
    evaluation = best and state.rounds[best - 1].evaluation
    place = best and (state.steps_through(best) if collects else best)
    star = [(place, evaluation.scores.mean)] if evaluation else []
    returns = {"evaluation": curve("evaluation", "mean"), "rollout": curve("rollout_return")}
    returns["baseline"] = curve("evaluation", "baseline", "mean")
    parts.append(picture("Return", returns, star))
    policies = dict.fromkeys(name for each in rounds for name in each["metrics"] or ())
    for key, title in _METRICS.items():
        parts.append(picture(title, {name: curve("metrics", name, key) for name in policies}))
    for name, metrics in (rounds[-1].get("limits") or {}).items():
        for metric, end in ((metric, end) for metric, ends in metrics.items() for end in ends):
            key = ("limits", name, metric, end)
            title = limit_title(name, metric, end, len(policies))
            lines = {"trial": curve(*key, "figure"), "limit": curve(*key, "limit")}
            parts.append(picture(title, lines))
            parts.append(
                picture(f"Lagrange multiplier of {title}", {"multiplier": curve(*key, "price")})
            )

    names = dict.fromkeys(
        n for each in rounds for n in (each["evaluation"] or {}).get("scenarios", ())
    )
    if names:
        each = {name: curve("evaluation", "scenarios", name, "mean") for name in names}
        parts.append(picture("Return in each scenario", each))
    if curve("evaluation", "success_rate"):
        parts.append(picture("Success rate", {"evaluation": curve("evaluation", "success_rate")}))
    if len(policies) > 1:
        each = {name: curve("evaluation", "policies", name, "mean") for name in policies}
        parts.append(picture("Return of each policy", each))
    for name in [*rounds[-1]["custom_metrics"]][:_MAX_CUSTOM]:
        metrics = {kind: curve("custom_metrics", name, kind) for kind in ("mean", "min", "max")}
        parts.append(picture(name, metrics))
    for name, histogram in [*rounds[-1]["histograms"].items()][:_MAX_CUSTOM]:
        edges = histogram["edges"]
        heights = [0, *histogram["counts"], 0]
        outline = [(x, y) for i, x in enumerate(edges) for y in heights[i : i + 2]]
        parts.append(picture(name, {f"round {shown[-1].number}": outline}, x_title="value"))

    if plan := describe_newest_plan(state):
        parts += [f"## The plan of round {state.last_trained}", _bullets(plan)]
    parts += _decisions(summary)
    rows = round_rows(summary)
    newest = f"The newest {_TABLE_ROWS}" if len(rows) > _TABLE_ROWS else "Newest"
    table = [columns(summary), ["--:"] * len(columns(summary)), *reversed(rows[-_TABLE_ROWS:])]
    parts += ["## Rounds", f"{newest} first. A star marks the promoted one."]
    parts.append("\n".join(f"| {' | '.join(row)} |".replace("*", "★") for row in table))
    # Indented, so that no text of the user's can end the block.
    parts += ["## Config", re.sub(r"(?m)^", "    ", json.dumps(config, indent=2))]
    return "\n\n".join(parts)


def findings_page(headline: str, detail: str, lines: list[str], charts: Iterable[str]) -> str:
    pictures = (_image("chart", chart) for chart in charts)
    return "\n\n".join([f"**{_text(headline)}** {_text(detail)}", _bullets(lines), *pictures])


def _verdict(url: str, state: State) -> list[str]:
    words = verdict(state, url)
    lines = [f"{MARKS[each.status]} {sentence(each.text)}" for each in words.findings]
    opening = f"**{_text(words.headline)}** {_text(f'{words.detail} {words.advice}')}"
    return [opening, _bullets([*words.differences, *lines, *words.notes])]


def _decisions(summary: dict[str, Any]) -> list[str]:
    changes = [
        f"Round {each['round']} was promoted: {each['reason']}."
        if each["round"]
        else f"No round was left promoted: {each['reason']}."
        for each in summary["promotions"]
    ]
    rejections = [
        f"Round {each['round']} was not promoted: {each['evaluation']['reason']}."
        for each in summary["rounds"]
        if each["evaluation"]
        and not each["evaluation"]["promoted"]
        and each["round"] != summary["promoted_round"]
    ]
    reruns = [
        f"Round {each['round']} {each['stage']} ran with {json.dumps(each['settings'])}."
        for each in summary["reruns"]
    ]
    parts = []
    for title, lines in ("Promotions", changes), ("Not promoted", rejections), ("Reruns", reruns):
        if lines:
            parts += [f"## {title}", _bullets(lines[::-1][:_DECISIONS])]
    return parts


def _shown_rounds(state: State) -> list[Round]:
    """The newest, the promoted one, and one from each stretch of the run: a scored one if any."""
    rounds, last = state.rounds, len(state.rounds)
    numbers = {*range(max(last - _TABLE_ROWS, 0) + 1, last + 1), state.promoted_round or last}
    stride = math.ceil(last / _MAX_POINTS)
    for first in range(1, last + 1, stride):
        stretch = range(first, min(first + stride, last + 1))
        numbers.add(next((n for n in stretch if rounds[n - 1].evaluation), first))
    return [rounds[number - 1] for number in sorted(numbers)]


def _picture(title: str, series: dict[str, Points], star: Points = (), **options: Any) -> str:
    lines = {name: Series(points) for name, points in series.items()}
    return _image(title, line_chart(title, lines, star, width=WIDTH, **options))


def _image(title: str, chart: str) -> str:
    data = base64.b64encode(chart.encode()).decode()
    alternative = re.sub(r"[\W_]+", " ", title)
    return f"![{alternative}](data:image/svg+xml;base64,{data})"


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _text(text: str) -> str:
    """With a backslash before all punctuation, so that none of it is markup or a link."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text.split()))


def _literal(text: str) -> str:
    """As inline code, where nothing is markup or a link."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.splitlines())} {fence}"
