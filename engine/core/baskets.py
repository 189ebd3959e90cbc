"""Many market orders that are placed together, and wait for the next open as arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.amounts import (
    Floats,
    add_all,
    round_all_down,
    tidy_all,
)
from foretrade.engine.core.events import PLACED, EventLog
from foretrade.engine.core.execution import Execution
from foretrade.engine.core.instrument import PERPETUAL, Instrument
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.limits import FillLimits
from foretrade.engine.core.order import (
    ACCEPTED,
    FIXED,
    MARKET,
    REBALANCE,
    Order,
    OrderRequest,
)
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.quotes import Numbers, Quotes
from foretrade.engine.core.sizing import OrderSizer
from foretrade.engine.core.timeline import Timeline
from foretrade.feeds.time.clock import DAY_NS

_FEWEST_FOR_ARRAYS = 12


class Basket(NamedTuple):
    """Market orders that are kept as arrays until they fill, or someone needs them one by one."""

    numbers: Numbers
    refs: NDArray[np.int32]
    held: Floats
    changes: Floats
    closes_out: NDArray[np.bool_]

    def take(self, rows: Any) -> Basket:
        return Basket._make([column[rows] for column in self])

    @property
    def closing(self) -> Floats:
        """How much of its position each order closes."""
        return np.minimum(np.abs(self.held), np.abs(self.changes)) * (self.held * self.changes < 0)


class BasketTerms(NamedTuple):
    """What the instruments have in common. A term that differs is an array."""

    lots: Any
    ticks: Any
    flat_rates: Any
    """None if the first instrument's rules give everyone's charges."""
    margins: tuple[tuple[float, float], tuple[float, float]]
    """What a long's unit of value, and a short's, counts towards the margin model's two limits."""


def _one_or_each(values: list[float]) -> Any:
    return values[0] if len(set(values)) == 1 else np.array(values)


def term_of(term: Any, numbers: Numbers) -> Any:
    return term[numbers] if isinstance(term, np.ndarray) else term


def _has_own_rules(one: Instrument) -> bool:
    """Whether its orders must go one by one."""
    day_trades = one.counts_day_trades and one.tape.length < DAY_NS
    charges = one.fee_in_asset, day_trades, one.confirm_charges
    return any((one.tape.lacks_opens, one.min_quantity, one.min_notional, *charges))


def _terms_of(instruments: list[Instrument]) -> BasketTerms | None:
    """None unless all are spot, on the same margin, and pay flat rates or the same charges."""
    first = instruments[0]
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
        (first.margins(1, 1), first.margins(-1, 1)),
    )


class Baskets:
    def __init__(
        self,
        instruments: list[Instrument],
        timeline: Timeline,
        ledger: Ledger,
        orders: OrderManager,
        sizer: OrderSizer,
        limits: FillLimits,
        execution: Execution,
        log: EventLog,
    ) -> None:
        self._instruments, self._timeline, self._ledger = instruments, timeline, ledger
        self._orders, self._sizer, self._limits = orders, sizer, limits
        self._execution, self._log = execution, log
        self.basket: Basket | None = None
        self.request, self._step, self.sizing = OrderRequest(), -1, REBALANCE
        """Of the waiting basket. A rebalance's purchases shrink alike, and others fill in turn."""

    def place(self, numbers: Numbers, values: Floats, request: OrderRequest, sizing: int) -> bool:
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
        suits = self._suits_arrays(request)
        return suits and self._place_as_arrays(numbers, values, request, sizing)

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
        terms = not self._orders.working and self._suits_arrays(request) and self.terms
        return bool(terms and terms.flat_rates is not None)

    def _suits_arrays(self, request: OrderRequest) -> bool:
        """Whether only the rules that a basket follows can bear on these orders."""
        return self._are_plain_orders(request) and self.terms is not None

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
    def terms(self) -> BasketTerms | None:
        return _terms_of(self._instruments)

    @cached_property
    def quotes(self) -> Quotes:
        self._ledger.keep_columns(quotes := Quotes(self._timeline))
        return quotes

    def _place_as_arrays(
        self, numbers: Numbers, values: Floats, request: OrderRequest, sizing: int
    ) -> bool:
        """False if a position holds less than a whole lot, or an order would be rejected."""
        assert self.terms
        quotes, delisted = self.quotes, self._sizer.delisted
        if delisted or not self._timeline.in_step:
            is_listed = np.ones(len(self._instruments), bool) & (quotes.bars(slice(None)) >= 0)
            is_listed[[one.number for one in delisted]] = False
            if not (is_listed := is_listed[numbers]).all() and sizing != REBALANCE:
                return False
            numbers, values = numbers[is_listed], values[is_listed]
        held, lots = self._ledger.columns[0][numbers], term_of(self.terms.lots, numbers)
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
            idle = np.maximum(np.abs(wanted) - np.abs(held + changes), 0).dot(closes)
            self._log.lot_rounding.add(float(np.abs(values).sum()), float(idle))
        if len(rows := changes.nonzero()[0]):
            first = self._orders.last_ref + 1
            self._orders.last_ref += len(rows)
            refs = np.arange(first, first + len(rows), dtype=np.int32)
            basket = Basket(numbers[rows], refs, held[rows], changes[rows], closes_out[rows])
            self.request, self._step, self.sizing = request, self._timeline.clock.index, sizing
            self.keep(basket)
            self.record(basket, slice(None), PLACED, ACCEPTED, "")
        return True

    def record(self, basket: Basket, rows: Any, action: int, status: int, reason: str) -> None:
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
            label=log.texts[self.request.label],
            reason=log.texts[reason],
        )

    def unpack(self, rows: Any = slice(None)) -> list[Order]:
        """Turn the waiting basket, or some of its rows, into ordinary orders."""
        if self.basket is None:
            return []
        leaves = np.zeros(len(self.basket.refs), bool)
        leaves[rows] = True
        orders = list(map(self._as_order, *(column[leaves].tolist() for column in self.basket)))
        self.keep(self.basket.take(~leaves))
        return orders

    def keep(self, basket: Basket | None) -> None:
        self.basket = basket if basket and len(basket.refs) else None
        self._sizer.before_order = self.unpack if self.basket else None

    def _as_order(
        self, number: int, ref: int, held: float, change: float, closes_out: bool
    ) -> Order:
        position, tape = self._ledger.positions[number], self._instruments[number].tape
        side, cursor = 1 if change > 0 else -1, tape.cursor
        sizing = (FIXED, None) if closes_out else (self.sizing, held)
        reduces = abs(change) <= -side * held
        order = Order(ref, position, side, abs(change), self.request, self._step, reduces, *sizing)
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
        self.keep(None)
        yield
        for order in orders:
            if order.alive():
                self._orders.take_off_book(order)
            basket = basket._replace(
                held=np.where(is_own, order.position.quantity, basket.held),
                changes=np.where(is_own, order.side * order.quantity, basket.changes),
            ).take(~is_own | order.alive())
        self.keep(basket)

    def meet_open(self, step: int) -> None:
        """Unpack the orders that do not simply trade at this step's open."""
        assert self.basket and self.terms
        numbers, quotes, timeline = self.basket.numbers, self.quotes, self._timeline
        waits = quotes.latest("halted", numbers)
        if not timeline.in_step:
            is_fresh = quotes.are_fresh(numbers)
            opened = quotes.latest("opens_at", numbers) < timeline.known_at[self._step]
            waits |= True if np.count_nonzero(is_fresh & opened) else ~is_fresh
        if self.terms.flat_rates is None:  # rates go by date, and the arrays take one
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
