"""The simulated broker, put together from its parts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from foretrade.engine.core.accruals import Accruals
from foretrade.engine.core.amounts import Floats
from foretrade.engine.core.basket_fills import BasketExecution
from foretrade.engine.core.baskets import Baskets
from foretrade.engine.core.charges import Charges
from foretrade.engine.core.config import BrokerConfig, RiskConfig
from foretrade.engine.core.corporate import CorporateActions
from foretrade.engine.core.deposits import Deposits
from foretrade.engine.core.events import EventLog
from foretrade.engine.core.execution import Execution
from foretrade.engine.core.instrument import PERPETUAL, Instrument
from foretrade.engine.core.ledger import DEPOSIT, Ledger
from foretrade.engine.core.limits import FillLimits
from foretrade.engine.core.liquidation import Liquidator
from foretrade.engine.core.maintenance import Maintenance
from foretrade.engine.core.margin import MarginModel
from foretrade.engine.core.matching import MatchingEngine, OrderBooks
from foretrade.engine.core.order import EXPIRED, REBALANCE, TARGET_VALUE, Order, OrderRequest
from foretrade.engine.core.order_manager import OrderManager
from foretrade.engine.core.perpetuals import Perpetuals
from foretrade.engine.core.quotes import Numbers
from foretrade.engine.core.risk import RiskManager
from foretrade.engine.core.schedule import Schedule
from foretrade.engine.core.sizing import OrderSizer
from foretrade.engine.core.taxes import Taxes
from foretrade.engine.core.timeline import Timeline

_ON_MARGIN = -1
"""As `due`: every step must look at the margin, but those far from liquidation can be skipped."""

DATA_ENDED = "still open when the data ended"


class Broker:
    """Orders come in through `sizer` or `rebalance`, and all that follows goes into `log`.

    A loop calls `step` whenever orders are working or `due` is reached, and may skip the rest.
    """

    def __init__(
        self,
        config: BrokerConfig,
        risk: RiskConfig,
        timeline: Timeline,
        instruments: list[Instrument],
        owners: int = 1,
    ) -> None:
        self.config, self.timeline, self.instruments = config, timeline, instruments
        self.log = log = EventLog()
        self.ledger = ledger = Ledger(config.cash, instruments, timeline, log, owners)
        ledger.follow_rates()
        self.maintenance = maintenance = Maintenance(ledger, log)
        self.margin = margin = MarginModel(ledger)
        self.orders = orders = OrderManager(instruments, timeline, margin, log)
        self.sizer = sizer = OrderSizer(ledger, orders, timeline, log)
        self.charges = charges = Charges()
        may_short = config.short is not False
        limits = FillLimits(ledger, margin, orders, charges, may_short, risk.max_position)
        self.execution = execution = Execution(config, ledger, orders, limits, charges, log)
        self._baskets = baskets = Baskets(
            instruments, timeline, ledger, orders, sizer, limits, execution, log
        )
        basket_fills = BasketExecution(
            baskets, instruments, timeline, ledger, margin, orders, execution, charges, log
        )
        self.matching = MatchingEngine(
            timeline, ledger, margin, orders, limits, execution, baskets, basket_fills
        )
        self.liquidator = liquidator = Liquidator(
            timeline, ledger, orders, sizer, execution, charges
        )
        self.risk = RiskManager(risk, ledger, maintenance, orders, sizer, liquidator, log)
        self._perpetuals: Perpetuals | None = None
        if any(one.kind == PERPETUAL for one in instruments):
            self._perpetuals = Perpetuals(timeline, ledger, maintenance, liquidator)
            self.matching.perpetuals = self._perpetuals
        self.schedule = schedule = Schedule(timeline)
        self.accruals = Accruals(config.interest, ledger, timeline, schedule)
        self.deposits = Deposits(config.deposits, timeline, schedule)
        self.on_deposit: Callable[[float], None] | None = None
        """Told each amount just before it is paid in."""
        self.taxes = Taxes(config, instruments, ledger, timeline, schedule, log)
        self.actions = CorporateActions(
            config, timeline, ledger, orders, liquidator, schedule, log, baskets.unpacked
        )
        self.cheats_on_close = False
        self.first_step: int | None = None
        """The step from which the account counts: warm-up earns no interest."""
        self.due = 0

    def catch_up(self) -> None:
        """Learn of the bars that were loaded since the last call."""
        for instrument in self.instruments:
            self.actions.catch_up(instrument)
        self.schedule.catch_up()
        self.due = 0

    def begin(self, step: int) -> None:
        if self.first_step is None:
            self.first_step, self.due = step, 0
            self.accruals.start(self.timeline.days[step])
            self.taxes.start(self.timeline.days[step])
            self.deposits.start(self.timeline.days[step])

    def step(self, step: int) -> None:
        """All that happens to the account between the last close and this one."""
        ledger, working = self.ledger, self.orders.working
        if self.first_step is None and working:  # a strategy may trade while it warms up
            self.begin(self.orders.open_orders()[0].step)
        if step >= self.schedule.due:
            if self.cheats_on_close:
                self.matching.fill_at_last_close()
            self.schedule.run(step)
        if self._baskets.basket:
            self._baskets.meet_open(step)
        if working or self._baskets.basket or (self._perpetuals and ledger.on_margin):
            self.matching.match(step)
        if self.deposits.due:
            self._pay_deposits()
        if ledger.on_margin or ledger.cash < 0 or self.risk.has_limits:
            self._check_risk(step)
            can_skip = ledger.on_margin and not (self.risk.has_limits or self._must_raise_cash())
            self.due = _ON_MARGIN if can_skip else 0
        else:
            self.due = self.schedule.due

    def _pay_deposits(self) -> None:
        while self.deposits.due:
            amount, equity = self.deposits.due.pop(0), max(self.ledger.equity(), 0.0)
            if -amount > equity:
                self.log.note("The account ran out of money for its withdrawals.")
            self.deposit(max(amount, -equity))
        if self.orders.on_change:
            for instrument in self.instruments:
                self.orders.on_change(instrument.number)

    def _check_risk(self, step: int) -> None:
        ledger, day = self.ledger, self.timeline.days[step]
        if ledger.on_margin:
            if self.accruals.day is None:
                self.accruals.start(day)
            self.risk.check_margin()
        if self._must_raise_cash():
            self.liquidator.raise_cash()
        if self.risk.has_limits:
            self.risk.check_limits(day)

    def _must_raise_cash(self) -> bool:
        ledger = self.ledger
        return ledger.cash < 0 and not any(one.instrument.borrows_cash for one in ledger.on_margin)

    def next_step(self, step: int, limit: int) -> int:
        """The first step after this one, and up to `limit`, on which the broker has work."""
        if self.due < limit:
            limit = self._next_on_margin(step, limit) if self.due == _ON_MARGIN else self.due
        for book in (working := self.orders.working):
            if book.pending or self.timeline.has_longer_bars or limit <= step + 1:
                return step + 1
            # With one symbol's orders, nothing else can happen while its stop trails.
            limit = book.next_step(limit, self.orders.record if len(working) == 1 else None)
        return limit if limit > step else step + 1

    def _next_on_margin(self, step: int, limit: int) -> int:
        limit = min(limit, self.schedule.due)
        if limit <= step + 1 or self.timeline.has_longer_bars:
            return 0
        if self._perpetuals:
            limit = self._perpetuals.next_step(limit)
        return self.maintenance.next_step(limit)

    def rebalance(
        self,
        numbers: ArrayLike,
        weights: ArrayLike,
        request: OrderRequest,
        equity: float | None = None,
        whole: bool = False,
    ) -> None:
        """Order these instruments towards their weights of the equity. Others are left alone.

        So is one that has no price.
        """
        self.begin(self.timeline.clock.index)
        equity = self.ledger.equity() if equity is None else equity
        places, values = np.asarray(numbers, np.intp), np.asarray(weights, float) * max(equity, 0)
        self.due = 0
        if whole or not self._baskets.place(places, values, request, REBALANCE):
            for number, value in zip(places.tolist(), values.tolist(), strict=True):
                instrument = self.instruments[number]
                if instrument.tape.cursor.index >= 0 and instrument not in self.sizer.delisted:
                    self.sizer.to_value(instrument, value, request, REBALANCE, whole)

    def place_basket(self, numbers: Numbers, shares: Floats, request: OrderRequest) -> bool:
        """Order each towards its share of the equity, to be funded in turn, if they suit arrays."""
        values = shares * max(self.ledger.equity(), 0.0)
        if is_placed := self._baskets.place(numbers, values, request, TARGET_VALUE):
            self.begin(self.timeline.clock.index)
            self.due = 0
        return is_placed

    def follows_only_plain_rules(self, request: OrderRequest) -> bool:
        """Whether nothing but lots, a flat commission, slippage and funds bears on such orders."""
        return not self.risk.has_limits and self._baskets.is_plain(request)

    def open_orders(self) -> list[Order]:
        self._baskets.unpack()
        return self.orders.open_orders() if self.orders.working else []

    def deposit(self, amount: float) -> None:
        """Pay in, or with a negative amount take out."""
        if self.on_deposit:
            self.on_deposit(amount)
        self.risk.allow_for(amount)
        self.ledger.pay(DEPOSIT, amount)
        self.due = 0

    def fill_from_books(self, books: OrderBooks) -> OrderBooks:
        """Fill the waiting market orders now. What the books cannot fill stays open."""
        step = self.timeline.clock.index
        self.begin(step)
        used = self.matching.fill_from_books(books)
        if self.accruals.day is None:
            self.accruals.start(self.timeline.days[step])
        self.due = 0
        return used

    def wake(self) -> None:
        """Ask the loop for a `step` on the next bar."""
        self.due = 0

    def forget_events(self) -> None:
        """Free the events, which are stored elsewhere. The tax that is due stays right."""
        if self.config.capital_gains:
            self.taxes.book().forget_disposals()
        for stream in self.log.orders, self.log.account, self.log.charges:
            stream.forget()
        self.taxes.skip_events()

    def finish(self) -> None:
        """End the orders that are still open when the data runs out."""
        for order in tuple(self.orders.held_back):
            self.orders.end(order, EXPIRED, "never sent: no later order had transmit=True")
        for order in self.open_orders():
            order.exit_orders, order.oco_group = (), None
            self.orders.end(order, EXPIRED, DATA_ENDED)
        if self.ledger.quotes:
            self.ledger.quotes.forget()
