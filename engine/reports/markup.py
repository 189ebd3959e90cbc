"""HTML in which any plain string is text. Only what these functions return is markup."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any


class Html(str):
    """A string that is already markup."""


def join(*parts: Any) -> Html:
    """Strings are escaped, iterables flattened, and None and False left out."""
    return Html("".join(_pieces(parts)))


def _pieces(parts: Iterable[Any]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield part if isinstance(part, Html) else escape(part, quote=False)
        elif isinstance(part, Iterable):
            yield from _pieces(part)
        elif part is not None and part is not False:
            yield escape(str(part))


def tag(name: str, /, *children: Any, **attributes: Any) -> Html:
    """`name` may carry classes, as in "p.note". `data_key=` is written `data-key=`."""
    name, _, classes = name.partition(".")
    opening = f'{name} class="{classes.replace(".", " ").strip()}"' if classes else name
    for key, value in attributes.items():
        if value is not None:
            opening += f' {key.replace("_", "-")}="{escape(str(value))}"'
    if name in ("input", "meta", "link"):
        return Html(f"<{opening}>")
    return Html("".join([f"<{opening}>", *_pieces(children), f"</{name}>"]))


def section(key: str, title: str, lead: Any, *content: Any) -> Html:
    """A part of a page, which opens with its finding."""
    return tag("section", tag("h2", title), tag("p.lead", lead) if lead else None, content, id=key)


def note(*text: Any) -> Html:
    return tag("p.note", text)


def titled(title: str, headings: Sequence[str], rows: Sequence[Any], *after: Any) -> Html | None:
    """A table under its title, or nothing if it has no rows."""
    box = "div.long" if len(rows) > 15 else "div"
    return join(tag("h3", title), tag(box, table(headings, rows)), after) if rows else None


def bullets(lines: Sequence[Any], most: int, rest: str) -> Html:
    """The first lines, and where the `rest` are."""
    more = [f"… and {len(lines) - most:,} more in {rest}."] if lines[most:] else []
    return tag("ul", (tag("li", line) for line in [*lines[:most], *more]))


def columns(*blocks: Any) -> Html:
    """Side by side where there is room."""
    return tag("div.columns", (tag("div", block) for block in blocks if block))


def panels(subject: str, by_name: Mapping[str, Any]) -> Html:
    """One at a time, with a menu if there are several."""
    menu = tag("select.panels", (tag("option", name) for name in by_name), aria_label=subject)
    blocks = [
        tag("div", each, hidden="" if place else None)
        for place, each in enumerate(by_name.values())
    ]
    return join(menu if blocks[1:] else None, tag("div", blocks))


def facts(pairs: Iterable[tuple[str, Any]]) -> Html:
    """A row of labelled figures."""
    return tag("dl.facts", (tag("div", tag("dt", k), tag("dd", value)) for k, value in pairs))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], sortable: bool = False) -> Html:
    """A heading that starts with ">" is that of a column of numbers."""
    kinds = [' class="n"' if heading.startswith(">") else "" for heading in headings]
    labels = [heading.lstrip(">") for heading in headings]

    def line(cell: str, values: Sequence[Any]) -> str:
        cells = zip(kinds, values, strict=True)
        return f"<tr>{''.join(f'<{cell}{kind}>{join(v)}</{cell}>' for kind, v in cells)}</tr>"

    head = line(
        "th", [tag("button", label) if label else "" for label in labels] if sortable else labels
    )
    body = "".join(line("td", row) for row in rows)
    parts = tag("thead", Html(head)) if any(labels) else None, tag("tbody", Html(body))
    box = tag("div.scroll", tag("table.sortable" if sortable else "table", parts))
    if not sortable or body.count("<tr>") <= 15:
        return box
    return join(tag("input.filter", type="search", placeholder="Filter", aria_label="Filter"), box)


def widget(name: str, kind: str, spec: Any, *children: Any, **attributes: Any) -> Html:
    """An element that the page's script fills in from `spec`."""
    # No "<" is left in the block, so nothing in it can end it.
    text = json.dumps(spec, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    data = tag("script", Html(text), type="application/json")
    return tag(f"{name}.{kind}-widget", children, data, data_widget=kind, **attributes)


def data_table(
    name: str,
    columns: Sequence[tuple[str, str, str]],
    listing: Mapping[str, Any],
    sort: str,
    descending: bool = True,
) -> Html:
    """A table that sorts, filters and pages. A column is (key, heading, a format of common.js)."""
    shown = [column for column in columns if column[0] in listing["data"]]
    spec = {"name": name, "columns": shown, "order": [sort, descending], **listing}
    return widget("div", "table", spec, data_table=name)


def bar_list(rows: Sequence[tuple[Any, float, float, str, str]]) -> Html:
    """Labelled bars on one scale. A row is (label, from, to, the figure as text, colour)."""
    low, high = reach(end for row in rows for end in row[1:3])
    lines = []
    for label, start, end, figure, colour in rows:
        bar = tag(f"i.{colour}", style=_span(start, end, low, high))
        lines.append(tag("div", tag("span", label), tag("span.track", bar), tag("b", figure)))
    return tag("div.bars", lines)


def range_bar(
    value: float, ends: Sequence[float], low: float, high: float, mark: float = 0
) -> Html:
    """An interval with its estimate, and a line at `mark`, on a scale from `low` to `high`."""
    return tag(
        "span.range",
        tag("u", style=_span(mark, mark, low, high)),
        tag("i", style=_span(ends[0], ends[1], low, high)),
        tag("b", style=_span(value, value, low, high)),
        aria_hidden="true",
    )


def box_bar(quartiles: Iterable[float], low: float, high: float, colour: str) -> Html:
    """A box plot of the least value, the three quartiles and the greatest."""
    least, first, median, third, most = quartiles
    parts = {"s": (least, most), "i": (first, third), "u": (median, median)}
    marks = (tag(name, style=_span(*ends, low, high)) for name, ends in parts.items())
    return tag(f"span.range.box.{colour}", marks, aria_hidden="true")


def reach(values: Iterable[float]) -> tuple[float, float]:
    """The ends of a scale that holds the values and zero."""
    ends = [0, *values]
    return min(ends), max(ends)


def _span(start: float, end: float, low: float, high: float) -> str:
    width = high - low or 1
    left = f"left:{(min(start, end) - low) / width:.2%}"
    return left if start == end else f"{left};width:{abs(end - start) / width:.2%}"
