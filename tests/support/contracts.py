"""Scripted trades in instruments with terms, through the Python interface."""

import pandas as pd

from foretrade.engine import backtest
from support.scripts import Script, frame


def perpetual(**terms):
    return {"A": {"kind": "perpetual", "funding": {"rate": 0}, **terms}}


def trade(data, steps, instruments, **broker):
    """`data` is as for `play`, with hourly bars. The account has 10,000 and no commission."""
    frames = {
        name: rows if isinstance(rows, pd.DataFrame) else frame(rows, freq="h")
        for name, rows in (data if isinstance(data, dict) else {"A": data}).items()
    }
    scripted = type("Scripted", (Script,), {"params": (("steps", steps),)})
    broker = {"cash": 10_000, "commission": 0, **broker}
    return backtest(scripted, frames, instruments=instruments, broker=broker)
