"""What happens to perpetuals within a bar: funding, and liquidation on the mark price."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from foretrade.engine.core.amounts import tidy
from foretrade.engine.core.instrument import PERPETUAL, Instrument
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.liquidation import Liquidator
from foretrade.engine.core.maintenance import Maintenance
from foretrade.engine.core.position import Position
from foretrade.engine.core.tape import AT_CLOSE, BEFORE_OPEN, INSIDE
from foretrade.engine.core.timeline import Timeline
from foretrade.feeds.errors import DataError
from foretrade.feeds.terms import FUNDING
from foretrade.feeds.time.clock import time_text

MatchUpTo = Callable[[Instrument, float], None]
"""Fills the instrument's orders that lie between the bar's open and a price."""
_MOST_ROUNDS = 1000


class Pool(NamedTuple):
    """Positions that are liquidated together, and the money that stands behind them."""

    positions: list[Position]
    collateral: float

    def left(self, prices: Sequence[float]) -> float:
        pairs = zip(self.positions, prices, strict=True)
        return self.collateral + sum(
            one.instrument.value(one.size, one.price, price) for one, price in pairs
        )

    def notionals(self, prices: Sequence[float]) -> list[float]:
        pairs = zip(self.positions, prices, strict=True)
        return [abs(one.size) * price * one.instrument.multiplier for one, price in pairs]

    def excess(self, prices: Sequence[float]) -> float:
        rates = (one.instrument.maintenance_rate(one.size, one.price) for one in self.positions)
        pairs = zip(rates, self.notionals(prices), strict=True)
        return self.left(prices) - sum(rate * notional for rate, notional in pairs)


class Perpetuals:
    """The matching engine calls it at each stage of a step on which something is on margin."""

    def __init__(
        self, timeline: Timeline, ledger: Ledger, maintenance: Maintenance, liquidator: Liquidator
    ) -> None:
        self._timeline, self._ledger = timeline, ledger
        self._maintenance, self._liquidator = maintenance, liquidator

    def before_open(self) -> None:
        """A gap through the liquidation price comes before every order."""
        self._ledger.bar_is_open = True
        self._pay_funding(BEFORE_OPEN)
        for pool in self._pools() if self._maintenance.is_near() else ():
            if pool.excess(opens := self._marks(pool, 0)) <= 0:
                self._liquidate(pool, opens)

    def after_open(self, match_up_to: MatchUpTo) -> None:
        """On the way to a liquidation, the orders that lie nearer fill first, and may avert it."""
        self._pay_funding(INSIDE)
        for _ in range(_MOST_ROUNDS if self._maintenance.is_near() else 0):
            if not (reached := next(self._reached(), None)):
                return
            pool, prices = reached
            sizes = [position.size for position in pool.positions]
            for position, price in zip(pool.positions, prices, strict=True):
                match_up_to(position.instrument, price)
            if sizes == [position.size for position in pool.positions]:
                self._liquidate(pool, prices)

    def before_close(self, has_traded: bool) -> None:
        """What was opened inside the bar is taken to have met the bar's worst price afterwards."""
        while (
            has_traded and self._maintenance.is_near() and (reached := next(self._reached(), None))
        ):
            self._liquidate(*reached)
        self._ledger.bar_is_open = False
        self._pay_funding(AT_CLOSE)

    def next_step(self, limit: int) -> int:
        """The first step, up to `limit`, on which a position pays funding."""
        for position in self._ledger.on_margin:
            tape = position.instrument.tape
            slots, steps = tape.funding_slots, tape.cursor.steps
            row = bisect_left(slots, 3 * tape.cursor.index + 3)
            if row < len(slots) and (bar := slots[row] // 3) < len(steps) and steps[bar] < limit:
                limit = steps[bar]
        return limit

    def _pay_funding(self, stage: int) -> None:
        for position in self._ledger.on_margin:
            tape = position.instrument.tape
            bar, slots = tape.cursor.index, tape.funding_slots
            row = bisect_left(slots, slot := 3 * bar + stage)
            while row < len(slots) and slots[row] == slot and self._timeline.is_fresh(tape):
                time, rate = tape.funding_times[row], tape.funding_rates[row]
                if rate != rate:
                    raise _missing(position.instrument, time)
                prices = tape.mark_open if stage == INSIDE else tape.mark_close
                price = prices[bar - (stage == BEFORE_OPEN)]
                notional = position.size * price * position.instrument.multiplier
                self._ledger.pay(FUNDING, -rate * notional, position.instrument, time)
                self._maintenance.allow_for(-rate * notional)
                row += 1

    def _pools(self) -> list[Pool]:
        ledger, maintenance = self._ledger, self._maintenance
        pools = [Pool([one], margin) for one, margin in maintenance.posted().items() if one.size]
        shared = [
            one
            for one in ledger.margined()
            if one.size and one.instrument.kind == PERPETUAL and not one.instrument.is_isolated
        ]
        if shared:
            collateral = maintenance.excess()
            for one in shared:
                collateral -= ledger.value(one)
                collateral += one.instrument.maintenance_margin(
                    one.size, ledger.mark(one.instrument)
                )
            pools.append(Pool(shared, collateral))
        return pools

    def _marks(self, pool: Pool, column: int) -> list[float]:
        """The open, high, low or close of each one's bar. With no new bar, its price stands."""
        prices = []
        for position in pool.positions:
            tape = position.instrument.tape
            columns = tape.mark_open, tape.mark_high, tape.mark_low, tape.mark_close
            if self._timeline.is_fresh(tape):
                prices.append(columns[column][tape.cursor.index])
            elif self._ledger.opened_early.get(position.instrument) == tape.cursor.index + 1:
                prices.append(tape.mark_open[tape.cursor.index + 1])
            else:
                prices.append(tape.mark_close[tape.cursor.index])
        return prices

    def _reached(self) -> Iterator[tuple[Pool, list[float]]]:
        """The pools that these bars liquidate, each with the prices at which that happens.

        Prices are taken to move together from their opens: to their lows, highs or closes.
        """
        for pool in self._pools():
            ends = min((self._marks(pool, column) for column in (1, 2, 3)), key=pool.excess)
            if (worst := pool.excess(ends)) > 0:
                continue
            starts = self._marks(pool, 0)
            if pool.excess(starts) <= 0:  # as when it was opened after the open
                starts = [position.price for position in pool.positions]
            first = pool.excess(starts)
            way = first / (first - worst) if first > 0 else 1.0
            yield pool, [a + way * (b - a) for a, b in zip(starts, ends, strict=True)]

    def _liquidate(self, pool: Pool, prices: list[float]) -> None:
        """All the collateral is lost, and no more: past the bankruptcy price the exchange pays."""
        notionals = pool.notionals(prices)
        share = pool.left(prices) / (sum(notionals) or 1.0)
        for position, price, notional in zip(pool.positions, prices, notionals, strict=True):
            if share < 0:
                price *= 1 - share * (1 if position.size > 0 else -1)
            self._liquidator.take_over(position.instrument, tidy(price), max(share, 0) * notional)


def _missing(instrument: Instrument, time: int) -> DataError:
    terms = instrument.tape.terms
    assert terms and terms.funding
    return DataError(
        f"{instrument.symbol} is held at {time_text(time, None)} UTC, and {terms.funding.origin} "
        "has no funding rate for then. Under `instruments`, give it `funding: {file: ...}` with "
        "that rate, or `funding: {rate: 0.0001}` for every payment that is missing."
    )
