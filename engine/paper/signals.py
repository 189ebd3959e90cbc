"""What a strategy holds after its latest bar, and what it orders for the next."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from foretrade.engine.core.amounts import add, plain
from foretrade.engine.core.broker import DATA_ENDED
from foretrade.engine.paper.status import read_status
from foretrade.engine.reports.words import paper_command
from foretrade.engine.results.result import Result
from foretrade.feeds.time.clock import time_text
from foretrade.strategies.planned import PlannedStrategy

Record = dict[str, Any]
_EXITS = ("stop_loss", "take_profit", "trailing_stop")
_FORECAST = ("forecast", "action", "probability", "expected_return")


def backtest_signals(result: Result) -> Record:
    statement, orders, strategy = result.simulation.statement, result.orders, result.strategy
    forecasts = _records(result.forecasts.drop_duplicates("symbol", keep="last"))
    last = statement.equity.iloc[-1]
    state = {
        "last_bar": _text(statement.equity.index[-1]),
        "equity": float(last["equity"]),
        "cash": float(last["cash"]),
        "tax_owed": statement.totals["capital_gains_tax_owed"],
        "positions": _records(statement.positions),
        "open_orders": _records(orders[orders["reason"] == DATA_ENDED]),
        "forecasts": {
            row["symbol"]: {"time": _text(row["time"])} | {key: row.get(key) for key in _FORECAST}
            for row in forecasts
        },
    }
    refused = orders[(orders["status"] == "rejected") & (orders["time"] == last.name)]
    notes = [f"{row.side} {row.symbol} was refused: {row.reason}" for row in refused.itertuples()]
    if isinstance(strategy, PlannedStrategy):
        notes, state = notes + strategy.notes, state | strategy.latest()
    return _signals("backtest", state, notes)


def account_signals(folder: Path) -> Record:
    """As of the account's last commit. Nothing is traded."""
    status = read_status(folder)
    notes = [status["halted"], "The account is paused." * status["paused"]]
    notes += (f"`{command}` is queued, and is not in these orders." for command in status["queued"])
    if status["state"] != "running":
        notes.append(f"The account is not running. `{paper_command(status)}` catches it up.")
    return _signals("paper", status, filter(None, notes))


def _signals(source: str, state: Mapping[str, Any], notes: Iterable[str]) -> Record:
    orders = [
        {
            "symbol": one["symbol"],
            "side": one["side"],
            "quantity": plain(add(float(one["quantity"]), -float(one["filled"]))),
            **{key: one.get(key) for key in ("type", "price", "label")},
        }
        for one in state["open_orders"]
    ]
    held = ("symbol", "quantity", "entry_price", "price", "value")
    return {
        "source": source,
        **{key: state[key] for key in ("last_bar", "equity", "cash", "tax_owed")},
        "positions": [{key: one[key] for key in held} for one in state["positions"]],
        "orders": [one for one in orders if not _is_exit(one)],
        "exits": [one for one in orders if _is_exit(one)],
        "forecasts": state["forecasts"],
        "forecasters": state.get("forecasters", {}),
        "scores": dict(sorted(state.get("scores", {}).items(), key=lambda one: -one[1])),
        "notes": list(notes),
    }


def _is_exit(order: Record) -> bool:
    return order["label"] in _EXITS


def _records(table: pd.DataFrame) -> list[Record]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _text(time: pd.Timestamp) -> str:
    return time_text(time.value, time.tz)
