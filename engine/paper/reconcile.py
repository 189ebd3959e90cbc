"""An account beside the backtest of its recorded bars: each difference, its cause and its cost."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from importlib.metadata import version
from io import StringIO
from math import prod
from pathlib import Path
from sys import maxsize
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.project import Plan
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.core.events import FILL, AccountEvent, OrderEvent
from foretrade.engine.core.order import COMPLETED, MARGIN, STATUS_NAMES, TYPE_NAMES
from foretrade.engine.paper.controls import CLOSED, PAUSED, STANDING
from foretrade.engine.paper.identity import code_hashes, config_of, edited_files, recorded_plan
from foretrade.engine.paper.result import PaperResult, order_stamps, read_result, stretches
from foretrade.engine.paper.streams import Stream, prices_of
from foretrade.engine.paper.trader import Trader
from foretrade.feeds.errors import UserError

CAUSES = {
    "order book": "it filled at once from the book, not at the next bar's open",
    "no book": "no order book could be read, or it ran out, and the order waited",
    "missed bar": "the backtest decided on a bar that the account missed",
    "decided late": "the account acted at the first bar after those that it missed",
    "late bar": "a symbol's bar arrived late",
    "long bar": "a backtest fills a longer bar's open when it opens; the account, when it closes",
    "data ended": "a backtest settles a symbol by `delisted_after`; the account, by its source",
    "manual": "`close` or `pause` overrode the strategy",
    "earlier release": "an earlier release traded this period, by its own rules",
    "last bar": "the backtest has no next bar to fill it on",
    "changed code": "the strategy's file has been edited since",
    "knock-on": "another difference changed the cash or the position",
    "unexplained": "the strategy depends on something other than its bars",
}


class Outcome(NamedTuple):
    """How one order ended."""

    quantity: float
    status: str
    filled: float
    price: float | None
    """The average of its fills."""
    filled_at: str | None
    charges: float
    profit: float
    """What its fills, after charges, have added to equity by the last close."""
    reason: str
    position_change: float
    """Negative for a sale, and adjusted for the splits up to the last close."""

    def equals(self, other: Outcome) -> bool:
        """Orders that both sides refused are equal, whatever their sizes."""
        if self.status == other.status in STATUS_NAMES[MARGIN:]:
            return self[2:-3] == other[2:-3]
        return self[:-3] == other[:-3]


class Key(NamedTuple):
    stamp: int
    symbol: str
    side: str
    type: str
    repeat: int


@collector_slowed()
def reconcile(folder: Path, runner: Runner, config: Path | None = None) -> dict[str, Any]:
    """`cost` is what a difference lost the account against the backtest; a gain is negative.

    Each period between two changes has its own backtest, from the account as it then stood.
    """
    paper = read_result(folder)
    config, periods = config or config_of(paper.meta, folder), []
    differences: list[dict[str, Any]] = []
    for number in range(len(paper.meta["periods"])):
        period = _Period(paper, number)
        periods.append(period.compare(recorded_plan(paper.meta, folder, config, number), runner))
        differences += period.differences
    costs: dict[str, dict[str, Any]] = {}
    for one in differences:
        cause = one["cause"]
        total = costs.setdefault(cause, {"count": 0, "cost": 0.0, "meaning": CAUSES[cause]})
        total["count"], total["cost"] = total["count"] + 1, total["cost"] + one["cost"]
    equity, cost = paper.meta["state"]["equity"], sum(one["cost"] for one in periods)
    return {
        "name": paper.name,
        "matches": not differences,
        "orders": sum(one["orders"] for one in periods),
        "paper_equity": equity,
        "backtest_equity": equity + cost,
        "cost": cost,
        "causes": costs,
        "other_cost": round(cost - sum(one["cost"] for one in differences), 6),
        "differences": differences,
        "periods": periods,
        "notes": list(dict.fromkeys(note for one in periods for note in one.pop("notes"))),
    }


class _Period:
    def __init__(self, paper: PaperResult, number: int) -> None:
        meta, self._paper, self._number = paper.meta, paper, number
        self._own, later = meta["periods"][number], meta["periods"][number + 1 :]
        self._since = self._own.get("time", meta["account"]["start"] - 1)
        self._until = later[0]["time"] if later else meta["saved"]["broker"]["time"]
        self._ended = self._own.get("ended", {"equity": meta["state"]["equity"], "events": None})
        self._streams = [paper.streams[each] for each in self._own["streams"]]
        checkpoints = {o.value["serial"]: o.value for o in paper.inputs if o.kind == "checkpoint"}
        self._saved = checkpoints.get(self._own.get("checkpoint"))
        self.differences: list[dict[str, Any]] = []

    def compare(self, plan: Plan, runner: Runner) -> dict[str, Any]:
        paper, equity = self._paper, self._ended["equity"]
        figures = {
            "start": self._text(self._stamp(self._since)),
            "end": self._text(self._stamp(self._until)),
            "change": self._own.get("change") or None,
            "paper_equity": equity,
        }
        mine = self._outcomes(paper.broker, self._own["events"], self._ended["events"])
        try:
            theirs, ideal_equity, notes = self._backtest(plan, runner)
            is_edited = bool(notes)
        except UserError as error:
            if self._ended["events"] is None:
                raise
            # Its class or its parameters may be gone from today's files.
            theirs, ideal_equity, is_edited = mine, equity, True
            notes = [f"the period to {figures['end']} was not compared: {error}"]
        judge = _Judge(paper, self._streams, (self._since, self._until), self._own, is_edited)
        keys = sorted(mine.keys() | theirs.keys())
        for key in keys:
            live, ideal = mine.get(key), theirs.get(key)
            if not (live and ideal and live.equals(ideal)):
                cause = judge.cause(key, live, ideal, self._text(key.stamp))
                self.differences.append(self._difference(key, live, ideal, cause))
        if self.differences and all(one["cause"] == "knock-on" for one in self.differences):
            self.differences[0]["cause"] = judge.root_cause
        _net_round_trips(self.differences)
        return figures | {
            "backtest_equity": ideal_equity,
            "cost": round(ideal_equity - equity, 8),
            "orders": len(keys),
            "differences": len(self.differences),
            "notes": notes,
        }

    def _backtest(self, plan: Plan, runner: Runner) -> tuple[dict[Key, Outcome], float, list[str]]:
        start, counts = self._paper.meta["account"]["start"], {}
        with redirect_stdout(StringIO()):
            trader = Trader(plan, runner, self._streams, start, until=self._until)
            broker = trader.broker
            try:
                if self._saved and trader.is_class:
                    trader.run_through(until=self._since)
                    trader.adopt(self._saved | {"controls": {}})
                elif self._saved:
                    trader.restore(self._saved | {"controls": {}}, self._saved["opened_on"])
                else:
                    trader.run.prepare()
                if self._saved:
                    counts = {"orders": len(broker.log.orders), "account": len(broker.log.account)}
                for order in broker.open_orders():
                    if order.not_before == maxsize:  # it was waiting for a book
                        order.not_before = 0
                trader.catch_up()
                broker.open_orders()
                outcomes = self._outcomes(broker, counts, None)
                equity = broker.ledger.equity() - broker.taxes.owed()
            finally:
                with suppress(Exception):  # its `stop` has no part in the comparison
                    trader.finish()
        edited = edited_files(self._own["identity"]["code"], code_hashes(trader.code_files))
        return outcomes, equity, edited

    def _outcomes(
        self, broker: Broker, first: Mapping[str, int], end: Mapping[str, int] | None
    ) -> dict[Key, Outcome]:
        """The orders that were open when the period began, and those that were placed in it."""
        changes, events = (
            log.rows()[first.get(name, 0) : None if end is None else end.get(name, 0)]
            for name, log in (("orders", broker.log.orders), ("account", broker.log.account))
        )
        orders: dict[int, list[Any]] = {}
        for one in self._saved["broker"]["orders"] if self._saved else ():
            if one["status"] < COMPLETED:
                alike = self._stamp(one["time"]), one["symbol"], one["side"], one["type"]
                orders[one["ref"]] = [alike, one["quantity"], one["status"], ""]
        stamps, texts = order_stamps(broker, changes).tolist(), broker.log.texts.names
        for stamp, change in zip(stamps, map(OrderEvent._make, changes.tolist()), strict=True):
            alike = stamp, broker.instruments[change.instrument].symbol, change.side, change.type
            order = orders.setdefault(change.order, [alike])
            order[1:] = change.quantity, change.status, texts[change.reason]
        fills: dict[int, list[AccountEvent]] = {}
        for fill in map(AccountEvent._make, events[events["kind"] == FILL].tolist()):
            fills.setdefault(fill.order, []).append(fill)
        outcomes, seen = {}, Counter[Any]()
        for ref, (alike, quantity, status, reason) in sorted(orders.items()):
            own = fills.get(ref, [])
            filled = float(f"{sum(abs(fill.quantity) for fill in own):.13g}")
            value = sum(abs(fill.quantity) * fill.price for fill in own)
            charges = round(float(sum(fill.commission + fill.tax for fill in own)), 8)
            status = COMPLETED if own and own[-1].completes else status
            side, kind = "buy" if alike[2] > 0 else "sell", TYPE_NAMES[alike[3]]
            outcomes[Key(alike[0], alike[1], side, kind, seen[alike])] = Outcome(
                quantity,
                "open" if status < COMPLETED else STATUS_NAMES[status],
                filled,
                float(f"{value / filled:.12g}") if filled else None,
                self._text(own[-1].stamp) if own else None,
                charges,
                sum(self._gain(broker, fill) for fill in own) - charges,
                reason or "filled" * (status == COMPLETED),
                sum(self._adjusted_quantity(broker, fill) for fill in own),
            )
            seen[alike] += 1
        return outcomes

    def _gain(self, broker: Broker, fill: AccountEvent) -> float:
        """What a fill has added to equity by the period's last close, before charges."""
        instrument = broker.instruments[fill.instrument]
        close = instrument.tape.close[bisect_right(instrument.tape.known_at, self._until) - 1]
        worth = self._adjusted_quantity(broker, fill) * close * instrument.multiplier
        return worth - (fill.notional if fill.quantity > 0 else -fill.notional)

    def _adjusted_quantity(self, broker: Broker, fill: AccountEvent) -> float:
        tape = broker.instruments[fill.instrument].tape
        last = bisect_right(tape.known_at, self._until) - 1
        splits = (split for bar, (split, _) in tape.actions.items() if fill.bar < bar <= last)
        return fill.quantity * prod(splits)

    def _stamp(self, time: int) -> int:
        timeline = self._paper.broker.timeline
        return timeline.stamps[max(timeline.step_at(time + 1) - 1, 0)]

    def _text(self, stamp: int) -> str:
        return pd.Timestamp(stamp, tz=self._paper.broker.timeline.zone).isoformat()

    def _difference(
        self, key: Key, live: Outcome | None, ideal: Outcome | None, cause: str
    ) -> dict[str, Any]:
        return {
            "time": self._text(key.stamp),
            "period": self._number,
            **{name: getattr(key, name) for name in ("symbol", "side", "type")},
            "kind": "fill" if live and ideal else "decision",
            "cause": cause,
            "cost": (ideal.profit if ideal else 0.0) - (live.profit if live else 0.0),
            "paper": live and live._asdict(),
            "backtest": ideal and ideal._asdict(),
        }


def _net_round_trips(differences: list[dict[str, Any]]) -> None:
    """Give the whole P&L of a quantity that only one side held to the order that set them apart.

    Valued singly at the last close, its entry and its exit would be large costs that cancel,
    perhaps under two causes. Lots are matched first in, first out, and the sum is unchanged.
    """
    unmatched = []
    for one in differences:
        ideal, live = (one[s]["position_change"] if one[s] else 0.0 for s in ("backtest", "paper"))
        if abs(excess := ideal - live) > (dust := 1e-11 * max(abs(ideal), abs(live))):
            larger = one["backtest" if abs(ideal) > abs(live) else "paper"]
            turn = pd.Timestamp(larger["filled_at"]), one["type"] != "market"
            unmatched.append(
                (turn, one, excess, dust, larger["profit"] / larger["position_change"])
            )
    lots = defaultdict[str, deque[tuple[dict[str, Any], float]]](deque)
    for _, one, excess, dust, unit_profit in sorted(unmatched, key=lambda each: each[0]):
        held, left, closed = lots[one["symbol"]], excess, defaultdict[str, float](float)
        while held and abs(left) > dust and held[0][1] * left < 0:
            opener, size = held.popleft()
            part = min(left, -size, key=abs)
            opener["cost"] += part * unit_profit
            one["cost"] -= part * unit_profit
            closed[opener["cause"]] += abs(part)
            left -= part
            if abs(size + part) > dust:
                held.appendleft((opener, size + part))
        if abs(left) > dust:
            held.append((one, left))
        if one["cause"] == "knock-on" and abs(left) < abs(excess) / 2:
            one["cause"] = max(closed, key=closed.__getitem__)


class _Judge:
    """Names the cause of a difference, from what the journal recorded at its time."""

    def __init__(
        self,
        paper: PaperResult,
        streams: list[Stream],
        span: tuple[int, int],
        period: Mapping[str, Any],
        is_edited: bool,
    ) -> None:
        prices = prices_of(streams)
        known_at = np.concatenate([stream.known_at for stream in prices])
        stamps = np.concatenate([stream.stamps for stream in prices])
        moments, steps = np.unique(known_at, return_inverse=True)
        inside = (span[0] < known_at) & (known_at <= span[1])
        sat_out = stretches(paper.inputs, "sat_out", moments)
        belated = stretches(paper.inputs, "belated", moments)
        self._missed = set(stamps[sat_out[steps] & inside].tolist())
        self._after_missed = set(stamps[(np.r_[False, sat_out[:-1]] | belated)[steps]].tolist())
        late = inside & (known_at != np.concatenate([one.bars().known_at for one in prices]))
        # Orders made on a late bar's step, on the step that lacked it, or on the bar before it.
        near = np.isin(steps, [steps[late], steps[late] - 1]) | np.r_[late[1:], False]
        self._late = set(stamps[near].tolist())
        shortest = min(one.shape["timeframe"] for one in prices)
        self._longer = {one.name for one in prices if one.shape["timeframe"] > shortest}
        self._uses_book = paper.meta["account"]["fills"] == "book"
        self._last = int(stamps[known_at <= span[1]].max())
        self._otherwise = "changed code" if is_edited else "knock-on"
        if period["release"] != version("foretrade"):
            self._otherwise = "earlier release"

    def cause(self, key: Key, live: Outcome | None, ideal: Outcome | None, time: str) -> str:
        if live and live.reason in (CLOSED, PAUSED, STANDING):
            return "manual"
        if any("symbol's data" in one.reason for one in (live, ideal) if one):
            return "data ended"
        if not live and key.stamp in self._missed:
            return "missed bar"
        if key.stamp in self._after_missed and (not ideal or key.type != "market"):
            return "decided late"
        if live and ideal and self._uses_book and key.type == "market":
            if live.status == "open" or live.filled_at not in (None, time):
                return "no book"
            if live.filled:
                return "last bar" if key.stamp == self._last else "order book"
        if key.stamp in self._late:
            return "late bar"
        if key.symbol in self._longer and live and ideal and live.filled != ideal.filled:
            return "long bar"
        return self._otherwise

    @property
    def root_cause(self) -> str:
        """Where no order has a cause of its own, a missed bar may still have held a cancel."""
        causes = {"missed bar": self._missed, "late bar": self._late, "long bar": self._longer}
        return next((cause for cause, found in causes.items() if found), "unexplained")
