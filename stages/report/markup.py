"""HTML in which anything that is not already markup is escaped."""

from collections.abc import Iterable, Sequence
from html import escape


class Markup(str):
    """Text that is HTML."""


def tag(name: str, *children: object, **attributes: str) -> Markup:
    settings = "".join(f' {key.rstrip("_")}="{escape(x)}"' for key, x in attributes.items())
    inside = (x if isinstance(x, Markup) else escape(str(x)) for x in children if x is not None)
    return Markup(f"<{name}{settings}>{''.join(inside)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("tr", *(tag("th", name) for name in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")
