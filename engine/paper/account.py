"""One strategy's account while its process runs: poll, trade, commit, tell."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

from filelock import FileLock, Timeout
from loguru import logger

from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.project import Plan
from foretrade.engine.config.secrets import hide_in_text
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.paper import commands
from foretrade.engine.paper.announcer import Announcer
from foretrade.engine.paper.commands import Command
from foretrade.engine.paper.notify import Notifier
from foretrade.engine.paper.opening import Opener, Options
from foretrade.engine.paper.result import PaperResult, write_files
from foretrade.engine.paper.split_watch import SplitWatch
from foretrade.engine.paper.status import halt_advice, status_of
from foretrade.engine.paper.store import JOURNAL, LOCK, AccountError, Changes, Input
from foretrade.engine.results.files import refuse_foreign_files, to_json
from foretrade.feeds.errors import DataError, UserError
from foretrade.feeds.live import Delisted, Gap, LiveFeeds, SourceEvent, Step
from foretrade.feeds.live.source import Clock
from foretrade.feeds.series import LONGEST_HOLIDAY, check_current
from foretrade.feeds.time.clock import DAY_NS

_LARGEST_BATCH = 2048
_BOOK_RETRY = 1.0
_SERIES_RETRY = 60.0
_LOCK_WAIT = 0.5
_LONGEST_WAIT_ONCE = 90.0


class PaperAccount:
    """It holds the account's lock from its creation until `close`."""

    def __init__(
        self,
        plan: Plan,
        options: Options,
        runner: Runner,
        feeds: LiveFeeds,
        notifier: Notifier | None = None,
        clock: Clock = time.time,
    ) -> None:
        self.name, self.folder = plan.name, options.out / plan.name
        self._plan, self._clock = plan, clock
        self._is_live = options.speed is None
        self._left = self._most_bars = options.bars or math.inf
        self._opener = opener = Opener(plan, options, runner, feeds)
        self._lock = self._take_lock()
        try:
            if not (self.folder / JOURNAL).exists():
                refuse_foreign_files(self.folder)
            resumes = (self.folder / JOURNAL).exists() and not options.fresh
            open_it = opener.resume if resumes else opener.begin
            self._opened, self._store = open_it(_process("running", "live"))
        except BaseException:
            self._lock.release()
            raise
        opened = self._opened
        self.trader, self.source, self._meta = opened.trader, opened.source, opened.meta
        self._was_down = resumes and self._is_live
        self._once, self._last_bar_at, self._has_polled = options.once, clock(), False
        self._uses_book = self._meta["account"]["fills"] == "book"
        self._book_due = -math.inf
        self._series_due = dict.fromkeys(plan.entry.series, -math.inf)
        self._stale_series: set[str] = set()
        has_splits = self._is_live and plan.entry.data.source != "exchange"
        self._splits = SplitWatch(self.trader.prices, self.source.notes) if has_splits else None
        self._announcer = Announcer(self.name, notifier, self._is_live, options.once)
        self._announcer.opened(self.status, resumes, self.trader)
        for title, text in opened.remarks:
            self._announcer.tell("WARNING", title, [text])

    def _take_lock(self) -> FileLock:
        lock = FileLock(self.folder / LOCK, timeout=_LOCK_WAIT)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise AccountError(
                f"the account in {self.folder} is in use by another process, which is already "
                "running it. See it with `foretrade status`, stop that process, or use --out."
            ) from None
        except OSError as error:
            raise AccountError(f"cannot write to {self.folder}: {error.strerror}") from error
        return lock

    @property
    def status(self) -> dict[str, Any]:
        return status_of(self._meta)

    @property
    def due(self) -> float:
        """When `turn` next has work, by the clock; infinite once the account has run its course."""
        if self._left <= 0 or self.trader.run.loop.stopped or self._is_done_once:
            return math.inf
        return min(self.source.due, self._book_due) if self.trader.unbooked else self.source.due

    @property
    def _is_done_once(self) -> bool:
        if not (self._once and self._has_polled):
            return False
        is_done = self.source.is_caught_up and not self.trader.unbooked
        return is_done or self._clock() - self._last_bar_at > _LONGEST_WAIT_ONCE

    @property
    def unread(self) -> str | None:
        """Why the source could not be read up to the present, if so."""
        return None if self.source.is_caught_up else self.source.health.error

    @collector_slowed()
    def turn(self) -> None:
        """Do whatever is due. It never sleeps."""
        if self.due <= self._clock():
            self._has_polled = True
            if steps := self._poll():
                self.take(steps)
            elif self.trader.unbooked:
                self._retry_book()
        while self.source.notes:
            self._warn(self.source.notes.popleft())
        while self._opener.terms.warnings:
            self._announcer.tell("WARNING", "terms", [self._opener.terms.warnings.pop(0)])
        while self.source.events:
            self._hear(self.source.events.popleft())
        if self._left <= 0:  # a replay has read ahead, so its health is not the account's
            logger.info("{}: stopped after {:,} bars, as --bars asked", self.name, self._most_bars)
            return
        state, error = self.source.health
        process = _process("running", state, error and hide_in_text(error))
        if process != (before := self._meta["process"]):
            self._commit(Changes(meta={"process": process}))
            self._announcer.feed(before, process)
        # One symbol's error is no outage: the others' bars still come on time.
        is_behind = self._was_down and not self.source.is_caught_up
        self._was_down = is_behind or (state == "stale" and bool(error))
        if not self._was_down:
            self._obey(list(takewhile(partial(self._is_due, step=None), self._commands())))

    def take(self, steps: list[Step]) -> None:
        """Trade closed bars, and commit them with all that they caused."""
        self._left, self._last_bar_at = self._left - len(steps), self._clock()
        steps = self._splits.sift(steps) if self._splits else steps
        first, waiting = 0, self._commands()
        for at, step in enumerate(steps):
            if not waiting:
                break
            if due := list(takewhile(partial(self._is_due, step=step), waiting)):
                self._trade(steps[first:at])
                self._obey(due, fills_now=False)
                first, waiting = at, waiting[len(due) :]
        self._trade(steps[first:])

    def _trade(self, steps: list[Step]) -> None:
        if steps:
            changes = Changes()
            self._refresh_series(max(step.known_at for step in steps), changes)
            self._opener.terms.record(steps, changes)
            missed = self.trader.take(steps, self.source.book, changes, self._was_down)
            self._settle(changes, len(steps), missed)

    def _commands(self) -> list[Command]:
        applied = self._meta.get("commands", [])
        commands.discard(self.folder, applied)
        return commands.queued(self.folder)

    def _is_due(self, command: Command, step: Step | None) -> bool:
        """Whether to apply a command now, before a step or with none in hand.

        It must not trade at a price from before it was given.
        """
        if self._uses_book:
            return step is None or not step.missed
        streams = {one.name: one for one in self.trader.prices}
        shape = self.trader.prices[0].shape
        known_at = self.trader.now if step is None else step.known_at
        has_zone = self._plan.entry.data.source != "file" or shape["tz"]
        is_recent = command.time - known_at < LONGEST_HOLIDAY + 2 * shape["timeframe"]
        if not (self._is_live and has_zone and is_recent):  # the bars keep a time of their own
            return True
        opens = [streams[bar.symbol].opens_at(bar.time) for bar in step.bars] if step else []
        return command.time <= max(min(opens, default=0), self.trader.now)

    def _obey(self, due: list[Command], fills_now: bool = True) -> None:
        if not due:
            return
        trader, changes = self.trader, Changes(meta={"commands": [one.name for one in due]})
        for command in due:
            symbols = command.symbols or [one.name for one in trader.prices]
            value = symbols if command.kind == "close" else None
            trader.enter(Input(trader.now, command.kind, value), changes)
        if fills_now:
            trader.fill_waiting(self.source.book, changes)
        told = [f"applied `{one}`" for one in due]
        if any(one.kind == "resume" for one in due) and (advice := halt_advice(self.status)):
            told.append(advice)
        self._settle(changes, told=told)
        commands.discard(self.folder, changes.meta["commands"])

    def _hear(self, event: SourceEvent) -> None:
        trader, changes = self.trader, Changes()
        if isinstance(event, Delisted):
            if event.symbol in self._meta["state"]["delisted"]:  # each start reports it again
                return
            trader.enter(Input(trader.now, "delist", [event.symbol]), changes)
            self._settle(changes)
        elif isinstance(event, Gap):
            changes.inputs.append(Input(trader.now, "gap", [event.symbol, event.start, event.end]))
            self._commit(changes)
        self._announcer.source_event(event)

    def close(self, error: str | None = None) -> PaperResult:
        """Stop, and write the run's files. After an `error`, memory counts for nothing."""
        try:
            try:
                findings = {} if error else self._findings()
                process = _process("failed" if error else "stopped", error=error)
                with suppress(AccountError):  # the disk may be full; the bars are safe
                    self._commit(Changes(meta=findings | {"process": process}))
                self._finish(quietly=bool(error))
                if not error:
                    self._announcer.stopped(self.status)
            finally:
                self._store.close()
            return write_files(self.folder)
        finally:
            self._lock.release()

    def _poll(self) -> list[Step]:
        steps = self.source.poll()
        while (
            not self._is_live and self.source.due <= self._clock() and len(steps) < _LARGEST_BATCH
        ):
            steps += self.source.poll()
        return steps[: int(min(self._left, len(steps)))]

    def _retry_book(self) -> None:
        changes = Changes()
        if self.source.health.state == "live" and not self._was_down:
            self.trader.fill_waiting(self.source.book, changes)
        self._book_due = self._clock() + _BOOK_RETRY
        if changes.inputs:
            self._settle(changes)

    def _settle(
        self, changes: Changes, bars: int = 0, missed: int = 0, told: Sequence[str] = ()
    ) -> None:
        before, news = self._meta["state"], self._opened.complete(changes)
        state, day = changes.meta["state"], self.trader.now // DAY_NS
        last = self._meta.get("summarised") or _figures(before, day)
        ends_day = self._is_live and day > last["day"]
        if ends_day or "summarised" not in self._meta:
            changes.meta["summarised"] = _figures(state, day) if ends_day else last
        self._commit(changes)
        if told:
            self._announcer.tell("INFO", "command", list(told))
        self._announcer.committed(news, before, state, bars, missed)
        if ends_day:
            self._announcer.daily(last, self.status)

    def _commit(self, changes: Changes) -> None:
        self._store.commit(changes)
        self._meta |= changes.meta

    def _refresh_series(self, closes_at: int, changes: Changes) -> None:
        """Read each outside series again once its next value could be out; in a replay, once."""
        for name, due in self._series_due.items():
            if due <= self._clock() and (self.trader.series[name].known_at[-1:] <= closes_at).all():
                try:
                    self.trader.extend_series(name, self._opener.series(name), changes)
                except UserError as error:
                    self._warn(f"`{name}` is not up to date: {error}")
                if not self._is_live:
                    self._series_due[name] = math.inf
                elif not self._plan.entry.series[name].file:
                    self._series_due[name] = self._clock() + _SERIES_RETRY
            series, config = self.trader.series[name], self._plan.entry.series[name]
            try:
                check_current(name, series, config, closes_at, LONGEST_HOLIDAY * self._is_live)
                self._stale_series.discard(name)
            except DataError:
                if name not in self._stale_series:
                    self._stale_series.add(name)
                    text = f"the series `{name}` is overdue. The account trades on its last value"
                    self._announcer.tell("WARNING", "stale series", [text])

    def _findings(self) -> dict[str, Any]:
        if (strategy := self.trader.planned) is None:
            return {}
        scores = strategy.scores(self.trader.start)
        found = {"notes": strategy.notes, "scores": scores, "explain": strategy.explain()}
        return {"findings": json.loads(to_json(found))}

    def _finish(self, quietly: bool) -> None:
        try:
            self.trader.finish()
        except Exception as error:  # a `stop` that expects a whole backtest costs no files
            if not quietly:
                self._warn(str(error))

    def _warn(self, text: str) -> None:
        logger.warning("{}: {}", self.name, hide_in_text(text))


def _figures(state: dict[str, Any], day: int) -> dict[str, Any]:
    return {"day": day} | {key: state[key] for key in ("last_bar", "equity", "fills")}


def _process(
    state: str, feed: str | None = None, feed_error: str | None = None, error: str | None = None
) -> dict[str, Any]:
    return {"state": state, "feed": feed, "feed_error": feed_error, "error": error}
