"""A strategy written as conditions."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from foretrade.feeds.bars import Bars
from foretrade.strategies.blocks import LEAVING, Rules, read_block
from foretrade.strategies.expressions import Scope, parse_rule
from foretrade.strategies.expressions.evaluate import at_once, unless_events
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.expressions.position import (
    POSITION_NAMES,
    PositionExpression,
    position_names,
)
from foretrade.strategies.expressions.streams import Streams
from foretrade.strategies.panel import Panel
from foretrade.strategies.signal import Signals, SignalStrategy


def rule_signals(rules: Rules, scope: Scope, first: int = 0) -> Signals:
    """The rules' flags. They start once every rule has warmed up; an unknown value is false.

    A rule that reads the position is flagged where it holds whatever the position is.
    """
    expressions = {
        name: PositionExpression(parse_rule(source), scope, POSITION_NAMES * (name in LEAVING))
        for name, source in rules.given().items()
    }
    flags = {
        name: np.abs(one.values(rows=slice(first, None))) > 0 for name, one in expressions.items()
    }
    never = np.zeros(len(scope.source) - first, bool)
    ready, begun = (
        max(one.warm_up(begins) for one in expressions.values())
        for begins in (at_once, unless_events)
    )
    if begun > ready:
        entries = first + np.flatnonzero(flags.get("enter", never) | flags.get("short", never))
        begun = int(entries[entries >= ready].min(initial=begun))
    signals = Signals(
        flags.get("enter", never),
        flags.get("exit", never),
        flags.get("short"),
        flags.get("cover"),
        ready=ready,
        begun=begun,
        first=first,
    )
    return within_universe(signals, scope)


def within_universe(signals: Signals, scope: Scope) -> Signals:
    """Signals that open nothing while the symbol is no member, and close what is held."""
    if scope.peers is None:
        return signals
    outside = ~scope.peers.members[scope.number][signals.first :]
    ready = scope.peers.ready[scope.number]
    if not outside.any():
        return signals
    return replace(
        signals,
        enter=signals.enter & ~outside,
        exit=signals.exit | outside,
        short=None if signals.short is None else signals.short & ~outside,
        cover=outside if signals.cover is None else signals.cover | outside,
        ready=max(signals.ready, ready),
    )


def _is_blank(values: Values) -> bool:
    return bool(np.isnan(values[-1:]).all() and np.isnan(values).all())


class RuleStrategy(SignalStrategy):
    """Trades on `rules`, such as `{"enter": "rsi(14) < 30", "exit": "rsi(14) > 70"}`."""

    params: Any = (("rules", None), ("short", None))

    def __init__(self) -> None:
        self.rules = read_block(Rules, self.p.rules, "rules")
        if self.p.short is None:
            self.p.short = self.rules.short is not None
        super().__init__(self.rules)
        self._history = "there are"
        self._has_members = True
        self._streams: defaultdict[int, Streams] = defaultdict(dict)
        self._never_known: list[str] = []
        if self.p.short and self.rules.short is None:
            self.notes.append("There is no `short` rule, so nothing is sold short.")

    def why_no_signals(self) -> str:
        if self.context.universe and not self._has_members:
            return "No symbol is ever in the universe."
        return (
            f"{self._history} too few bars for the rules' indicators to warm up, or a column "
            "that they read is blank. Use more data, or shorter periods."
        )

    def compute(self, bars: list[Bars]) -> list[Signals]:
        longest = max(bars, key=len)
        self._history = f"{longest.symbol} has {len(longest):,} bars:"
        firsts = self.first_new_bars(bars)
        self.panel = panel = Panel(bars, self.context, self._streams if any(firsts) else None)
        self.scopes = panel.scopes
        self._has_members = any(own.any() for own in panel.members)
        nodes = {name: parse_rule(source) for name, source in self.rules.given().items()}
        unknown = {name: node for name, node in nodes.items() if not position_names(node)}
        signals = []
        for scope, first in zip(panel.scopes, firsts, strict=True):
            signals.append(rule_signals(self.rules, scope, first))
            unknown = {name: one for name, one in unknown.items() if _is_blank(scope.values(one))}
            if not scope.functions:  # but for a user's, values are quick to work out again
                scope.forget()
        others = [note for note in self.notes if note not in self._never_known]
        self._never_known = [
            f"The rule `{name}` is unknown on every bar, so it never applies. It may divide by "
            "zero, or count from an event that never happens."
            for name in unknown
        ]
        self.notes[:] = [*others, *self._never_known]
        return signals
