"""Runs plans: loads their data, builds their strategy, and simulates it beside buy-and-hold."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import backtrader as bt

from foretrade.engine.backtesting.benchmark import Benchmark, benchmark_for, min_order
from foretrade.engine.backtesting.cache import ForecastCache
from foretrade.engine.backtesting.dry_run import dry_run
from foretrade.engine.backtesting.simulate import simulate
from foretrade.engine.backtesting.terms import TermsLoader, terms_key
from foretrade.engine.config.nodes import Node
from foretrade.engine.config.project import Plan
from foretrade.engine.config.user_code import UserCode, params_for
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.costs.trading_rules import trading_rules
from foretrade.engine.reports.result import ReportedResult
from foretrade.feeds.bars import RAW_CLOSE, Bars
from foretrade.feeds.config import DataConfig
from foretrade.feeds.folders import cache_folder
from foretrade.feeds.load import bars_from_frames, load_bars
from foretrade.feeds.progress import Progress
from foretrade.feeds.series import Series, checked_series, load_series
from foretrade.feeds.terms import FUNDING
from foretrade.feeds.universe import Universe, load_universe
from foretrade.strategies.build import Context, build_strategy, check_strategy, with_own
from foretrade.strategies.outside import with_series

Built = tuple[type[bt.Strategy], dict[str, Any]]

_SOURCES_KEPT = 16


def _round_trip_cost(broker: BrokerConfig, bars: Bars) -> float:
    """The cost of buying and then selling, as a share of the value, at the first bar's rates."""
    terms = trading_rules(broker.costs_for(bars.terms), bars.instrument)
    charges = terms.round_trip_rate(bars.index[0].toordinal())
    return charges + 2 * broker.slippage + broker.spread


def check_plan(plan: Plan, bars: list[Bars] | None = None) -> None:
    """Check all that needs no run. A `class`, or a model's library, is imported for that."""
    code = UserCode.of(plan.entry, plan.folder)
    with plan.pointing():
        if plan.entry.form == "class":
            with _own_class(plan, code):
                pass
        else:
            config = plan.entry.universe
            universe = load_universe(config, plan.folder) if config and bars else None
            check_strategy(plan.entry, _columns(bars, universe) if bars else None, code=code)


class Runner:
    """Runs any number of plans, and reads the data that they share only once."""

    def __init__(
        self, jobs: int | None = None, cache: bool = True, progress: Progress | None = None
    ) -> None:
        self.jobs, self.progress = jobs or -1, progress
        self.cache = ForecastCache(cache_folder() / "forecasts") if cache else None
        self._loaded: dict[str, Any] = {}

    @collector_slowed()
    def run(
        self, plan: Plan, bars: list[Bars] | None = None, start: int | None = None
    ) -> ReportedResult:
        """Backtest the plan on its own data, or on `bars`. Before `start` they only warm up."""
        entry = plan.entry
        bars = self.bars(plan) if bars is None else bars
        series, benchmark = self.series(plan, bars), self.benchmark(plan, bars)
        start = entry.first_decision(bars, start)
        if entry.trade_from and start and start > max(one.known_at[-1] for one in bars):
            raise plan.error("`trade_from` is after the last bar", "trade_from")
        with self.strategy(plan, bars, series) as (strategy, params):
            simulation = simulate(
                bars, strategy, params, entry.broker, entry.risk, start, self.progress
            )
        benchmark.check_covers(simulation.start, simulation.end)
        return ReportedResult(plan.name, entry, bars, simulation, benchmark, series)

    def bars(self, plan: Plan, frames: Any = None) -> list[Bars]:
        """The plan's own data, or else `frames`, with each symbol's terms."""
        prices = self.prices(plan, frames)
        self.terms(plan).check_names(prices)
        return self.with_terms(plan, prices)

    def terms(self, plan: Plan) -> TermsLoader:
        return TermsLoader(
            plan,
            lambda data: self._once(load_bars, data, plan.folder, self.progress),
            self.progress,
        )

    def with_terms(self, plan: Plan, prices: list[Bars]) -> list[Bars]:
        """The bars of one account, with their terms."""
        terms = self.terms(plan)

        def attach(*_: Any) -> tuple[list[Bars], list[Bars]]:
            return terms.attach(prices, plan.entry.data, terms.currency(prices)), prices

        bars = self._once(attach, (id(prices), terms_key(plan)), plan.folder)[0]
        terms.check_margin(bars)
        return bars

    @collector_slowed()
    def prices(self, plan: Plan, frames: Any = None) -> list[Bars]:
        data = plan.entry.data
        if frames is not None:
            return bars_from_frames(frames, data)
        if data.source is None:
            raise plan.error(
                "no prices: give `data` a file, sample, exchange or yahoo, or pass --data", "data"
            )
        return self._once(load_bars, data, plan.folder, self.progress)

    def benchmark(self, plan: Plan, bars: list[Bars]) -> Benchmark:
        entry, own = plan.entry, None
        if isinstance(entry.benchmark, DataConfig):
            own = self._once(load_bars, entry.benchmark, plan.folder, self.progress)
            terms = self.terms(plan)
            currency = terms.currency(bars) or terms.currency(own)
            own = terms.attach(own, entry.benchmark, currency, is_benchmark=True)
        context = Context(universe=self.universe(plan, bars))
        if entry.universe and entry.universe.where:  # it may read all that a rule can
            series, code = self.series(plan, bars), UserCode.of(entry, plan.folder)
            context = with_own(entry, self.context(plan, bars, series, code))
        found = benchmark_for(entry, bars, own, context)
        notes = context.universe.notes(bars) if context.universe else []
        return replace(found, note=" ".join(notes)) if notes else found

    def universe(self, plan: Plan, bars: list[Bars]) -> Universe | None:
        if plan.entry.universe is None:
            return None
        universe = self._once(load_universe, plan.entry.universe, plan.folder)
        universe.check([one.symbol for one in bars])
        return universe

    def series(self, plan: Plan, bars: list[Bars]) -> dict[str, Series]:
        configs = plan.entry.series.items()
        series = {name: self._once(load_series, config, plan.folder) for name, config in configs}
        return checked_series(bars, series, plan.entry.series)

    @contextmanager
    def strategy(
        self,
        plan: Plan,
        bars: list[Bars],
        series: Mapping[str, Series],
        code: UserCode | None = None,
        context: Context | None = None,
    ) -> Iterator[Built]:
        """The plan's class and parameters. Run it inside the block, which locates its errors."""
        code = code or UserCode.of(plan.entry, plan.folder)
        with plan.pointing():
            if plan.entry.form == "class":
                with _own_class(plan, code.fresh(), series) as built:
                    yield built
            else:
                symbols = [one.symbol for one in bars]
                context = context or self.context(plan, bars, series, code)
                columns = _columns(bars, context.universe)
                check_strategy(plan.entry, columns, load_model=False, symbols=symbols)
                yield build_strategy(plan.entry, context)

    def context(
        self, plan: Plan, bars: list[Bars], series: Mapping[str, Series], code: UserCode | None
    ) -> Context:
        broker = plan.entry.broker
        return Context(
            series=series,
            min_order=min_order(broker),
            leverage=broker.leverage,
            short=bool(broker.short),
            round_trip_cost=_round_trip_cost(broker, bars[0]),
            dry_run=partial(dry_run, broker),
            universe=self.universe(plan, bars),
            jobs=self.jobs,
            progress=self.progress,
            cache=self.cache,
            code=code,
        )

    def _once(self, load: Callable[..., Any], config: Any, folder: Any, *more: Any) -> Any:
        key = repr((config, folder, id(getattr(config, "frame", None))))
        found = self._loaded.pop(key, None)
        self._loaded[key] = load(config, folder, *more) if found is None else found
        if len(self._loaded) > _SOURCES_KEPT:
            del self._loaded[next(iter(self._loaded))]
        return self._loaded[key]


def _columns(bars: list[Bars], universe: Universe | None) -> set[str]:
    names = {column for each in bars for column in each.columns}
    names.update(FUNDING for each in bars if each.terms and each.terms.funding)
    names.update(universe.columns if universe else ())
    return names | {RAW_CLOSE} if "split" in names else names


@contextmanager
def _own_class(plan: Plan, code: UserCode, series: Mapping[str, Series] = {}) -> Iterator[Built]:
    with code.active() if isinstance(plan.entry.class_, str) else nullcontext():
        yield own_class(plan, code, series)


def own_class(plan: Plan, code: UserCode, series: Mapping[str, Series]) -> Built:
    """The user's class and its parameters. Run it inside `code.active`."""
    named, source = plan.entry.class_, plan.source.children.get("params", Node({}))
    strategy = named if isinstance(named, type) else code.strategy(named)
    params = params_for(strategy, plan.entry.params, source)
    return with_series(strategy, series) if series else strategy, params
