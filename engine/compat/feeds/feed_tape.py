"""A tape whose prices are a backtrader feed's own line arrays."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.tape import Cursor, Tape, append
from foretrade.feeds.bars import OHLCV
from foretrade.feeds.time.clock import DAY_NS, EPOCH_ORDINAL, Times


def float_dates(stamps: Times) -> NDArray[np.float64]:
    """backtrader's dates: days since the year 1, as floats."""
    days = stamps // DAY_NS
    return (stamps - days * DAY_NS) / DAY_NS + (days + EPOCH_ORDINAL)


def name_of(data: Any) -> str:
    return data._name or f"data{data._id - 1}"


class FeedTape(Tape):
    def __init__(self, data: Any, arrays: Mapping[str, Any], zone: tzinfo | None = None) -> None:
        super().__init__(name_of(data), [arrays[name] for name in OHLCV], zone)
        self.data, self.dates = data, arrays["datetime"]
        self.forming: tuple[Times, dict[str, NDArray[np.float64]]] | None = None
        """For a replayed feed: which of its bars each of the tape's is part of, and that so far."""
        self.replay_cursor: Cursor | None = None
        self.fault: str | None = None
        """Why its bars can be read but not traded, as a forecast's or a spread's."""

    @property
    def shown(self) -> Cursor:
        """The cursor of the feed's lines."""
        return self.replay_cursor or self.cursor

    def add_times(
        self, stamps: Times, opens_at: Times, known_at: Times, days: Times | None = None
    ) -> None:
        append(self.dates, float_dates(stamps))
        super().add_times(stamps, opens_at, known_at, days)
