"""One symbol's rows on their way from a source to `Bars`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import OHLCV, Bars, frame_of, read_only
from foretrade.feeds.contract import ContractSpec
from foretrade.feeds.errors import DataError
from foretrade.feeds.time.clock import DAY_NS, Times, time_text
from foretrade.feeds.time.sessions import TradingHours
from foretrade.feeds.time.timeframe import DAY

Floats = NDArray[np.float64]
Columns = dict[str, Floats]


@dataclass
class Table:
    """Plain arrays, since pandas' overhead would be most of the time that a short backtest takes.

    The arrays may be views of the user's frame: replace them, never write to them.
    """

    symbol: str
    origin: str
    index: pd.DatetimeIndex
    columns: Columns
    timeframe: pd.Timedelta = DAY
    hours: TradingHours = field(default_factory=TradingHours)
    contract: str | None = None
    instrument: ContractSpec | None = None
    repairs: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    uncut: Table | None = None
    """All the source's rows, where `start` or `end` left some out."""
    recorded: Bars | None = None
    """What a paper account has of this symbol. A later read keeps to its prices and hours."""

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Table:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, index=self.index[rows], columns=columns)

    def sessions(self) -> Times:
        """Each row's trading date, in days since 1970."""
        stamps = self.index.asi8
        return stamps // DAY_NS if self.timeframe >= DAY else self.hours.dates(stamps)

    def count(self, repair: str, rows: int | np.integer) -> None:
        if rows:
            self.repairs[repair] += int(rows)

    def when(self, row: int | np.integer) -> str:
        return time_text(self.index[row])

    def error(self, row: int | np.integer, cause: str) -> DataError:
        symbol = "" if self.symbol in self.origin else f", {self.symbol}"
        return DataError(f"{self.origin}{symbol}, {self.when(row)}: {cause}")

    def arrays(self) -> Columns:
        """With open, high, low, close and volume first."""
        names = (*(name for name in OHLCV if name in self.columns), *self.columns)
        return {name: read_only(self.columns[name]) for name in dict.fromkeys(names)}

    def frame(self) -> pd.DataFrame:
        """A copy of `arrays`."""
        return frame_of(self.arrays(), self.index)
