"""From scores and conditions to target weights. It places no order."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from foretrade.feeds.time.clock import DAY_NS
from foretrade.strategies.blocks import Rules
from foretrade.strategies.expressions import parse_rule
from foretrade.strategies.expressions.evaluate import at_once
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.panel import Flags, Rows
from foretrade.strategies.portfolio.calendar import Calendar
from foretrade.strategies.portfolio.config import Portfolio
from foretrade.strategies.portfolio.optimizers import optimized
from foretrade.strategies.rules import rule_signals
from foretrade.strategies.signal import COVER, ENTER, EXIT, SHORT, Signals

YEAR_NS = 365.25 * DAY_NS


class Allocator:
    """Gives the weights for any row of the panel, from that row and earlier ones alone.

    `events` holds what a user should be told about the latest: `tie`, `few` or `negative`.
    """

    def __init__(
        self,
        portfolio: Portfolio,
        calendar: Calendar,
        rules: Rules | None = None,
        may_short: bool = True,
    ) -> None:
        self.portfolio, self._calendar, self._may_short = portfolio, calendar, may_short
        self.events: set[str] = set()
        self.panel = panel = calendar.panel
        nodes = {name: parse_rule(text) for name, text in portfolio.expressions().items()}
        self._tables = {name: panel.latest(panel.values(node)) for name, node in nodes.items()}
        signals = [rule_signals(rules, scope) for scope in panel.scopes] if rules else []
        if signals:
            self._tables["side"] = panel.latest(list(map(_sides, signals)))
        usable = []
        for number, scope in enumerate(panel.scopes):
            waits = [
                portfolio.returns_needed,
                panel.ready[number],
                *(scope.warm_up(node, at_once) for node in nodes.values()),
            ]
            waits += [signals[number].start] if signals else []
            usable.append(np.arange(len(scope.source)) >= max(waits))
        self._is_warm = panel.flags(usable)
        self.members = panel.flags(panel.members)
        symbols = [one.symbol for one in panel.bars]
        self._by_name = np.argsort(symbols, kind="stable")
        self._fixed = np.array([(portfolio.weights or {}).get(one, 0.0) for one in symbols])

    @cached_property
    def first_row(self) -> int | None:
        """The first row that has a score or a weight."""
        columns = self._fixed != 0 if self.portfolio.weights else slice(None)
        can_decide = self._known[:, columns].any(axis=1)
        rows = np.flatnonzero(can_decide & self._calendar.decides)
        return int(rows[0]) if len(rows) else None

    @cached_property
    def _known(self) -> Flags:
        known = self._is_warm
        for name in self._tables.keys() & {"score", "weight"}:
            known = known & ~np.isnan(self._tables[name])
        return known & self.members

    def latest_scores(self) -> dict[str, float]:
        """By symbol, the members' scores in the last row."""
        if (scores := self._tables.get("score")) is None or not len(scores):
            return {}
        known = np.flatnonzero(self._known[-1] & self._calendar.listed(-1))
        return {self.panel.bars[number].symbol: float(scores[-1, number]) for number in known}

    def weights(self, row: int, held: Values) -> Values | None:
        """The targets, or None if no member has a score. `held` are the targets before."""
        portfolio, calendar = self.portfolio, self._calendar
        self.events = set()
        if portfolio.weights:
            weights = self._fixed * (self._known[row] & calendar.listed(row))
            weights *= self._allowed(row, np.sign(weights))
        else:
            # A holding that is halted keeps its last score, since it cannot be sold now anyway.
            known = self._known[row]
            if not calendar.is_whole[row]:
                known = known & (calendar.open(row) | ((held != 0) & calendar.listed(row)))
            if not np.count_nonzero(known):
                return None if self.members[row].any() else np.zeros(len(held))
            if portfolio.optimizer:  # a price that never moved would take all the weight
                known = known.copy()
                known[known] = self._returns(row, known).any(axis=0)
            weights = self._ranked(row, known, held) if portfolio.ranks else self._all(row, known)
        if portfolio.target_volatility:
            weights *= min(1.0, portfolio.target_volatility / max(self._risk(row, weights), 1e-12))
        if portfolio.cash_when:
            weights[np.abs(self._tables["cash_when"][row]) > 0] = 0
        return weights

    def _allowed(self, row: int, side: Values | int) -> Flags:
        """Whether each symbol's rules, if there are any, hold it on that side."""
        if "side" not in self._tables:
            return np.ones(len(self._fixed), bool)
        return self._tables["side"][row] == side

    def _all(self, row: int, known: Flags) -> Values:
        tables, gross = self._tables, self.portfolio.gross
        signed = tables.get("weight", tables.get("side"))
        sides = np.sign(np.where(known, 1.0 if signed is None else signed[row], 0.0))
        if "side" in tables:
            sides *= self._allowed(row, sides)
        if not self._may_short:
            sides = np.maximum(sides, 0)
        sizes = np.abs(self._sizes(row, sides != 0, sides, gross))
        if not (self.portfolio.max_weight and (total := sizes.sum())):
            return sides * self._scaled(sizes, gross)
        weights = np.zeros(len(known))
        for side in 1, -1:
            if np.count_nonzero(own := sides == side):
                weights[own] = side * self._scaled(sizes[own], gross * sizes[own].sum() / total)
        return weights

    def _ranked(self, row: int, known: Flags, held: Values) -> Values:
        portfolio, count = self.portfolio, int(known.sum())
        top, bottom, buffer = (
            _places(one, count) for one in (portfolio.top, portfolio.bottom, portfolio.buffer)
        )
        weights = np.zeros(len(known))
        if top + bottom > count:
            self.events.add("few")
            if top and bottom:
                if count == 1:
                    return weights
                top = min(max(count * top // (top + bottom), 1), count - 1)
                bottom = count - top
        free = known.copy()
        for side, places, exposure in zip((1, -1), (top, bottom), portfolio.sides, strict=True):
            if not places:
                continue
            candidates = self._by_name[(free & self._allowed(row, side))[self._by_name]]
            chosen = self._best(
                side * self._tables["score"][row], candidates, places, buffer, held * side > 0
            )
            free[chosen] = False
            own = np.zeros(len(known), bool)
            own[chosen] = True
            sizes = self._sizes(row, own, np.full(len(own), side), exposure)[own]
            if (sizes < 0).any():
                self.events.add("negative")
            weights[own] = side * self._scaled(np.maximum(sizes, 0), exposure)
        return weights

    def _best(
        self, scores: Values, candidates: Rows, places: int, buffer: int, held: Flags
    ) -> Rows:
        ranks = -scores[candidates]
        if (reach := places + buffer) < len(ranks):  # the rest need no sorting
            is_near = ranks <= np.partition(ranks, reach)[reach]
            candidates, ranks = candidates[is_near], ranks[is_near]
        order = candidates[ranks.argsort(kind="stable")]
        if places < len(order) and scores[order[places - 1]] == scores[order[places]]:
            self.events.add("tie")
        near = order[:reach]
        return near[(~held[near]).argsort(kind="stable")][:places]

    def _sizes(self, row: int, chosen: Flags, sides: Values, exposure: float) -> Values:
        """Numbers to which the weights of the chosen are proportional, and 0 for the others."""
        portfolio = self.portfolio
        if portfolio.optimizer and chosen.any():
            sizes, most = np.zeros(len(chosen)), (portfolio.max_weight or np.inf) / exposure
            returns = self._returns(row, chosen) * sides[chosen]
            sizes[chosen] = optimized(portfolio.optimizer, returns, most)
            return sizes
        return np.where(chosen, self._tables["weight"][row] if portfolio.weight else 1.0, 0.0)

    def _scaled(self, sizes: Values, exposure: float) -> Values:
        """In proportion to the sizes and adding up to the exposure, as far as the cap allows."""
        if not (cap := self.portfolio.max_weight):
            return sizes / (sizes.sum() or 1) * exposure
        capped = np.zeros(len(sizes), bool)
        while True:
            rest = np.where(capped, 0.0, sizes)
            left = exposure - cap * capped.sum() if capped.any() else exposure
            weights = np.where(capped, cap, rest / (rest.sum() or 1) * left)
            if not (over := weights > cap).any():
                return weights
            capped |= over

    @cached_property
    def _closes(self) -> Values:
        return self.panel.latest(self.panel.values("close"))

    def _returns(self, row: int, chosen: Flags) -> Values:
        calendar = self._calendar
        bar = calendar.bars[row]
        rows = np.append(calendar.rows[max(bar - self.portfolio.returns_needed, 0) : bar], row)
        closes = self._closes[rows][:, chosen]
        return np.nan_to_num(closes[1:] / closes[:-1] - 1)

    def _risk(self, row: int, weights: Values) -> float:
        """The yearly volatility that these weights would have had."""
        stamps, bar = self._calendar.stamps, self._calendar.bars[row]
        bars_a_year = bar * YEAR_NS / (stamps[bar] - stamps[0])
        returns = self._returns(row, weights != 0) @ weights[weights != 0]
        return float(returns.std(ddof=1) * np.sqrt(bars_a_year))


def _sides(signals: Signals) -> Values:
    """The position that the signals call for after each bar: 1, 0 or -1."""
    codes, bars = signals.codes(may_short=True), np.arange(len(signals.enter))
    last = {
        flag: np.maximum.accumulate(np.where(codes & flag, bars, -1))
        for flag in (ENTER, EXIT, SHORT, COVER)
    }
    return 1.0 * (last[ENTER] > last[EXIT]) - (last[SHORT] > last[COVER])


def _places(given: float | None, count: int) -> int:
    """A number of symbols, from a number or a share of `count`."""
    if not given:
        return 0
    return int(given) if given >= 1 else max(int(given * count + 1e-9), 1)
