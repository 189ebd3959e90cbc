"""Forecasts that no model of ours makes: an expression's, or those of a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from foretrade.feeds.bars import Bars
from foretrade.feeds.config import ForecastTable
from foretrade.feeds.forecasts import column_of, kind_of
from foretrade.feeds.series import Series
from foretrade.strategies.blocks import Formula, table_name
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.forecast.output import Output, Source, no_output
from foretrade.strategies.forecast.table import Table
from foretrade.strategies.panel import Panel


def given_outputs(
    given: Formula | ForecastTable, name: str, panel: Panel, tables: Sequence[Table]
) -> list[Output]:
    target = tables[0].target
    if isinstance(given, Formula):
        kind = "probability" if given.probability else "score"
        values = panel.values(given.probability or str(given.score))
    else:
        series = panel.context.series[table_name(name)]
        kind, symbols = kind_of(series.frame), [one.symbol for one in panel.bars]
        columns = [column_of(series.frame, symbol, len(symbols) == 1) for symbol in symbols]
        if not any(columns):
            held = ", ".join(name.partition(" ")[2] for name in series.frame.columns[:5])
            message = f"`forecast` has none of the data's symbols, but {held}."
            raise StrategyError(f"{message} It needs the columns time and symbol.", ("forecast",))
        values = [
            _on_bars(series, column, bars, given.lag_ns, target.horizon)
            for column, bars in zip(columns, panel.bars, strict=True)
        ]
    if kind == "probability" and not target.has_classes:
        message = f"A probability is that of a rise, and cannot forecast `{target.kind}`."
        raise StrategyError(message, ("target",))
    return [_output(kind, own, table) for own, table in zip(values, tables, strict=True)]


def _on_bars(series: Series, column: str | None, bars: Bars, lag: int, horizon: int) -> Values:
    """Each bar's latest known forecast, while that is within the horizon or the table's period."""
    found = np.full(len(bars), np.nan)
    if column is None or not len(bars):
        return found
    values = series.frame[column].to_numpy()
    rows = np.flatnonzero(~np.isnan(values))
    index, stamps = bars.index, series.frame.index
    if (index.tz is None) != (stamps.tz is None) and bars.timeframe.days < 1:
        message = "Only one of `forecast` and `data` has a time zone. Give the other a `timezone`."
        raise StrategyError(message, ("forecast",))
    if index.tz is None:
        stamps = stamps.tz_localize(None)
    # A row's time names a bar, so it cannot be known before that bar has closed.
    times = stamps.asi8[rows]
    if series.timeframe.days >= 1 > bars.timeframe.days:  # a date names the day's last bar
        days = stamps[rows].tz_localize(None).normalize() + np.timedelta64(1, "D")
        times = days.tz_localize(index.tz).asi8 - 1
    named = index.asi8.searchsorted(times, "right") - 1
    is_passed = times < index.asi8[-1] + bars.timeframe.value
    rows, named, times = (one[is_passed & (named >= 0)] for one in (rows, named, times))
    if not len(rows):
        return found
    known_at = np.maximum.accumulate(np.maximum(bars.known_at[named] + lag, series.known_at[rows]))
    latest = known_at.searchsorted(bars.known_at, "right") - 1
    waited = np.arange(len(bars)) - bars.known_at.searchsorted(known_at)[latest]
    stands = (waited < horizon) | (bars.known_at - known_at[latest] < series.timeframe.value * 0.9)
    return np.where((latest >= 0) & stands, values[rows][latest], found)


def _output(kind: str, values: Values, table: Table) -> Output:
    values = np.where(table.usable, values, np.nan)
    output = no_output(len(values))
    output["source"] = ~np.isnan(values) * Source.GIVEN
    if kind == "score":
        output["number"] = values
        return output
    if len(wrong := np.flatnonzero((values < 0) | (values > 1))):
        place = f"{table.bars.symbol} on {table.bars.index[wrong[0]]}"
        message = f"A probability is from 0 to 1, but that of {place} is {values[wrong[0]]:g}."
        raise StrategyError(message, ("forecast",))
    output["up"], output["score"], output["down"] = values, values, 1 - values
    bottom = -1 if table.target.is_action else 0
    output["label"] = np.where(np.isnan(values), np.nan, np.where(values > 0.5, 1, bottom))
    return output
