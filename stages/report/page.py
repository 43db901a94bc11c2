"""The report: one HTML file that needs nothing else, and runs no script."""

import base64
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..promotion.beside import KINDS
from ..promotion.rules import METRICS
from ..promotion.verdict import sentence
from .comparison import compare_in_words, differing_settings
from .curves import RunHistory, by_settings
from .round_charts import score_charts, training_charts


def render_page(folder: str, **values: Any) -> str:
    """The `page.html.jinja` in one of our packages."""
    jinja = Environment(
        loader=FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters |= {
        "sentence": sentence,
        "label": lambda metric: METRICS.get(metric, metric),
        "kind": KINDS.__getitem__,
        "svg": Markup,  # `line_chart` escapes the text that it is given
        "number": _number,
        "json": partial(json.dumps, ensure_ascii=False),
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    return jinja.get_template(f"{folder}/page.html.jinja").render(values).lstrip()


def render(records: Sequence[RunHistory], damaged: Sequence[str] = ()) -> str:
    groups = {chr(ord("A") + i): group for i, group in enumerate(by_settings(records))}
    return render_page(
        "report",
        title=", ".join(dict.fromkeys(each.summary["config"]["env"]["id"] for each in records)),
        records=records,
        damaged=damaged,
        groups=groups,
        comparison=compare_in_words(groups) if len(records) > 1 else "",
        differences=differing_settings(groups),
        labels=METRICS,
        score_charts=score_charts(groups),
        training_charts=training_charts(groups),
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"
