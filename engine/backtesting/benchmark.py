"""The passive account beside which a strategy is judged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import isnan
from typing import Any

import backtrader as bt
import pandas as pd

from foretrade.engine.backtesting.simulate import simulate
from foretrade.engine.config.entry import Entry
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.costs.fees import Commission
from foretrade.engine.results.simulation import BUY_AND_HOLD, Deposits, Simulation
from foretrade.feeds.bars import DAY, Bars
from foretrade.feeds.errors import DataError
from foretrade.strategies.context import Context
from foretrade.strategies.hold import BuyAndHold, Cash
from foretrade.strategies.portfolio.index import UniverseIndex

_LONGEST_HOLIDAY = pd.Timedelta(days=10)


@dataclass(frozen=True, eq=False)
class Benchmark:
    name: str
    """As it stands in a sentence: "it beat buy-and-hold"."""
    bars: list[Bars]
    broker: BrokerConfig
    strategy: type[bt.Strategy]
    params: Mapping[str, Any] = field(default_factory=dict)
    has_own_data: bool = False
    note: str | None = None

    def check_covers(self, start: int, end: int) -> None:
        """Refuse data that would leave the benchmark in cash for a part of the run."""
        if not self.has_own_data:
            return
        first = min(self.bars, key=lambda one: one.known_at[0])
        last = max(self.bars, key=lambda one: one.known_at[-1])
        slack = min(max(_LONGEST_HOLIDAY, first.timeframe).value, (end - start) // 4)
        if first.known_at[0] > start + slack or last.known_at[-1] < end - slack:
            raise DataError(
                f"the benchmark {self.name} has bars from {first.frame.index[0]:%Y-%m-%d} to "
                f"{last.frame.index[-1]:%Y-%m-%d}, which do not cover the run. Give `benchmark` "
                "more data, or `data` a `start` and an `end` within those dates"
            )

    def paying(self, own_costs: Mapping[str, float]) -> Benchmark:
        """With the costs that a class has set in its code, in place of the entry's."""
        changes: dict[str, Any] = dict(own_costs)
        if "commission" in changes:
            commission = Commission.model_construct(rate=changes["commission"])
            changes |= {"commission": commission, "market": None, "tax": None, "charges": {}}
        return replace(self, broker=self.broker.model_copy(update=changes))

    def run(self, start: int, end: int, cash: float, deposits: Deposits = ()) -> Simulation:
        """From the strategy's first decision to its last bar, with its cash and no risk limits."""
        broker = self.broker.model_copy(update={"cash": cash, "deposits": []})
        return simulate(
            self.bars, self.strategy, self.params, broker, start=start, end=end, deposits=deposits
        )


def benchmark_for(
    entry: Entry,
    bars: list[Bars],
    own_data: list[Bars] | None = None,
    context: Context | None = None,
) -> Benchmark:
    """The entry's benchmark. `own_data` are the bars of its `benchmark` block, if it has one.

    `context` has its universe.
    """
    broker = entry.broker.model_copy(update={"lot": 0, "min_value": 0, "leverage": 1})
    broker, bars = broker.model_copy(update={"margin": "cross"}), list(map(_as_held, bars))
    params = {"min_order": min_order(broker)}
    if own_data:
        name = own_data[0].symbol if len(own_data) == 1 else "the benchmark"
        held = [_on_clock_of(bars[0], _as_held(one)) for one in own_data]
        return Benchmark(name, held, broker, BuyAndHold, params, has_own_data=True)
    portfolio = entry.portfolio
    if entry.benchmark == "cash" or (portfolio and portfolio.is_neutral and not entry.benchmark):
        return Benchmark("cash", bars, broker, Cash)
    if portfolio or entry.universe:
        schedule = "1M" if entry.benchmark else portfolio.rebalance if portfolio else None
        own = {**params, "rebalance": schedule, "context": context}
        name = "equal weight" if schedule else BUY_AND_HOLD
        return Benchmark(name, bars, broker, UniverseIndex, own)
    if entry.benchmark == "equal_weight":
        return Benchmark("equal weight", bars, broker, BuyAndHold, params | {"monthly": True})
    return Benchmark(BUY_AND_HOLD, bars, broker, BuyAndHold, params)


def benchmark_key(entry: Entry) -> str:
    """All that `benchmark_for` reads of an entry. A study's variants that agree share one run."""
    portfolio = entry.portfolio and (entry.portfolio.is_neutral, entry.portfolio.rebalance)
    return repr((entry.benchmark, entry.broker, entry.instruments, entry.universe, portfolio))


def _as_held(bars: Bars) -> Bars:
    """In fractions. A missing funding rate, which the strategy may have sat out, is the mean."""
    if (terms := bars.terms) is None:
        return bars
    costs = {key: value for key, value in terms.costs.items() if key not in ("lot", "min_value")}
    if (funding := terms.funding) and isnan(funding.default_rate):
        funding = replace(funding, default_rate=funding.rates.sum() / max(len(funding.rates), 1))
    return bars.with_terms(replace(terms, costs=costs, funding=funding))


def _on_clock_of(traded: Bars, held: Bars) -> Bars:
    """Daily returns are compared date by date, whatever the hour at which each market closes."""
    return (
        replace(held, hours=traded.hours) if min(traded.timeframe, held.timeframe) >= DAY else held
    )


def min_order(broker: BrokerConfig) -> float:
    """The order of which a fixed or minimum fee takes a twentieth."""
    charges = [one for one in broker.all_charges().values() if one.enabled and not one.above]
    return 20 * sum(one.minimum or one.per_order or 0 for one in charges)
