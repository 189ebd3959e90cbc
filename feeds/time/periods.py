"""When a bar's period ends, for data that is still growing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from foretrade.feeds.bars import Bars
from foretrade.feeds.config import DataConfig
from foretrade.feeds.load import in_timeframe, to_bars
from foretrade.feeds.table import Table
from foretrade.feeds.time.clock import Times


@dataclass(frozen=True, eq=False)
class ArrivedBars(Bars):
    """Bars that count as known when they came, which for a late one is after its close."""

    arrivals: dict[tuple[int, pd.Timedelta], Times] = field(default_factory=dict)
    """Keyed by the bars' count and length, so that bars derived from these do not use them."""
    has_late: bool = False

    @cached_property
    def known_at(self) -> Times:
        arrived = self.arrivals.get((len(self), self.timeframe))
        return self.closes if arrived is None else arrived

    @cached_property
    def closes(self) -> Times:
        return self.closes_at(self.stamps)


def closes_of(bars: Bars) -> Times:
    """When each bar closed, however late it came. With no late bar, this is `known_at` itself."""
    return bars.closes if isinstance(bars, ArrivedBars) and bars.has_late else bars.known_at


def finished_periods(short: Bars, config: DataConfig) -> Bars:
    """The bars in the config's timeframe, without a last period that more rows may add to."""
    bars = in_timeframe(short, config)
    if bars.timeframe <= short.timeframe:
        return bars
    return bars[: int(np.searchsorted(bars.known_at, short.known_at[-1], "right"))]


def finished_bars(
    tables: list[Table], config: DataConfig, folder: Path, recorded: Mapping[str, Bars] | None
) -> list[Bars]:
    """As `to_bars`, with finished periods only. They carry on what is `recorded`."""
    tables = [replace(table, recorded=(recorded or {}).get(table.symbol)) for table in tables]
    as_given = config.model_copy(update={"timeframe": None})
    return [finished_periods(short, config) for short in to_bars(tables, as_given, folder)]
