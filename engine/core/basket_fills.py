"""Fill a basket on arrays. A property test holds it to the same orders one by one."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.amounts import (
    GRAINS,
    Floats,
    add_all,
    all_to_tick,
    tidy_all,
)
from foretrade.engine.core.baskets import Basket, Baskets, BasketTerms, term_of
from foretrade.engine.core.charges import Charges
from foretrade.engine.core.events import CHANGED, EventLog
from foretrade.engine.core.execution import Execution
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.margin import MarginModel
from foretrade.engine.core.order import (
    ACCEPTED,
    CANCELED,
    REBALANCE,
    Order,
)
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.quotes import Numbers, Quotes
from foretrade.engine.core.rebalance import GROSS, NET, SHRUNK, shrunk
from foretrade.engine.core.timeline import Timeline


class BasketExecution:
    def __init__(
        self,
        baskets: Baskets,
        instruments: list[Instrument],
        timeline: Timeline,
        ledger: Ledger,
        margin: MarginModel,
        orders: OrderManager,
        execution: Execution,
        charges: Charges,
        log: EventLog,
    ) -> None:
        self._baskets, self._instruments, self._timeline = baskets, instruments, timeline
        self._ledger, self._margin, self._orders = ledger, margin, orders
        self._execution, self._order_charges, self._log = execution, charges, log

    @cached_property
    def _terms(self) -> BasketTerms:
        assert self._baskets.terms
        return self._baskets.terms

    @cached_property
    def _quotes(self) -> Quotes:
        return self._baskets.quotes

    @cached_property
    def _counts_day_trades(self) -> bool:
        return any(one.counts_day_trades for one in self._instruments)

    def fill_sales(self) -> None:
        """Fill the basket's orders that only reduce a position."""
        basket = self._baskets.basket
        assert basket
        held, changes = basket.held, basket.changes
        reduces = (held * changes < 0) & (np.abs(changes) <= np.abs(held))
        if len(rows := reduces.nonzero()[0]):
            sales = basket.take(rows)
            self._book(sales, *self._prices(sales))
            self._baskets.keep(basket.take((~reduces).nonzero()[0]))

    @property
    def can_wait_its_turn(self) -> bool:
        """Whether what is left of the basket has no bearing on older orders that open."""
        basket = self._baskets.basket
        return basket is None or (
            self._baskets.sizing != REBALANCE and min(basket.held.min(), basket.changes.min()) >= 0
        )

    def fill(self) -> list[Order]:
        """Fill what is left of it. Returns, unpacked, the orders that need a look at the funds."""
        if self._baskets.basket and not self._sales_only_bring_cash(self._baskets.basket):
            self.fill_sales()
        if (basket := self._baskets.basket) is None:
            return []
        if self._baskets.sizing != REBALANCE:
            return self._fill_while_funded(basket)
        self._baskets.keep(None)
        closing = basket.closing
        if np.count_nonzero(closing):
            rows = np.argsort(closing == 0, kind="stable")  # those that free funds first
            basket, closing = basket.take(rows), closing[rows]
        paid, opens = self._prices(basket)
        basket = self._funded(basket, closing, paid)
        if len(rows := basket.changes.nonzero()[0]) < len(paid):
            basket, paid, opens = basket.take(rows), paid[rows], opens[rows]
        if len(rows):
            self._book(basket, paid, opens)
        return []

    def _sales_only_bring_cash(self, basket: Basket) -> bool:
        """Then a rebalance can count on their proceeds, and be booked in one piece."""
        is_plain = self._baskets.sizing == REBALANCE and self._terms.flat_rates is not None
        is_plain &= not self._ledger.on_margin
        return is_plain and not np.count_nonzero(basket.held + basket.changes < 0)

    def _fill_while_funded(self, basket: Basket) -> list[Order]:
        paid, opens = self._prices(basket)
        costs = basket.changes * paid
        if self._terms.flat_rates is None:
            for rows, *_, amounts in self._charges(basket.numbers, costs > 0, basket.changes, paid):
                costs[rows] += amounts
        else:
            costs *= 1 + term_of(self._terms.flat_rates, basket.numbers)
        funds = self._margin.free_funds(1) * (1 - 1e-12) - len(costs) / GRAINS
        count = int(costs.cumsum().searchsorted(funds)) if self.can_wait_its_turn else 0
        if count:
            self._book(basket.take(slice(count)), paid[:count], opens[:count])
        self._baskets.keep(basket.take(slice(count, None)))
        return self._baskets.unpack()

    def _prices(self, basket: Basket) -> tuple[Floats, Floats]:
        """What each order pays at the open, and that open."""
        opens = self._quotes.latest("open", basket.numbers)
        if not (share := self._execution.slip_share):
            return opens, opens
        sides, ticks = np.sign(basket.changes), term_of(self._terms.ticks, basket.numbers)
        return all_to_tick(tidy_all(opens + sides * (opens * share)), ticks, sides), opens

    def _funded(self, basket: Basket, closing: Floats, prices: Floats) -> Basket:
        """As `Rebalancer.fund`."""
        terms, buying = self._terms, basket.changes > 0
        wanted = np.abs(basket.changes) - closing
        if reverses := np.count_nonzero(wanted * closing):
            wanted = add_all(np.abs(basket.changes), -closing)
        is_long = buying | (wanted == 0)
        buying_at = prices * buying
        selling_at, (long, short) = prices - buying_at, terms.margins
        covered, sold = float(closing.dot(buying_at)), float(closing.dot(selling_at))
        rates = terms.flat_rates
        fees = None if rates is None else prices * term_of(rates, basket.numbers)

        def uses(opening: Floats) -> list[float]:
            longs, shorts = (
                float(opening.dot(buying_at)) - sold,
                float(opening.dot(selling_at)) - covered,
            )
            if fees is None:
                charges = self._charges(basket.numbers, buying, closing + opening, prices)
                paid = float(sum(amounts.sum() for *_, amounts in charges))
            else:
                paid = float((closing + opening).dot(fees))
            return [longs * long[at] + shorts * short[at] + paid for at in (NET, GROSS)]

        opening = shrunk(self._margin, wanted, term_of(terms.lots, basket.numbers), uses, is_long)
        if opening is wanted:
            return basket
        sizes = add_all(closing, opening) if reverses else closing + opening
        funded = basket._replace(changes=np.copysign(sizes, basket.changes))
        is_cut = opening < wanted
        if np.count_nonzero(sizes) < len(sizes):
            self._baskets.record(basket, sizes == 0, CHANGED, CANCELED, SHRUNK)
            is_cut &= sizes != 0
        self._baskets.record(funded, is_cut.nonzero()[0], CHANGED, ACCEPTED, SHRUNK)
        return funded

    def _charges(
        self, numbers: Numbers, buying: NDArray[np.bool_], quantities: Floats, prices: Floats
    ) -> Iterator[tuple[Numbers, str, str, Floats]]:
        """Each charge of each side: the rows that pay it, its name, its kind and the amounts."""
        shares = quantities * self._quotes.latest("shares_per_unit", numbers).round(8)
        rules, day = self._instruments[0].rules, self._timeline.days[self._timeline.clock.index]
        for side in (True, False):
            if len(rows := (buying == side).nonzero()[0]):
                values = quantities[rows] * prices[rows]
                for charge in rules.charges_of_all(side, shares[rows], values, day):
                    yield rows, *charge

    def _book(self, basket: Basket, prices: Floats, before_slippage: Floats) -> None:
        """As `Execution.fill`."""
        numbers, changes, log = basket.numbers, basket.changes, self._log
        sizes = np.abs(changes)
        notional = sizes * prices
        if self._terms.flat_rates is None:
            costs = self._record_charges(numbers, changes > 0, sizes, prices)
        else:
            costs = {"commission": notional * term_of(self._terms.flat_rates, numbers)}
        proceeds = np.copysign(notional, -changes)
        for amounts in costs.values():
            proceeds -= amounts
        if self._execution.slip_share:
            costs["slippage"] = np.abs(prices - before_slippage) * sizes
        if self._execution.volume_share or self._counts_day_trades:
            self._note_for_later_fills(basket, notional)
        self._ledger.book_basket(
            numbers,
            changes,
            prices,
            proceeds,
            label=log.texts[self._baskets.request.label],
            stamp=self._quotes.stamps(numbers),
            bar=self._quotes.bars(numbers),
            order=basket.refs,
            completes=True,
            notional=notional,
            **costs,
        )
        if self._orders.on_change:  # one is enough to wake the strategy
            self._orders.on_change(int(numbers[0]))

    def _note_for_later_fills(self, basket: Basket, notional: Floats) -> None:
        """The broker may yet sell at this bar's close, to raise cash."""
        sizes = np.abs(basket.changes)
        opening = np.maximum(add_all(sizes, -basket.closing), 0)
        columns = sizes, np.copysign(opening, basket.changes), notional * opening / sizes
        for number, size, opened, cost in zip(
            *(column.tolist() for column in (basket.numbers, *columns)), strict=True
        ):
            instrument = self._instruments[number]
            bar = instrument.tape.cursor.index
            if self._execution.volume_share:
                self._execution.volume_used[instrument.symbol] = bar, size
            if instrument.counts_day_trades:
                day = instrument.tape.days[bar]
                self._order_charges.opened[instrument.symbol] = day, opened, cost

    def _record_charges(
        self, numbers: Numbers, buying: NDArray[np.bool_], quantities: Floats, prices: Floats
    ) -> dict[str, Floats]:
        """Record each charge by name, and return each fill's commission and tax."""
        log, totals = self._log, {kind: np.zeros(len(numbers)) for kind in ("commission", "tax")}
        charges = self._charges(numbers, buying, quantities, prices)
        for rows, name, kind, amounts in sorted(charges, key=lambda charge: charge[0][0]):
            totals[kind][rows] += amounts
            fills = (rows + len(log.account)).astype(np.int32)
            log.charges.add_columns(len(rows), fill=fills, name=log.texts[name], amount=amounts)
        return totals
