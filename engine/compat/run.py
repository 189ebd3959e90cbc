"""A run on our Cerebro: backtrader's strategies and lines, set on the core's loop and broker."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from contextlib import suppress
from sys import maxsize
from typing import Any

import backtrader as bt
import numpy as np

from foretrade.engine.compat.analyzers.hooks import overrides
from foretrade.engine.compat.drivers import Driver
from foretrade.engine.compat.feeds.feed_tape import FeedTape, float_dates
from foretrade.engine.compat.feeds.loading import LoadedFeeds
from foretrade.engine.compat.feeds.replay import Replay
from foretrade.engine.compat.lines.sealing import Seals, name_lines
from foretrade.engine.compat.planned_driver import PlannedDriver
from foretrade.engine.core import snapshot
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.core.loop import Loop
from foretrade.engine.core.sizing import WARMING_UP
from foretrade.engine.core.tape import append, view
from foretrade.engine.core.timeline import Timeline
from foretrade.feeds.errors import DataError, UserError
from foretrade.feeds.progress import Progress
from foretrade.strategies.planned import PlannedStrategy

_STEPS_A_REPORT = 50_000


class Run:
    """One pass of some strategies over a Cerebro's feeds, on a fresh account.

    A backtest calls `advance` once. A paper account is `growing`: it calls `advance` again whenever
    its feeds have taken more bars. Bars known before `start` only warm the strategies up.
    """

    def __init__(
        self, cerebro: Any, feeds: LoadedFeeds, entries: Any, start: int | None, growing: bool
    ) -> None:
        self._cerebro, self._start, self._growing = cerebro, start, growing
        is_planned = all(
            isinstance(kind, type) and issubclass(kind, PlannedStrategy) for kind, *_ in entries
        )
        self.tapes = feeds.tapes(shared=is_planned and not growing)
        self.timeline = Timeline(self.tapes, growing)
        self._dates = self.tapes[0].dates if self.timeline.in_step else array("d")
        self._add_dates()
        self.broker = cerebro.broker.open_account(self.timeline, len(entries))
        self.broker.deposits.counts_warm_up = start is None
        self.strategies: list[Any] = cerebro.broker.owners
        self.loop, self._notices = Loop(self.broker), cerebro.broker.notices
        self._seals = Seals(cerebro.broker.differences)
        for kind, case in feeds.differences:
            cerebro.broker.differences.note(kind, case)
        if cerebro.keeps_orders or not is_planned:
            self.broker.orders.keep_history()
        self._statuses = sorted(feeds.statuses, key=lambda status: status[0])[::-1]
        self._replays: list[Replay] = []
        cerebro.current_run = self
        try:
            for tape in self.tapes[: len(cerebro.datas)]:
                self._seal_feed(tape)
            self._drivers = self._start_strategies(entries)
        except BaseException:
            self._seals.release()
            cerebro.current_run = None
            raise

    def _add_dates(self) -> None:
        if len(self._dates) < len(self.timeline):
            append(self._dates, float_dates(view(self.timeline.stamps)[len(self._dates) :]))

    def _seal_feed(self, tape: FeedTape) -> None:
        # A subclass may name a line again, so a name can have two.
        lines = list(zip(tape.data.getlinealiases(), tape.data.lines.lines, strict=False))
        stamps = tape.stamps
        tape.data._tick_values = {name: line.array for name, line in lines}
        if tape.forming:
            bars, columns = tape.forming
            self._replays.append(replay := Replay(tape.cursor, bars))
            tape.replay_cursor, stamps = replay.cursor, replay.line(view(stamps))
            for name, line in lines:
                line.array = replay.line(columns.get(name, view(line.array)))
        for name, line in lines:
            self._seals.line(line, tape.shown, stamps if name == "datetime" else None)
        self._seals.group(tape.data)

    def _strategy_clock(self) -> tuple[Any, Any, Any]:
        """Its cursor, dates and stamps. A replayed bar that only changes adds no row to it."""
        timeline = self.timeline
        if not self._replays:
            return timeline.clock, self._dates, timeline.stamps
        is_new = np.zeros(len(timeline), bool)
        for tape in self.tapes:
            is_new[view(tape.shown.steps)] = True
        self._replays.append(replay := Replay(timeline.clock, np.cumsum(is_new) - 1))
        return replay.cursor, replay.line(view(self._dates)), replay.line(view(timeline.stamps))

    def _start_strategies(self, entries: Any) -> list[Driver]:
        cerebro = self._cerebro
        cerebro.runningstrats = self.strategies
        for kind, arguments, keywords in entries:
            with suppress(bt.errors.StrategySkipError):
                self.strategies.append(strategy := cerebro.make_strategy(kind, arguments, keywords))
                if isinstance(strategy, PlannedStrategy):
                    self._check_feeds_for(strategy)
        drivers: list[Driver] = []
        clock, dates, stamps = self._strategy_clock()
        for strategy in self.strategies:
            strategy.lines.datetime.array = dates
            self._seals.line(strategy.lines.datetime, clock, stamps)
            name_lines(strategy)
            cerebro.equip(strategy, len(drivers))
            driver = PlannedDriver if isinstance(strategy, PlannedStrategy) else Driver
            drivers.append(driver(strategy, self.broker, self._seals, self._start, self._growing))
        cerebro.start_extras(self.strategies)
        cerebro.broker.apply_switches()
        return drivers

    def _check_feeds_for(self, strategy: PlannedStrategy) -> None:
        if self._replays:
            name = type(strategy).__name__
            raise UserError(f"{name} decides on closed bars: replaydata has none")
        for tape in self.tapes:
            if tape.fault:
                raise DataError(tape.fault)

    def advance(self, progress: Progress | None = None, end: int = maxsize) -> None:
        """Take every step that the loaded bars allow, up to the time `end`."""
        self.prepare()
        self.run_until(bisect_right(self.timeline.known_at, end), progress)

    def prepare(self) -> None:
        """Put the bars that the feeds have taken on the timeline, and compute their signals."""
        self.timeline.catch_up()
        self._add_dates()
        self.broker.catch_up()
        for driver in self._drivers:
            driver.catch_up()
            if driver.ready == maxsize and not self._growing and self._start is None:
                self._refuse_short_data(driver.strategy)

    def _refuse_short_data(self, strategy: Any) -> None:
        if isinstance(strategy, PlannedStrategy):
            raise DataError(strategy.why_not_ready())
        counts = [(tape.symbol, len(tape.shown.steps)) for tape in self.tapes]
        needs = zip(counts, strategy._minperiods, strict=True)
        (symbol, count), needed = next(((c, n) for c, n in needs if c[1] < n), (counts[0], "more"))
        if overrides(strategy, "prenext") and any(
            one[1] >= n for one, n in zip(counts, strategy._minperiods, strict=True)
        ):
            return  # it can trade the other symbols from there
        raise DataError(
            f"{symbol} has {count} bars, "
            f"and {type(strategy).__name__} needs {needed} before it can decide"
        )

    def run_until(self, end: int, progress: Progress | None = None) -> None:
        """Take the prepared steps before `end`."""
        cerebro, drivers, loop = self._cerebro, self._drivers, self.loop
        has_hooks = bool(
            cerebro.acts_before_next or cerebro.runwriters or self._replays or self._statuses
        )
        alone = drivers[0] if len(drivers) == 1 and not has_hooks else None
        skipper = alone if isinstance(alone, PlannedDriver) and alone.can_skip else None
        with collector_slowed():
            while loop.step < end and not loop.stopped:
                until = min(loop.step + _STEPS_A_REPORT, end)
                if skipper:
                    hears, skipper.last_step = self.broker.orders.on_fill, end - 1
                    loop.busy_steps(until, skipper.hear_and_decide if hears else skipper.decide)
                elif alone and alone.has_notices:  # from steps that it sat out
                    self._drive(loop.step + 1, has_hooks)
                elif alone and (decide := alone.warm_step(loop.step)):
                    loop.every_step(until, alone.after_fills, decide)
                else:
                    warm = alone.ready + 1 if alone and loop.step <= alone.ready else until
                    self._drive(min(warm, until), has_hooks)
                if progress and end > _STEPS_A_REPORT:
                    progress("bars", loop.step, end)

    def sit_out(self, end: int) -> None:
        """Take steps that came too late to decide on: orders that were already open still fill."""
        loop = self.loop
        for step in range(loop.step, loop.step if loop.stopped else end):
            self.timeline.move(step)
            self.broker.step(step)
            self._notices.post()
            for driver in self._drivers:
                driver.sit_out(step)
            loop.step = step + 1
        self.broker.wake()

    def save(self) -> dict[str, Any]:
        """The state of the account and of our own strategies, as data for JSON."""
        planned = [one.state() for one in self.strategies if isinstance(one, PlannedStrategy)]
        return {"broker": snapshot.save(self.broker), "strategies": planned}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a saved state, on a run that has taken no step."""
        self.timeline.catch_up()
        orders = snapshot.restore(self.broker, state["broker"])
        self.loop.step = self.timeline.clock.index + 1
        planned = [one for one in self._drivers if isinstance(one, PlannedDriver)]
        for driver, own in zip(planned, state["strategies"], strict=False):
            driver.strategy.restore(own, orders)
        self.look_again()

    def look_again(self) -> None:
        """The account was put in place, so our strategies must act on each symbol's next bar."""
        for driver in self._drivers:
            if isinstance(driver, PlannedDriver):
                driver.look_again()

    def _drive(self, end: int, has_hooks: bool) -> None:
        """Every step, with all of backtrader's hooks."""
        cerebro, broker, loop, drivers = self._cerebro, self.broker, self.loop, self._drivers
        ready = min((driver.ready for driver in drivers), default=0)
        cheats, dates, notices = cerebro.acts_before_fills, self._dates, self._notices
        for step in range(loop.step, end):
            if cheats:  # the bar's close will be showing, but the account must not know it yet
                cerebro.broker.pinned_equity = broker.ledger.equity()
            self.timeline.move(step)
            if self._start is not None and step <= ready:
                is_warming = self.timeline.now < self._start
                broker.sizer.closed_because = WARMING_UP if is_warming else None
            if has_hooks:
                self._show_extras(step)
            if cheats:
                cerebro.before_fills(self.strategies, dates[step])
                cerebro.broker.pinned_equity = None
            if broker.orders.working or step >= broker.due:
                broker.step(step)
                if notices.waiting:
                    notices.post()
            if step == ready:
                broker.begin(step)
            if has_hooks:
                cerebro.after_fills(self.strategies, dates[step])
            for driver in drivers:
                driver.next(step)
            if has_hooks:
                cerebro._next_writers(self.strategies)
            loop.step = step + 1
            if loop.stopped:
                return

    def _show_extras(self, step: int) -> None:
        for replay in self._replays:
            replay.show()
        while self._statuses and self._statuses[-1][0] <= self.timeline.known_at[step]:
            _, data, (status, arguments, keywords) = self._statuses.pop()
            self._cerebro.tell_status(data, status, arguments, keywords)

    def finish(self) -> None:
        """Call the strategies' `stop`. A backtest's open orders end; a paper account's stay."""
        self._cerebro.current_run = None
        try:
            with self._seals.opened():
                for driver in self._drivers:
                    driver.stop()
        finally:
            self._seals.release()
        for strategy in self.strategies:  # backtrader itself must not see them while it runs
            strategy.datas = [*strategy.datas, *self._cerebro.bare_feeds]
        self._cerebro.datasbyname.update({one._name: one for one in self._cerebro.bare_feeds})
        if not self._growing:
            self.broker.finish()
