"""How risk changed over a run: the deepest drawdowns, and the rolling Sharpe ratio and beta."""

import numpy as np
import pandas as pd

from foretrade.engine.metrics.bootstrap import FEWEST_BARS
from foretrade.engine.metrics.performance import Floats
from foretrade.engine.reports.folder import Json
from foretrade.engine.reports.thinning import BUCKETS, numbers, stamps

_MOST_DRAWDOWNS = 5


def deepest_drawdowns(times: pd.DatetimeIndex, drawdown: Floats) -> list[Json]:
    edges = np.diff(drawdown < -1e-12, prepend=False, append=False).nonzero()[0]
    starts, ends, found = edges[::2], edges[1::2], []
    depths = np.minimum.reduceat(drawdown, starts) if len(starts) else np.empty(0)
    for one in np.argsort(depths, kind="stable")[:_MOST_DRAWDOWNS]:
        start, end = starts[one], ends[one]
        rows = [max(start - 1, 0), start + drawdown[start:end].argmin(), min(end, len(times) - 1)]
        peak, trough, last = stamps(times[rows])
        recovery = last if end < len(times) else None
        found.append(
            {"depth": float(depths[one]), "peak": peak, "trough": trough, "recovery": recovery}
            | {"seconds": (times[rows[2]] - times[rows[0]]).total_seconds()}
        )
    return found


def rolling(times: pd.DatetimeIndex, own: Floats, held: Floats, periods: float) -> Json | None:
    """Of returns above cash, over a year, or over a quarter of a run of under four years."""
    window = min(round(periods), len(own) // 4)
    if window < min(FEWEST_BARS, round(periods)) or window < 12:
        return None
    ends = np.unique(np.linspace(window, len(own), BUCKETS).astype(int))

    sums = np.zeros(len(own) + 1)

    def mean(values: Floats) -> Floats:
        np.cumsum(values, out=sums[1:])
        return (sums[ends] - sums[ends - window]) / window

    def variance(values: Floats, means: Floats) -> Floats:
        """Unknown in a window that is flat, where rounding would leave a speck."""
        found = mean(values * values) - means**2
        return np.where(found > 1e-9 * values.var() + 1e-24, found, np.nan)

    own_mean, held_mean = mean(own), mean(held)
    deviation = np.sqrt(variance(own, own_mean) * window / (window - 1))
    sharpe = own_mean / deviation * np.sqrt(periods)
    beta = (mean(own * held) - own_mean * held_mean) / variance(held, held_mean)
    return {
        "window": window,
        "time": stamps(times[ends - 1]),
        "sharpe": numbers(sharpe, 4),
        "beta": numbers(beta.round(6), 4),
    }
