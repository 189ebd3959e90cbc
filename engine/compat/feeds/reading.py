"""Read all the bars of one of backtrader's own feeds, before its filters."""

from __future__ import annotations

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from math import inf
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from foretrade.engine.compat.feeds.feed_tape import float_dates
from foretrade.engine.compat.feeds.rows import Columns, Rows, nanoseconds, timed
from foretrade.engine.compat.feeds.zones import localizing, plain_zone
from foretrade.feeds.bars import PRICES
from foretrade.feeds.errors import DataError, UserError
from foretrade.feeds.time.clock import DAY_NS, Times, from_wall_clock, wall_clock
from foretrade.feeds.time.timeframe import usual_gap
from foretrade.strategies.history import is_intraday, stamps_from_floats

_FEWEST_TICKS = 200

Status = tuple[int, Any]
"""A notification that a feed gave, after the number of the bar that it came with."""


@contextmanager
def changed(target: Any, **values: Any) -> Iterator[None]:
    """Give an object other attributes for a while."""
    members = vars(target)
    before = {name: members[name] for name in values if name in members}
    members.update(values)
    try:
        yield
    finally:
        for name in values:
            del members[name]
        members.update(before)


def lines_as_columns(data: Any) -> tuple[Times, Columns]:
    columns = {name: np.array(getattr(data.lines, name).array) for name in data.getlinealiases()}
    return stamps_from_floats(columns.pop("datetime")), columns


def read_feed(name: str, data: Any) -> tuple[Rows, list[Status]]:
    _prepare(name, data)
    statuses: list[Status] = []
    table: tuple[Times, Columns] | None = None
    zone = None
    rounds = isinstance(data, bt.feeds.YahooFinanceCSVData) and data.p.round
    try:
        if _inherits(data, bt.feeds.PandasData, "_load"):
            table, zone = _read_frame(name, data)
        elif _inherits(data, bt.feeds.GenericCSVData, "_load", "_loadline", "start"):
            with suppress(ValueError):  # backtrader's own reader then has the last word
                table = _read_csv(data)
        elif _inherits(data, bt.feeds.YahooFinanceCSVData, "_load", "_loadline", "start"):
            with suppress(ValueError):
                table = _read_yahoo(data)
        with changed(data.p, round=False) if rounds else nullcontext():
            stamps, columns = table or _read_lines(name, data, statuses)
    finally:
        data.stop()
    rows = timed(stamps, columns, plain_zone(data._tz) or zone, data.p)
    return _rounded(rows, data.p.decimals) if rounds and len(rows) else rows, statuses


def _rounded(rows: Rows, decimals: int) -> Rows:
    """As a Yahoo feed rounds, unless that would erase a currency's or a penny stock's moves."""
    if rows.columns["close"][0] * 10**decimals < _FEWEST_TICKS:
        return replace(rows, repair=f"keeps its prices, too low to round to {decimals} decimals")
    prices = {
        name: np.array([round(price, decimals) for price in rows.columns[name].tolist()])
        for name in PRICES
    }
    return replace(rows, columns=rows.columns | prices)


def _inherits(data: Any, kind: Any, *methods: str) -> bool:
    return isinstance(data, kind) and all(
        getattr(type(data), name) is getattr(kind, name) for name in ("load", "preload", *methods)
    )


def _prepare(name: str, data: Any) -> None:
    settings = data.p
    settings.tz, settings.tzinput = localizing(settings.tz), localizing(settings.tzinput)
    if isinstance(data, bt.feeds.Chainer | bt.feeds.RollOver):  # they only claim to be live
        for part in data._args if isinstance(data, bt.feeds.Chainer) else data._rolls:
            _prepare(name, part)
            part.reset()
    elif data.islive():
        raise UserError(f"feed {name}: Cerebro runs no live feeds; use `foretrade paper`")
    if isinstance(data, bt.feeds.PandasData) and settings.dataname.columns.nlevels > 1:
        raise DataError(
            f"feed {name}: the columns have several levels; pick one symbol, "
            "for example with frame.xs(symbol, axis=1, level=1)"
        )


def _has_daily_lines(data: Any) -> bool:
    return isinstance(data, bt.CSVDataBase) and data.p.timeframe >= bt.TimeFrame.Days


def _restart(data: Any) -> None:
    data.reset()
    data._start()


def _within_dates(data: Any, stamps: Times, columns: Columns) -> tuple[Times, Columns]:
    if (data.fromdate, data.todate) == (-inf, inf):
        return stamps, columns
    dates = float_dates(stamps)
    wanted = (dates >= data.fromdate) & (dates <= data.todate)
    return stamps[wanted], {name: values[wanted] for name, values in columns.items()}


def _read_frame(name: str, data: Any) -> tuple[tuple[Times, Columns], Any]:
    _restart(data)
    frame, places = data.p.dataname, dict(data._colmapping)
    place = places.pop("datetime")
    times = frame.index if place is None else frame.iloc[:, place]
    index = None
    if not pd.api.types.is_numeric_dtype(times):
        with suppress(ValueError, TypeError):
            index = pd.DatetimeIndex(times).as_unit("ns")
    if index is None or index.hasnans:
        raise DataError(
            f"feed {name}: the index must hold a date for each row; "
            "use frame.set_index(...) or name the column with datetime=..."
        )
    stamps, zone = index.asi8, None
    if index.tz is not None and data._tz is None and not is_intraday(usual_gap(stamps)):
        zone, local = index.tz, wall_clock(stamps, index.tz)
        stamps = stamps if (local % DAY_NS).any() else local  # a date stays that date
    stamps = from_wall_clock(stamps, plain_zone(data._tzinput))
    columns = {}
    for line, at in places.items():
        try:
            column = frame.iloc[:, at] if at is not None else None
            blank = np.broadcast_to(np.nan, len(frame))
            columns[line] = blank if column is None else column.to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError, IndexError) as error:
            raise DataError(f"feed {name}: cannot read `{line}` as numbers: {error}") from None
    return _within_dates(data, stamps, columns), zone


def _read_csv(data: Any) -> tuple[Times, Columns] | None:
    """What `GenericCSVData` reads, in one call. None leaves an unusual file to it."""
    settings = data.p
    if not isinstance(settings.dataname, str) or callable(settings.dtformat):
        return None
    _restart(data)
    data.stop()  # closes the file that starting has opened
    places = {name: getattr(settings, name) for name in (*data.getlinealiases(), "time")}
    used = {name: at for name, at in places.items() if at is not None and at >= 0}
    is_text = isinstance(settings.dtformat, str)
    kinds = {at: str if name in ("datetime", "time") else float for name, at in used.items()}
    table = pd.read_csv(
        settings.dataname,
        sep=settings.separator,
        header=None,
        skiprows=int(bool(settings.headers)),
        usecols=list(kinds),
        dtype=kinds,
        quoting=csv.QUOTE_NONE,
        keep_default_na=False,
        na_values=[""],
        engine="c",
    )
    when, form = table[used["datetime"]], settings.dtformat
    if is_text and "time" in used:
        when, form = when + "T" + table[used["time"]], f"{form}T{settings.tmformat}"
    if is_text:
        index = pd.DatetimeIndex(pd.to_datetime(when, format=form, utc=True))
    else:
        index = pd.DatetimeIndex(pd.to_datetime(when.astype(float), unit="s")).round("us")
    if index.hasnans or (is_text and "%z" in form):
        return None
    stamps = index.as_unit("ns").asi8
    if _has_daily_lines(data) and not is_intraday(usual_gap(stamps)):
        if data._tzinput:
            return None
        closes = stamps // DAY_NS * DAY_NS + nanoseconds(settings.sessionend)
        stamps = np.maximum(stamps, from_wall_clock(closes, plain_zone(data._tz)))
        stamps = stamps_from_floats(float_dates(stamps))
    stamps = from_wall_clock(stamps, plain_zone(data._tzinput))
    missing = float(settings.nullvalue)
    columns = {
        name: table[used[name]].to_numpy(float, na_value=missing)
        if name in used
        else np.full(len(table), missing)
        for name in data.getlinealiases()
        if name != "datetime"
    }
    return _within_dates(data, stamps, columns)


def _read_yahoo(data: Any) -> tuple[Times, Columns] | None:
    """What `YahooFinanceCSVData` reads, before rounding. None leaves unusual settings to it."""
    settings = data.p
    is_unusual = settings.reverse or settings.swapcloses or settings.roundvolume or settings.tzinput
    if is_unusual or not isinstance(settings.dataname, str) or len(data.getlinealiases()) > 8:
        return None
    _restart(data)
    names = ["date", *PRICES, "adjclose", "volume"]
    table = pd.read_csv(
        settings.dataname,
        sep=settings.separator,
        header=None,
        skiprows=int(bool(settings.headers)),
        usecols=range(len(names)),
        names=names,
        dtype=dict.fromkeys(names, float) | {"date": str},
        keep_default_na=False,
        na_values=["null"],
    ).dropna()
    days = np.array([text[:10] for text in table.pop("date").tolist()], "M8[D]").view(np.int64)
    stamps = stamps_from_floats(float_dates(days * DAY_NS + nanoseconds(settings.sessionend)))
    columns = {name: table[name].to_numpy() for name in table}
    if settings.adjclose:
        factor = columns["close"] / columns["adjclose"]
        columns |= {name: columns[name] / factor for name in PRICES} | {
            "close": columns["adjclose"]
        }
        columns["volume"] = columns["volume"] * (factor if settings.adjvolume else 1)
    columns |= {"volume": columns["volume"].round(), "openinterest": np.zeros(len(table))}
    return _within_dates(data, stamps, columns)


class _Statuses(deque[Any]):
    """Stands in for a feed's queue of notifications, and notes when each was given."""

    def __init__(self, data: Any, statuses: list[Status]) -> None:
        super().__init__()
        self._data, self._statuses = data, statuses

    def append(self, status: Any) -> None:
        self._statuses.append((max(len(self._data) - 1, 0), status))


def _read_lines(name: str, data: Any, statuses: list[Status]) -> tuple[Times, Columns]:
    statuses.clear()
    with changed(data, _filters=[], _ffilters=[], notifs=_Statuses(data, statuses)):
        data.reset()
        data._start()
        try:
            data.preload()
        except (ValueError, IndexError) as error:
            raise DataError(f"feed {name}: cannot read bar {len(data)}: {error}") from error
    stamps, columns = lines_as_columns(data)
    is_generic = isinstance(data, bt.feeds.GenericCSVData) and _has_daily_lines(data)
    if is_generic and (np.diff(stamps) == 0).any():
        # Intraday rows that are taken for days all move to the end of the session.
        if not isinstance(data.p.dataname, str):
            raise DataError(f"feed {name} has several bars a day: give its `timeframe`")
        with changed(data.p, timeframe=bt.TimeFrame.Minutes):
            return _read_lines(name, data, statuses)
    return stamps, columns
