"""Turns signals into trades, where that takes more than a fixed size and fixed exits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from math import ceil, inf, isnan
from sys import maxsize
from typing import Any, NamedTuple

import numpy as np

from foretrade.strategies.blocks import LEAVING, Rules
from foretrade.strategies.expressions import Scope
from foretrade.strategies.expressions.functions import TIE
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.management.dividends import Reinvestment
from foretrade.strategies.management.inputs import DEFAULT_SCORE, SymbolInputs
from foretrade.strategies.management.problems import CAPPED, OVERNIGHT, Problems, problem_of
from foretrade.strategies.management.sessions import BEFORE_LAST, LAST, OPEN, OVERTIME
from foretrade.strategies.management.trade import TradeState
from foretrade.strategies.planned import COVER, ENTER, EXIT, SHORT, Asset, BarOf
from foretrade.strategies.routing import EntryPrice, ExitOrder, Router, exit_orders
from foretrade.strategies.sizing import Exits, Management

# Conditions on a position are worked out this far ahead, so that the bars between can be skipped.
_BARS_AHEAD = 128
_MOST_BARS = 10**9
_DISTANCES = ("exits.stop_loss", "exits.trailing_stop", "exits.take_profit")


class EntryOrder(NamedTuple):
    side: int
    units: float
    share: float
    """Of equity. With no `units` either, the position gets an even share."""
    price: EntryPrice | None
    exits: list[ExitOrder]


def _side_of(code: int) -> int:
    return 1 if code & ENTER else -1 if code & SHORT else 0


def _is_waiting(asset: Asset) -> bool:
    return asset.order is not None and asset.order.alive()


def _is_open(asset: Asset) -> bool:
    return bool(asset.position.size) or _is_waiting(asset)


class TradeManager:
    def __init__(
        self,
        management: Management,
        rules: Rules | None,
        router: Router,
        assets: list[Asset],
        notes: list[str],
        *,
        leverage: float,
        even_share: Callable[[Asset], float],
        reinvestment: Reinvestment,
        default_score: str | None,
    ) -> None:
        self._router, self._assets, self._problems = router, assets, Problems(notes)
        self._leverage, self._even_share, self._reinvestment = leverage, even_share, reinvestment
        self._exits = exits = management.exits or Exits.model_validate({})
        self._entries, self._most = management.entries, management.max_positions
        self._scale_in, self._scale_out = management.scale_in, management.scale_out
        self._sources = {".".join(path): source for path, source in management.expressions()}
        given = rules.given() if rules else {}
        self._sources |= {f"rules.{name}": given[name] for name in LEAVING if name in given}
        if self._most and default_score and management.score is None:
            self._sources[DEFAULT_SCORE] = default_score
        blocks = {"exits": exits, "entries": self._entries, "size": management.size}
        self._settings: dict[str, float | str] = {
            f"{name}.{key}": value
            for name, block in blocks.items()
            for key, value in block or ()
            if isinstance(value, float | str)
        }
        if exits.session_close:
            router.require("`exits.session_close`")
        if exits.has_orders and (self._scale_in or self._scale_out):
            router.require("`scale_in` or `scale_out` beside a stop or a target")
        self._symbols: list[SymbolInputs] = []
        self._trades = [TradeState() for _ in assets]
        self._slots: set[int] = set()
        """The symbols that count towards `max_positions`."""
        self._queue: dict[int, tuple[int, int]] = {}
        """The symbols that wait for a slot, each with the bar and the side of its signal."""

    def plan(self, scopes: Sequence[Scope]) -> list[int]:
        """Work out the settings, and return each symbol's first bar on which they are warm."""
        closes = self._exits.session_close
        self._symbols = [SymbolInputs(scope, self._sources, closes) for scope in scopes]
        return [max(symbol.warm_ups.values(), default=0) for symbol in self._symbols]

    def why_not_ready(self) -> str | None:
        """Names a setting that is warm on no bar of any symbol."""
        for name in self._symbols[0].warm_ups:
            if all(one.warm_ups.get(name, 0) >= len(one.bars) for one in self._symbols):
                return f"`{name}` never warms up: too few bars, or it reads a value never known."
        return None

    def decisions(self) -> dict[tuple[int, str], Values]:
        return {
            (number, name): sides[1]
            for number, symbol in enumerate(self._symbols)
            for name, sides in symbol.values.items()
        }

    def latest_scores(self) -> dict[str, float]:
        """Each symbol's `score` on its last bar: a short's if it signals one, or else a long's."""
        found = {}
        for asset, symbol in zip(self._assets, self._symbols, strict=False):
            if asset.codes and (sides := symbol.values.get("score")):
                found[symbol.bars.symbol] = float(sides[_side_of(asset.codes[-1]) or 1][-1])
        return {name: score for name, score in found.items() if not isnan(score)}

    def act(self, asset: Asset, bar: int, code: int) -> int:
        """As `PlannedStrategy.act`, given the bar's signals."""
        trade, symbol = self.observe(asset, bar), self._symbols[asset.number]
        self._queue.pop(asset.number, None)
        held, waiting = trade.side, _is_waiting(asset)
        if waiting and trade.label == "rule" and asset.side:
            waiting = self._keeps_entry(asset, bar)
        side = wanted = asset.side if waiting else held
        if not side or code & (EXIT if side > 0 else COVER):
            wanted = _side_of(code)
        label, again, entry = "rule", maxsize, None
        if held and wanted == held:
            due, again = self._due(asset, bar, may_scale=not waiting)
            if due in ("scale_in", "scale_out"):
                self._scale(asset, bar, due)
            elif due:
                wanted, label = 0, due
            elif asset.was_paid and not waiting and self._reinvestment.order(asset):
                trade.label = "dividend"  # or a deposit: neither moves the entry price
        elif wanted and wanted != side:
            if not self._may_enter(asset, bar):
                again = max(trade.cool_until, bar + 1)
            elif self._most and not held:
                self._queue[asset.number] = bar, wanted
            elif (entry := self._entry(asset, bar, wanted)) is None:
                again = bar + 1
            wanted = wanted if entry else 0
        if wanted != side:
            if waiting:
                self._router.cancel(asset.order)
            asset.side = wanted
            if held and wanted != held and not (entry and entry.price is None):
                at_close = label == "session_close" and symbol.phase(bar) == BEFORE_LAST
                asset.order = self._router.close(asset.number, label, at_close)
            if entry:
                self._enter(asset, bar, entry)
        if self._most:
            # A position that is sold at the next open makes room for one that is bought there.
            is_leaving = side and not (self._entries and self._router.fills_at_close)
            keeps_slot = wanted or (held and not is_leaving)
            (self._slots.add if keeps_slot else self._slots.discard)(asset.number)
        if _is_waiting(asset):
            rests_until = 0 if held else min(trade.expires or 0, symbol.next_closing_bar(bar))
            again = min(again, max(rests_until, bar + 1))
        return 0 if again == maxsize else again - bar

    def choose(self, bar_of: BarOf) -> list[int]:
        """As `PlannedStrategy.choose`: give the free slots to the signals with the best scores."""
        if not self._queue or self._most is None:
            return []
        assets = self._assets
        self._slots = {number for number in self._slots if _is_open(assets[number])}
        if len(self._slots) >= self._most:
            return []
        ranked, later = [], []
        for number, (queued, side) in tuple(self._queue.items()):
            bar = None if assets[number].barred == side else bar_of(number)
            if bar is None or not self._may_enter(assets[number], bar):
                later.append(number)
            elif side := side if bar == queued else _side_of(assets[number].codes[bar]):
                ranked.append((self._symbols[number].rank(bar, side), number, bar, side))
            else:
                del self._queue[number]
        even = self._slot_share(self._most) if ranked else 0.0
        for _, number, bar, side in sorted(ranked):
            if len(self._slots) >= self._most:
                break
            later.append(number)
            if entry := self._entry(assets[number], bar, side):
                self._enter(assets[number], bar, entry, even)
                if _is_waiting(assets[number]):
                    self._slots.add(number)
        for number in later:
            del self._queue[number]
        return later

    def observe(self, asset: Asset, bar: int) -> TradeState:
        """Bring the symbol's record up to date with its fills."""
        trade, symbol = self._trades[asset.number], self._symbols[asset.number]
        size = asset.position.size
        held = (size > 0) - (size < 0)
        came_and_went = not held and trade.is_opening and self._router.has_filled(asset.order)
        if held != trade.side or came_and_went:
            if symbol.is_overnight(asset.entered, bar):
                self._problems.add(OVERNIGHT, symbol, asset.entered or 0)
            before, trade = trade, TradeState(held, peak_until=bar)
            self._trades[asset.number], asset.entered = trade, bar if held else None
            if not came_and_went:
                trade.label, trade.expires = before.label, before.expires
                trade.is_opening = before.is_opening and not held
                trade.ordered_on = before.ordered_on
            if held:
                is_known = before.is_opening and before.ordered_on is not None
                trade.decided_on = before.ordered_on if is_known else bar
            else:
                if came_and_went:
                    before.side, before.decided_on = asset.side, before.ordered_on
                trade.cool_until = bar + self._bars("cooldown", symbol, before)
        if held:
            trade.resize(abs(size), asset.position.price, symbol, bar)
        return trade

    def state(self) -> dict[str, Any]:
        trades = {
            asset.symbol: asdict(trade) | {"has_slot": asset.number in self._slots}
            for asset, trade in zip(self._assets, self._trades, strict=True)
        }
        return {"trades": trades, "problems": dict(self._problems.counts)}

    def restore(self, state: Mapping[str, Any]) -> None:
        """A position may have been opened under other settings, which kept less about it."""
        for asset in self._assets:
            saved = dict(state.get("trades", {}).get(asset.symbol, {}))
            if saved.pop("has_slot", False) or (_is_open(asset) and asset.side):
                self._slots.add(asset.number)
            if not saved and asset.position.size:
                side = 1 if asset.position.size > 0 else -1
                saved = {"side": side, "peak_until": asset.entered or maxsize}
            saved.setdefault("decided_on", asset.entered)
            self._trades[asset.number] = TradeState(**saved)
        self._problems.restore(state.get("problems", {}))

    def _bars(self, name: str, symbol: SymbolInputs, trade: TradeState) -> int:
        """A trade's `max_hold` or `cooldown`, in whole bars; 0 for none."""
        setting = getattr(self._exits, name)
        if not isinstance(setting, str):
            return setting or 0
        if trade.decided_on is None:
            return 0
        value = symbol.values[f"exits.{name}"][trade.side or 1][trade.decided_on]
        return ceil(min(value, _MOST_BARS) * (1 - TIE)) if value > 0 else 0

    def _keeps_entry(self, asset: Asset, bar: int) -> bool:
        expires = self._trades[asset.number].expires
        if self._symbols[asset.number].phase(bar) in (BEFORE_LAST, OVERTIME):
            self._router.expire(asset.order, "the session was closing")
        elif expires is not None and bar >= expires:
            self._router.expire(asset.order, "its `expiry` ran out")
        return _is_waiting(asset)

    def _may_enter(self, asset: Asset, bar: int) -> bool:
        trade, symbol = self._trades[asset.number], self._symbols[asset.number]
        if bar < trade.cool_until or (trade.side and self._bars("cooldown", symbol, trade)):
            return False
        return symbol.phase(bar) in (OPEN, LAST)

    def _due(self, asset: Asset, bar: int, may_scale: bool) -> tuple[str, int]:
        """The label of what an open position calls for now, if any, and the next bar that may."""
        trade, symbol = self._trades[asset.number], self._symbols[asset.number]
        entered = asset.entered = bar if asset.entered is None else asset.entered
        firsts = self._first_true(trade, symbol, entered, bar, may_scale)
        max_hold = self._bars("max_hold", symbol, trade)
        last = entered + max_hold - 1 if max_hold else maxsize
        if firsts.get("rule") == bar:
            return "rule", bar + 1
        if last <= bar:
            return "max_hold", bar + 1
        if symbol.phase(bar) != OPEN or symbol.is_overnight(entered, bar):
            return "session_close", bar + 1
        for label, first in firsts.items():
            if first == bar:
                return label, bar + 1
        return "", min(last, symbol.next_closing_bar(bar), *firsts.values())

    def _first_true(
        self, trade: TradeState, symbol: SymbolInputs, entered: int, bar: int, may_scale: bool
    ) -> dict[str, int]:
        """By label, the first bar on which each condition may hold, if the position stays as is."""
        names = {"rule": "rules.exit" if trade.side > 0 else "rules.cover"}
        if may_scale and self._scale_out and trade.scale_outs < self._scale_out.times:
            names["scale_out"] = "scale_out.when"
        if may_scale and self._scale_in and trade.scale_ins < self._scale_in.times:
            names["scale_in"] = "scale_in.when"
        if symbol.conditions.keys().isdisjoint(names.values()):
            return {}
        end = min((bar // _BARS_AHEAD + 1) * _BARS_AHEAD, len(symbol.close))
        position, firsts = trade.values(symbol, entered, bar, end), {}
        for label, name in names.items():
            if condition := symbol.conditions.get(name):
                holds = np.abs(condition.values(position, slice(bar, end))) > 0
                first = int(holds.argmax())
                firsts[label] = bar + first if holds[first] else end
        return firsts

    def _scale(self, asset: Asset, bar: int, label: str) -> None:
        trade, symbol = self._trades[asset.number], self._symbols[asset.number]
        if label == "scale_in":
            assert self._scale_in is not None
            trade.scale_ins += 1
            first = trade.side * trade.first_quantity * symbol.shares_at(bar)
            change = first * self._scale_in.fraction
        else:
            assert self._scale_out is not None
            trade.scale_outs += 1
            change = -asset.position.size * self._scale_out.fraction
        trade.label, asset.side = label, trade.side
        asset.order = self._router.scale(asset.number, change, label)
        if asset.order is None:
            self._problems.add(f"`{label}.fraction` was less than the smallest order", symbol, bar)

    def _entry(self, asset: Asset, bar: int, side: int) -> EntryOrder | None:
        """The order that the settings give on this bar, unless one of them has no proper value."""
        symbol, values = self._symbols[asset.number], {}
        for name, setting in self._settings.items():
            if isinstance(setting, str):
                setting = float(symbol.values[name][side][bar])
                if problem := problem_of(name, setting):
                    self._problems.add(problem, symbol, bar)
                    return None
            values[name] = setting
        stop, trail, target = map(values.get, _DISTANCES)
        close, price = float(symbol.traded[bar]), None
        if "entries.limit" in values:
            price = EntryPrice("limit", close * (1 - side * values["entries.limit"]))
        elif "entries.stop" in values:
            price = EntryPrice("stop", close * (1 + side * values["entries.stop"]))
        share = values.get("size.percent", 0.0) / 100
        if "size.risk" in values:
            share = values["size.risk"] / min(stop or inf, trail or inf)
        if share > self._leverage + 1e-9:
            self._problems.add(CAPPED, symbol, bar)
        units, exits = values.get("size.units", 0.0), exit_orders(close, side, stop, trail, target)
        return EntryOrder(side, units, min(share, self._leverage), price, exits)

    def _enter(self, asset: Asset, bar: int, entry: EntryOrder, even: float = 0.0) -> None:
        side, units, share, price, exits = entry
        trade, router, number = self._trades[asset.number], self._router, asset.number
        if not (units or share):
            if self._most:
                share = even or self._leverage / min(self._most, len(self._assets))
            else:
                share = self._even_share(asset)
            if self._scale_in:  # so that the last addition is paid for too
                share /= 1 + self._scale_in.fraction * self._scale_in.times
        if price:
            asset.order = router.enter_at(number, price, side * units, side * share, "rule", exits)
        elif units:
            asset.order = router.to_size(number, side * units, "rule", exits)
        else:
            asset.order = router.to_percent(number, side * share, "rule", exits)
        asset.side, asset.dividends = side, 0.0
        asset.was_paid = asset.has_deposit = False
        trade.label, trade.is_opening = "rule", asset.order is not None
        trade.ordered_on = bar
        trade.expires = bar + self._entries.expiry if self._entries else None

    def _slot_share(self, most: int) -> float:
        """An even share of equity, unless the positions that stay leave less for the free slots."""
        slots, equity = min(most, len(self._assets)), self._router.equity()
        even = self._leverage / slots
        if equity <= 0 or not self._slots:
            return even
        held = (abs(self._router.notional(number)) / equity for number in sorted(self._slots))
        spare = (self._leverage - sum(share or even for share in held)) / (slots - len(self._slots))
        # A leftover buys nothing. The share is not zero, so that a refusal is recorded.
        return min(even, spare) if spare >= even / 100 else 1e-30
