"""The base of our strategies: it turns arrays of signals into orders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.bars import Bars
from foretrade.strategies.blocks import Rules
from foretrade.strategies.context import Context
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.expressions import Scope, parse_rule
from foretrade.strategies.expressions.position import position_names
from foretrade.strategies.expressions.streams import LEAST_BARS_KEPT
from foretrade.strategies.history import history_of
from foretrade.strategies.management.dividends import Reinvestment
from foretrade.strategies.management.manager import TradeManager
from foretrade.strategies.panel import Panel
from foretrade.strategies.planned import (
    COVER,
    ENTER,
    EXIT,
    SHORT,
    Asset,
    BarOf,
    PlannedStrategy,
    RoundTrips,
)
from foretrade.strategies.routing import Order, exit_orders
from foretrade.strategies.sizing import Exits, Management

Flags = NDArray[np.bool_]
_OWN_STATE = "signal strategy"


@dataclass(frozen=True)
class Signals:
    """What one symbol's bars call for, each flag decided at that bar's close.

    `enter` also covers a short and `short` also ends a long. An exit overrides an entry.
    """

    enter: Flags
    exit: Flags
    short: Flags | None = None
    cover: Flags | None = None
    ready: int = 0
    """The first bar on which the strategy can decide. Earlier flags are ignored."""
    first: int = 0
    """The bar of the first flag. The signals before it stay as they were computed last."""
    begun: int = 0
    """The bar on which its columns begin, or it first enters. The run waits for that too."""

    @property
    def start(self) -> int:
        return max(self.ready, self.begun)

    def codes(self, may_short: bool) -> NDArray[np.uint8]:
        """The four flags as the bits of one number a bar, with their conflicts settled."""
        never = np.zeros(len(self.enter), bool)
        cover = never if self.cover is None else self.cover
        long = self.enter & ~self.exit
        short = never if self.short is None else self.short & ~cover
        flags = {ENTER: long & ~short, EXIT: self.exit | short}
        if may_short:
            flags |= {SHORT: short & ~long, COVER: cover | long}
        codes = np.zeros(len(never), np.uint8)
        for bit, flag in flags.items():
            codes |= flag * np.uint8(bit)
        codes[: max(self.ready - self.first, 0)] = 0
        return codes


def _followed_by(earlier: int, later: int) -> int:
    """One signal with the effect of two: the later one undoes what it contradicts."""
    for flag, undone in (ENTER, EXIT), (EXIT, ENTER), (SHORT, COVER), (COVER, SHORT):
        if later & flag:
            earlier &= ~undone
    return earlier | later


def reads_position(rules: Rules | None) -> bool:
    return rules is not None and any(
        position_names(parse_rule(one)) for one in rules.given().values()
    )


class SignalStrategy(PlannedStrategy):
    """Holds each symbol long, flat or short, as the signals from `compute` say.

    It places the orders itself for a fixed size and fixed exits, and otherwise through a
    `TradeManager`. A subclass that has an `__init__` calls this one.
    """

    params: Any = (*vars(Management()).items(), ("short", False), ("context", None))
    default_score: str | None = None
    follows_deposits = True

    def __init__(self, rules: Rules | None = None) -> None:
        """Of the `rules`, it tests those that read the position."""
        super().__init__()
        self.context: Context = self.p.context or Context()
        self.scopes: Sequence[Scope] | None = None
        """`compute` may set them, so that the settings' expressions can read its values."""
        self._spare = (-1, 0.0)
        self._missed: dict[int, int] = {}
        """By symbol, the net effect of the signals that were missed."""
        self.management = management = Management.of(self.p)
        management.check()
        size, exits = management.size, management.exits or Exits.model_construct()
        self._reinvestment = Reinvestment(self.router, self.assets, self.context.min_order)
        if management.reinvest_dividends:
            self.router.follow_dividends(None if size and size.units else self._reinvestment.credit)
        if self.follows_deposits and not (size and size.units):
            self.router.follow_deposits(self._reinvestment.share_deposit)
        self._manager: TradeManager | None = None
        if management.is_plain and not reads_position(rules):
            self._units = float((size.units if size else None) or 0)
            self._share = float(size.percent) / 100 if size and size.percent else None
            self._max_hold = int(exits.max_hold or 0)
            distances: Any = exits.stop_loss, exits.trailing_stop, exits.take_profit
            self._distances = distances if exits.has_orders else None
        else:
            self._manage(management, rules)

    def _manage(self, management: Management, rules: Rules | None) -> None:
        if management.entries and self.p.short and self.router.fills_at_close:
            message = "With `fill: close`, a resting entry could fill before the opposite position "
            raise StrategyError(f"{message}has closed. Set `fill: open`.", ("entries",))
        self.chooses = management.max_positions is not None
        self._manager = TradeManager(
            *(management, rules, self.router, self.assets, self.notes),
            leverage=self.context.leverage,
            even_share=self._even,
            reinvestment=self._reinvestment,
            default_score=self.default_score,
        )

    def compute(self, bars: list[Bars]) -> list[Signals]:
        """Signals for every bar of each symbol. A flag may depend on no later bar."""
        raise NotImplementedError

    def first_new_bars(self, bars: list[Bars]) -> list[int]:
        """For `Signals.first`, so that a live bar does not cost the account's whole past."""
        done = [len(asset.codes) for asset in self.assets]
        is_live = max(done) >= LEAST_BARS_KEPT and sum(map(len, bars)) > sum(done)
        return [max(count - 1, 0) * is_live for count in done]

    def plan(self) -> list[NDArray[np.intp]]:
        """Compute the signals, and return each symbol's bars on which a new one appears."""
        histories = [history_of(asset.data) for asset in self.assets]
        computed, changes, ready = self.compute(histories), [], []
        if self._manager:
            warm = self._manager.plan(self.scopes or Panel(histories, self.context).scopes)
            pairs = zip(computed, warm, strict=True)
            computed = [replace(one, ready=max(one.ready, first)) for one, first in pairs]
        self.scopes = None
        for asset, bars, signals in zip(self.assets, histories, computed, strict=True):
            codes = signals.codes(self.p.short)
            asset.codes[signals.first :] = codes.data
            codes[1:] *= codes[1:] != codes[:-1]
            changes.append(signals.first + (codes != 0).nonzero()[0])
            if signals.start < len(bars):
                ready.append(int(bars.known_at[signals.start]))
        self.first_ready = min(ready, default=None)
        return changes

    def why_not_ready(self) -> str:
        return (self._manager and self._manager.why_not_ready()) or self.why_no_signals()

    def why_no_signals(self) -> str:
        return super().why_not_ready()

    def decisions(self) -> dict[tuple[int, str], NDArray[np.float64]]:
        codes = (np.frombuffer(asset.codes, np.uint8) for asset in self.assets)
        signals = {(number, "signal"): one.astype(float) for number, one in enumerate(codes)}
        return super().decisions() | signals | (self._manager.decisions() if self._manager else {})

    def latest(self) -> dict[str, Any]:
        named = self.context.forecasters
        scores = self._manager.latest_scores() if self._manager else {}
        return {"forecasters": named.latest() if named else {}, "scores": scores}

    def state(self) -> dict[str, Any]:
        assets = {
            asset.symbol: [
                self._missed.get(asset.number),
                asset.dividends,
                asset.was_paid,
                asset.has_deposit,
            ]
            for asset in self.assets
        }
        own = {"lanes": assets} | (self._manager.state() if self._manager else {})
        return super().state() | {_OWN_STATE: own}

    def restore(self, state: Mapping[str, Any], orders: Mapping[int, Order]) -> None:
        super().restore(state, orders)
        own = state.get(_OWN_STATE, {})
        for asset in self.assets:
            saved = own.get("lanes", {}).get(asset.symbol, (None, 0.0, False, False))
            missed, asset.dividends, asset.was_paid, asset.has_deposit = saved
            if missed is not None:
                self._missed[asset.number] = missed
        trades = own.get("trades", {}).values()
        if not self._manager and any(one["is_opening"] and one["expires"] for one in trades):
            self._manage(self.management, None)  # an entry from before a change has yet to expire
        if self._manager:
            self._manager.restore(own)

    def miss(self, asset: Asset, bar: int) -> None:
        self._missed[asset.number] = _followed_by(
            self._missed.get(asset.number, 0), asset.codes[bar]
        )
        if self._manager:
            self._manager.observe(asset, bar)

    def choose(self, bar_of: BarOf) -> list[int]:
        return self._manager.choose(bar_of) if self._manager else []

    def act(self, asset: Asset, bar: int) -> int:
        code, size = asset.codes[bar], asset.position.size
        if self._missed and asset.number in self._missed:
            code = _followed_by(self._missed.pop(asset.number), code)
        if self._manager:
            return self._manager.act(asset, bar, code)
        held = (size > 0) - (size < 0)
        is_timed = held and self._max_hold
        if not is_timed:
            asset.entered = None
            if not (code or asset.was_paid):
                return 0
        waiting = asset.order is not None and asset.order.alive()
        side = wanted = asset.side if waiting else held
        if code & (EXIT if side > 0 else COVER):
            wanted = 0
        if not wanted:
            wanted = 1 if code & ENTER else -1 if code & SHORT else 0
        label, bars_left = "rule", 0
        if is_timed:
            if asset.entered is None:
                asset.entered = bar
            bars_left = asset.entered + self._max_hold - 1 - bar
            if wanted == held and bars_left <= 0:
                wanted, label = 0, "max_hold"
            elif wanted == -held:
                asset.entered = None
            bars_left = max(bars_left, 1) if wanted == held else 0
        if wanted != side:
            if waiting:
                self.router.cancel(asset.order)
            asset.side = wanted
            if wanted != held:
                self._move(asset, wanted, label)
        elif asset.was_paid and not waiting:
            self._reinvestment.order(asset)
        return bars_left

    def round_trips(self, firsts: Sequence[int]) -> RoundTrips | None:
        if self._manager or self._distances or self._max_hold or self.p.short:
            return None
        if type(self).act is not SignalStrategy.act or (self.assets[1:] and not self._units):
            return None
        turns = []
        for asset, first in zip(self.assets, firsts, strict=True):
            codes = np.frombuffer(asset.codes, np.uint8)[first:]
            bars = (codes != 0).nonzero()[0]
            is_long = np.concatenate(([False], codes[bars] == ENTER))
            turns.append(first + bars[is_long[1:] != is_long[:-1]])
        return RoundTrips(turns, self._units, self._share or self.context.leverage)

    def _move(self, asset: Asset, side: int, label: str) -> None:
        distances = side and self._distances
        close = self.router.last_close
        exits = exit_orders(close(asset.number), side, *distances) if distances else ()
        if asset.dividends:
            asset.dividends, asset.was_paid, asset.has_deposit = 0.0, False, False
        if self._units or not side:
            asset.order = self.router.to_size(asset.number, side * self._units, label, exits)
        else:
            share = side * (self._share or self._even(asset))
            asset.order = self.router.to_percent(asset.number, share, label, exits)

    def _even(self, asset: Asset) -> float:
        """An even share of equity, unless that would take the cash that other symbols need."""
        count = len(self.assets)
        even = self.context.leverage / count
        return even if count == 1 or asset.position.size else min(even, self._spare_share())

    def _spare_share(self) -> float:
        """The cash for each symbol that is not held, as a share of equity."""
        if self._spare[0] != len(self):
            equity, leverage = self.router.equity(), self.context.leverage
            idle = sum(not asset.position.size for asset in self.assets)
            spare = self.router.uninvested() + (leverage - 1) * equity
            share = spare / equity / idle if equity > 0 else 0.0
            # A leftover buys nothing. The share is not zero, so that a refusal is recorded.
            self._spare = len(self), share if share * len(self.assets) >= 0.01 else 1e-30
        return self._spare[1]
