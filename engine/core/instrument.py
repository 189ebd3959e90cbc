"""What is traded, and on what terms."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

from foretrade.engine.core.amounts import Floats
from foretrade.engine.core.tape import Tape
from foretrade.feeds.errors import DataError, UserError
from foretrade.feeds.terms import Terms
from foretrade.feeds.time.clock import DAY_NS, time_text

if TYPE_CHECKING:
    from foretrade.engine.core.config import BrokerConfig
    from foretrade.engine.costs.trading_rules import Charge, TradingRules

SPOT, FUTURE, PERPETUAL = "spot", "future", "perpetual"
DEFAULT_MAINTENANCE = 0.005
Number = TypeVar("Number", float, Floats)


class Instrument:
    """A symbol's bars and terms. It holds nothing that trading changes.

    A spot instrument is paid for in full. A contract moves cash only by its profit or loss.
    Prices are as quoted, and every amount of money is in the account's currency.
    """

    # Without slots, an object with this many attributes is slow to read.
    __slots__ = (
        *("borrow_rate", "charges_are_foreign", "closing_lot", "confirm_charges"),
        *("contract_margin", "contract_size", "counts_at_margin", "counts_day_trades"),
        *("fee_in_asset", "flat_rates", "is_contract", "is_foreign", "is_isolated", "kind"),
        *("leverage", "loan_rate", "lot", "maintenance", "min_notional"),
        *("min_quantity", "multiplier", "notes", "number", "rate", "rules", "short_maintenance"),
        *("short_margin", "size_limit", "symbol", "tape", "tick"),
    )

    multiplier: float
    """What one unit gains when the price rises by one."""
    rate: float
    """What one unit of its currency is worth."""

    def __init__(self, number: int, tape: Tape, rules: TradingRules, config: BrokerConfig) -> None:
        self.number, self.tape, self.symbol = number, tape, tape.symbol
        self.kind, self.is_contract, self.is_isolated = SPOT, False, False
        self.contract_size = 1.0
        """The multiplier in its own currency."""
        self.is_foreign = self.charges_are_foreign = False
        self.leverage = config.leverage
        self.short_margin, self.short_maintenance = config.short_margins
        self.contract_margin: Callable[[float], float] | None = None
        """The initial margin of one contract at a price, where that is not set by `leverage`."""
        self.counts_at_margin = False
        """Whether a target's value is the margin, as in backtrader, and not the notional."""
        self.maintenance: float | None = None
        """A contract's: a share of the notional or, from 1 up, an amount for each."""
        self.size_limit = 0.0
        """The largest position that its exchange allows at this leverage, in its tiers' unit."""
        self.notes: list[str] = []
        self.confirm_charges: Callable[..., list[Charge]] | None = None
        """Asked once for each fill, where the rules' `charges` only estimate."""
        self.borrow_rate, self.loan_rate = config.yearly_borrow_rate, config.loan_rate
        if tape.terms:
            self._take_terms(tape.terms, config)
        if not self.is_foreign:
            self.multiplier, self.rate = self.contract_size, 1.0
        self.set_rules(rules)

    def _take_terms(self, terms: Terms, config: BrokerConfig) -> None:
        self.kind, self.is_contract = terms.kind, terms.kind != SPOT
        self.contract_size, self.is_foreign = terms.multiplier, terms.conversion is not None
        has_own_charges = config.market or terms.costs.keys() & {"market", "commission"}
        self.charges_are_foreign = self.is_foreign and bool(has_own_charges)
        if not self.is_contract:
            return
        self.borrow_rate = self.loan_rate = 0.0
        self.short_margin, self.maintenance = 1 / self.leverage, terms.maintenance_margin
        if margin := terms.margin:
            self.contract_margin = lambda price: margin * self.rate
        if self.kind == PERPETUAL:
            self.notes += terms.funding.notes if terms.funding else ()
            self.is_isolated = config.margin != "cross"
            self._take_tiers()

    def _take_tiers(self) -> None:
        tiers = self.tape.spec.tiers if self.tape.spec and self.maintenance is None else ()
        if not tiers and self.maintenance is None:
            self.maintenance = DEFAULT_MAINTENANCE
            self.notes.append(
                f"{self.symbol} has no public margin tiers, so its maintenance margin is taken to "
                f"be {DEFAULT_MAINTENANCE:.1%}. Set `maintenance_margin` under `instruments`."
            )
        barred = [tier for tier in tiers if (tier.max_leverage or inf) < self.leverage]
        most = tiers[0].max_leverage if tiers else None
        if self.leverage > (most or inf) or self.leverage * self.maintenance_rate(0, 0) >= 1:
            limit = (
                f"at most {most:g}" if most else f"less than {1 / self.maintenance_rate(0, 0):g}"
            )
            raise UserError(f"`leverage` is {self.leverage:g}, but {self.symbol} allows {limit}")
        self.size_limit = barred[0].floor if barred else 0.0

    def set_rules(self, rules: TradingRules) -> None:
        self.rules = rules
        self.lot, self.tick = float(rules.lot or 0), float(rules.tick or 0)
        self.closing_lot = min(self.lot, 1.0)
        """Odd lots of whole shares can be sold, though not bought."""
        self.min_quantity = float(rules.min_quantity or 0)
        self.min_notional = float(rules.min_value or 0)
        """In its own currency."""
        self.fee_in_asset = rules.fee_in_asset
        has_day_rules = rules.has_day_trade_rates or not rules.same_day_sale
        self.counts_day_trades = has_day_rules and self.tape.length <= DAY_NS
        self.flat_rates = None if self.counts_day_trades else rules.flat_rates
        """The taker's and the maker's commission rate, if that is all that a trade pays."""

    def make_future(self, multiplier: float, margin: Callable[[float], float]) -> None:
        """As one of backtrader's commission schemes describes it."""
        if self.is_foreign or self.kind == PERPETUAL:
            what = "in another currency" if self.is_foreign else "a perpetual"
            raise UserError(
                f"{self.symbol} is {what}, so a commission scheme cannot give it a margin or a "
                "multiplier: set those under `instruments`"
            )
        self.kind, self.is_contract, self.counts_at_margin = FUTURE, True, True
        self.multiplier = self.contract_size = multiplier
        self.contract_margin = margin

    @property
    def borrows_cash(self) -> bool:
        """Whether a position in it may leave the cash negative."""
        return self.is_contract or self.leverage > 1

    def multipliers(self, times: Any) -> Any:
        """The multiplier as it was at these times."""
        return self.multiplier

    def value(
        self, quantity: Number, entry_price: Number, price: Number, multiplier: Any = None
    ) -> Number:
        """What a position adds to equity: a contract's open P&L."""
        if multiplier is None:
            multiplier = self.multiplier
        if self.is_contract:
            return quantity * (price - entry_price) * multiplier
        return quantity * price * multiplier

    def initial_margin(self, quantity: float, price: float) -> float:
        """The buying power that a position uses."""
        if self.contract_margin:
            return abs(quantity) * self.contract_margin(price)
        share = 1 / self.leverage if quantity > 0 else -self.short_margin
        return quantity * price * self.multiplier * share

    def margins(self, quantity: float, price: float) -> tuple[float, float]:
        """What a position counts towards the account's net limit, and towards its gross limit.

        A short's proceeds ease the net limit. Under the gross limit, a long needs no more than one.
        """
        margin = self.initial_margin(quantity, price)
        if self.is_contract:
            return margin, margin
        notional = quantity * price * self.multiplier
        if quantity < 0:
            return notional, margin
        return margin, min(margin, notional * self.short_margin)

    def maintenance_rate(self, quantity: float, price: float) -> float:
        """A perpetual's maintenance margin as a share of its notional: its own, or its tier's."""
        if self.maintenance is not None:
            return self.maintenance
        tier = self.tape.spec and self.tape.spec.tier(quantity, price)
        return tier.maintenance_margin if tier else DEFAULT_MAINTENANCE

    def maintenance_margin(self, quantity: float, price: float) -> float:
        """The equity that keeps it open: by default half the initial margin, but for a short."""
        if not self.is_contract:
            if quantity < 0:
                return -quantity * price * self.multiplier * self.short_maintenance
        elif self.maintenance and self.maintenance >= 1:
            return abs(quantity) * self.maintenance * self.rate
        elif self.maintenance is not None or self.kind == PERPETUAL:
            return abs(quantity * price) * self.multiplier * self.maintenance_rate(quantity, price)
        return self.initial_margin(quantity, price) / 2

    def largest_position(self, price: float) -> float:
        """`size_limit` as a quantity."""
        in_contracts = self.tape.spec and self.tape.spec.tiers_in_contracts
        return self.size_limit / (1 if in_contracts else price * self.contract_size)


class ForeignInstrument(Instrument):
    """One in another currency than the account's: its multiplier follows the exchange rate."""

    known_until: Callable[[Tape], int]
    """The time up to which rates are known, which the broker keeps."""
    _latest: tuple[Any, int, float] = (None, 0, 0.0)

    @property
    def rate(self) -> float:  # type: ignore[override]
        terms, time = self.tape.terms, self.known_until(self.tape)
        if self._latest[:2] != (terms, time):
            assert terms and terms.conversion
            if not (row := int(terms.conversion.times.searchsorted(time, "right"))):
                raise DataError(
                    f"{self.symbol} is traded at {time_text(time, self.tape.zone)}, before the "
                    f"first rate of {terms.conversion.pair}. Give `broker.fx` earlier rates, or "
                    "`data` a later `start`."
                )
            self._latest = terms, time, float(terms.conversion.rates[row - 1])
        return self._latest[2]

    @property
    def multiplier(self) -> float:  # type: ignore[override]
        return self.contract_size * self.rate

    def multipliers(self, times: Any) -> Any:
        assert self.tape.terms
        return self.tape.terms.worth(times)


def instrument_of(number: int, tape: Tape, rules: TradingRules, config: BrokerConfig) -> Instrument:
    kind = ForeignInstrument if tape.terms and tape.terms.conversion else Instrument
    return kind(number, tape, rules, config)
