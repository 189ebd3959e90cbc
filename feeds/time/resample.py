"""Longer bars from shorter ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import DIVIDEND_IN_PRICE, PRICES, Bars
from foretrade.feeds.errors import DataError
from foretrade.feeds.time.clock import DAY_NS, time_index
from foretrade.feeds.time.sessions import is_dated
from foretrade.feeds.time.timeframe import DAY, WEEK, format_timeframe, months_in, parse_timeframe

_FIRST_MONDAY = 4 * DAY.value


def resample(bars: Bars, timeframe: pd.Timedelta | str) -> Bars:
    """Bars of a longer timeframe, each stamped at its start and known only once its period ends.

    A short bar counts in the period in which it closes, so a period never holds a price from after
    its end. The last period may be unfinished: its `known_at` then lies beyond the data.
    """
    length = parse_timeframe(timeframe) if isinstance(timeframe, str) else timeframe
    if length == bars.timeframe or not len(bars):
        return replace(bars, timeframe=length)
    by_calendar = months_in(length) or (length.value % DAY.value == 0 and bars.timeframe < DAY)
    if length < bars.timeframe or (length.value % bars.timeframe.value and not by_calendar):
        have, want = format_timeframe(bars.timeframe), format_timeframe(length)
        raise DataError(f"{bars.symbol} has {have} bars, which do not add up to {want} bars")

    starts = _dates(bars, length) if is_dated(length) else _moments(bars, length)
    frame = _after_actions(bars.frame, starts) if "split" in bars.frame else bars.frame
    rules = {"open": "first", "high": "max", "low": "min", "dividend": "sum", "split": "prod"}
    rules[DIVIDEND_IN_PRICE] = "sum"
    groups = frame.groupby(starts)
    longer = groups.agg({name: rules.get(name, "last") for name in frame})
    volumes = [name for name in frame if "volume" in name]
    longer[volumes] = groups[volumes].sum(min_count=1)
    longer.index = time_index(longer.index.to_numpy(), None if is_dated(length) else frame.index.tz)
    hours, slack = replace(bars.hours, ends_bars=length < DAY), _end_slack(bars, length)
    return replace(bars, frame=longer, timeframe=length, hours=hours, end_slack=slack)


def _end_slack(bars: Bars, length: pd.Timedelta) -> int:
    """Weeks do not end with a month, and may have ended before their own `known_at`."""
    if bars.timeframe <= DAY or months_in(bars.timeframe):
        return bars.end_slack
    uneven = bars.timeframe.value if months_in(length) else 0
    return uneven + (WEEK.value if bars.earliest_ends[0] < bars.known_at[0] else 0)


def _moments(bars: Bars, length: pd.Timedelta) -> NDArray[np.int64]:
    """The start of each bar's period. Periods count from the session's open and end with it."""
    hours, last = bars.hours, bars.known_at - 1
    if length > DAY:
        return last // length.value * length.value
    dates = hours.dates(last)
    origin = hours.open_of(dates)
    # Bars of 9:30 and 10:30 keep their half hour, whatever the open.
    origin += (bars.stamps[0] - origin[0]) % bars.timeframe.value
    starts = (last - origin) // length.value * length.value + origin
    return np.maximum(starts, hours.close_of(dates - 1))


def _dates(bars: Bars, length: pd.Timedelta) -> NDArray[np.int64]:
    """The first day of each bar's period. Weeks begin on Monday."""
    ends = bars.hours.dates(bars.known_at - 1) * DAY_NS
    if months := months_in(length):
        month = ends.view("M8[ns]").astype("M8[M]").view(np.int64)
        return (month // months * months).view("M8[M]").astype("M8[ns]").view(np.int64)
    origin = 0 if length.value % WEEK.value else _FIRST_MONDAY
    return (ends - origin) // length.value * length.value + origin


def _after_actions(frame: pd.DataFrame, starts: NDArray[np.int64]) -> pd.DataFrame:
    """Restate each period as if its splits and dividends came before its open, when booked."""
    frame = frame.copy()
    shares = frame["split"].groupby(starts).cumprod()
    later_splits = shares.groupby(starts).transform("last") / shares
    frame["dividend"] /= later_splits
    paid = frame["dividend"].groupby(starts).cumsum()
    later_dividends = paid.groupby(starts).transform("last") - paid
    frame[PRICES] = frame[PRICES].div(later_splits, axis=0).sub(later_dividends, axis=0)
    frame["volume"] *= later_splits
    return frame
