"""The only code that touches ccxt. It makes public reads, and checks every reply."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeVar

import ccxt
import pandas as pd

from foretrade.feeds.contract import ContractSpec, MarginTier, spec_of_symbol, unsupported
from foretrade.feeds.errors import DataError
from foretrade.feeds.online.credentials import brief, refuse_credentials
from foretrade.feeds.online.quirks import DAY_MS, SMALLEST_PAGE, quirks_of
from foretrade.feeds.online.retry import (
    Refused,
    Unavailable,
    UnknownSymbol,
    retrying,
    seconds_to_wait,
)

T = TypeVar("T")
Candle = tuple[int, float, float, float, float, float]  # open time in ms, then OHLCV

BOOK_DEPTH = 20  # the depth that most exchanges accept
MOST_LEVELS = 100  # some send the whole book, whatever the depth
FUNDING_PAGE = 100


class OrderBook(NamedTuple):
    """Levels of (price, contracts), best first."""

    bids: list[tuple[float, float]]
    asks: list[tuple[float, float]]


class ExchangeClient:
    """Each call tries once, and raises `Unavailable` if another try may do better."""

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        refuse_credentials(settings)
        if name not in ccxt.exchanges:
            raise DataError(f"ccxt has no exchange {name!r}.{_suggest(name, ccxt.exchanges)}")
        self.name, self.quirks = name, quirks_of(name)
        defaults = {}
        if self.quirks.perpetuals_type:  # other markets take many more requests to load
            defaults["options"] = {"defaultType": "spot", "fetchMarkets": {"types": ["spot"]}}
        checked = {"enableLastHttpResponse": True, "enableLastResponseHeaders": True}
        try:
            self._ccxt = getattr(ccxt, name)(
                ccxt.Exchange.deep_extend(defaults, dict(settings), checked)
            )
        except (ccxt.BaseError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"{name} does not accept these ccxt settings: {brief(error)}") from None
        if not self._ccxt.has.get("fetchOHLCV"):
            raise DataError(f"{name} publishes no candles through ccxt.")
        self.has_clock = bool(self._ccxt.has.get("fetchTime"))
        self.has_marks = bool(self._ccxt.has.get("fetchMarkOHLCV"))
        self.has_funding = self.quirks.lists_funding_payments and bool(
            self._ccxt.has.get("fetchFundingRateHistory")
        )
        self.timeframes: dict[int, str] = {
            self._ccxt.parse_timeframe(label) * 1000: label
            for label in self._ccxt.timeframes or {}
            # Months have no fixed length.
            if label[-1] in "smhdw" and label not in self.quirks.wrong_timeframes
        }
        self._book_depth: int | None = BOOK_DEPTH
        self._loads_perpetuals = not self.quirks.perpetuals_type

    def step(self, timeframe: pd.Timedelta) -> int:
        """The length of a bar in milliseconds, if the exchange has such bars."""
        step = timeframe.value // 10**6
        if step not in self.timeframes:
            offered = ", ".join(self.timeframes[length] for length in sorted(self.timeframes))
            raise DataError(f"{self.name} has no such timeframe. It offers {offered}.")
        return step

    def page_size(self, symbol: str, step: int, mark: bool = False) -> int:
        """How many candles to ask for at a time."""
        kind = "swap" if ":" in symbol else "spot"
        features = (self._ccxt.features or {}).get(kind) or {}
        features = (features.get("linear") or {}) if kind == "swap" else features
        limits = features.get("fetchOHLCV") or {}
        size = (mark and limits.get("mark")) or limits.get("limit") or 100
        if kind == "swap" and (days := self.quirks.perpetual_page_days):
            size = min(size, max(days * DAY_MS // step, SMALLEST_PAGE))
        return min(size, self.quirks.page_sizes.get(kind, 1500))

    def instrument(self, symbol: str) -> ContractSpec:
        """The market's kind, currencies, step sizes, minimums, fees and margin tiers."""
        market = self._market(symbol)
        limits = market.get("limits") or {}
        return replace(
            spec_of_symbol(symbol),
            lot=self._step_size(market["precision"].get("amount")),
            tick=self._step_size(market["precision"].get("price")),
            min_quantity=(limits.get("amount") or {}).get("min"),
            min_value=(limits.get("cost") or {}).get("min"),
            maker=market.get("maker"),
            taker=market.get("taker"),
            multiplier=float((market.get("contract") and market.get("contractSize")) or 1),
            tiers=self._tiers(symbol) if market.get("contract") else (),
            tiers_in_contracts=bool(market.get("contract")) and self.quirks.tiers == "contracts",
        )

    def reload_markets(self) -> None:
        self._ask(self._markets)

    def listing(self, symbol: str) -> Literal["active", "inactive", "absent"]:
        """How the markets that were last loaded list a symbol."""
        if (market := self._ccxt.markets.get(symbol)) is None:
            return "absent"
        return "inactive" if market.get("active") is False else "active"

    def now(self) -> int:
        """The exchange's clock in epoch milliseconds, or ours where it shows none."""
        if not self.has_clock:
            return int(time.time() * 1000)
        return self._ask(lambda: int(self._ccxt.fetch_time()))

    def candles(
        self, symbol: str, step: int, since: int, limit: int | None = None, mark: bool = False
    ) -> list[Candle]:
        """One page from `since` on, in order and once each. The last may still be forming.

        `mark` asks for a perpetual's mark price. Volume is in ccxt's unit for the exchange.
        """
        market, most = self._market(symbol), self.page_size(symbol, step, mark)
        size: int | None = min(limit or most, most)
        if market.get("contract") and self.quirks.perpetual_limit_ignores_since and not mark:
            size = None
        label, params = self.timeframes[step], {"price": "mark"} if mark else {}

        def read() -> list[Candle]:
            rows = self._ccxt.fetch_ohlcv(symbol, label, max(since, 0), size, params)
            return sorted({row[0]: _candle(*row[:6]) for row in rows}.values())

        page = self._ask(read)
        if step > DAY_MS and len(page) > 2 and all((b[0] - a[0]) % step for a, b in pairwise(page)):
            days = (page[-1][0] - page[-2][0]) / DAY_MS
            raise DataError(f"{self.name}'s {label} candles are {days:g} days long. Use 1d.")
        return page

    def funding(self, symbol: str, since: int, until: int, page: int = 1) -> dict[int, float]:
        """Some of the rates that were paid from `since` to `until`, by time.

        An exchange with a `funding_page_key` ignores the times, and gives the `page`.
        """
        self._market(symbol)
        key = self.quirks.funding_page_key
        first, params = (None, {key: page}) if key else (max(since, 0), {"until": until})

        def read() -> dict[int, float]:
            rows = self._ccxt.fetch_funding_rate_history(symbol, first, FUNDING_PAGE, params)
            paid = (row for row in rows if row["fundingRate"] is not None)
            return {int(row["timestamp"]): float(row["fundingRate"]) for row in paid}

        return self._ask(read)

    def book(self, symbol: str) -> OrderBook:
        self._market(symbol)

        def read(depth: int | None) -> OrderBook:
            book = self._ccxt.fetch_order_book(symbol, depth)
            bids, asks = (
                [(float(level[0]), float(level[1])) for level in book[side] if level[1] > 0]
                for side in ("bids", "asks")
            )
            if not (bids or asks):
                raise ValueError("the order book is empty")
            return OrderBook(bids[:MOST_LEVELS], asks[:MOST_LEVELS])

        try:
            return self._ask(lambda: read(self._book_depth))
        except Refused as refusal:
            if self._book_depth is None or isinstance(refusal, UnknownSymbol):
                raise
        book = self._ask(lambda: read(None))  # it may allow only depths of its own
        self._book_depth = None
        return book

    def _tiers(self, symbol: str) -> tuple[MarginTier, ...]:
        if not (self.quirks.tiers and self._ccxt.has.get("fetchMarketLeverageTiers")):
            return ()

        def read() -> tuple[MarginTier, ...]:
            tiers = (
                MarginTier(row["minNotional"] or 0.0, rate, row["maxLeverage"])
                for row in self._ccxt.fetch_market_leverage_tiers(symbol) or ()
                if (rate := row["maintenanceMarginRate"]) and 0 < rate < 1
            )
            return tuple(sorted(tiers, key=lambda tier: tier.floor))

        try:
            return retrying(lambda: self._ask(read), 3)
        except (Refused, Unavailable):
            return ()  # prices do not depend on them, and a run says what it assumes instead

    def _market(self, symbol: str) -> dict[str, Any]:
        is_perpetual = spec_of_symbol(symbol).kind == "perpetual"
        if is_perpetual and not self._loads_perpetuals and symbol not in (self._ccxt.markets or {}):
            self._ccxt.options["fetchMarkets"] = {"types": ["spot", self.quirks.perpetuals_type]}
            self.reload_markets()
            self._loads_perpetuals = True
        markets = self._ccxt.markets or self._ask(self._markets)
        if symbol not in markets:
            raise UnknownSymbol(f"{self.name} has no market {symbol!r}.{_suggest(symbol, markets)}")
        market = markets[symbol]
        if market.get("contract") and (market.get("inverse") or market.get("quanto")):
            raise unsupported(symbol, "an inverse or quanto contract")
        return market

    def _markets(self) -> dict[str, Any]:
        markets = self._ccxt.load_markets(reload=True)
        if not markets:
            raise ValueError("it lists no markets")
        return markets

    def _step_size(self, precision: float | None) -> float | None:
        if precision is None or self._ccxt.precisionMode == ccxt.SIGNIFICANT_DIGITS:
            return None
        if self._ccxt.precisionMode == ccxt.DECIMAL_PLACES:
            return float(f"1e{-int(precision)}")
        return precision or None

    def _ask(self, read: Callable[[], T]) -> T:
        # Both outlive a failed connection, and would be taken for its reply.
        self._ccxt.last_response_headers = self._ccxt.last_http_response = None
        try:
            reply = read()
            # ccxt parses a proxy's page with status 200 as an empty result.
            if not (self._ccxt.last_http_response or "").lstrip().startswith(("[", "{")):
                raise ValueError("the reply is not JSON")
            return reply
        except ccxt.BaseError as error:
            if isinstance(error, ccxt.OperationFailed) or type(error) is ccxt.ExchangeError:
                raise self._unavailable(error) from None
            refusal = UnknownSymbol if isinstance(error, ccxt.BadSymbol) else Refused
            raise refusal(f"{self.name} refused the request ({brief(error)}).") from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"{self.name} sent a reply that is not market data ({brief(error)})."
            raise Unavailable(problem) from None

    def _unavailable(self, error: Exception) -> Unavailable:
        headers = self._ccxt.last_response_headers or {}
        limited = isinstance(error, ccxt.DDoSProtection | ccxt.RateLimitExceeded)
        wait = seconds_to_wait(headers.get("Retry-After"), otherwise=5 if limited else 0)
        advice = f" It asks for a pause of {wait:.0f} s." if wait else ""
        return Unavailable(f"{self.name} is not answering ({brief(error)}).{advice}", wait)


def _candle(opened: int, *values: float | None) -> Candle:
    *prices, volume = values
    open_, high, low, close = (float(price) for price in prices)  # type: ignore[arg-type]
    if not math.isfinite(open_ + high + low + close):
        raise ValueError("a price is not a number")
    return int(opened), open_, high, low, close, math.nan if volume is None else float(volume)


def _suggest(name: str, known: Iterable[str]) -> str:
    by_lower = {other.lower(): other for other in known}
    close = [by_lower[match] for match in get_close_matches(name.lower(), by_lower)]
    return f" Did you mean {' or '.join(close)}?" if close else ""
