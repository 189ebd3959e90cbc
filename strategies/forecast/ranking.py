"""How well forecasts rank symbols against each other: IC, returns by quantile, decay, turnover."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import Times, merged
from foretrade.strategies.expressions.cross_section import row_ranks
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.forecast.labels import periods_of
from foretrade.strategies.forecast.output import Output, forecast_of
from foretrade.strategies.forecast.table import NEVER, Table, relative

FEWEST_SYMBOLS = 3
QUANTILES = 5
HORIZONS = (1, 5, 10, 21, 63)
_CELLS_AT_ONCE = 15_000


@dataclass
class Ranking:
    """Each symbol's `strengths`, a value a bar, against its return over the next `horizon` bars.

    Only those from `since` on, and settled by `until`, count.
    """

    bars: Sequence[Bars]
    strengths: list[Values]
    horizon: int
    since: int = -NEVER
    until: int = NEVER

    @classmethod
    def of(cls, tables: Sequence[Table], outputs: Sequence[Output], *span: int) -> Ranking:
        """A volatility ranks nothing, and a trade has no horizon: they have no scores here."""
        target = tables[0].target
        bars = [] if target.kind in ("volatility", "trade") else [table.bars for table in tables]
        return cls(bars, list(map(_strength, tables, outputs)), target.horizon, *span)

    @cached_property
    def times(self) -> Times:
        return merged(self._periods)

    @cached_property
    def _periods(self) -> list[Times]:
        once = cache(periods_of)
        return [once(one.same_times_as or one) for one in self.bars]

    @cached_property
    def _rows(self) -> list[Any]:
        times = self.times
        return [
            slice(None) if len(own) == len(times) else times.searchsorted(own)
            for own in self._periods
        ]

    def _table(self, values: Iterable[Values]) -> Values:
        """A row a period, a column a symbol."""
        table = np.full((len(self.bars), len(self.times)), np.nan)
        for line, rows, own in zip(table, self._rows, values, strict=True):
            line[rows] = own
        return table.T

    @cached_property
    def _scores(self) -> Values:
        pairs = zip(self.bars, self.strengths, strict=True)
        return self._table(np.where(one.known_at < self.since, np.nan, own) for one, own in pairs)

    @cached_property
    def _closes(self) -> list[Values]:
        return [one.continuous_columns["close"] for one in self.bars]

    def _paired(self, horizon: int) -> Iterator[tuple[Times, Values, Values]]:
        """The periods with enough symbols, and the scores and returns where both are known.

        They come a few periods at a time, so that they stay in the cache.
        """

        def ahead(one: Bars, close: Values) -> Values:
            settled = max(int(one.known_at.searchsorted(self.until, "right")) - horizon, 0)
            returns = np.full(len(one), np.nan)
            returns[:settled] = relative(close[horizon : horizon + settled], close[:settled])
            return returns

        tables = self._scores, self._table(map(ahead, self.bars, self._closes))
        count = max(_CELLS_AT_ONCE // len(self.bars), 1)
        for start in range(0, len(self.times), count):
            scores, returns = (np.array(one[start : start + count], order="C") for one in tables)
            known = np.isfinite(returns) & np.isfinite(scores)
            scores[~known] = returns[~known] = np.nan
            if (enough := known.sum(axis=1) >= FEWEST_SYMBOLS).any():
                yield self.times[start : start + count][enough], scores[enough], returns[enough]

    def _series(self, horizon: int, *are_ranked: bool) -> list[NDArray[Any]]:
        """The periods, and then each kind of IC in them."""
        parts: list[list[NDArray[Any]]] = [[np.empty(0, np.int64)] * (1 + len(are_ranked))]
        for times, *both in self._paired(horizon) if len(self.bars) >= FEWEST_SYMBOLS else ():
            pairs = (map(row_ranks, both) if ranked else both for ranked in are_ranked)
            parts.append([times, *(_correlations(*pair) for pair in pairs)])
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    def series(self, ranked: bool) -> tuple[Times, Values]:
        """The IC, or the rank IC, in each period. Equal scores rank nothing, and count as 0."""
        times, values = self._series(self.horizon, ranked)
        return times, values.astype(float)

    def scores(self) -> dict[str, Any]:
        """The mean IC and rank IC with their t-statistics; nothing for too few symbols."""
        found: dict[str, Any] = {}
        _, *series = self._series(self.horizon, False, True)
        for name, values in zip(("ic", "rank_ic"), series, strict=True):
            if len(values):
                found |= {name: float(values.mean()), f"{name}_t": t_of(values, self.horizon)}
        return found

    def details(self) -> dict[str, Any]:
        """Each quantile's mean return over that of all symbols, lowest first, and its turnover."""
        if len(self.bars) < FEWEST_SYMBOLS or not (parts := list(self._paired(self.horizon))):
            return {}
        _, scores, returns = map(np.concatenate, zip(*parts, strict=True))
        count = min(QUANTILES, int(np.median(np.isfinite(scores).sum(axis=1))))
        groups = _quantiles(scores, count)
        excess = returns - np.nanmean(returns, axis=1, keepdims=True)
        means, turnover = [], []
        for group in range(count):
            inside = groups == group
            sizes = inside.sum(axis=1)
            means.append(_mean(np.where(inside, excess, 0).sum(axis=1), sizes))
            entered = inside[self.horizon :] & ~inside[: -self.horizon]
            turnover.append(_mean(entered.sum(axis=1), sizes[self.horizon :]))
        decay = []
        for horizon in sorted({*HORIZONS, self.horizon}):
            if len(values := self._series(horizon, True)[1]):
                t = t_of(values, horizon)
                decay.append({"horizon": horizon, "rank_ic": float(values.mean()), "t": t})
        return {
            "horizon": self.horizon,
            "quantile_returns": means,
            "quantile_turnover": turnover,
            "decay": decay,
        }


def _strength(table: Table, output: Output) -> Values:
    """The forecast return where there is one, so that forecasts of prices compare."""
    expected = table.implied_returns(output["number"])
    return forecast_of(output) if np.isnan(expected).all() else expected


def t_of(values: Values, horizon: int) -> float | None:
    """The t-statistic of the mean, by Newey and West's standard error.

    Returns that overlap are correlated over `horizon` bars. The lags reach twice as far, because
    the weights fall off.
    """
    count = len(values)
    lags = max(2 * (horizon - 1), int(4 * (count / 100) ** (2 / 9)))
    if count < 4 * (lags + 1):
        return None
    # The mean square of moving sums is the sum of autocovariances with Bartlett's weights.
    sums = np.convolve(values - values.mean(), np.ones(lags + 1))
    variance = (sums @ sums) / (lags + 1) / count
    return float(values.mean() / np.sqrt(variance / count)) if variance > 1e-20 else None


def _correlations(a: Values, b: Values) -> Values:
    """Of each pair of rows, which are unknown in the same places."""
    unknown = np.isnan(a)
    counts = a.shape[1] - unknown.sum(axis=1, keepdims=True)

    def centred(table: Values) -> Values:
        # From one of its own values first, so that equal values come to exactly 0.
        table = table - np.fmax.reduce(table, axis=1, keepdims=True)
        table[unknown] = 0
        table -= table.sum(axis=1, keepdims=True) / counts
        table[unknown] = 0
        return table

    a, b = centred(a), centred(b)
    scale = np.sqrt(np.einsum("ij,ij->i", a, a) * np.einsum("ij,ij->i", b, b))
    return np.einsum("ij,ij->i", a, b) / np.where(scale > 0, scale, np.inf)


def _quantiles(scores: Values, count: int) -> Values:
    """Each score's group from 0, as `pandas.qcut` cuts its row. Tied scores share one."""
    last = np.isfinite(scores).sum(axis=1, keepdims=True) - 1
    return np.maximum(np.ceil(row_ranks(scores) * count / last) - 1, 0)


def _mean(sums: Values, sizes: Values) -> float | None:
    return float((sums[sizes > 0] / sizes[sizes > 0]).mean()) if sizes.any() else None
