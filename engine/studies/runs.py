"""A variant's run on one data set, and its figures over any span of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from foretrade.engine.metrics import drawdowns
from foretrade.engine.metrics.performance import (
    Floats,
    Returns,
    annual_rate,
    excess_returns,
    log_growth,
    risk_figures,
    riskless_returns,
)
from foretrade.engine.studies.config import TradingMetric
from foretrade.engine.studies.datasets import Dataset, Span
from foretrade.engine.studies.forecasts import Forecasts, Succession
from foretrade.engine.studies.trading import Request, Trace, by_symbol
from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import Times, merged
from foretrade.strategies.trades import acarr

Figures = dict[str, Any]
TRADING_METRICS = get_args(TradingMetric)


def sign_of(metric: str) -> int:
    """1 if more of it is better, else -1."""
    return -1 if metric in ("mape", "rmse") else 1


def merit(figures: Mapping[str, Any], metric: str) -> float:
    """The metric such that more is better. An account that never moved has 0."""
    value = figures.get(metric)
    if value is None and metric in TRADING_METRICS:
        # With gains but no losing bar, or a few minutes compounded, there is no finite figure.
        return float(np.sign(figures["total_return"])) * 1e9
    return -np.inf if value is None else sign_of(metric) * float(value)


def mean_figures(parts: Sequence[Figures], weights: Sequence[float] | None = None) -> Figures:
    """The mean of each figure. An account that never moved counts with a Sharpe ratio of 0."""
    if not parts[1:]:
        return parts[0]
    weights, means = weights or [1] * len(parts), Figures()
    for name in dict.fromkeys(name for part in parts for name in part):
        known = [
            (p[name], w) for p, w in zip(parts, weights, strict=True) if p.get(name) is not None
        ]
        if name == "baseline":
            means[name] = mean_figures(*zip(*known, strict=True))
        else:
            total = sum(weights) if name in ("sharpe", "sortino") else sum(w for _, w in known)
            means[name] = sum(value * w for value, w in known) / total if known else None
    return means


@dataclass(eq=False)
class VariantRun:
    dataset: Dataset
    bars: list[Bars]
    request: Request
    trace: Trace
    forecasts: Forecasts | Succession | None = None

    def times(self, span: Span) -> Times:
        return self.dataset.clock[span.of(self.dataset.clock)]

    def returns(self, span: Span) -> Returns:
        """One for each of `times`; 0 before the variant could decide.

        Tax falls due long after its gains, so a part of a run is measured before tax.
        """
        own = self.trace.returns
        if span.start > self.trace.start or span.end < self.trace.end:
            own = Returns(own.before_tax, own.before_tax)
        return own.map(lambda returns: self._on_clock(returns, span))

    def _on_clock(self, own: Floats, span: Span) -> Floats:
        clock = self.dataset.clock
        if self.bars is self.dataset.bars:
            first, rows = int(clock.searchsorted(self.trace.start, "right")), span.of(clock)
            low, high = max(first, rows.start), min(first + len(own), rows.stop)
            if (low, high) == (rows.start, rows.stop):
                return own[low - first : high - first]
            values = np.zeros(rows.stop - rows.start)
            if low < high:
                values[low - rows.start : high - rows.start] = own[low - first : high - first]
            return values
        # The variant has bars of its own, such as another timeframe.
        times = merged(bars.known_at for bars in self.bars)
        places = clock.searchsorted(times[times > self.trace.start][: len(own)])
        return np.expm1(np.bincount(places, log_growth(own), len(clock) + 1)[span.of(clock)])

    def riskless(self, span: Span) -> Floats | float:
        """What idle cash would have made of each of `returns`."""
        if not (rate := self.request.plan.entry.broker.interest):
            return 0.0
        times = self.times(span)
        earned = riskless_returns(self.dataset.stamps(np.append(span.start, times)), rate)
        return np.where(times > self.trace.start, earned, 0.0)

    def final_equity(self, span: Span) -> float:
        """What the cash and the span's deposits have grown to, after tax."""
        times, growth = self.times(span), 1 + self.returns(span).after_tax
        to_come = np.append(np.cumprod(growth[::-1])[::-1], 1)
        paid = [(span.start, self.trace.cash)]
        paid += [(at, amount) for at, amount in self.trace.deposits if span.start < at <= span.end]
        return float(sum(amount * to_come[times.searchsorted(at, "right")] for at, amount in paid))

    def is_ruined_by(self, time: int) -> bool:
        return bool((self.returns(Span(self.trace.start, time)).before_tax <= -1).any())

    @cached_property
    def _figures(self) -> dict[Span, Figures]:
        return {}

    def trading(self, span: Span, metric: str | None = None) -> Figures:
        """All the figures, or as few as `merit` needs for the metric."""
        if span in self._figures:
            return dict(self._figures[span])
        returns = self.returns(span)
        if metric and (figures := _MEASURES[metric](self, span, returns))[metric] is not None:
            return figures
        falls = drawdowns(returns.before_tax[returns.before_tax != 0])
        self._figures[span] = (
            self._growth(span, returns)
            | self._risk(span, returns)
            | {"max_drawdown": float(falls.min(initial=0))}
            | self._trades(span, returns)
        )
        return dict(self._figures[span])

    def _growth(self, span: Span, returns: Returns) -> Figures:
        growth = float((1 + returns.after_tax).prod())
        return {"total_return": growth - 1, "cagr": annual_rate(growth, self.dataset.years(span))}

    def _risk(self, span: Span, returns: Returns) -> Figures:
        data, riskless = self.dataset, self.riskless(span)
        if np.count_nonzero(riskless) and not excess_returns(returns.before_tax, riskless).any():
            return {"sharpe": 0.0, "sortino": 0.0}  # `merit` would take None for a riskless gain
        stamps = data.clock_stamps[span.of(data.clock)]
        found = risk_figures(returns.before_tax, data.periods, riskless, stamps)
        return {name: found[name] for name in ("sharpe", "sortino")}

    def _trades(self, span: Span, _: Returns) -> Figures:
        trades, years = self.trace.trades, self.dataset.years(span)
        inside = (span.start < trades["end"]) & (trades["end"] <= span.end)
        results, closed = trades["return"][inside], trades["return"][inside & trades["is_closed"]]
        rates = (acarr(results[rows], years) for _, rows in by_symbol(trades["symbol"][inside]))
        return {
            "acarr": sum(rates) / len(self.bars) if years > 1 / 12 else None,
            "trades": len(closed),
            "win_rate": int(np.count_nonzero(closed > 0)) / len(closed) if len(closed) else None,
        }

    def scores(self, span: Span) -> Figures:
        """Those of different kinds of forecast are weighted by their numbers of forecasts."""
        parts = self.forecasts.scores(span) if self.forecasts else []
        counts = [part["count"] for part in parts]
        return mean_figures(parts, counts) | {"count": sum(counts)} if parts else {}


_MEASURES: dict[str, Callable[[VariantRun, Span, Returns], Figures]] = {
    **dict.fromkeys(("total_return", "cagr"), VariantRun._growth),
    **dict.fromkeys(("sharpe", "sortino"), VariantRun._risk),
    "acarr": VariantRun._trades,
}
