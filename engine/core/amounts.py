"""Money, quantities and prices: floats that stand for decimals, and are kept free of float dust.

Cash moves in whole grains and is summed as an integer. A quantity has at most 14 digits, so it
is exact as a float, and `add` keeps it so.
"""

from functools import cache, reduce
from math import ceil, floor, log10

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

GRAINS = 1e8
"""In one unit of the account's currency."""
FINEST_LOT = 1e-8
_FEW_ULPS = 1 + 2**-50


def _steps_in_one(quantity: float) -> float:
    return 1e12 if quantity < 100 else 10.0 ** (13 - int(log10(quantity)))


def snap(quantity: float) -> float:
    """The nearest exact quantity: 0.1 + 0.2 is 0.3."""
    return quantity if quantity.is_integer() else add(quantity, 0.0)


def add(first: float, second: float) -> float:
    """The exact sum of two quantities."""
    total = first + second
    if total.is_integer():
        return total
    steps = _steps_in_one(max(abs(first), abs(second)))
    return round(total * steps) / steps


def round_down(quantity: float, lot: float) -> float:
    """The most whole lots in a quantity that is not negative. A `lot` of 0 is the finest."""
    if lot == 1 or (quantity >= 1e14 and lot < 1):
        return quantity // 1 if quantity >= 1e14 else quantity * _FEW_ULPS // 1
    lot = max(lot or FINEST_LOT, 1 / _steps_in_one(quantity))
    return snap(quantity / lot * _FEW_ULPS // 1 * lot)


def plain(quantity: float) -> float:
    """An int when the quantity is whole, as users write and read it."""
    return int(quantity) if quantity.is_integer() else quantity


def tidy(number: float) -> float:
    """A computed number without its float dust, so that 100 * 0.95 / 3 * 3 still touches 95."""
    return float(f"{number:.13g}")


def to_tick(price: float, tick: float, up: bool) -> float:
    """The nearest price on the grid in one direction. One below a whole tick stays as it is."""
    if not tick or price < tick:
        return price
    ticks = tidy(price / tick)
    return tidy((ceil(ticks) if up else floor(ticks)) * tick)


_SMALLEST, _LARGEST = -9, 308
_MAGNITUDES = np.roll(np.arange(_SMALLEST, _LARGEST + 1), _SMALLEST)
"""Each power of ten at its own index, the negative ones counted from the end."""
_STEPS_IN_ONE = 10.0 ** np.minimum(13 - _MAGNITUDES, 12)


@cache
def _tidy_steps(digits: int) -> Floats:
    return 10.0 ** np.maximum(digits - 1 - _MAGNITUDES, 0)


def tidy_all(numbers: Floats, digits: int = 13) -> Floats:
    """`tidy` for an array."""
    sizes = np.fmin(np.fmax(np.abs(numbers), 10.0**_SMALLEST), 10.0**_LARGEST)
    steps = _tidy_steps(digits)[np.floor(np.log10(sizes)).astype(np.intp)]
    return np.rint(numbers * steps) / steps


def _all_steps_in_one(sizes: Floats) -> Floats:
    return _STEPS_IN_ONE[np.log10(np.fmax(sizes, 1.0)).astype(np.intp)]


def _snap_all(totals: Floats, *terms: Floats) -> Floats:
    """Sums without their dust. The larger term says how many digits are real."""
    is_whole = totals == np.rint(totals)
    if np.count_nonzero(is_whole) == len(totals):
        return totals
    steps = _all_steps_in_one(reduce(np.maximum, map(np.abs, terms)))
    return np.where(is_whole, totals, np.rint(totals * steps) / steps)


def add_all(first: Floats, second: Floats) -> Floats:
    """`add` for arrays."""
    return _snap_all(first + second, first, second)


def round_all_down(quantities: Floats, lots: Floats | float) -> Floats:
    """`round_down` for arrays."""
    if isinstance(lots, float) and lots == 1:
        return np.floor(quantities * _FEW_ULPS)
    if isinstance(lots, float) and not lots and quantities.max(initial=0) < 1e6:
        return np.floor(quantities / FINEST_LOT * _FEW_ULPS) / (1 / FINEST_LOT)
    lots = np.maximum(lots + FINEST_LOT * (lots == 0), 1 / _all_steps_in_one(quantities))
    rounded = np.floor(quantities / lots * _FEW_ULPS) * lots
    return _snap_all(rounded, rounded)


def all_to_tick(prices: Floats, ticks: Floats | float, sides: Floats) -> Floats:
    """`to_tick` for arrays: up where the side is 1, and down where it is -1."""
    if not np.count_nonzero(ticks):
        return prices
    counts = sides * np.ceil(sides * tidy_all(prices / np.where(ticks, ticks, 1)))
    return np.where((prices >= ticks) & (ticks > 0), tidy_all(counts * ticks), prices)
