"""Trades: the fills of a symbol from flat to flat. A reversal ends one and starts the next."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.amounts import Floats, tidy_all
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.events import CASH_FLOW, FILL, SPLIT, EventColumns
from foretrade.engine.core.tape import Tape, view


def _shares(tape: Tape) -> Floats | None:
    """What one share has become by each bar, if the tape has a split."""
    if not (splits := {bar: split for bar, (split, _) in tape.actions.items() if split != 1}):
        return None
    shares = np.ones(len(tape))
    shares[list(splits)] = list(splits.values())
    return shares.cumprod()


class Trades:
    """Columns with a row for each trade, the open ones too, in the sequence of their symbols."""

    def __init__(self, broker: Broker, events: EventColumns) -> None:
        self._broker, self._events, instruments = broker, events, broker.instruments
        self._rows, self._number = rows, number = events.by_instrument
        position, least = events.positions, np.array([one.closing_lot for one in instruments])
        side = (position > 0).view(np.int8) - (position < 0).view(np.int8)
        most = least.max(initial=0)
        small = np.flatnonzero((position < most) & (position > -most) & (side != 0))
        side[small] *= np.abs(position[small]) >= least[number[small]]
        kind = self._column("kind")
        self._is_fill, self._is_split = kind == FILL, kind == SPLIT
        is_first = np.append(True, number[1:] != number[:-1])[: len(rows)]
        if (is_flow := kind == CASH_FLOW).any():
            side = side[np.maximum.accumulate(np.arange(len(rows)) * (~is_flow | is_first))]
        before = np.roll(side, 1) * ~is_first
        opens, closes = (side != 0) & (side != before), (before != 0) & (side != before)
        self._side, self._was_open, self._opens = side, before != 0, opens
        self._opening, self._closing = np.flatnonzero(opens), np.flatnonzero(closes)
        self.count = len(self._opening)
        self.instrument, self.side = number[opens].astype(np.intp), side[opens].astype(float)
        self.closed = self._opening.searchsorted(self._closing) - 1
        """The trades that have closed."""
        self._is_spot = np.array([not one.is_contract for one in instruments])

    @cached_property
    def _trade(self) -> NDArray[np.intp]:
        """For each event, the latest trade that it or an earlier one opened."""
        return np.cumsum(self._opens) - 1

    @cached_property
    def _earlier(self) -> NDArray[np.intp]:
        """For each event, the trade that was open before it."""
        return np.where(self._was_open, self._trade - self._opens, -1)

    @cached_property
    def _quantity(self) -> Floats:
        return self._column("quantity")

    @cached_property
    def _adds(self) -> NDArray[np.bool_]:
        return self._is_fill & (self._quantity * self._side > 0)

    @cached_property
    def _opened(self) -> Floats:
        opened = np.where(self._adds, np.abs(self._quantity), 0.0)
        reverses = self._opens & self._was_open
        opened[reverses] = np.abs(self._column("position", reverses))
        return opened

    @property
    def winners(self) -> int:
        return int(np.count_nonzero(self.profit[self.closed] > 0)) if len(self.closed) else 0

    def _column(self, name: str, places: Any = slice(None)) -> Any:
        return self._events[name][self._rows[places]]

    def _terms(self, name: str) -> Floats:
        return np.array([getattr(one, name) for one in self._broker.instruments])[self._number]

    def _sum(self, trades: NDArray[np.intp], values: Floats) -> Floats:
        return np.bincount(trades + 1, values, self.count + 1)[1:].astype(float)

    @cached_property
    def profit(self) -> Floats:
        """After charges, dividends and borrow cost, and before capital-gains tax.

        An open trade's is at the latest price.
        """
        cash, opening, ledger = self._column("amount"), self._opening, self._broker.ledger
        if (splits := self._is_split).any():  # its cash in lieu may come after the trade has ended
            cash[splits] = np.copysign(self._column("notional", splits), self._quantity[splits])
            cash[self._column("label") == self._broker.log.texts.get("cash_in_lieu", -1)] = 0
        paid = self._column("commission", opening) + self._column("tax", opening)
        paid += self.side * self._column("notional", opening) * self._is_spot[self.instrument]
        paid *= self._opened[opening] / np.abs(self._quantity[opening])
        cash[opening] += paid
        profit = self._sum(self._earlier, cash) - paid
        for trade in np.flatnonzero(self.is_open).tolist():
            profit[trade] += ledger.value(ledger.positions[self.instrument[trade]])
        return profit.round(8) + 0.0

    @cached_property
    def is_open(self) -> NDArray[np.bool_]:
        is_open = np.ones(self.count, bool)
        is_open[self.closed] = False
        return is_open

    @cached_property
    def cost_basis(self) -> Floats:
        """The notional of the fills that opened it or added to it, with their charges.

        Reinvested dividends are part of its return, and not of its cost.
        """
        paid = self._column("notional") + self._column("commission") + self._column("tax")
        paid[self._column("label") == self._broker.log.texts.get("dividend", -1)] = 0
        return self._sum(self._added_to, paid * self._share_opened)

    @cached_property
    def _added_to(self) -> NDArray[np.intp]:
        """The trade that each event opens or adds to, or -1."""
        return np.where(self._adds, self._trade, -1)

    @cached_property
    def _share_opened(self) -> Floats:
        return self._opened / np.where(self._adds, np.abs(self._quantity), 1)

    def first(self, name: str) -> Any:
        """A field of each trade's first event."""
        return self._column(name, self._opening)

    def last(self, name: str) -> Any:
        """A field of the last event of each trade in `closed`."""
        return self._column(name, self._closing)

    @property
    def closing_sequence(self) -> NDArray[np.intp]:
        """Places in `closed`, in the sequence in which the trades closed."""
        return np.argsort(self._rows[self._closing])

    @cached_property
    def prices(self) -> dict[str, Floats]:
        """For each trade in `closed`: the quantity and the average prices, in its last shares."""
        # Counted in the shares that each symbol has after all its splits.
        later = np.ones(len(self._rows))
        splits = np.flatnonzero(self._is_split)
        for row, ratio in zip(splits.tolist(), self._column("price", splits), strict=True):
            first = self._number.searchsorted(self._number[row])
            later[first:row] *= ratio
        notional = self._column("notional") / self._terms("contract_size")
        if (is_foreign := self._terms("is_foreign")).any():  # prices stay as they were quoted
            quoted = np.abs(self._quantity) * self._column("price")
            for row in np.flatnonzero(is_foreign & self._is_split).tolist():
                close = self._broker.instruments[self._number[row]].tape.close
                price = close[self._column("bar", row) - 1] / self._column("price", row)
                quoted[row] = abs(self._quantity[row]) * price
            notional = np.where(is_foreign, quoted, notional)
        opened, shares = self._opened * later, np.abs(self._quantity) * later
        sums = (
            self._sum(self._added_to, opened),
            self._sum(self._added_to, notional * self._share_opened),
            self._sum(self._earlier, shares - opened),
            self._sum(self._earlier, notional * (1 - self._share_opened) * (shares > 0)),
        )
        bought, cost, sold, proceeds = (one[self.closed] for one in sums)
        unit = later[self._closing]
        return {
            "quantity": tidy_all(bought / unit),
            "entry_price": tidy_all(cost / bought * unit),
            "exit_price": tidy_all(proceeds / sold * unit),
        }

    def _price_met(self, places: NDArray[np.intp]) -> Floats:
        """The price of these fills before slippage."""
        slippage = self._column("slippage", places) / np.maximum(
            self._column("notional", places), 1e-300
        )
        return self._column("price", places) * (1 - np.sign(self._quantity[places]) * slippage)

    @cached_property
    def excursions(self) -> tuple[Floats, Floats]:
        """For each trade in `closed`, its worst and best move from the entry price, as fractions.

        The bars of the entry and the exit count only with the prices that surely fell in the trade.
        """
        entry, exit_ = self.prices["entry_price"], self.prices["exit_price"]
        numbers, opening = self.instrument[self.closed], self._opening[self.closed]
        starts, ends = self._column("bar", opening), self.last("bar")
        met = [self._price_met(places) for places in (opening, self._closing)]
        bars = np.array([starts, ends])
        edges = numbers.searchsorted(np.arange(len(self._broker.instruments) + 1)).tolist()
        spans = zip(self._broker.instruments, edges, edges[1:], strict=False)
        tapes = [(one.tape, slice(first, stop)) for one, first, stop in spans if first < stop]
        opens, closes = np.empty((2, *bars.shape))
        for tape, own in tapes:
            opens[:, own], closes[:, own] = (
                view(tape.open)[bars[:, own]],
                view(tape.close)[bars[:, own]],
            )
        # An open that equals its close leaves in doubt which of the two a fill met.
        is_whole = np.isclose(met, [opens[0], closes[1]], 1e-9, 0) & (opens != closes)
        firsts, stops = starts + ~is_whole[0], ends + is_whole[1]
        limits, inside = np.column_stack((firsts, stops)), np.empty(bars.shape)
        for tape, own in tapes:
            prices = np.zeros((2, len(tape) + 1))
            prices[0, :-1], prices[1, :-1] = view(tape.low), view(tape.high)
            shares = _shares(tape)
            if shares is not None:
                prices[:, :-1] *= shares
            for row, pick in enumerate((np.minimum, np.maximum)):
                inside[row, own] = pick.reduceat(prices[row], limits[own].ravel())[::2]
            if shares is not None:
                inside[:, own] /= shares[ends[own]]
                closes[0, own] = closes[0, own] * shares[starts[own]] / shares[ends[own]]
        inside = np.where(stops > firsts, inside, exit_)
        sure = [entry, exit_, *np.where(ends > starts, [closes[0], opens[1]], exit_)]
        low, high = np.min([*sure, inside[0]], axis=0), np.max([*sure, inside[1]], axis=0)
        down, up, is_long = low / entry - 1, high / entry - 1, self.side[self.closed] > 0
        return np.where(is_long, down, 0.0 - up), np.where(is_long, up, 0.0 - down)
