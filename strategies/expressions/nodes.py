"""What an expression is made of: functions, and the nodes that apply them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.bars import OHLCV
from foretrade.strategies.errors import StrategyError

# One value a bar. NaN is "unknown", and conditions are 1 or 0.
Values = NDArray[np.float64]
_OHLCV = frozenset(OHLCV)


class TextRange(NamedTuple):
    """A stretch of an expression's text."""

    source: str
    start: int
    end: int


class ExpressionError(StrategyError):
    """A mistake in an expression, shown with a mark under its place."""

    def __init__(self, message: str, place: TextRange | None = None) -> None:
        if place is not None:
            left = max(0, place.start - 40)
            shown = place.source[left : left + 90]
            width = max(1, min(place.end - place.start, len(shown) - place.start + left))
            message += f"\n    {shown}\n    {' ' * (place.start - left)}{'^' * width}"
        super().__init__(message)


@dataclass(frozen=True, eq=False)
class Function:
    """An entry of the catalogue. `compute(*inputs, **parameters)` gives an array an output."""

    name: str
    group: str
    summary: str
    compute: Callable[..., Any]
    inputs: tuple[str, ...] = ("close",)
    """Price columns, which a call may leave out, or other words for inputs that it must give."""
    parameters: Mapping[str, int | float] = field(default_factory=dict)
    """Each setting's default. A whole number marks a setting that takes only whole numbers."""
    outputs: tuple[str, ...] = ()
    pointwise: bool = False
    """True if it reads only the current bar, so that it also works on plain numbers."""
    accepts: Callable[..., bool] | None = None
    """Whether the settings are in range. Without it, whole numbers must be at least 1."""
    stream: Callable[..., Callable[..., Any]] | None = None
    """From its inputs so far and its settings: a function that takes the next bar's inputs, and
    gives the very values that `compute` would."""
    lookback: Callable[..., int] = lambda **_: 0
    """From its settings, how many earlier bars its window needs."""
    reach: Callable[..., int | None] | None = None
    """From a row, its inputs and its settings: how many bars before that row give it, and all later
    ones, the very values that the whole history would. None if it cannot tell."""
    by_session: bool = False
    """True if `compute` takes each bar's trading date after its inputs."""

    @cached_property
    def has_default_inputs(self) -> bool:
        return all(name in OHLCV for name in self.inputs)

    @cached_property
    def signature(self) -> str:
        settings = [f"{name}={value}" for name, value in self.parameters.items()]
        inputs = ", ".join(self.inputs)
        if inputs and self.has_default_inputs:
            inputs = f"[{inputs}]"
        return f"{self.name}({', '.join(filter(None, [inputs, *settings]))})"


@dataclass(eq=False, slots=True)
class Expression:
    """One column of values. Nodes with the same `text` are the same, and are computed once."""

    kind: Literal[
        "number", "name", "call", "output", "timeframe", "series", "curve", "across", "custom"
    ]
    text: str
    place: TextRange
    value: Any = None
    """By kind: the number, (name, column), the Function, the output's index, where to look, or the
    name of the user's function."""
    inputs: tuple[Expression, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    reads: frozenset[str] = frozenset()
    """The names that it reads. A node that reads one series or symbol keeps to that calendar."""

    @property
    def reads_only_own_prices(self) -> bool:
        """Whether its values follow from one symbol's prices and volume alone."""
        return self.reads <= _OHLCV
