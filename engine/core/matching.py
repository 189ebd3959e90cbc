"""The sequence of fills within one step: the open, the rest of the bar, then the close."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from foretrade.engine.core.amounts import add
from foretrade.engine.core.basket_fills import BasketExecution
from foretrade.engine.core.baskets import Baskets
from foretrade.engine.core.execution import Execution
from foretrade.engine.core.fill_rules import (
    REDUCES,
    fills_at_once,
    in_path_order,
    price_inside,
    priority,
)
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.limits import FillLimits, is_covered, shortfall
from foretrade.engine.core.margin import MarginModel
from foretrade.engine.core.order import (
    CANCELED,
    CLOSE,
    COMPLETED,
    EXPIRED,
    LIMIT,
    MARGIN,
    MARKET,
    REBALANCE,
    TARGET_VALUE,
    TRAIL,
    Order,
)
from foretrade.engine.core.order_manager import BY_REF, OrderManager
from foretrade.engine.core.perpetuals import Perpetuals
from foretrade.engine.core.rebalance import Rebalancer
from foretrade.engine.core.timeline import Timeline
from foretrade.engine.core.triggers import TriggerIndex

Match = tuple[Order, int, float]
"""An order, and the bar and the price at which it trades."""
Levels = Sequence[Sequence[float]]
OrderBooks = Mapping[str, Sequence[Levels]]
"""Each symbol's bids and asks as prices and sizes, best first."""


def _at_open(order: Order) -> Match:
    tape = order.instrument.tape
    return order, tape.cursor.index, tape.open[tape.cursor.index]


class MatchingEngine:
    def __init__(
        self,
        timeline: Timeline,
        ledger: Ledger,
        margin: MarginModel,
        orders: OrderManager,
        limits: FillLimits,
        execution: Execution,
        baskets: Baskets,
        basket_fills: BasketExecution,
    ) -> None:
        self._timeline, self._ledger, self._margin, self._orders = timeline, ledger, margin, orders
        self._limits, self._execution = limits, execution
        self._baskets, self._basket_fills = baskets, basket_fills
        self._rebalancer = Rebalancer(ledger, margin, limits, execution)
        self._opens_early = timeline.has_longer_bars and not timeline.growing
        self._unfilled: set[Order] = set()
        """The orders that met this step's open, and may fill later in the bar."""
        self._canceled: list[Order] = []
        self.perpetuals: Perpetuals | None = None

    def match(self, step: int) -> None:
        """Match the open orders against the bars that this step brought."""
        ledger, orders = self._ledger, self._orders
        matches: list[Match] = []
        trading, perpetuals = [], self.perpetuals
        if perpetuals and ledger.on_margin:
            perpetuals.before_open()
        for book in tuple(orders.working):
            tape = book.tape
            bar = tape.cursor.index
            if tape.cursor.steps[bar] != step:
                if self._opens_early and tape.length > self._timeline.shortest:
                    self._meet_early(book, bar + 1, matches)
                continue
            if len(book.pending) < len(book.orders):
                book.reach(bar)
                if not book.pending and book.lowest_close < tape.close[bar] < book.highest_close:
                    continue
            if self._meet_open(book, bar, matches):
                trading.append(book)
        ledger.bar_is_open = True
        if self._baskets.basket:
            self._take_with_basket(matches)
        elif matches:
            self._take_in_turn(matches, at_open=True)
        if orders.unreserved:  # once this step's sales have brought their funds
            self._reserve(with_new=True)
        if perpetuals and ledger.on_margin:
            perpetuals.after_open(self._match_up_to)
        if trading and orders.working:
            self._match_after_open([book for book in trading if book.orders])
        elif perpetuals and ledger.on_margin:
            perpetuals.before_close(has_traded=False)
        ledger.bar_is_open = False
        if self._unfilled:
            self._unfilled.clear()
        while self._canceled:
            order = self._canceled.pop(0)
            orders.end(order, CANCELED, order.canceled[1] if order.canceled else "")

    def _meet_open(self, book: TriggerIndex, bar: int, matches: list[Match]) -> bool:
        """Add the orders that trade at the bar's open. False if nothing trades on the bar."""
        tape, pending = book.tape, book.pending
        is_halted = (tape.unpriced or not tape.volume[bar]) and tape.halted(bar)
        open_ = tape.open[bar]
        is_unknown = tape.lacks_opens and open_ == tape.close[bar]
        for order in sorted(pending, key=BY_REF) if len(pending) > 1 else tuple(pending):
            if (order.not_before or order.expires is not None or order.canceled) and (
                not self._is_in_force(order, bar)
            ):
                continue
            if is_halted or not order.active or order.status >= COMPLETED:
                continue
            price = open_
            if order.activated_at:
                order.activated_at = None
            if order.cheats and not order.filled:
                price = tape.close[order.bar]
            elif is_unknown and order.type == MARKET:
                self._unfilled.add(order)  # it fills at the close, after the bar's high and low
                continue
            elif is_unknown and order.type == LIMIT:
                price = tape.high[bar] if order.side > 0 else tape.low[bar]
            if order.filled and order.matched_bar == bar:
                continue
            if order.type == MARKET or fills_at_once(order, price):
                matches.append((order, bar, price))
            else:
                self._unfilled.add(order)
        return not is_halted

    def _meet_early(self, book: TriggerIndex, bar: int, matches: list[Match]) -> None:
        """Beside shorter bars, a long bar's open trades when it opens.

        A bar with a split or a dividend waits for its close, since those come first.
        """
        tape = book.tape
        if self._timeline.is_under_way(tape, tape.known_at[bar - 1] - tape.length) and not (
            bar in tape.actions or tape.lacks_opens
        ):
            book.reach(bar)
            count, canceled = len(matches), self._canceled[:]
            self._meet_open(book, bar, matches)
            self._canceled = canceled
            if len(matches) > count:
                self._ledger.open_early(book.instrument, bar)

    def _is_in_force(self, order: Order, bar: int) -> bool:
        """Whether this bar can fill the order. One whose time is up ends."""
        tape = order.instrument.tape
        if order.canceled:
            if tape.opens_at[bar] >= order.canceled[0]:
                self._orders.end(order, CANCELED, order.canceled[1])
            self._canceled.append(order)
        if order.not_before and tape.opens_at[bar] < order.not_before:
            return False
        if order.awaits_first_bar:
            first = (
                tape.days[bar] if order.is_for_day else max(order.expires or 0, tape.stamps[bar])
            )
            order.expires, order.awaits_first_bar = first, False
        elif order.expires is not None and (
            (tape.days[bar] if order.is_for_day else tape.stamps[bar]) > order.expires
        ):
            self._orders.end(order, EXPIRED, "its validity ran out")
        return True

    def fill_at_last_close(self) -> None:
        """Orders that cheat on the close traded before this bar's splits and dividends."""
        matches = []
        for order in self._orders.open_orders():
            tape = order.instrument.tape
            is_waiting = order.cheats and order.active and not (order.filled or order.not_before)
            if is_waiting and self._timeline.is_fresh(tape) and tape.cursor.index in tape.actions:
                matches.append((order, tape.cursor.index, tape.close[order.bar]))
        self._ledger.bar_is_open = True
        self._take_in_turn(matches, at_open=True)
        self._ledger.bar_is_open = False

    def _in_turn(self, matches: list[Match]) -> list[tuple[int, int, Match]]:
        """Sales first, but one symbol's orders keep their sequence."""
        turns: dict[int, int] = {}
        ranked = []
        for match in matches:
            order, number = match[0], match[0].instrument.number
            turn = priority(order, self._ledger.positions[number])
            turns[number] = turn = max(turn, turns.get(number, REDUCES))
            ranked.append((turn, order.ref, match))
        return sorted(ranked)

    def _take_in_turn(self, matches: list[Match], at_open: bool) -> None:
        if len(matches) == 1 and matches[0][0].sizing != REBALANCE:
            order, bar, price = matches[0]
            if order.status < COMPLETED:
                self._execution.take(order, bar, price, at_open)
            if self._orders.released:
                self._reserve()
            return
        self._take(self._in_turn(matches), at_open)

    def _take_with_basket(self, matches: list[Match]) -> None:
        """The basket's orders are the newest, so they come last in each turn."""
        basket, ranked = self._basket_fills, self._in_turn(matches)
        if ranked:
            self._take([one for one in ranked if one[0] == REDUCES], at_open=True)
        if ranked := [one for one in ranked if one[0] != REDUCES]:
            basket.fill_sales()
            if not basket.can_wait_its_turn:
                ranked += self._in_turn(list(map(_at_open, self._baskets.unpack())))
            self._take(sorted(ranked), at_open=True)
        if rest := basket.fill():
            self._take_in_turn(list(map(_at_open, rest)), at_open=True)

    def _take(self, ranked: list[tuple[int, int, Match]], at_open: bool) -> None:
        purchases = [one for turn, _, one in ranked if turn and one[0].sizing == REBALANCE]
        for _, _, (order, bar, price) in ranked:
            if purchases and order is purchases[0][0]:
                self._rebalancer.fund(purchases)
            if order.status < COMPLETED:
                self._execution.take(order, bar, price, at_open)
                if self._orders.released:
                    self._reserve()

    def _reserve(self, with_new: bool = False) -> None:
        """Set aside the cost of the resting limits that have no reserve."""
        for order in self._orders.take_unreserved(with_new):
            if order.status >= COMPLETED or order.reserved is not None or not order.limit:
                continue
            instrument, bar = order.instrument, order.instrument.tape.cursor.index
            closing = max(-order.side * self._ledger.positions[instrument.number].quantity, 0.0)
            if (opening := add(order.remaining, -closing)) <= 0:
                self._orders.reserve(order, 0.0)
                continue
            need = self._limits.need(order, bar, closing, opening, order.limit, True)
            need -= sum(other.reserved or 0.0 for other in order.oco_group or ())
            need -= instrument.initial_margin(-order.side * closing, order.limit)
            power = self._margin.free_funds(order.side)
            if is_covered(need, max(power, 0.0)) or order.sizing >= TARGET_VALUE:
                self._orders.reserve(order, round(max(min(need, power), 0.0), 8))
            else:
                self._orders.end(order, MARGIN, shortfall(need, power))

    def _match_after_open(self, books: list[TriggerIndex]) -> None:
        """What one symbol frees inside the bar buys no other: it may have come too late."""
        margin, held_back = self._margin, 0.0
        reached = [book for book in books if book.pending]
        competes = len(reached) > 1 and any(
            not order.reduce_only for book in reached for order in book.pending
        )
        for book in reached:
            before = margin.free_funds(1) if competes else 0.0
            self._match_inside(book)
            if competes:
                margin.reserved += (freed := max(margin.free_funds(1) - before, 0.0))
                held_back += freed
        if held_back:
            margin.reserved = round(margin.reserved - held_back, 8)
        if self.perpetuals and self._ledger.on_margin:
            self.perpetuals.before_close(has_traded=True)
        self._ledger.bar_is_open = False
        self._match_close(books)

    def _match_up_to(self, instrument: Instrument, price: float) -> None:
        """Match the part of the bar from its open to a price."""
        book, tape = self._orders.books[instrument.number], instrument.tape
        bar = tape.cursor.index
        if book.pending and self._timeline.is_fresh(tape) and not tape.halted(bar):
            price, open_ = min(max(price, tape.low[bar]), tape.high[bar]), tape.open[bar]
            self._match_inside(book, (min(price, open_), max(price, open_), price))

    def _match_inside(
        self, book: TriggerIndex, part: tuple[float, float, float] | None = None
    ) -> None:
        """Orders fill as the price reaches them, and a filled entry's exits join at once."""
        tape, execution, unfilled = book.tape, self._execution, self._unfilled
        bar = tape.cursor.index
        low, high, close = part or (tape.low[bar], tape.high[bar], tape.close[bar])
        tried: set[Order] = set()
        while waiting := [
            order
            for order in book.pending
            if (order in unfilled or (order.activated_at and order.activated_at[0] == bar))
            and order.type != CLOSE
            and order not in tried
        ]:
            tried.update(waiting)
            has_new_exits = False
            for order in waiting:
                if order.activated_at and order.status < COMPLETED:
                    _, price, at_open = order.activated_at
                    price = tape.open[bar] if at_open else price
                    if fills_at_once(order, price):
                        order.activated_at = None
                        execution.take(order, bar, min(max(price, low), high))
            for order in in_path_order(waiting, low, high, close) if waiting[1:] else waiting:
                if order.status >= COMPLETED or order.matched_bar == bar:
                    continue
                if match := price_inside(order, low, high, close):
                    (execution.make if match[1] else execution.take)(order, bar, match[0])
                    has_new_exits = has_new_exits or bool(order.exit_orders)
                    if self._orders.released:
                        self._reserve()
            if not has_new_exits:
                return

    def _match_close(self, books: list[TriggerIndex]) -> None:
        matches: list[Match] = []
        for book in books:
            bar = book.tape.cursor.index
            close = book.tape.close[bar]
            trailing = [*book.trailing]
            for order in book.pending:
                if order.type <= CLOSE:
                    if order in self._unfilled:
                        matches.append((order, bar, close))
                elif order.type >= TRAIL and order.active and not order.triggered:
                    trailing.append(order)
            for order in sorted(trailing, key=BY_REF) if trailing[1:] else trailing:
                if order.trail(close):
                    self._orders.record(order)
                    book.moved(order)
        if matches:
            matches.sort(key=lambda match: match[0].ref)
            self._take_in_turn(matches, at_open=False)
        for book in books:
            if book.orders:
                book.rest()

    def market_orders(self) -> list[Order]:
        """The open market orders, in the sequence in which they would meet an open."""
        waiting = (order for order in self._orders.open_orders() if order.type == MARKET)
        ranked = self._in_turn([(order, 0, 0.0) for order in waiting if order.active])
        return [match[0] for *_, match in ranked]

    def fill_from_books(self, books: OrderBooks) -> OrderBooks:
        """Fill market orders level by level. Two orders do not take the same liquidity.

        Returns the levels that were used, and the best of each side, which give the same fills.
        """
        taken: dict[tuple[str, int, float], float] = {}
        for order in self.market_orders():
            if (symbol := order.instrument.symbol) not in books:
                continue
            bids, asks = books[symbol]
            levels, bar = asks if order.side > 0 else bids, order.instrument.tape.cursor.index
            is_fixed = not (order.filled or order.sizing >= TARGET_VALUE or order.reduce_only)
            opens = order.quantity > -order.side * order.position.quantity
            if levels and order.alive() and is_fixed and opens and not self._limits.max_position:
                # It is rejected whole, as in a backtest, not after its first levels.
                self._limits.affordable(order, bar, order.quantity, levels[0][0], False)
            middle = ((bids or asks)[0][0] + (asks or bids)[0][0]) / 2
            for price, size in levels:
                if not order.alive():
                    break
                level, before = (symbol, order.side, price), order.filled
                used = taken.get(level, 0.0)
                self._execution.fill(order, bar, float(price), middle, add(float(size), -used))
                taken[level] = add(used, add(order.filled, -before))
        depths = Counter((symbol, side) for symbol, side, _ in taken)
        return {
            symbol: (bids[: depths[symbol, -1] or 1], asks[: depths[symbol, 1] or 1])
            for symbol, (bids, asks) in books.items()
        }
