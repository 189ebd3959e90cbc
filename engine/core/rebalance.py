"""A rebalance: many targets from one equity, whose purchases shrink alike if funds are short."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.amounts import (
    GRAINS,
    Floats,
    add,
    round_all_down,
)
from foretrade.engine.core.execution import Execution
from foretrade.engine.core.ledger import Ledger
from foretrade.engine.core.limits import FillLimits
from foretrade.engine.core.margin import MarginModel
from foretrade.engine.core.order import (
    CANCELED,
    Order,
)
from foretrade.engine.core.sizing import below_minimum

SHRUNK = "the rebalance's purchases were scaled down to fit the buying power"
NET, GROSS = range(2)
_SMALLEST_SHARE = 1e-6
"""Funds for less than this share of the purchases are only what rounding left, and buy nothing."""


def shrunk(
    margin: MarginModel, opening: Floats, lots: Any, uses: Any, is_long: NDArray[np.bool_]
) -> Floats:
    """The openings that fit. `uses` gives what some would take of the margin model's two limits."""
    free = margin.limits(has_shorts=bool(np.count_nonzero(~is_long)))
    rounding, spares_shorts = len(opening) / GRAINS, False
    while np.count_nonzero(opening):
        need = uses(opening)
        if not (over := [limit for limit in (NET, GROSS) if need[limit] > free[limit]]):
            break
        spares_shorts = spares_shorts and GROSS not in over and bool(opening[is_long].any())
        spared = opening * ~is_long if spares_shorts else np.zeros(len(opening))
        base = uses(spared)
        rooms = [(free[at] - rounding - base[at], need[at] - base[at]) for at in over]
        share = min(room / rest if rest > 0 else 0.0 for room, rest in rooms)
        share = share if share >= _SMALLEST_SHARE else 0.0
        opening = round_all_down(opening * share * (1 - 1e-13), lots)
        opening = np.maximum(opening, spared) if spares_shorts else opening
        # What whole lots then leave over the net limit, fewer shorts would only add to.
        spares_shorts = True
    return opening


class Rebalancer:
    def __init__(
        self, ledger: Ledger, margin: MarginModel, limits: FillLimits, execution: Execution
    ) -> None:
        self._ledger, self._margin, self._limits, self._execution = (
            ledger,
            margin,
            limits,
            execution,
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
        opening = shrunk(self._margin, np.array(wanted), lots, uses, is_long).tolist()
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
