"""What `close` and `pause` do to a strategy's orders."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from foretrade.engine.core.broker import Broker
from foretrade.engine.core.order import CANCELED, FIXED, REJECTED, Order
from foretrade.strategies.planned import PlannedStrategy

MANUAL = "manual"
CLOSED = "closed with `foretrade close`"
PAUSED = "the account is paused"
STANDING = "closed with `foretrade close`, and the entry signal has not lapsed since"


class Controls:
    def __init__(self, broker: Broker, planned: PlannedStrategy | None) -> None:
        self._broker, self._planned = broker, planned
        self._instruments = {one.symbol: one for one in broker.instruments}
        self.paused = False
        self.closed: dict[str, int] = {}
        """By symbol, the side that was closed. It stays shut until a bar passes with no entry."""

    @property
    def are_active(self) -> bool:
        return self.paused or bool(self.closed)

    def state(self) -> dict[str, Any]:
        return {"paused": self.paused, "closed": dict(self.closed)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.paused = state.get("paused", False)
        self.closed = {s: n for s, n in state.get("closed", {}).items() if s in self._instruments}
        self._bar_entries()

    def close(self, symbols: Iterable[str]) -> None:
        broker = self._broker
        entries = {one.instrument: one.side for one in broker.open_orders() if _opens(one)}
        for instrument in filter(None, map(self._instruments.get, symbols)):
            size = broker.ledger.positions[instrument.number].size
            if side := (size > 0) - (size < 0) or entries.get(instrument):
                self.closed[instrument.symbol] = side
            broker.liquidator.close(instrument, MANUAL, CLOSED)
            if self._planned is not None:
                self._planned.note_close(instrument.number)
        self._bar_entries()
        broker.wake()

    def pause(self) -> None:
        self.paused = True
        for order in self._broker.open_orders():
            if _opens(order):
                self._stop_entry(order, CANCELED, PAUSED)

    def resume(self) -> None:
        self.paused, self.closed = False, {}
        if self._planned is not None:
            self._planned.note_resume()
        self._bar_entries()

    def review(self, last_ref: int) -> None:
        """After a step's decisions: refuse the entries among the orders that follow `last_ref`."""
        broker, standing = self._broker, set()
        for order in broker.open_orders():
            if order.ref > last_ref and _opens(order):
                if self.closed.get(order.instrument.symbol) == order.side:
                    standing.add(order.instrument.symbol)
                    self._stop_entry(order, REJECTED, STANDING)
                elif self.paused:
                    self._stop_entry(order, REJECTED, PAUSED)
        for symbol in self.closed.keys() - standing:
            instrument = self._instruments[symbol]
            number, side = instrument.number, self.closed[symbol]
            is_held = broker.ledger.positions[number].size * side > 0
            if is_held or not broker.timeline.is_fresh(instrument.tape):
                continue
            # A cooldown, or the want of a slot, holds the order back while the signal stands.
            if self._planned is None or not self._planned.signals_entry(number, side):
                del self.closed[symbol]
                self._bar_entries()

    def _bar_entries(self) -> None:
        """So that a symbol that cannot be entered takes no slot of `max_positions`."""
        for asset in () if self._planned is None else self._planned.assets:
            asset.barred = self.closed.get(self._broker.instruments[asset.number].symbol, 0)

    def _stop_entry(self, order: Order, status: int, reason: str) -> None:
        """A reversal still closes the position that it found."""
        if (closable := -order.side * order.position.size) > 0:
            order.quantity, order.reason = order.filled + closable, reason
            order.reduce_only, order.sizing, order.sized_from = True, FIXED, None
            self._broker.orders.record(order)
        else:
            self._broker.orders.end(order, status, reason)


def _opens(order: Order) -> bool:
    closable = -order.side * order.position.quantity
    return order.alive() and not order.reduce_only and order.remaining > closable
