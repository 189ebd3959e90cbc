"""Gathering a config's tables from files, the sample, a download or the user's frames."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from foretrade.feeds.config import SOURCES, DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.progress import Progress
from foretrade.feeds.reading.columns import listed
from foretrade.feeds.reading.files import find_files, open_sheet, split_name
from foretrade.feeds.reading.sheet import Sheet
from foretrade.feeds.reading.tables import LastDates, tables_in
from foretrade.feeds.table import Table
from foretrade.feeds.time.clock import time_index
from foretrade.feeds.time.sessions import TradingHours

SAMPLE = Path(__file__).parent / "sample" / "stocks.csv.gz"
_PERIOD_IN_NAME = re.compile(r"[-_ ](19|20)\d\d([-_]?\d\d){0,2}$")


@cache
def defaults() -> DataConfig:
    return DataConfig()


def gather(config: DataConfig, folder: Path, progress: Progress | None = None) -> list[Table]:
    """The tables of the config's source, not yet checked or cut."""
    if config.source is None:
        raise DataError(f"`data` needs one of {', '.join(SOURCES)}")
    if config.sample:
        sample = {table.symbol: table for table in _sample()}
        tables = [sample[name] for name in dict.fromkeys(map(str.upper, config.names))]
        return [replace(each.take(slice(None)), repairs=Counter(), notes=[]) for each in tables]
    if not config.file:
        return _download(config, progress)
    paths = list(dict.fromkeys(path for name in config.names for path in find_files(name, folder)))
    tables, last = [], LastDates()
    for done, path in enumerate(paths, 1):
        tables += tables_in(open_sheet(path, config), config, last)
        if progress and len(paths) > 1:
            progress("Reading prices", done, len(paths))
    return _joined(tables) if len(paths) > 1 else tables


@cache
def _sample() -> list[Table]:
    sheet = replace(open_sheet(SAMPLE, defaults()), origin="the sample")
    return tables_in(sheet, defaults())


def _download(config: DataConfig, progress: Progress | None) -> list[Table]:
    from foretrade.feeds.online import fetch_history

    tables = []
    for download in fetch_history(config, progress):
        sheet = Sheet.of(download.frame, config.exchange or str(config.source), download.symbol)
        # An exchange's days are UTC's, however thinly a market trades.
        zone = config.timezone or ("UTC" if config.exchange else None)
        (table,) = tables_in(sheet, DataConfig(timezone=zone))
        table.timeframe = download.timeframe or table.timeframe
        table.hours, table.instrument = TradingHours(download.zone), download.instrument
        table.notes += download.notes
        tables.append(table)
    return tables


def tables_from_frames(
    data: pd.DataFrame | Mapping[str, pd.DataFrame], config: DataConfig
) -> list[Table]:
    is_named = isinstance(data, Mapping)
    tables, last = [], LastDates()
    for symbol, frame in data.items() if isinstance(data, Mapping) else [("data", data)]:
        origin = f"the frame of {symbol}" if is_named else "the frame"
        if isinstance(frame, pd.Series):
            frame = frame.to_frame("close")
        if not isinstance(frame, pd.DataFrame):
            raise DataError(f"{origin} is a {type(frame).__name__}, not a pandas DataFrame")
        found = tables_in(Sheet.of(frame, origin, str(symbol)), config, last)
        if len(found) == 1 and is_named:
            found[0].symbol = str(symbol)
        elif found[0].symbol == "data" and config.symbols and len(config.symbols) == 1:
            found[0].symbol = config.symbols[0]
        tables += found
    if not tables:
        raise DataError("the mapping of symbols to frames is empty")
    return _joined(tables) if len(tables) > 1 else tables


def _joined(tables: list[Table]) -> list[Table]:
    """Join the parts of a symbol: those of one name, or named for periods, like X-2024-01."""
    families: dict[str, list[Table]] = {}
    for table in tables:
        name = table.symbol if table.contract else _PERIOD_IN_NAME.sub("", table.symbol)
        families.setdefault(name, []).append(table)
    symbols: dict[str, list[Table]] = {}
    for name, parts in families.items():
        spans = ((part.index.asi8[0], part.index.asi8[-1]) for part in parts)
        in_sequence = len(parts) > 1 and all(a[1] <= b[0] for a, b in pairwise(sorted(spans)))
        for part in parts:
            symbols.setdefault(name if in_sequence else part.symbol, []).append(part)
    return [_concatenated(symbol, parts) for symbol, parts in symbols.items()]


def _concatenated(symbol: str, parts: list[Table]) -> Table:
    if len(parts) == 1:
        return parts[0]
    longest = max(parts, key=len)
    for part in parts:
        other_zone = (part.index.tz is None) != (longest.index.tz is None)
        other_prices = ("adj_close" in part.columns) != ("adj_close" in longest.columns)
        if other_zone or other_prices or (len(part) > 2 and part.timeframe != longest.timeframe):
            raise DataError(
                f"{longest.origin} and {part.origin} both hold {symbol}, but differ in timeframe, "
                "time zone or adjustment; name only files that belong together"
            )
    columns = {
        name: np.concatenate([part.columns.get(name, np.full(len(part), np.nan)) for part in parts])
        for name in dict.fromkeys(name for part in parts for name in part.columns)
    }
    stamps = np.concatenate([part.index.asi8 for part in parts])
    whole = replace(
        longest, symbol=symbol, index=time_index(stamps, longest.index.tz), columns=columns
    )
    whole.origin = f"{parts[0].origin} to {parts[-1].origin}"
    whole.repairs = sum((part.repairs for part in parts), Counter())
    return whole.take(np.argsort(stamps, kind="stable"))


def chosen(tables: list[Table], symbols: Iterable[str] | None) -> list[Table]:
    """The tables of the given symbols or contracts, in that order; without any, all."""
    if not symbols:
        return tables
    named = {table.contract: table for table in tables if table.contract}
    named |= {table.symbol: table for table in tables}
    for symbol in symbols:
        if symbol not in named:
            held = listed([table.symbol for table in tables])
            raise DataError(f"`symbols` has {symbol}, but the data holds only {held}")
    return [named[symbol] for symbol in dict.fromkeys(symbols)]


def read_actions(config: DataConfig, folder: Path, symbols: list[str]) -> dict[str, Table]:
    """The dividends and splits that `actions` names, by symbol."""
    if not config.actions:
        return {}
    settings = defaults().model_copy(
        update={"dayfirst": config.dayfirst, "encoding": config.encoding}
    )
    paths = find_files(config.actions, folder)
    tables = [table for path in paths for table in tables_in(open_sheet(path, settings), settings)]
    for table in tables:
        if not table.columns.keys() & {"dividend", "split", "stock_splits"}:
            raise DataError(f"{table.origin} has no column named dividend or split")
    is_unnamed = len(tables) == 1 and tables[0].symbol == split_name(paths[0])[0]
    if is_unnamed and len(symbols) == 1 and (folder / config.actions).is_file():
        return {symbols[0]: tables[0]}
    found = {table.symbol: table for table in tables if table.symbol in symbols}
    if not found:
        raise DataError(
            f"{folder / config.actions} has no actions for {listed(symbols)}; "
            "give it a symbol column, or use a folder with a file named for each symbol"
        )
    return found
