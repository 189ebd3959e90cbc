"""What our strategies offer to the loop, paper accounts, studies, the audit and reports."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import backtrader as bt
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.strategies.routing import Order, Position, Router, router_for

if TYPE_CHECKING:
    from foretrade.strategies.panel import Panel

ENTER, EXIT, SHORT, COVER = 1, 2, 4, 8
"""The bits of a signal's code."""
BarOf = Callable[[int], int | None]
"""For a symbol's number, the bar that has just closed, if it has one."""


class Asset:
    """One symbol, with the strategy's position, order and signals in it."""

    __slots__ = (
        *("barred", "codes", "data", "dividends", "entered", "has_deposit", "number"),
        *("order", "position", "seen", "side", "symbol", "was_paid"),
    )

    def __init__(self, number: int, data: Any, position: Position) -> None:
        self.number, self.data, self.position = number, data, position
        self.symbol: str = data._name
        self.codes = bytearray()
        """A signal for each bar that has been planned."""
        self.seen = 0
        self.side = 0
        self.entered: int | None = None
        self.order: Order | None = None
        self.dividends = 0.0
        """Its dividends and deposits that are yet to be invested, in the account's currency."""
        self.was_paid = self.has_deposit = False
        self.barred = 0
        """The side on which a paper account refuses entries, since it was closed by hand."""


class Forecasts(Protocol):
    """What a strategy's forecaster tells results, the audit and paper accounts."""

    @property
    def target(self) -> Any: ...
    @property
    def tables(self) -> Sequence[Any]: ...
    @property
    def outputs(self) -> Sequence[Any]: ...
    @property
    def actions(self) -> Sequence[Any]: ...
    def forecasts(self) -> pd.DataFrame: ...
    def scores(self, since: int | None = None) -> dict[str, Any]: ...
    def explain(self) -> dict[str, Any]: ...
    def latest_models(self) -> dict[str, Any]: ...


class RoundTrips(NamedTuple):
    turns: list[NDArray[np.intp]]
    """Each symbol's bars on which it enters, exits, enters again and so on."""
    units: float
    share: float
    """Of the equity, where there are no `units` and there is one symbol."""


class PlannedStrategy(bt.Strategy):
    """Works out from whole histories when it has something to do, so the loop skips the rest.

    A subclass that has an `__init__` calls this one.
    """

    params: Any = (("fill", "open"),)
    forecaster: Forecasts | None = None
    chooses = False
    """Whether `choose` is to be called."""
    panel: Panel | None = None
    """What its expressions were last evaluated on. Reports draw their values."""

    def __init__(self) -> None:
        self.router: Router = router_for(self, {"open": False, "close": True}[self.p.fill])
        feeds = enumerate(self.router.feeds())
        self.assets = [Asset(number, data, self.router.position(number)) for number, data in feeds]
        self._planned: dict[int, int] = {}
        self.notes: list[str] = []
        self.first_ready: int | None = None
        """When the first bar on which it can decide becomes known."""
        self.account_steps: NDArray[np.intp] = np.empty(0, np.intp)
        """The steps on which `act_on_account` is to be called."""

    def plan(self) -> list[NDArray[np.intp]]:
        """Prepare for all the bars that are loaded, and return each symbol's bars for `act`."""
        raise NotImplementedError

    def prenext(self) -> None:
        # backtrader waits for the last symbol to be listed; the others can trade before that.
        self.next()

    def next(self) -> None:
        """Every bar, for a Cerebro that skips none."""
        fresh = [asset for asset in self.assets if len(asset.data) > asset.seen]
        if any(len(asset.data) > self._planned.get(asset.number, 0) for asset in fresh):
            self.catch_up()
        for asset in fresh:
            asset.seen = len(asset.data)
            self.act(asset, asset.seen - 1)
        if self.chooses:
            self.choose({asset.number: asset.seen - 1 for asset in fresh}.get)
        step, steps = len(self) - 1, self.account_steps
        if steps.searchsorted(step) < steps.searchsorted(step, "right"):
            self.act_on_account(step)

    def catch_up(self) -> list[NDArray[np.intp]]:
        self._planned = {asset.number: asset.data.buflen() for asset in self.assets}
        return self.plan()

    def act(self, asset: Asset, bar: int) -> int:
        """Decide on one symbol's bar. It is also called when the symbol's orders fill or end.

        Returns after how many bars it must be called again, or 0.
        """
        return 0

    def choose(self, bar_of: BarOf) -> list[int]:
        """Decide among the symbols, after a step's calls of `act`.

        Returns those for which `act` must be called on their next bar.
        """
        return []

    def round_trips(self, firsts: Sequence[int]) -> RoundTrips | None:
        """Its trades from each symbol's bar in `firsts` on, if its signals alone settle them."""
        return None

    def act_on_account(self, step: int) -> None:
        """Decide on all the symbols at once."""

    def miss(self, asset: Asset, bar: int) -> None:
        """A paper account was not there for this bar. `act` is called on the next."""

    def note_close(self, number: int) -> None:
        """A paper account has closed this symbol, by command or because it was delisted."""

    def note_resume(self) -> None:
        """The user allows entries again. `act` is called on every symbol's next bar."""

    def signals_entry(self, number: int, side: int) -> bool:
        """Whether the symbol's last bar calls for that side, though no order may follow."""
        asset = self.assets[number]
        return bool(
            asset.codes and asset.codes[len(asset.data) - 1] & (ENTER if side > 0 else SHORT)
        )

    def state(self) -> dict[str, Any]:
        """What it remembers of its own dealings, as data for JSON."""
        return {
            asset.symbol: [asset.side, asset.entered, asset.order and asset.order.ref]
            for asset in self.assets
        }

    def restore(self, state: Mapping[str, Any], orders: Mapping[int, Order]) -> None:
        """Take up a `state`, with the open orders by their refs."""
        for asset in self.assets:
            asset.side, asset.entered, ref = state.get(asset.symbol, (0, None, None))
            asset.order = orders.get(ref)

    def why_not_ready(self) -> str:
        return f"{type(self).__name__} needs more bars than there are before it can decide"

    def decisions(self) -> dict[tuple[int, str], NDArray[np.float64]]:
        """By symbol and name, each series that it decides by, with a value a bar. For the audit."""
        found = {}
        for number, output in enumerate(self.forecaster.outputs if self.forecaster else ()):
            labels = output["label"]
            found[number, "forecast"] = np.where(np.isnan(labels), output["number"], labels)
            found[number, "probability"] = output["up"]
        return found

    def forecasts(self) -> pd.DataFrame | None:
        return self.forecaster.forecasts() if self.forecaster else None

    def latest(self) -> dict[str, Any]:
        """As of the last bars: its named `forecasters`' forecasts, and the `scores` it ranks by."""
        return {"forecasters": {}, "scores": {}}

    def scores(self, since: int | None = None) -> dict[str, Any]:
        return self.forecaster.scores(since) if self.forecaster else {}

    def explain(self) -> dict[str, Any]:
        return self.forecaster.explain() if self.forecaster else {}
