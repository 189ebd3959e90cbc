"""The strategy of the `portfolio` block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import time_index
from foretrade.strategies.blocks import Rules, read_block
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.expressions.streams import Streams
from foretrade.strategies.forecast.ranking import Ranking
from foretrade.strategies.panel import Panel
from foretrade.strategies.portfolio.base import RebalancingStrategy
from foretrade.strategies.portfolio.calendar import Calendar
from foretrade.strategies.portfolio.config import Portfolio
from foretrade.strategies.portfolio.weights import Allocator
from foretrade.strategies.routing import Order

NOTES = {
    "tie": "Scores were tied for the last place {}. The symbols were taken in alphabetical order.",
    "few": "Fewer symbols had a score than `top` and `bottom` ask for {}. Those were held instead.",
    "negative": "`weight` was below zero for a chosen symbol {}. That symbol was not held.",
    "unknown": "No symbol had a score {}. The positions were kept until one had.",
}


class PortfolioStrategy(RebalancingStrategy):
    """Holds the weights that `portfolio` gives, and trades back to them on its schedule.

        cerebro.addstrategy(
            PortfolioStrategy, portfolio={"score": "returns(126)", "top": 5, "rebalance": "1M"}
        )

    With `rules`, a symbol can be chosen only while they hold it.
    """

    params: Any = (
        ("portfolio", None),
        ("rules", None),
        ("short", True),
        ("horizon", 1),
    )

    def __init__(self) -> None:
        super().__init__()
        self.portfolio = read_block(Portfolio, self.p.portfolio, "portfolio")
        self.schedule = self.portfolio.rebalance
        self._rules = read_block(Rules, self.p.rules, "rules") if self.p.rules else None
        self._indicators: defaultdict[int, Streams] = defaultdict(dict)
        self._history: dict[int, Values] = {}
        """By stamp, the targets of each rebalance."""
        self._before = self.targets
        """The targets before the last rebalance, which a late symbol makes it do again."""
        self._waiting_since: int | None = None
        self._has_deposit = False
        self.router.follow_deposits(self._note_deposit)
        self._events: defaultdict[str, set[int]] = defaultdict(set)
        self._told: dict[str, str] = {}

    def names(self, bars: list[Bars]) -> Mapping[str, Sequence[Values]]:
        """More values for the expressions: by name, an array for each symbol."""
        return {}

    def prepare(self, bars: list[Bars]) -> int | None:
        self.portfolio.check_symbols([one.symbol for one in bars])
        # Carrying indicators forward pays only on bars that grow.
        streams = self._indicators if self.first_ready is not None else None
        self.calendar = Calendar(Panel(bars, self.context, streams, self.names(bars)))
        self.panel = self.calendar.panel
        self.allocator = Allocator(self.portfolio, self.calendar, self._rules, self.p.short)
        return self.allocator.first_row

    def why_not_ready(self) -> str:
        return (
            "No member of the universe ever has a score and a weight: there are too few bars for "
            "their windows, or the expressions are unknown on every bar."
        )

    def decide(self, row: int, stamp: int) -> None:
        if self.is_due(stamp) and not self._waits(row, stamp):
            if stamp not in self._history:
                self._before = self.targets
            weights = self.allocator.weights(row, self._before)
            self._tell({"unknown"} if weights is None else self.allocator.events, stamp)
            if weights is not None:
                self._rebalance(weights, row, stamp)
                return
        if self.context.universe:
            leaving = (self.targets != 0) & ~self.allocator.members[row]
            if leaving.any():
                self.targets = np.where(leaving, 0.0, self.targets)
                self.trade_to(np.where(leaving, 0.0, np.nan))
        if self._has_deposit:
            self._invest_deposit(row)

    def _note_deposit(self, growth: float) -> None:
        self._has_deposit |= growth > 1

    def _invest_deposit(self, row: int) -> None:
        """Fill each side up to its target, the widest gaps first, and sell nothing."""
        self._has_deposit = False
        held, weights = self.held_weights(), np.full(len(self.targets), np.nan)
        least = max(self.context.min_order / max(self.router.equity(), 1e-9), 1e-9)
        for side in 1, -1:
            gaps = (side * self.targets).clip(0) - (side * held).clip(0)
            room = gaps.sum()
            gaps[~self.calendar.open(row) | (side * held < 0)] = 0
            for number in np.argsort(-gaps, kind="stable"):
                if (added := min(max(gaps[number], least), room)) < least or gaps[number] <= 0:
                    break
                weights[number] = held[number] + side * added
                room -= added
        if not np.isnan(weights).all():
            self.trade_to(weights, "deposit")

    def _waits(self, row: int, stamp: int) -> bool:
        """Whether to wait for a late symbol, which it does until the next bar at most.

        Orders that fill at the next open need no wait: the late bar replaces them before that.
        """
        if not (self.router.fills_at_once and self.calendar.overdue(row).any()):
            return False
        self._waiting_since = self._waiting_since or stamp
        return self._waiting_since == stamp

    def _rebalance(self, weights: Values, row: int, stamp: int) -> None:
        self.mark_rebalanced(stamp)
        self._history[stamp] = self.targets = weights
        self._waiting_since, self._has_deposit = None, False
        is_ordered = self.calendar.listed(row)
        if band := self.portfolio.band:
            held = self.held_weights()
            is_ordered = is_ordered & ((np.abs(weights - held) > band) | (weights * held <= 0))
        self.trade_to(np.where(is_ordered, weights, np.nan))

    def _tell(self, events: set[str], stamp: int) -> None:
        for event in events:
            self._events[event].add(stamp)
            count = len(self._events[event])
            note = NOTES[event].format("once" if count == 1 else f"{count:,} times")
            self.notes[:] = [*(one for one in self.notes if one != self._told.get(event)), note]
            self._told[event] = note

    def state(self) -> dict[str, Any]:
        before = self.by_symbol(self._before)
        waits = {"waiting_since": self._waiting_since, "has_deposit": self._has_deposit}
        return super().state() | {"before": before} | waits

    def restore(self, state: Mapping[str, Any], orders: Mapping[int, Order]) -> None:
        super().restore(state, orders)
        self._before = self.in_order(state.get("before", {}))
        self._waiting_since = state.get("waiting_since")
        self._has_deposit = state.get("has_deposit", False)
        if self._rebalanced is not None:
            self._history[self._rebalanced] = self.targets

    def decisions(self) -> dict[tuple[int, str], Values]:
        """Few bars are rebalances, so orders alone would seldom show a leak."""
        return super().decisions() | {
            (number, name): values
            for name, source in self.portfolio.expressions().items()
            for number, values in enumerate(self.allocator.panel.values(source))
        }

    def latest(self) -> dict[str, Any]:
        named = self.context.forecasters
        scores = self.allocator.latest_scores() if self.panel else {}
        return {"forecasters": named.latest() if named else {}, "scores": scores}

    def scores(self, since: int | None = None) -> dict[str, Any]:
        """How well the score ranked the returns of the next `horizon` bars."""
        ranked = self._ranking(since).scores() if self.portfolio.score else {}
        return ranked and ranked | {"baseline": {"ic": 0.0, "rank_ic": 0.0}}

    def explain(self) -> dict[str, Any]:
        details = self._ranking().details() if self.portfolio.score else {}
        return details and {"ranking": details}

    def _ranking(self, since: int | None = None) -> Ranking:
        panel = self.allocator.panel
        pairs = zip(panel.members, panel.values(str(self.portfolio.score)), strict=True)
        scores = [np.where(*pair, np.nan) for pair in pairs]
        return Ranking(panel.bars, scores, self.p.horizon, *([] if since is None else [since]))

    def weights(self) -> pd.DataFrame:
        """The targets so far: a row for each rebalance, and a column for each symbol."""
        bars = self.calendar.panel.bars
        index = time_index(np.array(list(self._history), np.int64), bars[0].index.tz)
        return pd.DataFrame(list(self._history.values()), index, [one.symbol for one in bars])
