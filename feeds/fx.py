"""Exchange rates from the source that an account's prices come from."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from foretrade.feeds.bars import Bars
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.load import load_bars
from foretrade.feeds.online.retry import UnknownSymbol
from foretrade.feeds.progress import Progress
from foretrade.feeds.table import Floats
from foretrade.feeds.time.timeframe import DAY, parse_timeframe

# Which of two currencies is usually the base: the earlier. That pair is the one most traded, and
# is quoted with the most digits. Others are coins on an exchange, and come last on Yahoo.
_COINS = ("ETH", "BTC")
_MONEY = ("EUR", "GBP", "AUD", "NZD", "USDC", "USDT", "USD", "CAD", "CHF", "JPY", "KRW", "TRY")


class ExchangeRate(NamedTuple):
    """The price of one `base` in `quote`: what a `broker.fx` entry BASE/QUOTE would give.

    To follow it live, open `data` with `LiveFeeds.open`, like any other data block.
    """

    base: str
    quote: str
    data: DataConfig
    bars: Bars

    def worth(self, currency: str, prices: Floats) -> Floats:
        """What one unit of either currency is worth in the other, at these prices of the pair."""
        if currency not in (self.base, self.quote):
            raise ValueError(f"{self.base}/{self.quote} does not price {currency}")
        return prices if currency == self.base else np.reciprocal(prices)


def load_rate(
    currency: str, other: str, data: DataConfig, progress: Progress | None = None
) -> ExchangeRate:
    """The rate between two currencies, whichever way round the source of `data` quotes it.

    Its bars are as long as those of `data`, up to a day, and cover the same dates.
    """
    base, quote = sorted((currency, other), key=lambda code: _rank(code, bool(data.exchange)))
    for pair in ((base, quote), (quote, base)):
        for config in _listings(*pair, data):
            try:
                return ExchangeRate(*pair, config, load_bars(config, Path(), progress)[0])
            except UnknownSymbol:
                continue
    source = data.exchange or ("Yahoo" if data.yahoo else "This data")
    raise DataError(
        f"{source} has no rate between {currency} and {other}. Give one under `broker`, as in "
        f"`fx: {{{base}/{quote}: {{file: rate.csv}}}}`."
    )


def _rank(code: str, on_exchange: bool) -> int:
    order = (*_COINS, *_MONEY)
    return order.index(code) if code in order else -1 if on_exchange else len(order)


def _listings(base: str, quote: str, data: DataConfig) -> list[DataConfig]:
    """The data blocks under which the source may list a pair."""
    timeframe = parse_timeframe(data.timeframe or "1d")
    if data.exchange:
        label = data.timeframe if timeframe < DAY else "1d"
        return [data.model_copy(update={"symbols": [f"{base}/{quote}"], "timeframe": label})]
    if not data.yahoo:
        return []
    # With no start, a rate is known when the first bar opens.
    from foretrade.feeds.online.yahoo import interval_for  # slow to import

    shared = DataConfig(timeframe=interval_for(timeframe), end=data.end)
    symbols = f"{base}{quote}=X", f"{base}-{quote}"
    return [shared.model_copy(update={"yahoo": symbol}) for symbol in symbols]
