"""Picks settings on past bars, and trades each pick on the later bars that it never saw."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np

from foretrade.engine.metrics.performance import Returns
from foretrade.engine.results.conduct import Conduct
from foretrade.engine.studies.datasets import FEWEST_BARS, Dataset, Span, combined
from foretrade.engine.studies.design import Design
from foretrade.engine.studies.entry_yaml import entry_yaml
from foretrade.engine.studies.evidence import Calendar, over_cash
from foretrade.engine.studies.forecasts import Forecasts, Succession
from foretrade.engine.studies.grid import Variant
from foretrade.engine.studies.lab import Lab, Options, Runs
from foretrade.engine.studies.results import TuneResult, variant_row
from foretrade.engine.studies.runs import (
    TRADING_METRICS,
    Figures,
    VariantRun,
    mean_figures,
    merit,
    sign_of,
)
from foretrade.engine.studies.trading import TRADE, SpanTrader, Trace
from foretrade.feeds.errors import UserError
from foretrade.strategies.pool import Failure

_AFTER_TAX = ("total_return", "cagr")


@dataclass(frozen=True)
class _Pick:
    variant: Variant
    past: Span
    test: Span
    merit: float


def run_tuning(design: Design, options: Options | None = None) -> TuneResult:
    if design.config.protocol.kind == "monte_carlo":
        message = "tuning goes forward in time: use the protocol `walk_forward` or `holdout`"
        raise design.error(message, "protocol")
    if not design.grids[1:] and not design.grids[0].axes:
        message = "there is nothing to tune. Give values to try, as in --vary params.n=10,20,30"
        raise design.error(message)
    search = None
    if design.config.trials:
        from foretrade.engine.studies.search import Search

        search = Search(design.grids, design.config.seed)
    first = search.start(design.config.trials or 0) if search else design.variants()
    with Lab(design, options or Options()) as lab:
        return _Tuning(lab, first).result(search)


class _Tuning:
    """Each variant runs once over all the bars. A run is causal, so its past is all a pick sees."""

    def __init__(self, lab: Lab, first: list[Variant]) -> None:
        self.lab, self.config = lab, lab.design.config
        self.metric, self.in_sample = self.config.metric, self.config.protocol.kind == "in_sample"
        is_whole = self.in_sample and self.metric in TRADING_METRICS
        self.runs, self.tried = lab.runs(first, measured=is_whole), dict.fromkeys(first)
        sound, self.datasets = lab.survivors(first, "walk_forward")
        self.data = combined(self.datasets)
        self.begin = self.data.whole.start
        if not is_whole:
            own = [lab.common_span(one, self.runs, sound) for one in self.datasets]
            self.begin = min(span.start for span in own)
        self.spans = self._on_each(Span(self.begin, self.data.whole.end))
        self.runs |= lab.rerun_from_cash(self.runs, self.spans)

    def result(self, search: Any) -> TuneResult:
        folds, picks = self._folds(), []
        for number, (past, test) in enumerate(folds):
            if search:  # half the trials before the first pick, and the rest evenly
                share = (1 + number / (len(folds) - 1)) / 2 if folds[1:] else 1
                search.go_on(round((self.config.trials or 0) * share), partial(self._merits, past))
            variants = list(self.tried)
            merits = self._merits(past, variants)
            if max(merits) == -np.inf:
                raise self.lab.design.error(f"no variant has a {self.metric} to pick by", "metric")
            picks.append(_Pick(variants[int(np.argmax(merits))], past, test, max(merits)))
        order = np.argsort(np.negative(merits), kind="stable")
        ranked = [variants[one] for one in order if self._is_sound(variants[one])]
        winner, past = picks[-1].variant, picks[-1].past

        if self.in_sample:  # as in its backtest, the benchmark gets no head start
            own = [self.lab.common_span(one, self.runs, [winner]) for one in self.datasets]
            first = max(min(span.start for span in own), past.start)
            picks[0] = replace(picks[0], test=Span(first, past.end))

        on_past = self._taxed_at_end(past, ranked)
        runs = {variant: [on_past[variant, one] for one in self.datasets] for variant in ranked}

        tested = Span(picks[0].test.start, picks[-1].test.end)
        followed = [self._follow(one, picks) for one in self.datasets if _inside(one, tested)]
        calendar, parts = Calendar(self.data, [tested], self.config), []
        for run in followed:
            span = _within(run.dataset, tested)
            parts.append(calendar.part(run, self.lab.baselines, span))
        figures = self._figures(followed, tested, tested)
        if not self.datasets[1:]:
            span = _within(followed[0].dataset, tested)
            figures = figures | {"final_equity": followed[0].final_equity(span)}
        label = winner.label if self.in_sample else "Out of sample"
        excess = (
            [over_cash(run.times(past), run.returns(past), run.riskless(past)) for run in own]
            for own in runs.values()
        )
        summary = {
            "name": self.lab.design.name,
            "search": "optuna" if search else "grid",
            "in_sample": self.in_sample,
            "metric": self.metric,
            "higher_is_better": sign_of(self.metric) > 0,
            "datasets": [dataset.name for dataset in self.datasets],
            "best": winner.label,
            "winner_yaml": entry_yaml(winner, list(self.lab.design.layers.values())),
            "past": self.data.dates(past),
            "variants": [variant_row(one, self._figures(runs[one], past, past)) for one in ranked],
            "folds": [
                self.data.dates(pick.test)
                | {"variant": pick.variant.label, "past": sign_of(self.metric) * pick.merit}
                | self._figures(followed, pick.test, tested)
                for pick in ([] if self.in_sample else picks)
            ],
            "result": self.data.dates(tested) | figures,
            "overfitting": Calendar(self.data, [past], self.config).overfitting(excess, len(runs))
            | {"intervals": calendar.intervals(parts)},
            "benchmark": {"name": parts[0].rival},
            "verdict": calendar.verdict([parts], figures, "The tuned strategy", label),
            **self.lab.summary(),
        }
        return TuneResult(summary, calendar.curves(parts))

    def _folds(self) -> list[tuple[Span, Span]]:
        """The bars that each pick is made on, and those that it then trades."""
        protocol, clock = self.config.protocol, self.data.clock
        whole = Span(self.begin, self.data.whole.end)
        if self.in_sample:
            return [(whole, whole)]
        if protocol.kind == "holdout":
            tests = [Span(*self.data.spans(protocol, 0)[0][:2])]
        else:
            tests = whole.parts(clock, protocol.folds + 1)[1:]
        if (bars := len(clock[Span(self.begin, tests[0].start).of(clock)])) < FEWEST_BARS:
            message = f"after warm-up, the first pick would have {bars} bars to go by"
            raise self.lab.design.error(f"{message}. Use more data, or fewer folds", "protocol")
        return [(Span(self.begin, test.start), test) for test in tests]

    def _on_each(self, span: Span) -> dict[Dataset, Span]:
        """The span on the closes of each data set that has bars in it."""
        return {one: _within(one, span) for one in self.datasets if _inside(one, span)}

    def _is_sound(self, variant: Variant) -> bool:
        return all((variant, dataset) in self.runs for dataset in self.datasets)

    def _merits(self, past: Span, variants: list[Variant]) -> list[float]:
        if new := [variant for variant in dict.fromkeys(variants) if variant not in self.tried]:
            runs = self.lab.runs(new, kept=len(self.tried))
            self.runs |= runs | self.lab.rerun_from_cash(runs, self.spans)
            self.tried |= dict.fromkeys(new)
        measure: Callable[[VariantRun, Span], Figures] = VariantRun.scores
        if self.metric in TRADING_METRICS:
            measure = partial(VariantRun.trading, metric=self.metric)
        spans = self._on_each(past)
        runs = self._taxed_at_end(past, variants) if self.metric in _AFTER_TAX else self.runs
        return [
            merit(
                mean_figures([measure(runs[v, one], s) for one, s in spans.items()]),
                self.metric,
            )
            if self._is_sound(v)
            else -np.inf
            for v in variants
        ]

    def _taxed_at_end(self, past: Span, variants: list[Variant]) -> Runs:
        """The runs, of which the taxed ones stop at the end of `past` to show what they owe."""
        own = product(filter(self._is_sound, variants), self.datasets)
        runs = {key: self.runs[key] for key in own}
        return runs | self.lab.rerun_from_cash(runs, self._on_each(past))

    def _figures(self, runs: list[VariantRun], span: Span, within: Span) -> Figures:
        own = [(run, run.dataset) for run in runs if _inside(run.dataset, span)]
        return mean_figures(
            [
                self.lab.baselines.beside(run, _within(one, span), _within(one, within))
                for run, one in own
            ]
        )

    def _follow(self, dataset: Dataset, picks: list[_Pick]) -> VariantRun:
        """The account of someone who followed the picks. A new pick starts from its cash."""
        last = self.runs[picks[-1].variant, dataset]
        if self.in_sample:
            return last
        stints = []
        for variant, same in groupby(picks, lambda pick: pick.variant):
            tests = [pick.test for pick in same]
            if _inside(dataset, span := Span(tests[0].start, tests[-1].end)):
                stints.append((self.runs[variant, dataset], _within(dataset, span)))
        cash = equity = stints[0][0].trace.cash
        returns, traces, trades, numbers = [], [], [np.zeros(0, TRADE)], dict[str, int]()
        for run, span in stints:
            if run.trace.start >= span.end or equity <= 0:  # still warming up, or ruined
                idle = np.zeros(len(run.times(span)))
                returns.append(Returns(idle, idle))
                continue
            requests = [run.request.with_cash(equity)]
            (trace,) = SpanTrader(run.bars, span).trade(requests, sell_out=span != stints[-1][1])
            if isinstance(trace, Failure):
                raise UserError(trace.message)
            stint = replace(run, trace=trace)
            returns.append(stint.returns(span))
            equity = stint.final_equity(span)
            traces.append(trace)
            own = np.array([numbers.setdefault(one.symbol, len(numbers)) for one in run.bars])
            trace.trades["symbol"] = own[trace.trades["symbol"]]  # picks may differ in their data
            trades.append(trace.trades)
            self.lab.diagnostics.count_refusals(trace)
        before, after = map(np.concatenate, zip(*returns, strict=True))
        trace = Trace(
            stints[0][1].start,
            stints[-1][1].end,
            np.concatenate(trades),
            cash,
            0,
            0,
            [one for trace in traces for one in trace.deposits],
            last.trace.own_costs,
            Conduct.joined([trace.conduct for trace in traces]),
            Returns(before, after if any(one.is_taxed for one in returns) else before),
        )
        scored = [
            (run.forecasts, span) for run, span in stints if isinstance(run.forecasts, Forecasts)
        ]
        forecasts = Succession(scored) if len(scored) == len(stints) else None
        bars = self.lab.runner.with_terms(last.request.plan, dataset.bars)
        return VariantRun(dataset, bars, last.request, trace, forecasts)


def _within(dataset: Dataset, span: Span) -> Span:
    """The span, moved to closes of this data set."""
    rows = span.of(dataset.clock)
    return Span(int(dataset.clock[max(rows.start - 1, 0)]), int(dataset.clock[rows.stop - 1]))


def _inside(dataset: Dataset, span: Span) -> bool:
    rows = span.of(dataset.clock)
    return rows.stop - max(rows.start, 1) > 0
