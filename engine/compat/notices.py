"""Turn what happens to orders into the orders and trades that backtrader hands to a strategy."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

from foretrade.engine.compat.order import OrderView
from foretrade.engine.compat.trades import TradeBook
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.order import ACCEPTED, SUBMITTED, Order


class Notices:
    """Fills each listening strategy's `_orderspending` and `_tradespending`."""

    def __init__(self, broker: Broker, view: Callable[[Order], OrderView]) -> None:
        self._broker, self._view = broker, view
        self._hears_orders: set[int] = set()
        self._trades: dict[int, TradeBook] = {}
        """Like `_hears_orders`, by the `id` of the strategy."""
        self._refs = count(1)
        self.waiting: list[tuple[Order, int, int, bool]] = []
        """Each order with the status and the number of fills that it had, and if one was new."""

    def subscribe(self, strategy: Any, orders: bool, trades: bool) -> None:
        broker, owner = self._broker, id(strategy)
        if orders:
            self._hears_orders.add(owner)
            broker.orders.on_status = self._hear_status
        if trades and owner not in self._trades:
            self.post()
            self._trades[owner] = book = TradeBook(strategy, self._refs, strategy._trade_lists)
            for row, event in enumerate(broker.log.account.since(0)):
                book.replay(broker, row, event)
        if orders or trades:
            broker.orders.keep_history()
            broker.orders.on_fill, broker.actions.on_split = self._hear_fill, self._split

    def _hear_status(self, order: Order) -> None:
        if order.status == ACCEPTED:
            self.waiting.append((order, SUBMITTED, 0, False))
        self.waiting.append((order, order.status, len(order.fills or ()), False))
        self._broker.wake()

    def _hear_fill(self, order: Order) -> None:
        self.waiting.append((order, order.status, len(order.fills or ()), True))
        self._broker.wake()

    def post(self) -> None:
        waiting, self.waiting = self.waiting, []
        for order, status, fills, is_fill in waiting:
            view = self._view(order) if order.view is None else order.view
            owner = view.owner
            if id(owner) in self._hears_orders:
                owner._orderspending.append(view.snapshot(status, fills))
            if is_fill and order.fills and (book := self._trades.get(id(owner))):
                owner._tradespending += book.enter(view, order.fills[fills - 1])

    def take_positions(self, strategy: Any) -> None:
        """The positions were replaced with no fill, and the strategy's open trades must follow."""
        self.subscribe(strategy, orders=False, trades=True)
        self.post()
        self._trades[id(strategy)].take_positions(self._broker.ledger.positions)

    def _split(self, instrument: Instrument, ratio: float, rescale: Callable[..., float]) -> None:
        self.post()
        for book in self._trades.values():
            closed = book.split(instrument, instrument.tape.cursor.index, ratio, rescale)
            book.strategy._tradespending += closed
