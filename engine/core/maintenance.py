"""How far prices may move before a position on margin is liquidated."""

from __future__ import annotations

from bisect import bisect_left
from math import inf
from operator import attrgetter

from foretrade.engine.core.events import EventLog
from foretrade.engine.core.instrument import PERPETUAL
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.position import Position
from foretrade.engine.core.tape import Tape, view

Band = tuple[Tape, float, float]
"""A floor and a ceiling for a tape's mark prices."""
_FEWEST_FOR_NUMPY = 48


class Maintenance:
    """An isolated position stands on the margin that it posted, and all others on what is left."""

    def __init__(self, ledger: Ledger, log: EventLog) -> None:
        self._ledger, self._events = ledger, log.account
        self._bands: list[Band] = []
        self._banded_at = -1
        self._spare = 0.0
        """What the account can pay out before its bands must be drawn anew."""

    def posted(self) -> dict[Position, float]:
        """Each isolated position's margin. What the free cash could not pay has come out of it."""
        ledger, posted, total = self._ledger, {}, 0.0
        for position in ledger.on_margin:
            if (instrument := position.instrument).is_isolated:
                posted[position] = own = instrument.initial_margin(position.size, position.price)
                total += own
        if not posted:
            return posted
        funds = ledger.cash
        if len(posted) < len(ledger.held):
            funds += sum(ledger.value(one) for one in ledger.held if one not in posted)
        if funds >= total or not total:
            return posted
        return {position: own * funds / total for position, own in posted.items()}

    def excess(self) -> float:
        """The equity outside isolated positions, less the maintenance margin that it must cover."""
        ledger, needed = self._ledger, 0.0
        if ledger.quotes:
            (longs, shorts), one = ledger.exposures(), ledger.positions[0].instrument
            needed = one.maintenance_margin(longs, 1) if one.leverage != 1 else 0.0
            return ledger.equity() - needed - one.maintenance_margin(-shorts, 1)
        for position in ledger.on_margin:
            instrument = position.instrument
            if instrument.is_isolated:
                needed += instrument.initial_margin(position.size, position.price)
                needed += ledger.value(position)
            else:
                needed += instrument.maintenance_margin(position.size, ledger.mark(instrument))
        return ledger.equity() - needed

    def liquidation_prices(self) -> dict[Position, float]:
        """Where each position would be liquidated, were no other price to move, if anywhere."""
        ledger, posted, excess, levels = self._ledger, self.posted(), self.excess(), {}
        for position in filter(attrgetter("size"), ledger.on_margin):
            instrument, size = position.instrument, position.size
            if instrument.is_isolated:
                price = _isolated_level(position, posted[position])
            else:
                price = ledger.mark(instrument)
                step = abs(price) * 1e-4 or 1.0
                needs = [instrument.maintenance_margin(size, one) for one in (price, price + step)]
                price -= excess / (
                    size * instrument.multiplier - (needs[1] - needs[0]) / step or inf
                )
            if price > position.price * 1e-9:
                levels[position] = float(f"{price:.10g}")
        return levels

    def bands(self) -> list[Band]:
        """Nothing is liquidated while the account stays as it is, and prices within these."""
        if self._banded_at == (count := len(self._events)):
            return self._bands
        ledger, posted, bands = self._ledger, self.posted(), []
        is_alone = len(posted) == len(ledger.held)
        self._spare = ledger.cash - sum(posted.values()) if is_alone else 0.0
        for position, margin in posted.items():
            tape = position.instrument.tape
            if position.size:
                level = _isolated_level(position, margin)
                bands.append((tape, level, inf) if position.size > 0 else (tape, -inf, level))
        if not is_alone:
            bands += self._shared_bands([one for one in ledger.held if one not in posted])
        for position in ledger.held:
            if position.instrument.is_foreign or position.instrument.counts_at_margin:
                bands = [(position.instrument.tape, inf, -inf)]  # its prices do not tell all
        self._bands, self._banded_at = bands, count
        return bands

    def _shared_bands(self, positions: list[Position]) -> list[Band]:
        """The same move against each position, which all together would cost half the excess."""
        ledger, at_risk = self._ledger, 0.0
        prices = [ledger.mark(position.instrument) for position in positions]
        for position, price in zip(positions, prices, strict=True):
            instrument, quantity = position.instrument, position.quantity
            at_risk += abs(quantity * price) * instrument.multiplier
            at_risk += abs(instrument.maintenance_margin(quantity, price))
        excess = self.excess()
        move, self._spare = excess / (2 * at_risk) if at_risk else 0.0, excess / 4
        if move <= 0:
            return [(positions[0].instrument.tape, inf, -inf)]
        return [
            (position.instrument.tape, price - abs(price) * move, inf)
            if position.quantity > 0
            else (position.instrument.tape, -inf, price + abs(price) * move)
            for position, price in zip(positions, prices, strict=True)
        ]

    def allow_for(self, amount: float) -> None:
        """Keep the bands over the cash flow that was just booked, if they can bear it."""
        self._spare += min(amount, 0.0)
        if self._spare > 0 and self._banded_at == len(self._events) - 1 >= 0 and abs(amount) > 1e-8:
            self._banded_at += 1

    def is_near(self) -> bool:
        """Whether the latest bars have left their bands, which are then drawn anew."""
        for tape, floor, ceiling in self.bands():
            bar = tape.cursor.index
            if tape.mark_low[bar] <= floor or tape.mark_high[bar] >= ceiling:
                self._banded_at = -1
                return True
        return False

    def next_step(self, limit: int) -> int:
        """The first step, up to `limit`, whose bar leaves its band."""
        for tape, floor, ceiling in self.bands():
            steps, first = tape.cursor.steps, tape.cursor.index + 1
            if floor == inf:
                return 0
            end = bisect_left(steps, limit, first)
            if ceiling == inf:
                prices, level, side = tape.mark_low, floor, 1
            else:
                prices, level, side = tape.mark_high, ceiling, -1
            if end - first >= _FEWEST_FOR_NUMPY:
                part = view(prices)[first:end]
                first += int((part <= level if side > 0 else part >= level).argmax())
                end = first + 1
            for bar in range(first, end):
                if side * prices[bar] <= side * level:
                    limit, self._banded_at = steps[bar], -1
                    break
        return limit

    def called(self) -> list[Position]:
        """At a close, what a margin call ends. Perpetuals are seen to inside their bars."""
        on_margin = self._ledger.on_margin
        if all(one.instrument.kind == PERPETUAL for one in on_margin) or self.excess() >= 0:
            return []
        return [one for one in self._ledger.margined() if one.instrument.kind != PERPETUAL]


def _isolated_level(position: Position, margin: float) -> float:
    """The price at which what is left of the margin equals the maintenance margin."""
    instrument, entry = position.instrument, position.price
    units = position.size * instrument.multiplier
    rate = instrument.maintenance_rate(position.size, entry)
    return (units * entry - margin) / (units - abs(units) * rate)
