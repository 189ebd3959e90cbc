"""The values that a strategy's rules compare, and its forecast, on each symbol's bars."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from foretrade.engine.metrics.performance import Floats
from foretrade.feeds.bars import SCALED
from foretrade.feeds.errors import UserError
from foretrade.strategies.build import expand
from foretrade.strategies.context import Context
from foretrade.strategies.expressions import Expression, parse_rule
from foretrade.strategies.panel import Panel
from foretrade.strategies.planned import PlannedStrategy

if TYPE_CHECKING:
    from foretrade.engine.results.result import Result

_MOST_INDICATORS = 12
_MOST_PANES = 4
_COMPARISONS = {"<", "<=", ">", ">=", "==", "!=", "cross_above", "cross_below"}
# These give a price when their first input is one.
_PRICE_GROUPS = {"Overlap Studies", "Price Transform"}
_PRICE_FUNCTIONS = {"lag", "mean", "highest", "lowest", "quantile", "vwap", "maximum", "minimum"}
_PRICE_FUNCTIONS |= {"max", "min", "linearreg", "tsf"}
_FORECASTS = ("probability", "expected_return", "forecast")


@dataclass
class Indicator:
    node: Expression
    pane: int | None
    """0 is that of the prices. With None it is not drawn, and shows only in a trade's values."""
    levels: list[float] = field(default_factory=list)
    """The numbers that it is compared with."""

    @property
    def is_scaled(self) -> bool:
        """Whether it is a price that is compared only with prices, so that any unit will do."""
        return _is_price(self.node) and not self.levels


def _operator(node: Expression) -> str:
    return node.value.name if node.kind == "call" else ""


def _is_condition(node: Expression) -> bool:
    return _operator(node) in (*_COMPARISONS, "and", "or")


def _is_price(node: Expression) -> bool:
    if node.kind in ("output", "timeframe"):
        return _is_price(node.inputs[0])
    if node.kind != "call":
        return node.kind == "name" and node.text in SCALED
    prices, operator = list(map(_is_price, node.inputs)), _operator(node)
    if operator == "+":
        return any(prices)
    if operator == "*":
        return sum(prices) == 1 and any(part.kind == "number" for part in node.inputs)
    if operator in ("-", "/"):
        return prices == [True, False] and (operator == "-" or node.inputs[1].kind == "number")
    return any(prices[:1]) and (operator in _PRICE_FUNCTIONS or node.value.group in _PRICE_GROUPS)


def _compared(node: Expression, is_whole: bool = True) -> Iterator[tuple[Expression, ...]]:
    """The sides of each comparison within an expression, or the expression if it is none."""
    is_joined = _operator(node) in ("and", "or")
    if _is_condition(node) and not is_joined:
        yield () if any(map(_is_condition, node.inputs)) else node.inputs
    elif is_whole and not is_joined:
        yield (node,)
    for part in node.inputs if node.kind == "call" else ():
        yield from _compared(part, is_joined)


def _reads_others(node: Expression) -> bool:
    return node.kind == "across" or any(map(_reads_others, node.inputs))


class Indicators:
    def __init__(self, result: Result) -> None:
        entry = result.entry
        config = expand(entry) if entry.method else entry
        self.rules = dict(config.rules.given()) if config.rules else {}
        self.rules |= config.portfolio.expressions() if config.portfolio else {}
        self.found: list[Indicator] = []
        sources, forecasts = list(self.rules.values()), _forecasts(result)
        sources += list(forecasts)[:1]
        own = result.strategy.panel if isinstance(result.strategy, PlannedStrategy) else None
        if not sources:
            return
        # A paper account has no strategy to ask. What needs its code or universe is left out.
        self._panel = own or Panel(result.bars, Context(result.series), names=forecasts)
        for source in sources:
            for sides in _compared(parse_rule(source)):
                if own or not (entry.universe and any(map(_reads_others, sides))):
                    with suppress(UserError):
                        self._add(sides)

    def _add(self, sides: tuple[Expression, ...]) -> None:
        nodes = [node for node in sides if node.kind != "number"]
        levels = [float(node.value) for node in sides if node.kind == "number"]
        known = {one.node.text: one for one in self.found}
        panes = [known[node.text].pane for node in nodes if node.text in known]
        pane = 0 if any(map(_is_price, nodes)) else next(filter(None, panes), None)
        if (
            pane is None
            and (used := len({one.pane for one in self.found} - {0, None})) < _MOST_PANES
        ):
            pane = used + 1
        for node in nodes:
            self._panel.scopes[0].values(node)
            if node.text not in known and len(self.found) < _MOST_INDICATORS:
                known[node.text] = Indicator(node, None if node.text in SCALED else pane)
                self.found.append(known[node.text])
            if one := known.get(node.text):
                one.levels = sorted({*one.levels, *levels})

    def values(self, indicator: Indicator, symbol: str) -> Floats:
        """As the rules read them: a raw price has its splits and dividends carried forward."""
        return self._panel.scopes[self._panel.numbers[symbol]].values(indicator.node)

    def forget(self, symbol: str) -> None:
        """Free its values, unless a user's function, which may be slow, had a part in them."""
        if self.found and not (scope := self._panel.scopes[self._panel.numbers[symbol]]).functions:
            scope.forget()


def _forecasts(result: Result) -> dict[str, list[Floats]]:
    table = result.forecasts
    if not len(table):
        return {}
    own, stamps = table.groupby("symbol").indices, table["time"].array.asi8
    columns = {name: table[name].to_numpy(float) for name in _FORECASTS if name in table}
    found: dict[str, list[Floats]] = {n: [] for n, v in columns.items() if np.isfinite(v).any()}
    for bars in result.bars:
        rows = own.get(bars.symbol, np.empty(0, int))
        at = bars.stamps.searchsorted(stamps[rows], "right") - 1
        for name, arrays in found.items():
            arrays.append(np.full(len(bars), np.nan))
            arrays[-1][at] = columns[name][rows]
    return found
