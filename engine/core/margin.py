"""What the account may still open, and whether it may keep what it has."""

from __future__ import annotations

from math import inf

from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.position import Position


class MarginModel:
    """Equity, less what resting orders reserve, must cover two sums of the positions' margins.

    The net limit lets the proceeds of shorts pay for longs, and the gross limit caps both sides
    together. With no shorts, no leverage and no contracts, the buying power is simply the cash.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.reserved = 0.0
        self._moment: object = None
        self._credits: dict[Position, tuple[float, float]] = {}
        self._net = self._gross = 0.0
        self._moved: dict[Position, None] = {}
        ledger.on_change = self._moved.setdefault

    def buying_power(self, instrument: Instrument, side: int, price: float) -> float:
        """The initial margin that is free for this side, once the opposite is closed at `price`."""
        ledger = self._ledger
        if (side > 0 and not ledger.on_margin) or not ledger.held:
            return ledger.cash - self.reserved
        net, gross = self._running_excess()
        position = ledger.positions[instrument.number]
        if position.quantity:
            now = _credit(position, price)
            if position.quantity * side < 0:
                now = (instrument.value(position.quantity, position.price, price),) * 2
            net += now[0] - self._credits[position][0]
            gross += now[1] - self._credits[position][1]
        unit = instrument.initial_margin(side, price)
        uses = zip((net, gross), instrument.margins(side, price), strict=True)
        return min(
            (free if use == unit else free * unit / use for free, use in uses if use > 0),
            default=net,
        )

    def free_funds(self, side: int) -> float:
        """What an order on this side can reserve, with every position left as it is."""
        if side > 0 and not self._ledger.on_margin:
            return self._ledger.cash - self.reserved
        return min(self.excess()) if side > 0 else self.excess()[1]

    def limits(self, has_shorts: bool) -> tuple[float, float]:
        """`excess`, for orders that are funded together. A cash account has no gross limit."""
        return self.excess() if has_shorts or self._ledger.on_margin else (self.free_funds(1), inf)

    def excess(self) -> tuple[float, float]:
        """The room under the net limit and under the gross limit."""
        ledger = self._ledger
        if not ledger.quotes:
            return self._running_excess()
        (longs, shorts), margins = ledger.exposures(), ledger.positions[0].instrument.margins
        (long_net, long_gross), (short_net, short_gross) = margins(longs, 1), margins(-shorts, 1)
        funds = ledger.cash - self.reserved + longs - shorts
        return funds - long_net - short_net, funds - long_gross - short_gross

    def _running_excess(self) -> tuple[float, float]:
        """It is kept up fill by fill, since a bar's orders each ask for it."""
        ledger, credits = self._ledger, self._credits
        if self._moment != ledger.moment:
            self._moment, self._net, self._gross = ledger.moment, 0.0, 0.0
            credits.clear()
            self._moved.clear()
            self._moved.update(ledger.held)
        for position in self._moved:
            before = credits.get(position, (0.0, 0.0))
            credits[position] = now = _credit(position, ledger.mark(position.instrument))
            self._net += now[0] - before[0]
            self._gross += now[1] - before[1]
        self._moved.clear()
        cash = ledger.cash - self.reserved
        return cash + self._net, cash + self._gross


def _credit(position: Position, price: float) -> tuple[float, float]:
    """What a position adds to the cash under each limit: its value less its margin."""
    instrument, quantity = position.instrument, position.quantity
    if instrument.is_isolated:  # its P&L stays with its margin
        return (-instrument.initial_margin(quantity, position.price),) * 2
    value = instrument.value(quantity, position.price, price)
    net, gross = instrument.margins(quantity, price)
    return value - net, value - gross
