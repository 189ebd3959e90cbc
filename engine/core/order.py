"""An order, and the request that it is made from."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any

from foretrade.engine.core.amounts import add, tidy, to_tick
from foretrade.engine.core.position import Position

# The numbers of both are backtrader's.
MARKET, CLOSE, LIMIT, STOP, STOP_LIMIT, TRAIL, TRAIL_LIMIT = range(7)
CREATED, SUBMITTED, ACCEPTED, PARTIAL, COMPLETED, CANCELED, EXPIRED, MARGIN, REJECTED = range(9)
TYPE_NAMES = ("market", "close", "limit", "stop", "stop_limit", "trailing_stop", "trailing_limit")
STATUS_NAMES = (
    *("open", "open", "open", "partial"),
    *("filled", "canceled", "expired", "rejected", "rejected"),
)

FIXED, TARGET_SIZE, TARGET_VALUE, REBALANCE, ALL_IN = range(5)
"""How an order was sized. From `TARGET_VALUE` on it is cut to the buying power, not rejected.
`ALL_IN` is sized anew at the fill, to all that the account can buy."""


@dataclass(slots=True)
class OrderRequest:
    """All that is asked of an order besides its size. One request can make many orders."""

    type: int = MARKET
    label: str = ""
    """What made the order: a rule, an exit, a rebalance. By default, its type."""
    owner: int = 0
    """The strategy's place among those that share the account."""
    price: float = 0.0
    """The limit, the stop, or where a trail starts. The default is the last price."""
    limit: float = 0.0
    """The limit of a stop-limit order."""
    trail_amount: float = 0.0
    trail_share: float = 0.0
    valid_until: int | None = None
    """The stamp of the last bar that can fill it."""
    valid_for: int | None = None
    """Nanoseconds from its own bar's stamp, and at least one bar. 0 is for one trading day."""
    parent: Order | None = None
    """The entry whose position it exits."""
    anchored: bool = False
    """An exit whose prices move from the last close to its entry's fill, and that covers the
    whole position."""
    oco: Order | None = None
    transmit: bool = True
    cheats: bool = False
    """It fills at the close on which it was placed."""


@dataclass(slots=True)
class Fill:
    """One fill of an order, for a strategy that looks at its orders."""

    row: int
    """Its place among the account's events."""
    step: int
    bar: int
    quantity: float
    price: float
    charges: float
    position: float
    """The account's, afterwards."""
    entry_price: float
    """The average price of the owner's position before."""


class Order:
    """Quantities are positive, and `side` is 1 to buy or -1 to sell. A price of 0 is none."""

    # Most orders keep the values below, and so carry no copy of them.
    lot = 0.0
    """What a target is cut in, where that is not the instrument's lot."""
    forced = False
    """Made by the broker, and so past every limit and the strategy's power to cancel."""
    cheats = False

    stop = 0.0
    limit = 0.0
    trail_amount = 0.0
    trail_share = 0.0
    triggered = False
    reserved: float | None = None
    """The buying power that a resting limit has set aside."""

    not_before = 0
    """A bar that opened before this time had begun when the order came, and cannot fill it."""
    canceled: tuple[int, str] | None = None
    """When and why. A bar that had opened by then can still fill it."""
    expires: int | None = None
    """The last stamp, or for a day order the last trading day, on which it can fill."""
    is_for_day = False
    awaits_first_bar = False
    """It meets one bar whatever `expires` says, as a day order does over a weekend."""
    matched_bar = -1
    """The last bar that filled it."""
    funded_bar = -1
    """The bar for which its whole rebalance was found affordable."""

    parent: Order | None = None
    exit_orders: tuple[Order, ...] = ()
    open_quantity = 0.0
    """For a bracket's entry: how much of what it opened its exits have yet to close."""
    anchored = False
    active = True
    activated_at: tuple[int, float, bool] | None = None
    """For a bracket's exit: its entry's bar and price, and whether that was the bar's open."""
    oco_group: list[Order] | None = None
    scales = False
    """It resizes an open position: the anchored exits follow it, and it ends with the position."""

    notional = 0.0
    day_traded = (0.0, 0.0)
    """Like `notional`, what its earlier fills came to, so that a minimum fee is paid once."""
    fills: list[Fill] | None = None
    """Kept only for a strategy that can look at the order."""
    view: Any = None
    """What that strategy holds."""
    ended_bar = -1

    def __init__(
        self,
        ref: int,
        position: Position,
        side: int,
        quantity: float,
        request: OrderRequest,
        step: int,
        reduce_only: bool,
        sizing: int,
        sized_from: float | None,
    ) -> None:
        self.ref, self.step = ref, step
        self.position = position
        """Its owner's."""
        self.instrument = instrument = position.instrument
        self.bar = instrument.tape.cursor.index
        """The instrument's last closed bar when it was placed."""
        self.owner, self.type = request.owner, request.type
        self.label = request.label or TYPE_NAMES[request.type]
        self.side, self.quantity, self.filled = side, quantity, 0.0
        self.status, self.reason = CREATED, ""
        self.reduce_only, self.sizing = reduce_only, sizing
        self.sized_from = sized_from
        """For a target: the position that its quantity was counted from."""

    def alive(self) -> bool:
        return self.status < COMPLETED

    @property
    def remaining(self) -> float:
        return add(self.quantity, -self.filled) if self.filled else self.quantity

    def trail(self, price: float) -> bool:
        """Move a trailing stop after the price, never back. True if it moved."""
        side, before = self.side, self.stop
        stop = price + side * (self.trail_amount or price * self.trail_share)
        if self.instrument.tick and (self.active or not self.anchored):
            stop = to_tick(stop, self.instrument.tick, up=side > 0)
        if side * (stop - (before or side * inf)) >= 0:
            return False
        if self.limit:
            self.limit += stop - (before or price)
        self.stop = stop
        return True

    def scale_prices(self, factor: float) -> None:
        """Move the stop and the limit in proportion, to the tick that is against the order."""
        tick = self.instrument.tick
        if self.stop:
            self.stop = to_tick(tidy(self.stop * factor), tick, up=self.side > 0)
        if self.limit:
            self.limit = to_tick(tidy(self.limit * factor), tick, up=self.side < 0)
