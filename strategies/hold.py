"""The passive accounts that a result stands beside."""

from __future__ import annotations

from collections.abc import Mapping
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import DAY_NS, Times
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.history import history_of
from foretrade.strategies.planned import Asset
from foretrade.strategies.routing import Order
from foretrade.strategies.signal import Flags, Signals, SignalStrategy

# Less than this share of equity, or of a position, is not worth an order.
_DUST = 2e-4
_LONGEST_HOLIDAY = 10 * DAY_NS
# A perpetual is brought back to its weight whenever funding has added up to this much more.
_FUNDING_STEP = 0.02
_LABEL = "rebalance"
_NEVER = np.iinfo(np.int64).max
_INDEX = " index"  # among the symbols of a state, none of which begins with a space


class AlwaysLong(SignalStrategy):
    """Enters each symbol whenever it is out of it, as `size` and `exits` allow."""

    def compute(self, bars: list[Bars]) -> list[Signals]:
        return [Signals(np.ones(len(one), bool), np.zeros(len(one), bool)) for one in bars]


class Cash(SignalStrategy):
    """Holds nothing."""

    def compute(self, bars: list[Bars]) -> list[Signals]:
        return [Signals(*np.zeros((2, len(one)), bool)) for one in bars]


class BuyAndHold(AlwaysLong):
    """Tracks a total-return index of the symbols, and leaves no cash idle.

    The index starts with equal shares of the symbols then listed. One that lists later gets 1/n
    from the others, and one that ends is shared out. With `monthly`, each month starts equal again.
    No order is worth less than `min_order`, so that a minimum fee does not eat a small dividend.
    """

    params: Any = (("monthly", False), ("min_order", 0.0), ("reinvest_dividends", False))
    follows_deposits = False

    def __init__(self) -> None:
        super().__init__()
        self._step = -1
        self._index = np.full(len(self.assets), np.nan)
        """The index's holdings, in units of each symbol's price with dividends carried forward."""
        self._left_after = np.zeros(len(self.assets), np.intp)
        """For a symbol outside the index, whose units are NaN, its bars when it left."""
        self._cash_seen = self._equity = 0.0
        self._months_seen = self._fundings_seen = 0
        self._taken_over: dict[int, Order] = {}

    def state(self) -> dict[str, Any]:
        names = [asset.symbol for asset in self.assets]
        rows = list(zip(names, self._index.tolist(), self._left_after.tolist(), strict=True))
        index = {
            "units": {name: units for name, units, _ in rows if not isnan(units)},
            "unlisted": {name: bars for name, units, bars in rows if isnan(units)},
            "seen": [self._cash_seen, self._equity, self._months_seen],
        }
        return super().state() | {_INDEX: index}

    def restore(self, state: Mapping[str, Any], orders: Mapping[int, Order]) -> None:
        """Positions that it takes over from another strategy are the index as they stand."""
        super().restore(state, orders)
        self._taken_over = {one.number: one.order for one in self.assets if one.order is not None}
        index = state.get(_INDEX, {})
        self._cash_seen, self._equity, self._months_seen = index.get("seen", (0.0, 0.0, 0))
        for asset in self.assets:
            units = index.get("units", {}).get(asset.symbol)
            if not index and asset.position.size > 0:
                closes = history_of(asset.data).continuous["close"]
                value = asset.position.size * self.router.last_close(asset.number)
                units = value / closes.iloc[len(asset.data) - 1]
            self._index[asset.number] = np.nan if units is None else units
            self._left_after[asset.number] = index.get("unlisted", {}).get(asset.symbol, 0)

    def note_resume(self) -> None:
        self._cash_seen = 0.0  # so that the cash of refused orders is invested

    def compute(self, bars: list[Bars]) -> list[Signals]:
        self._bars = bars
        self._closes = [one.continuous_columns["close"].data for one in bars]
        ends = np.array([one.known_at[-1] if len(one) else _NEVER for one in bars], np.int64)
        self._ends = np.where(ends < ends.max(initial=0, where=ends != _NEVER), ends, _NEVER)
        self._months = _month_starts(bars) if self.p.monthly else np.empty(0, int)
        self._fundings = np.sort(np.concatenate([np.empty(0, int), *map(_funding_steps, bars)]))
        return super().compute(bars)

    def _events(self) -> Times:
        ends = self._ends[self._ends != _NEVER] + 1
        return np.concatenate((ends, self._months, self._fundings))

    def plan(self) -> list[NDArray[np.intp]]:
        """Each symbol's first bar and dividends, and the first bar at or after each event."""
        wakes, times = super().plan(), self._events()
        due = np.full(len(times), _NEVER)
        owners, rows = np.full((2, len(times)), -1)
        for number, one in enumerate(self._bars if len(times) else ()):
            at = one.known_at.searchsorted(times)
            known = np.append(one.known_at, _NEVER)[at]
            sooner = known < due
            due[sooner], owners[sooner], rows[sooner] = known[sooner], number, at[sooner]
        for number in set(owners.tolist()) - {-1}:
            wakes[number] = np.union1d(wakes[number], rows[owners == number])
        for number, one in enumerate(self._bars):
            if "dividend" in one.columns:
                paid = np.flatnonzero(one.columns["dividend"])
                wakes[number] = np.union1d(wakes[number], paid)
        return wakes

    def act(self, asset: Asset, bar: int) -> bool:
        if self._step == len(self):
            return False
        self._step = len(self)
        return self._invest(int(self._bars[asset.number].known_at[bar]))

    def _invest(self, now: int) -> bool:
        """True asks to see the next bar too."""
        listed = self._newly_listed(now)
        months = int(self._months.searchsorted(now, "right")) if self.p.monthly else 0
        evens = months > self._months_seen
        fundings = int(self._fundings.searchsorted(now, "right")) if len(self._fundings) else 0
        trims, self._fundings_seen = fundings > self._fundings_seen, fundings
        cash, dust = self.router.uninvested(), _DUST * self._equity
        is_news = abs(cash - self._cash_seen) > dust
        if is_news:
            self._cash_seen = cash
        ordered = False
        if listed or evens or trims or (is_news and cash > max(dust, self.p.min_order)):
            self._months_seen, self._equity = months, self.broker.getvalue()
            weights = self._weights(listed, evens, now)
            ordered = self._equity > 0 and self._order(
                weights, cash, bool(listed or evens or trims)
            )
        # The broker settles a symbol only once it is sure that its bars have ended.
        return ordered or bool(
            (has_ended := self._ends < now).any() and self._open()[has_ended].any()
        )

    def _newly_listed(self, now: int) -> list[int]:
        if not (is_outside := np.isnan(self._index)).any():
            return []
        listed, counts = [], self.router.bar_counts()
        for number in np.flatnonzero(is_outside & (counts > self._left_after)).tolist():
            one = self._bars[number]
            pause = max(_LONGEST_HOLIDAY, 2 * one.timeframe.value)
            if now - one.known_at[counts[number] - 1] <= pause:
                listed.append(number)
        return listed

    def _waiting(self) -> list[int]:
        """The symbols on order, whatever a subclass may have ordered besides."""
        earlier = [number for number, order in self._taken_over.items() if order.alive()]
        return list({*earlier, *self.router.waiting(_LABEL)})

    def _open(self) -> Flags:
        """The symbols that are held or on order."""
        is_open = self.router.notionals() != 0
        is_open[self._waiting()] = True
        return is_open

    def _weights(self, listed: list[int], evens: bool, now: int) -> Values:
        """Bring the index up to date, and return its weights: NaN for a symbol outside it."""
        units, counts, multiplier = self._index, self.router.bar_counts(), self.router.multiplier
        if (leaving := (self._ends < now) & ~np.isnan(units)).any():
            leaving &= ~self._open()
            units[leaving], self._left_after[leaving] = np.nan, counts[leaving]
        stays = ~np.isnan(units)
        units[listed] = 0
        inside, closes = np.flatnonzero(~np.isnan(units)), self._closes
        latest = zip(inside.tolist(), (counts[inside] - 1).tolist(), strict=True)
        prices = np.full(len(units), np.nan)
        prices[inside] = [closes[number][bar] * multiplier(number) for number, bar in latest]
        values = np.where(stays, 1.0, np.nan) if evens else units * prices
        values[listed] = values[stays].mean() if stays.any() else 1.0
        self._index = values / prices
        return values / (values[inside].sum() or 1)

    def _order(self, weights: Values, cash: float, sells: bool) -> bool:
        """Sell what is above the index, then spend all the cash. False if that takes no order."""
        equity, held, waiting = self._equity, self.router.notionals(), self._waiting()
        gaps = np.nan_to_num(weights * equity - held)
        cash -= gaps[waiting].clip(0).sum()
        gaps[np.abs(gaps) <= held * _DUST / 2] = gaps[waiting] = 0
        least = self.p.min_order if held.any() else 0.0
        excess = -gaps.clip(max=0) * sells
        sold, sales = self._shared(excess.sum(), excess, least)
        sales = np.minimum(sales, held[sold])
        bought, purchases = self._shared(cash + sales.sum(), gaps, least)
        # The largest purchase comes last, so that a gap up cuts it and refuses no small one.
        turns = (purchases / equity).round(9).argsort(kind="stable")
        numbers, changes = np.append(sold, bought[turns]), np.append(-sales, purchases[turns])
        shares = ((held[numbers] + changes) / equity).round(12)
        self.router.to_percents(numbers, shares, _LABEL)
        return len(numbers) > 0

    def _shared(self, money: float, gaps: Values, least: float) -> tuple[NDArray[np.intp], Values]:
        """The money among the widest gaps: their symbols, and what each gets."""
        numbers = np.flatnonzero(gaps > 0)
        numbers = numbers[(-gaps[numbers]).argsort(kind="stable")]
        amounts = np.maximum(gaps[numbers], least)
        left = np.subtract.accumulate(np.append(money, amounts))[:-1]
        is_paid = left > max(least, self._equity * 1e-9)
        return numbers[is_paid], np.minimum(amounts, left)[is_paid]


def _funding_steps(bars: Bars) -> Times:
    if not (bars.terms and bars.terms.funding and len(bars)):
        return np.empty(0, np.int64)
    times, rates = bars.terms.funding.schedule(int(bars.known_at[0]), int(bars.known_at[-1]))
    steps = np.trunc(np.nancumsum(rates) / _FUNDING_STEP)
    return times[np.diff(steps, prepend=0) != 0]


def _month_starts(bars: list[Bars]) -> Times:
    """When the first bar of each month closes."""
    starts: dict[int, int] = {}
    for one in bars:
        months = one.index.tz_localize(None).to_numpy().astype("M8[M]").view(np.int64)
        for row in np.flatnonzero(np.diff(months, prepend=-(2**40))).tolist():
            time = int(one.known_at[row])
            starts[months[row]] = min(starts.get(months[row], time), time)
    return np.array(sorted(starts.values()), np.int64)
