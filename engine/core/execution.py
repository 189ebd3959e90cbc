"""Turn a matched order into a fill: its price, its size and its charges."""

from __future__ import annotations

from collections.abc import Callable

from foretrade.engine.core.amounts import add, round_down, tidy, to_tick
from foretrade.engine.core.charges import Charges
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.core.events import ChargeEvent, EventLog
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.limits import FillLimits
from foretrade.engine.core.order import ALL_IN, CLOSE, Order
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.position import Position


class Execution:
    def __init__(
        self,
        config: BrokerConfig,
        ledger: Ledger,
        orders: OrderManager,
        limits: FillLimits,
        charges: Charges,
        log: EventLog,
    ) -> None:
        self._ledger, self._orders, self._limits = ledger, orders, limits
        self._charges, self._log = charges, log
        self.slip_share, self.slip_amount = config.slippage + config.spread / 2, 0.0
        self.volume_share = config.volume_limit
        self.filler: Callable[[Order, float], float] | None = None
        """A caller's own limit on the quantity that a bar fills."""
        self.volume_used: dict[str, tuple[int, float]] = {}
        """By symbol: a bar, and how much of its volume has been taken."""

    def take(self, order: Order, bar: int, price: float, at_open: bool = False) -> None:
        """Fill an order that takes liquidity, and so slips."""
        if order.instrument.rules.price_limits and _is_at_limit(order, bar):
            return
        room = self._room(order, bar, price) if self.volume_share or self.filler else None
        paid = self.slipped(order, bar, price) if self.slip_share or self.slip_amount else price
        self.fill(order, bar, paid, price, room, False, at_open)

    def slipped(self, order: Order, bar: int, price: float) -> float:
        """The price after slippage and spread. A limit order stays in its bar."""
        if not (self.slip_share or self.slip_amount):
            return price
        side, tape = order.side, order.instrument.tape
        slipped = tidy(price + side * (price * self.slip_share + self.slip_amount))
        slipped = to_tick(slipped, order.instrument.tick, up=side > 0)
        if not order.limit:
            return slipped
        if side > 0:
            return min(slipped, order.limit, tape.high[bar])
        return max(slipped, order.limit, tape.low[bar])

    def make(self, order: Order, bar: int, price: float) -> None:
        """Fill a resting limit. One that the bar only touched gets at most the bar's volume."""
        tape = order.instrument.tape
        if order.instrument.rules.price_limits and _is_at_limit(order, bar):
            return
        only_touched = price == (tape.low[bar] if order.side > 0 else tape.high[bar])
        is_capped = self.volume_share or self.filler or only_touched
        self.fill(
            order, bar, price, price, self._room(order, bar, price) if is_capped else None, True
        )

    def _room(self, order: Order, bar: int, price: float) -> float | None:
        """What is left of the bar's volume for this order. None where the data has no volume."""
        volume = order.instrument.tape.volume[bar]
        if not volume > 0:
            return None
        room = add(tidy(volume * (self.volume_share or 1)), -self._used(order, bar))
        return min(room, float(self.filler(order, price))) if self.filler else room

    def _used(self, order: Order, bar: int) -> float:
        used_on, used = self.volume_used.get(order.instrument.symbol, (-1, 0.0))
        return used if used_on == bar else 0.0

    def fill(
        self,
        order: Order,
        bar: int,
        price: float,
        before_slippage: float,
        room: float | None = None,
        maker: bool = False,
        at_open: bool = False,
    ) -> None:
        """Fill as much as `room` and the account allow, or end the order with the reason."""
        if price <= 0:
            return
        instrument, side, ledger = order.instrument, order.side, self._ledger
        if order.reserved is not None or order.oco_group:
            self._orders.release(order)
        ordered, closable = order.quantity, -side * ledger.positions[instrument.number].quantity
        quantity = self._limits.allowed(order, bar, price)
        if instrument.is_isolated and closable > 0:
            price = _within_margin(ledger.positions[instrument.number], price)
        if room is not None and room < quantity:
            lot = instrument.closing_lot if quantity <= closable else instrument.lot
            quantity = round_down(max(room, 0.0), lot)
        opens = quantity > closable and not order.reduce_only
        needs_funds = self._limits.opens(order, quantity) if ledger.is_shared else opens
        if quantity and needs_funds and order.funded_bar != bar:
            quantity = self._limits.affordable(order, bar, quantity, price, maker)
        if order.sizing == ALL_IN and order.quantity != ordered and order.alive():
            self._orders.record(order)
        if not quantity:
            return
        notional = quantity * price * instrument.multiplier
        if rates := instrument.flat_rates:
            commission, tax = notional * rates[maker], 0.0
        else:
            commission, tax = self._charge(order, bar, quantity, notional, maker)
        if room is not None:
            self.volume_used[instrument.symbol] = bar, add(self._used(order, bar), quantity)
        order.filled = add(order.filled, quantity) if order.filled else quantity
        if order.filled < order.quantity:
            order.notional += notional
        if instrument.fee_in_asset and side > 0 and opens:
            fee = min(commission + tax, notional)
            quantity, notional = (
                add(quantity, -round(fee / price / instrument.multiplier, 8)),
                notional - fee,
            )
        slippage = abs(price - before_slippage) * quantity * instrument.multiplier
        ledger.fill(order, bar, side * quantity, price, notional, commission, tax, slippage)
        if order.sizing == ALL_IN and order.filled >= order.quantity:
            self._count_idle_cash(order, price)
        self._orders.filled(order, bar, quantity, price, at_open)

    def liquidate(self, order: Order, price: float, fee: float) -> None:
        """Fill the broker's own order whole, and charge the margin that is left as its only fee."""
        instrument, log, quantity = order.instrument, self._log, order.quantity
        bar, notional = instrument.tape.cursor.index, quantity * price * instrument.multiplier
        log.charges.append(ChargeEvent(len(log.account), log.texts["liquidation_fee"], fee))
        order.filled = quantity
        self._ledger.fill(order, bar, order.side * quantity, price, notional, fee, 0.0, 0.0)
        self._orders.filled(order, bar, quantity, price, False)
        log.note(f"{instrument.symbol} was liquidated, and all the margin behind it was lost.")

    def _charge(
        self, order: Order, bar: int, quantity: float, notional: float, maker: bool
    ) -> tuple[float, float]:
        """Record each charge by name, and return the commission and the tax among them."""
        log, instrument, totals = self._log, order.instrument, {"commission": 0.0, "tax": 0.0}
        row = len(log.account)
        for name, kind, amount in self._charges.of(order, bar, quantity, notional, maker, True):
            totals[kind] += (paid := float(amount))
            log.charges.append(ChargeEvent(row, log.texts[name], paid))
        if instrument.counts_day_trades:
            held = self._ledger.positions[instrument.number].quantity
            self._charges.count_day_trade(order, bar, quantity, notional, held)
        return totals["commission"], totals["tax"]

    def _count_idle_cash(self, order: Order, price: float) -> None:
        if lot := order.lot or order.instrument.lot:
            price *= order.instrument.multiplier
            held = order.position.quantity * price
            cash = (
                self._ledger.equity() - held if order.instrument.is_contract else self._ledger.cash
            )
            idle = min(max(cash, 0.0), lot * price)
            self._log.lot_rounding.add(held + idle, idle)


def _within_margin(position: Position, price: float) -> float:
    """An isolated position is never closed past its bankruptcy price."""
    side = 1 if position.quantity > 0 else -1
    bankruptcy = position.price * (1 - side / position.instrument.leverage)
    return price if side * price >= side * bankruptcy else bankruptcy


def _is_at_limit(order: Order, bar: int) -> bool:
    """Whether the day's price limit leaves the order waiting."""
    limits = order.instrument.rules.price_limits
    return bool(
        limits and limits.block(order.side, order.instrument.tape, bar, order.type == CLOSE)
    )
