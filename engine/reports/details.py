"""A run in full: every trade, bar and holding. A page keeps a part, and the dashboard the rest."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from foretrade.engine.metrics.performance import Floats
from foretrade.engine.reports.candles import FILLS, Columns, fills_by_row
from foretrade.engine.reports.folder import Folder
from foretrade.engine.reports.holdings import Holdings
from foretrade.engine.reports.indicators import Indicators
from foretrade.engine.reports.thinning import seconds
from foretrade.feeds.bars import OHLCV, PRICES, Bars
from foretrade.feeds.time.clock import time_index

if TYPE_CHECKING:
    from foretrade.engine.results.result import Result

_LEAD_IN = 50
_SYMBOLS_REMEMBERED = 500
_HOLDINGS_AT_ONCE = 100_000
_REJECTED = ["time", "symbol", "side", "quantity", "reason"]
_PLAIN: dict[str, Any] = {"compression": "lz4", "write_statistics": False, "write_batch_size": 8192}


def file_of(name: str) -> str:
    return f"report_{name}.parquet"


def rejected_of(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.loc[orders["status"] == "rejected", _REJECTED]


def _has_splits(bars: Bars) -> bool:
    return "split" in bars.columns and bool((bars.columns["split"] != 1).any())


class Details:
    def __init__(self, result: Result) -> None:
        self._result, self._statement = result, result.simulation.statement
        self.bars = {one.symbol: one for one in result.bars if len(one)}
        self.indicators = Indicators(result)
        self._seconds: dict[Bars, Floats] = {}

    def table(self, name: str) -> pd.DataFrame:
        if name == "holdings":
            return self.holdings.table()
        if name == "rejected":
            is_any = self._statement.counts["refused"]
            return rejected_of(self._result.orders) if is_any else pd.DataFrame(columns=_REJECTED)
        return {"trades": self._trades, "symbols": self._result.symbols}[name]

    @cached_property
    def holdings(self) -> Holdings:
        return Holdings.of(self._result.equity["equity"], self._statement.notionals())

    @cached_property
    def _trades(self) -> pd.DataFrame:
        """The open ones too, with what each indicator read when each order was decided on."""
        table, found = self._statement.all_trades, self.indicators.found
        ends = "entry", "exit"
        decided = np.array([table[f"{end}_decided"] for end in ends])
        stamps = np.full(decided.shape, pd.NaT.value)
        values = np.full((len(found), *decided.shape), np.nan)
        for symbol, rows in table.groupby("symbol").indices.items():
            bars = self.bars[symbol]
            at = bars.known_at.searchsorted(decided[:, rows], "right") - 1
            stamps[:, rows] = np.where(at < 0, pd.NaT.value, bars.stamps[at])
            for both, own in zip(values, self._values(bars), strict=True):
                both[:, rows] = np.where(at < 0, np.nan, own[at])
        columns = {}
        for side, end in enumerate(ends):
            columns[f"{end}_signal"] = self._times(stamps[side])
            columns |= {f"{end}_indicator_{n}": both[side] for n, both in enumerate(values)}
        return table.drop(columns=["entry_decided", "exit_decided"]).assign(**columns)

    def _times(self, stamps: Any) -> pd.DatetimeIndex:
        return time_index(stamps, self._result.equity.index.tz)

    def _values(self, bars: Bars, factor: Floats | None = None) -> list[Floats]:
        """Each indicator, with prices as they traded. With `factor`, as the chart draws them."""
        found = [(one, self.indicators.values(one, bars.symbol)) for one in self.indicators.found]
        if len(self.bars) > _SYMBOLS_REMEMBERED:
            self.indicators.forget(bars.symbol)
        if "split" not in bars.columns:
            return [values for _, values in found]
        scale = bars.columns["close"] / bars.continuous_columns["close"]
        if factor is None:
            return [values * scale if one.is_scaled else values for one, values in found]
        return [values * scale * factor if one.pane == 0 else values for one, values in found]

    @cached_property
    def _fills(self) -> tuple[dict[str, Any], list[Any]]:
        fills = self._result.fills
        columns = [fills["time"].array.asi8, (fills["side"] == "buy").to_numpy()]
        columns += [fills[name].to_numpy(float) for name in ("quantity", "price")]
        return fills.groupby("symbol").indices, columns

    @cached_property
    def _levels(self) -> dict[str, dict[str, list[Any]]]:
        table, found = self._statement.order_levels, {}  # type: ignore[var-annotated]
        columns = [table[name].to_numpy() for name in ("since", "until", "level")]
        for (symbol, kind), rows in table.groupby(["symbol", "kind"]).indices.items():
            found.setdefault(symbol, {})[kind] = [column[rows] for column in columns]
        return found

    def prices(self, symbol: str) -> Columns:
        """Adjusted for splits, so that the last price is as it traded."""
        bars, count = self.bars[symbol], len(self.bars[symbol])
        given, stamps = bars.columns, bars.stamps
        if (calendar := bars.same_times_as or bars) not in self._seconds:
            self._seconds = {calendar: seconds(self._times(stamps))}
        columns = {"time": self._seconds[calendar]} | {name: given[name] for name in OHLCV}
        factor = np.ones(count)
        if _has_splits(bars):
            shares = given["split"].cumprod()
            factor = shares / shares[-1]
            columns |= {name: given[name] * factor for name in PRICES}
            columns["volume"] = given["volume"] / factor
            columns |= {"factor": factor} if (factor != 1).any() else {}
        own_rows, fills = self._fills
        times, is_buy, units, prices = (one[own_rows.get(symbol, slice(0))] for one in fills)
        at = np.maximum(stamps.searchsorted(times, "right") - 1, 0)
        for (name, price), own in zip(FILLS.items(), (is_buy, ~is_buy), strict=True):
            scale = factor[at[own]]
            columns[name], columns[price] = fills_by_row(
                at[own], units[own] / scale, prices[own] * scale, count
            )
        for kind, (since, until, level) in self._levels.get(symbol, {}).items():
            placed = np.maximum(bars.known_at.searchsorted(since, "right") - 1, 0)
            # Of several orders of one kind, the latest shows.
            latest = placed.searchsorted(np.arange(count)) - 1
            is_working = (latest >= 0) & (bars.known_at <= until[latest])
            columns[kind] = np.where(is_working, (level * factor[placed])[latest], np.nan)
        for place, values in enumerate(self._values(bars, factor)):
            if self.indicators.found[place].pane is not None:
                columns[f"indicator_{place}"] = values
        # Of the warm-up, only enough to show what led to the first trade.
        start = max(int(stamps.searchsorted(self._result.equity.index.asi8[0])) - _LEAD_IN, 0)
        return {name: values[start:] for name, values in columns.items()}

    def write(self, name: str, path: Path) -> None:
        if name == "prices":
            with np.errstate(over="ignore"):
                return _write(self._price_tables(), path, use_dictionary=False)
        parts = (
            self.holdings.parts(1, _HOLDINGS_AT_ONCE) if name == "holdings" else [self.table(name)]
        )
        tables = (pa.Table.from_pandas(part, preserve_index=False, nthreads=1) for part in parts)
        return _write(tables, path, use_dictionary=["symbol"])

    def _price_tables(self) -> Iterator[pa.Table]:
        """One for each symbol, in the order of the digest's list. What is unknown is NaN."""
        names = [*OHLCV, *["factor"] * any(map(_has_splits, self.bars.values()))]
        names += [*FILLS, *FILLS.values()]
        names += sorted({kind for kinds in self._levels.values() for kind in kinds})
        names += [f"indicator_{place}" for place in range(len(self.indicators.found))]
        kinds = {"time": pa.float64()} | dict.fromkeys(names, pa.float32())
        schema = pa.schema(pa.field(name, kind, nullable=False) for name, kind in kinds.items())
        for columns in map(self.prices, self.bars):
            values = np.empty((len(names), len(columns["time"])), np.float32)
            for name, row in zip(names, values, strict=True):
                row[:] = columns.get(name, np.nan)
            yield pa.Table.from_arrays(
                list(map(pa.array, [columns["time"], *values])), schema=schema
            )


def _write(tables: Iterator[pa.Table], path: Path, **options: Any) -> None:
    """A row group for each table."""
    from pyarrow import parquet

    first = next(tables)
    with (
        pa.output_stream(path, compression=None, buffer_size=1 << 20) as sink,
        parquet.ParquetWriter(sink, first.schema, **options, **_PLAIN) as file,
    ):
        for table in chain([first], tables):
            file.write_table(table, row_group_size=max(len(table), 1))


class StoredDetails:
    """Reads what `Details.write` left in a folder, or the tables of a study or an earlier run."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._tables: dict[str, pd.DataFrame] = {}

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = self._read(name)
        return self._tables[name]

    def _read(self, name: str) -> pd.DataFrame:
        folder = self._folder
        if folder.find(file_of(name)):
            with folder.reading(file_of(name)):
                return pd.read_parquet(folder.file(file_of(name)))
        if name == "rejected":
            return rejected_of(folder.table("orders.csv"))
        return folder.table({one: f"{one}.csv" for one in ("trades", "symbols", "results")}[name])

    @cached_property
    def _symbols(self) -> list[str]:
        return self._folder.digest()["prices"]["symbols"]

    def prices(self, symbol: str) -> Columns:
        from pyarrow import parquet

        number = self._symbols.index(symbol)
        with parquet.ParquetFile(self._folder.file(file_of("prices"))) as file:
            table = file.read_row_group(number)
        return {name: table[name].to_numpy() for name in table.column_names}
