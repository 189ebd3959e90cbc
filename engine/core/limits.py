"""How much of an order may fill, after position and risk limits and the buying power."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from foretrade.engine.core.amounts import FINEST_LOT, add, plain, round_down, tidy
from foretrade.engine.core.charges import Charges
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.margin import MarginModel
from foretrade.engine.core.order import (
    ALL_IN,
    CANCELED,
    CLOSE,
    COMPLETED,
    MARGIN,
    REJECTED,
    TARGET_VALUE,
    Order,
)
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.sizing import below_minimum
from foretrade.engine.costs.lot_rounding import DUST

_MOST_SIZING_ROUNDS = 200


def is_covered(need: float, power: float) -> bool:
    """Funds that are exactly enough stay so, whatever floats round to."""
    return need - power <= 4e-9 + need * 1e-15


def most_affordable(
    quantity: float, lot: float, power: float, base: float, need_of: Callable[[float], float]
) -> float:
    """The most whole lots, up to `quantity`, whose need is covered. `base` is the need of none."""
    # Each round assumes the last one's cost for a unit, which a fixed fee keeps raising.
    for _ in range(_MOST_SIZING_ROUNDS if power > base else 0):
        if not quantity or is_covered(need := need_of(quantity), power):
            return quantity
        fewer = min(quantity * (power - base) / (need - base), quantity - (lot or FINEST_LOT))
        quantity = round_down(max(min(fewer, quantity * (1 - 1e-13)), 0.0), lot)
    return 0.0


def shortfall(need: float, power: float) -> str:
    return f"not enough cash or margin: needs {need:,.2f}, has {power:,.2f}"


class FillLimits:
    def __init__(
        self,
        ledger: Ledger,
        margin: MarginModel,
        orders: OrderManager,
        charges: Charges,
        may_short: bool,
        max_position: float | None,
    ) -> None:
        self._ledger, self._margin, self._orders, self._charges = ledger, margin, orders, charges
        self.may_short, self.max_position = may_short, max_position

    def allowed(self, order: Order, bar: int, price: float) -> float:
        """What is left of the order after position and risk limits."""
        instrument, side, held = order.instrument, order.side, order.position.quantity
        closable = -side * held
        if order.sizing == ALL_IN and not order.filled:
            lot = order.lot or instrument.lot
            worth = tidy(self._ledger.equity()) / (price * instrument.multiplier) + closable
            order.quantity = round_down(max(worth, lot or FINEST_LOT), lot)
        quantity = order.remaining if order.filled else order.quantity
        if order.sized_from is not None and order.sized_from != held:
            quantity = self._up_to_target(order, add(held, -order.sized_from), quantity)
        if entry := order.parent:
            self._orders.end(entry, CANCELED, "an exit of its bracket was reached")
            closable = min(closable, entry.open_quantity)
        if quantity and quantity > closable:
            if order.reduce_only:
                quantity = self._up_to_position(order, closable)
            elif side < 0 and not self.may_short:
                reason = "`short: false` forbids short sales"
                quantity = self.cut(order, max(closable, 0.0), REJECTED, reason)
        if (self.max_position or instrument.size_limit) and self.opens(order, quantity):
            quantity = self._up_to_largest(order, quantity, price)
        if side < 0 and instrument.counts_day_trades and not instrument.rules.same_day_sale:
            locked = self._charges.opened_today(order, bar)[0]
            if locked > 0:  # T+1: the rest waits for the next day
                quantity = min(quantity, max(add(closable, -locked), 0.0))
        return quantity

    def opens(self, order: Order, quantity: float) -> bool:
        """Whether a fill would open or add to the account's position, as one strategy's exit can.

        Exits that offset each other count together, and the broker's own close every strategy's.
        """
        number = order.instrument.number
        closable = -order.side * self._ledger.positions[number].quantity
        if self._ledger.is_shared and _is_market_exit(order):
            others = filter(_is_market_exit, self._orders.books[number].orders)
            closable = add(closable, sum(one.remaining for one in others if one.side != order.side))
        return quantity > max(closable, 0.0) and not order.forced

    def _ahead(self, order: Order) -> float:
        return self._orders.pending_quantity(
            order.type, order.owner, order.instrument.number, order
        )

    def _up_to_target(self, order: Order, moved: float, rest: float) -> float:
        """Leave out of a target what a stop, or an earlier order's rejection, has done for it."""
        done = add(order.side * add(moved, self._ahead(order)), -order.filled)
        if (done := _in_closing_lots(order, done)) <= 0:
            return rest
        order.sized_from = add(order.sized_from or 0.0, order.side * done)
        reason = "the position changed before the fill"
        return self.cut(order, max(add(rest, -done), 0.0), CANCELED, reason)

    def _up_to_position(self, order: Order, closable: float) -> float:
        """An exit takes what there is, and waits for the rest if an entry ahead is still open."""
        most = _in_closing_lots(order, closable)
        if not order.parent and order.side * self._ahead(order) < 0:
            return most
        return self.cut(order, most, CANCELED, "the position was smaller")

    def _up_to_largest(self, order: Order, quantity: float, price: float) -> float:
        """Keep the account's position within `max_position` and the exchange's tiers."""
        instrument, limits = order.instrument, {}
        if share := self.max_position:
            largest = tidy(share * self._ledger.equity()) / (price * instrument.multiplier)
            limits["the `max_position` limit"] = largest
        if instrument.size_limit:
            largest = instrument.largest_position(price)
            limits["the exchange's largest position at this leverage"] = largest
        closable = -order.side * self._ledger.positions[instrument.number].quantity
        for name, largest in limits.items():
            opening = round_down(max(largest + min(closable, 0.0), 0.0), instrument.lot)
            if quantity > (most := add(max(closable, 0.0), opening)):
                quantity = self.cut(order, most, REJECTED, f"above {name}")
        return quantity

    def cut(self, order: Order, most: float, status: int, reason: str) -> float:
        """Shrink the rest of an order to `most`, or end it with `status` if that is nothing."""
        if not most and not (order.sizing >= TARGET_VALUE and order.filled):
            self._orders.end(order, status, reason)
            return most
        if reason:
            order.reason = f"cut from {plain(order.quantity)}: {reason}"
        order.quantity = add(order.filled, most)
        if most:
            self._orders.record(order)
        else:
            self._orders.end(order, COMPLETED, order.reason)
        return most

    def need(
        self, order: Order, bar: int, closing: float, opening: float, price: float, maker: bool
    ) -> float:
        """The buying power that a fill would use: the margin of what it opens, and its charges."""
        instrument = order.instrument
        need = instrument.initial_margin(order.side * opening, price)
        if instrument.fee_in_asset and order.side > 0 and not closing:
            return need
        if rates := instrument.flat_rates:
            return need + (closing + opening) * price * instrument.multiplier * rates[maker]
        quantity = add(closing, opening)
        charges = self._charges.of(
            order, bar, quantity, quantity * price * instrument.multiplier, maker
        )
        return need + float(sum(amount for *_, amount in charges))

    def affordable(
        self, order: Order, bar: int, quantity: float, price: float, maker: bool
    ) -> float:
        """As much as the buying power covers. Only a target is cut; any other is rejected."""
        instrument, side = order.instrument, order.side
        position = self._ledger.positions[instrument.number]
        closing = abs(position.quantity) if side * position.quantity < 0 else 0.0
        wanted = opening = add(quantity, -closing) if closing else quantity
        power = self._margin.buying_power(instrument, side, price)
        first_need = self.need(order, bar, closing, opening, price, maker)
        if first_need <= power or is_covered(first_need, power):
            return quantity
        if order.sizing >= TARGET_VALUE:
            base = self.need(order, bar, closing, 0.0, price, maker) if closing else 0.0
            need = partial(self.need, order, bar, closing, price=price, maker=maker)
            opening = most_affordable(opening, order.lot or instrument.lot, power, base, need)
        else:
            opening = 0.0
        is_dust = position.size * side <= 0 and opening < wanted * DUST
        if is_dust or below_minimum(instrument, opening, price):
            opening = 0.0
        most = add(closing, opening) if order.sizing else 0.0  # a reversal leaves its old side
        if most and order.sizing == ALL_IN:  # no cut: to spend the funds is what it is for
            order.quantity = add(order.filled, most)
            return most
        return self.cut(order, most, MARGIN, shortfall(first_need, power))


def _is_market_exit(order: Order) -> bool:
    """Whether it only reduces its own strategy's position, and at once."""
    return order.type <= CLOSE and order.remaining <= -order.side * order.position.quantity


def _in_closing_lots(order: Order, quantity: float) -> float:
    lot = order.instrument.closing_lot
    return round_down(max(quantity, 0.0), lot) if lot else max(quantity, 0.0)
