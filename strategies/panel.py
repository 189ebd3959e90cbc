"""All of a strategy's symbols together: the way to evaluate an expression for each of them.

panel = Panel(bars, context)
panel.values("xs_rank(returns(20))")          # an array for each symbol, a value a bar
panel.table(panel.values("close"))            # one table: a row a moment, a column a symbol
panel.with_names(forecast=arrays).values("forecast > 0")
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import Times, merged
from foretrade.feeds.time.periods import closes_of
from foretrade.strategies.context import Context
from foretrade.strategies.expressions import Expression, ExpressionError, Scope, parse_rule
from foretrade.strategies.expressions.cross_section import across
from foretrade.strategies.expressions.evaluate import longer_bars
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.expressions.streams import Streams

Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]


class Panel:
    """A scope for each symbol, in the order of `bars`. Every value is computed once.

    Make a new panel when bars are added. `streams`, by symbol number, then carries indicators on.
    """

    def __init__(
        self,
        bars: Sequence[Bars],
        context: Context | None = None,
        streams: Mapping[int, Streams] | None = None,
        names: Mapping[str, Sequence[Values]] | None = None,
    ) -> None:
        self.bars, self.context, self.names = list(bars), context or Context(), names or {}
        if forecasters := self.context.forecasters:
            self.context = replace(
                self.context, forecasters=None
            )  # panels made from this have them
            self.names = {**forecasters.values(bars, self.context), **self.names}
        universe = self.context.universe
        if universe and (missing := [name for name in universe.columns if name not in self.names]):
            own = {name: [universe.values(name, one) for one in bars] for name in missing}
            self.names = {**own, **self.names}
        self.numbers = {one.symbol: number for number, one in enumerate(bars)}
        self.scopes = [
            Scope(
                one,
                self.context.series,
                streams=None if streams is None else streams[number],
                names={name: arrays[number] for name, arrays in self.names.items()},
                functions=self.context.functions,
                peers=self,
                number=number,
                shared=self.context.shared,
            )
            for number, one in enumerate(bars)
        ]
        self._across: dict[str, list[Values]] = {}
        self._longer: dict[pd.Timedelta, Panel] = {}

    def values(self, expression: str | Expression) -> list[Values]:
        """For each symbol, a value for each of its bars. Callers must not write to them."""
        node = parse_rule(expression) if isinstance(expression, str) else expression
        return [scope.values(node) for scope in self.scopes]

    def forget(self) -> None:
        """Free the values worked out so far, but for those that callers hold."""
        self._across.clear()
        for scope in self.scopes:
            scope.forget()

    def with_names(self, **names: Sequence[Values]) -> Panel:
        """A panel whose expressions can also read these, each given as `values` gives them."""
        return Panel(self.bars, self.context, names={**self.names, **names})

    @cached_property
    def members(self) -> list[Flags]:
        """For each symbol, the bars on which it is in the universe."""
        return self._membership[0]

    @cached_property
    def ready(self) -> list[int]:
        """For each symbol, the first bar on which the universe could include it."""
        return self._membership[1]

    @cached_property
    def _membership(self) -> tuple[list[Flags], list[int]]:
        universe = self.context.universe
        if universe is None:
            return [np.ones(len(one), bool) for one in self.bars], [0] * len(self.bars)
        members = [universe.members(one) for one in self.bars]
        ready = [int(own.argmax()) if own.any() else len(own) for own in members]
        if universe.config.where is None:
            return members, ready
        # The condition's own cross-sections run over the members before it applies.
        wider, node = (
            Panel(self.bars, self.context, names=self.names),
            parse_rule(universe.config.where),
        )
        wider.members = members
        return (
            [own & (np.abs(met) > 0) for own, met in zip(members, wider.values(node), strict=True)],
            [
                max(first, scope.warm_up(node))
                for first, scope in zip(ready, wider.scopes, strict=True)
            ],
        )

    @cached_property
    def times(self) -> Times:
        """Every moment at which a bar became known: the rows of `table`."""
        return merged(one.known_at for one in self.bars)

    @cached_property
    def rows(self) -> list[Rows]:
        """For each symbol, the row of each of its bars."""
        times, every = self.times, np.arange(len(self.times))
        return [
            every if len(one) == len(times) else np.searchsorted(times, one.known_at)
            for one in self.bars
        ]

    def table(self, values: Sequence[NDArray]) -> Values:
        """A row for each of `times` and a column a symbol, unknown where it has no current bar."""
        return self._spread(values, expires=True)

    def latest(self, values: Sequence[NDArray]) -> Values:
        """As `table`, but each symbol keeps the value of its last bar, however old."""
        return self._spread(values, expires=False)

    def flags(self, values: Sequence[Flags]) -> Flags:
        """As `latest`, and false before a symbol's first bar."""
        return np.ascontiguousarray(self._spread(values, expires=False, unknown=False))

    def _spread(self, values: Sequence[NDArray], expires: bool, unknown: Any = np.nan) -> Any:
        table = np.full((len(self.bars), len(self.times)), unknown)
        for line, rows, own in zip(table, self.rows, values, strict=True):
            if len(rows) == len(line):
                line[:] = own
            elif len(rows):
                latest = np.repeat(np.arange(len(rows)), np.diff(rows, append=len(line)))
                line[rows[0] :] = own[latest]
                if expires:
                    ended = np.arange(rows[0], len(line)) >= self._expiry[rows[latest]]
                    line[rows[0] :][ended] = np.nan
        return table.T

    def columns(self, table: NDArray) -> list[NDArray]:
        """The inverse of `table`: for each symbol, the values at its own bars."""
        return [table[rows, number] for number, rows in enumerate(self.rows)]

    @cached_property
    def _expiry(self) -> Rows:
        """For a bar in each row, the row from which it is out of date.

        That is when any symbol has gone through a whole bar since. So a symbol that is halted or
        delisted drops out at once, while markets that close at different hours see each other.
        """
        following = np.full(len(self.times), len(self.times))
        for one, rows in zip(self.bars, self.rows, strict=True):
            if closes_of(one) is not one.known_at:  # a backfill is no passing of time
                rows = rows[closes_of(one) == one.known_at]
            following[rows[:-1]] = np.minimum(following[rows[:-1]], rows[1:])
        return np.minimum.accumulate(following[::-1])[::-1]

    def across(self, node: Expression) -> list[Values]:
        """A function across the members of the universe."""
        if node.text not in self._across:
            if len({one.timeframe for one in self.bars if len(one)}) > 1:
                message = "Symbols are compared on bars of one length. Give them one `timeframe`."
                raise ExpressionError(message, node.place)
            own, *labels = map(self.values, node.inputs)
            counted = [np.where(a, b, np.nan) for a, b in zip(self.members, own, strict=True)]
            table = across(node.value, self.table(counted), *map(self.table, labels))
            self._across[node.text] = self.columns(np.asfortranarray(table))
        return self._across[node.text]

    def longer(self, timeframe: pd.Timedelta) -> Panel:
        """The same symbols on longer bars."""
        if timeframe not in self._longer:
            bars = [longer_bars(one, timeframe) for one in self.bars]
            pairs = zip(self.bars, bars, strict=True)
            lasts = [np.searchsorted(a.known_at, b.known_at, "right") - 1 for a, b in pairs]

            def at_ends(arrays: Sequence[NDArray]) -> list[NDArray]:
                return [own[last] for own, last in zip(arrays, lasts, strict=True)]

            names = {name: at_ends(arrays) for name, arrays in self.names.items()}
            panel = Panel(bars, self.context, names=names)
            if self.context.universe:
                panel.members = at_ends(self.members)
            self._longer[timeframe] = panel
        return self._longer[timeframe]
