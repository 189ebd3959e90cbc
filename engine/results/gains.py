"""The disposals of gains.csv, as columns."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from foretrade.engine.core.amounts import add_all
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.events import CASH_FLOW, FILL, AccountEvent, EventColumns, Texts
from foretrade.engine.core.ledger import DIVIDEND_IN_PRICE
from foretrade.engine.core.tape import view
from foretrade.engine.tax import Disposal, TaxBook

Columns = dict[str, Any]
_AMOUNTS = ("quantity", "proceeds", "cost", "gain", "adjustment")
_EVENTS_AT_ONCE = 20_000


def disposal_columns(broker: Broker, events: EventColumns) -> tuple[Columns, list[str]]:
    """The fields of `Disposal`. A text is its place in the list."""
    texts = Texts()
    if broker.config.capital_gains:
        return _columns(broker.taxes.book().disposals(), texts), texts.names
    # With no tax, a position that one fill opens and the next closes needs no matching.
    opening, closing, others = _round_trips(broker, events)
    parts = [_unmatched(broker, events[opening], events[closing], texts) | {"row": closing}]
    parts += _matched(broker, events, others, texts)
    order = np.concatenate([part["row"] for part in parts]).argsort(kind="stable")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in Disposal._fields}
    return {name: values[order] for name, values in columns.items()}, texts.names


def _round_trips(broker: Broker, events: EventColumns) -> tuple[Any, Any, Any]:
    """The rows that open them and that close them, and the others that bear on a disposal."""
    rows, numbers = events.by_instrument
    if (is_flow := events["kind"] == CASH_FLOW).any():
        label, texts = events["label"], broker.log.texts
        is_cost = (label == texts.get("dividend", -1)) & (events["amount"] <= 0)
        is_kept = (~is_flow | is_cost | (label == texts.get(DIVIDEND_IN_PRICE, -1)))[rows]
        rows, numbers = rows[is_kept], numbers[is_kept]
    own = events[rows]
    is_plain = np.array([not (one.is_contract and one.is_foreign) for one in broker.instruments])
    is_plain = is_plain[numbers] & (own["kind"] == FILL)
    position = own["position"]
    opens, closes = is_plain & (position == own["quantity"]), is_plain & (position == 0)
    firsts = np.flatnonzero(opens[:-1] & closes[1:] & (numbers[:-1] == numbers[1:]))
    return rows[firsts], rows[firsts + 1], np.sort(np.delete(rows, np.append(firsts, firsts + 1)))


def _unmatched(
    broker: Broker, opening: EventColumns, closing: EventColumns, texts: Texts
) -> Columns:
    quantity, numbers, bars = opening["quantity"], closing["instrument"], closing["bar"]
    is_long, times = quantity > 0, np.empty(len(quantity), np.int64)
    edges = numbers.searchsorted(np.arange(len(broker.instruments) + 1)).tolist()
    for one, start, stop in zip(broker.instruments, edges, edges[1:], strict=False):
        times[start:stop] = view(one.tape.stamps)[bars[start:stop]]
    values = [one["notional"] for one in (closing, opening)]
    fees = [one["commission"] + one["tax"] for one in (closing, opening)]
    proceeds = add_all(np.where(is_long, *values), -np.where(is_long, *fees))
    cost = add_all(np.where(is_long, *values[::-1]), np.where(is_long, *fees[::-1]))
    return {
        "time": times,
        "symbol": np.array([texts[one.symbol] for one in broker.instruments])[numbers],
        "quantity": np.abs(quantity),
        "proceeds": proceeds,
        "cost": cost,
        "gain": add_all(proceeds, -cost),
        "adjustment": np.zeros(len(quantity)),
        "position": np.where(is_long, texts["long"], texts["short"]),
        "rule": np.full(len(quantity), texts["fifo"]),
    }


def _matched(broker: Broker, events: EventColumns, rows: Any, texts: Texts) -> Iterator[Columns]:
    """The disposals of these rows, a part at a time, since decimals take much memory."""
    book, taxes = _NumberedBook(), broker.taxes.apart()
    for start in range(0, len(rows), _EVENTS_AT_ONCE):
        taxes.enter(book, book.numbering(events, rows[start : start + _EVENTS_AT_ONCE]))
        columns = _columns(book.disposals(), texts)
        book.forget_disposals()
        made_by = np.array(book.made_by, np.int64).reshape(-1, 2)[columns["time"]]
        yield columns | {"row": made_by[:, 0], "time": made_by[:, 1]}


class _NumberedBook(TaxBook):
    """Untaxed. A disposal's `time` is a place in `made_by`, which has its event's row and time."""

    def __init__(self) -> None:
        super().__init__(None)
        self.made_by: list[tuple[int, int]] = []

    def numbering(self, events: EventColumns, rows: Any) -> Iterator[AccountEvent]:
        self.made_by = []
        for row, fields in zip(rows.tolist(), events[rows].packed().tolist(), strict=True):
            self._row = row
            yield AccountEvent._make(fields)

    def trade(self, time: int, *rest: Any) -> None:
        super().trade(len(self.made_by), *rest)
        self.made_by.append((self._row, time))


def _columns(disposals: list[Disposal], texts: Texts) -> Columns:
    columns = {}
    for at, name in enumerate(Disposal._fields):
        values: Any = map(itemgetter(at), disposals)
        if name in _AMOUNTS:
            columns[name] = np.fromiter(map(float, values), float)
        else:
            columns[name] = np.fromiter(map(texts.__getitem__, values) if at else values, np.int64)
    return columns
