"""What was held at each close."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foretrade.engine.metrics.performance import Floats
from foretrade.engine.reports.folder import Json
from foretrade.engine.reports.thinning import Rows, numbers, outline, packed, seconds, stamps

_MOST_CLOSES = 20_000
_MOST_POSITIONS = 100_000
_MOST_STRIPS = 20
_STRIP_CELLS = 120


@dataclass(frozen=True)
class Holdings:
    """`held` has, for each of `symbols`, the rows on which it was held and its notional there."""

    times: pd.DatetimeIndex
    equity: Floats
    symbols: list[str]
    held: list[tuple[Rows, Floats]]

    @classmethod
    def of(cls, equity: pd.Series, notionals: Iterable[tuple[str, Floats]]) -> "Holdings":
        held = {name: (rows := np.flatnonzero(one), one[rows]) for name, one in notionals}
        return cls(equity.index, equity.to_numpy(), list(held), list(held.values()))

    @property
    def step(self) -> int:
        """A page keeps one close in so many."""
        positions = sum(len(rows) for rows, _ in self.held)
        return math.ceil(max(len(self.times) / _MOST_CLOSES, positions / _MOST_POSITIONS))

    def table(self, step: int = 1) -> pd.DataFrame:
        """A row for each position, and one with no symbol for the equity at each close."""
        (table,) = self.parts(step)
        return table

    def parts(self, step: int = 1, rows_in_each: float = math.inf) -> Iterator[pd.DataFrame]:
        """`table`, some symbols at a time."""
        everything, times = np.arange(len(self.times)), seconds(self.times)
        is_kept = (everything[::-1] % step == 0) | (everything == 0)
        names = pd.CategoricalDtype(pd.Index(self.symbols, dtype="str"))
        waiting, count = {}, 0
        for code, (rows, values) in enumerate([(everything, self.equity), *self.held], -1):
            kept = slice(None) if step == 1 else is_kept[rows]
            waiting[code] = rows[kept], values[kept]
            count += len(rows)
            if count >= rows_in_each or code == len(self.held) - 1:
                codes = np.repeat(list(waiting), [len(one) for one, _ in waiting.values()])
                symbols = pd.Categorical.from_codes(codes, dtype=names, validate=False)
                rows, values = map(np.concatenate, zip(*waiting.values(), strict=True))
                columns = {"row": rows, "time": times[rows], "symbol": symbols, "value": values}
                yield pd.DataFrame(columns, copy=False)
                waiting, count = {}, 0

    def digest(self) -> Json | None:
        if not any(len(rows) for rows, _ in self.held):
            return None
        count = len(self.times)
        long, short, positions = np.zeros((3, count))
        scale = np.divide(1, self.equity, out=np.zeros(count), where=self.equity > 0)
        cells, strips = min(count, _STRIP_CELLS), {}
        lengths = np.bincount(np.arange(count) * cells // count)
        for symbol, (rows, values) in zip(self.symbols, self.held, strict=True):
            weights = values * scale[rows]
            long[rows] += np.maximum(weights, 0)
            short[rows] += np.minimum(weights, 0)
            positions[rows] += 1
            sums = np.bincount(rows * cells // count, weights, cells)
            strips[symbol] = np.abs(weights).sum() / count, sums / lengths
        largest = sorted(strips, key=lambda symbol: -strips[symbol][0])[:_MOST_STRIPS]
        rows = outline(long, short, positions, buckets=500)
        return {
            "time": stamps(self.times[rows]),
            "long": numbers(long[rows], 3),
            "short": numbers(short[rows], 3),
            "positions": numbers(positions[rows]),
            "mean_gross": float((long - short).mean()),
            "mean_net": float((long + short).mean()),
            "most_positions": int(positions.max()),
            "symbols": len(strips),
            "largest": [[s, float(strips[s][0]), numbers(strips[s][1], 2)] for s in largest],
            "closes": closes(self.table(self.step)) | {"is_whole": self.step == 1},
        }


def closes(table: pd.DataFrame) -> Json:
    """Rows of `Holdings.table`, packed for the page."""
    table = table.sort_values("row", kind="stable")
    equity, held = table[table["symbol"].isna()], table[table["symbol"].notna()]
    codes, symbols = pd.factorize(held["symbol"])
    starts: Sequence[int] = [*held["row"].searchsorted(equity["row"]), len(held)]
    return {
        "time": packed(equity["time"], "f8"),
        "equity": packed(equity["value"], "f8"),
        "starts": packed(starts, "u4"),
        "symbol": packed(codes, "u4"),
        "notional": packed(held["value"], "f4"),
        "symbols": list(symbols),
    }


def close_at(table: pd.DataFrame, time: float) -> Json:
    """The last close that is not after `time`, or else the first."""
    rows = table["row"].to_numpy()
    return closes(table[rows == rows[table["time"].to_numpy() <= time].max(initial=0)])
