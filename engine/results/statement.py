"""An account's events as pandas tables and totals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from math import fsum, prod
from typing import Any

import numpy as np
import pandas as pd

from foretrade.engine.core.amounts import Floats, plain, tidy_all
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.events import CASH_FLOW, FILL, FORCED, EventColumns
from foretrade.engine.core.order import COMPLETED, LIMIT, MARGIN, STATUS_NAMES, TRAIL, TYPE_NAMES
from foretrade.engine.core.position import Position
from foretrade.engine.core.tape import view
from foretrade.engine.metrics.performance import bar_returns
from foretrade.engine.results.equity import equity_columns, holdings
from foretrade.engine.results.gains import disposal_columns
from foretrade.engine.results.trades import Trades
from foretrade.feeds.terms import FUNDING
from foretrade.feeds.time.clock import time_index


def _named(numbers: Any, names: Any) -> Any:
    return pd.array(list(names), "str").take(numbers)


def _sides(signs: Any) -> Any:
    return _named((signs > 0).astype(np.intp), ("sell", "buy"))


def _quantities(values: Floats) -> Any:
    """Integers, if all are whole."""
    are_whole = (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 2**62
    return values.astype(np.int64) if are_whole else values


def _money(values: Floats) -> Floats:
    return tidy_all(values, 14)


class Statement:
    """Each table is built when it is first read. Times are the bars' own stamps."""

    _shown: Any = slice(None)
    """Which steps, from the first decision on, are rows of `equity`."""

    def __init__(self, broker: Broker) -> None:
        self._broker, self._timeline, self._log = broker, broker.timeline, broker.log
        self.starting_cash = broker.ledger.starting_cash
        self.interest_rate = broker.config.interest
        self._end = broker.timeline.clock.index + 1
        self._first = max(self._end - 1, 0) if broker.first_step is None else broker.first_step

    @property
    def known_at(self) -> int:
        """The time up to which the statement runs."""
        return self._timeline.known_at[self._end - 1]

    @property
    def halted_on(self) -> int | None:
        """The day, as an ordinal, on which the `max_drawdown` limit ended trading."""
        return self._broker.risk.state.halted_on

    def refused_because(self, reason: str) -> int:
        reasons = self._log.orders.columns()["reason"]
        return int(np.count_nonzero(reasons == self._log.texts.get(reason, -1)))

    @cached_property
    def _events(self) -> EventColumns:
        return self._log.account.columns()

    @cached_property
    def _is_fill(self) -> Any:
        return self._events["kind"] == FILL

    @cached_property
    def _fills(self) -> EventColumns:
        return self._events if self._is_fill.all() else self._events[self._is_fill]

    @cached_property
    def _flows(self) -> EventColumns:
        flows = self._events[self._events["kind"] == CASH_FLOW]
        return flows[flows["amount"] != 0]

    @cached_property
    def _trades(self) -> Trades:
        return Trades(self._broker, self._events)

    def _steps(self, times: Any) -> Any:
        """Events come in runs of one time, and each run is looked up once."""
        firsts = np.flatnonzero(np.append(True, times[1:] != times[:-1])[: len(times)])
        steps = view(self._timeline.known_at).searchsorted(times[firsts])
        return np.repeat(steps, np.diff(firsts, append=len(times)))

    def _times(self, stamps: Any) -> pd.DatetimeIndex:
        return time_index(np.array(stamps, np.int64), self._timeline.zone)

    def _symbols(self, numbers: Any) -> Any:
        return _named(numbers, [*(one.symbol for one in self._broker.instruments), ""])

    def _texts(self, numbers: Any) -> Any:
        return _named(numbers, self._log.texts.names)

    @cached_property
    def _tax_owed(self) -> float:
        return self._broker.taxes.owed()

    @cached_property
    def deferred_tax(self) -> float:
        """What selling everything at the last close would add to the tax; also in `totals`.

        The last row of `equity` less this is the account's worth after all tax. It is negative
        where open losses would offset this year's gains. The sale is taken to cost nothing.
        """
        return self._broker.taxes.deferred()

    @cached_property
    def returns(self) -> Floats:
        """A return for each row of `equity`; the first is against the starting cash.

        Tax, paid or owed, counts as a withdrawal: like a deposit it is no gain and no loss. Take
        drawdown, Sharpe and any comparison over a part of the run from these.
        """
        curves, paid_out = self.curves, None
        if "deposits" in curves or curves["capital_gains_tax"].any():
            paid_out = np.append(0.0, curves["capital_gains_tax"] - curves.get("deposits", 0.0))
        return bar_returns(np.concatenate(([self.starting_cash], curves["equity"])), paid_out)

    @cached_property
    def returns_before_tax(self) -> pd.Series:
        return pd.Series(self.returns, self.equity.index, name="return")

    @cached_property
    def equity_before_tax(self) -> pd.Series:
        """The starting cash, compounded by `returns_before_tax`. It has no deposits."""
        return (self.starting_cash * (1 + self.returns_before_tax).cumprod()).rename("equity")

    @cached_property
    def equity(self) -> pd.DataFrame:
        """From the first decision on. The last row has the tax that is still owed taken off."""
        return pd.DataFrame(self.curves, self._index, copy=False)

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """The columns of `equity`. A sweep reads only these, since tables are slow to make."""
        steps = self._steps(self._events["time"])
        columns = equity_columns(self._broker, self._events, steps, self._end)
        columns["equity"][-1:] -= self._tax_owed
        columns["capital_gains_tax"][-1:] += self._tax_owed
        return {name: values[self._first :][self._shown] for name, values in columns.items()}

    @property
    def holdings(self) -> pd.DataFrame:
        """On the rows of `equity`, the notional of each symbol that was ever held."""
        return pd.DataFrame(dict(self.notionals()), self.equity.index, copy=False)

    def notionals(self) -> Iterator[tuple[str, Floats]]:
        """The columns of `holdings`, one at a time."""
        held = holdings(self._broker, self._events, self._steps(self._events["time"]), self._end)
        return ((one.symbol, notional[self._first :][self._shown]) for one, _, notional in held)

    @cached_property
    def _index(self) -> pd.DatetimeIndex:
        return self._times(view(self._timeline.stamps)[self._first : self._end][self._shown])

    @cached_property
    def fills(self) -> pd.DataFrame:
        fills = self._fills
        # The column `commission` is the sum of the broker's own charge and the market's fees.
        charges = {
            "broker_commission" if name == "commission" else name: _money(amounts)
            for name, amounts in self._charges.items()
        }
        columns = {
            "time": self._times(fills["stamp"]),
            "symbol": self._symbols(fills["instrument"]),
            "side": _sides(fills["quantity"]),
            "quantity": _quantities(np.abs(fills["quantity"])),
            "price": fills["price"],
            "commission": _money(fills["commission"]),
            "tax": _money(fills["tax"]),
            "slippage": tidy_all(fills["slippage"], 11),
            "order": fills["order"].astype(np.int64),
        }
        return pd.DataFrame(columns | charges)

    @property
    def _charges(self) -> dict[str, Floats]:
        """Each charge by name, with an amount for each fill."""
        named, count = self._log.charges.columns(), len(self._fills)
        if not len(named):
            return {"commission": self._fills["commission"]} if count else {}
        fills = (np.cumsum(self._is_fill) - 1)[named["fill"] - self._log.account.forgotten]
        charges: dict[str, Any] = {}
        names, amounts = named["name"], named["amount"]
        for name in pd.unique(names).tolist():
            own = names == name
            charges[self._log.texts.names[name]] = np.bincount(fills[own], amounts[own], count)
        if (flat := self._fills["commission"] * (np.bincount(fills, minlength=count) == 0)).any():
            charges["commission"] = charges.get("commission", 0.0) + flat
        return charges

    @property
    def traded_both_ways(self) -> bool:
        """Whether any symbol was both bought and sold."""
        numbers, is_buy = self._fills["instrument"], self._fills["quantity"] > 0
        sides = np.zeros(2 * len(self._broker.instruments), bool)
        sides[2 * numbers + is_buy] = True
        return bool((sides[::2] & sides[1::2]).any())

    @property
    def fill_values(self) -> Floats:
        """The notional of each fill."""
        return np.ascontiguousarray(self._fills["notional"])

    @property
    def fill_gains(self) -> list[float]:
        """What each fill has added to equity by the last close, before charges and dividends."""
        gains, instruments = [], self._broker.instruments
        splits = [
            [(bar, split) for bar, (split, _) in one.tape.actions.items() if split != 1]
            for one in instruments
        ]
        names = "instrument", "bar", "quantity", "price", "notional"
        columns = (self._fills[name].tolist() for name in names)
        for number, bar, units, price, notional in zip(*columns, strict=True):
            if (one := instruments[number]).is_contract and one.is_foreign:
                notional = abs(units) * price * one.multiplier  # only its P&L is converted
            units *= prod(ratio for later, ratio in splits[number] if later > bar)
            worth = units * instruments[number].tape.close[-1] * instruments[number].multiplier
            gains.append(worth - (notional if units > 0 else -notional))
        return gains

    @cached_property
    def _placed(self) -> tuple[EventColumns, EventColumns]:
        """Each order's first event and its last."""
        events = self._log.orders.columns()
        _, first, places = np.unique(events["order"], return_index=True, return_inverse=True)
        last = np.empty(len(first), np.intp)
        last[places] = np.arange(len(events))
        return events[first], events[last]

    @cached_property
    def orders(self) -> pd.DataFrame:
        first, last = self._placed
        is_filled = np.isin(last["order"], self._fills["order"][self._fills["completes"]])
        status, names = np.where(is_filled, COMPLETED, last["status"]), self._log.texts.names
        reasons = np.where(last["reason"] == self._log.texts[""], len(names), last["reason"])
        price = np.where(last["stop"], last["stop"], last["limit"])
        columns = {
            "time": self._times(view(self._timeline.stamps)[self._steps(first["time"])]),
            "symbol": self._symbols(last["instrument"]),
            "side": _sides(last["side"]),
            "quantity": _quantities(last["quantity"]),
            "type": _named(last["type"], TYPE_NAMES),
            "status": _named(status, STATUS_NAMES),
            "reason": _named(
                np.where(status < COMPLETED, -1, reasons), [*names, "filled", "waiting to fill"]
            ),
            "order": last["order"].astype(np.int64),
            "filled": _quantities(np.where(is_filled, last["quantity"], last["filled"])),
            "price": np.where(price, price, np.nan),
            "label": self._texts(last["label"]),
        }
        return pd.DataFrame(columns)

    @cached_property
    def flows(self) -> pd.DataFrame:
        flows = self._flows
        columns = {
            "time": self._times(flows["stamp"]),
            "symbol": self._symbols(flows["instrument"]),
        }
        return pd.DataFrame(
            columns | {"kind": self._texts(flows["label"]), "amount": flows["amount"]}
        )

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Round trips from flat to flat, with their profit after charges."""
        trades, closed = self._trades, self._trades.closed
        worst, best = trades.excursions
        columns = {
            "symbol": self._symbols(trades.instrument[closed]),
            "side": _named((trades.side[closed] > 0).astype(np.intp), ("short", "long")),
            "opened": self._times(trades.first("stamp")[closed]),
            "closed": self._times(trades.last("stamp")),
            "profit": trades.profit[closed],
            **trades.prices,
            "quantity": _quantities(trades.prices["quantity"]),
            "entry_reason": self._texts(trades.first("label")[closed]),
            "exit_reason": self._texts(trades.last("label")),
            "return": trades.profit[closed] / trades.cost_basis[closed],
            "bars": (trades.last("bar") - trades.first("bar")[closed]).astype(np.int64),
            "worst_excursion": worst,
            "best_excursion": best,
        }
        return pd.DataFrame(columns).take(trades.closing_sequence).reset_index(drop=True)

    @cached_property
    def all_trades(self) -> pd.DataFrame:
        """`trades` and then the open ones, with the order behind each entry and exit.

        `_decided` is when the strategy placed it, and `_level` its stop or limit price. An exit
        that rested at a level was triggered by that, so it has no time; nor has a forced order.
        """
        trades, (first, last) = self._trades, self._placed
        still, sequence = np.flatnonzero(trades.is_open), trades.closing_sequence
        positions = [self._broker.ledger.positions[number] for number in trades.instrument[still]]
        opened = {
            "symbol": self._symbols(trades.instrument[still]),
            "side": _named((trades.side[still] > 0).astype(np.intp), ("short", "long")),
            "opened": self._times(trades.first("stamp")[still]),
            "profit": trades.profit[still],
            "quantity": np.array([abs(one.quantity) for one in positions], float),
            "entry_price": np.array([one.price for one in positions], float),
            "entry_reason": self._texts(trades.first("label")[still]),
            "return": trades.profit[still] / trades.cost_basis[still],
        }
        table = pd.concat([self.trades, pd.DataFrame(opened)], ignore_index=True)
        entries = trades.first("order")[np.append(trades.closed[sequence], still)]
        exits = np.append(trades.last("order")[sequence], np.full(len(still), -1))
        levels = np.append(np.where(last["stop"], last["stop"], last["limit"]), 0)
        never = np.iinfo(np.int64).min
        times = np.append(np.where(first["action"] == FORCED, never, first["time"]), never)
        for end, refs in ("entry", entries), ("exit", exits):
            at = pd.Index(last["order"]).get_indexer(refs)
            table[f"{end}_level"] = np.where(levels[at], levels[at], np.nan)
            table[f"{end}_decided"] = np.where(
                (levels[at] != 0) & (end == "exit"), never, times[at]
            )
        return table

    @property
    def order_levels(self) -> pd.DataFrame:
        """Each price at which a stop or limit order rested, after `since` and up to `until`."""
        events = self._log.orders.rows()
        events = events[(events["stop"] != 0) | (events["limit"] != 0)]
        filled = self._fills[self._fills["completes"]]
        at = pd.Index(filled["order"]).get_indexer(events["order"])
        ends = np.append(filled["time"], self.known_at)[at]
        following = pd.Series(events["time"]).groupby(events["order"]).shift(-1, fill_value=-1)
        is_target = events["label"] == self._log.texts.get("take_profit", -1)
        kinds = np.where(events["type"] == LIMIT, 2 + is_target, events["type"] >= TRAIL)
        columns = {
            "symbol": self._symbols(events["instrument"]),
            "kind": _named(kinds, ("stop", "trailing_stop", "limit", "take_profit")),
            "since": events["time"],
            "until": np.where(following < 0, ends, following),
            "level": np.where(events["stop"], events["stop"], events["limit"]),
        }
        table = pd.DataFrame(columns)
        return table[(events["status"] < COMPLETED) & (table["until"] > table["since"])]

    @property
    def trade_returns(self) -> tuple[Any, Floats, Any]:
        """Each round trip's instrument and return, and the stamps of those that have closed.

        The open ones come last, and are at the last price.
        """
        trades = self._trades
        sequence = trades.closing_sequence
        rows = np.append(trades.closed[sequence], np.flatnonzero(trades.is_open))
        returns = (trades.profit / trades.cost_basis)[rows]
        return trades.instrument[rows], returns, trades.last("stamp")[sequence]

    @cached_property
    def symbols(self) -> pd.DataFrame:
        """Each symbol's profit after charges and with its open position, the largest first."""
        events, ledger, trades = self._events, self._broker.ledger, self._trades
        count, numbers = len(ledger.positions), events["instrument"] + 1

        def total(values: Any) -> Floats:
            return np.bincount(numbers, values, count + 1)[1:].astype(float)

        profit = total(events["amount"])
        for position in ledger.held:
            profit[position.instrument.number] += ledger.value(position)
        columns = {
            "symbol": self._symbols(np.arange(count)),
            "profit": profit.round(8),
            "charges": total(events["commission"] + events["tax"]).round(8),
            "trades": np.bincount(trades.instrument[trades.closed], minlength=count),
        }
        table = pd.DataFrame(columns)
        return table.sort_values("profit", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def gains(self) -> pd.DataFrame:
        columns, texts = disposal_columns(self._broker, self._events)
        named = {name: _named(columns[name], texts) for name in ("symbol", "position", "rule")}
        return pd.DataFrame(columns | named | {"time": self._times(columns["time"])}, copy=False)

    @cached_property
    def positions(self) -> pd.DataFrame:
        ledger = self._broker.ledger
        rows = [
            (one.instrument.symbol, plain(one.quantity), one.price, ledger.mark(one.instrument))
            for one in ledger.held
        ]
        table = pd.DataFrame(rows, columns=["symbol", "quantity", "entry_price", "price"])
        notionals = [ledger.notional(one) for one in ledger.held]
        levels = list(map(self._broker.maintenance.liquidation_prices().get, ledger.held))
        return table.assign(
            value=np.array(notionals, float), liquidation_price=np.array(levels, float)
        )

    def _flow_total(self, name: str) -> float:
        own = self._flows["label"] == self._log.texts.get(name, -1)
        return round(fsum(self._flows["amount"][own].tolist()), 8)

    @cached_property
    def totals(self) -> dict[str, float]:
        """What was paid is positive, and so are the interest and dividends that were earned.

        `lot_rounding` is the share of the money meant for positions that whole lots left in cash.
        """
        paid = ("commission", "tax", "slippage")
        return {
            "starting_cash": self.starting_cash,
            **{name: round(float(self._events[name].sum()), 10) for name in paid},
            "borrow": 0.0 - self._flow_total("borrow"),
            FUNDING: 0.0 - self._flow_total(FUNDING),
            "interest": self._flow_total("interest"),
            "dividends": self._flow_total("dividend"),
            "capital_gains_tax": self._tax_owed - self._flow_total("capital_gains_tax"),
            "capital_gains_tax_owed": self._tax_owed,
            "deferred_tax": self.deferred_tax,
            "lot_rounding": self._log.lot_rounding.idle_share,
        }

    @cached_property
    def charges(self) -> dict[str, float]:
        return {name: round(float(amounts.sum()), 10) for name, amounts in self._charges.items()}

    @cached_property
    def counts(self) -> dict[str, int]:
        orders, trades = self._log.orders.columns(), self._trades
        return {
            "fills": int(np.count_nonzero(self._is_fill)),
            "trades": len(trades.closed),
            "winning_trades": trades.winners,
            "orders": int(np.count_nonzero(orders["action"] <= FORCED)),
            "refused": int(np.count_nonzero(orders["status"] >= MARGIN)),
        }

    @cached_property
    def cost_notes(self) -> list[str]:
        """What the summary says of the rules in force, which a strategy may have replaced."""
        rules = dict.fromkeys(one.rules for one in self._broker.instruments)
        return [note for one in rules for note in one.notes(self._timeline.days[self._first])]

    @cached_property
    def notes(self) -> list[str]:
        """What a reader of the result should know about how it came about."""
        if not self._end:
            return []
        broker, config, flows = self._broker, self._broker.config, self._flows
        notes = [*self.cost_notes, *self._log.lot_rounding.notes()]
        if config.capital_gains:
            notes += broker.taxes.book().notes(self._timeline.days[self._first])
        notes += (note for one in broker.instruments for note in one.notes)
        notes += filter(None, map(self._leftover, broker.ledger.held))
        lent = flows["instrument"][flows["label"] == self._log.texts.get("borrow", -1)]
        if (lent >= 0).any() and config.borrow_rate is None and (rate := config.yearly_borrow_rate):
            notes.append(f"Shorts cost {rate:.1%} a year. Set `borrow_rate` under `broker`.")
        if (lent < 0).any() and config.leverage > 1 and "loan_rate" not in config.model_fields_set:
            rate = config.loan_rate
            notes.append(f"Borrowed cash cost {rate:.1%} a year. Set `loan_rate` under `broker`.")
        return list(dict.fromkeys(notes + self._log.notes))

    def _leftover(self, position: Position) -> str | None:
        tape = position.instrument.tape
        if not position.size:
            left = np.format_float_positional(position.quantity, trim="-")
            return f"{left} {tape.symbol} is left over: too little to sell."
        if self.known_at - tape.known_at[tape.cursor.index] >= tape.length:
            return f"{tape.symbol}'s bars end before the others'; it is valued at its last close."
        return None
