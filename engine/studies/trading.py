"""One variant's pass through the broker, cut down to what a study needs. It runs on any worker."""

from __future__ import annotations

import json
import sys
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from foretrade.engine.backtesting.runner import Built, Runner
from foretrade.engine.backtesting.simulate import simulate
from foretrade.engine.config.project import Plan
from foretrade.engine.config.user_code import UserCode
from foretrade.engine.core.instrument import UnknownMaintenance
from foretrade.engine.core.sizing import WARMING_UP
from foretrade.engine.metrics.performance import Returns
from foretrade.engine.results.conduct import Conduct, conduct_of
from foretrade.engine.results.simulation import Simulation
from foretrade.engine.results.summary import account_returns, closes_of, deposits_of
from foretrade.engine.studies.datasets import Span
from foretrade.feeds.bars import Bars
from foretrade.feeds.series import Series
from foretrade.strategies.pool import Failure


class Trace(NamedTuple):
    """An account's course."""

    start: int
    """When it could first decide, as `known_at`."""
    end: int
    trades: list[tuple[str, int, float, bool]]
    """Each round trip's symbol, its end as `known_at`, its return, and whether it was closed."""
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

    def packed(self) -> np.ndarray:
        head = json.dumps([*self[:-1], self.returns.is_taxed]).encode()
        rows = np.array(self.returns if self.returns.is_taxed else self.returns[:1])
        return np.frombuffer(head + b"\0" + rows.tobytes(), np.uint8)

    @classmethod
    def unpacked(cls, array: np.ndarray) -> Trace:
        head, _, numbers = array.tobytes().partition(b"\0")
        *fields, conduct, is_taxed = json.loads(head)
        rows = list(np.frombuffer(numbers).reshape(1 + is_taxed, -1))
        return cls._make([*fields, Conduct(*conduct), Returns(rows[0], rows[-1])])

    @classmethod
    def of(cls, simulation: Simulation, bars: list[Bars], conduct: Conduct) -> Trace:
        statement = simulation.statement
        clocks = {one.symbol: (one.frame.index.asi8.data, one.known_at.data) for one in bars}
        trades = []
        for symbol, stamp, result in statement.trade_returns:
            stamps, known_at = clocks[symbol]
            if stamp is None:
                closed = simulation.end
            else:  # a delisted symbol is settled after its last bar
                closed = stamp if stamp > stamps[-1] else known_at[bisect_left(stamps, stamp)]
            trades.append((symbol, closed, result, stamp is not None))
        refused = statement.counts["refused"]
        return cls(
            simulation.start,
            simulation.end,
            trades,
            statement.starting_cash,
            refused,
            refused and statement.refused_because(WARMING_UP),
            deposits_of(statement, closes_of(simulation, bars)),
            simulation.own_costs,
            conduct,
            account_returns(statement).after_first(),
        )


@dataclass(frozen=True)
class Request:
    plan: Plan
    series: Mapping[str, Series]
    code: UserCode | None = None
    outputs: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    """The forecasts that have been made for it, by forecaster and symbol."""

    def with_cash(self, cash: float) -> Request:
        entry = self.plan.entry
        entry = entry.model_copy(update={"broker": entry.broker.model_copy(update={"cash": cash})})
        return replace(self, plan=replace(self.plan, entry=entry))


def cut(bars: list[Bars], span: Span) -> list[Bars]:
    """Each symbol's bars up to the span's end.

    One that has none keeps its later bars, since it still has its share of the account.
    """
    stops = (int(one.known_at.searchsorted(span.end, "right")) for one in bars)
    return [
        one[:stop] if 0 < stop < len(one) else one for one, stop in zip(bars, stops, strict=True)
    ]


def trade(
    bars: list[Bars], span: Span, requests: list[Request], sell_out: bool = False
) -> list[Trace | Failure]:
    results: list[Trace | Failure] = []
    # With no start, a strategy that never warms up is an error, not a flat account.
    start = span.start if any(one.known_at[0] < span.start for one in bars) else None
    bars = cut(bars, span)
    for request in requests:
        entry = request.plan.entry
        try:
            with redirect_stdout(sys.stderr), _strategy(request, bars) as (strategy, params):
                simulation = simulate(
                    bars,
                    strategy,
                    params,
                    entry.broker,
                    entry.risk,
                    entry.first_decision(bars, start),
                    end=span.end,
                    sell_out=sell_out,
                )
            results.append(Trace.of(simulation, bars, conduct_of(entry, simulation, bars)))
        except UnknownMaintenance:
            raise
        except Exception as error:
            results.append(Failure.of(error))
    return results


@contextmanager
def _strategy(request: Request, bars: list[Bars]) -> Iterator[Built]:
    runner = Runner(jobs=1, cache=False)
    with runner.strategy(request.plan, bars, request.series, request.code) as (strategy, params):
        if request.outputs:
            params = params | {"context": replace(params["context"], outputs=request.outputs)}
        yield strategy, params
