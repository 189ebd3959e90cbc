"""The bars of one of backtrader's own feeds, with the time at which each becomes known."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import time, tzinfo
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import PRICES
from foretrade.feeds.errors import DataError
from foretrade.feeds.time.clock import DAY_NS, FRIDAY, SATURDAY, Times, rising, wall_clock, weekdays
from foretrade.feeds.time.timeframe import (
    MONTH,
    WEEK,
    infer_timeframe,
    month_ends,
    months_in,
    usual_gap,
)
from foretrade.strategies.history import is_intraday

Columns = dict[str, NDArray[np.float64]]
UNITS = {
    bt.TimeFrame.Ticks: 1,
    bt.TimeFrame.MicroSeconds: 10**3,
    bt.TimeFrame.Seconds: 10**9,
    bt.TimeFrame.Minutes: 60 * 10**9,
    bt.TimeFrame.Days: DAY_NS,
    bt.TimeFrame.Weeks: WEEK.value,
    bt.TimeFrame.Months: MONTH.value,
    bt.TimeFrame.Years: 12 * MONTH.value,
}
LAST_SECOND = DAY_NS - 10**9
_ONLY_CLOSES = "; if there are only closes, name their column for open, high and low too"


@dataclass(frozen=True)
class Rows:
    """Times are nanoseconds in UTC. Daily and longer bars end at midnight, as if in UTC."""

    stamps: Times
    columns: Columns
    opens_at: Times
    known_at: Times
    days: Times
    """Each bar's trading date, in days since 1970."""
    length: int
    zone: tzinfo | None
    priced: NDArray[np.bool_]
    may_open_at_stamp: bool = False
    """Daily bars whose stamps have a time of day that is not known to be their close."""
    ends_at: Times | None = None
    """For a resampled feed: when each bar's period ends, however the bar is stamped."""
    forming: tuple[Times, Columns] | None = None
    """For a replayed feed: which longer bar each row is part of, and that bar so far."""
    fault: str | None = None
    """Why they cannot be traded."""
    repair: str | None = None
    """How they were read otherwise than by backtrader."""

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def is_resampled(self) -> bool:
        return self.ends_at is not None

    def take(self, rows: Any) -> Rows:
        arrays = ("stamps", "opens_at", "known_at", "days", "priced")
        taken = {name: getattr(self, name)[rows] for name in arrays}
        taken["ends_at"] = None if self.ends_at is None else self.ends_at[rows]
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, **taken)


def nanoseconds(moment: time) -> int:
    seconds = (moment.hour * 60 + moment.minute) * 60 + moment.second
    return seconds * 10**9 + moment.microsecond * 10**3


def timed(stamps: Times, columns: Columns, zone: tzinfo | None, settings: Any) -> Rows:
    """Bars last as long as their stamps show, or as the feed declares if that is longer.

    An intraday stamp is taken for the bar's start: if it is the end, the bar is late, not early.
    """
    declared = UNITS.get(settings.timeframe, DAY_NS) * settings.compression
    priced, gap = np.ones(len(stamps), bool), usual_gap(stamps)
    if settings.timeframe == bt.TimeFrame.Ticks:
        known_at, days = rising(stamps) + 1, wall_clock(stamps, zone) // DAY_NS
        return Rows(stamps, columns, known_at - 1, known_at, days, 1, zone, priced)
    if is_intraday(gap) or (not gap and declared < DAY_NS):
        length = max(gap, declared if declared < DAY_NS else 0)
        days = wall_clock(stamps, zone) // DAY_NS
        return Rows(stamps, columns, stamps, stamps + length, days, length, zone, priced)
    # A bare date stays that date, whatever zone it is shown in.
    days, clocks = np.divmod(wall_clock(stamps, zone if (stamps % DAY_NS).any() else None), DAY_NS)
    closing = min(nanoseconds(settings.sessionend), LAST_SECOND)
    is_closed = (clocks >= closing) | (stamps % DAY_NS >= LAST_SECOND)
    dates = days * DAY_NS
    length = max(infer_timeframe(dates).value, declared)
    if months := months_in(pd.Timedelta(length)):
        known_at = month_ends(dates, months)
    elif length % WEEK.value == 0 and np.isin(weekdays(days), (FRIDAY, SATURDAY)).mean() > 0.5:
        known_at = dates + DAY_NS
    else:
        known_at = dates + length
    opens_at = dates
    if length > DAY_NS:  # a bar that is stamped at its end opened when the last one closed
        opens_at = np.minimum(dates, np.r_[known_at[:1] - length, known_at[:-1]])
    in_doubt = length == DAY_NS and not is_closed.all()
    return Rows(stamps, columns, opens_at, known_at, days, length, zone, priced, in_doubt)


def cleaned(name: str, rows: Rows, is_filtered: bool = False) -> Rows:
    """Check the bars. Among prices, a bar with no close repeats the last, so averages go on."""
    if not len(rows):
        return rows
    stamps, priced = rows.stamps, ~np.isnan(rows.columns["close"])
    repeats = rows.known_at[1:] <= rows.known_at[:-1]
    is_twin = (stamps[1:] == stamps[:-1]) & (repeats | (rows.length > DAY_NS))
    if (unsorted := np.append(False, (stamps[1:] < stamps[:-1]) | is_twin)).any():
        fault = "is not later than the bar before it; sort oldest first and drop repeats"
        raise DataError(_located(name, rows, unsorted, fault))
    if repeats.any():
        rows = replace(rows, known_at=rising(rows.known_at))
    if untradable := rows.fault or _price_fault(name, rows, priced, is_filtered):
        return replace(rows, fault=untradable)
    if priced.all():
        return rows
    last_close = pd.Series(rows.columns["close"]).ffill().to_numpy()
    prices = {key: np.where(priced, rows.columns[key], last_close) for key in PRICES}
    repair = f"has no close on {pd.Timestamp(stamps[priced.argmin()])}, so nothing traded then"
    rows = replace(rows, columns=rows.columns | prices, priced=priced & rows.priced, repair=repair)
    return rows.take(slice(int(priced.argmax()), None))


def _price_fault(name: str, rows: Rows, priced: NDArray[np.bool_], is_filtered: bool) -> str | None:
    if not priced.any():
        return f"feed {name} has no close; name its column with close=..."
    columns, faults = rows.columns, {}
    if not is_filtered:  # Renko's falling bricks are upside down
        faults["has its high below its low"] = columns["high"] < columns["low"]
    for price in PRICES:
        missing = ~np.isfinite(columns[price])
        faults[f"has no {price}{_ONLY_CLOSES if missing.all() else ''}"] = missing
        faults[f"has a negative {price}"] = columns[price] < 0
    for fault, found in faults.items():
        if (found := found & priced).any():
            return _located(name, rows, found, fault)
    return None


def _located(name: str, rows: Rows, found: NDArray[np.bool_], fault: str) -> str:
    row = int(found.argmax())
    return f"feed {name}: bar {row + 1} ({pd.Timestamp(rows.stamps[row])}) {fault}"
