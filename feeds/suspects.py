"""Moves that look like a split which the data does not list."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import time_text
from foretrade.feeds.time.timeframe import DAY

_SMALL_RATIOS = (Fraction(5, 4), Fraction(4, 3), Fraction(3, 2), Fraction(5, 2))
_SMALLEST_MOVE = np.log(1.22)
_SESSIONS_COMPARED = 20


class SuspectMove(NamedTuple):
    time: pd.Timestamp
    """The stamp of the first bar at the new level."""
    text: str
    ratio: float
    """New shares for one old, if it is a split."""


_FOUND: WeakKeyDictionary[Bars, tuple[SuspectMove, ...]] = WeakKeyDictionary()


def likely_splits(bars: Bars) -> tuple[SuspectMove, ...]:
    if bars not in _FOUND:
        falls, large = _falls(bars), np.exp(_SMALLEST_MOVE) * 0.999
        rows = np.flatnonzero((falls > large) | (falls < 1 / large)).tolist()
        _FOUND[bars] = tuple(move for row in rows if (move := likely_split(bars, row)))
    return _FOUND[bars]


def likely_split(bars: Bars, row: int = -1) -> SuspectMove | None:
    """Judge one bar, by it and earlier bars alone, so that a new bar gets a backtest's answer.

    A split opens at a simple ratio to the last close, far beyond the usual moves, and stays
    there. A crash may do so too, but on many times the usual turnover.
    """
    row %= len(bars)
    fall = float(_falls(bars[max(row - 1, 0) : row + 1])[-1])
    if not abs(np.log(fall)) > _SMALLEST_MOVE:
        return None
    whole = Fraction(max(round(max(fall, 1 / fall)), 2))
    ratios = (whole, *_SMALL_RATIOS) if fall > 1 else (1 / whole,)
    ratio = min(ratios, key=lambda each: abs(np.log(fall / each)))
    size = abs(np.log(float(ratio)))
    close, volume = (bars.continuous_columns[name] for name in ("close", "volume"))
    stays = abs(np.log(close[row - 1] / close[row] / float(ratio))) < size / 3
    if not stays or abs(np.log(fall / ratio)) > 0.085 * size:
        return None
    opening = np.flatnonzero(np.diff(bars.sessions[:row], prepend=-(10**9)))[-_SESSIONS_COMPARED:]
    moves = np.abs(np.diff(np.log(close[opening])))
    if len(moves) and size < 10 * np.median(moves):
        return None
    turnover = np.median(close[opening] * volume[opening])
    if 1 / 3 < ratio < 3 and close[row] * volume[row] > 3 * turnover > 0:
        return None
    time = bars.index[row]
    text = (
        f"{bars.symbol} moves {1 / fall - 1:+.0%} on {time_text(time)}, like "
        f"a {ratio.numerator}:{ratio.denominator} split that the data does not list. If it is one, "
        "give an adjusted close or `actions`."
    )
    return SuspectMove(time, text, float(ratio))


def _falls(bars: Bars) -> np.ndarray:
    """The last close over each bar's open; over its close, where a split can fall inside it."""
    close = bars.continuous_columns["close"]
    after = close if bars.timeframe > DAY else bars.continuous_columns["open"]
    return np.concatenate(([1.0], close[:-1] / after[1:]))
