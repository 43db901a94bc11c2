"""Line charts as SVG, with no plotting library to install or load."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple, TypeVar

from ..config.model import Limit

Points = Sequence[tuple[float, float]]
T = TypeVar("T")

_LEFT, _RIGHT, _PLOT_HEIGHT, _LINE = 54, 20, 150, 16
_LETTER = 7.3  # a generous width for one, in a font of 12 px
_COLOURS = ("#1f6feb", "#d9730d", "#2da44e", "#a457d4", "#6e7781", "#0a9396")
_LEVEL_COLOURS = {"limit": "#cf222e", "baseline": "#57606a", "mean": "#1f6feb"}
_MAX_POINTS = 400


class Series(NamedTuple):
    points: Points
    band: Sequence[tuple[float, float, float]] = ()
    """(x, low, high)"""


class Level(NamedTuple):
    """A dashed horizontal line."""

    kind: str
    """limit, baseline or mean"""
    label: str
    value: float


@dataclass(frozen=True)
class _Axes:
    xs: list[float]
    ys: list[float]
    top: int
    right: int

    @property
    def bottom(self) -> int:
        return self.top + _PLOT_HEIGHT

    def x(self, value: float) -> float:
        share = (value - self.xs[0]) / (self.xs[-1] - self.xs[0])
        return round(_LEFT + share * (self.right - _LEFT), 1)

    def y(self, value: float) -> float:
        share = (value - self.ys[0]) / (self.ys[-1] - self.ys[0])
        return round(self.bottom - share * _PLOT_HEIGHT, 1)

    def path(self, points: Points) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)

    def across(self, value: float, style: str) -> str:
        return f'<path d="M{_LEFT} {self.y(value)}H{self.right}" {style}/>'


def line_chart(
    title: str,
    series: Mapping[str, Series],
    star: Points = (),
    x_title: str = "environment steps",
    levels: Sequence[Level] = (),
    round_ends: Sequence[int] = (),
    width: int = 356,
) -> str:
    """Each series, with a ring around the points in `star`. The default width fills a phone.

    `round_ends` has the x of each round, for a second axis above the plot.
    """
    lines = {name: _thinned(each.points) for name, each in series.items() if each.points}
    outlines = {name: _outline(_thinned(series[name].band)) for name in lines}
    points = [*star, *(p for each in (*lines.values(), *outlines.values()) for p in each)]
    xs = [x for x, _ in points] or [0]
    ys = [*(y for _, y in points), *(level.value for level in levels)] or [0]
    titles = textwrap.wrap(title, int((width - 20) / (_LETTER + 1)))
    top = _LINE * (len(titles) + 1) + (_LINE if round_ends else 0)
    axes = _Axes(ticks(min(xs), max(xs)), ticks(min(ys), max(ys)), top, width - _RIGHT)

    bold = 'font-weight="bold" font-size="13"'
    parts = [_text(10, 4 + _LINE * number, line, bold) for number, line in enumerate(titles, 1)]
    parts += _grid(axes, x_title, round_ends)
    legend = []
    for number, (name, line) in enumerate(lines.items()):
        colour = _COLOURS[number % len(_COLOURS)]
        if outline := axes.path(outlines[name]):
            parts.append(f'<polygon points="{outline}" fill="{colour}" opacity=".18"/>')
        style = f'stroke="{colour}" stroke-width="2" stroke-linecap="round" stroke-linejoin="round"'
        parts.append(f'<polyline points="{axes.path([line[0], *line])}" fill="none" {style}/>')
        if name:
            legend.append((f"━ {name}", colour))
    for kind, label, value in levels:
        colour = _LEVEL_COLOURS[kind]
        parts.append(axes.across(value, f'class="{kind}" stroke="{colour}" stroke-dasharray="5 3"'))
        legend.append((f"╌ {label} {value:.4g}", colour))
    for x, y in star:
        ring = 'r="5" fill="none" stroke="#000" stroke-width="2"'
        parts.append(f'<circle cx="{axes.x(x)}" cy="{axes.y(y)}" {ring}/>')
        legend.append(("◯ promoted", "#000"))

    x, y = width, axes.bottom + 2 * _LINE
    for text, colour in legend:
        for piece in textwrap.wrap(text, int((width - 20) / _LETTER)):
            if x + len(piece) * _LETTER > width - 10:
                x, y = 10, y + _LINE
            parts.append(_text(x, y, piece, f'fill="{colour}"'))
            x += round((len(piece) + 1) * _LETTER)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y + 10}" '
        f'viewBox="0 0 {width} {y + 10}" role="img" aria-label="{escape(title)}" '
        'font-family="sans-serif" font-size="12" fill="#24292f">'
        f'<rect width="100%" height="100%" rx="6" fill="#fff"/>{"".join(parts)}</svg>'
    )


def _grid(axes: _Axes, x_title: str, round_ends: Sequence[int]) -> Iterator[str]:
    middle, end = 'text-anchor="middle"', 'text-anchor="end"'
    for y in axes.ys:
        yield axes.across(y, 'stroke="#e1e4e8"')
        yield _text(_LEFT - 6, axes.y(y) + 4, _label(y), end)
    yield from (_text(axes.x(x), axes.bottom + _LINE, _label(x), middle) for x in axes.xs)
    yield _text((_LEFT + axes.right) / 2, axes.bottom + 2 * _LINE, x_title, middle)
    if not round_ends:
        return
    yield _text(_LEFT - 10, axes.top - 9, "round", f'{end} fill="#57606a"')
    for number in {max(round(tick), 1) for tick in ticks(1, len(round_ends))}:
        if number <= len(round_ends) and axes.xs[0] <= round_ends[number - 1] <= axes.xs[-1]:
            x = axes.x(round_ends[number - 1])
            yield _text(x, axes.top - 9, str(number), f'{middle} fill="#57606a"')


def limit_levels(limit: Limit, prefix: str = "") -> list[Level]:
    """Its ends that are numbers."""
    return [Level("limit", prefix + x.inside, x.level) for x in limit.ends if x.level != "baseline"]


def time_axis(period: float | None) -> tuple[str, float]:
    """The title of an axis of steps, and what one step is on it."""
    if not period:
        return "step", 1
    units = ("hours", 3600), ("minutes", 60), ("seconds", 1), ("milliseconds", 1e-3)
    name, seconds = next((each for each in units if 10 * period >= each[1]), units[-1])
    return name, period / seconds


def ticks(low: float, high: float) -> list[float]:
    """About five round numbers, from at or below `low` to at or above `high`."""
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 5)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _outline(band: Sequence[tuple[float, float, float]]) -> Points:
    return [*((x, low) for x, low, _ in band), *((x, high) for x, _, high in reversed(band))]


def _thinned(points: Sequence[T]) -> Sequence[T]:
    """At most about _MAX_POINTS, always with the first and the last."""
    stride = max(math.ceil(len(points) / _MAX_POINTS), 1)
    return [*points[:-1:stride], *points[-1:]]


def _label(value: float) -> str:
    for size, unit in (1e6, "M"), (1e3, "k"):
        if max(size, 1e4) <= abs(value) < 1e3 * size:
            return f"{value / size:.5g}{unit}"
    return f"{value:,.6g}"


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
