"""Expressions that read the open position, which no array can hold in advance."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from foretrade.strategies.expressions.evaluate import Beginning, Scope
from foretrade.strategies.expressions.nodes import Expression, ExpressionError, Values

POSITION_NAMES = (
    *("side", "entry_price", "last_entry_price", "peak_price"),
    *("open_profit", "bars_held", "scale_ins", "scale_outs"),
)
_UNKNOWN = dict.fromkeys(POSITION_NAMES, np.nan)

Position = Mapping[str, Any]
"""By name, a number or a value for each of some bars."""


def position_names(node: Expression, taken: Collection[str] = ()) -> dict[str, Expression]:
    """The names that it reads of the position. A column or a series that has one keeps it."""
    if node.kind == "name":
        return {node.text: node} if node.text in _UNKNOWN and node.text not in taken else {}
    found: dict[str, Expression] = {}
    if node.kind != "series" and ("" in node.reads or not node.reads.isdisjoint(_UNKNOWN)):
        for part in node.inputs:
            found |= position_names(part, taken)
    return found


def check_position_names(
    node: Expression, allowed: Collection[str], taken: Collection[str]
) -> None:
    """A position has no history, so only arithmetic, comparisons and logic can read it."""
    names = position_names(node, taken)
    for name, word in names.items():
        if name not in allowed:
            raise ExpressionError(
                f"`{name}` needs an open position. The rules `exit` and `cover`, `scale_in` and "
                "`scale_out` can read it, but not in a portfolio.",
                word.place,
            )
    if names and node.kind != "name":
        name = node.value.name if node.kind == "call" else ""
        if not (name in ("and", "or") or (name and name != "default" and node.value.pointwise)):
            raise ExpressionError(
                f"`{next(iter(names))}` has no earlier values, so this cannot read it. "
                "Use it in arithmetic and comparisons, as in `close < entry_price - atr(14)`.",
                node.place,
            )
        for part in node.inputs:
            check_position_names(part, allowed, taken)


class PositionExpression:
    """An expression on one symbol's bars. The parts that read no position are computed once."""

    def __init__(
        self, node: Expression, scope: Scope, allowed: Collection[str] = POSITION_NAMES
    ) -> None:
        self._scope, self._length = scope, len(scope.source)
        self._taken = {
            name
            for name in position_names(node)
            if name in scope.columns or name in scope.names or name in scope.series
        }
        check_position_names(node, allowed, self._taken)
        self.names = position_names(node, self._taken).keys()
        self._parts: list[Expression] = []
        self._compute = self._compiled(node)

    def warm_up(self, begins: Beginning) -> int:
        return max((self._scope.warm_up(part, begins) for part in self._parts), default=0)

    def values(self, position: Position = _UNKNOWN, rows: slice = slice(None)) -> Values:
        """With no position given, a condition is true only where it holds for every position."""
        with np.errstate(all="ignore"):
            values = self._compute(position, rows)
        return values if np.ndim(values) else np.full(len(range(self._length)[rows]), values)

    def _compiled(self, node: Expression) -> Callable[[Position, slice], Any]:
        if not position_names(node, self._taken):
            if node.kind == "number":
                return lambda position, rows: node.value
            self._parts.append(node)
            values = self._scope.values(node)
            return lambda position, rows: values[rows]
        if node.kind == "name":
            return lambda position, rows: position[node.text]
        compute, parts = node.value.compute, list(map(self._compiled, node.inputs))
        may_overflow = node.value.name in ("/", "**", "log")

        def call(position: Position, rows: slice) -> Any:
            result = compute(*[part(position, rows) for part in parts])
            return np.where(np.isinf(result), np.nan, result) if may_overflow else result

        return call
