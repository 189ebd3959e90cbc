"""Capital-gains tax: the account's events go into the tax book, and its bills are paid."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from math import copysign
from operator import attrgetter

from foretrade.engine.core.amounts import add
from foretrade.engine.core.charges import exact_money
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.core.events import FILL, SPLIT, AccountEvent, EventLog
from foretrade.engine.core.instrument import FUTURE, PERPETUAL, Instrument
from foretrade.engine.core.ledger import DIVIDEND_IN_PRICE, TAX_PAYMENT, YEAR_END, Ledger
from foretrade.engine.core.position import Position
from foretrade.engine.core.schedule import TAX, Schedule
from foretrade.engine.core.tape import Tape
from foretrade.engine.core.timeline import Timeline
from foretrade.engine.costs.money import ZERO, exact
from foretrade.engine.tax import TaxBook, tax_book
from foretrade.feeds.terms import FUNDING
from foretrade.feeds.time.clock import DAY_NS

_exact_quantity = lru_cache(maxsize=256)(exact)


def _has_times(tape: Tape) -> bool:
    """Whether its stamps are moments, which may fall on another date for the taxpayer."""
    return tape.zone is not None and tape.length < DAY_NS


def _new_year(day: int) -> int:
    return date.fromordinal(day).replace(month=1, day=1).toordinal()


class Taxes:
    def __init__(
        self,
        config: BrokerConfig,
        instruments: list[Instrument],
        ledger: Ledger,
        timeline: Timeline,
        schedule: Schedule,
        log: EventLog,
    ) -> None:
        self._instruments, self._ledger = instruments, ledger
        self._timeline, self._schedule, self._log = timeline, schedule, log
        self._book = tax_book(config)
        self._has_times = any(map(_has_times, timeline.tapes))
        self._entered = 0
        self.due_day: int | None = None
        self.bases: dict[str, float] = {}
        """Each foreign contract's signed notional, at the exchange rates of its opening fills."""
        self._contracts: set[Instrument] = set()

    def start(self, day: int) -> None:
        if self._book.taxed:
            self.collect_on(self._book.next_due(day - self._has_times))

    def collect_on(self, day: int) -> None:
        self.due_day = day
        self._schedule.on_day(day - self._has_times, TAX, self._collect)

    def _collect(self) -> None:
        today = self.day(self._timeline.clock.index)
        if today < (self.due_day or 0):  # the taxpayer's day begins later than the market's
            self._schedule.at(self._timeline.now + 1, self._collect)
            return
        self._mark_to_market(today)
        self._ledger.pay(TAX_PAYMENT, -float(self.book().collect(today)))
        self.collect_on(self._book.next_due(today))

    def _mark_to_market(self, today: int) -> None:
        """On the first step of a year, note what each future was worth at the old one's end."""
        timeline, before = self._timeline, self._timeline.clock.index - 1
        held = [one for one in self._ledger.held if one.instrument.kind == FUTURE]
        if held and self.day(before) < _new_year(today):
            self.book()  # it brings `bases` up to date
            for position in held:
                tape = position.instrument.tape
                close = tape.close[tape.cursor.index - timeline.is_fresh(tape)]
                multiplier = float(position.instrument.multipliers(timeline.known_at[before]))
                worth = float(self._worth(position, close, multiplier))
                self._ledger.note_for_tax(YEAR_END, worth, position.instrument)

    def _worth(self, position: Position, price: float, multiplier: float) -> Decimal:
        """What the book would take for closing it. A contract converts only its P&L."""
        instrument, quantity = position.instrument, position.quantity
        if instrument.symbol not in self.bases:
            return exact_money(quantity * price * multiplier)
        profit = instrument.value(quantity, position.price, price, multiplier)
        return exact_money(self.bases[instrument.symbol] + profit)

    def _foreign_trades(self, symbol: str, event: AccountEvent) -> list[tuple[float, float]]:
        """A foreign contract's fill as quantities and values whose gain is the P&L that it made."""
        before, basis = add(event.position, -event.quantity), self.bases.pop(symbol, 0.0)
        trades, opened = [], event.quantity
        if before * event.quantity < 0:
            closed = copysign(min(abs(before), abs(event.quantity)), event.quantity)
            part, profit = basis * abs(closed / before), event.amount + event.commission + event.tax
            trades.append((closed, abs(part + profit)))
            basis, opened = basis - part, add(event.quantity, -closed)
        if opened:
            trades.append((opened, value := event.notional * opened / event.quantity))
            basis += copysign(value, opened)
        if event.position:
            self.bases[symbol] = basis
        return trades

    def day(self, step: int) -> int:
        """The taxpayer's date at a step."""
        day = self._timeline.days[step]
        return self._book.day_of(self._timeline.stamps[step], day) if self._has_times else day

    def book(self) -> TaxBook:
        """The tax book, brought up to date with the events."""
        self.enter(self._book, self._log.account.iter_since(self._entered))
        self._entered = len(self._log.account)
        return self._book

    def skip_events(self) -> None:
        """Take the events so far as entered, for a book that was restored."""
        self._entered = len(self._log.account)

    def owed(self) -> float:
        """The unpaid tax on all gains and income so far."""
        step = self._timeline.clock.index
        return float(self.book().owed(self.day(step))) if self._book.taxed and step >= 0 else 0.0

    def deferred(self) -> float:
        """What selling everything at the last close would add to `owed`."""
        if not (self._book.taxed and self._ledger.held):
            return 0.0
        ledger, book, notionals = self._ledger, self.book(), {}
        for one in ledger.held:
            price, multiplier = ledger.mark(one.instrument), one.instrument.multiplier
            notionals[one.instrument.symbol] = self._worth(one, price, multiplier)
        return float(book.deferred(self.day(self._timeline.clock.index), notionals))

    def apart(self) -> Taxes:
        """These as they were before any event, to `enter` events in another book."""
        other = copy(self)
        other.bases, other._contracts = {}, set()
        return other

    def enter(self, book: TaxBook, events: Iterable[AccountEvent]) -> None:
        if (year_end := self._log.texts.get(YEAR_END)) is None:
            return self._enter_trades_and_income(book, events)
        for is_mark, group in groupby(
            events, lambda one: one.label == year_end and one.kind != FILL
        ):
            for time, marks in groupby(group, attrgetter("time")) if is_mark else ():
                step = self._timeline.step_at(time)
                worth = {
                    self._instruments[m.instrument].symbol: exact_money(m.notional) for m in marks
                }
                book.mark_to_market(
                    self._timeline.stamps[step - 1], _new_year(self.day(step)) - 1, worth
                )
            if not is_mark:
                self._enter_trades_and_income(book, group)
        return None

    def _enter_trades_and_income(self, book: TaxBook, events: Iterable[AccountEvent]) -> None:
        names = self._log.texts.names
        for event in events:
            if event.instrument < 0:
                if names[event.label] == "interest":
                    book.interest(self.day(self._timeline.step_at(event.time)), exact(event.amount))
                continue
            instrument = self._instruments[event.instrument]
            tape = instrument.tape
            if instrument.is_contract and instrument not in self._contracts:
                self._contracts.add(instrument)
                book.set_kind(
                    tape.symbol, "perpetual" if instrument.kind == PERPETUAL else "future"
                )
            if event.kind == FILL:  # a delisted symbol is taxed as of its last bar
                stamp, day = tape.stamps[event.bar], tape.days[event.bar]
            else:
                stamp, day = event.stamp, self._timeline.days[self._timeline.step_at(event.time)]
                stamp -= names[event.label] == FUNDING  # it is for the time before
            if self._has_times and _has_times(tape):
                day = book.day_of(stamp, day)
            quantity, notional = _exact_quantity(event.quantity), exact_money(event.notional)
            if event.kind == FILL and instrument.is_contract and instrument.is_foreign:
                for part, value in self._foreign_trades(tape.symbol, event):
                    fees = exact_money((event.commission + event.tax) * part / event.quantity)
                    book.trade(stamp, day, tape.symbol, exact(part), exact_money(value), fees)
            elif event.kind == FILL:
                if not event.position:  # the lots end with the position, whatever the rounding
                    quantity = -book.held(tape.symbol) if quantity % 1 else quantity
                fees = exact_money(event.commission + event.tax)
                book.trade(stamp, day, tape.symbol, quantity, notional, fees)
            elif event.kind == SPLIT:
                book.split(day, tape.symbol, exact(event.price), exact(event.position) + quantity)
                if quantity:
                    book.trade(stamp, day, tape.symbol, -quantity, notional, ZERO)
            elif names[event.label] == FUNDING:
                book.funding(day, tape.symbol, exact(event.amount))
            elif names[event.label] == "dividend":
                book.dividend(day, tape.symbol, exact(event.amount))
            elif names[event.label] == DIVIDEND_IN_PRICE:
                book.dividend(day, tape.symbol, notional, in_price=True)
