"""A portfolio's own bars, from those of symbols that close at different times or not at all."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import DAY_NS, SATURDAY, weekdays
from foretrade.feeds.time.timeframe import months_in, parse_timeframe, periods_of_days
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.expressions.evaluate import LONGEST_CLOSURE
from foretrade.strategies.panel import Flags, Panel


class Calendar:
    """A bar for each stamp that any symbol has. It is complete once every market has closed.

    Rows are the panel's. A bar has several rows when markets close at different hours, or when a
    paper account gets a symbol's bar late.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel, listed = panel, [one for one in panel.bars if len(one)]
        if len({one.timeframe for one in listed}) > 1:
            message = "A portfolio needs bars of one length. Give its symbols one `timeframe`."
            raise StrategyError(message, ("data",))
        self._timeframe = panel.bars[0].timeframe
        present = set(panel.bars)
        stamps, sessions = np.full((2, len(panel.times)), np.iinfo(np.int64).min)
        for one, rows in zip(panel.bars, panel.rows, strict=True):
            if one.same_times_as in present:
                continue
            stamps[rows] = np.maximum(stamps[rows], one.stamps)
            sessions[rows] = np.maximum(sessions[rows], one.sessions)
        self.stamps, firsts = np.unique(np.maximum.accumulate(stamps), return_index=True)
        self._sessions = sessions[firsts]
        oldest: dict[str, Bars] = {}
        for one in sorted(listed, key=lambda one: one.known_at[0]):
            oldest.setdefault(repr(one.hours), one)
        self._markets = np.unique([repr(one.hours) for one in panel.bars], return_inverse=True)[1]
        closes = panel.times[firsts]
        for one in oldest.values() if len(oldest) > 1 else ():
            has_begun = self.stamps > one.stamps[0]
            closes = np.where(has_begun, np.maximum(closes, one.closes_at(self.stamps)), closes)
        self.rows = panel.times.searchsorted(closes)
        """For each bar, the first row at which it is complete."""
        self.bars = self.rows.searchsorted(np.arange(len(panel.times)), "right") - 1
        """For each row, the last bar that is complete."""
        self.decides = (self.bars >= 0) & (
            (self.rows[self.bars] == np.arange(len(self.bars)))
            | (np.maximum.accumulate(stamps) == self.stamps[self.bars])
        )
        """The rows that complete a bar, or bring a late symbol's part of it."""
        self._everyone = np.ones(len(panel.bars), bool)
        self._everyone.flags.writeable = False
        self._periods: dict[tuple[int | str, int], NDArray[np.int64]] = {}

    def next_period(self, rebalance: int | str, started: int, stamp: int) -> int:
        """The stamp that begins the period after this stamp's. Bars count from `started`."""
        if (key := (rebalance, started)) not in self._periods:
            self._periods[key] = self._numbered(rebalance, int(self.stamps.searchsorted(started)))
        periods = self._periods[key]
        own = max(int(self.stamps.searchsorted(stamp, "right")) - 1, 0)
        bar = int(periods.searchsorted(periods[own], "right"))
        return int(self.stamps[bar]) if bar < len(self.stamps) else np.iinfo(np.int64).max

    def _numbered(self, rebalance: int | str, first: int) -> NDArray[np.int64]:
        """For each bar, a number that rises with each period."""
        if isinstance(rebalance, int):
            return (np.arange(len(self.stamps)) - first) // rebalance
        length = parse_timeframe(rebalance)
        if length.value % DAY_NS and not months_in(length):
            return self.stamps // length.value
        return periods_of_days(self._sessions, length)

    @cached_property
    def _ages(self) -> NDArray[Any]:
        """In each row, how many bars each symbol has missed."""
        bars, every = self.panel.bars, np.arange(len(self.stamps))
        if all(len(one) == len(every) == len(self.bars) for one in bars):
            return np.broadcast_to((self.bars - every)[:, None], (len(every), len(bars)))
        own = [self.stamps.searchsorted(one.stamps) for one in bars]
        return np.subtract(self.bars[:, None], self.panel.latest(own), dtype=np.float32, order="C")

    @cached_property
    def is_whole(self) -> Flags:
        """The rows in which every symbol has the bar."""
        return np.asarray((self._ages <= 0).all(axis=1))

    def overdue(self, row: int) -> Flags:
        """The symbols that had the bar before and lack this one, though their market is open."""
        return (self._ages[row] == 1) & ~self.open(row)

    def current(self, row: int) -> Flags:
        """The symbols that have the row's bar."""
        return self._everyone if self.is_whole[row] else self._ages[row] <= 0

    def listed(self, row: int) -> Flags:
        """The symbols that have had a bar recently enough to be trading still."""
        if self.is_whole[row]:
            return self._everyone
        return self._ages[row] <= self._longest_ages[self.bars[row]]

    @cached_property
    def _longest_ages(self) -> NDArray[np.intp]:
        since = self.stamps - (self._timeframe + LONGEST_CLOSURE).value
        return np.arange(len(since)) - self.stamps.searchsorted(since)

    def open(self, row: int) -> Flags:
        """The symbols that have the bar, or lack it only because their market is closed."""
        current = self.current(row)
        if self.is_whole[row]:
            return current
        is_weekend = weekdays(self._sessions[self.bars[row]]) >= SATURDAY
        is_trading = np.bincount(self._markets, current) > 0
        is_closed = ~is_trading[self._markets]
        if is_weekend:
            is_closed |= ~self._traded_in_earlier_weeks(row)
        return current | (is_closed & self.listed(row))

    def _traded_in_earlier_weeks(self, row: int) -> Flags:
        """The symbols that had this bar one or two weeks before, as coins do at weekends."""
        earlier = self.stamps[self.bars[row]] - np.array([7, 14]) * DAY_NS
        bars = self.stamps.searchsorted(earlier)
        return np.asarray((self._ages[self.rows[bars[self.stamps[bars] == earlier]]] <= 0).any(0))
