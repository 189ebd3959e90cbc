"""What an exchange or a vendor publishes about a symbol."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from foretrade.feeds.errors import DataError

# The minor units in which Yahoo quotes some markets: each one's currency, and its worth in that.
MINOR_UNITS = {
    "GBp": ("GBP", 0.01),
    "GBX": ("GBP", 0.01),
    "ZAc": ("ZAR", 0.01),
    "ZAC": ("ZAR", 0.01),
    "ILA": ("ILS", 0.01),
    "USX": ("USD", 0.01),
    "KWF": ("KWD", 0.001),
}
# The endings of Yahoo's symbols that may be quoted in those.
MINOR_UNIT_MARKETS = (".L", ".IL", ".JO", ".TA", ".KW", "=F")


class MarginTier(NamedTuple):
    """The maintenance margin, as a fraction of notional, of positions larger than `floor`."""

    floor: float
    maintenance_margin: float
    max_leverage: float | None = None


@dataclass(frozen=True)
class ContractSpec:
    """The trading terms that a source publishes for a symbol. Fees are fractions.

    Every quantity is in contracts: `lot`, `min_quantity`, a bar's volume and a book's depth. For
    spot, a contract is one coin or share. The notional of a quantity, in `currency`, is
    `quantity * multiplier * price * price_unit`.
    """

    lot: float | None = None
    tick: float | None = None
    min_quantity: float | None = None
    min_value: float | None = None
    """The smallest notional of an order."""
    maker: float | None = None
    taker: float | None = None
    kind: Literal["spot", "perpetual", "future"] = "spot"
    multiplier: float = 1.0
    """Units of the underlying in one contract. Yahoo publishes none, so its futures have 1."""
    currency: str | None = None
    """What prices are quoted in, always as the major unit (GBP, not pence). None is unknown."""
    price_unit: float = 1.0
    """What a price, tick or dividend of 1 is worth in `currency`: 0.01 for pence."""
    settlement: str | None = None
    """The currency of a contract's margin, P&L and funding."""
    tiers: tuple[MarginTier, ...] = ()
    """Smallest positions first. Empty where the exchange does not make them public."""
    tiers_in_contracts: bool = False
    """Whether the tiers' floors are numbers of contracts, not notional."""
    from_exchange: bool = True
    """False for a vendor such as Yahoo, which tells nothing of lots, fees or trading hours."""

    def __post_init__(self) -> None:
        # JSON brings the tiers back as lists.
        object.__setattr__(self, "tiers", tuple(MarginTier(*tier) for tier in self.tiers))

    @property
    def quoting_unit(self) -> str | None:
        """What a price of 1 is: GBp for pence."""
        own = self.currency, self.price_unit
        return next((code for code, unit in MINOR_UNITS.items() if unit == own), self.currency)

    def tier(self, quantity: float, price: float) -> MarginTier | None:
        """The tier of a position of so many contracts, long or short."""
        size = abs(quantity) * (1 if self.tiers_in_contracts else self.multiplier * price)
        below = [tier for tier in self.tiers if tier.floor < size] or self.tiers[:1]
        return below[-1] if below else None


def major_unit(code: str) -> tuple[str, float]:
    """The currency of a quoting unit, and the unit's worth in it: `GBp` is 0.01 GBP."""
    return MINOR_UNITS.get(code, (code.upper(), 1.0))


def spec_of_symbol(symbol: str) -> ContractSpec:
    """What a ccxt symbol, BASE/QUOTE:SETTLEMENT-EXPIRY-STRIKE-SIDE, tells by itself.

    Raises for the kinds of contract that cannot be simulated.
    """
    pair, _, contract = symbol.rpartition(":") if ":" in symbol else (symbol, "", "")
    base, _, quote = pair.partition("/")
    settlement, *terms = contract.split("-")
    if len(terms) > 1:
        raise unsupported(symbol, "an option")
    if terms:
        raise unsupported(symbol, "a dated contract, which would need rolling")
    if settlement and settlement == base:
        raise unsupported(symbol, "an inverse contract")
    kind: Literal["spot", "perpetual"] = "perpetual" if settlement else "spot"
    return ContractSpec(kind=kind, currency=quote or None, settlement=settlement or None)


def unsupported(symbol: str, what: str) -> DataError:
    base = symbol.partition("/")[0]
    return DataError(
        f"{symbol} is {what}. foretrade trades an exchange's spot markets and linear perpetuals, "
        f"such as {base}/USDT and {base}/USDT:USDT."
    )
