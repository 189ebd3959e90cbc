"""The `instruments` block of strategies.yaml."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from foretrade.engine.core.config import Currency
from foretrade.engine.costs.config import CostConfig
from foretrade.engine.costs.fees import Commission
from foretrade.engine.costs.fields import Amount
from foretrade.engine.costs.market import Market
from foretrade.feeds.perpetuals import FundingConfig
from foretrade.feeds.settings import Settings

_COSTS = {"market", "commission", "lot", "tick", "min_value"}
_REFUSED = {
    "inverse": "inverse contracts",
    "option": "options",
    "dated": "dated contracts, which would need rolling,",
}


class InstrumentConfig(Settings):
    """How one symbol trades. What is left out comes from its exchange, Yahoo or `broker`."""

    kind: Literal["spot", "perpetual", "future"] | None = None
    """`perpetual` is linear, and `future` is one price series that never expires."""
    multiplier: float | None = Field(default=None, gt=0, le=1e9)
    """The point value: what one contract gains when its price rises by one."""
    currency: Currency | None = None
    """What its prices are in, such as TWD; GBp is pence. Default: its `market`'s."""
    margin: float | None = Field(default=None, ge=1, le=1e15)
    """A future's initial margin for each contract. Default: its notional over `leverage`."""
    maintenance_margin: float | None = Field(default=None, ge=0, le=1e15)
    """The maintenance margin, as a share of its notional or, beside `margin`, as an amount.
    Default: a perpetual's tiers or 0.005, and half a future's initial margin."""
    funding: FundingConfig | None = None
    """A perpetual's funding rates."""
    market: str | Market | None = None
    """The market whose charges and lots it has, as under `broker`."""
    commission: Commission | None = None
    """Its own commission, as under `broker`. Amounts are in its currency."""
    fee: Amount | None = None
    """The commission for each contract, on each side."""
    lot: Amount | None = None
    """Quantities are multiples of this; 0 allows any. Default: 1 for a future, any for a
    perpetual."""
    tick: Amount | None = None
    """Order prices are multiples of this."""
    min_value: Amount | None = None
    """The smallest notional of an order, in its currency."""

    @field_validator("kind", mode="before")
    @classmethod
    def _is_simulated(cls, value: Any) -> Any:
        for word, name in _REFUSED.items():
            if word in str(value).lower():
                raise ValueError(f"{name} are not simulated; write spot, perpetual or future")
        return value

    @field_validator("market", mode="before")
    @classmethod
    def _known_market(cls, value: Any) -> Any:
        return CostConfig._known_market(value)

    @field_validator("commission", mode="before", json_schema_input_type=float | Commission | None)
    @classmethod
    def _bare_commission(cls, value: Any) -> Any:
        return CostConfig._bare_commission(value)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.fee is not None and self.commission is not None:
            raise ValueError("give either `fee` or `commission`")
        kept = self.maintenance_margin or 0
        if kept >= 1 and not self.margin:
            raise ValueError("`maintenance_margin` is a fraction: 0.005 is 0.5%")
        if self.margin and kept > self.margin:
            raise ValueError(f"`maintenance_margin` ({kept:g}) is above `margin` ({self.margin:g})")
        return self

    def costs(self) -> dict[str, Any]:
        """Its settings that take the place of the `broker` block's."""
        own = {name: value for name, value in self if name in _COSTS and value is not None}
        if self.fee is not None:
            own["commission"] = Commission.model_validate({"per_share": self.fee})
        return own


def _by_name(value: Any) -> Any:
    """YAML reads the symbol 2330 as a number."""
    return {str(key): own or {} for key, own in value.items()} if isinstance(value, dict) else value


Instruments = Annotated[dict[str, InstrumentConfig], BeforeValidator(_by_name)]
