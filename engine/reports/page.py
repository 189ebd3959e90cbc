"""A page as one file: its styles, its script and the chart library are all inside it."""

import hashlib
from dataclasses import dataclass
from functools import cache
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from foretrade.engine.reports.markup import Html, join, tag
from foretrade.feeds.atomic import replacing
from foretrade.feeds.errors import UserError

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
_SCRIPTS = (
    "vendor/lightweight-charts.js",
    "common.js",
    "charts.js",
    "prices.js",
    "tables.js",
    "page.js",
)
# The library's licence asks for this notice and link.
_CREDIT = tag(
    "footer",
    "Charts: Lightweight Charts™, © 2026 ",
    tag("a", "TradingView, Inc.", href="https://www.tradingview.com/", rel="noreferrer"),
)


@cache
def asset(name: str) -> bytes:
    return (Path(__file__).with_name("assets") / name).read_bytes()


def script() -> bytes:
    return b"\n".join(map(asset, _SCRIPTS))


@dataclass(frozen=True, repr=False)
class Page:
    """A report. A notebook shows it whole."""

    title: str
    body: Html

    def save(self, path: str | PathLike[str]) -> Path:
        path = Path(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                self.write(draft)
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror or error}") from error
        return path

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(self._parts())

    def html(self) -> str:
        return b"".join(self._parts()).decode()

    def opening(self, policy: str, **body: Any) -> bytes:
        """The document up to its scripts."""
        return b"".join(self._around(encoded(self.body), policy, **body))

    def _around(self, content: bytes, policy: str, **body: Any) -> list[bytes]:
        head = join(
            tag("meta", charset="utf-8"),
            tag("meta", http_equiv="Content-Security-Policy", content=policy),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("title", f"{self.title} · foretrade"),
            tag("link", rel="icon", href="data:,"),
            tag("style", Html(asset("page.css").decode())),
        )
        main = tag("main", **body).removesuffix("</main>")
        start = f'<!doctype html><html lang="en">{head}<body>{main}'
        return [encoded(start), content, encoded(f"</main>{_CREDIT}")]

    def _parts(self) -> list[bytes]:
        # The body cannot hold its own hash, so no script in it could carry this nonce.
        nonce = hashlib.sha256(content := encoded(self.body)).hexdigest()[:32]
        parts = self._around(content, f"{POLICY}; form-action 'none'; script-src 'nonce-{nonce}'")
        return [
            *parts,
            f'<script nonce="{nonce}">'.encode(),
            script(),
            b"</script></body></html>\n",
        ]

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width:100%;height:85vh;min-height:600px;border:0"'
        return (
            f'<iframe title="{escape(self.title)}" {frame} srcdoc="{escape(self.html())}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Page {self.title}>"


def encoded(text: str) -> bytes:
    # A symbol named after a file may hold bytes that are not UTF-8.
    return text.encode(errors="replace")


def heading(kind: str, name: str, *details: str | None) -> Html:
    return tag(
        "header",
        tag("p.kind", tag("b", "foretrade"), kind),
        tag("h1", name),
        tag("p.details", (tag("span", detail) for detail in details if detail)),
        id="heading",
    )
