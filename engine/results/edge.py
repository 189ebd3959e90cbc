"""Whether an account has a lead over its benchmark that neither chance nor exposure explains."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.metrics.bootstrap import FEWEST_BARS
from foretrade.engine.metrics.luck import block_count, block_sums, luck_p
from foretrade.engine.metrics.performance import Floats, Returns, excess_returns, pooled
from foretrade.engine.metrics.relative import hedged_returns
from foretrade.feeds.bars import Bars
from foretrade.feeds.suspects import likely_splits
from foretrade.feeds.time.clock import Times, merged

# A smaller lead in the Sharpe ratio can come from a little idle cash or a fee that was saved.
SMALLEST_LEAD = 0.05


@dataclass(frozen=True, eq=False)
class Pair:
    """An account and its benchmark, with a return for each of `times` after the close `start`."""

    start: int
    times: Times
    own: Returns
    held: Returns
    riskless: Floats | float
    bars: list[Bars]
    """What the strategy could trade."""
    held_bars: list[Bars]
    counts_from: int | None = None

    @cached_property
    def counted(self) -> NDArray[np.intp] | slice:
        """The bars that are out of sample, and whose move may not be an unlisted split."""
        first = int(self.times.searchsorted(self.counts_from or self.start))
        suspects = [
            time
            for one in dict.fromkeys([*self.bars, *self.held_bars])
            for move in likely_splits(one)
            if (time := one.known_at[one.index.searchsorted(move.time)]) > self.start
        ]
        if not suspects:
            return slice(first, None)
        return np.setdiff1d(np.arange(first, len(self.times)), self.times.searchsorted(suspects))

    def excess(self, returns: Floats) -> Floats:
        return excess_returns(returns, self.riskless)[self.counted]

    def against_benchmark(self) -> tuple[Floats, Floats]:
        return self.excess(self.own.tax_spread()), self.excess(self.held.tax_spread())

    def against_market(self, market: Floats) -> tuple[Floats, Floats]:
        return self.excess(self.own.before_tax), self.excess(market)

    def market(self) -> Floats:
        """The returns of the strategy's own symbols in equal weights, with no costs."""
        closes = np.append(self.start, self.times)
        sums, counts = np.zeros((2, len(self.times)))
        for one in filter(len, self.bars):
            rows = one.known_at.searchsorted(closes, "right") - 1
            prices = one.continuous_columns["close"][rows]
            is_listed = (rows[:-1] >= 0) & (rows[:-1] < len(one) - 1) & (prices[:-1] > 0)
            sums[is_listed] += prices[1:][is_listed] / prices[:-1][is_listed] - 1
            counts += is_listed
        return sums / np.maximum(counts, 1)


class Edge(NamedTuple):
    bars: int
    """How many were counted."""
    sharpe_lead: float
    """After tax."""
    earns: bool
    """Whether it made more than cash."""
    p: float | None
    """The chance of such an alpha without skill. None if it was not tested."""
    is_the_market: bool = False
    """Whether its alpha over the benchmark is only that of the symbols which it trades."""


def edge_of(
    variants: Sequence[Sequence[Pair]],
    periods: float,
    alpha: float,
    seed: int = 0,
    if_ahead: bool = False,
) -> Edge:
    """That of the first variant, allowing for the others. Each has a pair for each data set.

    With `if_ahead`, an account that has no lead to explain is not tested.
    """
    sides = [pair.against_benchmark() for pair in variants[0]]
    if not (sides := [(own, held) for own, held in sides if len(own)]):
        return Edge(0, 0.0, False, None)
    clock = merged(pair.times[pair.counted] for pair in variants[0])
    lead = float(np.mean([_sharpe(own) - _sharpe(held) for own, held in sides]))
    earns = sum(float(np.prod(1 + own)) - 1 for own, _ in sides) > 0
    edge = Edge(len(clock), lead * math.sqrt(periods), earns, None)
    if edge.bars < FEWEST_BARS or (if_ahead and not (earns and edge.sharpe_lead >= SMALLEST_LEAD)):
        return edge
    clock = merged(pair.times[pair.counted] for pairs in variants for pair in pairs)

    def p_of(both: Callable[[Pair], tuple[Floats, Floats]]) -> float:
        sums = []
        for pairs in variants:
            hedged = ((one.times[one.counted], hedged_returns(*both(one))) for one in pairs)
            sums.append(block_sums(pooled(hedged, clock), block_count(len(clock))))
        return luck_p(np.array(sums), 0, seed)

    markets: dict[tuple[int, int], Floats] = {}

    def against_market(pair: Pair) -> tuple[Floats, Floats]:
        if (key := (id(pair.bars), pair.start)) not in markets:
            markets[key] = pair.market()
        return pair.against_market(markets[key])

    p = p_of(Pair.against_benchmark)
    # Rebalancing beats a drifting portfolio, and a good stock an index, without any forecast.
    is_the_market = p <= alpha and p_of(against_market) > alpha
    return edge._replace(p=p, is_the_market=is_the_market)


def _sharpe(excess: Floats) -> float:
    deviation = float(excess.std())
    return float(excess.mean()) / deviation if deviation > 1e-12 else 0.0
