"""A paper account as it stands now: its feed, its holdings, its orders and its latest forecasts."""

from typing import Any

from foretrade.engine.reports import words as w
from foretrade.engine.reports.folder import Json
from foretrade.engine.reports.markup import Html, columns, facts, join, note, tag, titled
from foretrade.engine.reports.views.trading import position_table

_MOST_ROWS = 200


def health(status: Json) -> Html:
    state, feed = status["state"], status["feed"]
    if state != "running":
        return badge("plain" if state == "stopped" else "bad", state.capitalize())
    if _is_paused(status):
        return badge("mixed", "Paused")
    if status["halted"]:
        return badge("bad", "Halted")
    tone = {"live": "good", "stale": "bad"}.get(feed, "mixed")
    return badge(
        tone,
        f"Running, {feed if feed == 'market closed' else f'feed {feed}'}" if feed else "Starting",
    )


def _is_paused(status: Json) -> bool:
    return bool(status.get("paused"))


def next_step(status: Json) -> list[Any]:
    """How to get an account trading again."""
    steps: list[Any] = []
    causes = {"interrupted": "Its process ended without stopping. ", "failed": "Fix the error. "}
    if status["state"] != "running":
        command = tag("code", w.paper_command(status))
        steps += [
            causes.get(status["state"]),
            "To resume, run ",
            command,
            " with the same options. ",
        ]
    if _is_paused(status):
        steps += [
            "It opens no position until ",
            tag("code", f"foretrade resume {status['name']}"),
            ".",
        ]
    return steps


def badge(tone: str, text: str) -> Html:
    return tag(f"span.badge.{tone}", text)


def live(status: Json) -> Html:
    figures = [
        ("Equity", w.number(status["equity"])),
        ("Cash", w.number(status["cash"])),
        ("Tax owed", w.number(status["tax_owed"])),
        ("Bars", w.number(status["bars"], 0)),
        ("Last bar", w.moment(status["last_bar"])),
    ]
    problems = [
        status[key] for key in ("error", "feed_error", "halted") if isinstance(status[key], str)
    ]
    orders = [
        (w.moment(o["time"]), _order(o), o["type"], w.precise(o["price"]), w.precise(o["filled"]))
        for o in status["open_orders"][:_MOST_ROWS]
    ]
    fills = [
        (w.moment(f["time"]), _order(f), w.precise(f["price"]))
        for f in reversed(status["recent_fills"])
    ]
    forecasts = [
        (
            symbol,
            w.moment(f["time"]),
            f["action"],
            w.percent(f["probability"]),
            w.gain(f["expected_return"]),
        )
        for symbol, f in list(status["forecasts"].items())[:_MOST_ROWS]
    ]
    held = status["positions"][:_MOST_ROWS]
    left = [
        [tag("h3", "Positions"), position_table(held) if held else note("None.")],
        _listing("Open orders", ["Placed", "Order", "Type", ">Price", ">Filled"], orders),
        titled(
            "Latest forecast", ["Symbol", "Made", "Action", ">Chance of up", ">Expected"], forecasts
        ),
    ]
    return tag(
        "section",
        tag("h2", health(status)),
        tag("p.lead", f"Source: {status['source']}. Last saved {w.moment(status['updated'])} UTC."),
        note(next_step(status)),
        (tag("p.loss", problem) for problem in problems),
        facts(figures),
        columns(left, _listing("Latest fills", ["Time", "Fill", ">Price"], fills)),
        id="live",
    )


def _order(order: Json) -> str:
    return f"{order['side']} {w.precise(order['quantity'])} {order['symbol']}"


def _listing(title: str, headings: list[str], rows: list[Any]) -> Html:
    return titled(title, headings, rows) or join(tag("h3", title), note("None."))
