"""Dividends and deposits arrive as cash. A position that is a share of equity invests them."""

from __future__ import annotations

from foretrade.strategies.planned import Lane
from foretrade.strategies.routing import Router


class Reinvestment:
    def __init__(self, router: Router, lanes: list[Lane], min_order: float) -> None:
        self._router, self._lanes, self._min_order = router, lanes, min_order

    def credit(self, number: int, amount: float) -> None:
        if amount > 0:
            lane = self._lanes[number]
            lane.dividends += amount
            lane.was_paid = True

    def share_deposit(self, growth: float) -> None:
        """Give each position as much of a deposit as keeps its share of the equity."""
        for lane in self._lanes if growth > 1 else ():
            if notional := abs(self._router.notional(lane.number)):
                self.credit(lane.number, (notional + lane.dividends) * (growth - 1))
                lane.has_deposit = True

    def order(self, lane: Lane) -> bool:
        """Add what the position's cash pays for, if anything. The rest waits for the next."""
        price = self._router.last_close(lane.number) * self._router.multiplier(lane.number)
        lane.was_paid = False
        label, lane.has_deposit = "deposit" if lane.has_deposit else "dividend", False
        if not lane.position.size or price <= 0:
            return False
        order, quantity = self._router.reinvest(
            lane.number, lane.dividends / price, self._min_order, label
        )
        if order is not None:
            lane.order, lane.side = order, 1 if lane.position.size > 0 else -1
            lane.dividends -= quantity * price
        return order is not None
