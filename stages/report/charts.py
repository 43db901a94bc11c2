"""Line charts as SVG, with no plotting library to install or load."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple, TypeVar

Points = Sequence[tuple[float, float]]
T = TypeVar("T")


class Series(NamedTuple):
    points: Points
    band: Sequence[tuple[float, float, float]] = ()
    """(x, low, high)"""


WIDTH, HEIGHT = 640, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 24, 34, 38
_COLOURS = ("#1f6feb", "#8b949e", "#d9730d", "#2da44e", "#a457d4", "#cf222e")
_MAX_POINTS = 400


def line_chart(
    title: str, series: Mapping[str, Series], star: Points = (), x_title: str = "environment steps"
) -> str:
    """Each series, with a ring around the points in `star`."""
    lines = {name: _thinned(own.points) for name, own in series.items()}
    outlines = {name: _outline(_thinned(own.band)) for name, own in series.items()}
    everything = [*star, *(p for own in (*lines.values(), *outlines.values()) for p in own)] or [
        (0, 0)
    ]
    xs = ticks(min(x for x, _ in everything), max(x for x, _ in everything))
    ys = ticks(min(y for _, y in everything), max(y for _, y in everything))

    def place(x: float, y: float) -> tuple[float, float]:
        across = (x - xs[0]) / (xs[-1] - xs[0]) * (WIDTH - _LEFT - _RIGHT)
        up = (y - ys[0]) / (ys[-1] - ys[0]) * (HEIGHT - _TOP - _BOTTOM)
        return round(_LEFT + across, 1), round(HEIGHT - _BOTTOM - up, 1)

    def path(points: Points) -> str:
        return " ".join("{},{}".format(*place(*point)) for point in points)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" rx="6" fill="#fff"/>']
    parts.append(_text(_LEFT, 20, title, 'font-weight="bold" font-size="13"'))
    for y in ys:
        height = place(xs[0], y)[1]
        parts.append(f'<path d="M{_LEFT} {height}H{WIDTH - _RIGHT}" stroke="#e1e4e8"/>')
        parts.append(_text(_LEFT - 6, height + 4, _label(y), 'text-anchor="end"'))
    middle = 'text-anchor="middle"'
    parts += [_text(place(x, ys[0])[0], HEIGHT - _BOTTOM + 16, _label(x), middle) for x in xs]
    parts.append(_text((WIDTH + _LEFT) / 2, HEIGHT - 6, x_title, middle))

    legend = []
    for number, (name, points) in enumerate(lines.items()):
        if not points:
            continue
        colour = _COLOURS[number % len(_COLOURS)]
        if outlines[name]:
            parts.append(
                f'<polygon points="{path(outlines[name])}" fill="{colour}" opacity=".18"/>'
            )
        line = f'stroke="{colour}" stroke-width="2" stroke-linecap="round" stroke-linejoin="round"'
        parts.append(f'<polyline points="{path([points[0], *points])}" fill="none" {line}/>')
        legend += [f'<tspan dx="12" fill="{colour}">━ {escape(name)}</tspan>'] * bool(name)
    for x, y in (place(*point) for point in star):
        parts.append(
            f'<circle cx="{x}" cy="{y}" r="5" fill="none" stroke="#000" stroke-width="2"/>'
        )
        legend.append('<tspan dx="12">◯ promoted</tspan>')
    parts.append(f'<text x="{WIDTH - _RIGHT}" y="20" text-anchor="end">{"".join(legend)}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}" '
        f'font-family="sans-serif" font-size="11" fill="#24292f">{"".join(parts)}</svg>'
    )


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
    """At most about _MAX_POINTS, always with the last."""
    return points[:: -max(math.ceil(len(points) / _MAX_POINTS), 1)][::-1]


def _label(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e8 else f"{value:,.6g}"


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
