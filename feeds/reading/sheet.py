"""The cells of a table, and where its header is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.reading.names import candidates, key, role_of
from foretrade.feeds.reading.stamps import looks_like_stamp

HEAD_ROWS = 100
Rows = Sequence[Sequence[str]]
Cells: TypeAlias = Any
"""A column: an array of numpy's or pandas', or an index. A Series is slow to make."""


def _cells_of(column: pd.Series) -> Cells:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
    return column.to_numpy(copy=True) if is_plain else column.array.copy()


@dataclass
class Sheet:
    """Cells as a source holds them.

    Integer labels mean that it has no header, and tuples that its header has several rows.
    """

    labels: list[Any]
    columns: list[Cells]
    origin: str
    symbol: str
    index: pd.Index | None = None
    decimal: str | None = None
    line_of: Callable[[int], int] | None = None
    may_group_with_dots: bool = False

    @classmethod
    def of(cls, frame: pd.DataFrame, origin: str, symbol: str) -> "Sheet":
        """Its columns are copies, since a result reads them long after its run."""
        if frame.index.nlevels > 1:
            symbols = dict.fromkeys(_text_levels(frame.index), "symbol")
            frame = frame.reset_index(allow_duplicates=True).rename(columns=symbols)
        index = frame.index
        if isinstance(index, pd.RangeIndex) and not (index.name or looks_like_stamp(index.start)):
            index = None
        named = list(frame.items())
        columns = [_cells_of(column) for _, column in named]
        return cls([label for label, _ in named], columns, origin, symbol, index)

    def error(self, row: int, cause: str) -> DataError:
        place = f"line {self.line_of(row)}" if self.line_of else f"row {row + 1}"
        return DataError(f"{self.origin}, {place}: {cause}")


def _text_levels(index: pd.MultiIndex) -> list[str]:
    return [
        level.name or f"level_{at}"
        for at, level in enumerate(index.levels)
        if len(level) and not looks_like_stamp(level[0]) and not role_of(level.name)
    ]


@dataclass(frozen=True)
class Layout:
    """Where the bars begin among a file's first rows, and the rows that name their columns."""

    start: int
    header: Rows
    width: int
    known_names: int
    is_certain: bool = False
    """Whether further rows would give the same."""

    def labels(self) -> list[Any]:
        if not self.header:
            return list(range(self.width))
        levels = [[*row, *[""] * self.width][: self.width] for row in self.header]
        return list(zip(*levels, strict=True)) if len(levels) > 1 else levels[0]


def find_layout(rows: Rows, config: DataConfig) -> Layout | None:
    """The header is the row with the most known names, or else the row above the first bar."""
    rows = [[cell.strip() for cell in row] for row in rows]
    given = config.columns.values() if isinstance(config.columns, dict) else ()
    wanted = {key(name) for name in given if name}
    best, known, bars_seen = 0, 0, 0
    for at, row in enumerate(rows):
        if _is_bar(row):
            bars_seen += 1
            if known >= 2:
                return replace(_below(rows, best, known), is_certain=True)
            if bars_seen > 3:
                break
        elif len(row) > 1:
            count = len(candidates(tuple(row))) + len(wanted.intersection(map(key, row)))
            if count >= max(known, 1):
                best, known = at, count
    if known >= 2 or (known and _filled(rows[best]) > 1 and role_of(rows[best][0]) == "time"):
        return _below(rows, best, known)
    bars = [at for at, row in enumerate(rows) if _is_bar(row)]
    if not bars:
        return _below(rows, best, known) if known else None
    # A title may hold a date and a number too, but not as many cells as a bar.
    start = next(at for at in bars if _filled(rows[at]) > _filled(rows[bars[-1]]) / 2)
    above = [at for at in range(start) if any(rows[at])]
    if known and best < start and len(rows[best]) == len(rows[start]):
        return _below(rows, best, known)
    if above and len(rows[above[-1]]) == len(rows[start]) and all(rows[above[-1]][1:2]):
        return _below(rows, above[-1], 0)
    return Layout(start, [], max(len(rows[at]) for at in bars), 0)


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _is_bar(row: Sequence[str]) -> bool:
    has_stamp = any(map(looks_like_stamp, row[:12]))
    return has_stamp and sum(any(map(str.isdigit, cell[:20])) for cell in row[:12]) > 1


def _below(rows: Rows, at: int, known: int) -> Layout:
    """The layout under a header, which yfinance pairs with a row of tickers above or below."""
    header, start = [rows[at]], at + 1
    for other in (at + 1, at - 1):
        row = rows[other] if 0 <= other < len(rows) else ()
        if len(row) == len(rows[at]) > 1 and all(row[1:]) and not _is_bar(row):
            repeats = len(set(rows[at][1:])) < len(row) - 1
            if role_of(row[0]) == "symbol" or (repeats and not row[0]):
                header, start = [["", *rows[at][1:]], ["", *row[1:]]], max(at, other) + 1
                break
    while start < len(rows) and not any(char.isdigit() for cell in rows[start] for char in cell):
        start += 1
    return Layout(start, header, len(rows[at]), known)
