"""Run one strategy over bars, with the settings of strategies.yaml."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from sys import maxsize
from typing import Any

import backtrader as bt

from foretrade.engine.compat.cerebro import Cerebro
from foretrade.engine.compat.feeds.bars_feed import BareFeed, feed_for
from foretrade.engine.compat.run import Run
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.core.config import BrokerConfig, RiskConfig
from foretrade.engine.results.simulation import Deposits, Simulation
from foretrade.engine.results.statement import Statement
from foretrade.feeds.bars import Bars
from foretrade.feeds.progress import Progress


def cerebro_for(
    bars: list[Bars], broker: BrokerConfig, risk: RiskConfig | None = None, only_for: Any = None
) -> Cerebro:
    """`only_for` is the one strategy class that it is to run, on bars that will not grow."""
    cerebro = Cerebro()
    if only_for and only_for.__module__.startswith("foretrade.strategies"):
        # backtrader needs one feed as the strategy's clock.
        bars, cerebro.bare_feeds, cerebro.p.stdstats = bars[:1], [*map(BareFeed, bars[1:])], False
    cerebro.keeps_orders = False
    cerebro.broker.configure(broker, risk)
    for one in bars:
        cerebro.adddata(feed_for(one))
    return cerebro


@collector_slowed()
def simulate(
    bars: list[Bars],
    strategy: type[bt.Strategy],
    params: Mapping[str, Any],
    broker: BrokerConfig,
    risk: RiskConfig | None = None,
    start: int | None = None,
    progress: Progress | None = None,
    end: int = maxsize,
    deposits: Deposits = (),
) -> Simulation:
    """Bars that are known before `start` only warm the strategy up, and none after `end` shows."""
    cerebro = cerebro_for(bars, broker, risk, strategy)
    run = cerebro.open_run([(strategy, (), params)], start)
    for time, amount in deposits:
        run.broker.schedule.at(time, partial(run.broker.deposits.due.append, amount))
    cerebro.complete(run, progress, end)
    return simulation_of(run)


def simulation_of(run: Run, sell_out: bool = False) -> Simulation:
    """Of a completed run. With `sell_out`, what is held at the last close is sold there."""
    if sell_out:
        for position in list(run.broker.ledger.held):
            reason = "the strategy was replaced"
            run.broker.liquidator.settle(position.instrument, "replaced", reason, slips=True)
    first, instance = run.broker.first_step, run.strategies[0]
    began = run.timeline.known_at[-1 if first is None else first]
    return Simulation(instance, began, Statement(run.broker), instance.broker.own_costs())
