"""Where each intraday bar stands in its session, from what was known when it closed."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.sessions import is_dated
from foretrade.strategies.errors import StrategyError

OPEN, BEFORE_LAST, LAST, OVERTIME = range(4)
_SESSIONS_CONSULTED = 5


def session_phases(bars: Bars) -> tuple[NDArray[np.uint8], int]:
    """A phase for each bar, and the first bar whose session has a known end.

    That no later bar follows cannot be known in time. So a session ends where the data says it
    does, or else where the last few usually did.
    """
    if is_dated(bars.timeframe):
        raise StrategyError(
            f"`session_close` needs intraday bars, and those of {bars.symbol} are a day or longer.",
            ("exits", "session_close"),
        )
    sessions = bars.sessions
    left = bars.hours.close_of(sessions) - bars.closes_at(bars.stamps)
    is_first, ready = np.diff(sessions, prepend=sessions[:1] - 1) != 0, 0
    if not (bars.hours.ends_bars or bars.from_exchange):
        starts = np.flatnonzero(is_first)[1:]
        recent = pd.Series(left[starts - 1]).rolling(_SESSIONS_CONSULTED, min_periods=1)
        usual = np.append(0, recent.quantile(0.5, "higher").to_numpy(np.int64))
        left, ready = left - usual[np.cumsum(is_first) - 1], int(np.append(starts, len(bars))[0])
    was_open = is_first | (np.roll(left, 1) > 0)
    tests = [left > bars.timeframe.value, left > 0, was_open]
    return np.select(tests, [OPEN, BEFORE_LAST, LAST], OVERTIME).astype(np.uint8), ready
