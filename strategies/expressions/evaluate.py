"""From nodes to values, on one symbol's bars and on the outside series beside them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import DAY, OHLCV, RAW_CLOSE, Bars
from foretrade.feeds.series import Series, align
from foretrade.feeds.terms import FUNDING
from foretrade.feeds.time.clock import Times
from foretrade.feeds.time.resample import resample
from foretrade.strategies.errors import suggestion
from foretrade.strategies.expressions.catalogue import CALENDAR, NAMES, find
from foretrade.strategies.expressions.functions import first_known, slope_across
from foretrade.strategies.expressions.nodes import Expression, ExpressionError, Values
from foretrade.strategies.expressions.parse import no_function, parse, plain_number
from foretrade.strategies.expressions.sharing import SharedValues
from foretrade.strategies.expressions.streams import Stream, Streams, can_stream

# The longest that a market closes for holidays. A symbol with no bar for longer is not trading.
LONGEST_CLOSURE = 12 * DAY

Beginning = Callable[[Values], int]


def at_once(column: Values) -> int:
    """For signals. Only later bars show whether a blank column starts late or marks events."""
    return 0


def unless_events(column: Values) -> int:
    """For the start of a run: the first value, unless most bars after it are blank too."""
    first = first_known(column)
    return 0 if first and 2 * np.isnan(column[first:]).sum() > len(column) - first else first


class MissingColumn(ExpressionError):
    """An expression reads a price column that this data lacks."""

    column: str


class Peers(Protocol):
    """What a scope needs of the other symbols. `Panel` gives it."""

    numbers: dict[str, int]
    scopes: list[Scope]

    @property
    def members(self) -> list[NDArray[np.bool_]]: ...

    @property
    def ready(self) -> list[int]: ...

    def across(self, node: Expression) -> Sequence[Values]: ...

    def longer(self, timeframe: pd.Timedelta) -> Peers: ...


class Scope:
    """A calendar with its columns. It remembers every value, so shared parts are computed once."""

    def __init__(
        self,
        source: Bars | Series,
        series: Mapping[str, Series] | None = None,
        name: str = "",
        streams: Streams | None = None,
        names: Mapping[str, Values] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        peers: Peers | None = None,
        number: int = 0,
        shared: SharedValues | None = None,
    ) -> None:
        """Pass the same `streams` again only with the same bars, or those and later ones.

        `names` are more columns, a value a row. `number` is this symbol's place among its `peers`.
        """
        self.streams, self.names, self.functions = streams, names or {}, functions or {}
        self.peers, self.number = peers, number
        self.source, self.series, self.name = source, series or {}, name
        self.label = source.symbol if isinstance(source, Bars) else f"The series `{name}`"
        is_shared = shared and source in shared.bars and self.names.keys().isdisjoint(OHLCV)
        self._shared: Any = shared if is_shared else None
        self._values: dict[str, Any] = {}
        self._warm_ups: dict[tuple[str, Beginning], int] = {}
        self._scopes: dict[str | pd.Timedelta, Scope] = {}

    @property
    def frame(self) -> pd.DataFrame:
        return self.source.continuous if isinstance(self.source, Bars) else self.source.frame

    @property
    def columns(self) -> Any:
        """By name. Bars make a `frame` only when asked, which takes time and memory."""
        return self.source.signal_columns if isinstance(self.source, Bars) else self.source.frame

    def values(self, node: Expression) -> Values:
        """One value for each row of this calendar. Callers must not write to it."""
        with np.errstate(all="ignore"):
            return self._array(node)

    def forget(self) -> None:
        self._values.clear()

    def warm_up(self, node: Expression, begins: Beginning = first_known) -> int:
        """How many rows pass before the node's data has begun and its windows are full.

        `begins` gives that row for a column of the bars. A value may still be unknown after it.
        """
        if (key := (node.text, begins)) not in self._warm_ups:
            self._warm_ups[key] = self._warm_up(node, begins)
        return self._warm_ups[key]

    def _warm_up(self, node: Expression, begins: Beginning) -> int:
        if elsewhere := self._elsewhere(node):
            other, inner, until = elsewhere
            row, known_at = other.warm_up(inner, begins), other.source.known_at
            return int(np.searchsorted(until, known_at[row])) if row < len(known_at) else len(until)
        if node.kind in ("name", "curve", "custom"):
            is_column = isinstance(self.source, Bars) and node.text in self.columns
            return (begins if is_column else first_known)(self.values(node))
        inputs = [self.warm_up(part, begins) for part in node.inputs]
        if node.kind != "call":
            return inputs[0] if inputs else 0
        if node.value.name == "default":
            return min(inputs)
        return max(inputs, default=0) + int(node.value.lookback(**node.parameters))

    def _array(self, node: Expression) -> Values:
        return np.full(len(self.source), node.value) if node.kind == "number" else self._value(node)

    def _input(self, node: Expression) -> Values:
        """As `_array`, for a function that reads only its last bars: a number is not copied."""
        value = self._value(node)
        return np.broadcast_to(value, len(self.source)) if node.kind == "number" else value

    def _value(self, node: Expression) -> Any:
        if node.text not in self._values:
            if self._shared and node.kind == "call" and node.reads_only_own_prices:
                self._values[node.text] = self._shared.get(self.source, node, self._compute)
            else:
                self._values[node.text] = self._compute(node)
        return self._values[node.text]

    def _compute(self, node: Expression) -> Any:
        if elsewhere := self._elsewhere(node):
            return self._from(*elsewhere)
        match node.kind:
            case "number":
                return node.value
            case "name":
                return self._column(node)
            case "output":
                return self._value(node.inputs[0])[node.value]
            case "across":
                if self.peers is None:
                    message = f"`{node.value.name}` compares symbols, and {self.label} is alone."
                    raise ExpressionError(message, node.place)
                return self.peers.across(node)[self.number]
            case "custom":
                return self._custom(node)
            case "curve":
                return self._curve(node.value)
        whole = self._input if self.streams and node.value.reach else self._array
        read = self._value if node.value.pointwise else whole
        inputs = [read(part) for part in node.inputs]
        outputs = self._call(node, [*inputs, self._sessions()] if node.value.by_session else inputs)
        if node.value.name in ("and", "or"):  # one side settles nothing while the other warms up
            outputs[0][: self.warm_up(node, at_once)] = np.nan
        return outputs if node.value.outputs else outputs[0]

    def _call(self, node: Expression, inputs: list[Values]) -> tuple[Values, ...]:
        streams = self.streams if self.streams is not None and can_stream(node) else None
        if streams and (stream := streams.get(node.text)) and (carried := stream.extend(inputs)):
            return carried
        results = node.value.compute(*inputs, **node.parameters)
        outputs = tuple(map(_finite, results)) if node.value.outputs else (_finite(results),)
        if streams is not None:
            streams[node.text] = Stream.open(node, inputs, outputs)
        return outputs

    def _sessions(self) -> Values:
        if isinstance(self.source, Bars):
            return self.source.sessions.astype(float)
        return (self.source.index.tz_localize(None).asi8 // DAY.value).astype(float)

    def _custom(self, node: Expression) -> Values:
        if node.value not in self.functions:
            raise no_function(node.value, self.functions, node.place)
        index = self.source.index
        arguments = [
            plain_number(part) if part.kind == "number" else pd.Series(self._value(part), index)
            for part in node.inputs
        ]
        result = self.functions[node.value](self.frame.copy(), *arguments, **node.parameters)
        values = np.ascontiguousarray(result, dtype=float)
        if values.shape != index.shape:
            message = f"`{node.value}` must give one value for each of the {len(index):,} bars."
            raise ExpressionError(message, node.place)
        return _finite(values)

    def _elsewhere(self, node: Expression) -> tuple[Scope, Expression, Times] | None:
        """For a node of another calendar: that scope, its node, and until when each row sees it."""
        if node.reads_only_own_prices:
            return None
        source = self.source
        if node.kind == "timeframe":
            other, inner = self._longer(node), node.inputs[0]
            in_step = not any(name == "" or self._named(name) for name in inner.reads)
        else:
            if node.kind == "series":
                found, inner = self._named(node.value.value[0]), node.inputs[0]
                if found is None:
                    raise _no_series(node.value, [*self.series, *self._symbols])
            else:
                found, inner = self._named(*node.reads) if len(node.reads) == 1 else None, node
                if found is None or found is self:
                    return None
            other = found
            in_step = isinstance(other.source, Bars) and other.source.timeframe == source.timeframe
        if isinstance(source, Bars) and not in_step:
            return other, inner, source.earliest_ends
        return other, inner, source.known_at

    @property
    def _symbols(self) -> Mapping[str, int]:
        return self.peers.numbers if self.peers else {}

    def _named(self, name: str) -> Scope | None:
        """The outside series of that name, or else the symbol, unless a column has it."""
        if name in self.series:
            return self if name == self.name else self._outside(name)
        if self.peers and name in self._symbols and name not in (*self.columns, *self.names):
            return self.peers.scopes[self._symbols[name]]
        return None

    def _from(self, other: Scope, node: Expression, until: Times) -> Values:
        known_at = other.source.known_at
        values = align(known_at, other._array(node), until)
        if other.peers is not None and other.peers is self.peers:
            age = until - align(known_at, known_at, until)
            values[age > (other.source.timeframe + LONGEST_CLOSURE).value] = np.nan
        return values

    def _outside(self, name: str) -> Scope:
        if name not in self._scopes:
            self._scopes[name] = Scope(
                self.series[name], self.series, name, functions=self.functions
            )
        return self._scopes[name]

    def _longer(self, node: Expression) -> Scope:
        if not isinstance(self.source, Bars):
            raise ExpressionError("An outside series keeps its own timeframe.", node.place)
        if node.value < self.source.timeframe:
            message = f"The bars of {self.label} are longer than this timeframe."
            raise ExpressionError(message, node.place)
        if self.peers:
            return self.peers.longer(node.value).scopes[self.number]
        if node.value not in self._scopes:
            longer = longer_bars(self.source, node.value)
            self._scopes[node.value] = Scope(longer, self.series, functions=self.functions)
        return self._scopes[node.value]

    def _curve(self, series: Expression) -> Values:
        if series.text != self.name:
            raise _no_series(series, self.series)
        contracts = self.frame.filter(like="contract_")
        if contracts.shape[1] < 2:
            raise ExpressionError(
                f"{self.label} is not a curve of futures contracts.", series.place
            )
        return _finite(slope_across(*contracts.to_numpy(float).T))

    def _column(self, node: Expression) -> Values:
        name, column = node.value
        columns = self.columns
        if node.text in self.names:  # as a named forecaster's `trend.probability` is
            name = node.text
        elif self._named(name) is self:
            name = column or "close"
        elif column is not None:
            raise _no_series(node, [*self.series, *self._symbols])
        if name in self.names:
            return _finite(np.ascontiguousarray(self.names[name], dtype=float))
        if name == "close" and name not in columns:
            example = f"{self.name}.{next(iter(columns))}"
            message = f"{self.label} has several columns. Choose one, as in `{example}`."
            raise ExpressionError(message, node.place)
        if name not in columns and name in CALENDAR:
            field = "day_of_week" if name == "weekday" else name
            return np.asarray(getattr(self.source.index, field), dtype=float)
        if name == RAW_CLOSE and name not in columns and "split" in columns:
            return self.source.frame["close"].to_numpy()
        terms = self.source.terms if isinstance(self.source, Bars) else None
        if name == FUNDING and name not in columns and terms and terms.funding:
            return terms.funding.known_at(self.source.known_at)
        if name not in columns:
            choices = [*columns, *self.names, *self.series, *self._symbols, *CALENDAR]
            raise _unknown(node, name, choices, f"{self.label} has no column `{name}`.")
        values = np.ascontiguousarray(columns[name], dtype=float)
        close_only = isinstance(self.source, Bars) and self.source.close_only
        if (close_only and name in ("open", "high", "low")) or (
            name == "volume" and len(values) and first_known(values) == len(values)
        ):
            error = MissingColumn(f"{self.label} has no `{name}`, which this needs.", node.place)
            error.column = name
            raise error
        return values if self.streams and name in OHLCV else _finite(values)  # bars are checked


def longer_bars(bars: Bars, timeframe: pd.Timedelta) -> Bars:
    """Adjusted bars of that timeframe, or of their own if it is longer."""
    frame = bars.continuous.drop(columns=["split", "dividend"], errors="ignore")
    return resample(replace(bars, frame=frame), max(timeframe, bars.timeframe))


def _finite(values: Values) -> Values:
    """A division by zero is unknown, not a number that beats every threshold."""
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if np.count_nonzero(infinite) else values


def _no_series(node: Expression, series: Collection[str]) -> ExpressionError:
    name = node.value[0]
    message = f"There is no outside series `{name}` under `series`, and no such symbol."
    return _unknown(node, name, series, message)


def _unknown(node: Expression, name: str, choices: Iterable[str], message: str) -> ExpressionError:
    if (function := find(name)) and name.lower() not in map(str.lower, choices):
        return ExpressionError(f"`{name}` is a function: {function.signature}.", node.place)
    return ExpressionError(message + suggestion(name, choices), node.place)


def _names(node: Expression, seen: set[str]) -> Iterator[Expression]:
    """The nodes that name a column, an outside series, a symbol or a user's function."""
    if node.text in seen:
        return
    seen.add(node.text)
    if node.kind in ("name", "series", "curve", "custom"):
        yield node
    if node.kind != "series":
        for part in node.inputs:
            yield from _names(part, seen)


def check_names(
    node: Expression,
    series: Collection[str],
    columns: Collection[str] | None = None,
    symbols: Collection[str] | None = (),
    functions: Collection[str] = (),
) -> None:
    """Refuse unknown names without reading prices.

    Data may hold any extra column, so with no `columns` only a likely slip is refused.
    `symbols` is None where they are not known yet.
    """
    sources = [*series, *(symbols or ())]
    known = [*(OHLCV if columns is None else columns), *sources, *CALENDAR]
    for part in _names(node, set()):
        if part.kind == "custom":
            if part.value not in functions:
                raise no_function(part.value, functions, part.place)
            continue
        word = part if part.kind == "name" else part.value
        name, column = word.value
        if symbols is None and name == name.upper():  # it may be a ticker
            continue
        if name not in sources and (column is not None or part.kind != "name"):
            raise _no_series(word, sources)
        if name not in known and (
            columns is not None or name.lower() in NAMES or suggestion(name, known, 0.8)
        ):
            raise _unknown(word, name, known, f"There is no column `{name}`.")


def evaluate(source: str, bars: Bars, series: Mapping[str, Series] | None = None) -> pd.DataFrame:
    """An expression's columns, on the index of the bars."""
    scope = Scope(bars, series)
    return pd.DataFrame({node.text: scope.values(node) for node in parse(source)}, bars.index)
