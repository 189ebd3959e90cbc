"""Begin an account from history, or bring one back from its journal."""

from __future__ import annotations

import io
import itertools
import math
import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.project import Plan
from foretrade.engine.core import snapshot
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.core.config import RiskConfig
from foretrade.engine.core.risk import RiskState
from foretrade.engine.paper import commands, format_1
from foretrade.engine.paper.adoption import difference
from foretrade.engine.paper.clerk import clerk_for
from foretrade.engine.paper.events import Recorder
from foretrade.engine.paper.identity import (
    ChangedStrategy,
    changed_settings,
    edited_files,
    identity_of,
    recorded_plan,
)
from foretrade.engine.paper.state import Bookkeeper, News, Tally, opening_bars, wall_time
from foretrade.engine.paper.store import (
    FORMAT_1_COPY,
    JOURNAL,
    LOCK,
    AccountError,
    Changes,
    Input,
    Store,
    reading,
)
from foretrade.engine.paper.streams import Stream, latest_time, prices_of, read_streams
from foretrade.engine.paper.terms import TermsFeed, funded
from foretrade.engine.paper.trader import Trader
from foretrade.feeds.bars import Bars
from foretrade.feeds.booking import ACTIONS
from foretrade.feeds.config import DataConfig, ForecastTable
from foretrade.feeds.errors import DataError
from foretrade.feeds.forecasts import with_symbols
from foretrade.feeds.joining import bars_after, lost_columns
from foretrade.feeds.live import LiveFeeds, LiveSource
from foretrade.feeds.series import Series, checked_series, load_series
from foretrade.feeds.time.timeframe import format_timeframe

REMOVED = "removed"


@dataclass(frozen=True)
class Options:
    """How `foretrade paper` was asked to run."""

    config: Path
    out: Path
    speed: float | None = None
    """For a replay, its steps a second. None is live."""
    warmup: int | None = None
    wait: float | None = None
    bars: int | None = None
    fresh: bool = False
    accept_change: bool = False
    once: bool = False


@dataclass
class Opened:
    trader: Trader
    source: LiveSource
    streams: list[Stream]
    """Those that are no longer followed too."""
    recorder: Recorder
    bookkeeper: Bookkeeper
    meta: dict[str, Any] = field(default_factory=dict)
    remarks: list[tuple[str, str]] = field(default_factory=list)
    """What the opening did that the user must hear of: a title and a text."""

    def complete(self, changes: Changes) -> News:
        """Add to a commit all that the trader has done since the last, and where it stands."""
        broker = self.trader.broker
        broker.open_orders()  # a rebalance's orders become events
        news = self.bookkeeper.tally.add(broker, self.recorder.drain(changes))
        self.trader.forget()
        state = self.bookkeeper.complete(changes)
        state["streams"] = [[stream.length, stream.checksum] for stream in self.streams]
        return news


class _Muted(io.TextIOBase):
    """Drops what is written until `is_over`: a strategy's log handler may keep it as its stream."""

    is_over = False

    def write(self, text: str) -> int:
        return sys.stdout.write(text) if self.is_over else len(text)


class Opener:
    """Neither way writes anything until the strategy is ready for the next bar."""

    def __init__(self, plan: Plan, options: Options, runner: Runner, feeds: LiveFeeds) -> None:
        self._plan, self._options, self._runner, self._feeds = plan, options, runner, feeds
        self._folder = options.out / plan.name
        self._streams: list[Stream] = []
        self._changes = Changes()
        data, asked = plan.entry.data, plan.entry.broker.fills
        if data.source is None:
            raise plan.error("no prices: give `data` an exchange, yahoo or a file", "data")
        is_live = options.speed is None
        if is_live and data.source not in ("exchange", "yahoo", "file"):
            message = "live bars come from an `exchange`, `yahoo` or a growing `file`"
            raise plan.error(f"{message}; add --replay to play this data back", "data")
        self.terms = TermsFeed(plan, runner, feeds, is_live)
        has_book = is_live and data.source == "exchange"
        if asked == "book" and is_live and not has_book:
            raise plan.error("only an exchange has an order book; use `bars`", "broker", "fills")
        self._kind = {
            "source": (data.exchange or data.source) if is_live else "replay",
            "fills": "book" if has_book and asked != "bars" else "bars",
        }

    @collector_slowed()
    def begin(self, process: dict[str, Any]) -> tuple[Opened, Store]:
        plan, source, changes = self._plan, self._source(), self._changes
        history, series = source.start(), {name: self.series(name) for name in plan.entry.series}
        if not any(map(len, history)):
            raise DataError("an account needs at least one closed bar to warm up on")
        series = checked_series(history, series, plan.entry.series)
        streams, symbols = list(map(self._add_bars, history)), [one.symbol for one in history]
        streams += (self._add_series(name, rows, symbols) for name, rows in series.items())
        self.terms.open(prices_of(streams), self._streams, changes, self._folder)
        start = latest_time(streams) + 1
        start = plan.entry.first_decision(history, start) or start
        trader, recorder = self._trader(streams, start), Recorder()
        recorder.follow(trader.broker.log, [one.number for one in trader.prices], from_start=True)
        trader.run_through()
        account = {"name": plan.name, "opened": wall_time(), "start": start, **self._kind}
        changes.meta = {
            "account": account | {"streams": [stream.shape for stream in self._streams]},
            "periods": [self._period(trader) | {"events": {}}],
            "process": process,
        }
        bookkeeper = Bookkeeper(trader, {})
        opened = Opened(trader, source, self._streams, recorder, bookkeeper, changes.meta)
        opened.complete(changes)
        if (self._folder / JOURNAL).exists():
            _put_aside(self._folder)
        commands.discard(self._folder, [one.name for one in commands.queued(self._folder)])
        self._changes = Changes()
        return opened, Store.create(self._folder, changes)

    @collector_slowed()
    def resume(self, process: dict[str, Any]) -> tuple[Opened, Store]:
        with reading(self._folder) as journal:
            journal.check()
            self._streams = read_streams(journal.meta, journal.blocks())
            if is_old := journal.version == 1:
                self._changes = format_1.converted(journal, self._streams, self._folder)
                meta, inputs = dict(self._changes.meta), self._changes.inputs[:]
                recorder = Recorder(meta["layouts"], self._changes.texts)
            else:
                meta, recorder = journal.meta, Recorder(journal.meta["layouts"], journal.texts())
                inputs = journal.inputs() if self._plan.entry.form == "class" else []
            last, state, saved = meta["periods"][-1], meta["state"], meta["saved"]
        changes, ended = self._changes, {"equity": state["equity"], "events": recorder.counts}
        before = [self._streams[number] for number in last["streams"]]
        settings = self._changed_settings(meta)
        self._require_consent(found := list(settings.values()))
        source, streams = self._follow(before, settings, found)
        self.terms.open(prices_of(streams), self._streams, changes, self._folder)
        if gone := [one for one in prices_of(before) if one not in streams]:
            saved, state = self._settle(gone, before, meta, recorder)
        if any(key.startswith("risk") for key in settings):
            old = recorded_plan(meta, self._folder).entry.risk
            saved = saved | {"broker": _under(self._plan.entry.risk, old, saved["broker"], state)}
        with redirect_stdout(_Muted()) as muted:  # what the strategy prints, it has printed before
            trader = self._trader(streams, meta["account"]["start"])
            period = self._period(trader)
            found += edited_files(last["identity"]["code"], period["identity"]["code"])
            self._require_consent(found)
            is_new = bool(found) or period["release"] != last["release"]
            since = math.inf if is_new else last.get("checkpoint", 0)
            apart = _go_on(trader, saved, state, inputs, since)
        muted.is_over = True
        recorder.follow(trader.broker.log, [one.number for one in trader.prices])
        state = state | {"unsettled": {}, "forecasts": {}} if found else state
        opened = Opened(trader, source, self._streams, recorder, Bookkeeper(trader, state))
        opened.complete(changes)
        if is_new or apart:
            serial = meta.get("checkpoints", 0) + 1
            checkpoint = changes.meta["saved"] | {
                "serial": serial,
                "opened_on": opening_bars(state),
            }
            changes.inputs.append(Input(trader.now, "checkpoint", checkpoint))
            changes.meta["checkpoints"] = serial
        if is_new:
            period |= {"time": trader.now, "change": "; ".join(found), "checkpoint": serial}
            periods = [*meta["periods"][:-1], last | {"ended": ended}]
            periods.append(period | {"events": recorder.counts})
        else:
            periods = [*meta["periods"][:-1], last | period]
        account = meta["account"] | {"streams": [stream.shape for stream in self._streams]}
        # The scores and the model of the last stop would pass for those of the bars to come.
        changes.meta |= {"account": account, "periods": periods, "process": process, "findings": {}}
        opened.meta, opened.remarks = meta | changes.meta, _remarks(found, apart, is_old)
        store = Store(self._folder)
        try:
            (store.upgrade if is_old else store.commit)(changes)
        except BaseException:
            store.close()
            raise
        self._changes = Changes()
        return opened, store

    def series(self, name: str) -> Series:
        """An outside series as its source has it now."""
        config = self._plan.entry.series[name]
        if self._options.speed is None:
            config = config.model_copy(update={"end": None})
        return load_series(config, self._plan.folder, growing=True)

    def _source(self) -> LiveSource:
        data, folder, options = self._plan.entry.data, self._plan.folder, self._options
        if any(one.shape["prices"] == "raw" for one in prices_of(self._streams)):
            data = DataConfig.model_construct(data.model_fields_set, **dict(data))  # not adjusted
        if options.speed is None:
            return self._feeds.open(data, folder, options.wait)
        return self._feeds.replay(data, folder, options.speed, options.warmup)

    def _trader(self, streams: list[Stream], start: int) -> Trader:
        return Trader(self._plan, self._runner, streams, start, self._kind["fills"] == "book")

    def _identity(self, code: list[Path]) -> dict[str, Any]:
        return identity_of(self._plan, self._options.config, self._folder, code)

    def _period(self, trader: Trader) -> dict[str, Any]:
        return {
            "identity": self._identity(trader.code_files),
            "streams": [stream.number for stream in trader.streams],
            "release": version("foretrade"),
        }

    def _add_bars(self, bars: Bars) -> Stream:
        self._streams.append(stream := Stream.of_bars(len(self._streams), bars))
        self._changes.blocks.append(stream.add_frame(bars.frame, bars.known_at))
        return stream

    def _add_series(self, name: str, series: Series, symbols: list[str]) -> Stream:
        if self._is_table(name):  # a stream's columns are fixed, and forecasts may begin later
            series = replace(series, frame=with_symbols(series.frame, symbols))
        self._streams.append(stream := Stream.of_series(len(self._streams), name, series))
        self._changes.blocks.append(stream.add_frame(series.frame, series.known_at))
        return stream

    def _is_table(self, name: str) -> bool:
        return isinstance(self._plan.entry.series[name], ForecastTable)

    def _changed_settings(self, meta: dict[str, Any]) -> dict[str, str]:
        """It raises on those that no account can go on with."""
        for key, now in self._kind.items():
            if (then := meta["account"][key]) != now:
                what = f"its {key} changed from {then} to {now}"
                if "replay" in (then, now):
                    undo = "add --replay" if then == "replay" else "leave out --replay"
                    raise ChangedStrategy(self._folder, what, undo=undo)
                raise ChangedStrategy(self._folder, what)
        changed = changed_settings(meta["periods"][-1]["identity"], self._identity([]))
        if changed:
            old, new = recorded_plan(meta, self._folder).entry.broker, self._plan.entry.broker
            if old.cash != new.cash:
                raise ChangedStrategy(self._folder, "its starting `cash` cannot change")
            if bool(old.capital_gains) != bool(new.capital_gains):
                why = "its tax lots begin with its first trade"
                raise ChangedStrategy(
                    self._folder, f"`capital_gains` cannot be turned on or off: {why}"
                )
            isolated = [one.leverage if one.margin != "cross" else 0 for one in (old, new)]
            if isolated[0] != isolated[1]:
                self._require_no_perpetual(meta["state"])
        return changed

    def _require_no_perpetual(self, state: dict[str, Any]) -> None:
        """Isolated margin follows from `leverage`, so a change could liquidate a position."""
        kinds = {
            one.name: one.shape.get("terms", {}).get("kind") for one in prices_of(self._streams)
        }
        for held in state["positions"]:
            if kinds[held["symbol"]] == "perpetual":
                raise ChangedStrategy(
                    self._folder,
                    f"`leverage` and `margin` cannot change while {held['symbol']} is held, since "
                    "that would move its liquidation price. Run the account as it was until the "
                    "position is closed, as by `foretrade close`",
                )

    def _require_consent(self, found: list[str]) -> None:
        if found and not self._options.accept_change:
            what = f"the strategy has changed ({'; '.join(found)})"
            raise ChangedStrategy(self._folder, what, may_accept=True)

    def _follow(
        self, before: list[Stream], settings: dict[str, str], found: list[str]
    ) -> tuple[LiveSource, list[Stream]]:
        """Start the source, and give the streams in use from now on. New ones get their history."""
        followed, now = {one.name: one for one in prices_of(before)}, latest_time(before)
        source = self._source()
        paid = funded(prices_of(before))
        read = source.start({name: stream.bars() for name, stream in followed.items()}, paid)
        added = [bars for bars in read if bars.symbol not in followed]
        found += [f"symbol {bars.symbol} was added" for bars in added]
        gone = followed.keys() - {bars.symbol for bars in read}
        found += [f"symbol {name} was removed" for name in sorted(gone)]
        known = {one.name: one for one in prices_of(self._streams)}
        for bars in read:
            if bars.symbol in known:
                known[bars.symbol].complete_spec(bars.instrument)
                self._check_shape(known[bars.symbol].bars(), bars)
        self._require_consent(found)
        for bars in added:
            history = bars[: int(bars.known_at.searchsorted(now, "right"))]
            if stream := known.get(bars.symbol):
                rows = bars_after(stream.bars(), history)[0]
                self._changes.blocks.append(
                    stream.add_frame(rows, stream.closes_at(rows.index.asi8))
                )
            elif len(history) or self._options.speed:
                known[bars.symbol] = self._add_bars(history)
            else:
                what = f"{bars.symbol}'s bars begin after its last one. Let it catch up first"
                raise ChangedStrategy(self._folder, what)
        streams = [known[bars.symbol] for bars in read]
        if added:
            source = self._source()
            source.start({stream.name: stream.bars() for stream in streams}, paid)
        series = {one.name: one for one in before if one.is_series}
        for name in self._plan.entry.series:
            own = [key for key in settings if f"{key}.".startswith(f"series.{name}.")]
            is_changed = bool({*own} - {f"series.{name}.max_age"})
            if self._is_table(name):
                is_changed = bool(added) or any(key.startswith("forecast") for key in settings)
            if name not in series or is_changed:
                symbols = [bars.symbol for bars in read]
                series[name] = self._add_series(name, self.series(name), symbols)
            streams.append(series[name])
        return source, streams

    def _check_shape(self, old: Bars, new: Bars) -> None:
        # Whether prices are read as raw can change with a bar, which is the source's concern.
        if old.timeframe != new.timeframe or {*lost_columns(old.frame, new.frame)} - {*ACTIONS}:
            what = f"its data had {_outline(old)}, and now has {_outline(new)}"
            raise ChangedStrategy(self._folder, what)

    def _settle(
        self, gone: list[Stream], before: list[Stream], meta: dict[str, Any], recorder: Recorder
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Close what is held of symbols that will get no more bars. Gives the states afterwards."""
        prices, names, tally = prices_of(before), {one.name for one in gone}, Tally(meta["state"])
        broker = clerk_for(recorded_plan(meta, self._folder), prices, meta["state"])
        snapshot.restore(broker, meta["saved"]["broker"])
        recorder.follow(broker.log, [one.number for one in prices])
        for instrument in broker.instruments:
            if instrument.symbol in names:
                reason = "the symbol was removed: settled at its last close"
                broker.liquidator.settle(instrument, REMOVED, reason, slips=True)
                broker.ledger.set_position(broker.ledger.positions[instrument.number], 0.0, 0.0)
                broker.sizer.delisted.discard(instrument)
                broker.ledger.opened_early.pop(instrument, None)
        tally.add(broker, recorder.drain(self._changes))
        return meta["saved"] | {"broker": snapshot.save(broker)}, meta["state"] | tally.state()


def _go_on(trader: Trader, saved: Any, state: Any, inputs: list[Input], since: float) -> str | None:
    """Put the saved state in place. For a class, say how its replay differed from that.

    The replay meets the checkpoints from number `since` on, just as the same code did before.
    """
    if not trader.is_class:
        trader.restore(saved, opening_bars(state))
        return None
    trader.run_through(_inputs_since(inputs, since))
    apart = difference(snapshot.save(trader.broker), saved["broker"])
    trader.adopt(saved)
    return apart


def _under(new: RiskConfig | None, old: RiskConfig | None, saved: Any, state: Any) -> Any:
    """The broker's state under other risk limits. A changed limit judges the next close anew."""
    new, old, risk = new or RiskConfig(), old or RiskConfig(), RiskState(**saved["risk"])
    limit = "daily_loss" if risk.halted_on is None else "max_drawdown"
    if getattr(new, limit) != getattr(old, limit):
        saved, risk.halted_on = saved | {"halted_because": None}, None
    if not (old.daily_loss or old.max_drawdown):  # no peak was followed, so it counts from now
        equity = state["equity"] + state["tax_owed"]
        risk = RiskState(1, equity, equity, equity, saved["paid_in"])
    return saved | {"risk": asdict(risk)}


def _inputs_since(inputs: list[Input], serial: float) -> list[Input]:
    return [one for one in inputs if one.kind != "checkpoint" or one.value["serial"] >= serial]


def _outline(bars: Bars) -> str:
    columns = ", ".join(name for name in bars.frame if name not in ACTIONS)
    return f"{bars.symbol} {format_timeframe(bars.timeframe)} ({columns})"


def _remarks(found: list[str], apart: str | None, was_upgraded: bool) -> list[tuple[str, str]]:
    remarks = []
    if was_upgraded:
        remarks.append(
            ("upgraded", f"the journal has a new format; {FORMAT_1_COPY} is the old one")
        )
    if found:
        remarks.append(("changed", f"from the next bar on: {'; '.join(found)}"))
    if apart:
        text = (
            f"run again on the recorded bars, the class ends with {apart}. It adopts the recorded "
            "account; its own variables are those of that run"
        )
        remarks.append(("adopted the account", text))
    return remarks


def _put_aside(folder: Path) -> None:
    """Move an account's files to earlier/1, or to the next number that is free."""
    earlier = folder / "earlier"
    target = next(path for n in itertools.count(1) if not (path := earlier / str(n)).exists())
    try:
        target.mkdir(parents=True)
        # After a kill, the latest commits are in the write-ahead log. The journal must have it
        # beside it at every moment, so it is copied first and moved last.
        for log in folder.glob(f"{JOURNAL}-wal"):
            shutil.copy(log, target)
        for path in sorted(folder.iterdir(), key=lambda path: path.name != JOURNAL):
            if path.is_file() and path.name != LOCK:
                path.replace(target / path.name)
    except OSError as error:
        raise AccountError(f"cannot move the account to {target}: {error.strerror}") from error
