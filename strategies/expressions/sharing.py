"""The values that a sweep's variants have in common, such as `sma(50)` of the same bars."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from foretrade.feeds.bars import Bars
from foretrade.strategies.expressions.nodes import Expression

MAX_BYTES = 100_000_000


class SharedValues:
    """A value is kept from the second time that it is needed, since most are needed once."""

    def __init__(self, bars: Iterable[Bars]) -> None:
        self.bars = frozenset(bars)
        self._seen: set[tuple[Bars, str]] = set()
        self._kept: dict[tuple[Bars, str], tuple[Any, int]] = {}
        self._room = MAX_BYTES

    def get(self, bars: Bars, node: Expression, compute: Callable[[Expression], Any]) -> Any:
        """The value of a call that reads only the prices and volume of one of `bars`."""
        if (key := (bars, node.text)) in self._kept:
            return self._kept[key][0]
        values = compute(node)
        if key in self._seen:
            size = 8 * len(bars.known_at) * (len(node.value.outputs) or 1)
            self._kept[key], self._room = (values, size), self._room - size
            while self._room < 0:
                self._room += self._kept.pop(next(iter(self._kept)))[1]
        self._seen.add(key)
        return values
