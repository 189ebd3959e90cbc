"""Outcomes that take more than two closes to work out, and the weights of training rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import PRICES, Bars
from foretrade.feeds.time.clock import Times
from foretrade.strategies.expressions.nodes import Values


class Touches(NamedTuple):
    """How each bar's barriers were settled: NaN and -1 while they still stand."""

    side: Values
    """1 for the upper barrier, -1 for the lower, and 0 if the time ran out."""
    price: Values
    bar: NDArray[np.intp]


def first_touches(
    bars: Bars, rows: NDArray[np.intp], upper: Values, lower: Values, horizon: int
) -> Touches:
    """Which barrier the following bars' highs and lows reach first.

    A bar that opens beyond one settles at its open. One that spans both counts as the lower,
    as a broker's stop would.
    """
    opens, highs, lows, closes = (bars.continuous_columns[name] for name in PRICES)
    count = len(bars)
    found = Touches(np.full(count, np.nan), np.full(count, np.nan), np.full(count, -1))
    for wait in range(1, horizon + 1):
        if not len(rows := rows[rows + wait < count]):
            break
        at, top, bottom = rows + wait, upper[rows], lower[rows]
        fell = (lows[at] <= bottom) & (opens[at] < top)
        rose = (highs[at] >= top) & ~fell
        ended = fell | rose | (wait == horizon)
        exits = [np.maximum(opens[at], top), np.minimum(opens[at], bottom)]
        found.price[rows[ended]] = np.select([rose, fell], exits, closes[at])[ended]
        found.side[rows[ended]] = (rose * 1.0 - fell)[ended]
        found.bar[rows[ended]] = at[ended]
        rows = rows[~ended]
    return found


def realised_volatility(close: Values, horizon: int) -> Values:
    """The root mean square of the next bars' log returns."""
    with np.errstate(all="ignore"):
        squares = pd.Series(np.log(close)).diff() ** 2
    return np.sqrt(squares.rolling(horizon).mean().shift(-horizon).to_numpy())


def periods_of(bars: Bars) -> Times:
    """A time that all symbols' bars of one period share, whenever their own markets close."""
    return bars.stamps + bars.timeframe.value


def across_symbols(times: Times, returns: Values, as_rank: bool) -> Values:
    """Each return's rank from 0 to 1 among those of its time, or its excess over their mean.

    A return that is alone at its time has neither.
    """
    groups = pd.Series(returns).groupby(times, sort=False)
    others = groups.transform("count").to_numpy() - 1.0
    others[others < 1] = np.nan
    if as_rank:
        return (groups.rank().to_numpy() - 1) / others
    return np.where(np.isnan(others), np.nan, returns - groups.transform("mean").to_numpy())


def uniqueness(starts: NDArray[np.intp], ends: NDArray[np.intp]) -> Values:
    """For outcomes that span the bars after `starts` up to `ends`, the mean of one over the number
    of outcomes that share each of those bars (López de Prado's average uniqueness)."""
    if not len(starts):
        return np.empty(0)
    starts, ends = starts - starts.min(), ends - starts.min()
    size = int(ends.max()) + 2
    sharing = np.cumsum(np.bincount(starts + 1, None, size) - np.bincount(ends + 1, None, size))
    shares = np.cumsum(1 / np.maximum(sharing, 1))
    return (shares[ends] - shares[starts]) / (ends - starts)
