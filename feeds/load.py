"""Checked bars from any source."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from foretrade.feeds.adjust import settle_prices
from foretrade.feeds.bars import AS_TRADED, PRICES, Bars
from foretrade.feeds.checks import lacks_range, repaired, without_duplicates, without_gaps
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.progress import Progress
from foretrade.feeds.reading.columns import listed
from foretrade.feeds.reading.tables import with_close
from foretrade.feeds.sources import chosen, defaults, gather, read_actions, tables_from_frames
from foretrade.feeds.suspects import likely_splits
from foretrade.feeds.table import Table
from foretrade.feeds.time.hours import with_hours
from foretrade.feeds.time.resample import resample
from foretrade.feeds.time.timeframe import DAY, parse_timeframe


def load_bars(config: DataConfig, folder: Path, progress: Progress | None = None) -> list[Bars]:
    """The bars of each symbol that the config names. Its paths are relative to `folder`."""
    return to_bars(select(gather(config, folder, progress), config), config, folder)


def bars_from_frames(
    data: pd.DataFrame | Mapping[str, pd.DataFrame], config: DataConfig | None = None
) -> list[Bars]:
    """Bars from the user's frames, read and checked as files are. The frames are left untouched."""
    config = config or defaults()
    return to_bars(select(tables_from_frames(data, config), config), config, Path())


def read_bars(path: str | PathLike[str], **options: Any) -> pd.DataFrame:
    """A file's open, high, low, close, volume and other numbers, oldest first and not adjusted.

    Rows without a close and repeated rows are left out. A glob or a long table of several symbols
    gives a `symbol` column too. `options` are the settings of a `data` block, such as `dayfirst`.
    """
    try:
        config = DataConfig.model_validate({**options, "file": path})
    except ValidationError as error:
        problems = (": ".join([*map(str, each["loc"][:1]), each["msg"]]) for each in error.errors())
        raise DataError(f"read_bars: {'; '.join(problems)}") from None
    if config.actions or config.prices != "auto" or config.timeframe:
        loaded = load_bars(config, Path())
        loaded = [bars.adjusted() for bars in loaded] if config.prices == "adjusted" else loaded
        frames = {
            one.symbol: one.frame.drop(columns=list(AS_TRADED), errors="ignore") for one in loaded
        }
    else:
        frames = {each.symbol: _as_given(each) for each in select(gather(config, Path()), config)}
    if len(frames) == 1:
        return frames.popitem()[1]
    if len({frame.index.tz for frame in frames.values()}) > 1:
        raise DataError(f"{path}: the symbols' stamps are in different zones; set `timezone`")
    labelled = [frame.assign(symbol=symbol) for symbol, frame in frames.items()]
    return pd.concat(labelled).sort_index(kind="stable")


def _as_given(table: Table) -> pd.DataFrame:
    missing = {
        **dict.fromkeys(PRICES, table.columns["close"]),
        "volume": np.full(len(table), np.nan),
    }
    return replace(table, columns=missing | table.columns).frame()


def select(tables: list[Table], config: DataConfig) -> list[Table]:
    """The chosen symbols' rows from `start` to `end`: one for each time, and each with a close."""
    tables = [priced for table in tables for priced in with_close(table, config)]
    tables = tables if config.exchange else chosen(tables, config.symbols)
    tables = with_hours(tables, config)
    cut = [without_gaps(within_dates(table, config)) for table in tables]
    kept = [without_duplicates(table, config) for table in cut if len(table)]
    if not kept:
        raise no_rows(tables, config)
    if len(kept) < len(cut):
        empty = listed([table.symbol for table in cut if not len(table)])
        kept[0].notes.append(f"Left out, with no prices in these dates: {empty}.")
    return kept


def no_rows(tables: list[Table], config: DataConfig) -> DataError:
    table = max(tables, key=len)
    wanted = " ".join(
        f"{word} {day}" for word, day in [("from", config.start), ("to", config.end)] if day
    )
    return DataError(
        f"{table.origin} has no prices {wanted or 'at all'}; "
        f"its rows run from {table.when(0)} to {table.when(-1)}"
    )


def within_dates(table: Table, config: DataConfig) -> Table:
    if config.start is None and config.end is None:
        return table
    stamps, first, last = table.index.asi8, None, None
    if config.start:
        first = stamps.searchsorted(_moment(config.start, table))
    if isinstance(config.end, datetime):
        last = stamps.searchsorted(_moment(config.end, table), side="right")
    elif config.end:
        last = stamps.searchsorted(_moment(config.end, table, DAY))
    return replace(table.take(slice(first, last)), uncut=table)


def _moment(when: date, table: Table, later: pd.Timedelta = 0 * DAY) -> int:
    """A limit on the table's own clock, in nanoseconds."""
    if not 1700 < when.year < 2250:
        return 9 * 10**18 * (1 if when.year > 2000 else -1)
    moment, zone = pd.Timestamp(when) + later, table.index.tz
    if not isinstance(when, datetime) and table.timeframe < DAY:
        # A date is a whole session, with the evening on which it opens.
        hours, day = table.hours, np.array([moment.value // DAY.value - 1])
        if hours.closes - hours.opens == DAY.value or hours.opens < 0:
            return int(hours.close_of(day)[0])
    if zone is None or moment.tz is None:
        moment = moment.tz_localize(None).tz_localize(
            zone, ambiguous=True, nonexistent="shift_forward"
        )
    return moment.value


def to_bars(tables: list[Table], config: DataConfig, folder: Path) -> list[Bars]:
    """Repair, adjust and resample the selected tables."""
    actions = read_actions(config, folder, [table.symbol for table in tables])
    loaded = []
    calendars: dict[tuple[Any, ...], Bars] = {}
    tables = tables[::-1]
    while tables:
        table = tables.pop()  # so that its memory is free for the next one's bars
        close_only = lacks_range(table)
        table = repaired(table, config)
        table, prices = settle_prices(table, config, actions.get(table.symbol))
        hours = table.hours
        if table.recorded is not None:
            hours = replace(table.recorded.hours, ends_bars=hours.ends_bars)
        bars = Bars.over(
            table.index,
            table.arrays(),
            symbol=table.symbol,
            timeframe=table.timeframe,
            prices=prices,
            close_only=close_only,
            instrument=table.instrument,
            repairs=dict(table.repairs),
            notes=tuple(table.notes),
            hours=hours,
        )
        if config.shows_adjusted(None if table.recorded is None else table.recorded.prices):
            bars = bars.adjusted()
        if suspects := likely_splits(bars):
            bars = replace(bars, notes=(*bars.notes, *(move.text for move in suspects[:3])))
        loaded.append(bars := in_timeframe(bars, config))
        stamps = bars.stamps
        ends = stamps[:1].tobytes(), stamps[-1:].tobytes()
        first = calendars.setdefault((len(stamps), ends, bars.timeframe, repr(bars.hours)), bars)
        if first is not bars and (
            bars.index is first.index or np.array_equal(stamps, first.stamps)
        ):
            bars.share_times(first)
    return loaded


def in_timeframe(bars: Bars, config: DataConfig) -> Bars:
    if not config.timeframe:
        return bars
    timeframe = parse_timeframe(config.timeframe)
    # Sparse or very few bars may be shorter than their usual gap suggests.
    gaps = np.diff(bars.stamps) if timeframe < bars.timeframe else None
    if gaps is not None and (not len(gaps) or (gaps == timeframe.value).any()):
        return replace(bars, timeframe=timeframe)
    return resample(bars, timeframe)
