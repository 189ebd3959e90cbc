"""Dividends and deposits arrive as cash. A position that is a share of equity invests them."""

from __future__ import annotations

from foretrade.strategies.planned import Asset
from foretrade.strategies.routing import Router


class Reinvestment:
    def __init__(self, router: Router, assets: list[Asset], min_order: float) -> None:
        self._router, self._assets, self._min_order = router, assets, min_order

    def credit(self, number: int, amount: float) -> None:
        if amount > 0:
            asset = self._assets[number]
            asset.dividends += amount
            asset.was_paid = True

    def share_deposit(self, growth: float) -> None:
        """Give each position as much of a deposit as keeps its share of the equity."""
        for asset in self._assets if growth > 1 else ():
            if notional := abs(self._router.notional(asset.number)):
                self.credit(asset.number, (notional + asset.dividends) * (growth - 1))
                asset.has_deposit = True

    def order(self, asset: Asset) -> bool:
        """Add what the position's cash pays for, if anything. The rest waits for the next."""
        price = self._router.last_close(asset.number) * self._router.multiplier(asset.number)
        asset.was_paid = False
        label, asset.has_deposit = "deposit" if asset.has_deposit else "dividend", False
        if not asset.position.size or price <= 0:
            return False
        order, quantity = self._router.reinvest(
            asset.number, asset.dividends / price, self._min_order, label
        )
        if order is not None:
            asset.order, asset.side = order, 1 if asset.position.size > 0 else -1
            asset.dividends -= quantity * price
        return order is not None
