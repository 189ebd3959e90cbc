"""From what a strategy asks for to an order: its quantity, its prices and the pre-trade checks."""

from __future__ import annotations

from collections.abc import Callable
from math import copysign
from sys import maxsize

from foretrade.engine.core.amounts import FINEST_LOT, add, plain, round_down, snap, tidy, to_tick
from foretrade.engine.core.events import FORCED, PLACED, EventLog
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.order import (
    ALL_IN,
    CLOSE,
    COMPLETED,
    FIXED,
    LIMIT,
    MARKET,
    REBALANCE,
    REJECTED,
    STOP,
    STOP_LIMIT,
    TARGET_SIZE,
    TARGET_VALUE,
    TRAIL,
    Order,
    OrderRequest,
)
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.timeline import Timeline

WARMING_UP = "placed during the warm-up"


class OrderSizer:
    """Targets and `close` count the orders that are on their way. Funds are checked at the fill."""

    def __init__(
        self, ledger: Ledger, orders: OrderManager, timeline: Timeline, log: EventLog
    ) -> None:
        self._books, self._lot_rounding = orders.books, log.lot_rounding
        self._ledger, self._orders, self._timeline = ledger, orders, timeline
        self.bar_has_opened = False
        """The step's bars are showing, but orders that are made now must not fill on them."""
        self.fills_from_book = False
        """Market orders meet no bar: a paper account fills them from an order book."""
        self.closed_because: str | None = None
        """Why every order is rejected for now."""
        self.halted_because: str | None = None
        """Why orders that open a position are rejected for now."""
        self.delisted: set[Instrument] = set()
        self.before_order: Callable[[], object] | None = None

    def by_size(
        self, instrument: Instrument, side: int, size: float, request: OrderRequest
    ) -> Order:
        if self.before_order:
            self.before_order()
        return self.place(instrument, side, snap(size), request, False, FIXED, None)

    def close(
        self, instrument: Instrument, request: OrderRequest, most: float | None = None
    ) -> Order | None:
        projected = self.projected(instrument, request)
        if not projected or most == 0:
            return None
        quantity = abs(projected) if most is None else min(snap(most), abs(projected))
        if self._books[instrument.number].orders:
            self._supersede_targets(instrument, request)
        return self.place(
            instrument, -1 if projected > 0 else 1, quantity, request, True, FIXED, None
        )

    def to_size(self, instrument: Instrument, target: float, request: OrderRequest) -> Order | None:
        if not target:
            return self.close(instrument, request)
        projected = self.projected(instrument, request)
        change = add(target, -projected)
        if projected and not change:
            return None
        return self._move(
            instrument, projected, change or copysign(0, target), request, TARGET_SIZE
        )

    def to_value(
        self,
        instrument: Instrument,
        value: float,
        request: OrderRequest,
        sizing: int = TARGET_VALUE,
        whole: bool = False,
        units_for: Callable[[float, float], float] | None = None,
    ) -> Order | None:
        """Sized at the last close or the order's price, and cut at the fill to the buying power.

        `whole` keeps to whole units where it can, though the lot allows fractions. `units_for` is
        the caller's own count of the units that, at a price, a value buys.
        """
        if not value:
            return self.close(instrument, request)
        price, projected = (
            request.price or self._last_price(instrument),
            self.projected(instrument, request),
        )
        margin, lot = instrument.counts_at_margin, instrument.lot
        worth = instrument.initial_margin(1, price) if margin else price * instrument.multiplier
        wanted = tidy(value / worth) if worth > 0 else 0.0
        if units_for and price > 0:
            missing = value - projected * worth
            wanted = add(projected, tidy(copysign(units_for(price, abs(missing)), missing)))
        elif whole and abs(wanted) >= 1 and projected.is_integer():
            lot = 1.0
        kept = 0.0 if wanted * projected < 0 else projected  # a reversal closes an odd lot too
        opening = add(wanted, -kept) if kept else wanted
        change = copysign(round_down(abs(opening), lot), opening)
        if kept != projected:
            change = add(change, -projected)
        if sizing == ALL_IN and (margin or request.type > CLOSE or change <= 0 < projected):
            sizing = TARGET_VALUE
        is_rejected = not (projected or change) and sizing != REBALANCE  # and may be tried again
        is_counted_at_fill = sizing == ALL_IN and change > 0
        if lot and not (is_rejected or is_counted_at_fill):
            self._lot_rounding.add(
                abs(value), max(abs(wanted) - abs(projected + change), 0) * worth
            )
        if projected and not change:
            return None
        if sizing == REBALANCE and abs(change) > -copysign(1, change) * projected:
            if below_minimum(instrument, abs(change), price):
                return None
        elif sizing == REBALANCE and not change:
            return None
        order = self._move(
            instrument, projected, copysign(change, change or value), request, sizing
        )
        if lot != instrument.lot:
            order.lot = lot
        return order

    def _move(
        self,
        instrument: Instrument,
        projected: float,
        change: float,
        request: OrderRequest,
        sizing: int,
    ) -> Order:
        side, quantity = 1 if copysign(1, change) > 0 else -1, abs(change)
        reduces = quantity <= -side * projected != 0
        if sizing == ALL_IN and reduces:
            sizing = TARGET_VALUE
        if self._books[instrument.number].orders:
            self._supersede_targets(instrument, request)
        sized_from = projected if request.type <= CLOSE and sizing != ALL_IN else None
        return self.place(instrument, side, quantity, request, reduces, sizing, sized_from)

    def projected(self, instrument: Instrument, request: OrderRequest) -> float:
        """The owner's position once the orders that are on their way have filled."""
        if self.before_order:
            self.before_order()
        number, orders = instrument.number, self._orders
        size = self._ledger.owned[request.owner][number].size
        if orders.books[number].orders:
            return add(size, orders.pending_quantity(request.type, request.owner, number, None))
        return size

    def _supersede_targets(self, instrument: Instrument, request: OrderRequest) -> None:
        """A new target counts on the earlier ones filling whole, in whatever sequence."""
        for order in self._books[instrument.number].orders:
            if order.owner == request.owner:
                order.sized_from = None

    def _last_price(self, instrument: Instrument) -> float:
        return self._ledger.mark(instrument) if instrument.tape.cursor.index >= 0 else 0.0

    def force_exit(
        self, instrument: Instrument, owner: int, quantity: float, label: str, reason: str
    ) -> Order:
        """The broker's own market order out of a signed `quantity` of a position."""
        request, side = OrderRequest(label=label, owner=owner), -1 if quantity > 0 else 1
        position, step = self._ledger.owned[owner][instrument.number], self._timeline.clock.index
        order = Order(
            self._orders.last_ref + 1,
            position,
            side,
            abs(quantity),
            request,
            step,
            True,
            FIXED,
            None,
        )
        self._orders.register(order)
        order.forced, order.reason = True, reason
        self.wait_for_whole_bar(order)
        self._orders.accept(order)
        self._orders.record(order, action=FORCED)
        return order

    def place(
        self,
        instrument: Instrument,
        side: int,
        quantity: float,
        request: OrderRequest,
        reduce_only: bool,
        sizing: int,
        sized_from: float | None,
    ) -> Order:
        orders, step = self._orders, self._timeline.clock.index
        ref, position = orders.last_ref + 1, self._ledger.owned[request.owner][instrument.number]
        order = Order(ref, position, side, quantity, request, step, reduce_only, sizing, sized_from)
        orders.register(order)
        if request.type >= LIMIT and order.bar >= 0:
            _set_prices(order, request, self._last_price(instrument))
        if request.valid_until is not None or request.valid_for is not None:
            _set_validity(order, request)
        if request.parent or request.oco:
            _link(order, request)
        if reason := self.closed_because or self._rejection(order):
            orders.record(order, step, PLACED)
            orders.end(order, REJECTED, reason)
            if request.transmit and request.parent:
                orders.transmit_bracket(request.parent, order)
            return order
        if request.cheats:
            order.cheats = True
        if self.fills_from_book or self.bar_has_opened or not self._timeline.in_step:
            self.wait_for_whole_bar(order)
        if not request.transmit:
            orders.held_back[order] = None
        elif request.parent:
            orders.transmit_bracket(request.parent, order)
        else:
            orders.accept(order)
        orders.record(order, step, PLACED)
        return order

    def wait_for_whole_bar(self, order: Order) -> None:
        timeline, tape = self._timeline, order.instrument.tape
        if self.fills_from_book and order.type == MARKET:
            order.not_before = maxsize
        elif self.bar_has_opened or not (
            timeline.in_step or (timeline.is_fresh(tape) and not tape.arrives_late)
        ):
            order.not_before = timeline.known_at[order.step]

    def _rejection(self, order: Order) -> str | None:
        """Round the order to whole lots, and say why it cannot be taken, if so."""
        instrument, asked = order.instrument, order.quantity
        if order.bar < 0:
            return "the symbol has no price yet"
        if instrument in self.delisted:
            return "the symbol's data has ended"
        if order.parent and order.parent.status > COMPLETED and not order.parent.filled:
            return "its entry did not fill"
        closable = -order.side * order.position.quantity
        if reduces := order.reduce_only or asked <= closable:
            if not order.reduce_only and (self.halted_because or self._is_liquidating(instrument)):
                order.reduce_only = (
                    True  # behind the broker's own exit it would open the other side
                )
        elif self.halted_because:
            return self.halted_because
        lot = instrument.closing_lot if reduces else instrument.lot
        if lot and not (lot == 1 and asked.is_integer() and closable.is_integer()):
            odd = closable if not reduces and closable > 0 else 0.0
            if whole := add(odd, round_down(add(asked, -odd), lot)):
                if whole != asked:
                    order.quantity = whole
                    order.reason = f"cut from {plain(asked)} to whole lots of {lot:.10g}"
            else:
                asked = 0.0
        if not asked:
            if not lot:
                return f"less than the smallest quantity, {FINEST_LOT:.8f}"
            return f"less than one lot of {lot:.10g}; add cash, or set a smaller `lot`"
        if (instrument.min_quantity or instrument.min_notional) and not reduces:
            price = order.limit or order.stop or instrument.tape.close[order.bar]
            return below_minimum(instrument, order.quantity, price)
        return None

    def _is_liquidating(self, instrument: Instrument) -> bool:
        return any(order.forced for order in self._books[instrument.number].pending)


def below_minimum(instrument: Instrument, quantity: float, price: float) -> str | None:
    """Which of the exchange's minimums an order that opens a position misses, if any."""
    if quantity < instrument.min_quantity:
        return f"below the smallest quantity, {instrument.min_quantity:.10g}"
    if instrument.min_notional and (
        tidy(quantity * price * instrument.contract_size) < instrument.min_notional
    ):
        return f"below the smallest order value, {instrument.min_notional:.10g}"
    return None


def _set_prices(order: Order, request: OrderRequest, last_price: float) -> None:
    buying = order.side > 0
    tick = 0.0 if request.anchored else order.instrument.tick  # rounded once it has been moved
    price = request.price or request.limit or last_price
    if order.type == LIMIT:
        order.limit = to_tick(price, tick, up=not buying)
    elif order.type not in (STOP, TRAIL):
        order.limit = to_tick(request.limit or price, tick, up=not buying)
    if order.type in (STOP, STOP_LIMIT):
        order.stop = to_tick(price, tick, up=buying)
    elif order.type >= TRAIL:
        order.trail_amount, order.trail_share = request.trail_amount, request.trail_share
        order.trail(price)


def _set_validity(order: Order, request: OrderRequest) -> None:
    if request.valid_for is None:
        order.expires = request.valid_until
    elif order.bar >= 0:
        order.expires = order.instrument.tape.stamps[order.bar] + request.valid_for
        order.awaits_first_bar, order.is_for_day = True, not request.valid_for


def _link(order: Order, request: OrderRequest) -> None:
    """Join the order to its bracket and to its one-cancels-others group."""
    if entry := request.parent:
        if not entry.exit_orders:
            entry.open_quantity = entry.filled
        entry.exit_orders += (order,)
        order.parent, order.reduce_only, order.active = entry, True, False
        order.anchored = request.anchored
    if (other := request.oco) and other.alive():
        order.oco_group = other.oco_group = other.oco_group or [other]
        order.oco_group.append(order)
