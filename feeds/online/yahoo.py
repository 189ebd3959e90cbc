"""History from Yahoo Finance, through the cache.

An entry holds all that Yahoo offers of a symbol, as Yahoo states it. Each update reads the last
cached bars again; if a split or a dividend has restated them, everything is read anew.
"""

from __future__ import annotations

import re
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from foretrade.feeds.bars import DAY, PRICES
from foretrade.feeds.contract import ContractSpec, major_unit
from foretrade.feeds.errors import DataError
from foretrade.feeds.online.cache import CacheEntry
from foretrade.feeds.online.download import Download, when
from foretrade.feeds.online.quirks import DAY_MS
from foretrade.feeds.online.retry import ATTEMPTS, Unavailable, UnknownSymbol, retrying
from foretrade.feeds.time.timeframe import parse_timeframe

if TYPE_CHECKING:
    from foretrade.feeds.online.yahoo_client import Chart

# Yahoo's intervals, and the days of each that are safely within what it keeps. For some symbols
# it refuses a request for over 100 years.
KEPT_DAYS = {"1d": 36_130, "1h": 728, "30m": 58, "15m": 58, "5m": 58, "2m": 58, "1m": 28}
MINUTE_DAYS_A_REQUEST = 7
EARLIEST = -2_208_988_800_000  # 1900
# Many exchanges' quotes reach Yahoo up to 20 minutes late, and closing auctions run on.
SETTLE = pd.Timedelta(minutes=30)


def interval_for(timeframe: pd.Timedelta) -> str:
    """The longest of Yahoo's intervals from which bars of this timeframe can be built."""
    for interval in KEPT_DAYS:
        if not timeframe % parse_timeframe(interval):
            return interval
    raise DataError("Yahoo's shortest bar is 1m: the timeframe must be whole minutes.")


def oldest_served(interval: str, now: int) -> int:
    return now - KEPT_DAYS[interval] * DAY_MS


def closed_bars(chart: Chart, interval: str, now: pd.Timestamp) -> pd.DataFrame:
    """The chart without a last bar that may still change."""
    frame = chart.frame
    if frame.empty:
        return frame
    opened = frame.index[-1]
    if interval == "1d":
        opened = opened.tz_localize(chart.zone, ambiguous=True, nonexistent="shift_forward")
    end = opened + parse_timeframe(interval)
    if chart.session_end is not None and opened < chart.session_end < end:
        end = chart.session_end
    traded_since = interval != "1d" and chart.last_trade is not None and chart.last_trade >= end
    session_goes_on = chart.session_end is not None and end < chart.session_end
    closed = now >= end + SETTLE or (now >= end and traded_since and session_goes_on)
    return frame if closed else frame.iloc[:-1]


def as_traded(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo Yahoo's restatement for the splits in a frame that reaches the present."""
    later_splits = frame["split"][::-1].cumprod()[::-1] / frame["split"]
    frame = _with_capital_gains(frame)
    frame[[*PRICES, "dividend"]] = frame[[*PRICES, "dividend"]].mul(later_splits, axis=0)
    frame["volume"] /= later_splits
    return frame


def _with_capital_gains(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy in which a fund's capital-gains distributions count once, as dividends.

    Yahoo lists some apart from the dividend, and some both apart and within it. Its adjusted close
    leaves them out or counts them twice, so that is worked out anew.
    """
    gains = frame.reindex(columns=["capital_gain"])["capital_gain"].fillna(0.0)
    frame = frame.drop(columns="capital_gain", errors="ignore")
    if gains.any():
        frame["dividend"] += gains.where(frame["dividend"] < gains * 0.999, 0.0)
        kept = (1 - frame["dividend"].shift(-1) / frame["close"]).fillna(1.0)
        frame["adj_close"] = frame["close"] * kept[::-1].cumprod()[::-1]
    return frame


def read_since(
    symbol: str, interval: str, start: int, now: int, attempts: int, timeout: float = 10
) -> Chart | None:
    """All bars from `start` on, in as many requests as Yahoo needs. Times are milliseconds."""
    from foretrade.feeds.online.yahoo_client import read_chart

    start -= DAY_MS  # a day's dividend or split goes on its first row, so begin the day before
    stride = MINUTE_DAYS_A_REQUEST * DAY_MS if interval == "1m" else now - start + 1
    charts = []
    for since in range(start, now + 1, stride):
        # Pieces overlap, since yfinance drops the row at a piece's end.
        until = (since + stride) // 1000 + 60 if since + stride <= now else None
        ask = partial(read_chart, symbol, interval, since // 1000, until, timeout)
        if chart := retrying(ask, attempts):
            charts.append(chart)
    if not charts:
        return None
    frame = pd.concat([chart.frame for chart in charts])
    if interval != "1d":
        # Each piece puts a day's action on the first row that it has of that day.
        repeated = pd.Index(frame.index.date).duplicated()
        frame.loc[repeated, ["dividend", "capital_gain", "split"]] = 0.0, 0.0, 1.0
    return replace(charts[-1], frame=frame[~frame.index.duplicated()])


def yahoo_history(
    symbol: str,
    timeframe: pd.Timedelta,
    start: int | None = None,
    end: int | None = None,
    refresh: bool = False,
    now: float | None = None,
) -> Download:
    """Bars as they traded, with dividends, splits and the adjusted close."""
    interval, notes = interval_for(timeframe), []
    entry = CacheEntry("yahoo", f"{symbol.upper()} {interval}")
    present = int((time.time() if now is None else now) * 1000)
    # Two days cover the difference between a date here and the same date at the exchange.
    needed = present if end is None else min(end + 2 * DAY_MS, present)

    def covered() -> bool:
        return needed < entry.facts.get("fresh_until", EARLIEST)

    def cached() -> bool:
        return covered() and ("currency" in entry.facts or _is_in_dollars(symbol))

    if refresh or not cached():
        with entry.locked():
            if refresh:
                entry.clear()
            usable = covered() or (bool(entry.spans) and needed == present)
            try:
                if not cached():
                    _update(entry, symbol, interval, present, 2 if usable else ATTEMPTS)
            except (Unavailable, UnknownSymbol) as error:
                if not usable:
                    raise
                fetched = when(entry.spans[-1][1])
                notes.append(f"{symbol}: using the bars cached at {fetched} UTC. {error}")

    low, high = next(
        (span for span in entry.spans if end is not None and end <= span[1]), entry.spans[-1]
    )
    too_early = (start is not None and start < low) or (end is not None and end <= low)
    if too_early and interval != "1d":
        raise DataError(
            f"Yahoo keeps {interval} bars for about {KEPT_DAYS[interval]} days, so {symbol} has "
            f"none for the time before {when(low)} UTC. Start later, or use a longer timeframe."
        )
    frame = as_traded(entry.between(low, high))
    index = pd.to_datetime(frame.index, unit="ms").as_unit("ns").rename("time")
    if interval != "1d":
        index = index.tz_localize("UTC").tz_convert(entry.facts["zone"])
        frame = frame.drop(columns="adj_close")  # Yahoo adjusts only daily bars for dividends
    spec, zone = _spec(symbol, entry.facts), ZoneInfo(entry.facts["zone"])
    return Download(
        symbol, frame.set_axis(index), parse_timeframe(interval), spec, tuple(notes), zone
    )


def _is_in_dollars(symbol: str) -> bool:
    """A US listing, which has no market's suffix, or a coin's price in dollars."""
    return bool(re.fullmatch(r"[A-Z]+(-[A-Z]{1,2})?|\w+-USD", symbol.upper()))


def _spec(symbol: str, facts: dict[str, Any]) -> ContractSpec:
    """Version 0.1.0 cached neither the currency nor the kind."""
    quoted = facts.get("currency") or ("USD" if _is_in_dollars(symbol) else None)
    currency, unit = major_unit(quoted) if quoted else (None, 1.0)
    spec = ContractSpec(currency=currency, price_unit=unit, from_exchange=False)
    is_future = facts.get("kind") == "FUTURE" or symbol.upper().endswith("=F")
    return replace(spec, kind="future", settlement=currency) if is_future else spec


def _update(entry: CacheEntry, symbol: str, interval: str, now: int, attempts: int) -> None:
    def read(since: int) -> tuple[Chart, pd.DataFrame]:
        chart = read_since(symbol, interval, since, now, attempts)
        if chart is None or chart.frame.empty:
            raise UnknownSymbol(f"Yahoo has no {interval} bars of {symbol} since {when(since)}.")
        frame = closed_bars(chart, interval, pd.Timestamp(now, unit="ms", tz="UTC"))
        # A split in the bar that is still forming has already restated the closed ones.
        frame = _restated(frame, chart.frame["split"].iloc[len(frame) :].prod())
        return chart, frame.set_axis(frame.index.asi8 // 10**6).loc[since:]

    old, oldest = entry.frame, oldest_served(interval, now)
    since = max(int(old.index[-1]) - 3 * DAY_MS, oldest) if len(old) else oldest
    chart, frame = read(since)
    if len(shared := old.index.intersection(frame.index)):
        compared = ["close", "adj_close"]
        ratios = frame.loc[shared, compared] / old.loc[shared, compared]
        if not np.allclose(ratios, 1, rtol=1e-5):
            since, (chart, frame) = oldest, read(oldest)
            # Bars that Yahoo no longer serves cannot be read again, so they are restated here.
            joined = entry.spans[-1][0]
            unserved = _restated(entry.between(joined, oldest), ratios["close"].median())
            entry.frame = pd.concat([entry.between(EARLIEST, joined), unserved])
    entry.add(frame, (since, now))
    wait = min(parse_timeframe(interval), DAY / 24)
    entry.facts = {"zone": chart.zone, "kind": chart.kind, "currency": chart.currency}
    entry.facts["fresh_until"] = now + wait.value // 10**6
    entry.save()


def _restated(frame: pd.DataFrame, ratio: float) -> pd.DataFrame:
    frame = frame.copy()
    frame[frame.columns.intersection([*PRICES, "adj_close", "dividend", "capital_gain"])] *= ratio
    frame["volume"] /= ratio
    return frame
