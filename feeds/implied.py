"""The dividends and splits that an adjusted close implies."""

import numpy as np

from foretrade.feeds.table import Floats, Table

# Between these, a step is a split if it is a simple ratio, and a special dividend if not.
_SMALLEST_SPLIT, _LARGEST_DIVIDEND = 0.09, 1.24
_LEAST_NOISE = 5e-5
_LARGEST_DRIFT = 0.02


def adjustment_factor(table: Table, adjusted: Floats) -> Floats | None:
    """The adjusted close over the close, with its holes filled."""
    close = table.columns["close"]
    factor = adjusted / close
    if (factor < 0).any():
        cause = "the adjusted close is negative; ignore it with `columns: {adj_close: null}`"
        raise table.error((factor < 0).argmax(), cause)
    usable = np.isfinite(factor) & (factor > 0)
    if usable.all() or not usable.any():
        return factor if usable.any() else None
    table.count("missing adjusted closes filled", (~usable).sum())
    rows = np.flatnonzero(usable)
    last = rows[np.maximum(np.cumsum(usable) - 1, 0)]
    before, after = factor[last], factor[rows[np.minimum(np.cumsum(usable), len(rows) - 1)]]
    # Where a split falls in the hole, take the side that keeps the adjusted price level.
    level = adjusted[last]
    is_later = np.abs(np.log(close * after / level)) + 0.1 < np.abs(np.log(close * before / level))
    return np.where(is_later & ~usable, after, before)


def steps_of(factor: Floats) -> Floats:
    return np.append(1, factor[1:] / factor[:-1])


def implied_actions(
    close: Floats, factor: Floats, listed_splits: Floats
) -> tuple[Floats, Floats, bool]:
    """The dividends, the splits with those listed, and whether they account for the factor."""
    steps, split = steps_of(factor) / listed_splits, listed_splits.copy()
    noise = _rounding(close) + _rounding(close * factor)
    # Dividends only raise the factor, so its small falls show how much rounding really moves it.
    largest_fall = 1 - steps[steps > 1 - _SMALLEST_SPLIT].min(initial=1)
    noise = np.minimum(noise + np.append(0, noise[:-1]), 3 * largest_fall) + _LEAST_NOISE
    for row in np.flatnonzero(np.abs(np.log(steps)) > _SMALLEST_SPLIT + noise):
        ratio = simple_ratio(steps[row], noise[row])
        split[row] *= ratio or (1 if 1 < steps[row] < _LARGEST_DIVIDEND else steps[row])
    rest = factor / np.cumprod(split) * split[0]
    # Each dividend is measured from the last, so that errors of rounding do not add up.
    growth, level = np.ones(len(close)), rest[0]
    for row in np.flatnonzero(steps_of(rest) > 1 + noise):
        if rest[row] > level * (1 + noise[row]):
            growth[row], level = rest[row] / level, rest[row]
    drift = np.abs(np.log(rest / rest[0] / np.cumprod(growth)))
    fits = bool((drift < _LARGEST_DRIFT + noise + noise[0]).all())
    return _dividends(close, growth, split), split, fits


def simple_ratio(step: float, noise: float) -> float | None:
    """The usual ratio of a split, such as 3 for 2, that a step is, perhaps with a dividend."""
    for parts, dividend in ((1, 0.015), (4, 0.015), (3, 0.015), (20, 0.0)):
        simple = round(max(step, 1 / step) * parts) / parts
        ratio = simple if step > 1 else 1 / simple
        if simple > 1 and -noise <= step / ratio - 1 <= dividend + noise:
            return ratio
    return None


def _rounding(prices: Floats) -> Floats:
    """By what share of itself each price may be off, given the decimals that all are written to."""
    sample = prices[:: len(prices) // 200 + 1]
    for decimals in range(2, 7):
        if np.abs(sample - sample.round(decimals)).max() < 10.0 ** -(decimals + 3):
            return 0.5 * 10.0**-decimals / prices
    return np.zeros(len(prices))


def _dividends(close: Floats, growth: Floats, split: Floats) -> Floats:
    """Vendors relate a dividend to the ex-date's close or, as Yahoo does, to the close before it.

    The right reading gives amounts that are round or that repeat.
    """
    rows = np.flatnonzero(growth > 1)
    on_ex_date = close[rows] * (growth[rows] - 1)
    on_eve = close[rows - 1] / split[rows] * (1 - 1 / growth[rows])

    def regularity(amounts: Floats) -> int:
        repeats = np.abs(amounts[1:] / amounts[:-1] - 1) < 3e-4
        return int(repeats.sum() + (np.abs(amounts - amounts.round(2)) < 1e-4).sum())

    dividend = np.zeros(len(close))
    dividend[rows] = max(on_ex_date, on_eve, key=regularity).round(10)
    return dividend
