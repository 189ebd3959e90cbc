"""The trades that a rule would make, as the broker fills them. They label the target `trade`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foretrade.engine.backtesting.simulate import cerebro_for
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.core.events import PLACED
from foretrade.engine.results.trades import Trades
from foretrade.feeds.bars import Bars
from foretrade.strategies.context import SymbolTrades
from foretrade.strategies.trades import DRY_RUN_CASH


def dry_run(
    config: BrokerConfig, bars: Bars, strategy: type, params: Mapping[str, Any]
) -> SymbolTrades:
    """A row for each order to enter, filled or not. Only a closed trade has a return."""
    only_costs: dict[str, Any] = {"interest": 0, "deposits": [], "capital_gains": None}
    config = config.model_copy(update=only_costs | {"cash": config.cash * DRY_RUN_CASH})
    cerebro = cerebro_for([bars], config)
    run = cerebro.open_run([(strategy, (), params)], int(bars.known_at[0]))
    cerebro.complete(run)
    log = run.broker.log
    orders = log.orders.rows()
    is_entry = (orders["label"] == log.texts["rule"]) & (orders["side"] > 0)
    entries = orders[is_entry & (orders["action"] == PLACED)]
    made = Trades(run.broker, log.account.columns())
    rows = entries["order"].searchsorted(made.first("order")[made.closed])
    sold, returns = np.full(len(entries), len(bars)), np.full(len(entries), np.nan)
    sold[rows], returns[rows] = made.last("bar"), (made.profit / made.cost_basis)[made.closed]
    return SymbolTrades(bars.known_at.searchsorted(entries["time"]), sold, returns)
