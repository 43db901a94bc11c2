"""An assessment as one HTML page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..report.charts import Level, Series, line_chart
from ..report.page import templates
from .assessment import Assessment
from .shifts import TAIL, table

_MOST_SIGNALS = 24


def render(result: Assessment) -> str:
    template = Path(__file__).with_name("page.html.jinja").read_text("utf-8")
    return templates().from_string(template).render(result=result, charts=[*charts(result)])


def charts(result: Assessment, width: int = 356) -> Iterator[str]:
    """A figure of each of the log's episodes, and where most of the reference's lie."""
    logged, known = result.episodes, result.reference.profiles

    def chart(title: str, values: np.ndarray, levels: Sequence[Level]) -> list[str]:
        points = [(n, y) for n, y in enumerate(values.tolist(), 1) if np.isfinite(y)]
        options = {"x_title": "episode of the log", "levels": levels, "width": width}
        return [line_chart(title, {"": Series(points)}, **options)] if points else []

    def usual(values: np.ndarray) -> list[Level]:
        shares = TAIL, 1 - TAIL
        return [
            Level("baseline", f"{x:.0%} of the evidence below", np.quantile(values, x))
            for x in shares
        ]

    if logged:
        texts = {each.name: each.text for each in result.checks}
        order = sorted(enumerate(result.signals), key=lambda x: x[1] not in result.shifted)
        for n, name in order[:_MOST_SIGNALS]:
            figure = "deviation" if ": its deviation" in texts.get(name, "") else "mean"
            ours, theirs = (table(each, f"{figure}s")[:, n] for each in (logged, known))
            title = f"{name}: {figure}{', shifted' * (name in result.shifted)}"
            yield from chart(title, ours, usual(theirs))
        yield from chart("Return", table(logged, "reward"), usual(table(known, "reward")))
        yield from chart("% of steps out of range", 100 * table(logged, "out_of_range"), ())
    for name, limit in result.limits.items():
        ends = ("at least", limit.min), ("at most", limit.max)
        levels = [Level("limit", words, x) for words, x in ends if isinstance(x, int | float)]
        yield from chart(name, np.array(result.figures[name]), levels)
