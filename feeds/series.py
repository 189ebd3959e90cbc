"""Outside series, and the join that shows each value only once it was known."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from foretrade.feeds.bars import Bars
from foretrade.feeds.checks import lacks_range, without_duplicates
from foretrade.feeds.config import ForecastTable, SeriesConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.forecasts import forecast_frame
from foretrade.feeds.joining import POWERS
from foretrade.feeds.load import in_timeframe, no_rows, select, to_bars, within_dates
from foretrade.feeds.reading.columns import listed
from foretrade.feeds.reading.names import ROLES, identifier, role_of
from foretrade.feeds.sources import chosen, gather, tables_from_frames
from foretrade.feeds.table import Table
from foretrade.feeds.time.clock import time_text
from foretrade.feeds.time.hours import unknown_zone, with_hours
from foretrade.feeds.time.periods import finished_periods
from foretrade.feeds.time.timeframe import (
    DAY,
    MONTH,
    WEEK,
    format_timeframe,
    months_in,
    parse_duration,
)

# The default wait for a statistic after its period ends, by the period's length.
SAFE_LAGS = ((12 * MONTH, 365 * DAY), (3 * MONTH, 90 * DAY), (MONTH, 60 * DAY), (2 * DAY, WEEK))
LONGEST_HOLIDAY = 14 * DAY.value
_MONTH_CODES = "FGHJKMNQUVXZ"


@dataclass(frozen=True, eq=False)
class Series:
    """Floats in their own calendar, and when each row became known, in nanoseconds.

    `close` is the main value, and is missing only where a file has several and `column` picks none.
    A futures curve has `contract_1` (the nearest, and its `close`), `contract_2` and so on.
    """

    frame: pd.DataFrame
    known_at: NDArray[np.int64]
    timeframe: pd.Timedelta = DAY
    notes: tuple[str, ...] = ()
    powers: dict[str, int] = field(default_factory=dict)
    """For prices, the columns that an adjustment rescales, as in `joining.POWERS`."""
    zone: tzinfo | None = None
    """Where its dates or times are, if the source says."""

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def index(self) -> pd.DatetimeIndex:
        return self.frame.index


def align(
    known_at: NDArray[np.int64], values: ArrayLike, onto_known_at: NDArray[np.int64]
) -> NDArray[np.float64]:
    """For each moment, the last row of `values` known by then; NaN before the first."""
    rows = np.asarray(values, dtype=float)
    unknown = np.full((1, *rows.shape[1:]), np.nan)
    return np.concatenate([unknown, rows])[np.searchsorted(known_at, onto_known_at, side="right")]


def load_series(config: SeriesConfig, folder: Path, growing: bool = False) -> Series:
    """A series that is `growing` leaves out a last period that more rows may add to."""
    tables, powers = _tables(config, folder), {}
    if isinstance(config, ForecastTable):
        tables = [within_dates(table, config) for table in chosen(tables, config.symbols)]
        frame, known_at = forecast_frame(tables, config)
        return Series(frame, known_at, min(one.timeframe for one in tables), zone=frame.index.tz)
    if tables[0].contract:
        short, is_traded = _curve(select(tables, config), config), True
    else:
        table = _only(tables, config)
        is_traded = "close" in table.columns and not lacks_range(table)
        is_traded |= bool(table.columns.keys() & {"adj_close", "split", "stock_splits"})
        if is_traded:
            as_given, powers = config.model_copy(update={"timeframe": None}), POWERS
            (short,) = to_bars(select([table], config), as_given, folder)
        else:
            short = _statistic(table, config)
    bars = (finished_periods if growing else in_timeframe)(short, config)
    frame = bars.continuous if is_traded else bars.frame
    known_at, note = _published(bars, config, is_traded)
    frame = frame.drop(columns="published", errors="ignore")
    if config.column:
        names = (identifier(config.column), role_of(config.column))
        name = next((name for name in names if name in frame), None)
        if name is None:
            held = listed(list(frame))
            raise DataError(f"{tables[0].origin} has no column {config.column!r}; it has {held}")
        frame = frame.assign(close=frame[name])
        powers = powers | {"close": powers.get(name, 0)}
    notes = (*bars.notes, f"{bars.symbol} counts as known {note}.") if note else bars.notes
    return Series(frame, known_at, bars.timeframe, notes, powers, bars.hours.zone)


def checked_series(
    bars: Sequence[Bars], series: Mapping[str, Series], configs: Mapping[str, SeriesConfig]
) -> dict[str, Series]:
    """The series, unless one cannot be put in order with the bars, or ends before them."""
    traded, checked = [one for one in bars if len(one)], dict(series)
    for name, rows in series.items() if traded else ():
        label = f"the series `{name}`"
        for one in traded:
            if rows.zone and one.timeframe < DAY and not one.hours.zone:
                raise unknown_zone(one.symbol, label)
            if one.hours.zone and rows.timeframe < DAY and not rows.zone:
                raise unknown_zone(label, one.symbol)
        check_current(name, rows, configs[name], max(int(one.earliest_ends[-1]) for one in traded))
        if rows.zone and str(rows.zone) != "UTC" and not all(one.hours.zone for one in traded):
            note = (
                f"The days of `{name}` end in {rows.zone}, and those of prices with no `timezone` "
                "in UTC, so they may see it a day late. Give `data` its `timezone`."
            )
            checked[name] = replace(rows, notes=(*rows.notes, note))
    return checked


def check_current(
    name: str, series: Series, config: SeriesConfig, now: int, grace: int = 0
) -> None:
    """Refuse a series whose last value is too old at `now`, unless it is younger than `grace`."""
    if not len(series):
        return
    last = len(series) - 1
    if "close" in series.frame:
        last -= int(series.frame["close"].notna().to_numpy()[::-1].argmax())
    age = now - int(series.known_at[last])
    if age <= max(grace, 2 * series.timeframe.value) and config.max_age is None:
        return
    stated = config.max_age and parse_duration(config.max_age).value
    if age > (stated or _usual_age(series.frame.index.asi8, series.timeframe)):
        end = time_text(series.frame.index[last])
        raise DataError(
            f"the series `{name}` ends on {end}, but the prices go on to "
            f"{pd.Timestamp(now - 1):%Y-%m-%d}. Bring it up to date, or end `data` with it. If its "
            "last value holds for longer, say so with `max_age`"
        )


def _usual_age(stamps: NDArray[np.int64], timeframe: pd.Timedelta) -> int:
    """How old a value may get before the next is overdue."""
    longest = int(np.diff(stamps).max(initial=timeframe.value))
    least = WEEK.value if timeframe >= DAY else 0
    return max(min(2 * longest, max(LONGEST_HOLIDAY, 3 * timeframe.value)), least)


def _tables(config: SeriesConfig, folder: Path) -> list[Table]:
    if config.frame is None:
        return gather(config, folder)
    frame = config.frame.to_frame("close") if isinstance(config.frame, pd.Series) else config.frame
    return tables_from_frames(frame, config)


def _only(tables: list[Table], config: SeriesConfig) -> Table:
    tables = chosen(tables, config.symbols)
    if len(tables) > 1:
        held = listed([table.symbol for table in tables])
        raise DataError(f"a series is one symbol, but this has {held}; pick one with `symbols`")
    return tables[0]


def _statistic(table: Table, config: SeriesConfig) -> Bars:
    """Values that are no prices: zero and below are as good as any, and a gap keeps the last."""
    names = [name for name in table.columns if name not in ROLES or name == "close"]
    names = names or [name for name in table.columns if name != "published"]
    if not names:
        raise DataError(f"{table.origin} has no column of values")
    (table,) = with_hours([table], config)
    rows = within_dates(table, config)
    rows = rows.take(np.any([np.isfinite(rows.columns[name]) for name in names], axis=0))
    if not len(rows):
        raise no_rows([table], config)
    if len(names) == 1:
        rows.columns["close"] = rows.columns[names[0]]
    frame = without_duplicates(rows, config).frame()
    stamps = frame.index.asi8
    for name in frame.columns.intersection([*names, "close"]):
        values = frame[name].where(np.isfinite(frame[name]))
        # One column may end before the others.
        last = stamps[len(stamps) - 1 - values.notna().to_numpy()[::-1].argmax()]
        stated = config.max_age and parse_duration(config.max_age).value
        usual = _usual_age(stamps[values.notna().to_numpy()], table.timeframe)
        frame[name] = values.ffill().where(stamps - last <= (stated or usual))
    return Bars(table.symbol, frame, table.timeframe, notes=tuple(table.notes), hours=table.hours)


def _curve(tables: list[Table], config: SeriesConfig) -> Bars:
    """Each day's closes of the contracts quoted that day, nearest expiry first."""
    roots = {table.symbol.removesuffix(f" {table.contract}") for table in tables}
    if len(roots) > 1:
        raise DataError(f"a futures curve is of one market, but this has {listed(sorted(roots))}")
    by_expiry = sorted(tables, key=_expiry)
    closes = pd.concat([pd.Series(each.columns["close"], each.index) for each in by_expiry])
    rank = closes.groupby(level=0).cumcount().to_numpy() + 1
    frame = closes.to_frame("close").set_index(rank, append=True)["close"].unstack()
    frame = frame.loc[:, : config.contracts].add_prefix("contract_")
    frame.insert(0, "close", frame["contract_1"])
    return Bars(roots.pop(), frame, min(table.timeframe for table in tables), hours=tables[0].hours)


def _expiry(table: Table) -> pd.Timestamp:
    """When a contract such as 2024-03, 202403 or ESH24 expires, near enough to sort by."""
    name = str(table.contract)
    if match := re.fullmatch(rf".*([{_MONTH_CODES}])(\d{{4}}|\d\d?)", name):
        # A short year is the first that fits after the contract's first quote.
        first = table.index[0].year
        year = first + (int(match[2]) - first) % 10 ** len(match[2])
        return pd.Timestamp(year, _MONTH_CODES.index(match[1]) + 1, 1)
    expiry = pd.to_datetime(f"{name}01" if re.fullmatch(r"\d{6}", name) else name, errors="coerce")
    if pd.isna(expiry) or expiry.year < 1900:
        raise DataError(f"{table.origin}: write the contract {name!r} as 2024-03 or ESH24")
    return expiry


def _published(bars: Bars, config: SeriesConfig, is_traded: bool) -> tuple[NDArray[np.int64], str]:
    """When each row was published, and a few words on any lag that the user did not choose."""
    ends = bars.known_at
    if config.lag is not None:
        lag = parse_duration(config.lag)
        if months := months_in(lag):
            return (pd.DatetimeIndex(ends.view("M8[ns]")) + pd.DateOffset(months=months)).asi8, ""
        return ends + lag.value, ""
    if is_traded or bars.timeframe < DAY:
        known_at, note = ends, ""
    elif bars.timeframe == DAY:
        days = bars.frame.index.to_numpy().astype("M8[D]")
        wait = np.busday_offset(days, 1, roll="backward") - days
        known_at, note = ends + wait.astype("m8[ns]").view(np.int64), "one business day late"
    else:
        lag = next(lag for period, lag in SAFE_LAGS if bars.timeframe >= period)
        known_at, note = ends + lag.value, f"{format_timeframe(lag)} after each period ends"
    if "published" in bars.frame:
        seconds = bars.frame["published"].to_numpy()
        given = np.nan_to_num(seconds).round().astype(np.int64) * 10**9
        # A bare date does not say at what hour.
        given += np.where(given % DAY.value, 0, DAY.value)
        return np.maximum.accumulate(np.where(np.isnan(seconds), known_at, given)), ""
    return known_at, note and f"{note}; set `lag` if it is published sooner"
