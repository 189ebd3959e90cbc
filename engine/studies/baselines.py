"""The benchmark beside each run: over the same span, with the same costs."""

from dataclasses import replace
from typing import Any

import numpy as np

from foretrade.engine.backtesting.benchmark import Benchmark, benchmark_key
from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.project import Plan
from foretrade.engine.results.conduct import Conduct
from foretrade.engine.results.simulation import Simulation
from foretrade.engine.studies.datasets import Span
from foretrade.engine.studies.runs import Figures, VariantRun
from foretrade.engine.studies.trading import TRADE, Trace, cut
from foretrade.feeds.bars import Bars


class Baselines:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._benchmarks: dict[Any, Benchmark] = {}
        self._keys: dict[int, tuple[Plan, str]] = {}
        self._runs: dict[Any, VariantRun] = {}
        self._figures: dict[tuple[VariantRun, VariantRun], Figures] = {}
        self._notes: dict[str, tuple[int, list[str]]] = {}

    @property
    def notes(self) -> list[str]:
        """What the broker has to say about its costs, and the benchmarks about their universes."""
        of_costs = [note for _, notes in self._notes.values() for note in notes]
        return [*of_costs, *(one.note for one in self._benchmarks.values() if one.note)]

    def benchmark(self, run: VariantRun) -> Benchmark:
        plan = run.request.plan
        if id(plan) not in self._keys:
            self._keys[id(plan)] = plan, benchmark_key(plan.entry)
        if (key := (id(run.bars), self._keys[id(plan)][1])) not in self._benchmarks:
            self._benchmarks[key] = self._runner.benchmark(plan, run.bars)
        return self._benchmarks[key]

    def held(self, run: VariantRun, span: Span) -> VariantRun:
        benchmark = self.benchmark(run)
        deposits = tuple(
            (at, amount) for at, amount in run.trace.deposits if span.start <= at <= span.end
        )
        cash, own_costs = run.trace.cash, run.trace.own_costs
        key = run.dataset, benchmark, span[:2], cash, deposits, tuple(own_costs.items())
        if key not in self._runs:
            benchmark.check_covers(span.start, span.end)
            bars = cut(benchmark.bars, span)
            held = replace(benchmark.paying(own_costs), bars=bars)
            simulation = held.run(*span[:2], cash, deposits)
            trace = Trace.of(simulation, bars, Conduct())._replace(trades=_holds(simulation, bars))
            self._runs[key] = VariantRun(run.dataset, benchmark.bars, run.request, trace)
            # The notes name the first day, so only the earliest span's are kept.
            costs = repr(benchmark.broker)
            notes = span.start, simulation.statement.notes
            self._notes[costs] = min(self._notes.get(costs, notes), notes)
        return self._runs[key]

    def beside(self, run: VariantRun, span: Span, within: Span | None = None) -> Figures:
        """The run's figures, with the naive forecast's and the benchmark's under `baseline`.

        For a part of a longer span, that is `within`, the benchmark has bought already.
        """
        own = self.held(run, span)
        whole = self.held(run, within) if within and within != span else own
        if (own, whole) not in self._figures:
            # ACARR counts a trade when it ends, so each part needs a trade of its own.
            self._figures[own, whole] = whole.trading(span) | {"acarr": own.trading(span)["acarr"]}
        if own is not whole and run.trace.returns.is_taxed:
            self._notes["folds"] = 0, ["The figures of single folds are before capital-gains tax."]
        scores = run.scores(span)
        baseline = self._figures[own, whole] | scores.get("baseline", {})
        return run.trading(span) | scores | {"baseline": baseline}


def _holds(simulation: Simulation, bars: list[Bars]) -> np.ndarray:
    """Each symbol from its first purchase to the end, as one open trade.

    The account's own trades are trimmed and added to, so their returns are not the symbols'.
    """
    statement, holds = simulation.statement, []
    numbers = {one.symbol: number for number, one in enumerate(bars)}
    fills, values = statement.fills, statement.fill_values
    stamps, prices = fills["time"].array.asi8, fills["price"].to_numpy()
    charges = fills["commission"].to_numpy() + fills["tax"].to_numpy()
    for fill, symbol in fills["symbol"].drop_duplicates().items():
        one = bars[numbers[symbol]]
        row = one.stamps.searchsorted(stamps[fill])
        closes = one.continuous_columns["close"]
        last = closes[one.known_at.searchsorted(simulation.end, "right") - 1]
        paid = prices[fill] * (1 + charges[fill] / values[fill])
        growth = one.columns["close"][row] / paid * last / closes[row]
        holds.append((numbers[symbol], simulation.end, growth - 1, False))
    return np.array(holds, TRADE)
