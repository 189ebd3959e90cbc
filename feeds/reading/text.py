"""CSV and its kin."""

import csv
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from foretrade.feeds.bars import OHLCV
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.reading.names import role_of
from foretrade.feeds.reading.numbers import decimal_mark
from foretrade.feeds.reading.sheet import HEAD_ROWS, Cells, Layout, Rows, Sheet, find_layout
from foretrade.feeds.reading.stamps import looks_like_stamp

HEAD_BYTES = 1 << 20
SEPARATORS = ("\t", ";", "|", ",", " ")
_FEW_ROWS = 5
_LOCAL_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_FRACTION = re.compile(r"\d+[.,]\d+")
_GAPS = ["", ".", "null", "NULL", "NaN", "nan", "NA", "N/A", "#N/A"]
_TEXT = pa.string()
_TOO_MANY = "it has more cells than the header; a number with a comma in it needs quotes"


@dataclass
class _Head:
    """What a file's first lines show: the first `rows` of bars, and the lines `skipped` above."""

    separator: str
    layout: Layout
    rows: Rows
    skipped: int


def read_text(data: bytes, origin: str, symbol: str, config: DataConfig) -> Sheet:
    """The cells of UTF-8 text, whatever separates them and whatever stands above them."""
    if b"\0" in data or not (data.isascii() or data.decode()):
        raise UnicodeError
    lines = data[: HEAD_BYTES >> 6].splitlines(keepends=True)
    if len(lines) <= HEAD_ROWS:
        lines = data[:HEAD_BYTES].splitlines(keepends=True)
    start = b"".join(lines := lines[:HEAD_ROWS])
    head = _split_head(start, lines, config, origin)
    separator, layout, skipped = head.separator, head.layout, head.skipped
    body = memoryview(data)[sum(map(len, lines[:skipped])) :]
    if separator == " " or (separator != "\t" and f"{separator} ".encode() in start):
        body = memoryview(_unpadded(bytes(body), separator.encode()))
    is_plain = separator != ";" and not any("," in cell for row in head.rows for cell in row)
    decimal = config.decimal or ("." if is_plain else _decimal(head.rows))
    sheet = Sheet(layout.labels(), [], origin, symbol, decimal=decimal)
    sheet.line_of, sheet.may_group_with_dots = lambda row: skipped + row + 1, separator == ";"

    # Symbols stay text, or 0050 would be 50 and NA would be missing.
    labels = layout.header[0] if len(layout.header) == 1 else ()
    symbols = {at for at, label in enumerate(labels) if role_of(label) in ("symbol", "contract")}
    figures = {at for at, label in enumerate(labels) if role_of(label) in OHLCV}
    width = max([layout.width, *map(len, head.rows)])
    first = next(filter(None, head.rows), ())
    types = {at: _type_of(cell, at in figures, decimal, config) for at, cell in enumerate(first)}
    types |= dict.fromkeys(symbols if decimal else {*symbols, *range(len(first), width)}, _TEXT)
    has_hex = any(x in data and b"0" + x in data for x in (b"x", b"X"))  # one byte is found faster
    parser = _Parser(sheet, separator, width, HEAD_ROWS - skipped, not config.date_format, has_hex)
    table = parser.parse(body, types)
    columns = [_cells(column, at in symbols) for at, column in enumerate(table.columns)]
    if spare := columns[layout.width :]:
        beyond = np.any([pd.notna(cells) for cells in spare], axis=0)
        if len(spare) == 1 and beyond.all() and role_of(sheet.labels[0]) != "time":
            # R leaves the column of dates out of the header.
            return replace(sheet, labels=["", *sheet.labels], columns=columns)
        if beyond.any():
            raise sheet.error(beyond.argmax(), _TOO_MANY)
    sheet.columns = columns[: layout.width]
    return sheet


def _type_of(
    cell: str, is_figure: bool, decimal: str | None, config: DataConfig
) -> pa.DataType | None:
    """What a column with this first cell will be. With None, Arrow finds out, more slowly."""
    if _LOCAL_ISO.fullmatch(cell) and not config.date_format:
        return None if ":" in cell else pa.timestamp("s")
    # Numbers whose decimal mark is in doubt stay text, and so do times with an offset to keep.
    if ":" in cell or not decimal:
        return _TEXT
    return pa.float64() if _FRACTION.fullmatch(cell) or (is_figure and cell.isdigit()) else None


@dataclass
class _Parser:
    """Arrow's, with a row for each line. One of the first `head_rows` may add to the `width`."""

    sheet: Sheet
    separator: str
    width: int
    head_rows: int
    reads_dates: bool
    has_hex: bool
    is_regular: bool = True
    """Until a row proves otherwise, each is taken to have the first one's width and types."""

    def parse(self, body: memoryview, types: dict[int, Any]) -> pa.Table:
        try:
            return self._rows(body, types)
        except pa.ArrowInvalid:
            self.is_regular = False
            return self._rows(body, {at: kind for at, kind in types.items() if kind is _TEXT})

    def _rows(self, body: memoryview, types: dict[int, Any]) -> pa.Table:
        table, odd = self._read(types, body)
        widths = [row.actual_columns for row in odd if row.number <= self.head_rows]
        if max(widths, default=0) > self.width:
            self.width = max(widths)
            return self._rows(body, types)
        if odd:
            table = self._with_short_rows(body, types, odd)
        changed = [at for at, kind in enumerate(table.schema.types) if self._is_changed(kind)]
        return self._rows(body, types | dict.fromkeys(changed, _TEXT)) if changed else table

    def _with_short_rows(self, body: memoryview, types: dict[int, Any], odd: list[Any]) -> pa.Table:
        """Arrow skips them. Filled up and put last, they have their say in a column's type."""
        for row in odd:
            if row.actual_columns > self.width:
                raise self.sheet.error(row.number - 1, _TOO_MANY)
        filled = (row.text + self.separator * (self.width - row.actual_columns) for row in odd)
        table, _ = self._read(types, body, "\n".join(filled).encode())
        last = np.array([row.number - 1 for row in odd])
        places = np.append(np.delete(np.arange(len(table)), last), last)
        return table.take(places.argsort(kind="stable"))

    def _is_changed(self, kind: pa.DataType) -> bool:
        """Whether Arrow made times or numbers of cells that must stay as they are written."""
        if not pa.types.is_temporal(kind):
            return self.has_hex and pa.types.is_integer(kind)
        is_zoned = pa.types.is_timestamp(kind) and kind.tz is not None
        return is_zoned or pa.types.is_time(kind) or not self.reads_dates

    def _read(
        self, types: dict[int, Any], *parts: memoryview | bytes
    ) -> tuple[pa.Table, list[Any]]:
        """The rows that have `width` cells, and the others."""
        pieces = [piece for part in parts if part for piece in (part, b"\n" * (part[-1:] != b"\n"))]
        pieces.append(b"\n")  # a blank row, which only an unclosed quote can swallow
        # Arrow's own memory: its thread aborts the process if it frees Python's during the exit.
        source, odd = pa.allocate_buffer(sum(map(len, pieces))), list[Any]()
        pa.FixedSizeBufferWriter(source).writelines(pieces)

        def skip(row: Any) -> str:
            odd.append(row)
            return "skip"

        names = list(map(str, range(self.width)))
        block_size = min(source.size, 1 << 20 if self.is_regular else 2**31 - 1)
        options = (
            arrow_csv.ReadOptions(use_threads=False, block_size=block_size, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=None if self.is_regular else skip,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types={names[at]: kind for at, kind in types.items() if kind is not None},
                null_values=_GAPS,
                true_values=["True", "TRUE", "true"],
                false_values=["False", "FALSE", "false"],
                decimal_point=self.sheet.decimal or ".",
            ),
        )
        # `read_csv` starts a thread each time, for which a busy machine waits milliseconds. But
        # `open_csv` may leave a thread to free `skip`, which is Python's.
        if self.is_regular:
            table = arrow_csv.open_csv(source, *options).read_all()
        else:
            try:
                table = arrow_csv.read_csv(source, *options)
            except pa.ArrowCancelled:  # by a signal whose handler lets the program go on
                return self._read(types, *parts)
        count, last = len(table) + len(odd), table.column(self.width - 1)
        if (odd and odd[-1].number == count) or (last.type == _TEXT and last[-1].as_py()):
            raise self.sheet.error(count - 1, "a quote is never closed")
        return table[:-1], odd


def _cells(column: pa.ChunkedArray, is_symbol: bool) -> Cells:
    if column.type == _TEXT:
        is_gap = compute.is_in(column, pa.array([""] if is_symbol else _GAPS, _TEXT))
        return pd.array(compute.if_else(is_gap, pa.scalar(None, _TEXT), column), "str")
    if column.type == pa.date32():  # pandas has no days
        return column.cast(pa.timestamp("s")).to_numpy()
    if column.type == pa.null():
        return np.full(len(column), np.nan)
    # A copy, so that Arrow reads the next file into the same memory.
    return np.concatenate([part.to_numpy(zero_copy_only=False) for part in column.chunks] or [[]])


def _unpadded(body: bytes, separator: bytes) -> bytes:
    """Without the spaces before each cell. Those within quotes stay."""
    parts = re.split(rb'("(?<![^\s%b]")(?:[^"]++|"")*+"?)' % re.escape(separator), body)
    bare = b"\0".join(parts[::2])
    if separator == b" ":
        bare = re.sub(rb"  +", b" ", bare.replace(b"\t", b" ")).removesuffix(b" ")
        bare = bare.replace(b" \n", b"\n").replace(b" \r", b"\r")
    for mark in separator, b"\n", b"\r":
        bare = re.sub(re.escape(mark) + b" +", mark, bare)
    parts[::2] = bare.lstrip(b" ").split(b"\0")
    return b"".join(parts)


def _split_head(start: bytes, lines: list[bytes], config: DataConfig, origin: str) -> _Head:
    """By the separator that makes most sense of the first lines."""
    options: list[_Head] = []
    for separator in SEPARATORS:
        if separator.encode() not in start or (separator == " " and options):
            continue
        having = (line for line in lines if separator.encode() in line)
        if len(lines) > 1 and not (next(having) and next(having, None)):
            continue
        # Below a clear header, further lines could show only that a cell has a comma in it.
        has_commas = b'"' in start or (separator != "," and b"," in start)
        head = (
            None if has_commas or separator == ";" else _head(lines[:_FEW_ROWS], separator, config)
        )
        if not (head and head.layout.is_certain):
            head = _head(lines, separator, config)
        options += [head] if head else []
    if not options:
        found = f"it begins {lines[0].decode().strip()[:60]!r}" if lines else "it is empty"
        raise DataError(f"{origin}: found no table of dates and prices; {found}")
    return max(options, key=lambda head: head.layout.known_names)


def _head(lines: list[bytes], separator: str, config: DataConfig) -> _Head | None:
    texts = (line.decode().strip() if separator == " " else line.decode() for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=separator != "\t")
    try:
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    except csv.Error:
        return None
    if (layout := find_layout(rows, config)) is None:
        return None
    return _Head(separator, layout, rows[layout.start :], (0, *ends)[layout.start])


def _decimal(rows: Rows) -> str | None:
    return decimal_mark(
        cell for row in rows[:10] for cell in row[:12] if not looks_like_stamp(cell)
    )
