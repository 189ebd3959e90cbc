"""The figures of one equity curve. A figure that is undefined is None, never NaN."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.time.clock import DAY_NS, Times, wall_clock

Floats = NDArray[np.float64]

# Below this, the spread of returns is rounding error and a ratio to it means nothing.
_NO_RISK = 1e-14


class Returns(NamedTuple):
    """An account's return on each bar. Without capital-gains tax, the two are one array."""

    before_tax: Floats
    """Tax counts as a withdrawal, so these show what the market did."""
    after_tax: Floats
    """Tax counts when it is paid, and on the last bar all that a sale of everything would bring."""

    @property
    def is_taxed(self) -> bool:
        return self.after_tax is not self.before_tax

    def map(self, change: Callable[[Floats], Floats]) -> "Returns":
        before = change(self.before_tax)
        return Returns(before, change(self.after_tax) if self.is_taxed else before)

    def rows(self, rows: slice) -> "Returns":
        return self.map(lambda returns: returns[rows])

    def after_first(self) -> "Returns":
        """What a fill at the first close itself cost is counted with the next bar."""
        if not self.before_tax[0] and not self.after_tax[0]:
            return self.rows(slice(1, None))
        return self.map(lambda own: np.append(own[1:2] + own[:1] * (1 + own[1:2]), own[2:]))

    def tax_spread(self) -> Floats:
        """The returns before tax, with the tax taken evenly from all the bars."""
        if not (self.is_taxed and len(self.after_tax)):
            return self.before_tax
        drag = (log_growth(self.after_tax) - log_growth(self.before_tax)).mean()
        return (1 + self.before_tax) * np.exp(drag) - 1


def log_growth(returns: Floats) -> Floats:
    """Finite even for an account that lost everything."""
    return np.log1p(np.maximum(returns, 1e-12 - 1))


def pooled(parts: Iterable[tuple[Times, Floats | float]], clock: Times) -> Floats:
    """At each time of the clock, the mean of the series that have a value then."""
    match parts := list(parts):
        case [(_, np.ndarray() as only)] if len(only) == len(clock):
            return only + 0.0
    sums, counts = np.zeros(len(clock)), np.zeros(len(clock))
    for times, values in parts:
        places = slice(None) if len(times) == len(clock) else clock.searchsorted(times)
        sums[places] += values
        counts[places] += 1
    return sums / np.maximum(counts, 1)


def bar_returns(equity: Floats, paid_out: Floats | None = None) -> Floats:
    """Each bar's return. `paid_out` is the running sum of money that left without being a loss.

    An account cannot lose more than everything, and earns nothing once it has.
    """
    worth, before = equity if paid_out is None else equity + paid_out, equity[:-1]
    returns = worth[1:] - worth[:-1]
    if not before.min(initial=1) > 0:
        returns[before <= 0], before = 0, np.where(before <= 0, 1, before)
    returns /= before
    return returns if returns.min(initial=0) >= -1 else np.maximum(returns, -1)


def drawdowns(returns: Floats) -> Floats:
    """The fall from the highest value so far after each return, from 0 to -1."""
    growth = np.cumprod(1 + returns)
    peak = np.maximum.accumulate(growth)
    growth /= np.maximum(peak, 1, out=peak)
    return np.subtract(growth, 1, out=growth)


def riskless_returns(times: pd.DatetimeIndex, rate: float) -> Floats | float:
    """What cash earns from each time to the next, as the broker pays a yearly rate."""
    if not rate:
        return 0.0
    return np.diff(wall_clock(times.as_unit("ns").asi8, times.tz) // DAY_NS) * (rate / 365)


def excess_returns(returns: Floats, riskless: Floats | float) -> Floats:
    """The returns above those of cash. Rounding leaves an idle account exactly none."""
    return (returns - riskless).round(10) if np.count_nonzero(riskless) else returns


def by_stamp(values: Floats, stamps: Times | None) -> Floats:
    """Sums of the returns that share a stamp, along the last axis.

    Daily bars of far-apart markets close at different times. Taken one by one, returns that move
    together would look independent, and so less risky.
    """
    if stamps is None or (is_new := stamps[1:] != stamps[:-1]).all():
        return values
    return np.add.reduceat(values, np.flatnonzero(np.append(True, is_new)), axis=-1)


def performance(
    returns: Floats,
    periods: float,
    years: float,
    riskless: Floats | float = 0.0,
    after_tax: Floats | None = None,
    stamps: Times | None = None,
) -> dict[str, float | None]:
    """Annual figures, with the sample standard deviation. Risk is that of the excess returns.

    The CAGR is of the returns `after_tax`, if they are given.
    """
    falls = drawdowns(returns)
    max_drawdown = float(falls.min(initial=0))
    peaks = np.flatnonzero(falls > -1e-12)
    cagr = annual_rate(float(np.prod(1 + (returns if after_tax is None else after_tax))), years)
    return {
        "cagr": cagr,
        **risk_figures(returns, periods, riskless, stamps),
        "max_drawdown": max_drawdown,
        "longest_drawdown_bars": int(np.diff(peaks, prepend=-1, append=len(returns)).max()) - 1,
        "calmar": ratio(cagr, -max_drawdown),
    }


def risk_figures(
    returns: Floats, periods: float, riskless: Floats | float, stamps: Times | None
) -> dict[str, float | None]:
    excess = by_stamp(excess_returns(returns, riskless), stamps)
    count = len(excess)
    mean = float(excess.sum()) / count if count else 0.0
    deviation = downside = None
    if count > 1:
        moves = excess - mean
        deviation = math.sqrt(np.square(moves, out=moves).sum() / (count - 1))
        downside = math.sqrt(np.square(np.minimum(excess, 0, out=moves), out=moves).sum() / count)
    root = math.sqrt(periods * count / len(returns)) if count else 0.0
    return {
        "volatility": None if deviation is None else deviation * root,
        "sharpe": ratio(mean * root, deviation),
        "sortino": ratio(mean * root, downside),
    }


def annual_rate(growth: float, years: float) -> float | None:
    try:
        return growth ** (1 / years) - 1
    except (OverflowError, ZeroDivisionError):  # a run of minutes, or of one bar
        return None


def ratio(reward: float | None, risk: float | None) -> float | None:
    if reward is None or risk is None or risk < _NO_RISK:
        return None
    ratio = reward / risk
    return ratio if math.isfinite(ratio) else None
