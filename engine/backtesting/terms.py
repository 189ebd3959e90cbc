"""Gives each symbol's bars their terms, from its source and the `instruments` block."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from foretrade.engine.config.instruments import InstrumentConfig
from foretrade.engine.config.project import Plan
from foretrade.engine.costs.market import CURRENCIES
from foretrade.feeds.bars import Bars
from foretrade.feeds.config import DataConfig
from foretrade.feeds.contract import MINOR_UNIT_MARKETS, ContractSpec, major_unit
from foretrade.feeds.errors import DataError
from foretrade.feeds.fx import ExchangeRate, load_rate
from foretrade.feeds.perpetuals import load_funding, load_marks
from foretrade.feeds.progress import Progress
from foretrade.feeds.reading.columns import listed
from foretrade.feeds.terms import ALWAYS, Conversion, Terms
from foretrade.feeds.time.clock import DAY_NS, time_text
from foretrade.strategies.errors import suggestion

_LONGEST_HOLIDAY = 10 * DAY_NS
_MARKETS = {currency: market for market, currency in CURRENCIES.items()}
_UNLISTED = InstrumentConfig.model_construct()
_NEEDS = {
    "funding": ("perpetual",),
    "margin": ("future",),
    "maintenance_margin": ("perpetual", "future"),
    "multiplier": ("perpetual", "future"),
}


def terms_key(plan: Plan) -> str:
    """All that a `TermsLoader` reads of an entry, besides its data."""
    entry, broker = plan.entry, plan.entry.broker
    account = broker.currency, broker.fx, broker.market, broker.margin
    return repr((entry.instruments, *account, isinstance(entry.benchmark, DataConfig)))


class TermsLoader:
    """`load` gives the bars of a data block."""

    def __init__(
        self, plan: Plan, load: Callable[[DataConfig], list[Bars]], progress: Progress | None = None
    ) -> None:
        self._plan, self._load, self._progress = plan, load, progress
        self._instruments, self._broker = plan.entry.instruments, plan.entry.broker

    def settings(self, symbol: str) -> InstrumentConfig:
        return self._instruments.get(symbol, _UNLISTED)

    def check_names(self, bars: list[Bars]) -> None:
        """A misspelt symbol would be traded as shares in the account's currency."""
        unknown = self._instruments.keys() - {one.symbol for one in bars}
        if unknown and isinstance(held := self._plan.entry.benchmark, DataConfig):
            unknown -= {one.symbol for one in self._load(held)}
        others = [one.symbol for one in bars if one.symbol not in self._instruments]
        if unknown and others:
            name = min(unknown)
            hint = suggestion(name, others) or f" It has {listed(others)}."
            raise self._plan.error(f"the data has no symbol `{name}`.{hint}", "instruments")

    def currency(self, bars: list[Bars]) -> str | None:
        """The account's. None if nothing tells."""
        if self._broker.currency:
            return self._broker.currency
        usual = CURRENCIES.get(str(self._broker.market))
        symbols = {self.currency_of(one)[0] or usual: one.symbol for one in bars[::-1]}
        is_stated = any(self._stated(one.symbol) for one in bars)
        if len(symbols.keys() - {None}) > 1 or (is_stated and len(symbols) > 1):
            each = (f"{name} in {code or 'no stated one'}" for code, name in symbols.items())
            raise self._plan.error(
                f"the symbols are in different currencies: {', '.join(sorted(each))}. "
                "Say which the account is in, as in `currency: USD` under `broker`",
                "data",
            )
        return next(filter(None, (self.currency_of(one)[0] for one in bars)), None)

    def stated(
        self, bars: list[Bars], currency: str | None, is_benchmark: bool = False
    ) -> Iterator[tuple[Terms, str | None]]:
        """Each symbol's terms without their series, and its currency if that is a foreign one."""
        is_mixed = len({self.currency_of(one)[0] or currency for one in bars}) > 1
        for one in bars:
            own = self.settings(one.symbol)
            spec, (code, unit) = one.instrument or ContractSpec(), self.currency_of(one)
            kind, costs = own.kind or spec.kind, own.costs()
            for key, kinds in _NEEDS.items():
                if getattr(own, key) is not None and kind not in kinds:
                    message = f"{one.symbol}: `{key}` needs `kind: {'` or `kind: '.join(kinds)}`"
                    raise self._plan.error(message, "instruments")
            if not (code or spec.from_exchange):
                self._check_needs_no_currency(one.symbol, bool(currency or bars[1:]), is_benchmark)
            if is_mixed and code and kind == "spot":
                costs = self._own_market(one.symbol, code, costs)
            multiplier = (own.multiplier or spec.multiplier) * unit
            terms = Terms(kind, multiplier, own.margin, own.maintenance_margin, costs)
            is_unknown = kind == spec.kind == "future" and not (
                own.multiplier or spec.from_exchange
            )
            if is_unknown and (not is_benchmark or self._counts_contracts(terms)):
                message = f"{one.symbol} is a future, and its source gives no `multiplier`"
                raise self._plan.error(f"{message}. Set it under `instruments`", "instruments")
            yield terms, code if currency and code != currency else None

    def _counts_contracts(self, terms: Terms) -> bool:
        """Unless it does, a benchmark, which holds fractions, is the same at any multiplier."""
        charges = self._broker.costs_for(terms).all_charges().values()
        return bool(terms.margin) or any(one.enabled and one.per_share for one in charges)

    def _check_needs_no_currency(self, symbol: str, has_other: bool, is_benchmark: bool) -> None:
        """A symbol by itself gives the account its currency, whichever that is, but for pence."""
        is_compared = isinstance(self._plan.entry.benchmark, DataConfig)
        may_be_minor = symbol.upper().endswith(MINOR_UNIT_MARKETS)
        if has_other or (not is_benchmark and (is_compared or may_be_minor)):
            raise self._plan.error(
                f"{symbol}'s currency is not known: Yahoo gives none, or cannot be reached to "
                "complete its cache. Set its `currency` under `instruments`; pence are GBp",
                "instruments",
            )

    def attach(
        self, bars: list[Bars], data: DataConfig, currency: str | None, is_benchmark: bool = False
    ) -> list[Bars]:
        """The bars of `data` with their terms. Plain shares and coins stay as they are."""
        if not self._instruments and not any(one.instrument for one in bars):
            return bars
        found, conversions = [], {}
        stated = self.stated(bars, currency, is_benchmark)
        for one, (terms, foreign) in zip(bars, stated, strict=True):
            if foreign and currency:
                if foreign not in conversions:
                    conversions[foreign] = conversion(self.rates(foreign, currency, data), foreign)
                terms = replace(terms, conversion=conversions[foreign])
                _check_covers(conversions[foreign], one)
            if terms.kind == "perpetual":
                funding = load_funding(
                    one, data, self.settings(one.symbol).funding, self._plan.folder
                )
                terms = replace(terms, funding=funding, marks=load_marks(one, data, self._progress))
            found.append(one if terms.is_plain else one.with_terms(terms))
        return bars if found == bars else found

    def check_margin(self, bars: list[Bars]) -> None:
        kinds = {one.terms.kind for one in bars if one.terms}
        if self._broker.margin == "isolated" and "perpetual" not in kinds:
            raise self._plan.error(
                "`margin: isolated` is for perpetuals, and the data has none. "
                "For a file of one, set `kind: perpetual` under `instruments`",
                "broker",
            )

    def rates(self, currency: str, account: str, data: DataConfig) -> list[ExchangeRate | Fixed]:
        """The pair that leads from a currency to the account's, or two through a third."""
        given = {frozenset(pair.split("/")): pair for pair in self._broker.fx}
        if pair := given.get(frozenset((currency, account))):
            return [self._given(pair)]
        for third in sorted(set().union(*given) - {currency, account}):
            legs = [given.get(frozenset((third, end))) for end in (currency, account)]
            if legs[0] and legs[1]:
                return [self._given(legs[0]), self._given(legs[1])]
        return [load_rate(currency, account, data, self._progress)]

    def _given(self, pair: str) -> ExchangeRate | Fixed:
        (base, quote), source = pair.split("/"), self._broker.fx[pair]
        if not isinstance(source, DataConfig):
            return base, quote, source
        if len(bars := self._load(source)) != 1:
            raise self._plan.error(f"`fx`: {pair} must be one series, not {len(bars)}", "broker")
        return ExchangeRate(base, quote, source, bars[0])

    def _stated(self, symbol: str) -> str | None:
        own = self.settings(symbol)
        return own.currency or CURRENCIES.get(str(own.market))

    def currency_of(self, bars: Bars) -> tuple[str | None, float]:
        """Its currency, and what a price of 1 is worth in that."""
        if (spec := bars.instrument) and spec.currency and not self.settings(bars.symbol).currency:
            return spec.settlement or spec.currency, spec.price_unit
        stated = self._stated(bars.symbol)
        return major_unit(stated) if stated else (None, 1.0)

    def _own_market(self, symbol: str, currency: str, costs: dict[str, Any]) -> dict[str, Any]:
        """Among several currencies, the broker's market is only that of the symbols in its own."""
        market = str(self._broker.market)
        if CURRENCIES.get(market, currency) == currency or "market" in costs:
            return costs
        if currency not in _MARKETS and "commission" not in costs:
            raise self._plan.error(
                f"{symbol} trades in {currency}, so the charges of `market: {market}` are not its "
                "own. Give it a `commission` or a `market` under `instruments`",
                "broker",
            )
        return costs | {"market": _MARKETS.get(currency)}


Fixed = tuple[str, str, float]
"""A base, a quote and a rate that never changes."""


def conversion(legs: list[ExchangeRate | Fixed], currency: str) -> Conversion:
    """From the closes of the pairs that lead from `currency` to the account's."""
    found = []
    for leg in legs:
        base, quote = leg[0], leg[1]
        if isinstance(leg, ExchangeRate):
            bars = leg.bars
            times, prices = bars.known_at, bars.frame["close"].to_numpy(float)
            if len(bars) and not (bars.close_only or bars.lacks_opens):
                times = np.append(bars.opens_at[0], times)
                prices = np.append(bars.frame["open"].iloc[0], prices)
            if (prices <= 0).any():
                raise DataError(f"{base}/{quote} has a rate that is not above zero")
        else:
            times, prices = ALWAYS, np.array([leg[2]])
        found.append(
            Conversion(f"{base}/{quote}", times, prices ** (1 if base == currency else -1))
        )
        currency = quote if base == currency else base
    if len(found) == 1:
        return found[0]
    return found[0].then(found[1], f"{found[0].pair} and {found[1].pair}")


def _check_covers(rates: Conversion, bars: Bars) -> None:
    """A rate that has gone stale would hide what the currency did."""
    if rates.is_fixed or not len(rates.times):
        return
    usual = int(np.median(np.diff(rates.times))) if len(rates.times) > 2 else 0
    rows = rates.times.searchsorted(bars.known_at, "right") - 1
    ages = (bars.known_at - rates.times[rows]) * (rows >= 0)
    if len(stale := np.flatnonzero(ages > max(_LONGEST_HOLIDAY, 2 * usual))):
        last = time_text(int(rates.times[rows[stale[0]]]) - 1, None)[:10]
        raise DataError(
            f"{rates.pair} has no rate from {last} until after {bars.symbol}'s bar of "
            f"{bars.frame.index[stale[0]]:%Y-%m-%d}. Give `broker.fx` the missing rates, or `data` "
            "other dates."
        )
