"""How much of the best result is owed to having tried many. Sharpe ratios here are per bar."""

import math
from collections.abc import Iterable
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from foretrade.engine.metrics.luck import block_sums
from foretrade.engine.metrics.performance import Floats

_NORMAL = NormalDist()
_VALUES_AT_ONCE = 30_000


class Moments(NamedTuple):
    """Each variant's sum of returns and of their squares, over all the bars and each part."""

    bars: int
    sums: Floats
    squares: Floats
    part_sums: Floats
    part_squares: Floats

    @classmethod
    def of(cls, groups: Iterable[Floats], parts: int = 12) -> "Moments":
        """Each group has a row of returns for each of a few variants."""
        found = []
        for returns in groups:
            by_part = block_sums(returns, parts), block_sums(returns**2, parts)
            found.append((returns.sum(axis=1), np.einsum("ij,ij->i", returns, returns), *by_part))
        return cls(returns.shape[1], *map(np.concatenate, zip(*found, strict=True)))


def sharpe_of(sums: Floats, squares: Floats, count: Floats | int) -> Floats:
    """From the sum of returns and of their squares. An account that never moves has 0."""
    mean = sums / count
    deviation = np.sqrt(np.maximum(squares - sums * mean, 0) / np.maximum(count - 1, 1))
    return np.divide(mean, deviation, out=np.zeros_like(mean), where=deviation > 1e-12)


def luck_sharpe(trials: int, variance: float) -> float:
    """The Sharpe ratio that the best of so many trials with no skill is expected to show."""
    if trials < 2:
        return 0.0
    low, high = (_NORMAL.inv_cdf(1 - 1 / (trials * scale)) for scale in (1, math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * low + np.euler_gamma * high)


def probabilistic_sharpe(
    sharpe: float, threshold: float, count: int, skewness: float, kurtosis: float
) -> float:
    """The confidence that the true Sharpe ratio is above the threshold. A normal kurtosis is 3."""
    variance = max(1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-12)
    return _NORMAL.cdf((sharpe - threshold) * math.sqrt((count - 1) / variance))


def deflated_sharpe(returns: Floats, threshold: float) -> float | None:
    """Bailey and López de Prado (2014), given `luck_sharpe`. None if the account never moved."""
    if len(returns) < 3 or returns.std() < 1e-12:
        return None
    standard = (returns - returns.mean()) / returns.std()
    sharpe = float(returns.mean() / returns.std(ddof=1))
    moments = float(np.mean(standard**3)), float(np.mean(standard**4))
    return probabilistic_sharpe(sharpe, threshold, len(returns), *moments)


def overfitting_probability(of_variants: Moments) -> float | None:
    """The probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu, 2017).

    History is in an even number of parts. Over every way to choose half of them, it is how often
    the best variant there falls below the median on the other half.
    """
    count, (variants, parts) = of_variants.bars, of_variants.part_sums.shape
    if variants < 2 or count < 2 * parts:
        return None
    moments = (
        of_variants.part_sums,
        of_variants.part_squares,
        block_sums(np.ones((1, count)), parts),
    )
    chosen_parts = np.array(list(combinations(range(parts), parts // 2)))
    halves = (chosen_parts[:, :, None] == np.arange(parts)).any(axis=1)
    below, firsts, size = 0.0, halves[halves[:, 0]], _VALUES_AT_ONCE // variants + 1
    for chosen in np.split(firsts, range(size, len(firsts), size)):
        one, other = (sharpe_of(*(side @ m.T for m in moments)) for side in (chosen, ~chosen))
        for inside, outside in (one, other), (other, one):
            best = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
            balance = (outside > best).sum(axis=1) - (outside < best).sum(axis=1)
            below += (np.sign(balance) + 1).sum() / 2
    return below / len(halves)
