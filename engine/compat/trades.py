"""backtrader's trades: one strategy's fills in a symbol under one `tradeid`, from flat to flat."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from itertools import count
from typing import Any, cast

import backtrader as bt

from foretrade.engine.compat.order import OrderView
from foretrade.engine.core.amounts import add, plain, snap
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.events import FILL, SPLIT, AccountEvent
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.order import Fill, Order
from foretrade.engine.core.position import Position

_OPEN, _CLOSED = bt.Trade.Open, bt.Trade.Closed


class TradeBook:
    def __init__(self, strategy: Any, refs: Iterator[int] | None = None, lists: Any = None) -> None:
        """`lists` takes each trade, by feed and `tradeid`."""
        self.strategy, self._refs = strategy, refs or count(1)
        self._lists = defaultdict(lambda: defaultdict(list)) if lists is None else lists
        self._open: dict[tuple[Instrument, Any], tuple[bt.Trade, Position]] = {}

    def enter(self, order: OrderView, fill: Fill) -> list[bt.Trade]:
        """Take a fill, and return the trade that it closed and a copy of the one that it opened."""
        core, news = order.core, []
        key = instrument, tradeid = core.instrument, core.view._tradeid
        trade, position = self._open.pop(key, None) or (None, Position(instrument))
        before, fee = position.size, fill.charges
        realised = position.add(core.side * fill.quantity, fill.price)
        size = position.size
        if trade is not None:
            trade.pnl += realised
            if before * size <= 0:
                closing_fee = fee * abs(before) / fill.quantity if size else fee
                _update(trade, core, fill, 0, trade.price, closing_fee)
                news.append(trade)
                trade, fee = None, fee - closing_fee
        if size:
            if trade is None:
                trade = self._new_trade(instrument.tape, tradeid)
            _update(trade, core, fill, plain(size), position.price, fee)
            self._open[key] = trade, position
            if trade.justopened:
                news.append(_as_opened(trade))
        return news

    def _new_trade(self, tape: Any, tradeid: Any) -> bt.Trade:
        trade = bt.Trade(tape.data, tradeid, self.strategy._tradehistoryon)
        trade.ref = next(self._refs)
        self._lists[tape.data][tradeid].append(trade)
        return trade

    def split(
        self, instrument: Instrument, bar: int, ratio: float, rescale: Callable[[float], float]
    ) -> list[bt.Trade]:
        """Book the cash in lieu as P&L, and return copies of the trades that it closed."""
        tape, closed = cast(Any, instrument.tape), []
        for key in [key for key in self._open if key[0] is instrument]:
            trade, position = self._open[key]
            kept = rescale(position.quantity)
            trade.pnl += snap(position.quantity - kept / ratio) * (
                tape.close[bar - 1] - position.price
            )
            trade.pnlcomm = trade.pnl - trade.commission
            position.set(kept, position.price / ratio)
            trade.size, trade.price = plain(position.size), position.price or trade.price
            if not position.size:
                trade.isopen, trade.isclosed, trade.justopened = False, True, False
                trade.status, trade.barclose, trade.dtclose = trade.Closed, bar + 1, tape.dates[bar]
                trade.barlen = trade.barclose - trade.baropen
                closed.append(copy(self._open.pop(key)[0]))
        return closed

    def take_positions(self, positions: list[Position]) -> None:
        for held in positions:
            instrument, tape = held.instrument, cast(Any, held.instrument.tape)
            own = {key: one for key, one in self._open.items() if key[0] is instrument}
            if sum(position.quantity for _, position in own.values()) == held.quantity:
                continue
            for key in own:
                del self._open[key]
            if held.size:
                trade, position = self._new_trade(tape, 0), Position(instrument)
                position.set(held.quantity, held.price)
                trade.size, trade.price = plain(held.size), held.price
                trade.isopen, trade.status, trade.long = True, trade.Open, held.size > 0
                trade.baropen, trade.dtopen = tape.cursor.index + 1, tape.dates[tape.cursor.index]
                self._open[instrument, 0] = trade, position

    def replay(
        self, broker: Broker, row: int, event: AccountEvent
    ) -> tuple[OrderView, Fill, list[bt.Trade]] | None:
        """Take a past event. For a fill of this strategy's, return it with its news."""
        if event.kind == SPLIT:
            due = add(event.position, event.quantity)
            factor = event.price * (event.position / due if due else 1)
            instrument = broker.instruments[event.instrument]
            self.split(instrument, event.bar, event.price, lambda quantity: snap(quantity * factor))
        order = (broker.orders.history or {}).get(event.order) if event.kind == FILL else None
        if (
            order
            and order.fills
            and (view := self.strategy.broker.view(order)).owner is self.strategy
        ):
            fill = order.fills[bisect_left(order.fills, row, key=lambda fill: fill.row)]
            return view, fill, self.enter(view, fill)
        return None


def _update(
    trade: bt.Trade, order: Order, fill: Fill, size: float, entry_price: float, fee: float
) -> None:
    """As `Trade.update`, but dated by the fill, which can be long past."""
    tape: Any = order.instrument.tape
    before, when = trade.size, tape.dates[fill.bar]
    length = bisect_right(tape.shown.steps, fill.step) if tape.forming else fill.bar + 1
    trade.size, trade.price, trade.justopened = size, entry_price, not before
    trade.isopen, trade.isclosed = size != 0, not size
    if not before:
        trade.baropen, trade.dtopen, trade.long = length, when, size > 0
    if not size:
        trade.barclose, trade.dtclose = length, when
    trade.status, trade.barlen = _OPEN if size else _CLOSED, length - trade.baropen
    trade.commission += fee
    trade.pnlcomm = trade.pnl - trade.commission
    trade.value = size * entry_price
    if order.instrument.is_contract:
        trade.value = order.view.comminfo.getvaluesize(size, entry_price)
    if trade.historyon:
        figures = (trade.barlen, size, trade.price, trade.value, trade.pnl, trade.pnlcomm)
        entry = bt.TradeHistory(trade.status, when, *figures, tape.data._tz)
        entry.doupdate(order.view, size - before, fill.price, fee)
        trade.history.append(entry)


def _as_opened(trade: bt.Trade) -> bt.Trade:
    """A copy of a new trade. `copy` would give both a `__dict__`, which is slow to work with."""
    twin = bt.Trade(trade.data, trade.tradeid, trade.historyon, trade.size, trade.price)
    twin.ref, twin.history, twin.value = trade.ref, trade.history, trade.value
    twin.commission, twin.pnlcomm, twin.long = trade.commission, trade.pnlcomm, trade.long
    twin.baropen, twin.dtopen, twin.status = trade.baropen, trade.dtopen, _OPEN
    twin.isopen = twin.justopened = True
    return twin
