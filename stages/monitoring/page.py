"""An assessment as one HTML page."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from ..report.charts import Level, Series, limit_levels, line_chart
from ..report.page import render_page
from .assessment import Assessment, Check
from .shifts import TAIL, table

_MOST_SIGNALS, _MOST_POINTS = 24, 400


def render(result: Assessment) -> str:
    colour = "breach" if not result.fits else "unproven" if result.open_limits else "fit"
    subject = f"{result.run} and {', '.join(result.logs)}, on {result.date}"
    return _page(colour, subject, result.headline, result.detail, result.checks, charts(result))


def render_failure(subject: str, cause: str) -> str:
    """It replaces an earlier page, which would be taken for today's."""
    date = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    return _page(
        "unproven", f"{subject}, on {date}", "The log could not be checked.", cause, [], []
    )


def _page(
    colour: str,
    subject: str,
    headline: str,
    detail: str,
    checks: list[Check],
    charts: Iterable[str],
) -> str:
    words = {"colour": colour, "subject": subject, "headline": headline, "detail": detail}
    return render_page("monitoring", checks=checks, charts=[*charts], **words)


def charts(result: Assessment, width: int = 356) -> Iterator[str]:
    """A metric of each of the log's episodes, and where most of the reference's lie."""
    logged, known = result.episodes, result.reference.profiles

    def chart(title: str, values: np.ndarray, levels: Sequence[Level]) -> list[str]:
        # A long log keeps the episode of each stretch that lies furthest out.
        known = np.flatnonzero(np.isfinite(values))
        middle = np.median(values[known]) if len(known) else 0
        stretches = np.array_split(known, _MOST_POINTS)
        shown = [x[np.abs(values[x] - middle).argmax()] for x in stretches if len(x)]
        points = [(int(n) + 1, float(values[n])) for n in shown]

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
            metric = "deviation" if ": its deviation" in texts.get(name, "") else "mean"
            ours, theirs = (table(each, f"{metric}s")[:, n] for each in (logged, known))
            title = f"{name}: {metric}, shifted" if name in result.shifted else f"{name}: {metric}"
            yield from chart(title, ours, usual(theirs))
        yield from chart("Return", table(logged, "reward"), usual(table(known, "reward")))
        yield from chart("% of steps out of range", 100 * table(logged, "out_of_range"), ())
    for name, check in result.limits.items():
        yield from chart(name, np.array(check.metrics), limit_levels(check.limit))
