"""The tax book of one account: trades and income go in, disposals and yearly bills come out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import cache
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from foretrade.engine.costs.capital_gains import CapitalGains
from foretrade.engine.costs.coins import is_coin_pair
from foretrade.engine.costs.config import CostConfig
from foretrade.engine.costs.money import ZERO, share
from foretrade.engine.tax.lots import Lots, LotsState
from foretrade.engine.tax.pooling import Pool, PoolState
from foretrade.engine.tax.records import INTEREST, Disposal, GainEntry, RealisedGains, Totals
from foretrade.engine.tax.rules import RULES, Kind
from foretrade.feeds.errors import UserError

Trade = tuple[int, int, str, Decimal, Decimal, Decimal]
"""Time, tax day, symbol, signed quantity, notional (positive) and fees."""

_SMALLEST_PAYMENT = Decimal("1e-8")


@dataclass
class _State:
    """Paper accounts store this: a field that is added needs a default."""

    matching: str
    paid: Decimal
    open_year: int | None
    final_tax: Decimal
    carried: dict[str, Decimal]
    years: dict[int, dict[str, Decimal]]
    disposals: list[GainEntry]
    kinds: dict[str, Kind]
    holdings: dict[str, tuple[LotsState | PoolState, LotsState | PoolState]]


@cache
def _state_format() -> TypeAdapter[_State]:
    return TypeAdapter(_State)


_UNTAXED = CapitalGains.model_construct(rate=0.0)


class TaxBook:
    """Days are date ordinals in the taxpayer's calendar, and a symbol's must not go backwards.

    Tell it what happens in order, and `collect` on each day that `next_due` names.
    """

    def __init__(self, config: CapitalGains | None, crypto_market: bool = False) -> None:
        self.taxed = config is not None
        self._settings = config, crypto_market
        config = config or _UNTAXED
        self._rules = RULES[config.rules](config)
        zone = config.timezone or self._rules.timezone
        self.zone: tzinfo | None = ZoneInfo(zone) if zone else None
        """Where the taxpayer lives. With none, a tax day is the market's own."""
        self._crypto = True if crypto_market and config.crypto is None else config.crypto
        self._gains = RealisedGains(self._rules.year_start)
        self._kinds: dict[str, Kind] = {}
        self._holdings: dict[str, tuple[Lots | Pool, Lots | Pool]] = {}
        self._pools: list[Pool] = []
        self._waiting: list[Trade] = []
        self._paid = ZERO
        # The years before `_open_year` are final: their tax, and the losses that they carry on.
        self._open_year: int | None = None
        self._final_tax = ZERO
        self._carried: Totals = defaultdict(Decimal)

    def day_of(self, time: int, trading_day: int) -> int:
        """The tax day of a moment in UTC nanoseconds.

        Not for daily bars or stamps with no zone: their tax day is their trading day.
        """
        if self.zone is None:
            return trading_day
        return datetime.fromtimestamp(time // 1_000_000_000, self.zone).toordinal()

    def set_kind(self, symbol: str, kind: Kind) -> None:
        """Say what a symbol is, before its first trade. Otherwise it is a share or a coin."""
        self._match_waiting()
        if symbol in self._holdings and kind != self._kinds[symbol]:
            raise UserError(f"{symbol} was taxed as a {self._kinds[symbol]}, and is now a {kind}")
        self._kinds[symbol] = kind

    def trade(
        self, time: int, day: int, symbol: str, quantity: Decimal, value: Decimal, fees: Decimal
    ) -> None:
        """Note a fill: `quantity` is signed, `value` positive. Matching waits for a question."""
        self._waiting.append((time, day, symbol, quantity, value, fees))

    def trades(self, fills: Iterable[Trade]) -> None:
        """Note many fills, oldest first, such as a `zip` of columns."""
        self._waiting.extend(fills)

    def split(self, day: int, symbol: str, ratio: Decimal, held_after: Decimal) -> None:
        """`held_after` is the signed position in new shares, before any fraction is sold.

        Tell it even if nothing is held: an earlier sale may yet be matched with new shares.
        """
        self._match_waiting()
        for holding in self._holdings.get(symbol, ()):
            holding.split(day, ratio, abs(held_after) if holding.quantity else ZERO)

    def dividend(self, day: int, symbol: str, amount: Decimal, in_price: bool = False) -> None:
        """Note the position's dividend, before the trades of its ex-date. A short's is negative.

        `in_price` is for adjusted prices, where no cash is paid and the price does not fall.
        The dividend is then taxed all the same, and is not taxed again as a gain.
        """
        if (holding := self._open_holding(symbol)) is None:
            return
        if amount > 0:
            self._rules.dividend(holding, self._open_day(day), amount, self._gains)
        # A short's payment in lieu is a cost of the trade, which an adjusted price holds already.
        if in_price == (amount > 0):
            holding.add_cost(day, abs(amount))

    def interest(self, day: int, amount: Decimal) -> None:
        """Note interest that cash earned."""
        self._match_waiting()
        self._gains.add(self._open_day(day), INTEREST, amount)

    def funding(self, day: int, symbol: str, amount: Decimal) -> None:
        """Note a perpetual's funding: positive if it was received."""
        holding = self._open_holding(symbol)
        self._rules.funding(holding, self._open_day(day), amount, self._gains)

    def mark_to_market(self, time: int, day: int, values: Mapping[str, Decimal]) -> None:
        """Give the open positions' notionals at the last close of a tax year, on that `day`.

        Where the rules say so, futures count as closed there. `collect` needs this first.
        """
        self._match_waiting()
        next_year = self._gains.first_day(self._gains.year_of(day) + 1)
        for symbol, sign, holding in self._marked_holdings():
            quantity, cash = holding.quantity, sign * abs(values[symbol])
            holding.close(time, day, quantity, cash)
            holding.open(next_year, quantity, cash)

    def next_due(self, day: int) -> int:
        """The first day after `day` on which `collect` may have something to pay or refund."""
        year = self._gains.year_of(day)
        true_ups = (self._gains.first_day(year) + days for days in self._rules.provisional_days)
        return next((due for due in true_ups if day < due), self._gains.first_day(year + 1))

    def collect(self, day: int) -> Decimal:
        """Pay what the years that ended before `day` still owe. Negative for a refund."""
        self._match_waiting()
        year = self._gains.year_of(day)
        for symbol, _, holding in self._marked_holdings():
            if holding.opened_before(self._gains.first_day(year)):
                raise RuntimeError(f"{symbol} was not marked to market before {year}")
        for pool in self._pools:
            pool.settle(day)
        provisional = max(self._rules.provisional_days, default=0)
        self._close_years(before=self._gains.year_of(day - provisional))
        due = self._unpaid(year, self._preview())
        self._paid += due
        return due

    def owed(self, day: int) -> Decimal:
        """The unpaid tax on all gains and income so far, were nothing more traded."""
        if not self.taxed:
            return ZERO
        self._match_waiting()
        preview = self._preview()
        last = max([self._gains.year_of(day), *self._gains.years, *preview.years])
        return self._unpaid(last + 1, preview)

    def deferred(self, day: int, values: Mapping[str, Decimal]) -> Decimal:
        """What closing these positions at these notionals would add to `owed`. It changes nothing.

        It is negative where their losses would offset this year's gains.
        """
        if not (self.taxed and values):
            return ZERO
        sold = TaxBook(*self._settings)
        sold.restore(self._state(with_disposals=False))
        for symbol, value in values.items():
            if held := self.held(symbol):
                sold.trade(0, day, symbol, -held, abs(value), ZERO)
        return sold.owed(day) - self.owed(day)

    def disposals(self) -> list[Disposal]:
        """Every disposal, oldest first. Those of the last 30 days may yet change."""
        self._match_waiting()
        disposals = [entry.disposal() for entry in self._gains.entries + self._preview().entries]
        return sorted(disposals, key=attrgetter("time")) if self._pools else disposals

    def forget_disposals(self) -> None:
        """Free the rows of `disposals`. Each year's totals, and so the tax, are unchanged."""
        self._match_waiting()
        self._gains.entries.clear()

    def held(self, symbol: str) -> Decimal:
        """The sum of a symbol's lots: negative for a short position."""
        self._match_waiting()
        if symbol not in self._holdings:
            return ZERO
        long, short = self._holdings[symbol]
        return long.sum_of_lots() - short.sum_of_lots()

    def notes(self, first_day: int) -> list[str]:
        """What the summary should say about the rates that were assumed."""
        return self._rules.notes(first_day)

    def state(self) -> dict[str, Any]:
        """The whole book as data for JSON, with amounts as text.

        After `forget_disposals` it holds only open lots, open years and what can still be matched.
        """
        return self._state(with_disposals=True)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take up from a `state`. Rates may have changed since, but not the way of matching."""
        saved = _state_format().validate_python(state)
        if saved.matching != self._matching:
            raise UserError(
                f"`capital_gains` cannot change from {saved.matching} to {self._matching}: "
                "the account's tax lots were kept under the former"
            )
        self._paid, self._open_year, self._final_tax = saved.paid, saved.open_year, saved.final_tax
        self._carried = defaultdict(Decimal, saved.carried)
        self._gains = RealisedGains(self._rules.year_start, saved.years, saved.disposals)
        self._kinds, self._holdings, self._pools, self._waiting = saved.kinds, {}, [], []
        for symbol, sides in saved.holdings.items():
            for holding, side in zip(self._start(symbol), sides, strict=True):
                holding.restore(side)  # type: ignore[arg-type]

    def _state(self, with_disposals: bool) -> dict[str, Any]:
        self._match_waiting()
        entries = self._gains.entries if with_disposals else []
        places = {id(entry): place for place, entry in enumerate(entries)}
        state = _State(
            self._matching,
            self._paid,
            self._open_year,
            self._final_tax,
            dict(self._carried),
            {year: dict(totals) for year, totals in self._gains.years.items()},
            entries,
            self._kinds,
            {
                symbol: (long.state(places), short.state(places))
                for symbol, (long, short) in self._holdings.items()
            },
        )
        return _state_format().dump_python(state, mode="json")

    @property
    def _matching(self) -> str:
        if not self.taxed:
            return "none"
        config = self._rules.config
        wash_sales = {None: "", True: ", wash sales", False: ", no wash sales"}[config.wash_sales]
        return f"{config.rules} ({self._rules.method}{wash_sales})"

    def _open_day(self, day: int) -> int:
        """The day itself, unless its year is final and so takes no more."""
        return max(day, self._first_open_day(day))

    def _first_open_day(self, today: int) -> int:
        if self._open_year is None:
            self._open_year = self._gains.year_of(today)
        return self._gains.first_day(self._open_year)

    def _open_holding(self, symbol: str) -> Lots | Pool | None:
        self._match_waiting()
        return next((side for side in self._holdings.get(symbol, ()) if side.quantity), None)

    def _marked_holdings(self) -> list[tuple[str, int, Lots]]:
        """The open futures that the rules mark to market, each with its symbol and sign."""
        return [
            (symbol, sign, holding)
            for symbol, sides in self._holdings.items()
            if self._rules.marks_futures and self._kinds[symbol] == "future"
            for sign, holding in zip((1, -1), sides, strict=True)
            if holding.quantity and isinstance(holding, Lots)
        ]

    def _match_waiting(self) -> None:
        if not self._waiting:
            return
        waiting, self._waiting = self._waiting, []
        earliest = self._first_open_day(waiting[0][1])
        waiting.reverse()
        while waiting:  # each fill's memory is then free for the next disposal
            time, dated, symbol, quantity, value, fees = waiting.pop()
            day = max(dated, earliest)
            long, short = self._holdings.get(symbol) or self._start(symbol)
            if quantity > 0:
                closing, opening, cash = short, long, -value - fees
            else:
                closing, opening, cash, quantity = long, short, value - fees, -quantity
            if closing.quantity >= quantity:
                closing.close(time, day, quantity, cash)
                continue
            if closed := closing.quantity:
                part = share(cash, closed, quantity)
                closing.close(time, day, closed, part)
                quantity, cash = quantity - closed, cash - part
            opening.open(day, quantity, -cash)

    def _start(self, symbol: str) -> tuple[Lots | Pool, Lots | Pool]:
        is_coin = is_coin_pair(symbol) if self._crypto is None else self._crypto
        kind = self._kinds.setdefault(symbol, "coin" if is_coin else "share")
        long = self._rules.holding(symbol, True, kind, self._gains)
        self._holdings[symbol] = long, self._rules.holding(symbol, False, kind, self._gains)
        if isinstance(long, Pool):
            self._pools.append(long)
        return self._holdings[symbol]

    def _preview(self) -> RealisedGains:
        gains = RealisedGains(self._rules.year_start)
        for pool in self._pools:
            pool.preview(gains)
        return gains

    def _close_years(self, before: int) -> None:
        if self._open_year is not None and self._open_year < before:
            self._final_tax, self._carried = self._assess(before, [self._gains])
            self._open_year = before
            self._gains.drop_years(before)

    def _unpaid(self, before: int, preview: RealisedGains) -> Decimal:
        tax, _ = self._assess(before, [self._gains, preview])
        return (tax / _SMALLEST_PAYMENT).to_integral_value() * _SMALLEST_PAYMENT - self._paid

    def _assess(self, before: int, records: list[RealisedGains]) -> tuple[Decimal, Totals]:
        """The tax of all the years before one, and the losses carried into it."""
        total, carried = self._final_tax, self._carried.copy()
        for year in range(self._open_year or before, before):
            totals: Totals = defaultdict(Decimal)
            for gains in records:
                for bucket, gain in gains.years.get(year, {}).items():
                    totals[bucket] += gain
            total += self._rules.assess(year, totals, carried)
        return total, carried


def tax_book(config: CostConfig) -> TaxBook:
    """Without `capital_gains`, a book that matches first in, first out and charges nothing."""
    return TaxBook(config.capital_gains, config.is_crypto)
