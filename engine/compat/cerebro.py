"""The stand-in for `bt.Cerebro`: backtrader's set-up interface, with our loop and broker."""

from __future__ import annotations

import collections.abc
import sys
from collections.abc import Generator, Sequence
from contextlib import suppress
from itertools import count, product
from typing import Any

import backtrader as bt

from foretrade.engine.compat.broker import BacktraderBroker
from foretrade.engine.compat.feeds.bars_feed import BareFeed
from foretrade.engine.compat.feeds.loading import LoadedFeeds
from foretrade.engine.compat.feeds.reading import changed
from foretrade.engine.compat.feeds.zones import localizing
from foretrade.engine.compat.order_review import review_orders
from foretrade.engine.compat.plotting import load_plotting
from foretrade.engine.compat.run import Run
from foretrade.engine.compat.strategy import make_trading
from foretrade.engine.core.collector import collector_slowed
from foretrade.feeds.errors import UserError
from foretrade.feeds.progress import Progress
from foretrade.strategies.planned import PlannedStrategy


class Cerebro(bt.Cerebro):
    """Runs backtrader programs unchanged. docs/backtrader.md lists what differs on purpose."""

    params: Any = (("notice", True),)

    strats: list[Any]
    notice: str | None = None
    """How the last `run` departed from backtrader's, if it did."""
    current_run: Run | None = None
    keeps_orders = True
    """Whether `broker.orders` and the observers know the orders of a strategy that never looks."""
    bare_feeds: Sequence[BareFeed] = ()
    """More symbols after `datas`, for a built-in strategy on bars that do not grow."""
    _feeds: LoadedFeeds | None = None
    _results: Generator[list[Any], None, None] | None = None

    def __init__(self, **unknown: Any) -> None:
        _refuse_options("Cerebro()", unknown.keys())
        super().__init__()
        self._stop_asked = False
        self.runwriters: list[Any] = []
        self.setbroker(BacktraderBroker())

    def __getstate__(self) -> dict[str, Any]:
        """The set-up without any run, and without counters, which Python stops pickling."""
        dropped = ("runstrats", "runningstrats", "stcount", "_dataid", "_results", "current_run")
        state = {name: value for name, value in vars(self).items() if name not in dropped}
        return state | {"_pretimers": self._own_timers(), "_timers": [], "_timerscheat": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _dataid=count(len(state["datas"]) + 1))

    def setbroker(self, broker: Any) -> Any:
        if type(broker) is bt.brokers.BackBroker:
            broker.__class__ = BacktraderBroker
            vars(broker).pop("cash")
            broker.init()
        if not isinstance(broker, BacktraderBroker):
            raise UserError(f"{type(broker).__name__}: only the simulated broker is supported")
        return super().setbroker(broker)

    broker = property(bt.Cerebro.getbroker, setbroker)

    @property
    def is_running(self) -> bool:
        return self.current_run is not None

    def addstore(self, store: Any) -> None:
        raise UserError("addstore is not supported: no order ever leaves the simulator")

    def runstop(self) -> None:
        if self.current_run:
            self.current_run.loop.stopped = True
        else:
            self._stop_asked = True

    def optstrategy(self, strategy: Any, *arguments: Any, **keywords: Any) -> None:
        super().optstrategy(strategy, *arguments, **keywords)
        self.strats[-1] = list(self.strats[-1])  # backtrader's iterator lasts for one run only

    def run(self, **settings: Any) -> Any:
        _refuse_options("cerebro.run()", settings.keys() - set(self.params._getkeys()))
        self.p.__dict__.update(settings)
        self._most_cores, strategies = self.p.maxcpus, self.strats[:]
        self.notice = None
        try:
            # backtrader's `run` sets up the writers and signals, and asks for each result in turn.
            with changed(self.p, maxcpus=1, objcache=False), collector_slowed():
                results = super().run()
        finally:
            if self._results:
                self._results.close()
            self.strats, self._feeds, self._results = strategies, None, None
        if self.notice and self.p.notice:
            print(self.notice, file=sys.stderr)
        return results

    def runstrategies(self, iterstrat: Any, predata: bool = False) -> list[Any]:
        if not self._dooptimize:
            return self.run_once(iterstrat).strategies
        if self._results is None:
            from foretrade.engine.compat.optimizing import Sweep  # it imports multiprocessing

            self._feeds = LoadedFeeds(self.datas)
            self._results = Sweep(self, list(product(*self.strats))).results(self._most_cores)
        return next(self._results)

    def run_once(self, entries: Any) -> Run:
        run = self.open_run(entries)
        run.loop.stopped, self._stop_asked = run.loop.stopped or self._stop_asked, False
        self.complete(run)
        if not self.notice and not all(isinstance(one, PlannedStrategy) for one in run.strategies):
            review_orders(run.broker, self.broker.p, self.broker.differences)
            self.notice = self.broker.differences.notice()
        return run

    def plot(self, plotter: Any = None, *arguments: Any, **options: Any) -> Any:
        if plotter is None:
            load_plotting(options.get("use"))
        with changed(self, _exactbars=0):  # every bar is kept, so there is always a chart
            return super().plot(plotter, *arguments, **options)

    def open_run(self, entries: Any, start: int | None = None, growing: bool = False) -> Run:
        """Load the feeds and start the strategies, each given as (class, arguments, keywords)."""
        if self._ohistory or self._fhistory:
            raise UserError("add_order_history and set_fund_history are not supported")
        for option in ("oldsync", "lookahead"):
            if getattr(self.p, option):
                raise UserError(f"{option} is not supported")
        self._pretimers = self._own_timers()
        self._init_stcount()
        if self.p.cheat_on_open and self.p.broker_coo:
            self.broker.set_coo(True)
        feeds = self._feeds or LoadedFeeds(self.datas, self.bare_feeds)
        return Run(self, feeds, entries, start, growing)

    def _own_timers(self) -> list[Any]:
        return [timer for timer in self._pretimers if timer.p.owner is self]

    def complete(self, run: Run, progress: Progress | None = None, end: int = sys.maxsize) -> None:
        """Take a run to its end. Strategies are stopped even after an error or Ctrl-C."""
        try:
            run.advance(progress, end)
        except BaseException:
            with suppress(Exception):  # a `stop` that expects a whole run must not hide the cause
                run.finish()
            raise
        run.finish()
        if self.runwriters:
            self.stop_writers(run.strategies)

    def make_strategy(self, kind: Any, arguments: Any, keywords: Any) -> bt.Strategy:
        # backtrader finds a strategy's Cerebro by looking for `self` in the calling frames.
        # Its `bindlines` looks for Iterable where Python had it until 3.9.
        with changed(collections, Iterable=collections.abc.Iterable):
            return make_trading(kind, *self.datas, *arguments, **keywords)

    def equip(self, strategy: Any, number: int) -> None:
        """Give a strategy the observers, indicators, analyzers and sizer that were added here."""
        if self.p.tradehistory:
            strategy.set_tradehistory()
        for multi, kind, arguments, keywords in self.observers:
            strategy._addobserver(multi, kind, *arguments, **keywords)
        for kind, arguments, keywords in self.indicators:
            strategy._addindicator(kind, *arguments, **keywords)
        for kind, arguments, keywords in self.analyzers:
            strategy._addanalyzer(kind, *arguments, **keywords)
        if sizer := self.sizers.get(number, self.sizers.get(None)):
            strategy._addsizer(sizer[0], *sizer[1], **sizer[2])
        zone = self.datas[self.p.tz]._tz if isinstance(self.p.tz, int) else localizing(self.p.tz)
        strategy._settz(zone or strategy.broker.core.timeline.zone)

    def start_extras(self, strategies: list[Any]) -> None:
        """Start the writers and the timers."""
        for writer in self.runwriters:
            if writer.p.csv:
                for source in (*(data for data in self.datas if data.csv), *strategies):
                    writer.addheaders(source.getwriterheaders())
            writer.start()
        for timer in self._pretimers:
            timer.p.tzdata = localizing(timer.p.tzdata)
            timer.start(self.datas[0])
        self._timerscheat = [timer for timer in self._pretimers if timer.p.cheat]
        self._timers = [timer for timer in self._pretimers if not timer.p.cheat]

    @property
    def acts_before_next(self) -> bool:
        """Whether a strategy can be called on a step before its indicators have moved."""
        return bool(self._pretimers or self.p.cheat_on_open)

    @property
    def acts_before_fills(self) -> bool:
        return bool(self._timerscheat or self.p.cheat_on_open)

    def tell_status(self, data: Any, status: int, arguments: Any, keywords: Any) -> None:
        self._notify_data(data, status, *arguments, **keywords)
        for strategy in self.runningstrats:
            strategy.notify_data(data, status, *arguments, **keywords)

    def before_fills(self, strategies: list[Any], now: float) -> None:
        sizer, ledger = self.broker.core.sizer, self.broker.core.ledger
        sizer.bar_has_opened, ledger.bar_is_open = not self.broker.p.coo, True
        self._check_timers(strategies, now, cheat=True)
        if self.p.cheat_on_open:
            for strategy in strategies:
                strategy._oncepost_open()
        sizer.bar_has_opened = ledger.bar_is_open = False

    def after_fills(self, strategies: list[Any], now: float) -> None:
        self._check_timers(strategies, now, cheat=False)


def _refuse_options(place: str, unknown: Any) -> None:
    if unknown:
        raise UserError(f"{place} has no option {', '.join(map(repr, sorted(unknown)))}")
