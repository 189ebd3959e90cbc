"""Runs a plan as a backtest does, and records each decision as it is made."""

from __future__ import annotations

import os
from bisect import bisect_right
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from foretrade.engine.audit.decisions import Decisions, Order, Track
from foretrade.engine.audit.perturbation import World
from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.backtesting.simulate import cerebro_for
from foretrade.engine.config.project import Plan
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.events import CANCEL_REQUESTED, PLACED
from foretrade.engine.core.order import TYPE_NAMES
from foretrade.feeds.bars import Bars
from foretrade.strategies.planned import PlannedStrategy


class Memory(dict[str, np.ndarray]):
    """Forecasts of this audit alone: those on disk could hide a model that is not repeatable."""

    put = dict.__setitem__


class Trials:
    """Each run loads the user's class anew, so that nothing is carried from one to the next."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        self._plan, self._runner, self._memory = plan, runner, Memory()
        self.count = 0

    def run(
        self, world: World, until: int | None = None, start: int | None = None, fresh: bool = False
    ) -> Decisions:
        """The decisions up to the time `until`. A `fresh` run fits every model again.

        `stop` is not called: it decides nothing, and may overwrite files of the user's.
        """
        entry = self._plan.entry
        bars = [one[:] for one in world.bars]  # a class may write into the frames
        start = entry.first_decision(bars, start)
        if until is not None:  # with a start, too few bars to decide on are no error
            start = start or min(int(one.known_at[0]) for one in bars)
        self.count += 1
        with (
            open(os.devnull, "w", encoding="utf-8") as nowhere,
            redirect_stdout(nowhere),
            redirect_stderr(nowhere),
            self._runner.strategy(self._plan, bars, world.series) as (strategy, params),
        ):
            if entry.form != "class" and "context" in params:
                cache = None if fresh else self._memory
                params = params | {"context": replace(params["context"], cache=cache)}
            cerebro = cerebro_for(bars, entry.broker, entry.risk, strategy)
            run = cerebro.open_run([(strategy, (), params)], start)
            run.prepare()
            times = run.timeline.known_at
            run.run_until(len(times) if until is None else bisect_right(times, until))
        return Decisions(
            _orders(run.broker),
            _tracks(run.strategies[0], bars),
            np.array(times),
            np.array(run.timeline.stamps),
            run.timeline.zone,
            len(times) - 1 if run.broker.first_step is None else run.broker.first_step,
            run.broker.cheats_on_close,
        )


def _orders(broker: Broker) -> list[Order]:
    """What the strategy asked for, as it was then."""
    orders = []
    for event in broker.log.orders.since(0):
        if event.action in (PLACED, CANCEL_REQUESTED):
            action = "cancel " * (event.action == CANCEL_REQUESTED) + (
                "buy" if event.side > 0 else "sell"
            )
            prices = tuple(price for price in (event.stop, event.limit) if price)
            terms = TYPE_NAMES[event.type], event.quantity, prices
            orders.append(
                Order(event.time, broker.instruments[event.instrument].symbol, action, *terms)
            )
    return orders


def _tracks(strategy: Any, bars: list[Bars]) -> dict[tuple[str, str], Track]:
    series = strategy.decisions() if isinstance(strategy, PlannedStrategy) else {}
    return {
        (bars[number].symbol, name): Track(bars[number], values[: len(bars[number])])
        for (number, name), values in series.items()
    }
