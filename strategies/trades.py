"""The trades that rules would make, and their average compound annual return (ACARR)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foretrade.feeds.bars import DAY, Bars
from foretrade.strategies.blocks import Rules
from foretrade.strategies.context import Context, SymbolTrades
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.expressions import Scope
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.rules import RuleStrategy
from foretrade.strategies.signal import Signals, SignalStrategy, reads_position
from foretrade.strategies.sizing import Management, Size

YEAR = 365.25 * DAY.value
DRY_RUN_CASH = 10_000
"""A dry run has this many times the account's cash, so that no trade depends on earlier ones."""


def rule_trades(
    bars: Bars, signals: Signals, fill: str = "close", buy_cost: float = 0, sell_cost: float = 0
) -> SymbolTrades:
    """The trades of the signals alone. Each order fills on the bar after its signal."""
    events = np.flatnonzero(signals.enter | signals.exit)
    events = events[events >= signals.ready]
    turns = events[np.diff(~signals.exit[events], prepend=False)]
    signalled, count = turns[::2], len(bars)
    sold = np.append(turns[1::2] + 1, count)[: len(signalled)]
    prices, last = bars.continuous_columns[fill], bars.continuous_columns["close"][-1:]
    paid = np.append(prices, np.nan)[signalled + 1] * (1 + buy_cost)
    received = np.append(prices, last)[sold] * (1 - sell_cost)
    return SymbolTrades(signalled, sold, (received - paid) / paid)


def is_simulated(rules: Rules | None, management: Management | None) -> bool:
    """Whether it takes a broker to tell what trades the rules make."""
    return reads_position(rules) or bool(management and management.shapes_trades)


def proposed_trades(
    scope: Scope,
    signals: Signals,
    rules: Rules,
    fill: str,
    management: Management | None,
    context: Context,
) -> SymbolTrades:
    """Every trade that the rules would make in one symbol, with no model to veto any."""
    bars, cost = scope.source, context.round_trip_cost / 2
    assert isinstance(bars, Bars)
    if not (len(bars) and is_simulated(rules, management)):
        return rule_trades(bars, signals, fill, cost, cost)
    if context.dry_run is None:
        message = "With `exits`, the target `trade` needs the broker's settings for its labels. "
        raise StrategyError(f"{message}Run it through `backtest`.", ("target",))
    management = management or Management()
    size = management.size
    if not (size and isinstance(size.units, float)):  # a computed size may read the forecast
        holdings = management.max_positions or (len(scope.peers.scopes) if scope.peers else 1)
        percent = size.percent if size and isinstance(size.percent, float) else 100 / holdings
        size = Size.model_validate({"percent": percent / DRY_RUN_CASH})
    params = vars(replace(management, size=size, max_positions=None, score=None))
    params |= {"signals": signals, "scope": scope, "rules": rules, "fill": fill, "context": context}
    return context.dry_run(bars, _Proposals, params)


class _Proposals(SignalStrategy):
    params: Any = (("signals", None), ("scope", None), ("rules", None))

    def __init__(self) -> None:
        super().__init__(self.p.rules)

    def compute(self, bars: list[Bars]) -> list[Signals]:
        self.scopes = [self.p.scope]
        return [self.p.signals]


def acarr(returns: Values, years: float) -> float:
    """The geometric mean of the yearly compounded returns of one symbol's trades."""
    return max(float(np.nanprod(1 + returns)), 0.0) ** (1 / years) - 1


def years_of(bars: Iterable[Bars]) -> float:
    """The years from the first bar of any symbol to the last."""
    times = [int(time) for one in bars if len(one) for time in one.known_at[[0, -1]]]
    return (max(times, default=0) - min(times, default=0)) / YEAR


def trade_figures(returns: Sequence[Values], years: float) -> dict[str, Any]:
    """Figures from each symbol's trade returns. `acarr` is the mean over the symbols."""
    every = np.concatenate([[], *returns])
    every = every[~np.isnan(every)]
    # Compounding a few days up to a year says nothing, and can overflow.
    rates = [acarr(one, years) for one in returns] if years > 1 / 12 else []
    return {
        "trades": len(every),
        "winners": float((every > 0).mean()) if len(every) else None,
        "acarr": float(np.mean(rates)) if rates else None,
    }


class FilterRuleStrategy(RuleStrategy):
    """Rules that also report the filter rule's own measure, ACARR."""

    _latest: Sequence[tuple[Bars, Signals]] = ()

    def compute(self, bars: list[Bars]) -> list[Signals]:
        signals = super().compute(bars)
        self._latest = [(one, s) for one, s in zip(bars, signals, strict=True) if len(one)]
        return signals

    def explain(self) -> dict[str, Any]:
        cost = self.context.round_trip_cost / 2
        returns = [rule_trades(*pair, self.p.fill, cost, cost).returns for pair in self._latest]
        return {"rule": trade_figures(returns, years_of(bars for bars, _ in self._latest))}
