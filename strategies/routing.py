"""How our strategies place orders: straight with our broker, or through backtrader's calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import backtrader as bt
import numpy as np
from numpy.typing import NDArray

from foretrade.strategies.errors import StrategyError


class Position(Protocol):
    size: float
    price: float


class Order(Protocol):
    ref: int

    def alive(self) -> bool: ...


class ExitOrder(NamedTuple):
    """An order that leaves the position which an entry opens."""

    label: str
    type: Literal["stop", "limit", "trailing"]
    level: float
    """A price as from the last close or, for a trailing stop, its distance as a fraction."""


class EntryPrice(NamedTuple):
    type: Literal["stop", "limit"]
    level: float


def exit_orders(
    close: float, side: int, stop: float | None, trail: float | None, target: float | None
) -> list[ExitOrder]:
    """The exits at these distances, each a fraction of the entry price."""
    orders = []
    if stop:
        orders.append(ExitOrder("stop_loss", "stop", close * (1 - side * stop)))
    if trail:
        orders.append(ExitOrder("trailing_stop", "trailing", trail))
    if target:
        # A short cannot gain 100%: such a target stays just above zero, out of reach.
        orders.append(ExitOrder("take_profit", "limit", close * max(1 + side * target, 1e-9)))
    return orders


class Router:
    """Orders on a stock `bt.Cerebro`. A symbol is its place in the strategy's `datas`.

    Each call replaces the `exits` of the symbol's last one. `label` says what made the order.
    """

    def __init__(self, strategy: Any, at_close: bool) -> None:
        self._strategy, self.fills_at_close = strategy, at_close
        self._timing = {"exectype": bt.Order.Close} if at_close else {}
        self._exits: dict[int, list[bt.Order]] = {}

    @property
    def fills_at_once(self) -> bool:
        """Whether market orders fill from a live order book, and not at the next bar."""
        return False

    def feeds(self) -> list[Any]:
        """One for each symbol. Only the strategy's `datas` are sure to have lines."""
        return self._strategy.datas

    def last_close(self, number: int) -> float:
        return self._strategy.datas[number].close[0]

    def position(self, number: int) -> Position:
        return self._strategy.getposition(self._strategy.datas[number])

    def equity(self) -> float:
        return self._strategy.broker.getvalue()

    def multiplier(self, number: int) -> float:
        """What one unit gains, in the account's currency, when its price rises by one."""
        return 1.0

    def uninvested(self) -> float:
        """The cash, were every position paid for in full."""
        return self._strategy.broker.getcash()

    def notional(self, number: int) -> float:
        """The position's signed value at the last close."""
        size = self.position(number).size
        return size and size * self.last_close(number)

    def notionals(self) -> NDArray[np.float64]:
        return np.array(list(map(self.notional, range(len(self._strategy.datas)))), float)

    def bar_counts(self) -> NDArray[np.intp]:
        """How many of each symbol's bars have closed."""
        return np.array(list(map(len, self._strategy.datas)))

    def waiting(self, label: str) -> list[int]:
        """The symbols with an order of this label that has yet to fill."""
        numbers = {id(data): number for number, data in enumerate(self._strategy.datas)}
        orders = (one for one in self._open_orders() if one.info.get("label") == label)
        return [numbers[id(one.data)] for one in orders]

    def _open_orders(self) -> list[bt.Order]:
        strategy = self._strategy
        return [order for order in strategy.broker.get_orders_open() if order.owner is strategy]

    def require(self, feature: str) -> None:
        """Refuse what only our own broker can do."""
        raise StrategyError(f"{feature} needs foretrade's Cerebro in place of backtrader's.")

    def follow_dividends(self, credit: Callable[[int, float], None] | None) -> None:
        """Lower resting orders by each dividend, and tell `credit` what a symbol has paid.

        backtrader's broker knows no dividends.
        """

    def follow_deposits(self, listener: Callable[[float], None]) -> None:
        """Tell `listener` by what factor each deposit or withdrawal changes the equity."""

    def reinvest(
        self, number: int, quantity: float, least: float, label: str
    ) -> tuple[Order | None, float]:
        """Add the whole lots in `quantity` to a position, if they are worth the `least`."""
        return None, 0.0

    def has_filled(self, order: Any) -> bool:
        return order is not None and bool(order.executed.size)

    def book_round_trips(
        self, turns: Sequence[Any], units: float, share: float, label: str, last: int
    ) -> int | None:
        """Book trades that are known ahead, up to the step `last`. Returns the step reached."""
        return None

    def cancel(self, order: Any) -> None:
        self._strategy.cancel(order)

    def expire(self, order: Any, reason: str) -> None:
        self.cancel(order)

    def close(self, number: int, label: str, at_close: bool = False) -> Order | None:
        """`at_close` is at the next bar's close, whenever other orders fill."""
        return self.to_size(number, 0, label)

    def scale(self, number: int, change: float, label: str) -> Order | None:
        """Resize an open position by the whole lots in a signed quantity. Its exits follow."""
        strategy = self._strategy
        size = abs(change) if self.position(number).size % 1 else int(abs(change) + 1e-9)
        place = strategy.buy if change > 0 else strategy.sell
        return place(strategy.datas[number], size, label=label, **self._timing) if size else None

    def enter_at(
        self,
        number: int,
        price: EntryPrice,
        size: float,
        share: float,
        label: str,
        exits: Sequence[ExitOrder] = (),
    ) -> Order | None:
        """Open a position of a signed `size`, or else `share` of equity, by a resting order."""
        strategy, data = self._strategy, self._strategy.datas[number]
        place = strategy.buy if (size or share) > 0 else strategy.sell
        scheme = strategy.broker.getcommissioninfo(data)
        size = abs(size) or scheme.getsize(price.level, abs(share) * self.equity())
        entry = place(data, size, transmit=not exits, label=label, **_arguments(price))
        moved = price.level / data.close[0]
        exits = [x if x.type == "trailing" else x._replace(level=x.level * moved) for x in exits]
        return self._add_exits(number, entry, size, exits)

    def to_size(
        self, number: int, size: float, label: str, exits: Sequence[ExitOrder] = ()
    ) -> Order | None:
        return self._place(self._strategy.order_target_size, number, size, label, exits)

    def to_percent(
        self, number: int, share: float, label: str, exits: Sequence[ExitOrder] = ()
    ) -> Order | None:
        return self._place(self._strategy.order_target_percent, number, share, label, exits)

    def to_percents(self, numbers: NDArray[Any], shares: NDArray[Any], label: str) -> None:
        """`to_percent` for each in turn, so that only the last purchases lack funds."""
        for number, share in zip(numbers.tolist(), shares.tolist(), strict=True):
            self.to_percent(number, share, label)

    def rebalance(self, numbers: NDArray[Any], weights: NDArray[Any], label: str) -> None:
        """Order each symbol towards its share of the equity, sales first. Open orders end."""
        datas, equity = self._strategy.datas, self.equity()
        replaced = {id(datas[number]) for number in numbers}
        for order in self._open_orders():
            if id(order.data) in replaced:
                self.cancel(order)
        pairs = zip(numbers.tolist(), weights.tolist(), strict=True)
        targets = [(n, w) for n, w in pairs if len(datas[n])]

        def is_purchase(target: tuple[int, float]) -> bool:
            number, weight = target
            return weight * equity > self.position(number).size * datas[number].close[0]

        for number, weight in sorted(targets, key=is_purchase):
            self.to_percent(number, weight, label)

    def _place(
        self, place: Any, number: int, target: float, label: str, exits: Sequence[ExitOrder]
    ) -> Any:
        for order in self._exits.pop(number, ()):  # backtrader would fill them as well
            self.cancel(order)
        data = self._strategy.datas[number]
        entry = place(data, target, transmit=not exits, label=label, **self._timing)
        if entry is None:
            return None
        size = abs(entry.size + self.position(number).size) or abs(entry.size)
        return self._add_exits(number, entry, size, exits)

    def _add_exits(self, number: int, entry: Any, size: float, exits: Sequence[ExitOrder]) -> Any:
        if exits and entry is not None and entry.alive():
            strategy = self._strategy
            leave = partial(strategy.sell if entry.isbuy() else strategy.buy, entry.data, size)
            self._exits[number] = [
                leave(parent=entry, transmit=one is exits[-1], label=one.label, **_arguments(one))
                for one in exits
            ]
        return entry


def _arguments(order: ExitOrder | EntryPrice) -> dict[str, Any]:
    if order.type == "trailing":
        return {"exectype": bt.Order.StopTrail, "trailpercent": order.level}
    return {
        "exectype": bt.Order.Stop if order.type == "stop" else bt.Order.Limit,
        "price": order.level,
    }


class RoutingBroker:
    """A broker with a router of its own."""

    def router_for(self, strategy: Any, at_close: bool) -> Router:
        raise NotImplementedError


def router_for(strategy: Any, at_close: bool) -> Router:
    if isinstance(strategy.broker, RoutingBroker):
        return strategy.broker.router_for(strategy, at_close)
    return Router(strategy, at_close)
