"""Follows what an account needs beside its bars: funding, mark prices and exchange rates.

Each goes into a stream of the journal in the same commit as its bar, and so counts exactly once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.backtesting.terms import Fixed, conversion
from foretrade.engine.config.project import Plan
from foretrade.engine.paper.identity import ChangedStrategy
from foretrade.engine.paper.store import Changes
from foretrade.engine.paper.streams import MARKS, RATES, Stream, latest_time, link
from foretrade.feeds.bars import PRICES, Bars
from foretrade.feeds.funding import Funding
from foretrade.feeds.fx import ExchangeRate
from foretrade.feeds.live import WAIT, LiveFeeds, LiveSource, Step
from foretrade.feeds.perpetuals import load_funding
from foretrade.feeds.series import LONGEST_HOLIDAY
from foretrade.feeds.terms import FUNDING, Conversion, Terms
from foretrade.feeds.time.clock import time_index

_PLAIN = {"kind": "spot", "multiplier": 1.0, "currency": None}
_SECOND = 10**9
_SPOT_LACKS = {"perpetual": "funding or liquidation", "future": "multiplier or margin"}


def funded(prices: Sequence[Stream]) -> dict[str, int]:
    """The time of each perpetual's last recorded payment."""
    paid = ((one.name, one.beside.get(FUNDING)) for one in prices)
    return {name: int(own.stamps[-1]) for name, own in paid if own and own.length}


class LiveRate:
    """What a currency is worth in the account's, from the pairs that lead there."""

    def __init__(
        self, currency: str, legs: list[ExchangeRate | Fixed], feeds: LiveFeeds, folder: Path
    ) -> None:
        self._currency, self._legs = currency, legs
        self._sources: dict[int, LiveSource] = {}
        for place, leg in enumerate(legs):
            if isinstance(leg, ExchangeRate) and leg.data.source in WAIT:
                self._sources[place] = source = feeds.open(leg.data, folder)
                legs[place] = leg._replace(bars=source.start()[0])

    def read(self, since: int) -> Conversion:
        """As far as it is known now. What was known before `since` may be left out."""
        for place, source in self._sources.items():
            leg = self._legs[place]
            assert isinstance(leg, ExchangeRate)
            bars = leg.bars[max(int(leg.bars.known_at.searchsorted(since)) - 1, 0) :]
            while new := [bar for step in source.poll() for bar in step.bars]:
                index = time_index(np.array([bar.time for bar in new]), bars.frame.index.tz)
                rows = pd.DataFrame([bar[2:6] for bar in new], index, PRICES)
                bars = replace(bars, frame=pd.concat([bars.frame[PRICES], rows]))
            self._legs[place] = leg._replace(bars=bars)
            source.notes.clear()
            source.events.clear()
        return conversion(self._legs, self._currency)


class TermsFeed:
    def __init__(self, plan: Plan, runner: Runner, feeds: LiveFeeds, is_live: bool) -> None:
        self._plan, self._runner, self._feeds, self._is_live = plan, runner, feeds, is_live
        self._loader, self._data = runner.terms(plan), plan.entry.data
        if is_live:
            self._data = self._data.model_copy(update={"end": None})
        self._prices: dict[str, Stream] = {}
        self._replayed: dict[str, Terms] = {}
        self._schedules: dict[str, Funding] = {}
        """Of the perpetuals whose payments do not come with their bars."""
        self._rates: dict[Stream, LiveRate | Conversion] = {}
        self._stale: set[Stream] = set()
        self.warnings: list[str] = []

    def open(
        self, prices: list[Stream], streams: list[Stream], changes: Changes, folder: Path
    ) -> None:
        """Fix the terms of new symbols, and add the streams that they need to `streams`."""
        self._prices = {one.name: one for one in prices}
        self._fix_terms(prices, streams, folder)
        stated = [one for one in prices if one.shape["terms"]["kind"] == "perpetual"]
        foreign = {one.shape["terms"]["currency"] for one in prices} - {None}
        if not self._is_live and (stated or foreign):
            whole = self._runner.bars(self._plan)
            self._replayed = {one.symbol: one.terms for one in whole if one.terms}
        wanted = [(kind, one.name) for one in stated for kind in (FUNDING, MARKS)]
        known = {(one.shape["kind"], one.name) for one in streams}
        for kind, name in *wanted, *((RATES, code) for code in sorted(foreign)):
            if (kind, name) not in known:
                streams.append(Stream.of_terms(len(streams), kind, name))
        link(streams)
        for stream in stated:
            self._open_funding(stream, changes)
        for stream in prices:
            if (rates := stream.beside.get(RATES)) and rates not in self._rates:
                self._rates[rates] = self._open_rate(stream)
                if not rates.length:
                    self._record_rates(rates, latest_time(prices), changes)

    def _fix_terms(self, prices: list[Stream], streams: list[Stream], folder: Path) -> None:
        """What a recorded position means cannot change."""
        loader, bars = self._loader, [one.bars() for one in prices]
        loader.check_names(bars)
        self._check_old_terms(prices, bars, folder)
        currency, stated = loader.currency(bars), list[Bars]()
        before = {one.shape["terms"]["account"] for one in streams if "terms" in one.shape}
        if len((before | {currency}) - {None}) > 1:
            raise ChangedStrategy(folder, f"its currency cannot change to {currency}")
        for stream, (terms, code) in zip(prices, loader.stated(bars, currency), strict=True):
            now = {"kind": terms.kind, "multiplier": terms.multiplier, "currency": code}
            then = stream.shape.get("terms", now if stream.is_new else _PLAIN)
            for key in (key for key in now if now[key] != then[key]):
                old, new = (one[key] or "the account's" for one in (then, now))
                what = f"{stream.name}'s {key} cannot change from {old} to {new}"
                raise ChangedStrategy(folder, what)
            own: dict[str, Any] = now | {"account": currency}
            if "market" in terms.costs and not loader.settings(stream.name).market:
                own["market"] = terms.costs["market"]
            stream.shape["terms"] = own
            stated.append(replace(bars[len(stated)], terms=terms))
        loader.check_margin(stated)

    def _check_old_terms(self, prices: list[Stream], recorded: list[Bars], folder: Path) -> None:
        """Format 1 took every symbol for spot in the account's currency, whatever it was."""
        symbols = {}
        for stream, bars in zip(prices, recorded, strict=True):
            if stream.is_new:
                continue
            name, kind = stream.name, bars.instrument.kind if bars.instrument else "spot"
            was_spot = stream.shape.get("terms", _PLAIN)["kind"] == "spot"
            if was_spot and kind != "spot" and not self._loader.settings(name).kind:
                what = (
                    f"it has traded {name} as spot, with no {_SPOT_LACKS[kind]}, and only a new "
                    f"account can trade it as the {kind} that it is"
                )
                undo = f'keep it as spot with `instruments: {{"{name}": {{kind: spot}}}}`'
                raise ChangedStrategy(folder, what, undo=f"{undo} and --accept-change")
            if "terms" not in stream.shape and (code := self._loader.currency_of(bars)[0]):
                symbols[code] = name
        if len(symbols) > 1:
            each = " and ".join(f"{name} in {code}" for code, name in symbols.items())
            what = f"it has added up {each} unconverted, and only a new account can convert them"
            undo = "keep the symbols of one currency and pass --accept-change"
            raise ChangedStrategy(folder, what, undo=undo)

    def _open_funding(self, prices: Stream, changes: Changes) -> None:
        data, paid = self._data, prices.beside[FUNDING]
        settings = self._loader.settings(prices.name).funding
        is_listed = self._is_live and data.exchange and not (settings and settings.file)
        is_listed = is_listed and self._feeds.connection(data).client.has_funding
        if is_listed and not prices.is_new:
            return
        funding = self._load_funding(bars := prices.bars())
        if not is_listed:
            self._schedules[prices.name] = funding
        if prices.is_new and len(bars):
            since = int(bars.known_at[0]) - max(funding.default_interval, bars.timeframe.value)
            times, rates = funding.schedule(since, int(bars.known_at[-1]))
            changes.blocks.append(paid.add(times, times, rates))

    def _load_funding(self, bars: Bars) -> Funding:
        if (terms := self._replayed.get(bars.symbol)) and terms.funding:
            return terms.funding
        settings = self._loader.settings(bars.symbol).funding
        return load_funding(bars, self._data, settings, self._plan.folder)

    def _open_rate(self, prices: Stream) -> LiveRate | Conversion:
        if (terms := self._replayed.get(prices.name)) and terms.conversion:
            return terms.conversion
        code, account = (prices.shape["terms"][key] for key in ("currency", "account"))
        legs = self._loader.rates(code, account, self._data)
        return LiveRate(code, legs, self._feeds, self._plan.folder)

    def record(self, steps: Sequence[Step], changes: Changes) -> None:
        """Add what goes with these steps, before their bars are added."""
        for name, prices in self._prices.items():
            if FUNDING in prices.beside:
                own = [bar.time for step in steps for bar in step.bars if bar.symbol == name]
                if own:
                    self._record_funding(prices, np.array(own), steps, changes)
                    self._record_marks(prices, np.array(own), steps, changes)
        for rates in self._rates:
            self._record_rates(rates, max(step.known_at for step in steps), changes)

    def _record_funding(
        self, prices: Stream, stamps: Any, steps: Sequence[Step], changes: Changes
    ) -> None:
        name, paid, end = prices.name, prices.beside[FUNDING], int(prices.closes_at(stamps)[-1])
        since = int(prices.closes_at(prices.stamps[-1:])[0] if prices.length else stamps[0])
        if name in self._schedules:
            if self._is_live and len(self._schedules[name].missing(since, end)):
                self._schedules[name] = self._load_funding(prices.bars())  # its file may have grown
            due = list(zip(*self._schedules[name].schedule(since, end), strict=True))
        else:
            due = [one[1:] for step in steps for one in step.funding if one.symbol == name]
        for time, rate in due:
            if not paid.length or time > paid.stamps[-1]:
                # One that the exchange listed late is booked with the next bar.
                latest = int(paid.known_at[-1:].max(initial=since))
                booked = time if time > latest else latest + _SECOND
                changes.blocks.append(paid.add(np.array([time]), np.array([booked]), [rate]))

    def _record_marks(
        self, prices: Stream, stamps: Any, steps: Sequence[Step], changes: Changes
    ) -> None:
        if (terms := self._replayed.get(prices.name)) and terms.marks is not None:
            rows = np.flatnonzero(np.isin(terms.marks.index.asi8, stamps))
            stamps, values = terms.marks.index.asi8[rows], terms.marks.to_numpy(float)[rows]
        else:
            marks = [bar for step in steps for bar in step.marks if bar.symbol == prices.name]
            stamps, values = (
                np.array([bar.time for bar in marks]),
                np.array([m[2:6] for m in marks]),
            )
        if len(stamps):
            changes.blocks.append(
                prices.beside[MARKS].add(stamps, prices.closes_at(stamps), values)
            )

    def _record_rates(self, rates: Stream, until: int, changes: Changes) -> None:
        """A rate that comes late counts from the next step on, so that no past value changes."""
        source, now = self._rates[rates], latest_time(self._prices.values())
        last = int(rates.stamps[-1]) if rates.length else None
        known = source if isinstance(source, Conversion) else source.read(last or 0)
        first = 0 if last is None else known.times.searchsorted(last, "right")
        rows = slice(first, known.times.searchsorted(until, "right"))
        times, values = known.times[rows], known.rates[rows]
        if known.is_fixed and last is not None and known.rates[0] != rates.values[-1, 0]:
            times, values = known.times, known.rates
        if len(times):
            counted = times if last is None else np.maximum(times, now + 1)
            changes.blocks.append(rates.add(times, counted, values))
            self._stale.discard(rates)
        is_overdue = last is not None and not known.is_fixed and until - last > LONGEST_HOLIDAY
        if is_overdue and not len(times) and rates not in self._stale:
            self._stale.add(rates)
            self.warnings.append(f"{known.pair} is overdue. The account uses its last rate")
