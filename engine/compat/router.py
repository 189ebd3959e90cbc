"""Our strategies' orders, passed to the core with no `bt.Order` between."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.amounts import add, round_down
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.order import (
    ALL_IN,
    CLOSE,
    LIMIT,
    MARKET,
    STOP,
    TARGET_VALUE,
    TRAIL,
    Order,
    OrderRequest,
)
from foretrade.engine.core.position import Position
from foretrade.engine.core.round_trips import book_round_trips
from foretrade.engine.core.sizing import below_minimum
from foretrade.strategies.routing import EntryPrice, ExitOrder, Router

_TYPES = {"stop": STOP, "limit": LIMIT, "trailing": TRAIL}
# A dividend waits until the smallest order would survive this rise, so that none is refused.
_HEADROOM = 1.1


class CoreRouter(Router):
    """An entry's exits stand until its position is gone, and move with the price of its fill."""

    def __init__(
        self,
        core: Broker,
        owner: int,
        at_close: bool,
        whole_units: bool,
        deposit_listeners: list[Callable[[float], None]],
    ) -> None:
        self._deposit_listeners = deposit_listeners
        self._core, self._sizer, self._instruments = core, core.sizer, core.instruments
        self._owner, self._whole_units, self.fills_at_close = owner, whole_units, at_close
        usual = OrderRequest(CLOSE if at_close else MARKET, owner=owner)
        self._request = cache(
            lambda label, transmit, cheats: replace(
                usual, label=label, transmit=transmit, cheats=cheats and not at_close
            )
        )

    @property
    def fills_at_once(self) -> bool:
        return self._sizer.fills_from_book

    def feeds(self) -> list[Any]:
        return [tape.data for tape in cast(Any, self._core.timeline.tapes)]

    def last_close(self, number: int) -> float:
        tape = self._instruments[number].tape
        return tape.close[tape.cursor.index]

    def position(self, number: int) -> Position:
        return self._core.ledger.owned[self._owner][number]

    def equity(self) -> float:
        return self._core.ledger.equity()

    def multiplier(self, number: int) -> float:
        return self._instruments[number].multiplier

    def uninvested(self) -> float:
        ledger = self._core.ledger
        contracts = (one for one in ledger.on_margin if one.instrument.is_contract)
        return ledger.cash + sum(ledger.value(one) - ledger.notional(one) for one in contracts)

    def notional(self, number: int) -> float:
        position = self.position(number)
        return self._core.ledger.notional(position) if position.size else 0.0

    def notionals(self) -> NDArray[np.float64]:
        return self._core.ledger.notionals(self._owner)

    def bar_counts(self) -> NDArray[np.intp]:
        return np.array([one.tape.cursor.index for one in self._instruments]) + 1

    def waiting(self, label: str) -> list[int]:
        orders = (one for one in self._core.open_orders() if one.label == label)
        return [one.instrument.number for one in orders if one.owner == self._owner]

    def require(self, feature: str) -> None:
        pass

    def follow_dividends(self, credit: Callable[[int, float], None] | None) -> None:
        self._core.actions.on_dividend.append(partial(self._go_ex_dividend, credit))

    def _go_ex_dividend(
        self,
        credit: Callable[[int, float], None] | None,
        instrument: Instrument,
        dividend: float,
        close: float,
    ) -> None:
        orders, number = self._core.orders, instrument.number
        book = orders.books[number]
        for order in book.orders if dividend < close else ():
            if order.owner == self._owner and order.active and order.type >= LIMIT:
                book.review(order)
                order.scale_prices(1 - dividend / close)
                orders.record(order)
        if credit and (size := self.position(number).size):
            credit(number, size * dividend)
            if orders.on_change:
                orders.on_change(number)

    def follow_deposits(self, listener: Callable[[float], None]) -> None:
        self._deposit_listeners.append(listener)

    def reinvest(
        self, number: int, quantity: float, least: float, label: str
    ) -> tuple[Order | None, float]:
        side = 1 if self.position(number).size > 0 else -1
        lot, instrument = self._lot(number), self._instruments[number]
        unit = self.notional(number) / self.position(number).size
        smallest = max(lot, instrument.min_quantity) * unit + instrument.min_notional + least
        quantity = round_down(quantity, lot)
        if quantity * unit < least or self._core.margin.free_funds(side) <= smallest * _HEADROOM:
            return None, 0.0
        return self.scale(number, side * quantity, label), quantity

    def has_filled(self, order: Any) -> bool:
        return order is not None and bool(order.filled)

    def book_round_trips(
        self, turns: Sequence[Any], units: float, share: float, label: str, last: int
    ) -> int | None:
        if self._whole_units:
            return None
        request = self._request(label, True, self._core.cheats_on_close)
        return book_round_trips(self._core, turns, units, share, request, last)

    def cancel(self, order: Any) -> None:
        self._core.orders.cancel(order)

    def expire(self, order: Any, reason: str) -> None:
        self._core.orders.revoke(order, reason)

    def close(self, number: int, label: str, at_close: bool = False) -> Order | None:
        if not at_close:
            return self.to_size(number, 0.0, label)
        return self._sizer.close(self._instruments[number], OrderRequest(CLOSE, label, self._owner))

    def scale(self, number: int, change: float, label: str) -> Order | None:
        instrument, lot = self._instruments[number], self._lot(number)
        reduces, quantity = change * self.position(number).size < 0, round_down(abs(change), lot)
        price = self._core.ledger.mark(instrument)
        if not quantity or (not reduces and below_minimum(instrument, quantity, price)):
            return None
        request, side = (
            self._request(label, True, self._core.cheats_on_close),
            1 if change > 0 else -1,
        )
        order = self._sizer.place(instrument, side, quantity, request, reduces, TARGET_VALUE, None)
        order.scales, order.lot = True, lot
        return order

    def _lot(self, number: int) -> float:
        is_whole = self._whole_units and self.position(number).size.is_integer()
        return self._instruments[number].lot or float(is_whole)

    def enter_at(
        self,
        number: int,
        price: EntryPrice,
        size: float,
        share: float,
        label: str,
        exits: Sequence[ExitOrder] = (),
    ) -> Order | None:
        instrument = self._instruments[number]
        request = OrderRequest(
            _TYPES[price.type], label, self._owner, price.level, transmit=not exits
        )
        if size:
            entry = self._sizer.to_size(instrument, size, request)
        else:
            value = share * max(self.equity(), 0.0)
            entry = self._sizer.to_value(
                instrument, value, request, TARGET_VALUE, self._whole_units
            )
        return self._bracket(entry, exits) if exits and entry else entry

    def to_size(
        self, number: int, size: float, label: str, exits: Sequence[ExitOrder] = ()
    ) -> Order | None:
        request = self._request(label, not exits, self._core.cheats_on_close)
        entry = self._sizer.to_size(self._instruments[number], size, request)
        return self._bracket(entry, exits) if exits and entry else entry

    def to_percent(
        self, number: int, share: float, label: str, exits: Sequence[ExitOrder] = ()
    ) -> Order | None:
        request = self._request(label, not exits, self._core.cheats_on_close)
        value, sizing = share * max(self.equity(), 0.0), ALL_IN if share == 1 else TARGET_VALUE
        entry = self._sizer.to_value(
            self._instruments[number], value, request, sizing, self._whole_units
        )
        return self._bracket(entry, exits) if exits and entry else entry

    def to_percents(self, numbers: NDArray[Any], shares: NDArray[Any], label: str) -> None:
        request = self._request(label, True, self._core.cheats_on_close)
        is_plain = not (self._whole_units or 1 in shares)
        if not (is_plain and self._core.place_basket(numbers, shares, request)):
            super().to_percents(numbers, shares, label)

    def rebalance(self, numbers: NDArray[Any], weights: NDArray[Any], label: str) -> None:
        if waiting := self._core.open_orders():
            replaced = set(numbers.tolist())
            for order in waiting:
                is_own = order.owner == self._owner and not order.forced
                if is_own and order.instrument.number in replaced:
                    self.cancel(order)
        request = self._request(label, True, self._core.cheats_on_close)
        self._core.rebalance(numbers, weights, request, whole=self._whole_units)
        # A late bar's step is stamped some nanoseconds after its close. Sales must not miss the
        # open for that, or the late symbol's purchase would find no cash.
        if delay := (now := self._core.timeline.now) % 1000:
            for order in self._core.open_orders():
                if order.not_before == now:
                    order.not_before -= delay

    def _bracket(self, entry: Order, exits: Sequence[ExitOrder]) -> Order:
        if entry.alive():
            size = abs(add(entry.side * entry.quantity, entry.position.size)) or entry.quantity
            for one in exits:
                request = OrderRequest(_TYPES[one.type], one.label, self._owner)
                request.parent, request.anchored, request.transmit = entry, True, one is exits[-1]
                if one.type == "trailing":
                    request.trail_share = one.level
                else:
                    request.price = one.level
                self._sizer.by_size(entry.instrument, -entry.side, size, request)
        return entry
