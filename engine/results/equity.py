"""The equity at every step, worked out from the account's events."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.amounts import GRAINS, Floats
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.events import CASH_FLOW, EventColumns
from foretrade.engine.core.instrument import Instrument
from foretrade.engine.core.ledger import DEPOSIT, TAX_PAYMENT
from foretrade.engine.core.tape import view
from foretrade.feeds.terms import FUNDING

Steps = NDArray[np.intp]


def _carried(steps: Any, values: Any, before: float, length: int) -> Floats:
    """Each value from its step until the next one's."""
    edges = np.concatenate(([0], np.minimum(steps, length), [length]))
    return np.concatenate(([before], values)).repeat(edges[1:] - edges[:-1])


def equity_columns(
    broker: Broker, events: EventColumns, steps: Steps, length: int
) -> dict[str, Floats]:
    """Cash, equity and gross notional at each step, with running totals of what was paid."""
    flow_rows, texts = np.flatnonzero(events["kind"] == CASH_FLOW), broker.log.texts
    labels, amounts = (events[flow_rows][name] for name in ("label", "amount"))

    def running(values: Floats, rows: Any = slice(None)) -> Floats:
        if not len(values):
            return np.zeros(length)
        sums = np.bincount(steps[rows], values)
        moves = (sums != 0).nonzero()[0]
        return _carried(moves, sums[moves].cumsum(), 0.0, length)

    def flows(name: str) -> tuple[Floats, Steps]:
        own = labels == texts.get(name, -1)
        return amounts[own], flow_rows[own]

    grains = events["amount"] * GRAINS
    cash = running(np.rint(grains, out=grains))
    cash += np.rint(broker.ledger.starting_cash * GRAINS)
    cash /= GRAINS
    equity, invested = cash.copy(), np.zeros(length)
    for _, value, notional in holdings(broker, events, steps, length):
        equity += value
        invested += np.abs(notional, out=notional)
    costs = events["commission"] + events["tax"]
    costs += events["slippage"]
    for paid, rows in flows("borrow"), flows(FUNDING):
        costs[rows] -= paid
    columns = {"cash": cash, "equity": equity, "invested": invested, "costs": running(costs)}
    payments, rows = flows(TAX_PAYMENT)
    columns[TAX_PAYMENT] = running(-payments, rows)
    if len((deposits := flows(DEPOSIT))[0]):
        columns["deposits"] = running(*deposits)
    return columns


def holdings(
    broker: Broker, events: EventColumns, steps: Steps, length: int
) -> Iterator[tuple[Instrument, Floats, Floats]]:
    """Each instrument that was held, with its position's value and notional at each step."""
    (rows, numbers), positions = events.by_instrument, events.positions
    if (is_flow := events["kind"] == CASH_FLOW).any():
        is_kept = ~is_flow[rows]
        rows, numbers, positions = rows[is_kept], numbers[is_kept], positions[is_kept]
    edges = numbers.searchsorted(np.arange(len(broker.instruments) + 1, dtype=np.int32)).tolist()
    column, steps = cache(events[rows].__getitem__), steps[rows]
    for instrument, (start, stop) in zip(broker.instruments, pairwise(edges), strict=True):
        if start == stop:
            continue
        own = slice(start, stop)
        marks = _marks(instrument, length)
        if broker.timeline.has_longer_bars:
            marks = _with_early_opens(marks, instrument, steps[own], column("bar")[own])
        quantity = _carried(steps[own], positions[own], 0.0, length)
        value = notional = quantity * marks
        if instrument.is_contract or instrument.tape.terms:
            multiplier = np.nan_to_num(
                instrument.multipliers(view(broker.timeline.known_at)[:length])
            )
            entry = _carried(steps[own], column("entry_price")[own], 0.0, length)
            value = instrument.value(quantity, entry, marks, multiplier)
            notional *= multiplier
        yield instrument, value, notional


def _marks(instrument: Instrument, length: int) -> Floats:
    closes, steps = view(instrument.tape.close), view(instrument.tape.cursor.steps)
    if len(steps) >= length and steps[length - 1] == length - 1:
        return closes[:length]
    return _carried(steps, closes, 0.0, length)


def _with_early_opens(marks: Floats, instrument: Instrument, steps: Steps, bars: Any) -> Floats:
    """From a fill at a long bar's open until that bar closes, the open is the latest price."""
    tape, marks = instrument.tape, marks.copy()
    for step, bar in zip(steps.tolist(), bars.tolist(), strict=True):
        marks[step : tape.cursor.steps[bar]] = tape.open[bar]
    return marks
