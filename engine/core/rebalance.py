"""A rebalance: many targets from one equity, whose purchases shrink alike if funds are short."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foretrade.engine.core.amounts import (
    GRAINS,
    Floats,
    add,
    add_all,
    all_to_tick,
    round_all_down,
    tidy_all,
)
from foretrade.engine.core.charges import Charges
from foretrade.engine.core.events import CHANGED, PLACED, EventLog
from foretrade.engine.core.execution import Execution
from foretrade.engine.core.instrument import PERPETUAL, Instrument
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.limits import FillLimits
from foretrade.engine.core.margin import MarginModel
from foretrade.engine.core.order import (
    ACCEPTED,
    CANCELED,
    FIXED,
    MARKET,
    REBALANCE,
    Order,
    OrderRequest,
)
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.quotes import Numbers, Quotes
from foretrade.engine.core.sizing import OrderSizer, below_minimum
from foretrade.engine.core.timeline import Timeline
from foretrade.feeds.time.clock import DAY_NS

SHRUNK = "the rebalance's purchases were scaled down to fit the buying power"
_FEWEST_FOR_ARRAYS = 12
NET, GROSS = range(2)
"""The margin model's two limits."""


class Basket(NamedTuple):
    """Market orders that are kept as arrays until they fill, or someone needs them one by one."""

    numbers: Numbers
    refs: NDArray[np.int32]
    held: Floats
    changes: Floats
    closes_out: NDArray[np.bool_]

    def take(self, rows: Any) -> Basket:
        return Basket._make([column[rows] for column in self])


def _closing(basket: Basket) -> Floats:
    """How much of its position each order closes."""
    held, changes = basket.held, basket.changes
    return np.minimum(np.abs(held), np.abs(changes)) * (held * changes < 0)


class BasketTerms(NamedTuple):
    """What the instruments have in common. A term that differs is an array."""

    lots: Any
    ticks: Any
    flat_rates: Any
    """None if the first instrument's rules give everyone's charges."""
    long: Floats
    short: Floats
    """Like `long`, what one unit of value counts towards the margin model's two limits."""


def _one_or_each(values: list[float]) -> Any:
    return values[0] if len(set(values)) == 1 else np.array(values)


def _of(term: Any, numbers: Numbers) -> Any:
    return term[numbers] if isinstance(term, np.ndarray) else term


def _has_own_rules(one: Instrument) -> bool:
    """Whether its orders must go one by one."""
    day_trades = one.counts_day_trades and one.tape.length < DAY_NS
    charges = one.fee_in_asset, day_trades, one.confirm_charges
    return any((one.tape.lacks_opens, one.min_quantity, one.min_notional, *charges))


class Rebalancer:
    def __init__(
        self,
        instruments: list[Instrument],
        timeline: Timeline,
        ledger: Ledger,
        margin: MarginModel,
        orders: OrderManager,
        sizer: OrderSizer,
        limits: FillLimits,
        execution: Execution,
        charges: Charges,
        log: EventLog,
    ) -> None:
        self._instruments, self._timeline, self._ledger = instruments, timeline, ledger
        self._margin, self._orders, self._sizer, self._limits = margin, orders, sizer, limits
        self._execution, self._day_trades, self._log = execution, charges, log
        self.basket: Basket | None = None
        self._request, self._step, self._sizing = OrderRequest(), -1, REBALANCE

    def place(
        self,
        numbers: ArrayLike,
        weights: ArrayLike,
        request: OrderRequest,
        equity: float,
        whole: bool,
    ) -> None:
        """Order each instrument towards its weight of `equity`. One with no price is left out."""
        places, values = np.asarray(numbers, np.intp), np.asarray(weights, float) * max(equity, 0)
        if not whole and self.place_basket(places, values, request, REBALANCE):
            return
        self.unpack()
        for number, value in zip(places.tolist(), values.tolist(), strict=True):
            instrument = self._instruments[number]
            if instrument.tape.cursor.index >= 0 and instrument not in self._sizer.delisted:
                self._sizer.to_value(instrument, value, request, REBALANCE, whole)

    def place_basket(
        self, numbers: Numbers, values: Floats, request: OrderRequest, sizing: int
    ) -> bool:
        """As `OrderSizer.to_value` for each. False, with none placed, unless they suit arrays."""
        if len(numbers) < _FEWEST_FOR_ARRAYS or self._timeline.growing:
            return False
        self.unpack()
        working = [book.instrument.number for book in self._orders.working]
        if working and np.isin(working, numbers, kind="table").any():
            return False
        holds_back = self._execution.volume_share or self._instruments[0].rules.price_limits
        if (holds_back or not self._limits.may_short) and values.min() < 0:
            return False
        return self._suits_arrays(request) and self._place_as_arrays(
            numbers, values, request, sizing
        )

    def fund(self, matches: Sequence[tuple[Order, int, float]]) -> None:
        """Once the sales have filled, shrink what these orders open to fit the buying power."""
        matches = [match for match in matches if match[0].alive()]
        orders, bars = [match[0] for match in matches], [match[1] for match in matches]
        prices = [self._execution.slipped(*match) for match in matches]
        held = (self._ledger.positions[order.instrument.number].quantity for order in orders)
        closing = [max(-order.side * one, 0.0) for order, one in zip(orders, held, strict=True)]
        rows = list(zip(orders, bars, closing, prices, strict=True))

        def uses(opening: Floats) -> Floats:
            total = np.zeros(2)
            for (order, bar, closed, price), opened in zip(rows, opening.tolist(), strict=True):
                margins, side = order.instrument.margins, order.side
                if closed or opened:
                    charges = self._limits.need(order, bar, closed, opened, price, False)
                    total += charges - order.instrument.initial_margin(side * opened, price)
                    total += margins(side * opened, price)
                    if order.instrument.is_isolated:  # it frees what it posted, and its P&L
                        entry = self._ledger.positions[order.instrument.number].price
                        total -= order.instrument.value(-side * closed, entry, price)
                        price = entry
                    total -= margins(-side * closed, price)
            return total

        wanted = [max(add(order.remaining, -closed), 0.0) for order, _, closed, _ in rows]
        lots = np.array([order.lot or order.instrument.lot for order in orders])
        is_long = np.array([order.side > 0 for order in orders], bool)
        opening = self._shrunk(np.array(wanted), lots, uses, is_long).tolist()
        # Longs may count on the proceeds of shorts only if nothing can hold those back.
        execution, limits = self._execution, self._limits
        holds = execution.volume_share, execution.filler, limits.max_position, not limits.may_short
        is_sure = is_long.all() or not any(
            (*holds, *(o.instrument.rules.price_limits for o in orders))
        )
        for (order, bar, closed, price), asked, opened in zip(rows, wanted, opening, strict=True):
            order.funded_bar = bar if is_sure else -1
            if opened < asked:
                opened = 0.0 if below_minimum(order.instrument, opened, price) else opened
                order.reason = SHRUNK
                most = add(closed, opened)
                self._limits.cut(order, most, CANCELED, "" if most else SHRUNK)

    def _shrunk(self, opening: Floats, lots: Any, uses: Any, is_long: NDArray[np.bool_]) -> Floats:
        """`uses` gives what some openings would take of the margin model's two limits."""
        if self._ledger.on_margin or np.count_nonzero(is_long) < len(is_long):
            free = self._margin.excess()
        else:
            free = self._margin.free_funds(1), inf
        rounding, spares_shorts = len(opening) / GRAINS, False
        while np.count_nonzero(opening):
            need = uses(opening).tolist()
            if not (over := [limit for limit in (NET, GROSS) if need[limit] > free[limit]]):
                break
            spares_shorts = spares_shorts and GROSS not in over and bool(opening[is_long].any())
            spared = opening * ~is_long if spares_shorts else np.zeros(len(opening))
            base = uses(spared).tolist()
            rooms = [(free[at] - rounding - base[at], need[at] - base[at]) for at in over]
            share = max(min(room / rest if rest > 0 else 0.0 for room, rest in rooms), 0.0)
            opening = round_all_down(opening * share * (1 - 1e-13), lots)
            opening = np.maximum(opening, spared) if spares_shorts else opening
            # What whole lots then leave over the net limit, fewer shorts would only add to.
            spares_shorts = True
        return opening

    def is_plain(self, request: OrderRequest) -> bool:
        """Whether such orders suit the arrays, and pay a flat commission alone."""
        first, *others = self._instruments
        if self._execution.volume_share or any(
            one.tick or one.rules.price_limits for one in self._instruments
        ):
            return False
        if first.kind == PERPETUAL and not others:
            is_odd = first.is_foreign or first.size_limit or _has_own_rules(first)
            return bool(first.flat_rates and not is_odd and self._are_plain_orders(request))
        terms = not self._orders.working and self._suits_arrays(request) and self._terms
        return bool(terms and terms.flat_rates is not None)

    def _suits_arrays(self, request: OrderRequest) -> bool:
        """Whether only the rules that the arrays below follow can bear on these orders."""
        return self._are_plain_orders(request) and self._terms is not None

    def _are_plain_orders(self, request: OrderRequest) -> bool:
        sizer, orders, execution, limits = self._sizer, self._orders, self._execution, self._limits
        return not (
            request.type != MARKET
            or request.cheats
            or self._ledger.is_shared
            or orders.history is not None
            or orders.on_fill
            or self._timeline.has_longer_bars
            or sizer.closed_because
            or sizer.halted_because
            or sizer.fills_from_book
            or sizer.bar_has_opened
            or execution.filler
            or execution.slip_amount
            or limits.max_position
        )

    @cached_property
    def _terms(self) -> BasketTerms | None:
        """None unless all are spot, on the same margin, and pay flat rates or the same charges."""
        instruments, first = self._instruments, self._instruments[0]
        for one in instruments:
            if one.is_contract or one.is_foreign or one.contract_size != 1 or _has_own_rules(one):
                return None
        margins = {(one.leverage, one.short_margin, one.short_maintenance) for one in instruments}
        if len(margins) > 1 or len({one.rules.price_limits for one in instruments}) > 1:
            return None
        rates = [one.flat_rates[0] for one in instruments if one.flat_rates]
        is_flat = len(rates) == len(instruments)
        if not is_flat and any(one.rules is not first.rules for one in instruments):
            return None
        return BasketTerms(
            _one_or_each([one.lot for one in instruments]),
            _one_or_each([one.tick for one in instruments]),
            _one_or_each(rates) if is_flat else None,
            np.array(first.margins(1, 1)),
            np.array(first.margins(-1, 1)),
        )

    @cached_property
    def _quotes(self) -> Quotes:
        self._ledger.keep_columns(quotes := Quotes(self._timeline))
        return quotes

    def _place_as_arrays(
        self, numbers: Numbers, values: Floats, request: OrderRequest, sizing: int
    ) -> bool:
        """False if a position holds less than a whole lot, or an order would be rejected."""
        assert self._terms
        quotes, delisted = self._quotes, self._sizer.delisted
        if delisted or not self._timeline.in_step:
            is_listed = np.ones(len(self._instruments), bool) & (quotes.bars(slice(None)) >= 0)
            is_listed[[one.number for one in delisted]] = False
            if not (is_listed := is_listed[numbers]).all() and sizing != REBALANCE:
                return False
            numbers, values = numbers[is_listed], values[is_listed]
        held, lots = self._ledger.columns[0][numbers], _of(self._terms.lots, numbers)
        has_lots, in_units = lots > 0, lots == 1
        if isinstance(lots, np.ndarray):
            has_lots, in_units = has_lots.any(), in_units.all()
        if has_lots:
            sizes = held if in_units else np.abs(held) * (lots > 0)
            whole = np.rint(sizes) if in_units else round_all_down(sizes, np.minimum(lots, 1))
            if np.count_nonzero(whole != sizes):
                return False
        closes, closes_out = quotes.latest("close", numbers), values == 0
        wanted = tidy_all(values / np.where(closes > 0, closes, np.inf))
        is_sold = (wanted * held < 0) | closes_out
        kept = held * ~is_sold if (sells_out := np.count_nonzero(is_sold)) else held
        opening = wanted - kept if in_units else add_all(wanted, -kept)
        changes = np.copysign(round_all_down(np.abs(opening), lots), opening)
        if sells_out:
            changes = add_all(changes, kept - held)
        if sizing != REBALANCE and not (closes_out | (held != 0) | (changes != 0)).all():
            return False
        if has_lots:
            if not in_units:
                values, closes = values * (lots > 0), closes * (lots > 0)
            idle = np.maximum(np.abs(wanted) - np.abs(held + changes), 0) @ closes
            self._log.lot_rounding.add(float(np.abs(values).sum()), float(idle))
        if len(rows := changes.nonzero()[0]):
            first = self._orders.last_ref + 1
            self._orders.last_ref += len(rows)
            refs = np.arange(first, first + len(rows), dtype=np.int32)
            basket = Basket(numbers[rows], refs, held[rows], changes[rows], closes_out[rows])
            self._request, self._step, self._sizing = request, self._timeline.clock.index, sizing
            self._keep(basket)
            self._record(basket, slice(None), PLACED, ACCEPTED, "")
        return True

    def _record(self, basket: Basket, rows: Any, action: int, status: int, reason: str) -> None:
        log, changes = self._log, basket.changes[rows]
        log.orders.add_columns(
            len(changes),
            time=self._timeline.now,
            instrument=basket.numbers[rows].astype(np.int32),
            order=basket.refs[rows],
            action=action,
            status=status,
            side=np.sign(changes).astype(np.int8),
            quantity=np.abs(changes),
            label=log.texts[self._request.label],
            reason=log.texts[reason],
        )

    def unpack(self, rows: Any = slice(None)) -> list[Order]:
        """Turn the waiting basket, or some of its rows, into ordinary orders."""
        if self.basket is None:
            return []
        leaves = np.zeros(len(self.basket.refs), bool)
        leaves[rows] = True
        orders = list(map(self._as_order, *(column[leaves].tolist() for column in self.basket)))
        self._keep(self.basket.take(~leaves))
        return orders

    def _keep(self, basket: Basket | None) -> None:
        self.basket = basket if basket and len(basket.refs) else None
        self._sizer.before_order = self.unpack if self.basket else None

    def _as_order(
        self, number: int, ref: int, held: float, change: float, closes_out: bool
    ) -> Order:
        position, tape = self._ledger.positions[number], self._instruments[number].tape
        side, cursor = 1 if change > 0 else -1, tape.cursor
        sizing = (FIXED, None) if closes_out else (self._sizing, held)
        reduces = abs(change) <= -side * held
        order = Order(ref, position, side, abs(change), self._request, self._step, reduces, *sizing)
        order.bar = bar = cursor.index - (cursor.steps[cursor.index] > self._step)
        order.status = ACCEPTED
        if cursor.steps[bar] != self._step or tape.arrives_late:
            order.not_before = self._timeline.known_at[self._step]
        self._orders.restore(order)
        return order

    @contextmanager
    def unpacked(self, instrument: Instrument) -> Iterator[None]:
        """For a split or a delisting, the instrument's order in the basket is an ordinary one."""
        basket = self.basket
        if basket is None:
            yield
            return
        is_own = basket.numbers == instrument.number
        orders = self.unpack(is_own)
        self._keep(None)
        yield
        for order in orders:
            if order.alive():
                self._orders.take_off_book(order)
            basket = basket._replace(
                held=np.where(is_own, order.position.quantity, basket.held),
                changes=np.where(is_own, order.side * order.quantity, basket.changes),
            ).take(~is_own | order.alive())
        self._keep(basket)

    def meet_open(self, step: int) -> None:
        """Unpack the orders that do not simply trade at this step's open."""
        assert self.basket and self._terms
        numbers, quotes, timeline = self.basket.numbers, self._quotes, self._timeline
        waits = quotes.latest("halted", numbers)
        if not timeline.in_step:
            is_fresh = quotes.are_fresh(numbers)
            opened = quotes.latest("opens_at", numbers) < timeline.known_at[self._step]
            waits |= True if np.count_nonzero(is_fresh & opened) else ~is_fresh
        if self._terms.flat_rates is None:  # rates go by date, and the arrays take one
            days = quotes.latest("days", numbers)
            waits |= bool(np.count_nonzero((days != timeline.days[step]) & ~waits))
        if share := self._execution.volume_share:
            volumes = quotes.latest("volume", numbers)
            is_over = np.abs(self.basket.changes) > tidy_all(volumes * share)
            waits |= bool(np.count_nonzero(is_over & (volumes > 0) & ~waits))
        if limits := self._instruments[0].rules.price_limits:
            is_flat = quotes.latest("high", numbers) == quotes.latest("low", numbers)
            for row in (is_flat & ~waits).nonzero()[0].tolist():
                tape, side = timeline.tapes[numbers[row]], np.sign(self.basket.changes[row])
                waits[row] = limits.block(side, tape, tape.cursor.index)
        if np.count_nonzero(waits):
            self.unpack(waits)

    def fill_sales(self) -> None:
        """Fill the basket's orders that only reduce a position."""
        basket = self.basket
        assert basket
        held, changes = basket.held, basket.changes
        reduces = (held * changes < 0) & (np.abs(changes) <= np.abs(held))
        if len(rows := reduces.nonzero()[0]):
            sales = basket.take(rows)
            self._book(sales, *self._prices(sales))
            self._keep(basket.take((~reduces).nonzero()[0]))

    @property
    def can_wait_its_turn(self) -> bool:
        """Whether what is left of the basket has no bearing on older orders that open."""
        basket = self.basket
        return basket is None or (
            self._sizing != REBALANCE and min(basket.held.min(), basket.changes.min()) >= 0
        )

    def fill_basket(self) -> list[Order]:
        """Fill what is left of it. Returns, unpacked, the orders that need a look at the funds."""
        if self.basket and not self._sales_only_bring_cash(self.basket):
            self.fill_sales()
        if (basket := self.basket) is None:
            return []
        if self._sizing != REBALANCE:
            return self._fill_while_funded(basket)
        self._keep(None)
        closing = _closing(basket)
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
        assert self._terms
        is_plain = self._sizing == REBALANCE and self._terms.flat_rates is not None
        is_plain &= not self._ledger.on_margin
        return is_plain and not np.count_nonzero(basket.held + basket.changes < 0)

    def _fill_while_funded(self, basket: Basket) -> list[Order]:
        assert self._terms
        paid, opens = self._prices(basket)
        costs = basket.changes * paid
        if self._terms.flat_rates is None:
            for rows, *_, amounts in self._charges(basket.numbers, costs > 0, basket.changes, paid):
                costs[rows] += amounts
        else:
            costs *= 1 + _of(self._terms.flat_rates, basket.numbers)
        funds = self._margin.free_funds(1) * (1 - 1e-12) - len(costs) / GRAINS
        count = int(costs.cumsum().searchsorted(funds)) if self.can_wait_its_turn else 0
        if count:
            self._book(basket.take(slice(count)), paid[:count], opens[:count])
        self._keep(basket.take(slice(count, None)))
        return self.unpack()

    def _prices(self, basket: Basket) -> tuple[Floats, Floats]:
        """What each order pays at the open, and that open."""
        opens = self._quotes.latest("open", basket.numbers)
        if not (share := self._execution.slip_share):
            return opens, opens
        assert self._terms
        sides, ticks = np.sign(basket.changes), _of(self._terms.ticks, basket.numbers)
        return all_to_tick(tidy_all(opens + sides * (opens * share)), ticks, sides), opens

    def _funded(self, basket: Basket, closing: Floats, prices: Floats) -> Basket:
        """As `fund`."""
        terms, buying = self._terms, basket.changes > 0
        assert terms
        wanted = np.abs(basket.changes) - closing
        if reverses := np.count_nonzero(wanted * closing):
            wanted = add_all(np.abs(basket.changes), -closing)
        is_long = buying | (wanted == 0)
        has_shorts = np.count_nonzero(is_long) < len(is_long)
        buying_at = prices * buying
        selling_at = prices - buying_at
        fixed = -(closing @ buying_at * terms.short + closing @ selling_at * terms.long)
        for_a_unit = terms.long[:, None] * buying_at
        if has_shorts:
            for_a_unit += terms.short[:, None] * selling_at
        if terms.flat_rates is not None:
            fees = prices * _of(terms.flat_rates, basket.numbers)
            fixed, for_a_unit = fixed + closing @ fees, for_a_unit + fees

        def uses(opening: Floats) -> Floats:
            total = for_a_unit @ opening + fixed
            if terms.flat_rates is None:
                charges = self._charges(basket.numbers, buying, closing + opening, prices)
                total += sum(amounts.sum() for *_, amounts in charges)
            return total

        opening = self._shrunk(wanted, _of(terms.lots, basket.numbers), uses, is_long)
        if opening is wanted:
            return basket
        sizes = add_all(closing, opening) if reverses else closing + opening
        funded = basket._replace(changes=np.copysign(sizes, basket.changes))
        is_cut = opening < wanted
        if np.count_nonzero(sizes) < len(sizes):
            self._record(basket, sizes == 0, CHANGED, CANCELED, SHRUNK)
            is_cut &= sizes != 0
        self._record(funded, is_cut.nonzero()[0], CHANGED, ACCEPTED, SHRUNK)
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
        assert self._terms
        numbers, changes, log = basket.numbers, basket.changes, self._log
        sizes = np.abs(changes)
        notional = sizes * prices
        if self._terms.flat_rates is None:
            costs = self._record_charges(numbers, changes > 0, sizes, prices)
        else:
            costs = {"commission": notional * _of(self._terms.flat_rates, numbers)}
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
            label=log.texts[self._request.label],
            stamp=self._quotes.stamps(numbers),
            bar=self._quotes.bars(numbers),
            order=basket.refs,
            completes=True,
            notional=notional,
            **costs,
        )
        if self._orders.on_change:  # one is enough to wake the strategy
            self._orders.on_change(int(numbers[0]))

    @cached_property
    def _counts_day_trades(self) -> bool:
        return any(one.counts_day_trades for one in self._instruments)

    def _note_for_later_fills(self, basket: Basket, notional: Floats) -> None:
        """The broker may yet sell at this bar's close, to raise cash."""
        sizes = np.abs(basket.changes)
        opening = np.maximum(add_all(sizes, -_closing(basket)), 0)
        columns = sizes, np.copysign(opening, basket.changes), notional * opening / sizes
        for number, size, opened, cost in zip(
            *(column.tolist() for column in (basket.numbers, *columns)), strict=True
        ):
            instrument = self._instruments[number]
            bar = instrument.tape.cursor.index
            if self._execution.volume_share:
                self._execution.volume_used[instrument.symbol] = bar, size
            if instrument.counts_day_trades:
                self._day_trades.opened[instrument.symbol] = instrument.tape.days[bar], opened, cost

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
