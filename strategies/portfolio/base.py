"""What a portfolio and its benchmark share: the schedule, and the placing of orders."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.bars import Bars
from foretrade.strategies.context import Context
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.history import history_of
from foretrade.strategies.planned import PlannedStrategy
from foretrade.strategies.portfolio.calendar import Calendar
from foretrade.strategies.routing import Order


class RebalancingStrategy(PlannedStrategy):
    """Trades to target weights. A subclass says in `prepare` and `decide` what they are.

    The loop's steps are the rows of the calendar.
    """

    params: Any = (("context", None),)
    calendar: Calendar

    def __init__(self) -> None:
        super().__init__()
        self.context: Context = self.p.context or Context()
        self.schedule: int | str | None = None
        self.targets = np.zeros(len(self.assets))
        """The weights that it last traded to."""
        self._started: int | None = None
        self._rebalanced: int | None = None
        """The stamps of the first bar that it decided on, and of the last scheduled rebalance."""
        self._next_due: int | None = None

    def prepare(self, bars: list[Bars]) -> int | None:
        """Set `calendar`, work out all that the bars allow, and give the first row to decide on."""
        raise NotImplementedError

    def decide(self, row: int, stamp: int) -> None:
        raise NotImplementedError

    def plan(self) -> list[NDArray[np.intp]]:
        bars = [history_of(asset.data) for asset in self.assets]
        first, self._next_due = self.prepare(bars), None
        if first is not None:
            self.first_ready = int(self.calendar.panel.times[first])
            self.account_steps = first + np.flatnonzero(self.calendar.decides[first:])
        return [np.empty(0, np.intp)] * len(self.assets)

    def act_on_account(self, step: int) -> None:
        calendar = self.calendar
        if calendar.decides[step]:
            self.decide(step, int(calendar.stamps[calendar.bars[step]]))

    def is_due(self, stamp: int) -> bool:
        """Whether the bar's period has had no rebalance. A late symbol repeats the bar's own."""
        if self._started is None:
            self._started = stamp
        if self._rebalanced is None or self._rebalanced == stamp:
            return True
        if self.schedule is None:
            return False
        if self._next_due is None:
            self._next_due = self.calendar.next_period(
                self.schedule, self._started, self._rebalanced
            )
        return stamp >= self._next_due

    def mark_rebalanced(self, stamp: int) -> None:
        self._rebalanced, self._next_due = stamp, None

    def held_weights(self) -> Values:
        """Each position's notional as a fraction of equity."""
        equity = self.router.equity()
        return self.router.notionals() / (equity if equity > 0 else np.inf)

    def trade_to(self, weights: Values, label: str = "rebalance") -> None:
        """A symbol whose weight is NaN is left alone."""
        numbers = (weights == weights).nonzero()[0]
        self.router.rebalance(numbers, weights[numbers], label)

    def note_close(self, number: int) -> None:
        """So no deposit buys it back, and it keeps no place as a halted holding does."""
        self.targets = np.where(np.arange(len(self.targets)) == number, 0.0, self.targets)

    def state(self) -> dict[str, Any]:
        return {
            "started": self._started,
            "rebalanced": self._rebalanced,
            "targets": self.by_symbol(self.targets),
        }

    def restore(self, state: Mapping[str, Any], orders: Mapping[int, Order]) -> None:
        self._started, self.targets = state.get("started"), self.in_order(state.get("targets", {}))
        self._rebalanced, self._next_due = state.get("rebalanced"), None

    def by_symbol(self, weights: Values) -> dict[str, float]:
        return {self.assets[n].symbol: float(weights[n]) for n in np.flatnonzero(weights)}

    def in_order(self, weights: Mapping[str, float]) -> Values:
        return np.array([weights.get(asset.symbol, 0.0) for asset in self.assets])
