"""The benchmark of a portfolio, and of any strategy with a universe."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from foretrade.feeds.bars import Bars
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.panel import Flags, Panel
from foretrade.strategies.portfolio.base import RebalancingStrategy
from foretrade.strategies.portfolio.calendar import Calendar
from foretrade.strategies.routing import Order

# Less than this share of equity is not worth an order.
_DUST = 2e-4


class UniverseIndex(RebalancingStrategy):
    """Holds every member of the universe, in equal weights at each `rebalance`, with no idle cash.

    With no `rebalance`, weights drift, and a new member gets 1/n from the others. What a leaver or
    a dividend brings is shared out, in orders of at least `min_order`. So is a deposit.
    """

    params: Any = (("rebalance", None), ("min_order", 0.0))

    def __init__(self) -> None:
        super().__init__()
        self.schedule = self.p.rebalance
        self._unfilled: Flags = np.zeros(len(self.assets), bool)
        self._left_over: float | None = None
        """What a rebalance left as prices moved before its fills. It waits for the next."""
        self._cash_seen: float | None = None
        """The cash on a bar that called for nothing."""

    def prepare(self, bars: list[Bars]) -> int | None:
        self.calendar = Calendar(panel := Panel(bars, self.context))
        self._members = panel.flags(panel.members)
        # Symbols come and go only where the members change, or a bar is missing or has just been.
        is_whole = self.calendar.is_whole
        is_same = (self._members[1:] == self._members[:-1]).all(axis=1)
        self._is_quiet = np.append(False, is_same & is_whole[1:] & is_whole[:-1])
        pairs = zip(panel.rows, panel.ready, strict=True)
        return min((rows[ready] for rows, ready in pairs if ready < len(rows)), default=None)

    def why_not_ready(self) -> str:
        return "No symbol is ever in the universe."

    def decide(self, row: int, stamp: int) -> None:
        calendar = self.calendar
        is_due = self.is_due(stamp)
        if not is_due and self._is_quiet[row] and self.router.uninvested() == self._cash_seen:
            return
        listed, was, self._cash_seen = calendar.listed(row), self.targets != 0, None
        self._unfilled = self._unfilled & listed & ~calendar.current(row)
        inside = self._members[row] & listed & (was | calendar.open(row))
        if self.schedule and not is_due and was.any():  # a new member waits for the next rebalance
            inside &= was
        if is_due:
            self.mark_rebalanced(stamp)
            self.targets, self._left_over = inside / max(inside.sum(), 1), None
            self._order(np.where(listed, self.targets, np.nan))
        elif (inside != was).any():
            values = self.held_weights()
            stays = inside & (values > 0)
            values = np.where(stays, values, values[stays].mean() if stays.any() else 1) * inside
            self.targets, self._left_over = values / (values.sum() or 1), None
            self._order(np.where(listed, self.targets, np.nan))
        elif not self._unfilled.any():
            self._invest_cash(row, inside)

    def _order(self, weights: Values) -> None:
        self._unfilled = ~np.isnan(weights)
        self.trade_to(weights)

    def _invest_cash(self, row: int, inside: Flags) -> None:
        """Idle cash goes in equal parts to the smallest holdings. A debt comes out of all alike."""
        cash = self.router.uninvested()
        if self._left_over is None:
            self._left_over = max(cash, 0) if self.schedule else 0
        idle = cash - min(max(cash, 0), self._left_over)
        equity = self.router.equity() if idle else 0
        parts = int(abs(idle) / max(_DUST * equity, self.p.min_order)) if equity > 0 else 0
        if not (parts and inside.any()):
            self._cash_seen = cash
            return
        held = self.held_weights()
        if idle < 0:
            self._order(np.where(self.calendar.listed(row), held / (held.sum() or 1), np.nan))
            return
        numbers = np.flatnonzero(inside & self.calendar.open(row))
        numbers = numbers[np.argsort(held[numbers], kind="stable")[:parts]]
        weights = np.full(len(held), np.nan)
        weights[numbers] = held[numbers] + idle / equity / max(len(numbers), 1)
        self._order(weights)

    def state(self) -> dict[str, Any]:
        unfilled = self.by_symbol(self._unfilled.astype(np.float64))
        return super().state() | {"unfilled": unfilled, "left_over": self._left_over}

    def restore(self, state: Mapping[str, Any], orders: Mapping[int, Order]) -> None:
        super().restore(state, orders)
        self._unfilled = self.in_order(state.get("unfilled", {})) != 0
        self._left_over = state.get("left_over")
