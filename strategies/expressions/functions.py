"""The operators, and the functions that TA-Lib lacks. Each reads the current and earlier bars."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import talib

from foretrade.strategies.expressions.nodes import Function, Values

# Running sums leave noise in the last digits, which must not count as a cross on flat prices.
TIE = 1e-12
MAX_WINDOW = 100_000


def lag(x: Values, bars: int) -> Values:
    if bars == 0:
        return x
    shifted = np.empty(len(x))
    shifted[:bars] = np.nan
    shifted[bars:] = x[:-bars]
    return shifted


def over_known(compute: Callable[..., Values | tuple[Values, ...]]) -> Callable:
    """Skip bars with an unknown input, since one NaN would spoil a running sum for ever."""

    def skipping(*inputs: Values, **parameters: float) -> Values | tuple[Values, ...]:
        unknown = np.isnan(inputs[0])
        for x in inputs[1:]:
            unknown |= np.isnan(x)
        count = np.count_nonzero(unknown)
        if count == 0:
            return compute(*inputs, **parameters)
        is_warm_up = np.count_nonzero(unknown[:count]) == count
        known, blank = (slice(count, None), slice(count)) if is_warm_up else (~unknown, unknown)
        results = compute(*[x[known] for x in inputs], **parameters)

        def spread(result: Values) -> Values:
            full = np.empty(len(unknown))
            full[blank], full[known] = np.nan, result
            return full

        return tuple(map(spread, results)) if isinstance(results, tuple) else spread(results)

    return skipping


def first_known(x: Values) -> int:
    """The first bar that has a value, or the number of bars if none has."""
    start = 0
    while start < len(x):  # it is seldom far in
        unknown = np.isnan(x[start : 4 * start + 4096])
        if not unknown.all():
            return start + int(unknown.argmin())
        start += len(unknown)
    return len(x)


def _compare(test: Callable, a: Values, b: Values) -> Values:
    return np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))


def _logic(settled_by: bool, a: Values, b: Values) -> Values:
    """One side can settle the answer while the other is unknown."""
    settled = (np.abs(a) > 0) | (np.abs(b) > 0) if settled_by else (a == 0) | (b == 0)
    return np.where(settled, settled_by, np.where(np.isnan(a + b), np.nan, not settled_by))


def _where(condition: Values, a: Values, b: Values) -> Values:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, a, b))


@over_known
def _cross_above(a: Values, b: Values) -> Values:
    gap = a - b
    above = gap > 0
    np.abs(gap, out=gap)
    if len(gap) and gap.min() <= TIE * max(b.max(), -b.min()):
        # A tie keeps the side of the bar before it; a tie from the start counts as below.
        tied = gap <= TIE * np.abs(b)
        above &= ~tied
        above = above[np.maximum.accumulate(np.where(tied, 0, np.arange(len(gap))))]
    crossed = gap
    crossed[:1], crossed[1:] = np.nan, above[1:] > above[:-1]
    return crossed


def _rolling(indicator: Callable) -> Callable:
    return over_known(lambda x, bars: indicator(x, bars) if bars > 1 else x)


@over_known
def _std(x: Values, bars: int) -> Values:
    return talib.STDDEV(x, bars, np.sqrt(bars / (bars - 1)))


def talib_stream(name: str, *inputs: Values, **parameters: float) -> Callable:
    return getattr(talib.stream, name.upper())(*inputs, **parameters).update


def _mean_stream(x: Values, bars: int) -> Callable:
    return talib_stream("sma", x, timeperiod=bars) if bars > 1 else float


def _std_stream(x: Values, bars: int) -> Callable:
    return talib_stream("stddev", x, timeperiod=bars, nbdev=np.sqrt(bars / (bars - 1)))


def _zscore_stream(x: Values, bars: int) -> Callable:
    mean, std = _mean_stream(x, bars), _std_stream(x, bars)
    return lambda value: np.divide(value - mean(value), std(value))


_mean, _total = _rolling(talib.SMA), _rolling(talib.SUM)
_highest, _lowest = _rolling(talib.MAX), _rolling(talib.MIN)


@over_known
def _rank(x: Values, bars: int) -> Values:
    return (pd.Series(x).rolling(bars).rank().to_numpy() - 1) / (bars - 1)


@over_known
def _quantile(x: Values, bars: int, q: float) -> Values:
    return pd.Series(x).rolling(bars).quantile(q).to_numpy()


def _is_flat(x: Values, bars: int) -> Values:
    """Running sums leave a flat window some variance, which must not be divided by."""
    return _highest(x, bars=bars) == _lowest(x, bars=bars)


@over_known
def _corr(a: Values, b: Values, bars: int) -> Values:
    correlation = pd.Series(a).rolling(bars).corr(pd.Series(b)).to_numpy()
    return np.where(_is_flat(a, bars) + _is_flat(b, bars), np.nan, correlation.clip(-1, 1))


@over_known
def _ols(y: Values, x: Values, bars: int) -> tuple[Values, Values, Values]:
    window = pd.Series(x).rolling(bars)
    beta = np.where(_is_flat(x, bars), np.nan, window.cov(pd.Series(y)) / window.var())
    alpha = _mean(y, bars=bars) - beta * _mean(x, bars=bars)
    return beta, alpha, y - alpha - beta * x


@over_known
def _vwap(high: Values, low: Values, close: Values, volume: Values, sessions: Values) -> Values:
    traded = pd.DataFrame({"value": (high + low + close) / 3 * volume, "volume": volume})
    so_far = traded.groupby(sessions).cumsum()
    return (so_far["value"] / so_far["volume"]).to_numpy()


def _count(condition: Values, bars: int) -> Values:
    return _total(np.sign(np.abs(condition)), bars=bars)


def _bars_since(condition: Values) -> Values:
    bar = np.arange(len(condition), dtype=float)
    return bar - np.fmax.accumulate(np.where(np.abs(condition) > 0, bar, np.nan))


def _bars_without(condition: Values) -> Values:
    watched = np.arange(1.0, len(condition) + 1) - first_known(condition)
    return np.fmin(_bars_since(condition), np.where(watched > 0, watched, np.nan))


@over_known
def _filter_rule(x: Values, k: float) -> tuple[Values, Values]:
    buy, sell = np.zeros(len(x)), np.zeros(len(x))
    start, span, holding = 0, 256, False
    while start < len(x):
        ahead = x[start : start + span]
        if holding:
            turned = ahead <= np.maximum.accumulate(ahead) * (1 - k)
        else:
            turned = ahead >= np.minimum.accumulate(ahead) * (1 + k)
        turned[0] = False
        if step := int(turned.argmax()):
            start += step
            (sell if holding else buy)[start] = 1
            span, holding = 256, not holding
        elif start + span >= len(x):
            break
        else:
            span *= 4
    return buy, sell


def slope_across(*columns: Values) -> Values:
    """The slope over the values that are known: far contracts are not always listed."""
    count = places = squares = total = products = np.zeros(())
    for place, column in enumerate(columns):
        known, value = ~np.isnan(column), np.nan_to_num(column)
        count, places, squares = count + known, places + known * place, squares + known * place**2
        total, products = total + value, products + value * place
    return np.asarray((count * products - places * total) / (count * squares - places**2))


def _bars_back(row: int, *inputs: Values, bars: int = 0) -> int:
    return bars


def _known_window(row: int, x: Values, bars: int, **_: float) -> int | None:
    return None if row < bars or np.isnan(x[row - bars : row]).any() else bars


def _last_held(row: int, condition: Values) -> int | None:
    span = 64
    while not len(held := np.flatnonzero(np.abs(condition[max(row - span, 0) : row][::-1]) > 0)):
        if span >= row:
            return None
        span *= 8
    return int(held[0]) + 1


def _session_so_far(row: int, *inputs: Values) -> int:
    sessions = inputs[-1]
    return row - int(sessions.searchsorted(sessions[row]))


def _last_untied(row: int, a: Values, b: Values) -> int | None:
    """A cross needs only the bar before, if that shows a side."""
    one, other = a[row - 1], b[row - 1]
    return 1 if abs(one - other) > TIE * max(abs(one), abs(other)) else None


def _operator(symbol: str, compute: Callable, pointwise: bool = True) -> tuple[str, Function]:
    more: Any = {"pointwise": pointwise, "reach": _bars_back}
    return symbol, Function(symbol, "Operators", "", compute, ("a", "b"), **more)


OPERATORS = dict(
    [
        _operator("+", np.add),
        _operator("-", np.subtract),
        _operator("*", np.multiply),
        _operator("/", np.divide),
        _operator("%", np.mod),
        _operator("**", lambda a, b: np.where(np.isnan(a + b), np.nan, np.power(a, b))),
        _operator("<", partial(_compare, np.less)),
        _operator("<=", partial(_compare, np.less_equal)),
        _operator(">", partial(_compare, np.greater)),
        _operator(">=", partial(_compare, np.greater_equal)),
        _operator("==", partial(_compare, np.equal)),
        _operator("!=", partial(_compare, np.not_equal)),
        _operator("and", partial(_logic, False), pointwise=False),
        _operator("or", partial(_logic, True), pointwise=False),
    ]
)


def _pointwise(name: str, summary: str, compute: Callable, *inputs: str) -> Function:
    return Function(
        name, "Arithmetic", summary, compute, inputs or ("x",), pointwise=True, reach=_bars_back
    )


def _rest_of_window(bars: int = 1, **_: float) -> int:
    return bars - 1


def _window(name: str, summary: str, compute: Callable, least: int = 1, **more: Any) -> Function:
    return Function(
        name,
        "Rolling statistics",
        summary,
        compute,
        accepts=lambda bars, q=0: least <= bars <= MAX_WINDOW and 0 <= q <= 1,
        lookback=_rest_of_window,
        **{"parameters": {"bars": 20}, **more},
    )


def _change(name: str, summary: str, compute: Callable) -> Function:
    group, parameters = "Lags and changes", {"bars": 1}
    return Function(
        name,
        group,
        summary,
        compute,
        parameters=parameters,
        lookback=lambda bars: bars,
        reach=_bars_back,
    )


def _cross(name: str, summary: str, compute: Callable) -> Function:
    return Function(
        name, "Conditions", summary, compute, ("a", "b"), lookback=lambda: 1, reach=_last_untied
    )


def _condition(name: str, summary: str, compute: Callable, **bars: int) -> Function:
    more: Any = {"lookback": _rest_of_window, "reach": _known_window if bars else _last_held}
    return Function(name, "Conditions", summary, compute, ("condition",), bars, **more)


FUNCTIONS = [
    Function(
        "lag",
        "Lags and changes",
        "The value so many bars ago. `x[-1]` is short for `lag(x, 1)`.",
        lag,
        parameters={"bars": 1},
        accepts=lambda bars: bars >= 0,
        lookback=lambda bars: bars,
        reach=_bars_back,
    ),
    _change("diff", "The change over so many bars.", lambda x, bars: x - lag(x, bars)),
    _change("returns", "The change as a fraction.", lambda x, bars: x / lag(x, bars) - 1),
    _change("log_returns", "The change in logarithm.", lambda x, bars: np.log(x / lag(x, bars))),
    _window("mean", "The mean.", _mean, stream=_mean_stream),
    _window("std", "The sample standard deviation.", _std, 2, stream=_std_stream),
    _window(
        "zscore",
        "The distance from the mean, in standard deviations.",
        lambda x, bars: (x - _mean(x, bars=bars)) / _std(x, bars=bars),
        2,
        stream=_zscore_stream,
    ),
    _window("highest", "The highest value, this bar included.", _highest, reach=_known_window),
    _window("lowest", "The lowest value, this bar included.", _lowest, reach=_known_window),
    _window(
        "slope",
        "The least-squares slope, a bar.",
        _rolling(talib.LINEARREG_SLOPE),
        2,
        stream=lambda x, bars: talib_stream("linearreg_slope", x, timeperiod=bars),
    ),
    _window(
        "rank",
        "This bar's place in the window, from 0 for the lowest to 1.",
        _rank,
        2,
        reach=_known_window,
    ),
    _window(
        "quantile",
        "The value that a share `q` of the window lies below, interpolated.",
        _quantile,
        parameters={"bars": 20, "q": 0.5},
        reach=_known_window,
    ),
    _window("corr", "The correlation of `a` and `b`.", _corr, 2, inputs=("a", "b")),
    _window(
        "ols",
        "The regression of `y` on `x`: a market beta from returns, a hedge ratio from prices.",
        _ols,
        2,
        inputs=("y", "x"),
        outputs=("beta", "alpha", "residual"),
    ),
    Function(
        "vwap",
        "Rolling statistics",
        "The volume-weighted average price of the session so far. `vwma` spans a number of bars.",
        _vwap,
        ("high", "low", "close", "volume"),
        reach=_session_so_far,
        by_session=True,
    ),
    _cross("cross_above", "`a` has just passed above `b`.", _cross_above),
    _cross("cross_below", "`a` has just passed below `b`.", lambda a, b: _cross_above(b, a)),
    _condition("count", "On how many of the last bars it held.", _count, bars=20),
    _condition("bars_since", "Bars since it last held: 0 if it holds now.", _bars_since),
    _condition(
        "bars_without", "As `bars_since`, but counted from the start until it holds.", _bars_without
    ),
    Function(
        "filter_rule",
        "Conditions",
        "`buy` when the input is `k` above its low since the last sale; "
        "`sell` when it is `k` below its high since the purchase.",
        _filter_rule,
        parameters={"k": 0.1},
        outputs=("buy", "sell"),
        accepts=lambda k: 0 < k < 1,
    ),
    _pointwise("where", "`a` if the condition holds, else `b`.", _where, "condition", "a", "b"),
    _pointwise("abs", "The size, without the sign.", np.abs),
    _pointwise("sign", "-1, 0 or 1.", np.sign),
    _pointwise("log", "The natural logarithm.", np.log),
    _pointwise("maximum", "The greater of two values.", np.maximum, "a", "b"),
    _pointwise("minimum", "The lesser of two values.", np.minimum, "a", "b"),
    _pointwise("clip", "`x`, kept within two bounds.", np.clip, "x", "least", "most"),
    _pointwise(
        "default",
        "`x`, or `other` where `x` is unknown.",
        lambda x, other: np.where(np.isnan(x), other, x),
        "x",
        "other",
    ),
]
