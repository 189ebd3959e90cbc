"""The backtrader feed over our own `Bars`."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from math import nan
from typing import Any
from weakref import WeakKeyDictionary

import backtrader as bt
import numpy as np
import pandas as pd

from foretrade.engine.compat.feeds.feed_tape import FeedTape, float_dates
from foretrade.engine.core.tape import append, borrowed
from foretrade.feeds.bars import AS_TRADED, DAY, DIVIDEND_IN_PRICE, OHLCV, RAW_CLOSE, Bars
from foretrade.feeds.time.clock import EPOCH_ORDINAL
from foretrade.feeds.time.periods import closes_of
from foretrade.strategies.history import HoldsBars

_UNITS = (
    (bt.TimeFrame.Months, 28 * DAY),
    (bt.TimeFrame.Weeks, 7 * DAY),
    (bt.TimeFrame.Days, DAY),
    (bt.TimeFrame.Minutes, pd.Timedelta(minutes=1)),
    (bt.TimeFrame.Seconds, pd.Timedelta(seconds=1)),
    (bt.TimeFrame.MicroSeconds, pd.Timedelta(microseconds=1)),
)
_DATES: WeakKeyDictionary[Bars, tuple[Any, Any, Any]] = WeakKeyDictionary()


def _dates_of(bars: Bars) -> tuple[Any, Any, Any]:
    """backtrader's dates, the trading days as ordinals, and a line with no values."""
    if bars not in _DATES:
        days = (bars.sessions + EPOCH_ORDINAL).astype(np.int32)
        _DATES[bars] = float_dates(bars.stamps), days, np.full(len(bars), nan)
    return _DATES[bars]


def _borrowed(bars: Bars, names: Iterable[str]) -> dict[str, Any]:
    dates, _, blank = _dates_of(bars.same_times_as or bars)
    columns = bars.columns | {"datetime": dates}
    return {name: borrowed(columns.get(name, blank), "d") for name in names}


def _tape(data: Any, bars: Bars, arrays: Mapping[str, Any]) -> FeedTape:
    tape = FeedTape(data, arrays, bars.index.tz)
    tape.length, tape.spec = bars.timeframe.value, bars.instrument
    tape.lacks_opens, tape.is_adjusted = bars.lacks_opens, bars.prices == "adjusted"
    return tape


def _shared_tape(data: Any, bars: Bars, arrays: Mapping[str, Any]) -> FeedTape:
    tape, (_, days, _) = _tape(data, bars, arrays), _dates_of(bars.same_times_as or bars)
    tape.borrow_times(bars.stamps, bars.opens_at, bars.known_at, days)
    _add_events(tape, bars, bars.columns, 0)
    return tape


def _add_events(tape: FeedTape, bars: Bars, columns: dict[str, Any], loaded: int) -> None:
    """The funding, splits and dividends of the bars after those that were `loaded`."""
    if bars.terms:
        tape.take_terms(bars.terms, closes_of(bars)[loaded:])
    if bars.prices == "raw" and "split" in columns:
        splits, dividends = columns["split"], columns["dividend"]
        for row in np.flatnonzero((splits != 1) | (dividends != 0)).tolist():
            tape.actions[loaded + row] = (float(splits[row]), float(dividends[row]))
    elif bars.prices == "adjusted" and columns.keys() >= set(AS_TRADED):
        append(tape.shares_per_unit, np.nan_to_num(columns["close"] / columns[RAW_CLOSE], nan=1))
        dividends = columns[DIVIDEND_IN_PRICE] * columns["close"]
        for row in np.flatnonzero(dividends > 0).tolist():
            tape.dividends_in_price[loaded + row] = float(dividends[row])


class BareFeed(HoldsBars):
    """All that the built-in strategies ask of a feed. Lines take three times as long to set up."""

    def __init__(self, bars: Bars) -> None:
        self._bars, self._name = bars, bars.symbol

    def load_tape(self) -> FeedTape:
        self.tape = _shared_tape(self, self._bars, _borrowed(self._bars, (*OHLCV, "datetime")))
        return self.tape

    def __len__(self) -> int:
        return self.tape.cursor.index + 1

    def buflen(self) -> int:
        return len(self.tape)

    def loaded_bars(self) -> Bars:
        return self._bars


class BarsFeed(bt.feed.DataBase, HoldsBars):
    """A feed that loads all its bars at once and, in a paper account, takes more as they close."""

    _bars: Bars
    tape: FeedTape

    def load_tape(self, shared: bool) -> FeedTape:
        """With `shared`, its lines are the bars' own arrays, which cannot be written to or grow."""
        bars = self._bars
        if self._started:
            self.reset()
        self._start()
        self._tz = bars.index.tz
        self.lines.datetime._settz(self._tz)
        lines = dict(zip(self.getlinealiases(), self.lines.lines, strict=True))
        if shared:
            arrays = _borrowed(bars, lines)
            for name, line in lines.items():
                line.array = arrays[name]
            self.tape = _shared_tape(self, bars, arrays)
        else:
            self._columns = {name: line.array for name, line in lines.items()}
            self.tape = _tape(self, bars, self._columns)
            del self._columns["datetime"]
            self.grow(bars)
        return self.tape

    def grow(self, bars: Bars) -> None:
        """Take `bars`, which begin with those already loaded."""
        self._bars, tape, loaded = bars, self.tape, len(self.tape)
        columns = {name: values[loaded:] for name, values in bars.columns.items()}
        stamps = bars.stamps[loaded:]
        for name, line in self._columns.items():
            append(line, columns[name] if name in columns else np.full(len(stamps), nan))
        # From the bar before, which no open precedes. A new bar must not cost the whole history.
        recent, first = (bars[loaded - 1 :], 1) if loaded else (bars, 0)
        tape.add_times(
            stamps, recent.opens_at[first:], bars.known_at[loaded:], recent.sessions[first:]
        )
        _add_events(tape, bars, columns, loaded)

    def loaded_bars(self) -> Bars:
        return self._bars

    def date2num(self, dt: Any) -> float:
        """As backtrader's, which can use only pytz's zones."""
        return bt.date2num(dt.replace(tzinfo=self._tz) if self._tz and not dt.tzinfo else dt)


@cache
def _feed_class(columns: tuple[str, ...]) -> Any:
    extra = tuple(
        name
        for name in columns
        if name.isidentifier()
        and not (hasattr(BarsFeed, name) or name in dir(BarsFeed.lines))
        and name not in ("split", "dividend", DIVIDEND_IN_PRICE, "tape")
    )
    return type("BarsFeed", (BarsFeed,), {"lines": extra}) if extra else BarsFeed


@lru_cache(maxsize=64)
def _blank_feed(columns: tuple[str, ...], length: pd.Timedelta) -> BarsFeed:
    timeframe, unit = next((pair for pair in _UNITS if length >= pair[1]), _UNITS[-1])
    return _feed_class(columns)(timeframe=timeframe, compression=max(length // unit, 1))


def _twin(original: Any) -> Any:
    twin = object.__new__(type(original))
    twin.__dict__ = vars(original).copy()
    return twin


def feed_for(bars: Bars) -> BarsFeed:
    """A feed named after the symbol. Columns beyond the usual ones become lines too.

    It is a copy of a blank one, since backtrader's metaclasses take several times as long.
    """
    feed = _twin(blank := _blank_feed(tuple(bars.columns), bars.timeframe))
    members = vars(feed)
    feed.p = feed.params = _twin(blank.p)
    feed.lines = feed.l = _twin(blank.lines)
    feed.lines.lines = lines = list(map(_twin, blank.lines.lines))
    for number, line in enumerate(lines):
        vars(line).update(_owner=feed, lines=[line], bindings=[], array=array("d"))
        members[f"line{number}"] = members[f"line_{number}"] = line
    feed.plotinfo, feed.plotlines = _twin(blank.plotinfo), _twin(blank.plotlines)
    vars(feed.plotlines).update({k: _twin(style) for k, style in vars(blank.plotlines).items()})
    members.update(line=lines[0], notifs=deque(), _barstack=deque(), _barstash=deque())
    members.update(_filters=[], _ffilters=[], _bars=bars, _name=bars.symbol)
    feed.p.name = bars.symbol
    return feed
