"""An order and a position as a strategy sees them: backtrader's interfaces over the core's."""

from __future__ import annotations

from typing import Any

import backtrader as bt
from backtrader.utils import AutoOrderedDict

from foretrade.engine.core.amounts import add, plain
from foretrade.engine.core.order import ACCEPTED, COMPLETED, SUBMITTED, Fill, Order
from foretrade.engine.core.position import Position
from foretrade.feeds.errors import UserError
from foretrade.feeds.time.clock import DAY_NS, EPOCH_ORDINAL

LABEL_KEYS = ("label", "reason", "signal", "name", "tag", "comment", "note")
"""The keys of `order.info` that name an order in the results, best first."""


def _refuse_change(*_: Any, **__: Any) -> None:
    raise UserError("a position changes only through orders: buy it, for instance with set_coc")


class PositionView(bt.Position):
    def __init__(self, core: Position, data: Any) -> None:
        self.core, self._data = core, data

    size = property(lambda self: plain(self.core.size), _refuse_change)
    price = property(lambda self: self.core.price, _refuse_change)
    set = fix = update = _refuse_change
    price_orig = property(lambda self: self.core.prior_price)
    upopened = property(lambda self: self._last_change()[0])
    upclosed = property(lambda self: self._last_change()[1])
    datetime = property(lambda self: self._data.datetime.datetime() if self.size else None)
    adjbase = property(lambda self: self._data.close[0] if self.size else None, lambda *_: None)

    def __bool__(self) -> bool:
        return self.core.size != 0

    def _last_change(self) -> tuple[float, float]:
        """What the last fill opened, and what it closed."""
        before = bt.Position(plain(self.core.prior_size), 1.0)
        return before.update(plain(add(self.core.size, -self.core.prior_size)), 1.0)[2:]


def _from_core(name: str) -> Any:
    return property(lambda view: getattr(view.core, name))


class _Created(bt.OrderData):
    """An order's terms. Setting a price moves the order, as it does on backtrader."""

    def __setattr__(self, name: str, value: Any) -> None:
        if (view := vars(self).get("_view")) is not None:
            view.broker.amend(view, name, value)
        super().__setattr__(name, value)


class OrderView(bt.Order):
    """It follows its order, unless it is a `snapshot`. `reason` says why it ended as it did."""

    _frozen: tuple[int, int] | None = None
    _tradeid = 0
    _price: float | None = None
    """The price that a market order was sized at, or given."""
    position = 0

    core: Order
    owner: Any

    ref = _from_core("ref")
    exectype = _from_core("type")
    triggered = _from_core("triggered")
    _active = _from_core("active")
    tradeid = property(lambda view: view.core.view._tradeid)
    reason = property(lambda view: view.core.reason or "filled" * (view.status == COMPLETED))
    trailamount = property(lambda view: view.core.trail_amount or None)
    trailpercent = property(lambda view: view.core.trail_share or None)
    p = property(lambda view: view)
    data = property(lambda view: view.core.instrument.tape.data)
    broker = property(lambda view: view.owner.broker)
    comminfo = property(lambda view: view.broker.getcommissioninfo(view.data))
    size = property(lambda view: view.core.side * plain(view.core.quantity))
    price = property(lambda view: view.core.stop or view.core.limit or view.core.view._price)
    plimit = pricelimit = property(lambda view: (view.core.stop and view.core.limit) or None)
    parent = property(lambda view: view.core.parent and view_of(view.core.parent, view.owner))
    plen = property(lambda view: view.core.bar + 1)
    dteos = property(lambda view: int(view.created.dt) + view.data.sessionend)

    def __getattr__(self, name: str) -> Any:
        return getattr(bt.Order.params, name)

    @property
    def valid(self) -> float | None:
        expires = self.core.expires
        if expires is None or (self.core.is_for_day and not self.core.awaits_first_bar):
            return expires
        return expires / DAY_NS + EPOCH_ORDINAL

    @property
    def info(self) -> Any:
        """Shared with the order's snapshots."""
        members = vars(self.core.view)
        if "_info" not in members:
            members["_info"] = AutoOrderedDict()
        return members["_info"]

    def addinfo(self, **info: Any) -> None:
        super().addinfo(**info)
        label = next((str(self.info[key]) for key in LABEL_KEYS if key in self.info), None)
        if label and label != self.core.label:
            self.core.label = label
            if self.alive():
                self.broker.core.orders.record(self.core)

    @property
    def status(self) -> int:
        if self._frozen:
            return self._frozen[0]
        order = self.core
        is_new = order.status == ACCEPTED and order.step == self.broker.core.timeline.clock.index
        return SUBMITTED if is_new else order.status

    def alive(self) -> bool:
        return (self._frozen[0] if self._frozen else self.core.status) < COMPLETED

    def cancel(self) -> None:
        self.broker.cancel(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrderView) and self.core is other.core

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.core.ref

    def snapshot(self, status: int, fills: int) -> OrderView:
        """The order as it stood when a notice about it arose."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, _frozen=(status, fills))
        return copy

    def clone(self) -> OrderView:
        return self.snapshot(self.status, len(self.executed))

    @property
    def created(self) -> bt.OrderData:
        bar, tape = self.core.bar, self.core.instrument.tape
        when, close = (_date(self.core, bar), tape.close[bar]) if bar >= 0 else (0, 0)
        terms = bt.OrderData(
            *(when, self.size, self.price or close, self.pricelimit, 0, close),
            *(self.trailamount, self.trailpercent),
        )
        terms._view, terms.__class__ = self, _Created
        return terms

    @property
    def executed(self) -> bt.OrderData:
        fills = self.core.fills or []
        count = self._frozen[1] if self._frozen else len(fills)
        key = (count, self.status)
        if (known := vars(self).get("_executed")) is None or known[0] != key:
            known = self._executed = key, _execution(self, fills, count)
        return known[1]


class BuyView(OrderView, bt.BuyOrder):
    pass


class SellView(OrderView, bt.SellOrder):
    pass


# The metaclass would take this name in a class for its own.
OrderView.params = BuyView.params = SellView.params = OrderView.p


def view_of(order: Order, owner: Any) -> OrderView:
    """Made without backtrader's set-up of parameters, which takes longer than a whole fill."""
    if (view := order.view) is None:
        order.view = view = object.__new__(BuyView if order.side > 0 else SellView)
        view.core, view.owner = order, owner
    return view


def _date(order: Order, bar: int) -> float:
    tape: Any = order.instrument.tape
    return tape.dates[bar]


def _execution(view: OrderView, fills: list[Fill], count: int) -> bt.OrderData:
    order, executed = view.core, bt.OrderData()
    # Go on from the last answer, or an order of many fills would take quadratic time.
    earlier = vars(order.view).get("_latest")
    if earlier is not None and len(earlier) <= count:
        vars(executed).update(vars(earlier), exbits=earlier.exbits.copy())
    for fill in fills[len(executed) : count]:
        executed.add(*_bit(view, fill))
    executed.remsize = view.size - executed.size
    if view.alive():
        vars(order.view)["_latest"] = executed
    if count and order.instrument.is_contract:
        executed.margin = view.comminfo.margin
    executed.p1, executed.p2 = max(count - 1, 0), count
    if view.status == COMPLETED:
        executed.remsize = 0
    elif view.status > COMPLETED and order.ended_bar >= 0:
        executed.dt = _date(order, order.ended_bar)
    return executed


def _bit(view: OrderView, fill: Fill) -> tuple[float, ...]:
    """The arguments of `OrderData.add`: a fill split into what it closed and what it opened."""
    order, price, entry, side = view.core, fill.price, fill.entry_price, view.core.side
    closing = min(fill.quantity, max(add(fill.quantity, -side * fill.position), 0.0))
    size, closed = side * plain(fill.quantity), side * plain(closing)
    opened, held = side * plain(add(fill.quantity, -closing)), plain(fill.position)
    fee, scheme = fill.charges / size, view.comminfo
    average = (entry * (held - opened) + price * opened) / held if held else 0.0
    profit = closed * (entry - price) * order.instrument.multiplier
    return (
        *(_date(order, order.bar if order.cheats else fill.bar), size, price),
        *(closed, scheme.getvaluesize(-closed, entry), closed * fee),
        *(opened, scheme.getvaluesize(opened, price), opened * fee, profit, held, average),
    )
