"""Funding rates from files, as Binance, Bybit and OKX export them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.funding import Funding
from foretrade.feeds.reading.columns import listed
from foretrade.feeds.reading.files import find_files, open_sheet
from foretrade.feeds.reading.names import key, role_of
from foretrade.feeds.reading.numbers import decimal_mark, parse_numbers
from foretrade.feeds.reading.sheet import Sheet
from foretrade.feeds.reading.stamps import StampError, parse_stamps
from foretrade.feeds.time.timeframe import HOUR

# In order of preference. OKX lists both the rate that was forecast and the one that was paid.
_NAMES = {
    "time": "fundingtime fundingratetimestamp calctime settletime settlementtime timepoint",
    "rate": "realizedrate fundingrate lastfundingrate rate funding 资金费率 資金費率",
    "symbol": "instrumentname instid contracts",
    "interval": "fundinginterval fundingintervalhours",
}
_ROLES = {"time": ("time",), "symbol": ("symbol", "contract")}
LARGEST_RATE = 0.05  # exchanges cap a payment at 4% or less


def read_funding(symbol: str, config: DataConfig, folder: Path) -> Funding:
    """One symbol's rates from the config's files. Stamps with no zone are in UTC by default."""
    paths = dict.fromkeys(path for name in config.names for path in find_files(name, folder))
    origin = ", ".join(config.names)
    rows = pd.concat([_rows(open_sheet(path, config), config) for path in paths])
    rows = _of_symbol(rows, symbol, config, origin)
    times, first, places = np.unique(
        rows["time"].to_numpy(), return_index=True, return_inverse=True
    )
    rates = rows["rate"].to_numpy()
    if (differs := rates != rates[first][places]).any():
        time = pd.Timestamp(times[places[differs].min()])
        raise DataError(f"{origin} has two different funding rates for {time} UTC")
    stated = rows["interval"].to_numpy()[first] * HOUR.value
    intervals = stated.astype(np.int64) if (stated > 0).all() else None
    return Funding(symbol, times, rates[first], origin, intervals)


def _rows(sheet: Sheet, config: DataConfig) -> pd.DataFrame:
    if isinstance(sheet.index, pd.DatetimeIndex):
        sheet = replace(
            sheet, labels=["time", *sheet.labels], columns=[sheet.index, *sheet.columns]
        )
    cells, labels = list(map(pd.Series, sheet.columns)), list(map(str, sheet.labels))
    at = {name: _position(labels, name) for name in _NAMES}
    if at["time"] is None or at["rate"] is None:
        raise DataError(
            f"{sheet.origin} needs a column of times and one of funding rates, such as `time` and "
            f"`funding_rate`; it has {listed(labels)}"
        )
    is_export = key(labels[at["time"]]) in _NAMES["time"].split()
    rates = _rates(sheet, cells[at["rate"]], "%" in labels[at["rate"]], is_export)
    times = _times(sheet, at["time"], rates, config)
    rows = {"time": times, "rate": rates, "symbol": "", "interval": np.nan}
    if at["symbol"] is not None:
        rows["symbol"] = cells[at["symbol"]].astype("str").to_numpy()
    if at["interval"] is not None:
        hours = cells[at["interval"]].astype("str")
        hours = hours.str.extract(r"(?i)^\s*(\d\d?)(?:\.0)?\s*(?:h|hours?)?\s*$")[0]
        rows["interval"] = hours.astype(float).to_numpy()
    return pd.DataFrame(rows)[~np.isnan(rates)]


def _position(labels: Sequence[str], name: str) -> int | None:
    keys = [key(label) for label in labels]
    found = [keys.index(alias) for alias in _NAMES[name].split() if alias in keys]
    found += [at for at, label in enumerate(labels) if role_of(label) in _ROLES.get(name, ())]
    return found[0] if found else None


def _rates(sheet: Sheet, cells: pd.Series, in_percent: bool, is_export: bool) -> np.ndarray:
    are_numbers = cells.dtype.kind in "iuf"
    text = cells if are_numbers else cells.astype("str").fillna("")
    mark = "." if are_numbers else sheet.decimal or decimal_mark(text[:100]) or "."
    rates, unread = parse_numbers(cells, mark)
    if unread.any():
        row = int(unread.argmax())
        raise sheet.error(row, f"the funding rate {str(text.iloc[row])[:40]!r} is not a number")
    marked = (np.zeros(len(text), bool) if are_numbers else text.str.contains("%")) | in_percent
    # Rounding makes 0.01% the very float that 0.0001 is.
    rates = np.where(marked, (rates / 100).round(14), rates)
    sizes = np.abs(np.nan_to_num(rates))
    # The usual rate is 0.01% a payment, and 0.01 is a hundred times that.
    unit_in_doubt = len(sizes) > 2 and not (is_export or marked.any())
    if (sizes > LARGEST_RATE).any() or (unit_in_doubt and np.median(sizes) >= 0.004):
        row = int(sizes.argmax())
        raise sheet.error(
            row,
            f"{text.iloc[row]} would be {rates[row]:.2%} a payment; if the rates are percentages, "
            "end the column's name with (%)",
        )
    return rates


def _times(sheet: Sheet, column: int, rates: np.ndarray, config: DataConfig) -> np.ndarray:
    cells, label = pd.Series(sheet.columns[column]), str(sheet.labels[column])
    try:
        times = parse_stamps(cells, config)[0]
    except StampError as error:
        raise sheet.error(error.row, f"{cells.iloc[error.row]!r} {error}") from None
    if times.tz is None:
        if offset := re.search(r"(?:UTC|GMT) ?([-+])(\d\d?)(?::?(\d\d))?", label):
            ahead = pd.Timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            times -= ahead if offset[1] == "+" else -ahead
        elif config.timezone:
            times = times.tz_localize(config.timezone, ambiguous="NaT", nonexistent="NaT")
    if (unread := times.isna() & ~np.isnan(rates)).any():
        row = int(unread.argmax())
        raise sheet.error(row, f"{str(cells.iloc[row])[:40]!r} is not one moment in time")
    # Exchanges stamp a payment a moment off its time.
    return (times if times.tz is None else times.tz_convert(None)).round("min").asi8


def _of_symbol(rows: pd.DataFrame, symbol: str, config: DataConfig, origin: str) -> pd.DataFrame:
    held = list(rows["symbol"].unique())
    if not held:
        raise DataError(f"{origin} has no funding rates")
    wanted = config.symbols[0] if config.symbols else symbol
    if len(held) == 1 and not config.symbols:
        return rows
    for spellings in ([_plain(wanted)], [_plain(wanted) + "usdt"]):
        if matches := [name for name in held if _plain(name) in spellings]:
            return rows[rows["symbol"].isin(matches)]
    raise DataError(f"{origin} has rates of {listed(held)}; set `symbol` to the one for {symbol}")


def _plain(symbol: str) -> str:
    """`BTC/USDT:USDT`, `BTC-USDT-SWAP` and `BTCUSDT Perpetual` are all `btcusdt`."""
    return re.sub(r"(swap|perpetual|perp)$", "", key(symbol.partition(":")[0]))
