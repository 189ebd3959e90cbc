"""Cash and positions. Only the ledger changes them, and each change is an event."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import fsum
from typing import Any

import numpy as np

from foretrade.engine.core.amounts import GRAINS, Floats, add, add_all, tidy
from foretrade.engine.core.events import (
    CASH_FLOW,
    FILL,
    NO_INSTRUMENT,
    SPLIT,
    AccountEvent,
    EventLog,
    Rows,
)
from foretrade.engine.core.instrument import ForeignInstrument, Instrument
from foretrade.engine.core.order import Fill, Order
from foretrade.engine.core.position import Position, PositionInColumns
from foretrade.engine.core.quotes import Numbers, Quotes
from foretrade.engine.core.tape import Tape
from foretrade.engine.core.timeline import Timeline

DEPOSIT, TAX_PAYMENT = "deposit", "capital_gains_tax"
DIVIDEND_IN_PRICE, YEAR_END = "dividend_in_price", "year_end"


class Ledger:
    def __init__(
        self,
        cash: float,
        instruments: list[Instrument],
        timeline: Timeline,
        log: EventLog,
        owners: int = 1,
    ) -> None:
        self._timeline, self._clock, self._log = timeline, timeline.clock, log
        self.positions = [Position(one) for one in instruments]
        self.is_shared = owners > 1
        self.owned = [self.positions]
        """Each strategy's own part of each position."""
        if self.is_shared:
            self.owned = [[Position(one) for one in instruments] for _ in range(owners)]
        self.held: dict[Position, None] = {}
        self.on_margin: dict[Position, None] = {}
        """The positions that are short, leveraged or in contracts."""
        self.bar_is_open = False
        """While orders fill within a bar, its close is not known: positions count at its open."""
        self.opened_early: dict[Instrument, int] = {}
        """Long bars whose open has been traded before they closed."""
        self.on_change: Callable[[Position], None] = lambda position: None
        self.quotes: Quotes | None = None
        self.columns = np.empty((0, 0))
        """Like `quotes`, set by `keep_columns`: a row for each of a position's figures."""
        self._valued_at: int | None = None
        """Twice the step at which the positions were worth `_value`, plus one at its open."""
        self._value, self._baskets = 0.0, 0
        self.start_with(cash)

    def start_with(self, cash: float) -> None:
        self.restore(cash, round(cash * GRAINS), 0.0)

    def restore(self, starting_cash: float, grains: int, paid_in: float) -> None:
        self.starting_cash, self.grains, self.cash = starting_cash, grains, grains / GRAINS
        self.paid_in = paid_in
        """Deposits, less withdrawals and capital-gains tax: cash that says nothing of trading."""

    def keep_columns(self, quotes: Quotes) -> None:
        """From now on keep the positions as arrays. All must be spot, on the same terms."""
        names = PositionInColumns.FIGURES
        figures = [[getattr(one, name) for one in self.positions] for name in names]
        self.quotes, self.columns = quotes, np.array(figures, float)
        for position in self.positions:
            position.columns, position.__class__ = self.columns.data, PositionInColumns

    def margined(self) -> list[Position]:
        """`on_margin`, in the sequence of the instruments."""
        return sorted(self.on_margin, key=lambda position: position.instrument.number)

    def mark(self, instrument: Instrument) -> float:
        """The latest price that is known."""
        tape = instrument.tape
        bar = tape.cursor.index
        if self.opened_early and self.opened_early.get(instrument) == bar + 1:
            return tape.open[bar + 1]
        if self.bar_is_open and tape.cursor.steps[bar] == self._clock.index:
            return tape.open[bar]
        return tape.close[bar]

    def follow_rates(self) -> None:
        """Have instruments in other currencies convert at the rates that this ledger can know."""
        for position in self.positions:
            if isinstance(position.instrument, ForeignInstrument):
                position.instrument.known_until = self._known_until

    def _known_until(self, tape: Tape) -> int:
        timeline = self._timeline
        if not self.bar_is_open:
            return timeline.now
        if timeline.is_fresh(tape):
            return tape.opens_at[tape.cursor.index]
        return timeline.known_at[max(self._clock.index - 1, 0)]

    def value(self, position: Position) -> float:
        instrument = position.instrument
        return instrument.value(position.quantity, position.price, self.mark(instrument))

    def notional(self, position: Position) -> float:
        instrument = position.instrument
        return position.quantity * self.mark(instrument) * instrument.multiplier

    def notionals(self, owner: int) -> Floats:
        """Of each of an owner's positions that is large enough to sell."""
        if self.quotes and not self.bar_is_open:
            return np.asarray(self.columns[1] * self.quotes.latest("close"))
        return np.array([one.size and self.notional(one) for one in self.owned[owner]], float)

    def exposures(self) -> tuple[float, float]:
        """The notional of all the longs, and of all the shorts. For an account with `columns`."""
        assert self.quotes
        marks = self.quotes.latest("close")
        if self.bar_is_open:
            marks = np.where(self.quotes.are_fresh(), self.quotes.latest("open"), marks)
        values = self.columns[0] * marks
        return float(np.maximum(values, 0).sum()), float(-np.minimum(values, 0).sum())

    @property
    def moment(self) -> tuple[int, bool, int]:
        """It changes whenever the marks may have, or positions without a call of `on_change`."""
        return self._clock.index, self.bar_is_open, self._baskets

    def equity(self) -> float:
        """Cash and positions at their marks. Cheap to ask between one fill and the next."""
        if not self.held:
            return self.cash
        moment = 2 * self._clock.index + self.bar_is_open
        if self._valued_at != moment:
            if self.quotes and not self.bar_is_open:
                values = self.columns[0] * self.quotes.latest("close")
                self._value = float(np.add.reduce(values, dtype=np.longdouble))
            else:
                self._value = fsum(self._values())
            self._valued_at = moment
        return self.cash + self._value

    def _values(self) -> Iterator[float]:
        at_close = not (self.bar_is_open or self.opened_early)
        for position in self.held:
            instrument = position.instrument
            if at_close and not instrument.is_contract:  # as `value`, in a third of the time
                tape = instrument.tape
                yield position.quantity * tape.close[tape.cursor.index] * instrument.multiplier
            else:
                yield self.value(position)

    def revalue(self) -> None:
        self._valued_at = None

    def open_early(self, instrument: Instrument, bar: int) -> None:
        self.opened_early[instrument] = bar
        self._changed(self.positions[instrument.number])

    def fill(
        self,
        order: Order,
        bar: int,
        quantity: float,
        price: float,
        notional: float,
        commission: float,
        tax: float,
        slippage: float,
    ) -> None:
        """Book a fill of a signed quantity."""
        instrument, step, log = order.instrument, self._clock.index, self._log
        position = self.positions[instrument.number]
        is_valued = self._valued_at == 2 * step + self.bar_is_open
        if is_valued:
            self._value -= self.value(position)
        realised = position.add(quantity, price)
        if is_valued:
            self._value += self.value(position)
        if self.is_shared:
            order.position.add(quantity, price)
        proceeds = realised if instrument.is_contract else -order.side * notional
        grains = round((proceeds - commission - tax) * GRAINS)
        self.grains += grains
        self.cash = self.grains / GRAINS
        self._reindex(position)
        if order.fills is not None:
            row, charges, before = len(log.account), commission + tax, order.position.prior_price
            order.fills.append(
                Fill(row, step, bar, abs(quantity), price, charges, position.quantity, before)
            )
        events, tape = log.account, instrument.tape
        # A symbol that is settled after its last bar gets that bar's price, but not its date.
        stamp = tape.stamps[bar] if tape.cursor.steps[bar] >= step else self._timeline.stamps[step]
        events.write(
            events.pack(
                self._timeline.known_at[step],
                instrument.number,
                FILL,
                log.texts[order.label],
                grains / GRAINS,
                stamp,
                bar,
                order.ref,
                order.filled >= order.quantity,
                quantity,
                price,
                notional,
                commission,
                tax,
                slippage,
                position.quantity,
                position.price,
            )
        )

    def pay(
        self, name: str, amount: float, instrument: Instrument | None = None, stamp: int = 0
    ) -> None:
        """Add cash that no order brought, or with a negative amount take it."""
        if amount := round(amount * GRAINS) / GRAINS:
            number = instrument.number if instrument else NO_INSTRUMENT
            event = (self._timeline.now, number, CASH_FLOW, self._log.texts[name], amount)
            self._book(AccountEvent(*event, stamp or self._timeline.stamp))

    def note_for_tax(self, name: str, amount: float, instrument: Instrument) -> None:
        """No cash moves, as for a dividend that an adjusted price holds, but tax must know."""
        label, timeline = self._log.texts[name], self._timeline
        event = (timeline.now, instrument.number, CASH_FLOW, label, 0.0, timeline.stamp)
        self._book(AccountEvent(*event, notional=amount))

    def split(
        self, instrument: Instrument, ratio: float, due: float, rescale: Callable[[float], float]
    ) -> None:
        """Rescale each owner's position, and pay cash for the rest of what is `due`."""
        number, tape = instrument.number, instrument.tape
        position, held = self.positions[number], 0.0
        for positions in self.owned:
            held = add(held, kept := rescale(positions[number].quantity))
            if self.is_shared:
                positions[number].set(kept, positions[number].price / ratio)
        fraction, bar = add(due, -held), tape.cursor.index
        proceeds = tidy(fraction * tape.close[bar - 1] / ratio * instrument.multiplier)
        self._book(
            AccountEvent(
                *(self._timeline.now, number, SPLIT, self._log.texts["split"], 0.0),
                stamp=tape.stamps[bar],
                bar=bar,
                quantity=fraction,
                price=ratio,
                notional=abs(proceeds),
                position=held,
                entry_price=position.price / ratio,
            )
        )
        self.pay("cash_in_lieu", proceeds, instrument)

    def book_fills(self, fills: Rows) -> None:
        """Book many fills at once. Each gives its new position."""
        self._log.account.extend(fills)
        self.grains += int(np.rint(fills["amount"] * GRAINS).sum(dtype=np.longdouble))
        self.cash = self.grains / GRAINS
        positions = self.positions
        # Only each instrument's last two leave a trace.
        rows = fills["instrument"].argsort(kind="stable")
        numbers = np.append(fills["instrument"][rows], (-1, -1))
        fills = fills[np.sort(rows[numbers[2:] != numbers[:-2]])]
        columns = (fills[name].tolist() for name in ("instrument", "position", "entry_price"))
        for number, quantity, price in zip(*columns, strict=True):
            position = positions[number]
            position.prior_size = before = position.size
            position.quantity = position.size = quantity
            position.price = price
            if before * quantity <= 0:
                self._reindex(position)
        self._baskets += 1
        self.revalue()

    def book_basket(
        self, numbers: Numbers, changes: Floats, prices: Floats, proceeds: Floats, **fields: Any
    ) -> None:
        """As `fill` and `Position.add`, for one fill in each of many instruments."""
        quantities, sizes, entry_prices, prior_sizes = self.columns
        held, entry = quantities[numbers], entry_prices[numbers]
        after = add_all(held, changes)
        adds, turns = np.abs(after) > np.abs(held), (held * after <= 0).nonzero()[0]
        averages = (entry * held + prices * (after - held)) / np.where(adds, after, 1.0)
        entry = np.where(adds, averages, entry)
        if len(turns):
            entry[turns] = prices[turns] * (after[turns] != 0)
        prior_sizes[numbers], entry_prices[numbers] = held, entry
        quantities[numbers] = sizes[numbers] = after
        grains = np.rint(proceeds * GRAINS)
        self.grains += int(np.add.reduce(grains, dtype=np.longdouble))
        self.cash = self.grains / GRAINS
        self._log.account.add_columns(
            len(numbers),
            time=self._timeline.now,
            kind=FILL,
            instrument=numbers.astype(np.int32),
            amount=grains / GRAINS,
            quantity=changes,
            price=prices,
            position=after,
            entry_price=entry,
            **fields,
        )
        for number in numbers[turns].tolist():
            self._reindex(self.positions[number])
        self._baskets += 1
        self.revalue()

    def _book(self, event: AccountEvent) -> None:
        self._log.account.append(event)
        self.replay((event,))

    def replay(self, events: Iterable[AccountEvent]) -> None:
        """Take events that are in the log already. They are all it takes to rebuild the account."""
        for event in events:
            self.grains += round(event.amount * GRAINS)
            if event.kind != CASH_FLOW:
                self.positions[event.instrument].set(event.position, event.entry_price)
                self._changed(self.positions[event.instrument])
            elif self._log.texts.names[event.label] in (DEPOSIT, TAX_PAYMENT):
                self.paid_in += event.amount
        self.cash = self.grains / GRAINS

    def set_position(self, position: Position, quantity: float, price: float) -> None:
        """Put back a position that was saved."""
        position.set(quantity, price)
        self._changed(self.positions[position.instrument.number])

    def _changed(self, position: Position) -> None:
        self.revalue()
        self._reindex(position)

    def _reindex(self, position: Position) -> None:
        quantity, instrument = position.quantity, position.instrument
        if quantity:
            self.held[position] = None
        else:
            self.held.pop(position, None)
        if quantity and (quantity < 0 or instrument.leverage != 1 or instrument.is_contract):
            self.on_margin[position] = None
        elif self.on_margin:
            self.on_margin.pop(position, None)
        self.on_change(position)
