"""Tables as CSV files. Arrow writes them several times as fast as pandas."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from foretrade.feeds.time.timeframe import DAY

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table whose text no spreadsheet will take for a formula."""
    table = table.reset_index(drop=table.index.name is None)
    names = [_as_text(name) for name in table.columns]
    columns, texts = [], []
    for _, column in table.items():
        if column.dtype.kind == "M":
            columns.append(_times(pd.DatetimeIndex(column)))
        elif column.dtype.kind in "fiu":
            columns.append(pa.array(column))
        else:
            codes, values = pd.factorize(column)
            words = [_as_text(value) for value in values]
            columns.append(_repeated(pa.array(words, pa.string()), pa.array(codes, mask=codes < 0)))
            texts += words
    # Arrow quotes all text or none.
    options = csv.WriteOptions(
        batch_size=4096, quoting_style=_quoting(texts), quoting_header=_quoting(names)
    )
    if options.quoting_style == "none":
        columns = [_in_runs(one) if one.type == pa.float64() else one for one in columns]
    with path.open("wb") as file:
        csv.write_csv(pa.table(columns, names), file, options)


def _repeated(values: pa.Array, places: Any) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places, values, safe=False)


def _in_runs(numbers: pa.Array) -> pa.Array:
    """Cash and costs stay the same for many bars, and most of the time goes on spelling floats."""
    bits = numbers.to_numpy(zero_copy_only=False).view(np.int64)
    is_new = np.append(True, bits[1:] != bits[:-1])
    if 2 * np.count_nonzero(is_new) > len(bits):
        return numbers
    places = is_new.cumsum(dtype=np.int32)
    places -= 1
    return _repeated(numbers.filter(is_new).cast(pa.string()), places)


def _as_text(value: Any) -> str:
    return (
        f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else str(value)
    )


def _quoting(texts: list[str]) -> str:
    return "needed" if any(map(_NEEDS_QUOTES.search, texts)) else "none"


def _times(times: pd.DatetimeIndex) -> pa.Array:
    """Dates if all are at midnight, else with no more decimals than they need, and any offset."""
    times = times.as_unit("ns")
    wall = times.tz_localize(None)
    stamps, column = wall.dropna().asi8, pa.array(wall)
    if times.tz is None and not (stamps % DAY.value).any():
        return column.cast(pa.date32())
    unit = next(unit for unit, length in _UNITS.items() if not (stamps % length).any())
    column = column.cast(pa.timestamp(unit))
    if times.tz is None:
        return column
    _, firsts, kinds = np.unique(wall.asi8 - times.asi8, return_index=True, return_inverse=True)
    zoned = times.fillna(times.max())
    offsets = pa.array([zoned[at].isoformat(timespec="seconds")[19:] for at in firsts], pa.string())
    return compute.binary_join_element_wise(column.cast(pa.string()), offsets.take(kinds), "")
