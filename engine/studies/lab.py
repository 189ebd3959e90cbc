"""Runs variants on a study's data sets, sharing all that they have in common."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.user_code import UserCode
from foretrade.engine.studies.baselines import Baselines
from foretrade.engine.studies.config import RANKING_METRICS
from foretrade.engine.studies.data import StudyData
from foretrade.engine.studies.datasets import FEWEST_BARS, Dataset, Span
from foretrade.engine.studies.design import Design, learns
from foretrade.engine.studies.diagnostics import Diagnostics
from foretrade.engine.studies.grid import Variant
from foretrade.engine.studies.resume import Checkpoint
from foretrade.engine.studies.runs import VariantRun
from foretrade.engine.studies.trading import Case, Invalid, Request, SpanTrader, Trace
from foretrade.feeds.errors import DataError, UserError
from foretrade.feeds.folders import cache_folder
from foretrade.feeds.progress import Progress
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.pool import Failure, Flow, Pool, Task
from foretrade.strategies.sizing import MANAGEMENT_KEYS
from foretrade.strategies.versions import digest

if TYPE_CHECKING:
    from foretrade.engine.studies.forecasting import Family, Retable
    from foretrade.strategies.forecast.walk import Outputs

# Every run's returns are kept for the tests, and a walk-forward forecaster's output too.
MAX_BYTES = 4_000_000_000
# The most variants and about the most bars of a task; and of one that has only rules.
_A_TASK, _A_TASK_OF_RULES = (8, 50_000), (32, 300_000)
_TASKS_A_WORKER = 4
# Between rules or classes, these change nothing but the trades.
_TRADING_KEYS = {"params", "rules", "short", "fill", *MANAGEMENT_KEYS}
# Fitting to a bar is at least as much work as trading this many.
_BARS_A_FIT = 10

Runs = dict[tuple[Variant, Dataset], VariantRun]
Keep = Callable[[Variant, Span, VariantRun], None]


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    cache: bool = True
    scheduler: str | None = None
    progress: Progress | None = None
    frames: Any = None
    """Prices from Python, in place of the entries' own."""
    retable: Retable | None = None
    """Changes each table of features and outcomes, to test a paper's labels."""
    errors: bool = False
    """Keep the size of each price forecast's error."""


class Lab:
    """Use it in a `with` block, which ends its workers and keeps an unfinished study's runs."""

    def __init__(self, design: Design, options: Options) -> None:
        self.design, self.options = design, options
        self.runner = Runner(1, options.cache, options.progress)
        self.pool = Pool(options.jobs or -1)
        self.data = StudyData(design, self.runner, options.frames)
        self.diagnostics = Diagnostics()
        name = digest(design.name, str(design.folder.absolute()))[:16]
        self._checkpoint = (
            Checkpoint(cache_folder() / "unfinished" / name) if options.cache else None
        )
        self._models: dict[str, Any] = {}
        self.baselines = Baselines(self.runner)
        self._done = self._total = 0
        self._codes: dict[Any, UserCode] = {}
        design.check(self.data.load)

    def __enter__(self) -> Self:
        if self.options.scheduler:
            from foretrade.engine.studies.cluster import Cluster

            self.pool.workers = Cluster(self.options.scheduler)
        return self

    def __exit__(self, kind: type | None, *_: Any) -> None:
        if self._checkpoint:
            self._checkpoint.save() if kind else self._checkpoint.discard()
        self.pool.close(abandon=kind is not None)

    def runs(self, variants: Sequence[Variant], kept: int = 0, measured: bool = False) -> Runs:
        """Each variant, walk-forward over all of each data set.

        Runs that are to be `measured` over all of it are so as they end, while others trade.
        """
        runs: Runs = {}

        def keep(variant: Variant, span: Span, run: VariantRun) -> None:
            runs[variant, run.dataset] = run
            if measured:
                run.trading(span)

        self.evaluate(variants, "walk_forward", keep, kept)
        return runs

    def rerun_from_cash(self, runs: Runs, spans: Mapping[Dataset, Span]) -> Runs:
        """New runs over just the span, of those whose tax or earlier ruin would cross its ends."""
        groups: dict[tuple[Dataset, int], list[Case]] = defaultdict(list)
        for (variant, dataset), run in runs.items():
            if (span := spans.get(dataset)) is None or run.trace.start >= span.end:
                continue
            is_earlier = run.trace.start < span.start
            is_taxed = run.request.plan.entry.broker.capital_gains
            if (is_taxed and (is_earlier or run.trace.end > span.end)) or (
                is_earlier and run.is_ruined_by(span.start)
            ):
                groups[dataset, id(run.bars)].append(Case(variant, dataset, run.bars, run.request))
        reruns: Runs = {}

        def keep(variant: Variant, _: Span, again: VariantRun) -> None:
            key = variant, again.dataset
            reruns[key] = replace(runs[key], trace=again.trace)

        if groups:
            self._done, self._total = 0, sum(map(len, groups.values()))
            flows = (self._trade(cases, spans[key[0]], keep) for key, cases in groups.items())
            size = sum(len(one) for cases in groups.values() for case in cases for one in case.bars)
            self.pool.run(flows, size)
        return reruns

    def evaluate(self, variants: Sequence[Variant], kind: str, keep: Keep, kept: int = 0) -> None:
        """Hand `keep` each run as it ends. `kept` variants' runs are in memory already."""
        spans = self.data.spans(kind)
        self._refuse_too_large(variants, len(variants) + kept, spans, kind)
        self._done, self._total = 0, len(variants) * sum(map(len, spans.values()))
        flows = (
            self._forecast(family, cases, span, keep) if family else self._trade(cases, span, keep)
            for dataset, own in spans.items()
            for groups in [self.cases(variants, dataset, kind, len(own))]
            for span in own
            for family, cases in groups
        )
        bars = sum(len(one) * len(own) for dataset, own in spans.items() for one in dataset.bars)
        fits = any(map(learns, {id(one.base): one.base for one in variants}.values()))
        self.pool.run(flows, bars * len(variants) * (_BARS_A_FIT if fits else 1))

    def cases(
        self,
        variants: Sequence[Variant],
        dataset: Dataset,
        kind: str,
        spans: int = 0,
        check_all: bool = False,
    ) -> list[tuple[Family | None, list[Case]]]:
        """The variants in groups that share their bars and, if they forecast, their fits.

        Of those that differ only in how they trade, just one is checked here, unless `check_all`.
        """
        groups: dict[tuple[Family | None, int], list[Case]] = defaultdict(list)
        families, ranked = None, self.design.config.metric in RANKING_METRICS
        layers = [dataset.layer] if dataset.layer.children else []
        firsts: dict[tuple[Any, ...], Case] = {}
        for variant in variants:
            if (first := firsts.get(alike := _apart_from_trading(variant))) and not check_all:
                request = replace(first.request, variant=variant, layers=layers)
                groups[None, id(first.bars)].append(Case(variant, dataset, first.bars, request))
                continue
            try:
                plan = variant.plan(*layers)
                bars = self.data.bars_of(plan, dataset)
                series = self.runner.series(plan, bars)
                self.data.notes |= dict.fromkeys(
                    note for one in series.values() for note in one.notes
                )
                code = UserCode.of(plan.entry, plan.folder)
                code = self._codes.setdefault(code.named, code)
                _ = code.key  # read the files now, so that an edit cannot split the study
                case = Case(variant, dataset, bars, Request(plan, series, code))
                if learns(plan) or plan.entry.forecasters or (ranked and plan.entry.portfolio):
                    from foretrade.engine.studies.forecasting import Families

                    families = families or Families(kind, self._models, self.options.retable)
                    with self.runner.strategy(plan, bars, series, code) as (_, params):
                        prepared = families.add(plan.entry, bars, params["context"], ranked)
                    made, case.member, case.forecasts = prepared
                    case.request = replace(case.request, outputs=made)
                elif plan.entry.form in ("rules", "class") and not plan.entry.universe:
                    firsts[alike] = case
                groups[case.member and case.member.family, id(bars)].append(case)
            except UserError as error:
                self.diagnostics.failures[variant, dataset] = str(error)
                self._advance(spans)
        return [(family, cases) for (family, _), cases in groups.items()]

    def _forecast(self, family: Family, cases: list[Case], span: Span, keep: Keep) -> Flow:
        from foretrade.engine.studies.forecasting import by_symbol

        outputs: Outputs = {}
        walk = family.walk(span, self.runner.cache)
        try:
            yield from walk.tasks(family.tables, outputs)
        except UserError as error:
            outputs = dict.fromkeys(family.models, Failure.of(error))
        yield None
        walk.finish(family.tables, outputs)
        self.diagnostics.work.update(walk.work)
        decided = []
        for case in cases:
            assert case.member is not None
            own = outputs[case.member.model]
            try:
                with case.request.plan.pointing():
                    if isinstance(own, Failure):
                        raise StrategyError(*own)
                    forecasts = case.member.decided(own)
            except UserError as error:
                self._finish(case, span, keep, Failure.of(error))
                continue
            made = {**case.request.outputs, "": by_symbol(family.tables, own)}
            request = replace(case.request, outputs=made)
            decided.append(replace(case, request=request, forecasts=forecasts))
        yield from self._trade(decided, span, keep)

    def _trade(self, cases: list[Case], span: Span, keep: Keep) -> Iterator[Task]:
        def done(batch: list[Case], number: int, trace: Trace | Failure) -> None:
            case = batch[number]
            self.diagnostics.work["runs"] += not isinstance(trace, Invalid)
            if self._checkpoint and _can_resume(case) and isinstance(trace, Trace):
                self._checkpoint.put(case, span, trace)
            self._finish(case, span, keep, trace)

        left = []
        for case in cases:
            checkpoint = self._checkpoint if _can_resume(case) else None
            if checkpoint and (trace := checkpoint.get(case, span)):
                self._finish(case, span, keep, trace)
            else:
                left.append(case)
        if not left:
            return
        trader, size = SpanTrader(left[0].bars, span), self._task_size(left)
        for batch in (left[at : at + size] for at in range(0, len(left), size)):
            requests = [case.request for case in batch]
            # Another process cannot rebuild a class that was typed into this one.
            local = any(isinstance(one.plan.entry.class_, type) for one in requests)
            yield Task(SpanTrader.trade, (trader,), requests, partial(done, batch), local)

    def _task_size(self, cases: list[Case]) -> int:
        """Rules are quick, so a task takes more of them, where that keeps no worker idle."""
        bars, pool = sum(map(len, cases[0].bars)), self.pool
        usual, larger = (min(most, n // bars + 1) for most, n in (_A_TASK, _A_TASK_OF_RULES))
        if any(
            one.request.plan.entry.form != "rules" or one.request.runs_users_code for one in cases
        ):
            return usual
        cores = pool.jobs if pool.jobs > 0 else os.cpu_count() or 1
        tasks = _TASKS_A_WORKER * (pool.workers.count if pool.workers else cores)
        return max(usual, min(larger, len(cases) // tasks))

    def _finish(self, case: Case, span: Span, keep: Keep, trace: Trace | Failure) -> None:
        if isinstance(trace, Trace) and not len(trace.returns.before_tax):
            trace = Failure("its warm-up lasts until the last bar; it needs more data")
        if isinstance(trace, Failure):
            self.diagnostics.failures.setdefault((case.variant, case.dataset), trace.message)
        else:
            self.diagnostics.count_refusals(trace)
            keep(
                case.variant,
                span,
                VariantRun(case.dataset, case.bars, case.request, trace, case.forecasts),
            )
        self._advance(1)

    def _advance(self, runs: int) -> None:
        self._done += runs
        if self.options.progress and runs:
            self.options.progress(self.design.name, self._done, self._total)

    def survivors(
        self, variants: Sequence[Variant], kind: str
    ) -> tuple[list[Variant], list[Dataset]]:
        return self.diagnostics.survivors(variants, self.data.spans(kind))

    def common_span(self, dataset: Dataset, runs: Runs, variants: Sequence[Variant]) -> Span:
        """From when the last of the variants could decide."""
        slowest = max(variants, key=lambda variant: runs[variant, dataset].trace.start)
        span = Span(runs[slowest, dataset].trace.start, dataset.whole.end)
        needed = max(FEWEST_BARS, 2 * self.design.config.protocol.folds)
        if (left := len(dataset.clock[span.of(dataset.clock)])) < needed:
            raise DataError(
                f"once {slowest.label} has warmed up, {dataset.name} has {left} bars left to "
                f"compare on, and {needed} are needed. Use more data, or drop that variant."
            )
        return span

    def summary(self) -> dict[str, Any]:
        return self.diagnostics.summary([*self.data.notes, *self.baselines.notes])

    def _refuse_too_large(
        self,
        variants: Sequence[Variant],
        count: int,
        spans: Mapping[Dataset, list[Span]],
        kind: str,
    ) -> None:
        bars = sum(len(one.clock[span.of(one.clock)]) for one, own in spans.items() for span in own)
        bases = {id(variant.base): variant.base for variant in variants}.values()
        size = bars * count * (100 if kind == "walk_forward" and any(map(learns, bases)) else 32)
        if size > MAX_BYTES:
            raise self.design.error(
                f"{count:,} variants on {bars:,} bars would need {size / 1e9:,.1f} GB of "
                f"memory, and the limit is {MAX_BYTES / 1e9:g}. Use fewer of either"
            )


def _apart_from_trading(variant: Variant) -> tuple[Any, ...]:
    """The same for variants that have the same data and account."""
    others = (one for one in variant.layers if one[0].partition(".")[0] not in _TRADING_KEYS)
    return id(variant.base), *((key, id(node)) for key, node in others)


def _can_resume(case: Case) -> bool:
    """A forecaster resumes from its cached forecasts; code from Python has no files to hash."""
    entry = case.request.plan.entry
    from_python = any(map(callable, (entry.class_, *entry.functions.values())))
    return not case.request.outputs and case.forecasts is None and not from_python
