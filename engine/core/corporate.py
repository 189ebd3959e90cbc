"""What happens to a symbol rather than to an order: splits, dividends and the end of its data."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from fractions import Fraction
from functools import partial
from itertools import islice

import numpy as np

from foretrade.engine.core.amounts import add, round_down, snap, tidy
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.core.events import EventLog
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.ledger import DIVIDEND_IN_PRICE, Ledger
from foretrade.engine.core.liquidation import Liquidator
from foretrade.engine.core.order import CANCELED
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.schedule import Schedule
from foretrade.engine.core.tape import view
from foretrade.engine.core.timeline import Timeline
from foretrade.feeds.time.clock import DAY_NS, time_text

_LONGEST_HOLIDAY = 10 * DAY_NS


class CorporateActions:
    def __init__(
        self,
        config: BrokerConfig,
        timeline: Timeline,
        ledger: Ledger,
        orders: OrderManager,
        liquidator: Liquidator,
        schedule: Schedule,
        log: EventLog,
        unpacked: Callable[[Instrument], AbstractContextManager[None]],
    ) -> None:
        self._timeline, self._ledger, self._orders = timeline, ledger, orders
        self._liquidator, self._schedule, self._log = liquidator, schedule, log
        self._unpacked = unpacked
        self._longest_halt = int(config.delisted_after * DAY_NS)
        self._is_taxed = bool(config.capital_gains)
        self._scheduled: dict[Instrument, tuple[int, int]] = {}
        self.on_split: Callable[[Instrument, float, Callable[[float], float]], None] | None = None
        self.on_dividend: list[Callable[[Instrument, float, float], None]] = []
        """Each is told the dividend for a share and the last close, both in today's shares."""

    def catch_up(self, instrument: Instrument) -> None:
        """Schedule what the bars that are new since the last call bring."""
        tape = instrument.tape
        actions, dividends = self._scheduled.get(instrument, (0, 0))
        for bar in islice(tape.actions, actions, None):
            self._schedule.at(tape.known_at[bar], partial(self._apply, instrument, bar))
        for bar in islice(tape.dividends_in_price, dividends, None) if self._is_taxed else ():
            self._schedule.at(tape.known_at[bar], partial(self._tax_dividend, instrument, bar))
        self._scheduled[instrument] = len(tape.actions), len(tape.dividends_in_price)
        timeline = self._timeline
        if not timeline.growing and len(tape) and tape.known_at[-1] < timeline.known_at[-1]:
            # A symbol has ended once its last bar is older than a halt, or its pauses, explain.
            pause = int(np.diff(view(tape.known_at)).max(initial=tape.length))
            pause = max(min(pause, max(_LONGEST_HOLIDAY, 2 * tape.length)), self._longest_halt)
            # A monthly bar that began before the symbol's last one does not outlive it.
            if (overdue := tape.known_at[-1] + pause) <= timeline.stamps[-1]:
                self._schedule.at(overdue + 1, partial(self.delist, instrument))

    def _apply(self, instrument: Instrument, bar: int) -> None:
        split, dividend = instrument.tape.actions[bar]
        if split != 1:
            with self._unpacked(instrument):
                self._split(instrument, split)
        held = self._ledger.positions[instrument.number].quantity
        if held:
            unit = 1.0 if instrument.counts_at_margin else instrument.multiplier
            self._ledger.pay("dividend", held * dividend * unit, instrument)
        for listener in self.on_dividend if dividend and bar else ():
            listener(instrument, dividend, instrument.tape.close[bar - 1] / split)

    def _tax_dividend(self, instrument: Instrument, bar: int) -> None:
        if held := self._ledger.positions[instrument.number].quantity:
            amount = held * instrument.tape.dividends_in_price[bar] * instrument.multiplier
            self._ledger.note_for_tax(DIVIDEND_IN_PRICE, amount, instrument)

    def _split(self, instrument: Instrument, split: float) -> None:
        # Vendors write one-for-three as 0.333333.
        simple = Fraction(split).limit_denominator(1000)
        new, old = simple.as_integer_ratio() if abs(simple / split - 1) < 1e-5 else (split, 1)
        ratio, number = new / old, instrument.number

        def scaled(quantity: float) -> float:
            return snap(round(quantity * new / old, 8))

        def rescale(quantity: float) -> float:
            """Whole shares, or whole fractional lots, stay whole."""
            lot = instrument.closing_lot or float(quantity.is_integer())
            kept = round_down(abs(scaled(quantity)), lot) if lot else abs(scaled(quantity))
            return kept if quantity >= 0 else 0.0 - kept

        # Tax may yet match a past sale with shares that are bought after the split.
        if self._is_taxed or any(owned[number].quantity for owned in self._ledger.owned):
            due = scaled(self._ledger.positions[number].quantity)
            self._ledger.split(instrument, ratio, due, rescale)
            if self.on_split:
                self.on_split(instrument, ratio, rescale)
            if self._orders.on_change:
                self._orders.on_change(number)
        book = self._orders.books[number]
        for order in tuple(book.orders):
            if not order.alive():  # it ended with an earlier one
                continue
            book.review(order)
            rest, order.filled = rescale(order.remaining), scaled(order.filled)
            order.quantity = add(order.filled, rest) if rest else scaled(order.quantity)
            order.sized_from = order.sized_from and rescale(order.sized_from)
            order.trail_amount = tidy(order.trail_amount / ratio)
            order.scale_prices(1 / ratio)
            if rest:
                self._orders.record(order)
            else:
                self._orders.end(order, CANCELED, "a reverse split left less than one share")
        for entry in {order.parent for order in book.orders if order.parent}:
            entry.open_quantity = scaled(entry.open_quantity)

    def delist(self, instrument: Instrument) -> None:
        """Settle the symbol at its last close, and take no more orders for it."""
        with self._unpacked(instrument):
            was_held, tape = self._liquidator.delist(instrument), instrument.tape
        if was_held:
            last = time_text(tape.stamps[tape.cursor.index], tape.zone)
            self._log.note(
                f"{tape.symbol} has no bars after {last}; its position was settled at that close."
            )
