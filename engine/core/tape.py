"""One feed's bars as plain arrays."""

from __future__ import annotations

from array import array
from datetime import tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.contract import ContractSpec
from foretrade.feeds.terms import Terms
from foretrade.feeds.time.clock import DAY_NS, EPOCH_ORDINAL, Times, wall_clock
from foretrade.feeds.time.timeframe import earliest_ends

_QUIET_BARS = 5
BEFORE_OPEN, INSIDE, AT_CLOSE = range(3)
"""When in a bar a funding payment falls."""


def append(target: array[Any], values: NDArray[Any]) -> None:
    """Add numpy values to one of the standard arrays."""
    target.frombytes(np.ascontiguousarray(values, target.typecode).data.cast("B"))


def view(values: array[Any]) -> NDArray[Any]:
    """The array as numpy sees it. It cannot grow while the view is alive."""
    return np.asarray(values)


def borrowed(values: NDArray[Any], typecode: str) -> Any:
    """The values without a copy, to be read as one of the standard arrays is."""
    return np.ascontiguousarray(values, typecode).data.toreadonly()


class Cursor:
    """The latest visible bar of a feed, and the step of the run on which each bar arrives."""

    __slots__ = ("index", "steps", "ticks")

    def __init__(self, ticks: Cursor | None = None) -> None:
        self.index = -1
        self.steps = array("q")
        self.ticks = ticks
        """For a replayed feed, the cursor of the shorter bars that keep changing its latest."""


class Tape:
    """`prices` are the open, high, low, close and volume. Their owner extends them."""

    __slots__ = (
        *("_first_volume", "_funded_until", "_is_beside_shorter", "actions", "arrives_late"),
        *("close", "cursor", "days", "dividends_in_price", "funding_rates", "funding_slots"),
        *("funding_times", "high", "is_adjusted", "known_at", "lacks_opens", "length", "low"),
        *("mark_close", "mark_high", "mark_low", "mark_open", "open", "opens_at"),
        *("shares_per_unit", "spec", "stamps", "symbol", "terms", "unpriced", "volume", "zone"),
    )

    def __init__(self, symbol: str, prices: list[array[float]], zone: tzinfo | None = None) -> None:
        self.symbol, self.zone = symbol, zone
        self.open, self.high, self.low, self.close, self.volume = prices
        self.cursor = Cursor()
        self.arrives_late = False
        """Whether a bar can show after the next one has opened, as a resampled bar can."""
        self.stamps = array("q")
        self.opens_at = array("q")
        self.known_at = array("q")
        self.days = array("i")
        """Each bar's trading date, as an ordinal."""
        self.length = DAY_NS
        self.actions: dict[int, tuple[float, float]] = {}
        """The split and the dividend that take effect before a bar opens."""
        self.unpriced: frozenset[int] = frozenset()
        """Bars that had no price, and only repeat the last close."""
        self.lacks_opens = False
        """Whether an open that equals its close may only be standing in for a missing one."""
        self.dividends_in_price: dict[int, float] = {}
        """On adjusted prices, the dividend that a bar's close holds. It is taxed, but not paid."""
        self.shares_per_unit = array("d")
        """On adjusted prices, the real shares that one unit is on each bar. Empty if unknown."""
        self.is_adjusted = False
        """Whether later splits and dividends have restated its prices."""
        self.spec: ContractSpec | None = None
        self.terms: Terms | None = None
        self.mark_open, self.mark_high, self.mark_low, self.mark_close = prices[:4]
        """A perpetual's mark prices where it has them, and else the prices that traded."""
        self.funding_times, self.funding_rates = array("q"), array("d")
        self.funding_slots = array("q")
        """For each payment, three times its bar plus when in the bar it falls."""
        self._funded_until = 0
        self._first_volume: int | None = None
        self._is_beside_shorter = False

    def __len__(self) -> int:
        return len(self.stamps)

    def add_times(
        self, stamps: Times, opens_at: Times, known_at: Times, days: Times | None = None
    ) -> None:
        """Record the times of bars whose prices are already there."""
        self._find_volume()
        if days is None:
            days = wall_clock(stamps, self.zone) // DAY_NS
        append(self.days, days + EPOCH_ORDINAL)
        append(self.stamps, stamps)
        append(self.opens_at, opens_at)
        append(self.known_at, known_at)
        if self._is_beside_shorter:
            self._open_by_last_end(max(len(self) - len(stamps) - 1, 0))

    def borrow_times(self, stamps: Times, opens_at: Times, known_at: Times, days: Any) -> None:
        """As `add_times` on a tape that will not grow, with `days` as ordinals."""
        self._find_volume()
        self.stamps, self.opens_at = borrowed(stamps, "q"), borrowed(opens_at, "q")
        self.known_at, self.days = borrowed(known_at, "q"), borrowed(days, "i")

    def _find_volume(self) -> None:
        if self._first_volume is None:
            traded = view(self.volume)[len(self) :] > 0
            self._first_volume = len(self) + int(traded.argmax()) if traded.any() else None

    def take_terms(self, terms: Terms, closes: Times) -> None:
        """Add the mark prices and the funding of the newest bars, which closed at these times."""
        self.terms, first = terms, len(self) - len(closes)
        if terms.kind != "perpetual" or first == len(self):
            return
        if terms.marks is not None and self.mark_open is self.open:
            traded = self.open, self.high, self.low, self.close
            own = (array("d", prices[:first]) for prices in traded)
            self.mark_open, self.mark_high, self.mark_low, self.mark_close = own
        if self.mark_open is not self.open:
            self._add_marks(terms, first)
        if terms.funding:
            opens, since = view(self.opens_at)[first:], self._funded_until or self.opens_at[0]
            self._funded_until = int(closes[-1])
            times, rates = terms.funding.schedule(since, int(closes[-1]))
            bars = closes.searchsorted(times)
            stages = (times > opens[bars]).astype(int) + (times == closes[bars])
            append(self.funding_slots, 3 * (first + bars) + stages)
            append(self.funding_times, times)
            append(self.funding_rates, rates)

    def _add_marks(self, terms: Terms, first: int) -> None:
        traded = self.open, self.high, self.low, self.close
        prices = np.column_stack([view(column)[first:] for column in traded])
        if terms.marks is not None and len(terms.marks):
            known, stamps = terms.marks.index.asi8, view(self.stamps)[first:]
            rows = np.minimum(known.searchsorted(stamps), len(known) - 1)
            marks = terms.marks.to_numpy(float)[rows]
            is_known = (known[rows] == stamps) & (marks > 0).all(axis=1)
            prices[is_known] = marks[is_known]
        targets = self.mark_open, self.mark_high, self.mark_low, self.mark_close
        for target, column in zip(targets, prices.T, strict=True):
            append(target, column)

    def allow_for_end_stamps(self) -> None:
        """Beside shorter bars, a week or month that is stamped at its end must not open that late.

        This holds for the bars that are added later too.
        """
        self._is_beside_shorter = True
        self.opens_at = array("q", bytes(self.opens_at))  # other runs may share the array
        self._open_by_last_end(0)

    def _open_by_last_end(self, first: int) -> None:
        known_at, opens_at = view(self.known_at)[first:], view(self.opens_at)[first:]
        days = view(self.days)[first:].astype(np.int64) - EPOCH_ORDINAL
        ends = earliest_ends(days, known_at, self.length)
        opens_at[1:] = np.minimum(opens_at[1:], ends[:-1])
        self.arrives_late |= bool((ends < known_at).any())

    def halted(self, bar: int) -> bool:
        """Whether nothing traded. Prices that keep moving with no volume only lack the figure."""
        if bar in self.unpriced:
            return True
        if self.volume[bar] != 0 or self._first_volume is None or bar < self._first_volume:
            return False
        recent = self.volume[max(bar - _QUIET_BARS, 0) : bar]
        flat = self.high[bar] == self.low[bar] == self.close[bar - 1]
        return flat or any(volume > 0 for volume in recent)
