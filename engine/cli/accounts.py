"""Accounts as tables, for the live view and for `status`."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group
from rich.live import Live

from foretrade.engine.cli.layout import cells, new_table
from foretrade.engine.cli.summary_table import percent
from foretrade.engine.reports.words import paper_command

Status = Mapping[str, Any]
_REDRAW_EVERY = 0.25
_MOST_LIVE_ROWS = 8
_STYLES = {"live": "green", "stale": "bold red", "failed": "bold red", "interrupted": "yellow"}


def render(statuses: Sequence[Status], most_rows: int | None = None) -> Group:
    accounts = new_table("Account", "State", "Last bar", "Equity", "Return", "Fills", words=3)
    is_levered = any(held.get("liquidation_price") for one in statuses for held in one["positions"])
    titles = "Quantity", "Entry", "Price", "Value", *["Liquidation"] * is_levered
    positions = new_table("Account", "Position", *titles, words=2)
    orders = new_table("Account", "Open order", "Placed", "Quantity", "Price", words=3)
    forecasts = new_table("Account", "Symbol", "Bar", "Action", "Forecast", words=4)
    remarks = []
    for status in statuses:
        name, state = status["name"], status["feed"] or status["state"]
        row = cells(name, state, status["last_bar"], f"{status['equity']:,.2f}")
        row[1].stylize(_STYLES.get(state, ""))
        accounts.add_row(*row, percent(status["total_return"]), f"{status['fills']:,}")
        for held in status["positions"][:most_rows]:
            figures = (f"{held[key]:.8g}" for key in ("quantity", "entry_price", "price"))
            level = held.get("liquidation_price")
            values = f"{held['value']:,.2f}", *[level and f"{level:.6g}"] * is_levered
            positions.add_row(*cells(name, held["symbol"], *figures, *values))
        for order in status["open_orders"][:most_rows]:
            what = f"{order['type']} {order['side']} {order['symbol']}"
            rest, price = order["quantity"] - order["filled"], order["price"]
            orders.add_row(
                *cells(name, what, order["time"], f"{rest:.8g}", price and f"{price:.8g}")
            )
        for symbol, latest in list(status["forecasts"].items())[:most_rows]:
            value = f"{latest['forecast']:.6g}" if latest["forecast"] is not None else None
            forecasts.add_row(*cells(name, symbol, latest["time"], latest["action"], value))
        said = [status[key] for key in ("halted", "feed_error", "error")]
        said += ["paused: no new entries"] * status["paused"]
        until = (
            "" if status["state"] == "running" else f" until `{paper_command(status)}` next runs"
        )
        said += (f"`{command}` is queued{until}" for command in status["queued"])
        said += (
            f"{one} was closed, and waits for a new signal" for one in status["closed_by_hand"]
        )
        said += (f"{symbol} is delisted" for symbol in status["delisted"])
        remarks += cells(*(f"{name}: {text}" for text in said if text))
    parts: list[Any] = [accounts]
    for table in positions, orders, forecasts:
        parts += ["", table] if table.row_count else []
    return Group(*parts, *([""] if remarks else []), *remarks)


@contextmanager
def live_view(read: Callable[[], list[Status]], wanted: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that redraws the accounts below the log, if stderr is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda: None
        return
    drawn, drawn_at = None, -math.inf
    console = Console(file=sys.stderr, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True) as live:

        def redraw() -> None:
            nonlocal drawn, drawn_at
            if time.monotonic() - drawn_at >= _REDRAW_EVERY and (statuses := read()) != drawn:
                drawn, drawn_at = statuses, time.monotonic()
                live.update(render(statuses, _MOST_LIVE_ROWS), refresh=True)

        yield redraw
