"""From a sheet's cells to a table of floats, oldest first, for each symbol in it."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import OHLCV
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.reading.columns import flat_sheets, listed, name_columns
from foretrade.feeds.reading.names import ROLES, identifier
from foretrade.feeds.reading.numbers import decimal_mark, parse_numbers
from foretrade.feeds.reading.sheet import Cells, Sheet
from foretrade.feeds.reading.stamps import NAT, StampError, parse_stamps
from foretrade.feeds.reading.timing import set_times
from foretrade.feeds.table import Columns, Table

_SUMMARY = re.compile(r"total|sum|average|mean|median|max|min|highest|lowest|計|计", re.IGNORECASE)


@dataclass
class LastDates:
    """A sheet's column of dates and its table. A folder's files often have the same dates."""

    cells: Cells = None
    table: Table | None = None

    def table_for(self, cells: Cells) -> Table | None:
        last = self.cells
        if type(cells) is not type(last) or cells.dtype != last.dtype or cells.dtype == object:
            return None
        is_same = np.array_equal(cells, last) if type(last) is np.ndarray else cells.equals(last)
        return self.table if is_same else None


def tables_in(sheet: Sheet, config: DataConfig, last: LastDates | None = None) -> list[Table]:
    """Rows without prices and repeated rows are still in the tables."""
    if not (sheet.columns and len(sheet.columns[0])):
        raise DataError(f"{sheet.origin} has no rows of prices")
    last = last or LastDates()
    return [table for flat in flat_sheets(sheet) for table in _tables(flat, config, last)]


def _tables(sheet: Sheet, config: DataConfig, last: LastDates) -> list[Table]:
    cells = name_columns(sheet, config)
    times = cells.pop("time")
    keys: dict[str, Cells] = {
        name: cells.pop(name) for name in ("symbol", "contract") if name in cells
    }
    published = cells.pop("published", None)
    like = None if keys else last.table_for(times)
    try:
        index, wall = (like.index, None) if like else parse_stamps(times, config)
        dated = index.asi8 != NAT
        columns = _numbers(cells, dated, sheet, config)
        if published is not None:
            moments = parse_stamps(published, config)[0]
            columns["published"] = np.where(moments.isna(), np.nan, moments.asi8 / 1e9)
    except StampError as error:
        raise sheet.error(error.row, f"{_shown(times, error.row)} {error}") from None

    if like:
        return [Table(sheet.symbol, sheet.origin, index, columns, like.timeframe, like.hours)]
    whole = Table(sheet.symbol, sheet.origin, index, columns)
    if keys or not dated.all():
        rows = _dated_rows(whole, dated, times, sheet)
        groups = _by_symbol(whole, rows, keys, sheet)
        parts = [(table, None if wall is None else wall[rows]) for table, rows in groups]
        return set_times(parts, config)
    (table,) = set_times([(whole, wall)], config)
    if table is whole:  # its rows were in order
        last.cells, last.table = times, table
    return [table]


def _shown(cells: Cells, row: int) -> str:
    cell = pd.Series(cells).iloc[row]
    return "an empty cell" if pd.isna(cell) else repr(str(cell)[:60])


def _numbers(
    cells: dict[str, Cells], dated: NDArray[np.bool_], sheet: Sheet, config: DataConfig
) -> Columns:
    """The columns that hold numbers. Text is an error in ours, and rules out any other."""
    texts = {name: pd.Series(each) for name, each in cells.items() if each.dtype.kind == "O"}
    decimal = config.decimal or sheet.decimal or (_decimal(texts, sheet) if texts else ".")
    columns = {}
    for name, column in cells.items():
        if column.dtype.kind in "iufb":
            is_plain = isinstance(column, np.ndarray)
            columns[name] = (
                np.asarray(column, float) if is_plain else column.to_numpy(float, na_value=np.nan)
            )
        elif name in texts:
            text = _ratios(texts[name]) if "split" in name else texts[name]
            values, unread = parse_numbers(text, decimal)
            unread = unread & dated
            # The only value of a series may have any name.
            if unread.any() and (name in ROLES or len(cells) == 1):
                row = int(unread.argmax())
                raise sheet.error(row, f"{name} is {_shown(column, row)}, which is not a number")
            if unread.sum() <= np.isfinite(values).sum():
                columns[name] = values
    ticks = columns.get("tick_volume")
    if ticks is not None and not np.nan_to_num(columns.get("volume", 0)).any():
        columns["volume"] = columns.pop("tick_volume")
    return columns


def _ratios(cells: pd.Series) -> pd.Series:
    """Splits written as 2:1 or 3/2, as numbers."""
    parts = cells.astype("str").str.extract(r"^\s*([\d.]+)\s*(?::|/|-?for-?)\s*([\d.]+)\s*$")
    ratios = pd.to_numeric(parts[0], errors="coerce") / pd.to_numeric(parts[1], errors="coerce")
    return cells.astype(object).mask(ratios.notna(), ratios)


def _decimal(texts: dict[str, pd.Series], sheet: Sheet) -> str:
    """The decimal mark that the numbers prove. With no proof, 1,234 cannot be read."""
    ours = [cells for name, cells in texts.items() if name in OHLCV] or texts.values()
    marked = [
        (row, cell)
        for cells in ours
        for row, cell in cells.iloc[:: len(cells) // 1000 + 1].items()
        if isinstance(cell, str) and ("," in cell or "." in cell)
    ]
    mark = decimal_mark(cell for _, cell in marked)
    for row, cell in () if mark else marked:
        if ("," in cell or sheet.may_group_with_dots) and cell.strip()[-3:].isdigit():
            cause = (
                'may have a decimal mark or a thousands mark; set `decimal: ","` or `decimal: "."`'
            )
            raise sheet.error(row, f"{cell[:60]!r} {cause}")
    return mark or "."


def _dated_rows(
    table: Table, dated: NDArray[np.bool_], times: Cells, sheet: Sheet
) -> NDArray[np.intp]:
    """The rows with a stamp. The others may be blank, notes, a repeated header or final totals."""
    rows, undated = np.flatnonzero(dated), np.flatnonzero(~dated)
    has_values = np.zeros(len(undated), dtype=bool)
    for values in table.columns.values():
        has_values |= ~np.isnan(values[undated])
    labels = pd.Series(times[undated]).astype("str")
    lost = undated[has_values] if len(rows) else undated
    # Spreadsheets often end in a row or two of sums or averages.
    is_last = len(rows) and len(lost) <= 5 and (lost > rows[-1]).all()
    if is_last and all(_SUMMARY.search(str([one[row] for one in sheet.columns])) for row in lost):
        lost = lost[:0]
    if len(lost):
        row = int(lost[0])
        cause = "is not a date; fix it, or set `date_format` or `columns: {date: NAME}`"
        raise sheet.error(row, f"{_shown(times, row)} {cause}")
    table.count("rows that are not bars dropped", labels.str.strip().str.len().gt(0).sum())
    return rows


def _by_symbol(
    table: Table, rows: NDArray[np.intp], keys: dict[str, Cells], sheet: Sheet
) -> list[tuple[Table, NDArray[np.intp]]]:
    names = {name: _names(cells, rows, name, sheet) for name, cells in keys.items()}
    labels = pd.DataFrame({name: each for name, each in names.items() if each is not None})
    if labels.empty:
        return [(table.take(rows), rows)]
    groups: list[tuple[Table, NDArray[np.intp]]] = []
    found = labels.groupby(list(labels), observed=True).indices
    for values, at in sorted(found.items(), key=lambda group: group[1][0]):
        named = dict(zip(labels, values if isinstance(values, tuple) else [values], strict=True))
        symbol, contract = named.get("symbol", table.symbol), named.get("contract")
        part = replace(table.take(rows[at]), contract=contract, notes=[])
        part.symbol = f"{symbol} {contract}" if contract else symbol
        part.repairs = Counter() if groups else table.repairs
        groups.append((part, rows[at]))
    return groups


def _names(cells: Cells, rows: NDArray[np.intp], role: str, sheet: Sheet) -> pd.Categorical | None:
    """Each row's symbol or contract. `aapl` and `AAPL.` are spelt as most rows spell `AAPL`."""
    codes, found = pd.factorize(pd.Series(cells).array[rows], use_na_sentinel=False)
    spellings = pd.Series(found).astype("str").fillna("").str.normalize("NFKC").str.strip()
    if cells.dtype.kind in "fM":
        spellings = spellings.str.removesuffix(".0").str.removesuffix(" 00:00:00")
    keys = spellings.str.upper().str.rstrip(".")
    commonest_first = np.argsort(-np.bincount(codes), kind="stable")
    names = spellings[commonest_first].groupby(keys).transform("first").sort_index()
    blank = (names == "").to_numpy()
    if blank.all():
        return None
    if blank.any() and names[~blank].nunique() > 1:
        raise sheet.error(rows[blank[codes].argmax()], f"the {role} is missing")
    return pd.Categorical(names.mask(blank, names[~blank].iloc[0]))[codes]


def with_close(table: Table, config: DataConfig) -> list[Table]:
    """Find the close of a table that names none: its only values, or a column for each symbol."""
    columns = table.columns
    if "close" in columns:
        return [table]
    values = [name for name in columns if name not in ROLES]
    if "adj_close" in columns and "open" not in columns:
        values = ["adj_close"]
    if len(values) == 1 and "open" not in columns:
        kept = {name: each for name, each in columns.items() if name in ROLES or name in values}
        return [replace(table, columns={**kept, "close": columns[values[0]]})]
    if config.symbols and all(identifier(symbol) in values for symbol in config.symbols):
        return [
            Table(
                symbol,
                table.origin,
                table.index,
                {"close": columns[identifier(symbol)]},
                table.timeframe,
                table.hours,
            )
            for symbol in config.symbols
        ]
    raise DataError(
        f"{table.origin} has no close among its columns of numbers ({listed(list(columns))}); name "
        "it with `columns: {close: NAME}`, or list the columns that are symbols under `symbols`"
    )
