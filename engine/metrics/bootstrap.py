"""How much of a result may be luck, by the circular block bootstrap."""

import math
from collections.abc import Sequence

import numpy as np

from foretrade.engine.metrics.performance import (
    Floats,
    Returns,
    by_stamp,
    excess_returns,
    log_growth,
)
from foretrade.feeds.time.clock import Times

LEVEL = 0.95
DRAWS = 1000
FEWEST_BARS = 30
# Longer histories get longer blocks, so the draws cost the same however many bars there are.
_MOST_BLOCKS = 100


def resampled_means(series: Sequence[Floats] | Floats, seed: int = 0) -> Floats:
    """The mean of each row of `series` in each of DRAWS histories, as (rows, DRAWS).

    A history is pieced together from runs of consecutive bars, which keeps calm and wild spells
    whole. All rows take the same runs, which keeps them paired.
    """
    count = len(series[0])
    length = max(round(count ** (1 / 3)), math.ceil(count / _MOST_BLOCKS))
    whole, rest = divmod(count, length)
    starts = np.random.default_rng(seed).integers(count, size=(whole + 1, DRAWS))
    means, sums, firsts, last = [], np.zeros(1 + count + length), starts[:-1], starts[-1]
    for row in series:
        np.cumsum(np.concatenate((row, row[:length]), out=sums[1:]), out=sums[1:])
        blocks = sums[firsts + length] - sums[firsts]
        means.append((blocks.sum(axis=0) + sums[last + rest] - sums[last]) / count)
    return np.array(means)


def interval(draws: Floats) -> list[float] | None:
    """The middle LEVEL of the draws, or None where they are not all numbers."""
    if not np.isfinite(draws).all():
        return None
    ordered, tail = np.sort(draws), round(len(draws) * (1 - LEVEL) / 2)
    return [float(ordered[tail]), float(ordered[-1 - tail])]


def intervals(
    returns: Returns,
    baseline: Returns,
    periods: float,
    years: float | None = None,
    seed: int = 0,
    riskless: Floats | float = 0.0,
    stamps: Times | None = None,
) -> dict[str, list[float] | None]:
    """95% intervals of `total_return`, `cagr` and `sharpe`, and of each less the baseline's.

    Those are named `excess_sharpe` and so on. With too few bars to resample, each is None.
    """
    count = len(returns.before_tax)
    names = ("total_return", "cagr", "sharpe")
    if count < FEWEST_BARS:
        return {prefix + name: None for name in names for prefix in ("", "excess_")}
    growth = log_growth(np.array([returns.tax_spread(), baseline.tax_spread()]))
    excess = excess_returns(np.array([returns.before_tax, baseline.before_tax]), riskless)
    growth, excess = by_stamp(growth, stamps), by_stamp(excess, stamps)
    count, periods = excess.shape[1], periods * excess.shape[1] / count
    means = resampled_means([*growth, *excess, *excess**2], seed)
    logs, mean, square = means.reshape(3, 2, DRAWS)
    deviation = np.sqrt(np.maximum(square - mean**2, 0) * count / (count - 1))
    found = {}
    with np.errstate(all="ignore"):
        # A history spent wholly out of the market has no risk, and no reward for it.
        sharpe = np.where(deviation > 1e-9, mean / deviation * math.sqrt(periods), 0)
        figures = (
            np.expm1(logs * count),
            np.expm1(logs * count / (years or count / periods)),
            sharpe,
        )
        for name, (own, other) in zip(names, figures, strict=True):
            found[name], found[f"excess_{name}"] = interval(own), interval(own - other)
    return found
