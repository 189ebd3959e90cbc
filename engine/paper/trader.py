"""A strategy and its broker over growing streams. It knows no file, network or clock."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from typing import Any

import numpy as np

from foretrade.engine.backtesting.runner import Runner, own_class
from foretrade.engine.backtesting.simulate import cerebro_for
from foretrade.engine.config.project import Plan
from foretrade.engine.config.user_code import UserCode
from foretrade.engine.paper.adoption import adopt
from foretrade.engine.paper.controls import Controls
from foretrade.engine.paper.store import Changes, Input
from foretrade.engine.paper.streams import Stream, prices_of
from foretrade.feeds.joining import series_after
from foretrade.feeds.live.source import Step
from foretrade.feeds.series import Series
from foretrade.strategies.planned import PlannedStrategy

ReadBook = Callable[[str], Any]
Saved = dict[str, Any]

KEPT_IN_MEMORY = 500
"""Finished orders and trades that a strategy can still look up."""


class Trader:
    """With `until`, it is the backtest of the bars that were known by then."""

    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        streams: list[Stream],
        start: int,
        uses_book: bool = False,
        until: int | None = None,
    ) -> None:
        self.streams, self.start, self._plan, self._uses_book = streams, start, plan, uses_book
        self.prices = prices_of(streams)
        self._numbers = {stream.name: number for number, stream in enumerate(self.prices)}
        self.series = {one.name: one.series() for one in streams if one.is_series}
        self._booked: set[str] = set()
        """The symbols whose book has been read since the last step."""
        entry, code = plan.entry, UserCode.of(plan.entry, plan.folder)
        self.is_class = entry.form == "class"
        self._code = code if isinstance(entry.class_, str) else None
        for stream in self.prices:
            stream.take_settings(entry.instruments)
        if until is None:
            bars = [stream.bars(as_arrived=True) for stream in self.prices]
        else:
            bars = [stream.bars()[: stream.count_until(until)] for stream in self.prices]
        with self._acting():
            if self._code:
                kind, params = own_class(plan, code, self.series)
            else:
                with runner.strategy(plan, list(filter(len, bars)), self.series, code) as built:
                    kind, params = built
            cerebro = cerebro_for(bars, entry.broker, entry.risk)
            self.run = cerebro.open_run([(kind, (), params)], start, growing=until is None)
            code.load_all()
        self.code_files = code.files
        self.broker, self.strategy = self.run.broker, self.run.strategies[0]
        self.broker.sizer.fills_from_book = uses_book
        self.planned = self.strategy if isinstance(self.strategy, PlannedStrategy) else None
        self.controls = Controls(self.broker, self.planned)
        self.forecaster = self.planned.forecaster if self.planned is not None else None

    @contextmanager
    def _acting(self) -> Iterator[None]:
        own: AbstractContextManager[None] = self._code.active() if self._code else nullcontext()
        with self._plan.pointing(), own:
            yield

    @property
    def now(self) -> int:
        return self.run.timeline.now

    def run_through(self, inputs: Sequence[Input] = (), until: int | None = None) -> None:
        """Take the steps up to a time, or all of them, with what was recorded beside them."""
        with self._acting():
            self.run.prepare()
            for one in inputs:
                self._apply(one)
            self._run_until(len(self.run.timeline) if until is None else self._end_at(until))

    def catch_up(self) -> None:
        with self._acting():
            self._run_until(len(self.run.timeline))

    def save(self) -> Saved:
        broker = self.strategy.broker
        return self.run.save() | {
            "kind": type(self.strategy).__name__,
            "controls": self.controls.state(),
            "booked": sorted(self._booked),
            "stake": broker.get_fundshares() * broker.p.fundstartval,
            "own_costs": broker.own_costs(),
        }

    def restore(self, saved: Saved, opened_on: Mapping[str, int]) -> None:
        """One of our strategies goes on from its saved state, without taking the past's steps.

        One that did not save it takes over the positions, each `opened_on` a bar.
        """
        is_own = saved.get("kind") == type(self.strategy).__name__
        with self._acting():
            self.run.restore(saved if is_own else saved | {"strategies": [{}]})
            self._restore_rest(saved)
            if self.planned is not None:
                entries = [one for one in self.broker.open_orders() if not one.parent]
                orders = {one.instrument.number: one for one in entries if not one.forced}
                for asset in self.planned.assets:
                    if asset.entered is None and asset.position.size:
                        asset.entered = opened_on.get(asset.symbol)
                    if not is_own and (order := orders.get(asset.number)):
                        asset.order, asset.side = order, 0 if order.reduce_only else order.side
            self.run.prepare()

    def adopt(self, saved: Saved) -> None:
        """A class that has been replayed up to a saved state's time takes that account over."""
        before = [one.quantity for one in self.broker.ledger.positions]
        adopt(self.broker, saved["broker"])
        if before != [one.quantity for one in self.broker.ledger.positions]:
            self.strategy.broker.notices.take_positions(self.strategy)
        self.run.look_again()
        self._restore_rest(saved)

    def _restore_rest(self, saved: Saved) -> None:
        self.controls.restore(saved.get("controls", {}))
        self._booked = set(saved.get("booked", ()))
        broker = self.strategy.broker
        broker._fundshares = saved["stake"] / broker.p.fundstartval

    def take(
        self, steps: Sequence[Step], read_book: ReadBook, changes: Changes, was_down: bool
    ) -> int:
        """Trade new bars, and add them and all else that shaped the outcome to `changes`.

        Returns how many were caught up on: all of them, if the process `was_down`.
        """
        times, first = self.run.timeline.known_at, len(self.run.timeline)
        last = times[-1]
        moments = self._record(steps, changes)
        with self._acting():
            self.run.prepare()
        times = self.run.timeline.known_at
        behind = [at for step, at in zip(steps, moments, strict=True) if step.missed or was_down]
        if behind:
            changes.inputs.append(Input(last, "caught_up", behind[-1]))
        pairs = zip(steps, moments, strict=True) if self._uses_book else ()
        for missed, group in groupby(pairs, lambda pair: pair[0].missed):
            end = self._end_at([*group][-1][1])
            if missed:
                self.enter(Input(times[first - 1], "sat_out", times[end - 1]), changes)
            for step in () if missed else range(first, end):
                with self._acting():
                    self._run_until(step + 1)
                if behind:
                    self.enter(Input(self.now, "belated"), changes)
                self.fill_waiting(read_book, changes)
            first = end
        self.catch_up()
        return len(behind)

    @property
    def unbooked(self) -> list[str]:
        """The symbols with a market order that waits for a book."""
        waiting = self.broker.matching.market_orders() if self._uses_book else []
        return sorted({order.instrument.symbol for order in waiting} - self._booked)

    def fill_waiting(self, read_book: ReadBook, changes: Changes) -> None:
        """A book is used once a bar: our fills do not thin it, so rereading would refill it."""
        books = {symbol: book for symbol in self.unbooked if (book := read_book(symbol))}
        if books:
            self.enter(Input(self.now, "book", books), changes)

    def extend_series(self, name: str, series: Series, changes: Changes) -> None:
        """Add an outside series' new rows, as known no sooner than now. Revisions are ignored."""
        stream = next(one for one in self.streams if one.is_series and one.name == name)
        new = series_after(self.series[name].frame, series.frame, series.powers)
        if len(new):
            now = stream.known_at[-1:].max(initial=self.run.timeline.known_at[-1] + 1)
            known_at = np.maximum(series.known_at[-len(new) :], now)
            changes.blocks.append(stream.add_frame(new, known_at))
            self.series[name] = stream.series()

    def forget(self) -> None:
        """Free what the journal has. A class keeps its fills, from which `self.stats` is made."""
        log = self.broker.log
        if len(log.orders) - log.orders.forgotten <= 2 * KEPT_IN_MEMORY:
            return
        if history := self.broker.orders.history:
            for by_id in self.strategy._trades.values():
                for trades in by_id.values():
                    del trades[:-KEPT_IN_MEMORY]
            for order in list(history.values())[:-KEPT_IN_MEMORY]:
                if not order.alive():
                    del history[order.ref]
        if not self.is_class:
            self.broker.forget_events()
            return
        log.orders.forget()
        if self.broker.config.capital_gains:
            self.broker.taxes.book().forget_disposals()

    def finish(self) -> None:
        with self._acting():
            self.run.finish()

    def _record(self, steps: Sequence[Step], changes: Changes) -> list[int]:
        """Add the bars to their streams and feeds, and return when each step counts as known."""
        rows: dict[str, list[tuple[float, ...]]] = {}
        stamps: dict[str, list[int]] = {}
        for step in steps:
            for bar in step.bars:
                rows.setdefault(bar.symbol, []).append((*bar[2:-1], *bar.extra))
                stamps.setdefault(bar.symbol, []).append(bar.time)
        streams = {symbol: self.prices[self._numbers[symbol]] for symbol in rows}
        closes = {s: iter(streams[s].closes_at(np.array(stamps[s])).tolist()) for s in rows}
        known_at: dict[str, list[int]] = {symbol: [] for symbol in rows}
        ends = [self.run.timeline.known_at[-1]]
        for step in steps:
            # A bar that the others went ahead without gets a step of its own, after theirs.
            soonest = latest = ends[-1] + 1
            for bar in step.bars:
                known_at[bar.symbol].append(known := max(next(closes[bar.symbol]), soonest))
                latest = max(latest, known)
            ends.append(latest)
        for symbol, stream in streams.items():
            block = stream.add(np.array(stamps[symbol]), np.array(known_at[symbol]), rows[symbol])
            changes.blocks.append(block)
            self.run.tapes[self._numbers[symbol]].data.grow(stream.bars(as_arrived=True))
        for stream, tape in zip(self.prices, self.run.timeline.tapes, strict=True):
            if stream.beside and stream.name not in streams:  # its exchange rate moves on
                tape.terms = stream.terms()
        return ends[1:]

    def enter(self, one: Input, changes: Changes) -> None:
        """Apply an input and record it, so that a class's replay meets it too."""
        changes.inputs.append(one)
        with self._acting():
            self._apply(one)

    def _apply(self, one: Input) -> None:
        """Kinds that only the results read change nothing here."""
        if one.kind in ("caught_up", "gap"):
            return
        self._run_until(self._end_at(one.time))
        broker = self.broker
        if one.kind == "sat_out":
            self.run.sit_out(self._end_at(one.value))
            self._booked = set(self._numbers)  # the present is still to come
        elif one.kind == "belated":
            # The next bar holds prices from before these orders existed, so it cannot fill them.
            for order in broker.open_orders():
                if order.step == broker.timeline.clock.index:
                    order.not_before = max(order.not_before, one.time + 1)
        elif one.kind == "book":
            books = {name: book for name, book in one.value.items() if name in self._numbers}
            one.value.update(broker.fill_from_books(books))  # for the journal
            self._booked.update(one.value)
        elif one.kind == "close":
            self.controls.close(one.value)
            self._booked.difference_update(one.value)
        elif one.kind == "pause":
            self.controls.pause()
        elif one.kind == "resume":
            self.controls.resume()
            self.run.look_again()
        elif one.kind == "delist":
            for symbol in sorted(self._numbers.keys() & one.value):
                broker.actions.delist(broker.instruments[self._numbers[symbol]])
                if self.planned is not None:
                    self.planned.note_close(self._numbers[symbol])
        elif one.kind == "checkpoint":
            self.adopt(one.value)

    def _end_at(self, time: int) -> int:
        return bisect_right(self.run.timeline.known_at, time)

    def _run_until(self, end: int) -> None:
        run, loop = self.run, self.run.loop
        while loop.step < end and not loop.stopped:
            last_ref = self.broker.orders.last_ref
            until = loop.step + 1 if self.controls.are_active else end
            # The loop may skip the broker on idle steps, but a book fill needs it up to date.
            run.run_until(until - 1)
            self.broker.wake()
            run.run_until(until)
            self._booked = set()
            if self.controls.are_active:
                self.controls.review(last_ref)
