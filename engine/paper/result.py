"""An account's result, as a backtest's, from its journal alone."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foretrade.engine.backtesting.benchmark import Benchmark, benchmark_for
from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.project import Plan
from foretrade.engine.core.broker import Broker
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.core.events import EventColumns, Rows
from foretrade.engine.core.risk import RiskState
from foretrade.engine.core.tape import view
from foretrade.engine.paper import format_1
from foretrade.engine.paper.clerk import clerk_for
from foretrade.engine.paper.events import load_events
from foretrade.engine.paper.identity import recorded_plan
from foretrade.engine.paper.status import status_of
from foretrade.engine.paper.store import FORECAST_COLUMNS, AccountError, Changes, Input, reading
from foretrade.engine.paper.streams import Stream, prices_of, read_streams
from foretrade.engine.reports.result import ReportedResult, save_run
from foretrade.engine.results.csv_files import write_csv
from foretrade.engine.results.simulation import Simulation
from foretrade.engine.results.statement import Statement
from foretrade.feeds.atomic import replacing
from foretrade.feeds.bars import Bars
from foretrade.feeds.errors import UserError
from foretrade.feeds.time.clock import Times, merged
from foretrade.feeds.time.periods import closes_of
from foretrade.strategies.history import history_of


def stretches(inputs: list[Input], kind: str, times: Times) -> Any:
    """For each step, given by its time, whether an input of this kind covers it."""
    covered = np.zeros(len(times), bool)
    for one in inputs:
        if one.kind == kind:
            span = [one.time - 1, one.time] if one.value is None else [one.time, one.value]
            covered[slice(*times.searchsorted(span, "right"))] = True
    return covered


def order_stamps(broker: Broker, placed: Rows | EventColumns) -> Times:
    """An order has the stamp of its step or, if its symbol's bar came late, of that bar."""
    timeline = broker.timeline
    stamps = view(timeline.stamps)[view(timeline.known_at).searchsorted(placed["time"])]
    for instrument in broker.instruments:
        tape: Any = instrument.tape
        bars, own = history_of(tape.data), placed["instrument"] == instrument.number
        if (late := bars.known_at != closes_of(bars)).any():
            rows = np.flatnonzero(own & np.isin(placed["time"], bars.known_at[late]))
            bar = bars.known_at.searchsorted(placed["time"][rows])
            stamps[rows] = bars.frame.index.asi8[bar]
    return stamps


class PaperStatement(Statement):
    def __init__(
        self, broker: Broker, inputs: list[Input], state: dict[str, Any], closes: Times
    ) -> None:
        """`closes` are the times of the steps that a backtest of the same bars has."""
        super().__init__(broker)
        self._tax_owed = state["tax_owed"]  # as recorded: this broker's tax book has paid no bills
        if "cost_notes" in state:  # this broker's terms are the entry's, not the strategy's own
            self.cost_notes = state["cost_notes"]
        self._levels = {one["symbol"]: one.get("liquidation_price") for one in state["positions"]}
        self._caught_up = stretches(inputs, "caught_up", view(broker.timeline.known_at))
        steps = slice(self._first, self._end)
        times, stamps = view(self._timeline.known_at)[steps], view(self._timeline.stamps)[steps]
        # A late bar's step that shares the stamp of the step before it replaces it.
        self._shown = np.append(np.isin(times[1:], closes) | (stamps[1:] != stamps[:-1]), True)
        self.closes = closes[np.maximum(closes.searchsorted(times[self._shown], "right") - 1, 0)]
        """For each row of `equity`, the latest of a backtest's steps."""

    @cached_property
    def positions(self) -> pd.DataFrame:
        table = super().positions
        levels = np.array([self._levels.get(symbol) for symbol in table["symbol"]], float)
        return table.assign(liquidation_price=levels)

    @cached_property
    def fills(self) -> pd.DataFrame:
        steps = self._steps(self._fills["time"])
        return super().fills.assign(caught_up=self._caught_up[steps])

    @cached_property
    def orders(self) -> pd.DataFrame:
        placed = self._placed[0]
        times = self._times(order_stamps(self._broker, placed))
        caught_up = self._caught_up[self._steps(placed["time"])]
        return super().orders.assign(time=times, caught_up=caught_up)


@dataclass(frozen=True, eq=False, repr=False)
class PaperResult(ReportedResult):
    """It has no `strategy`: what that found was recorded when the account last stopped."""

    is_live = True

    meta: dict[str, Any] = field(default_factory=dict)
    streams: list[Stream] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    forecast_rows: list[tuple[Any, ...]] = field(default_factory=list)
    broker: Any = None
    """It has every recorded event."""

    @cached_property
    def _closes(self) -> Times:
        statement = self.simulation.statement
        assert isinstance(statement, PaperStatement)
        return statement.closes

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        table = pd.DataFrame(self.forecast_rows, columns=FORECAST_COLUMNS)
        numbers = dict.fromkeys({*FORECAST_COLUMNS} - {"time", "symbol", "action"}, float)
        return table.astype(numbers).assign(
            time=self.streams[0].index(table["time"].to_numpy(np.int64))
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        account = self.meta["account"]
        paper = {key: account[key] for key in ("source", "fills", "opened")}
        timeline, changes = self.broker.timeline, []
        for period in self.meta["periods"]:
            if period.get("change"):
                stamp = timeline.stamps[timeline.step_at(period["time"])]
                time = self.streams[0].index(np.array([stamp]))[0].isoformat()
                changes.append({"time": time, "text": period["change"]})
        return super().summary | {"paper": paper | {"changes": changes}}

    @cached_property
    def record(self) -> dict[str, Any]:
        return super().record | {"code_sha256": self.meta["periods"][-1]["identity"]["code"]}

    @property
    def recorded_bars(self) -> pd.DataFrame:
        """Every symbol's bars, the warm-up too, in a form that `--data` reads."""
        frames = [one.frame.assign(symbol=one.symbol).reset_index() for one in self.bars]
        table = pd.concat(frames, ignore_index=True)
        return table[["time", "symbol", *table.columns.drop(["time", "symbol"])]]

    def _ask(self, method: str, *arguments: Any) -> Any:
        return self.meta.get("findings", {}).get(method)

    def _notes(self) -> list[str]:
        own = self._ask("notes")
        notes = [*(own or ()), *super()._notes()]
        gaps = Counter(one.value[0] for one in self.inputs if one.kind == "gap")
        notes += [
            f"{name}'s source left {count:,} gap(s) in its bars." for name, count in gaps.items()
        ]
        return list(dict.fromkeys(notes))


@collector_slowed()
def read_result(folder: str | Path) -> PaperResult:
    """The account up to its last commit, whether it is running, stopped or was killed."""
    folder = Path(folder)
    with reading(folder) as journal:
        journal.check()
        streams, forecasts = read_streams(journal.meta, journal.blocks()), journal.forecasts()
        if journal.version == 1:
            recorded = format_1.converted(journal, streams, folder)
        else:
            recorded = Changes(
                journal.meta, [], journal.inputs(), journal.events(), journal.texts()
            )
        meta, inputs, prices = recorded.meta, recorded.inputs, prices_of(streams)
        plan, saved = recorded_plan(meta, folder), meta["saved"]["broker"]
        broker = clerk_for(plan, prices, meta["state"])
        load_events(broker.log, recorded, [one.number for one in prices])
    timeline = broker.timeline
    # A symbol that was removed may have been settled after the others' last bar.
    timeline.move(timeline.step_at(broker.log.account.rows()["time"].max(initial=saved["time"])))
    broker.ledger.replay(broker.log.account.since(0))
    broker.log.notes += saved["notes"]
    broker.log.lot_rounding.add(**saved["lot_rounding"])
    broker.risk.state = RiskState(**saved["risk"])
    start = saved["time"] if saved["began"] is None else saved["began"]
    broker.first_step = None if saved["began"] is None else timeline.step_at(start)
    bars = [stream.bars() for stream in prices if stream.length]
    closes = merged(one.known_at for one in bars)
    statement = PaperStatement(broker, inputs, meta["state"], closes)
    simulation = Simulation(None, start, statement, meta["saved"].get("own_costs", {}))
    followed = [streams[number] for number in meta["periods"][-1]["streams"]]
    series = {stream.name: stream.series() for stream in followed if stream.is_series}
    sides = simulation, _benchmark(plan, bars, simulation), series
    return PaperResult(
        plan.name, plan.entry, bars, *sides, meta, streams, inputs, forecasts, broker
    )


def _benchmark(plan: Plan, bars: list[Bars], simulation: Simulation) -> Benchmark:
    """A benchmark's own data is not in the journal, and the account must open without it."""
    try:
        benchmark = Runner().benchmark(plan, bars)
        benchmark.check_covers(simulation.start, simulation.end)
    except UserError as error:
        default = benchmark_for(plan.entry, bars)
        return replace(default, note=f"It is compared with {default.name} for now: {error}")
    return benchmark


def write_files(folder: Path) -> PaperResult:
    """Write a backtest's files beside the journal, and the bars as bars.csv."""
    result = read_result(folder)
    save_run(result, folder, status_of(result.meta))
    try:
        with replacing(folder / "bars.csv") as draft:
            write_csv(result.recorded_bars, draft)
    except OSError as error:
        raise AccountError(f"cannot write {folder / 'bars.csv'}: {error.strerror}") from error
    return result
