"""What the engine hands to a strategy besides its settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.progress import Progress

if TYPE_CHECKING:
    from foretrade.feeds.bars import Bars
    from foretrade.feeds.series import Series
    from foretrade.feeds.universe import Universe
    from foretrade.strategies.expressions.sharing import SharedValues


class Cache(Protocol):
    """Arrays by key. A key is a hexadecimal hash; no array holds Python objects."""

    def get(self, key: str) -> np.ndarray | None: ...

    def put(self, key: str, array: np.ndarray) -> None: ...


class Code(Protocol):
    """The user's own files. It can be pickled, and then loads the same code on any machine."""

    folder: Path

    @property
    def key(self) -> str:
        """A hash of the sources."""

    def load(self, reference: str, path: tuple[str | int, ...]) -> Any:
        """What `file.py:Name` names. `path` leads to the setting that holds the reference."""

    def active(self, seed: int | None = None) -> AbstractContextManager[None]:
        """Where the code may run. Its exceptions get their file and line."""


class NamedValues(Protocol):
    def values(self, bars: Sequence[Bars], context: Context) -> dict[str, list[np.ndarray]]:
        """By name, an array for each symbol."""

    def latest(self) -> dict[str, Any]:
        """By name and symbol, the forecast of the last bar."""


@dataclass(frozen=True)
class SymbolTrades:
    """One symbol's long trades, by bar."""

    signalled: NDArray[np.intp]
    sold: NDArray[np.intp]
    """The number of bars for a trade that is still open."""
    returns: NDArray[np.float64]
    """After costs, and NaN for one that was not bought. `rule_trades` values an open one."""


@dataclass(frozen=True)
class Context:
    series: Mapping[str, Series] = field(default_factory=dict)
    """Outside series, by the names that expressions use."""
    min_order: float = 0.0
    """The least that is reinvested at a time."""
    leverage: float = 1.0
    """With no `size`, the symbols share this many times the equity."""
    short: bool = False
    """Whether to sell short, where the strategy's own settings do not say."""
    round_trip_cost: float = 0.0
    """The cost of buying and then selling, as a fraction of the value."""
    dry_run: Callable[[Bars, type, Mapping[str, Any]], SymbolTrades] | None = None
    """The trades of a strategy and its parameters on one symbol, by the account's own broker."""
    jobs: int = -1
    """Processes that fit models; -1 is one a core. It never changes a result."""
    progress: Progress | None = None
    cache: Cache | None = None
    universe: Universe | None = None
    """Which symbols may be held on which bars. Without it, all may."""
    code: Code | None = None
    forecasters: NamedValues | None = None
    """The entry's named forecasters, which every expression can read."""
    outputs: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    """Forecasts that a study has already made, by forecaster and symbol."""
    shared: SharedValues | None = None
    """What a study's other variants have worked out."""
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """The user's functions, by name: `f(20)` in an expression calls `f(frame, 20)`."""
