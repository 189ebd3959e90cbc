"""One variant's pass through the broker, cut down to what a study needs. It runs on any worker."""

from __future__ import annotations

import gc
import json
import pickle
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.backtesting.simulate import cerebro_for, simulation_of
from foretrade.engine.config.nodes import Node
from foretrade.engine.config.project import Plan
from foretrade.engine.config.user_code import UserCode
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.core.sizing import WARMING_UP
from foretrade.engine.metrics.performance import Returns
from foretrade.engine.results.conduct import Conduct, conduct_of
from foretrade.engine.results.simulation import Simulation
from foretrade.engine.results.summary import account_returns, closes_of, deposits_of
from foretrade.engine.studies.datasets import Dataset, Span
from foretrade.engine.studies.grid import Variant
from foretrade.feeds.bars import Bars
from foretrade.feeds.errors import UserError
from foretrade.feeds.series import Series
from foretrade.strategies.context import Context
from foretrade.strategies.expressions.sharing import SharedValues
from foretrade.strategies.pool import Failure

if TYPE_CHECKING:
    from foretrade.engine.studies.forecasting import Member
    from foretrade.engine.studies.forecasts import Forecasts

TRADE = np.dtype([("symbol", "i8"), ("end", "i8"), ("return", "f8"), ("is_closed", "?")])
"""A round trip: its symbol's place among the bars, and its end as `known_at`."""


class Trace(NamedTuple):
    """An account's course."""

    start: int
    """When it could first decide, as `known_at`."""
    end: int
    trades: np.ndarray
    """Of `TRADE`."""
    cash: float
    """What it started with."""
    refused: int
    too_early: int
    """How many of the refused orders were placed before `start`."""
    deposits: list[tuple[int, float]]
    own_costs: Mapping[str, float]
    conduct: Conduct
    returns: Returns
    """One for each bar after `start`."""

    def packed(self) -> bytes:
        """As JSON, and then the arrays. Nothing is pickled."""
        head = json.dumps([*self[:2], len(self.trades), *self[3:-1], self.returns.is_taxed])
        rows = map(np.ascontiguousarray, self.returns[: 1 + self.returns.is_taxed])
        return b"".join([head.encode(), b"\0", self.trades.tobytes(), *(one.data for one in rows)])

    @classmethod
    def unpacked(cls, packed: bytes) -> Trace:
        head, _, arrays = packed.partition(b"\0")
        start, end, count, *fields, conduct, is_taxed = json.loads(head)
        trades = np.frombuffer(arrays, TRADE, count)
        rows = list(np.frombuffer(arrays[trades.nbytes :]).reshape(1 + is_taxed, -1))
        returns = Returns(rows[0], rows[-1])
        return cls._make([start, end, trades, *fields, Conduct(*conduct), returns])

    @classmethod
    def of(cls, simulation: Simulation, bars: list[Bars], conduct: Conduct) -> Trace:
        statement = simulation.statement
        refused = statement.counts["refused"]
        return cls(
            simulation.start,
            simulation.end,
            _trades_of(simulation, bars),
            statement.starting_cash,
            refused,
            refused and statement.refused_because(WARMING_UP),
            deposits_of(statement, closes_of(simulation, bars)),
            simulation.own_costs,
            conduct,
            account_returns(statement).after_first(),
        )


def _trades_of(simulation: Simulation, bars: list[Bars]) -> np.ndarray:
    symbols, returns, stamps = simulation.statement.trade_returns
    trades, closed = np.zeros(len(symbols), TRADE), len(stamps)
    trades["symbol"], trades["end"], trades["return"] = symbols, simulation.end, returns
    trades["end"][:closed], trades["is_closed"][:closed] = stamps, True
    for number, rows in by_symbol(symbols[:closed]):
        own = bars[number].stamps
        rows = rows[stamps[rows] <= own[-1]]  # a delisted symbol is settled after its last bar
        trades["end"][rows] = bars[number].known_at[own.searchsorted(stamps[rows])]
    return trades


def by_symbol(symbols: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each symbol with its rows, in the sequence in which they first appear."""
    rows, counts = symbols.argsort(kind="stable"), np.bincount(symbols).tolist()
    ends = enumerate(zip(counts, accumulate(counts), strict=True))
    groups = [(number, rows[end - count : end]) for number, (count, end) in ends if count]
    return sorted(groups, key=lambda group: group[1][0])


@dataclass(frozen=True)
class Request:
    plan: Plan
    series: Mapping[str, Series]
    code: UserCode
    outputs: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    """The forecasts that have been made for it, by forecaster and symbol."""
    variant: Variant | None = None
    """Given where `plan` is that of another variant, with the same data and account. The worker
    then checks this one's settings, over the data set's `layers`."""
    layers: Sequence[Node] = ()

    @property
    def runs_users_code(self) -> bool:
        entry = self.plan.entry
        return any((entry.class_, entry.functions, entry.model is not None, entry.forecasters))

    def checked(self) -> Plan:
        return self.variant.plan(*self.layers) if self.variant else self.plan

    def with_cash(self, cash: float) -> Request:
        entry = (plan := self.checked()).entry
        entry = entry.model_copy(update={"broker": entry.broker.model_copy(update={"cash": cash})})
        return replace(self, plan=replace(plan, entry=entry), variant=None)


@dataclass(eq=False)
class Case:
    """One variant on one data set."""

    variant: Variant
    dataset: Dataset
    bars: list[Bars]
    request: Request
    member: Member | None = None
    forecasts: Forecasts | None = None


class Invalid(Failure):
    """Settings that were refused before any run."""


Stages = Generator[None, None, Trace | Failure]


def cut(bars: list[Bars], span: Span) -> list[Bars]:
    """Each symbol's bars up to the span's end.

    One that has none keeps its later bars, since it still has its share of the account.
    """
    stops = (int(one.known_at.searchsorted(span.end, "right")) for one in bars)
    return [
        one[:stop] if 0 < stop < len(one) else one for one, stop in zip(bars, stops, strict=True)
    ]


class SpanTrader:
    """The bars of a span, on which variants trade."""

    def __init__(self, bars: list[Bars], span: Span) -> None:
        # With no start, a strategy that never warms up is an error, not a flat account.
        self._start = span.start if any(one.known_at[0] < span.start for one in bars) else None
        self._bars, self._span = cut(bars, span), span
        self._shared = SharedValues(self._bars)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is sent the same again goes on with what it has worked out of the bars."""
        return _received, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self._bars, self._span), pickle.HIGHEST_PROTOCOL)

    def trade(self, requests: list[Request], sell_out: bool = False) -> list[Trace | Failure]:
        """The runs go through each stage together, while its code is in the processor's cache.

        That saves a fifth of a short run's time. A user's code runs alone, as it may keep state.
        """
        runner, contexts = Runner(jobs=1, cache=False), dict[int, Context]()

        def stages(request: Request) -> Stages:
            try:
                plan = request.checked()
            except UserError as error:
                return Invalid(str(error))
            yield
            if (key := id(request.plan)) not in contexts:
                context = runner.context(request.plan, self._bars, request.series, request.code)
                contexts[key] = replace(context, outputs=request.outputs, shared=self._shared)
            bars, entry = self._bars, plan.entry
            with runner.strategy(plan, bars, request.series, request.code, contexts[key]) as built:
                yield
                cerebro = cerebro_for(bars, entry.broker, entry.risk, built[0])
                yield
                start = entry.first_decision(bars, self._start)
                run = cerebro.open_run([(built[0], (), built[1])], start)
                yield
                cerebro.complete(run, None, self._span.end)
                simulation = simulation_of(run, sell_out)
            yield
            return Trace.of(simulation, bars, conduct_of(entry, simulation, bars))

        results: list[Trace | Failure] = []
        alone = any(one.runs_users_code for one in requests)
        with redirect_stdout(sys.stderr), collector_slowed():
            for group in ([one] for one in requests) if alone else [requests]:
                results += _in_step(list(map(stages, group)))
                gc.collect(0)  # all of these runs is still young, and the next take its memory
        return results


@lru_cache(maxsize=1)
def _received(pickled: bytes) -> SpanTrader:
    return SpanTrader(*pickle.loads(pickled))


def _in_step(runs: list[Stages]) -> list[Trace | Failure]:
    results: dict[Stages, Trace | Failure] = {}
    try:
        while unfinished := [run for run in runs if run not in results]:
            for run in unfinished:
                try:
                    next(run)
                except StopIteration as end:
                    results[run] = end.value
                except Exception as error:
                    results[run] = Failure.of(error)
    finally:
        for run in runs:
            run.close()
    return [results[run] for run in runs]
