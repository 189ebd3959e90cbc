"""What vendors call the columns."""

import re
from collections.abc import Sequence
from functools import lru_cache

# In order of preference. Case, spaces, punctuation and a unit in brackets do not count.
_ALIASES = {
    "time": """opentime timeopen opentimestamp starttime unix unixtime unixtimestamp datetime date
        tradedate tradingdate observationdate dtyyyymmdd timestamp time gmttime localtime utctime
        timeutc dateutc epoch snappedat ts t dt day week month period year datum data
        fecha 日期 交易日期 日付 时间 時間 날짜 closetime timeclose""",
    "symbol": """symbol ticker tscode stockcode code pair instrument sym asset
        證券代號 股票代码""",
    "contract": "contract contractmonth expiry expiration expirydate deliverymonth",
    "open": """open openprice priceopen opening openingprice pxopen o eröffnung eröffnungskurs
        erster ouverture ouv apertura abertura otwarcie
        開盤價 開盤指數 開盤 开盘 开盘价 始値 시가""",
    "high": """high highprice pricehigh pxhigh h max hoch höchstkurs haut plushaut máximo máxima
        massimo najwyzszy 最高價 最高指數 最高 最高价 高値 고가""",
    "low": """low lowprice pricelow pxlow l min tief tiefstkurs bas plusbas mínimo mínima minimo
        najnizszy 最低價 最低指數 最低 最低价 安値 저가""",
    "close": """close closeprice priceclose closing closingprice closelast settle settlement
        settleprice last lastprice pxlast c price schluss schlusskurs zuletzt clôture dernier cierre
        último fechamento chiusura ultimo zamkniecie 收盤價 收盤指數 收盤 收盘 收盘价 終値 종가""",
    "volume": """volume vol basevolume volumefrom totalvolume pxvolume v sharestraded
        totaltradedquantity noofshares ttltrdqnty ttltradgvol
        volumen stücke wolumen 成交股數 成交量 出来高 売買高 거래량""",
    "tick_volume": "tickvol tickvolume",
    "adj_close": """adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice
        調整後終値 調整後收盤價 还原收盘价 수정종가""",
    "dividend": "dividend dividends exdividend dividendamount divcash",
    "split": "split splits splitratio splitcoefficient splitfactor",
    # Kept apart from `split`: the name marks yfinance's tables, whose prices hold the splits.
    "stock_splits": "stocksplits",
    "published": "published releasedate publicationdate knownat",
}
_ROLES = {
    alias: (role, rank)
    for role, aliases in _ALIASES.items()
    for rank, alias in enumerate(aliases.split())
}
_PREFIXABLE = ("adj_close", "open", "high", "low", "close", "volume")
ROLES = tuple(_ALIASES)


@lru_cache(maxsize=1024, typed=True)
def key(label: object) -> str:
    """A label without what does not count: `4. Close (USD)` is `close`."""
    text = re.sub(r"^\d\w?\. |(?<=\S)\s*[(\[][^()\[\]]{0,40}[)\]]$", "", str(label).strip()[:200])
    if re.search(r"\(adj", str(label), re.IGNORECASE):
        text = f"adj{text}"
    return re.sub(r"[\W_]", "", text.lower())


@lru_cache(maxsize=1024, typed=True)
def identifier(label: object) -> str:
    """A label as an expression can spell it: `Open Interest` is `open_interest`."""
    return re.sub(r"\W+", "_", str(label).lower()).strip("_")


def role_of(label: object) -> str | None:
    return _ROLES.get(key(label), (None,))[0]


@lru_cache(maxsize=64)
def candidates(labels: Sequence[str]) -> dict[str, list[int]]:
    """For each role, the positions of the labels that can play it, best first."""
    known = [(_ROLES[name], at) for at, name in enumerate(map(key, labels)) if name in _ROLES]
    found: dict[str, list[int]] = {}
    for (role, _), at in sorted(known):
        found.setdefault(role, []).append(at)
    taken = {at for _, at in known}
    for role in (role for role in _PREFIXABLE if role not in found):
        matches = [
            at
            for at, label in enumerate(labels)
            if at not in taken and _is_qualified(identifier(label), role)
        ]
        # `Volume BTC` comes before `Volume USDT`; of two closes, neither can be assumed.
        if len(matches) == 1 or (matches and role == "volume"):
            found[role] = matches[:1]
        taken.update(matches)
    return found


@lru_cache(maxsize=1024)
def _is_qualified(name: str, role: str) -> bool:
    """Whether a name is the role's with a symbol or a unit, as in `AAPL.Open` and `Volume BTC`."""
    if re.search(r"prev|quote|taker|change|interest|time|date|52|avg|adj_(?!close)", name):
        return False
    ending = "(adj_close|adjusted)" if role == "adj_close" else role
    return bool(re.fullmatch(rf"\w+_{ending}|{role}_\w+", name))
