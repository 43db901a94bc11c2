"""The report: one HTML file that needs nothing else, and runs no script."""

import base64
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ..store.verdict import sentence
from .comparison import compare_in_words, differing_settings
from .curves import Record, by_settings
from .figures import METRICS, score_charts, training_charts


def render(records: Sequence[Record]) -> str:
    groups = {chr(ord("A") + i): group for i, group in enumerate(by_settings(records))}
    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters |= {
        "sentence": sentence,
        "label": METRICS.get,
        "json": partial(json.dumps, ensure_ascii=False),
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    template = Path(__file__).with_name("page.html.jinja").read_text("utf-8")
    page = jinja.from_string(template).render(
        title=", ".join(dict.fromkeys(each.summary["config"]["env"]["id"] for each in records)),
        records=records,
        groups=groups,
        comparison=compare_in_words(groups) if len(records) > 1 else "",
        differences=differing_settings(groups),
        labels=METRICS,
        # `line_chart` escapes the text that it is given.
        score_charts=map(Markup, score_charts(groups)),
        training_charts=map(Markup, training_charts(groups)),
    )
    return page.lstrip()
