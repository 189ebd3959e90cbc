"""The data sets of a study, and the spans of time into which a protocol cuts them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretrade.engine.config.nodes import Node
from foretrade.engine.metrics import periods_per_year, years_between
from foretrade.engine.studies.config import Protocol
from foretrade.feeds.bars import Bars
from foretrade.feeds.errors import DataError
from foretrade.feeds.time.clock import Times, merged

FEWEST_BARS = 10


class Span(NamedTuple):
    """From the close on which the first decision is made to the last close, as `known_at`."""

    start: int
    end: int
    since: int | None = None
    """If set, one model serves the whole span, and learns from the bars from here on."""

    def of(self, clock: Times) -> slice:
        """The bars whose returns fall in the span."""
        return slice(bisect_right(clock.data, self.start), bisect_right(clock.data, self.end))

    def parts(self, clock: Times, count: int) -> list[Span]:
        """Consecutive spans of nearly equal numbers of bars."""
        times = [self.start, *clock[self.of(clock)].tolist()]
        edges = [times[(len(times) - 1) * number // count] for number in range(count + 1)]
        return list(map(Span, edges, edges[1:]))


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    bars: list[Bars]
    layer: Node
    symbol: str | None = None
    """Set if this is one symbol of the layer's data."""

    @cached_property
    def clock(self) -> Times:
        return merged(bars.known_at for bars in self.bars)

    @cached_property
    def clock_stamps(self) -> Times:
        """One for each return, as in a backtest."""
        return self.stamps(self.clock).asi8

    @cached_property
    def periods(self) -> float:
        timeframe = min(bars.timeframe for bars in self.bars)
        stamps = self.clock_stamps
        return periods_per_year(stamps, timeframe, any(bars.from_exchange for bars in self.bars))

    @cached_property
    def _years(self) -> dict[Span, float]:
        return {}

    def years(self, span: Span) -> float:
        if span not in self._years:
            times = np.append(span.start, self.clock[span.of(self.clock)])
            self._years[span] = years_between(times, self.periods)
        return self._years[span]

    @property
    def whole(self) -> Span:
        return Span(int(self.clock[0]), int(self.clock[-1]))

    def stamps(self, times: Times | Sequence[int]) -> pd.DatetimeIndex:
        """The own stamp of the latest bar that had closed by each time."""
        found = np.full(len(times), min(bars.stamps[0] for bars in self.bars))
        for bars in self.bars:
            rows = np.searchsorted(bars.known_at, times, "right") - 1
            found = np.where(rows < 0, found, np.maximum(found, bars.stamps[rows]))
        index, zone = (
            pd.DatetimeIndex(found.view("M8[ns]"), name="time"),
            self.bars[0].index.tz,
        )
        return index.tz_localize("UTC").tz_convert(zone) if zone else index

    def dates(self, span: Span) -> dict[str, str]:
        start, end = self.stamps(span[:2])
        return {"start": start.isoformat(), "end": end.isoformat()}

    def spans(self, protocol: Protocol, seed: int) -> list[Span]:
        """Where the protocol tests. Walk-forward starts as soon as each variant can."""
        if protocol.kind in ("walk_forward", "in_sample"):
            self._require(FEWEST_BARS + 1, "a study")
            return [self.whole]
        times, test = self.clock.tolist(), self._count(protocol.test_size)
        train = FEWEST_BARS if protocol.kind == "holdout" else self._count(protocol.train)
        if test < 2:
            raise DataError(f"{self.name} has {test} bars to test on; change the protocol's `test`")
        if protocol.kind == "holdout":
            self._require(train + test + 1, f"a hold-out of {test:,}")
            return [Span(times[-1 - test], times[-1], times[0])]
        self._require(train + test + protocol.repeats, f"{protocol.repeats} Monte Carlo windows")
        choices = len(times) - train - test
        points = train + np.random.default_rng(seed).choice(choices, protocol.repeats, False)
        return [Span(times[at], times[at + test], times[at - train]) for at in sorted(points)]

    def _count(self, size: float | date) -> int:
        if not isinstance(size, date):
            return int(size if size >= 1 else round(size * len(self.clock), 6))
        stamps, first = self.stamps(self.clock), pd.Timestamp(size)
        first = first.tz_convert(stamps.tz) if first.tz else first.tz_localize(stamps.tz)
        return int((stamps >= first).sum())

    def _require(self, bars: int, purpose: str) -> None:
        if len(self.clock) < bars:
            raise DataError(f"{self.name} has {len(self.clock):,} bars; {purpose} needs {bars:,}")


def combined(datasets: Sequence[Dataset]) -> Dataset:
    """One calendar for all the data sets."""
    bars = [bars for dataset in datasets for bars in dataset.bars]
    return Dataset("The data", bars, Node({})) if datasets[1:] else datasets[0]
