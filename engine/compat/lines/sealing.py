"""Lines whose values are all loaded, but readable only up to a shared cursor.

backtrader moves every line of every feed and indicator on every bar. A sealed line has no position
of its own: one cursor moves for all the lines of a feed. Sealing swaps the class of the object for
a subclass, and `Seals.release` swaps it back, so backtrader's own classes are never changed.
"""

from __future__ import annotations

import operator
import sys
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from math import nan
from typing import Any

import backtrader as bt

from foretrade.engine.compat.differences import WITHHELD, Differences
from foretrade.engine.core.tape import Cursor
from foretrade.feeds.errors import UserError

EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class LookAheadError(UserError, IndexError):
    """A strategy tried to read a bar that has not closed yet."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        sys.audit("foretrade.look_ahead", message)  # `foretrade check` hears even a swallowed one


def _operator(name: str, reflected: bool = False) -> Any:
    """An operator that builds a line in `__init__`, as backtrader's, and is quick in `next`."""
    operation = getattr(operator, name)
    building = getattr(bt.LineRoot, f"__{'r' * reflected}{name}__")

    def apply(self: Any, other: Any) -> Any:
        if self._opstage == 1:
            return building(self, other)
        values, cursor = self._reading
        value = values[cursor.index] if cursor.index >= 0 else self[0]
        if type(other) is not float and type(other) is not int and isinstance(other, bt.LineRoot):
            other = other[0]
        return operation(other, value) if reflected else operation(value, other)

    return apply


class _Reader:
    """What a sealed line and a sealed group of lines have in common."""

    _values: array[float]
    _cursor: Cursor
    _seals: Seals
    _reading: tuple[array[float], Cursor]
    """Both at once, since the attributes of backtrader's objects are slow to look up."""

    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", True)

    def __getitem__(self, ago: int) -> float:
        if ago > 0:
            raise LookAheadError(f"[{ago}] reads the future: [0] is this bar, [-1] the one before")
        values, cursor = self._reading
        index = cursor.index + ago
        return values[index] if index >= 0 else self._seals.before_first(self, ago)

    def __len__(self) -> int:
        return self._cursor.index + 1

    def get(self, ago: int = 0, size: int = 1) -> array[float]:
        if ago > 0:
            raise LookAheadError(f"get(ago={ago}) reads the future: `ago` is 0 or negative")
        end = self._cursor.index + ago + 1
        return self._values[end - size : end] if end >= size else array("d")


class _Feed(_Reader):
    _name: str
    _tick_values: dict[str, array[float]]
    lines: Any

    # backtrader compares two feeds by their closes, so that `datas.index(d)` finds the wrong one.
    def __eq__(self, other: object) -> Any:
        is_feed = isinstance(other, bt.AbstractDataBase)
        return self is other if is_feed else bt.LineRoot.__eq__(self, other)

    def __ne__(self, other: object) -> Any:
        is_feed = isinstance(other, bt.AbstractDataBase)
        return self is not other if is_feed else bt.LineRoot.__ne__(self, other)

    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("tick_"):  # the latest of the bars that a replayed one is made of
            values = self._tick_values.get(name[5:].replace("last", "close"))
            index = (self._cursor.ticks or self._cursor).index
            if values is not None:
                return values[index] if index >= 0 else None
        try:
            return getattr(self.lines, name)
        except AttributeError:
            raise AttributeError(
                f"feed {self._name!r} has no line or attribute {name!r}; to read an extra column, "
                "name it in the `lines` and `params` of a subclass of the feed"
            ) from None


class _Line(_Reader):
    bindings: list[Any]

    @property
    def array(self) -> Any:
        if self._seals.arrays == "whole":
            return self._values
        if self._seals.arrays == "past":
            return memoryview(self._values)[: self._cursor.index + 1]
        if self._seals.arrays == "copies":
            if (copied := self._seals.copies.get(id(self))) is None:
                copied = self._seals.copies[id(self)] = self._values[: self._cursor.index + 1]
            return copied
        raise LookAheadError(
            "`.array` holds bars from the future: read the past with `.get(size=n)`"
        )

    @array.setter
    def array(self, values: Any) -> None:
        if self._seals.arrays == "copies":
            self._seals.copies[id(self)] = values
            return
        self._values[: len(values)] = values if isinstance(values, array) else array("d", values)

    @property
    def idx(self) -> int:
        return self._cursor.index

    def __setitem__(self, ago: int, value: float) -> None:
        if (index := self._cursor.index + ago) >= 0:
            self._values[index] = value
        if ago:
            self._seals.withhold(
                "an indicator fills in an earlier bar, which backtrader shows early"
            )
        for binding in self.bindings:
            binding[ago] = value

    def set(self, value: float, ago: int = 0) -> None:
        self[ago] = value

    def buflen(self) -> int:
        return len(self) if self._seals.arrays in ("past", "copies") else len(self._values)

    def getzeroval(self, idx: int = 0) -> float:
        return self[idx - self._cursor.index] if idx >= 0 else self[idx + 1]

    def getzero(self, idx: int = 0, size: int = 1) -> Any:
        return self._values[idx : min(idx + size, len(self))]

    def plotrange(self, start: int, end: int) -> Any:
        return self._values[start : min(end, len(self))]

    def forward(self, value: float = nan, size: int = 1) -> None:
        """The cursor moves instead."""


def _time_test(operation: Any) -> Any:
    return lambda self, other, ago=0: operation(self[ago], self.dt(ago) + other)


class _TimeLine(_Line):
    """A line of dates. It answers from whole nanoseconds, since float dates lose microseconds."""

    _stamps: array[int]
    _tz: tzinfo | None

    def datetime(self, ago: int = 0, tz: tzinfo | None = None, naive: bool = True) -> datetime:
        index = self._cursor.index + ago
        if ago > 0 or index < 0:
            self[ago]  # refuses the future, and notes what is withheld
            return datetime.min
        moment = EPOCH + _MICROSECOND * (self._stamps[index] // 1000)
        if zone := tz or self._tz:
            moment = moment.replace(tzinfo=UTC).astimezone(zone)
            return moment.replace(tzinfo=None) if naive else moment
        return moment

    def date(self, ago: int = 0, tz: tzinfo | None = None, naive: bool = True) -> date:
        return self.datetime(ago, tz).date()

    def time(self, ago: int = 0, tz: tzinfo | None = None, naive: bool = True) -> time:
        return self.datetime(ago, tz).time()

    def dt(self, ago: int = 0) -> int:
        return int(self[ago])

    def tm(self, ago: int = 0) -> float:
        return bt.time2num(bt.num2date(self[ago]).time())

    def tm_raw(self, ago: int = 0) -> float:
        return self[ago] % 1

    tm_lt, tm_le, tm_eq, tm_gt, tm_ge = (
        _time_test(getattr(operator, name)) for name in ("lt", "le", "eq", "gt", "ge")
    )

    def tm2dtime(self, tm: float, ago: int = 0) -> float:
        return self.dt(ago) + tm

    def tm2datetime(self, tm: float, ago: int = 0) -> Any:
        return bt.num2date(self.dt(ago) + tm)


@cache
def subclass_with(original: type, extra: type) -> type:
    """`original` with the methods of `extra`, made without running backtrader's metaclasses."""
    skipped = {"__dict__", "__weakref__", "__annotations__", "__doc__"}
    members = {
        name: member
        for base in reversed(extra.__mro__[:-1])
        for name, member in vars(base).items()
        if name not in skipped
    }
    members["__module__"] = original.__module__
    return type.__new__(type(original), original.__name__, (original,), members)


class Seals:
    """Everything that one run has sealed."""

    def __init__(self, differences: Differences | None = None) -> None:
        self._differences = differences
        self.arrays = "none"
        """How much of a line `.array` gives: "none", the "past", "copies" of it or the "whole"."""
        self.copies: dict[int, Any] = {}
        self._lines: list[Any] = []
        self._groups: list[Any] = []

    def withhold(self, case: str) -> None:
        if self._differences:
            self._differences.note(WITHHELD, case)

    def before_first(self, line: _Reader, ago: int) -> float:
        """Where backtrader wraps round to the end of the data, the first bar stands in."""
        values, has_started = line._values, line._cursor.index >= 0
        if values and values[-1] == values[-1]:
            what = (
                f"[{ago}] was read before the first bar"
                if has_started
                else "a feed was read before it began"
            )
            self.withhold(f"{what}, where backtrader gives the end of the data")
        return values[0] if has_started else nan

    def line(self, line: Any, cursor: Cursor, stamps: array[int] | None = None) -> None:
        """Seal one line. `stamps` makes it a line of dates."""
        line._values, line._seals, line._stamps = line.array, self, stamps
        follow(line, cursor)
        line.__class__ = subclass_with(line.__class__, _Line if stamps is None else _TimeLine)
        self._lines.append(line)

    def group(self, group: Any) -> None:
        """Seal a feed or an indicator whose lines are sealed."""
        lines = group.lines.lines
        group._values, group._seals = lines[0]._values, self
        follow(group, lines[0]._cursor)
        name_lines(group)
        extra = _Feed if isinstance(group, bt.AbstractDataBase) else _Reader
        group.__class__ = subclass_with(group.__class__, extra)
        self._groups.append(group)

    @contextmanager
    def opened(self, arrays: str = "whole") -> Iterator[None]:
        """Let code that cannot misuse them read the lines' arrays."""
        before, self.arrays = self.arrays, arrays
        try:
            yield
        finally:
            self.arrays = before
            self.copies.clear()

    def release(self) -> None:
        """Give back ordinary backtrader objects, standing where their cursors stand."""
        for sealed in (*self._lines, *self._groups):
            sealed.__class__ = type(sealed).__base__
            vars(sealed).pop("_seals", None)
        for line in self._lines:
            line.idx = line._cursor.index
            line.lencount, line._stamps = line.idx + 1, None
        self._lines, self._groups = [], []


def follow(sealed: Any, cursor: Cursor) -> None:
    sealed._cursor, sealed._reading = cursor, (sealed._values, cursor)


@cache
def _free_names(kind: Any, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if not hasattr(kind, name)]


def name_lines(group: Any) -> None:
    """Make `data.close` an attribute. backtrader finds it only after a failed look-up."""
    members, lines = vars(group), group.lines
    for name in _free_names(group.__class__, lines.getlinealiases()):
        members.setdefault(name, getattr(lines, name))  # the last, where a subclass names it again


def cursor_of(line: Any) -> Cursor | None:
    """The cursor that a line is sealed to."""
    return line._cursor if "_seals" in vars(line) else None
