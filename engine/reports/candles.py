"""A symbol's bars, fills, order levels and indicators, packed for the price chart."""

import math
from collections.abc import Sequence

import numpy as np

from foretrade.engine.metrics.performance import Floats
from foretrade.engine.reports.folder import Json
from foretrade.engine.reports.thinning import packed

# By name, a value for each bar. `time` is in seconds on the market's clock.
Columns = dict[str, Floats]

MOST_CANDLES = 20_000
_WINDOW_CANDLES = 600
_WINDOW_MARGIN = 40
FILLS = {"bought": "buy_price", "sold": "sell_price"}
_MERGED = {"high": np.fmax, "low": np.fmin, "volume": np.add}


def block(columns: Columns, most: int = MOST_CANDLES, rows: slice = slice(None)) -> Json:
    """These rows as at most `most` candles, each of `step` bars."""
    columns = {name: values[rows] for name, values in columns.items()}
    time = columns.pop("time")
    step = math.ceil(len(time) / most)
    found = {}
    for name, values in (_merged(columns, len(time), step) if step > 1 else columns).items():
        known = np.flatnonzero(np.isfinite(values))
        if 2 * len(known) > len(values):
            found[name] = {"values": packed(values, "f4")}
        elif len(known):
            found[name] = {"rows": packed(known, "u4"), "values": packed(values[known], "f4")}
    ends = {"first": float(time[0]), "last": float(time[-1])}
    return {"step": step, **ends, "time": packed(time[::step], "f8"), "columns": found}


def _merged(columns: Columns, count: int, step: int) -> Columns:
    starts = np.arange(0, count, step)
    lasts = np.minimum(starts + step, count) - 1
    merged = {
        name: _MERGED[name].reduceat(values, starts)
        if name in _MERGED
        else values[starts if name == "open" else lasts]
        for name, values in columns.items()
    }
    for units, price in FILLS.items():
        if units in columns:
            rows = np.flatnonzero(np.isfinite(columns[units]))
            merged[units], merged[price] = fills_by_row(
                rows // step, columns[units][rows], columns[price][rows], len(starts)
            )
    return merged


def fills_by_row(
    rows: np.ndarray, units: Floats, prices: Floats, count: int
) -> tuple[Floats, Floats]:
    """Each row's total quantity and average price, unknown where it has no fill."""
    found, total = np.full((2, count), np.nan), np.bincount(rows, units)[rows]
    found[0, rows], found[1, rows] = total, np.bincount(rows, units * prices)[rows] / total
    return found[0], found[1]


def around(columns: Columns, first: float, last: float) -> slice:
    """The rows from one time to another, with some on either side."""
    start, stop = sorted(map(int, columns["time"].searchsorted([first, last], "right")))
    margin = max((stop - start) // 4, _WINDOW_MARGIN)
    return slice(max(start - margin, 0), stop + margin)


def blocks(columns: Columns, size: int, spans: Sequence[tuple[float, float]]) -> list[Json]:
    """The whole history, then finer candles around each span in turn, in about `size` bytes."""
    room = size // (6 * len(columns))
    if len(columns["time"]) <= MOST_CANDLES and size_of(whole := block(columns)) <= size:
        return [whole]
    found = [block(columns, max(min(room // 2, MOST_CANDLES // 4), 1))]
    for first, last in spans:
        if sum(map(size_of, found)) >= size:
            break
        if not any(one["first"] <= first <= last <= one["last"] for one in found[1:]):
            finer = block(columns, _WINDOW_CANDLES, around(columns, first, last))
            found += [finer] if finer["step"] < found[0]["step"] else []
    return found


def size_of(one: Json) -> int:
    texts = (text for column in one["columns"].values() for text in column.values())
    return len(one["time"]) + sum(map(len, texts))
