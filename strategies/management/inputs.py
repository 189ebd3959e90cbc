"""What the settings of a trade come to on each of a symbol's bars."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf, isnan
from sys import maxsize

import numpy as np

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import time_text
from foretrade.strategies.expressions import Scope, parse_rule
from foretrade.strategies.expressions.evaluate import at_once
from foretrade.strategies.expressions.functions import first_known
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.expressions.position import PositionExpression
from foretrade.strategies.management.sessions import OPEN, session_phases

DEFAULT_SCORE = "default score"


class SymbolInputs:
    """`sources` are expressions, by the path of their setting, such as `exits.stop_loss`."""

    def __init__(self, scope: Scope, sources: Mapping[str, str], closes_sessions: bool) -> None:
        assert isinstance(scope.source, Bars)
        self.bars = bars = scope.source
        self.close, self.traded = np.asarray(scope.columns["close"]), bars.columns["close"]
        self._shares = bars.columns["split"].cumprod() if "split" in bars.columns else None
        self.conditions: dict[str, PositionExpression] = {}
        self.values: dict[str, dict[int, Values]] = {}
        """By setting and side."""
        self.warm_ups: dict[str, int] = {}
        for name, source in sources.items():
            if name.startswith(("rules", "scale")):
                expression = PositionExpression(parse_rule(source), scope)
                if expression.names or name.startswith("scale"):
                    self.conditions[name] = expression
            else:
                expression = PositionExpression(parse_rule(source), scope, ["side"])
                self.values[name] = {side: expression.values({"side": side}) for side in (1, -1)}
            if name != DEFAULT_SCORE and not name.startswith("rules"):
                begins = at_once if name.startswith("scale") else first_known
                self.warm_ups[name] = expression.warm_up(begins)
        self.reads = {name for one in self.conditions.values() for name in one.names}
        self.phases = b""
        if closes_sessions and len(bars):
            phases, self.warm_ups["exits.session_close"] = session_phases(bars)
            self.phases = phases.tobytes()
            firsts = np.flatnonzero(np.diff(bars.sessions)) + 1  # the one before may end early
            self._closing_bars = np.union1d(np.flatnonzero(phases), np.append(firsts, len(bars)))

    def rank(self, bar: int, side: int) -> tuple[float, str]:
        """The highest score sorts first, and an unknown one last."""
        scores = self.values.get("score") or self.values.get(DEFAULT_SCORE)
        score = scores[side][bar] if scores else 0.0
        return inf if isnan(score) else -score, self.bars.symbol

    def shares_at(self, bar: int) -> float:
        """How many shares its splits have made of one."""
        return 1.0 if self._shares is None else float(self._shares[bar])

    def phase(self, bar: int) -> int:
        return self.phases[bar] if self.phases else OPEN

    def is_overnight(self, entered: int | None, bar: int) -> bool:
        if not self.phases or entered is None:
            return False
        return bool(self.bars.sessions[bar] != self.bars.sessions[entered])

    def next_closing_bar(self, bar: int) -> int:
        if not self.phases:
            return maxsize
        return int(self._closing_bars[self._closing_bars.searchsorted(bar, "right")])

    def place(self, bar: int) -> str:
        index = self.bars.index
        return f"{self.bars.symbol} at {time_text(int(index.asi8[bar]), index.tz)}"
