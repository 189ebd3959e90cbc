"""Every change to an order or to the account. Results, the audit and paper journals read these.

An event's `time` is when its step became known. Its `instrument` is a place in the broker's list.
Single events are packed as they happen, and a basket's stay the columns that they were made as.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from struct import Struct
from typing import Any, Generic, NamedTuple, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.costs.lot_rounding import LotRounding

Rows = NDArray[Any]
Part = tuple[int, int, Any]
"""The rows at which some events start and stop, and their fields: packed, or a dict."""

PLACED, FORCED, CHANGED, CANCEL_REQUESTED = range(4)
"""What happened to an order. The broker's own orders are `FORCED`, a strategy's `PLACED`."""
FILL, SPLIT, CASH_FLOW = range(3)
NO_INSTRUMENT = -1


class OrderEvent(NamedTuple):
    """An order as it stood after a change. The fill that completes it takes the place of one."""

    time: int
    instrument: int
    order: int
    action: int
    status: int
    type: int
    side: int
    quantity: float
    filled: float
    stop: float
    limit: float
    """Like `stop`, 0 if it has none."""
    label: int
    """What made the order, such as `stop_loss`. Like `reason`, it is a place in `texts`."""
    reason: int
    """Why it was cut, or ended as it did."""


class AccountEvent(NamedTuple):
    """A fill, a split, or cash that moved with no order."""

    time: int
    instrument: int
    kind: int
    label: int
    """A fill's order's label, or a cash flow's name, such as `dividend`."""
    amount: float
    """The change of cash, charges included: a whole number of grains."""
    stamp: int = 0
    """The time that tables show: its bar's own."""
    bar: int = -1
    order: int = 0
    completes: bool = False
    quantity: float = 0.0
    """Negative for a sale. For a split, the fraction of a share that was paid out."""
    price: float = 0.0
    """For a split, the new shares for one old."""
    notional: float = 0.0
    commission: float = 0.0
    tax: float = 0.0
    slippage: float = 0.0
    position: float = 0.0
    entry_price: float = 0.0
    """Like `position`, as it stood afterwards."""


class ChargeEvent(NamedTuple):
    """One charge of a fill. A fill that has none of these paid only the broker's commission."""

    fill: int
    """The fill's row among the account's events."""
    name: int
    amount: float


Event = TypeVar("Event", OrderEvent, AccountEvent, ChargeEvent)
_SMALL = dict.fromkeys(("action", "status", "type", "side", "kind"), "b")


@cache
def _layout(event: Any) -> tuple[np.dtype[Any], Struct]:
    codes = {int: "i", float: "d", bool: "?"}
    fields = {
        name: "q" if name in ("time", "stamp") else _SMALL.get(name, codes[kind])
        for name, kind in get_type_hints(event).items()
    }
    dtype = np.dtype([(name, f"<{code}") for name, code in fields.items()])
    return dtype, Struct("<" + "".join(fields.values()))


class EventColumns:
    """Events as they stood at one time. A field's name gives its column; rows give a selection.

    A column is put together each time that it is read, so the events are never held twice.
    """

    def __init__(self, dtype: Any, parts: list[Part], rows: Any = None) -> None:
        self.dtype, self._parts, self._rows = dtype, parts, rows
        self._count = parts[-1][1] - parts[0][0] if parts else 0

    def __len__(self) -> int:
        return self._count if self._rows is None else len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            rows = np.flatnonzero(key) if key.dtype == bool else key
            rows = rows if self._rows is None else self._rows[rows]
            return EventColumns(self.dtype, self._parts, rows)
        if not len(self):
            return np.empty(0, self.dtype[key])
        first, _, fields = self._parts[0]
        if len(self._parts) == 1 and isinstance(fields, np.ndarray):
            column = fields[key]
        elif parts := [one for one in self._parts if type(one[2]) is not dict or key in one[2]]:
            column = np.zeros(self._count, self.dtype[key])
            for start, stop, fields in parts:
                column[start - first : stop - first] = fields[key]
        else:
            column = np.broadcast_to(np.zeros((), self.dtype[key]), self._count)
        return column if self._rows is None else column[self._rows]

    @cached_property
    def by_instrument(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows that have an instrument, grouped by it and oldest first, and their numbers."""
        numbers = self["instrument"]
        # A stable sort of 16-bit numbers takes linear time.
        numbers = numbers.astype(np.int16) if numbers.max(initial=0) < 2**15 else numbers
        rows = numbers.argsort(kind="stable")[np.count_nonzero(numbers < 0) :]
        return rows, numbers[rows]

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """The column `position`, in the sequence of `by_instrument`."""
        return np.asarray(self["position"][self.by_instrument[0]])

    def packed(self) -> Rows:
        rows = np.empty(len(self), self.dtype)
        for name in self.dtype.names:
            rows[name] = self[name]
        return rows


class Stream(Generic[Event]):
    """Events of one type, oldest first. `write(pack(...))` adds one."""

    def __init__(self, event: type[Event]) -> None:
        self._event: Any = event
        self.dtype, self._struct = _layout(self._event)
        self.pack = self._struct.pack
        self._parts: list[Part] = []
        self._settled = 0
        """How many events came before those in the buffer."""
        self._start_buffer()
        self.forgotten = 0
        """How many events came before those that are still here."""

    def _start_buffer(self) -> None:
        self._buffer = bytearray()
        self.write = self._buffer.extend

    def __len__(self) -> int:
        return self._settled + len(self._buffer) // self._struct.size

    def append(self, event: Event) -> None:
        self.write(self.pack(*event))

    def extend(self, rows: Rows) -> None:
        self.write(rows.view(np.uint8).data)

    def add_columns(self, count: int, **fields: Any) -> None:
        """Add many. A field is an array that no one will change, one value for all, or else 0."""
        self._settle()
        self._add(count, fields)

    def _settle(self) -> None:
        if self._buffer:
            rows = np.frombuffer(self._buffer, self.dtype)
            rows.flags.writeable = False
            self._start_buffer()
            self._add(len(rows), rows)

    def _add(self, count: int, fields: Any) -> None:
        self._parts.append((self._settled, self._settled + count, fields))
        self._settled += count

    def columns(self) -> EventColumns:
        if self._buffer and len(self._parts) == 1:
            self.rows()  # an account that is read as it grows stays in one piece
        self._settle()
        return EventColumns(self.dtype, self._parts[:])

    def rows(self) -> Rows:
        """The events as one read-only array, whose fields are its columns."""
        self._settle()
        if len(self._parts) != 1 or type(self._parts[0][2]) is dict:
            rows = self._packed(self._parts)
            rows.flags.writeable = False
            self._parts = [(self.forgotten, self._settled, rows)]
        return self._parts[0][2]

    def _packed(self, parts: list[Part]) -> Rows:
        if parts and all(type(fields) is not dict for *_, fields in parts):
            return np.concatenate([fields for *_, fields in parts])
        return EventColumns(self.dtype, parts).packed()

    def since(self, start: int) -> list[Event]:
        return list(self.iter_since(start))

    def iter_since(self, start: int) -> Iterator[Event]:
        """The events from a row on, in time that does not grow with those before it."""
        packed = self._buffer[max(start - self._settled, 0) * self._struct.size :]
        if parts := self._parts[bisect_right(self._parts, start, key=lambda part: part[1]) :]:
            first = self._packed(parts[:1]) if type(parts[0][2]) is dict else parts[0][2]
            rest = self._packed(parts[1:]).tobytes() if parts[1:] else b""
            packed[:0] = first[max(start - parts[0][0], 0) :].tobytes() + rest
        return map(self._event._make, self._struct.iter_unpack(packed))

    def forget(self) -> None:
        """Free the events, which are stored elsewhere."""
        self.forgotten = self._settled = len(self)
        self._parts = []
        self._start_buffer()


class Texts(dict[str, int]):
    """Gives each text a number. `names` gives the texts back."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def __missing__(self, text: str) -> int:
        self[text] = len(self.names)
        self.names.append(text)
        return self[text]


class EventLog:
    def __init__(self) -> None:
        self.orders = Stream(OrderEvent)
        self.account = Stream(AccountEvent)
        self.charges = Stream(ChargeEvent)
        self.texts = Texts()
        self.lot_rounding = LotRounding()
        self.notes: list[str] = []
        """What a reader of the result should know about how it came about."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
