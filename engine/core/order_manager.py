"""The life of orders from acceptance to their end: brackets, one-cancels-others and reserves."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

from foretrade.engine.core.amounts import FINEST_LOT, add, round_down
from foretrade.engine.core.events import CANCEL_REQUESTED, CHANGED, EventLog
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.margin import MarginModel
from foretrade.engine.core.order import (
    ACCEPTED,
    CANCELED,
    CLOSE,
    COMPLETED,
    CREATED,
    LIMIT,
    PARTIAL,
    Order,
)
from foretrade.engine.core.timeline import Timeline
from foretrade.engine.core.triggers import TriggerIndex

BY_REF = attrgetter("ref")


class OrderManager:
    def __init__(
        self, instruments: list[Instrument], timeline: Timeline, margin: MarginModel, log: EventLog
    ) -> None:
        self._timeline, self._margin, self._log = timeline, margin, log
        self.books = [TriggerIndex(one) for one in instruments]
        self.working: dict[TriggerIndex, None] = {}
        """The books that have open orders."""
        self.held_back: dict[Order, None] = {}
        """Orders that wait for the rest of their bracket to be transmitted."""
        self.last_ref = 0
        self.history: dict[int, Order] | None = None
        """Every order by its ref, with its fills, if a strategy can look at them."""
        self.on_status: Callable[[Order], None] | None = None
        """Told when an order is accepted, or ends other than by a fill."""
        self.on_fill: Callable[[Order], None] | None = None
        self.on_change: Callable[[int], None] | None = None
        """Told an instrument's number when one of its orders fills or ends, or cash arrives."""
        self.unreserved: list[Order] = []
        """Limit orders that have yet to set their cost aside."""
        self.released: list[Order] = []
        """Those whose reserve was freed for a fill, and is to be taken again at once."""

    def keep_history(self) -> None:
        if self.history is None:
            self.history = {}

    def register(self, order: Order) -> None:
        self.last_ref = order.ref
        if self.history is not None:
            self.history[order.ref], order.fills = order, []

    def open_orders(self) -> list[Order]:
        return sorted((order for book in self.working for order in book.orders), key=BY_REF)

    def record(self, order: Order, step: int | None = None, action: int = CHANGED) -> None:
        events, texts = self._log.orders, self._log.texts
        if step is None:
            step = self._timeline.clock.index
        events.write(
            events.pack(
                self._timeline.known_at[step] if step >= 0 else self._timeline.now,
                order.instrument.number,
                order.ref,
                action,
                order.status,
                order.type,
                order.side,
                order.quantity,
                order.filled,
                order.stop,
                order.limit,
                texts[order.label],
                texts[order.reason],
            )
        )

    def accept(self, order: Order) -> None:
        """Put an order to work."""
        order.status = ACCEPTED
        book = self.books[order.instrument.number]
        self.working[book] = book.orders[order] = book.pending[order] = None
        if order.type == LIMIT and not order.reduce_only:
            self.unreserved.append(order)
        if self.on_status:
            self.on_status(order)

    def transmit_bracket(self, entry: Order, last: Order) -> None:
        """Put to work the members of a bracket that were held back for its `last` order."""
        for member in (entry, *entry.exit_orders):
            if member.status == CREATED:
                self.accept(member)
                member.active = member is entry or bool(entry.filled)
                if member is not last:
                    del self.held_back[member]

    def restore(self, order: Order) -> None:
        """Take back a saved order that is open."""
        if order.status == CREATED:
            self.held_back[order] = None
            return
        book = self.books[order.instrument.number]
        self.working[book] = book.orders[order] = book.pending[order] = None
        self._margin.reserved += order.reserved or 0.0
        if order.type == LIMIT and not order.reduce_only and order.reserved is None:
            self.unreserved.append(order)

    def take_off_book(self, order: Order) -> None:
        book = self.books[order.instrument.number]
        book.remove(order)
        if not book.orders:
            del self.working[book]

    def pending_quantity(
        self, order_type: int, owner: int, number: int, until: Order | None
    ) -> float:
        """The change of position that a new order of this type counts on.

        That is the owner's market and close orders, and for a limit its targets with a limit too.
        """
        change = 0.0
        for order in self.books[number].orders:
            if order is until:
                break
            repeats = order.sizing and order.type == LIMIT == order_type
            is_live = order.active and not order.canceled
            if (order.type <= CLOSE or repeats) and order.owner == owner and is_live:
                change = add(change, order.side * order.remaining)
        return change

    def filled(self, order: Order, bar: int, quantity: float, price: float, at_open: bool) -> None:
        """Follow a fill through to the order, its one-cancels-others group and its bracket."""
        book = self.books[order.instrument.number]
        if order.filled >= order.quantity:
            order.status = COMPLETED
            book.remove(order)
            if not book.orders:
                del self.working[book]
        else:
            order.status, order.matched_bar = PARTIAL, bar
            self.record(order)
        if self.on_change:
            self.on_change(order.instrument.number)
        if self.on_fill:
            self.on_fill(order)
        if order.oco_group:
            self._end_oco_group(order, "filled")
        if not (book.orders or self.held_back):
            return
        if order.exit_orders:
            self._activate_exits(order, bar, quantity, price, at_open)
        elif order.scales:
            self._resize_exits(book, order)
        if entry := order.parent:
            entry.open_quantity = add(entry.open_quantity, -quantity)
            if entry.open_quantity < (order.instrument.closing_lot or FINEST_LOT / 1e4):
                for other in entry.exit_orders:
                    self.end(other, CANCELED, "another exit of its bracket closed the position")
        position = order.position
        if order.side * position.prior_size < 0 <= order.side * position.size:
            self._cancel_needless_exits(book, order)

    def _activate_exits(
        self, entry: Order, bar: int, quantity: float, price: float, at_open: bool
    ) -> None:
        """The exits cover what the entry has opened, not what a reversal closed on its way."""
        if entry.side * entry.position.size <= 0:
            if not entry.alive():
                self._end_idle_exits(entry)
            return
        held = abs(entry.position.quantity)
        entry.open_quantity = add(entry.open_quantity, min(quantity, held))
        for order in entry.exit_orders:
            if order.status >= COMPLETED:
                continue
            if not order.active:
                self._activate(order, bar, price, at_open)
            if order.anchored:
                _cover_position(order, entry)
            self.record(order)

    def _resize_exits(self, book: TriggerIndex, scaling: Order) -> None:
        for order in book.orders if scaling.position.size else ():
            if order.parent and order.anchored and order.active and order.owner == scaling.owner:
                _cover_position(order, order.parent)
                self.record(order)

    def _activate(self, order: Order, bar: int, price: float, at_open: bool) -> None:
        if order.status != CREATED:
            self.books[order.instrument.number].review(order)
        order.active, order.activated_at = True, (bar, price, at_open)
        if order.anchored:
            tape = order.instrument.tape
            scale = price / tape.close[order.bar]
            for later in range(order.bar + 1, bar + 1) if tape.actions else ():
                scale *= tape.actions.get(later, (1.0,))[0]  # a split has already moved it
            order.scale_prices(scale)

    def _end_idle_exits(self, entry: Order) -> None:
        reason = "its entry opened no position" if entry.filled else "its entry did not fill"
        for order in entry.exit_orders:
            if not order.active:
                self.end(order, CANCELED, reason)

    def _cancel_needless_exits(self, book: TriggerIndex, closing: Order) -> None:
        """An exit whose position is gone would open the opposite one."""
        size, pending_sides = closing.position.size, set()
        for order in [order for order in book.orders if order.owner == closing.owner]:
            if order.scales:
                self.end(order, CANCELED, "the position was already closed")
            elif not order.reduce_only:
                if order.type <= CLOSE or order.sizing:
                    pending_sides.add(order.side)
            elif order.active and order.side * size >= 0:
                is_behind_entry = -order.side in pending_sides and order.parent is None
                if not is_behind_entry:
                    self.end(order, CANCELED, "the position was already closed")

    def cancel(self, order: Order) -> bool:
        """A strategy's own cancel. One order of a bracket takes the others with it."""
        if not order.alive() or order.forced:
            return False
        self.record(order, action=CANCEL_REQUESTED)
        self.revoke(order, "canceled by the strategy")
        if order.parent is not None:
            for member in (order.parent, *order.parent.exit_orders):
                self.revoke(member, "another order of its bracket was canceled")
        return True

    def revoke(self, order: Order, reason: str) -> None:
        """Cancel an order, once it has met any bar that is under way: that may have filled it."""
        timeline, tape = self._timeline, order.instrument.tape
        if order.status in (ACCEPTED, PARTIAL) and timeline.is_under_way(tape, order.not_before):
            order.canceled = order.canceled or (timeline.now, reason)
            self.books[order.instrument.number].review(order)
        else:
            self.end(order, CANCELED, reason)

    def end(self, order: Order, status: int, reason: str) -> None:
        """Finish an order that will fill no further."""
        if order.status >= COMPLETED:
            return
        instrument = order.instrument
        if order.status == CREATED:
            self.held_back.pop(order, None)
        else:
            self.take_off_book(order)
        if order.reserved:
            self.release(order)
        order.status, order.reason, order.ended_bar = status, reason, instrument.tape.cursor.index
        self.record(order)
        if self.on_change:
            self.on_change(instrument.number)
        if self.on_status:
            self.on_status(order)
        if order.oco_group:
            self._end_oco_group(order, "ended")
        if order.exit_orders:
            self._end_idle_exits(order)

    def _end_oco_group(self, order: Order, how: str) -> None:
        group = order.oco_group or []
        for member in group:
            member.oco_group = None
        for member in group:
            if member is not order:
                self.end(member, CANCELED, f"another order of its one-cancels-others group {how}")

    def reserve(self, order: Order, amount: float) -> None:
        order.reserved = amount
        self._margin.reserved += amount

    def release(self, order: Order) -> None:
        """Free the buying power that an order and its group reserve, for a fill."""
        for member in order.oco_group or (order,):
            if member.reserved is not None:
                self._margin.reserved = round(self._margin.reserved - member.reserved, 8)
                self.released.append(member)
                member.reserved = None

    def take_unreserved(self, with_new: bool) -> list[Order]:
        """The limits whose reserve was released and, `with_new`, those that never had one."""
        orders, self.released = self.released, []
        if with_new:
            orders, self.unreserved = orders + self.unreserved, []
        return sorted(orders, key=BY_REF)


def _cover_position(order: Order, entry: Order) -> None:
    """An anchored exit is for the whole position, earlier dust included."""
    entry.open_quantity = held = abs(entry.position.quantity)
    whole = round_down(held, entry.instrument.closing_lot) if entry.instrument.lot else held
    order.quantity = add(order.filled, whole)
