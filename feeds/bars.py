"""One symbol's closed bars, with all that the engine must know about them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.contract import ContractSpec
from foretrade.feeds.terms import Terms
from foretrade.feeds.time.clock import DAY_NS, Times, from_wall_clock
from foretrade.feeds.time.sessions import TradingHours, is_dated
from foretrade.feeds.time.timeframe import DAY, WEEK, earliest_ends, months_in

__all__ = ["DAY", "OHLCV", "PRICES", "PRICES_FILLED", "RAW_CLOSE", "Bars", "Prices"]

Floats = NDArray[np.float64]
PRICES = ["open", "high", "low", "close"]
OHLCV = (*PRICES, "volume")
SCALED = (*PRICES, "vwap")
"""The columns that a split or a dividend rescales as prices."""
Prices = Literal["adjusted", "raw", "as given"]
PRICES_FILLED = "missing opens, highs or lows filled"
PRICES_RESTORED = "adjusted prices converted to raw"
DIVIDEND_IN_PRICE = "dividend_in_price"
"""On bars that were adjusted here: the share of a close that is that day's dividend, for tax."""
RAW_CLOSE = "raw_close"
"""The close that was traded: a name in expressions, and a column of bars adjusted here."""
AS_TRADED = (DIVIDEND_IN_PRICE, RAW_CLOSE)


def frame_of(columns: dict[str, Floats], index: pd.Index) -> pd.DataFrame:
    """A copy of the columns."""
    values = np.array(list(columns.values()))
    return pd.DataFrame(values.T, index, _labels(tuple(columns)).view(), copy=False)


@lru_cache(maxsize=64)
def _labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def read_only(values: NDArray[Any]) -> Floats:
    """As contiguous floats that cannot be written to, with no copy unless one is needed."""
    values = np.ascontiguousarray(values, float)
    if values.flags.writeable:
        values = values.view()
        values.setflags(write=False)
    return values


@dataclass(frozen=True, eq=False)
class Bars:
    """Validated bars, oldest first.

    `frame` has a unique nanosecond index of the bars' own stamps: naive trading dates for daily
    and longer bars, and for shorter ones their open, naive or in the source's zone. Its float
    columns are `open`, `high`, `low`, `close` (finite, with low <= open, close <= high), `volume`
    (NaN throughout where the source has none) and whatever other numbers the source holds.

    Only `raw` prices carry the columns `dividend` (cash a share, on the ex-date) and `split` (new
    shares for one old, else 1), which the broker applies before that bar opens.

    `hours` are the market's; by default its days run from midnight to midnight. `end_slack` is how
    many nanoseconds before its end a bar that is made of weeks may have had its last price.

    With no `terms`, they trade as shares or coins in the account's currency.
    """

    symbol: str
    frame: pd.DataFrame
    timeframe: pd.Timedelta
    prices: Prices = "as given"
    close_only: bool = False
    instrument: ContractSpec | None = None
    repairs: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    hours: TradingHours = field(default_factory=TradingHours)
    end_slack: int = 0
    terms: Terms | None = None

    def __post_init__(self) -> None:
        if self.hours.zone is None and (zone := getattr(self.index, "tz", None)):
            object.__setattr__(self, "hours", replace(self.hours, zone=zone))

    @classmethod
    def over(cls, index: pd.DatetimeIndex, columns: dict[str, Floats], **fields: Any) -> Bars:
        """Bars that use these very arrays, and make a `frame` of them only if asked for it."""
        bars = object.__new__(cls)
        vars(bars).update(fields, index=index, columns=columns)
        bars.__post_init__()
        return bars

    def with_terms(self, terms: Terms) -> Bars:
        """`replace` would copy the prices into a frame, and work out the times again."""
        bars = object.__new__(Bars)
        vars(bars).update(vars(self), terms=terms)
        bars.share_times(self.same_times_as or self)
        return bars

    def __getstate__(self) -> dict[str, object]:
        """Without the arrays that are the frame's own, and without other bars."""
        left_out = "index", "stamps", "columns", "continuous_columns", "continuous", "same_times_as"
        kept = {name: value for name, value in vars(self).items() if name not in left_out}
        return kept | {"frame": self.frame}

    def __len__(self) -> int:
        return len(self.stamps)

    def __getitem__(self, rows: slice) -> Bars:
        return replace(self, frame=self.frame.iloc[rows])

    @cached_property
    def index(self) -> pd.DatetimeIndex:
        return self.frame.index

    @cached_property
    def stamps(self) -> Times:
        """The index, in nanoseconds."""
        return self.index.asi8

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """The frame's, as arrays that must not be written to. pandas is slow to give one."""
        return {name: read_only(column.to_numpy()) for name, column in self.frame.items()}

    @cached_property
    def continuous_columns(self) -> dict[str, Floats]:
        """Likewise those of `continuous`."""
        columns = self.columns
        if "split" not in columns:
            return columns
        factor, changed = (1 + columns["dividend"] / columns["close"]).cumprod(), {}
        if (columns["split"] != 1).any():
            shares = columns["split"].cumprod()
            factor *= shares
            changed = {"volume": columns["volume"] / shares} if "volume" in columns else {}
        changed |= {name: columns[name] * factor for name in SCALED if name in columns}
        return columns | {name: read_only(values) for name, values in changed.items()}

    @property
    def signal_columns(self) -> dict[str, Floats] | pd.DataFrame:
        """`continuous_columns`, or `continuous` once a user's `compute` has added to it."""
        columns = self.continuous_columns
        frame = vars(self).get("continuous" if "split" in columns else "frame")
        return columns if frame is None or frame.shape[1] == len(columns) else frame

    @cached_property
    def same_times_as(self) -> Bars | None:
        """Other bars, whose arrays of times these use too."""
        return None

    def share_times(self, other: Bars) -> None:
        """Use the times of bars that have the same stamps, length and hours."""
        times = {name: getattr(other, name) for name in ("known_at", "opens_at", "sessions")}
        vars(self).update(times, same_times_as=other)

    @cached_property
    def known_at(self) -> Times:
        """When each bar closes and becomes visible, in nanoseconds (UTC for zoned stamps)."""
        return self.closes_at(self.stamps)

    def closes_at(self, stamps: Times) -> Times:
        """When this symbol's bars with these stamps close."""
        return self.hours.bar_closes(stamps, self.timeframe)

    @cached_property
    def opens_at(self) -> Times:
        """When each bar opens, on the clock of `known_at`, and never before the last one closed."""
        opens = stamps = self.stamps
        closes = self.closes_at(stamps)
        if months := months_in(self.timeframe):
            month = stamps.view("M8[ns]").astype("M8[M]")
            at_end = stamps - month.astype("M8[ns]").view(np.int64) >= 24 * DAY_NS
            opens = np.where(at_end, (month + 1 - months).astype("M8[ns]").view(np.int64), stamps)
        if is_dated(self.timeframe):
            opens = from_wall_clock(opens + self.hours.opens, self.zone)
        return np.maximum(opens, np.concatenate((opens[:1], closes[:-1])))

    @cached_property
    def sessions(self) -> Times:
        """Each bar's trading date, in days since 1970. Sunday evening at the CME is Monday's."""
        stamps = self.stamps
        return stamps // DAY_NS if is_dated(self.timeframe) else self.hours.dates(stamps)

    @property
    def zone(self) -> tzinfo | None:
        """Where the dates of daily and longer bars are, if not in UTC."""
        return self.hours.zone if is_dated(self.timeframe) else None

    @property
    def from_exchange(self) -> bool:
        """Whether these are the candles of a ccxt exchange, which trades around the clock."""
        return self.instrument is not None and self.instrument.from_exchange

    @property
    def lacks_opens(self) -> bool:
        """Whether an open that equals its close may only be standing in for a missing one."""
        return PRICES_FILLED in self.repairs

    @property
    def earliest_ends(self) -> Times:
        """Until when each bar may see other data. `known_at` errs late, and this errs early."""
        if self.from_exchange:  # an exchange stamps every candle with its open
            return self.known_at - self.end_slack
        days, length = self.stamps // DAY_NS, self.timeframe.value
        if length % WEEK.value:
            return self.known_at - self.end_slack
        ends = earliest_ends(days, self.known_at, length, self.hours.close_of(days))
        return ends - self.end_slack

    @cached_property
    def continuous(self) -> pd.DataFrame:
        """The frame with splits and dividends carried forward, so that neither looks like a fall.

        Signals read this. Adjusting later bars, not earlier ones, keeps the past fixed.
        """
        if "split" not in self.columns:
            return self.frame
        return frame_of(self.continuous_columns, self.index)

    def adjusted(self) -> Bars:
        """The bars as a vendor adjusts them: no actions, and the last price as it traded."""
        if "split" not in self.columns or not len(self):
            return self
        frame = self.continuous.drop(columns=["dividend", "split"])
        scaled = frame.columns.intersection(SCALED)
        frame[scaled] *= self.frame["close"].iloc[-1] / frame["close"].iloc[-1]
        frame["volume"] = self.frame["volume"] * self.frame["close"] / frame["close"]
        dividend, close = self.frame["dividend"], self.frame["close"]
        frame[DIVIDEND_IN_PRICE], frame[RAW_CLOSE] = dividend / (close + dividend), close
        return replace(self, frame=frame, prices="adjusted")


# Set here, or the dataclass would take it for the field's default.
_frame = cached_property(lambda bars: frame_of(bars.columns, bars.index))
_frame.__set_name__(Bars, "frame")
Bars.frame = _frame
