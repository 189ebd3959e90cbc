"""Load backtrader's own feeds, with their filters, and put them on tapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from math import inf
from typing import Any

import numpy as np
from backtrader.resamplerfilter import Replayer, Resampler

from foretrade.engine.compat.differences import REPAIRED, Kind
from foretrade.engine.compat.feeds.bars_feed import BareFeed, BarsFeed
from foretrade.engine.compat.feeds.feed_tape import FeedTape, float_dates, name_of
from foretrade.engine.compat.feeds.periods import replayed, resampled
from foretrade.engine.compat.feeds.reading import changed, lines_as_columns, read_feed
from foretrade.engine.compat.feeds.rows import Rows, cleaned
from foretrade.engine.core.tape import append
from foretrade.feeds.bars import OHLCV, PRICES
from foretrade.feeds.errors import UserError
from foretrade.feeds.time.clock import DAY_NS, EPOCH_ORDINAL, Times, from_wall_clock, rising


class LoadedFeeds:
    """The bars of a Cerebro's feeds, read once for any number of runs."""

    def __init__(self, datas: list[Any], bare: Sequence[BareFeed] = ()) -> None:
        if len(set(map(id, datas))) < len(datas):
            raise UserError("a feed was added twice: add its `clone()` the second time")
        self._datas, self._bare = datas, bare
        self._read: dict[int, Rows] = {}
        self.statuses: list[tuple[int, Any, Any]] = []
        """The feeds' notifications, each with the time at which it is due and its feed."""
        self.differences: list[tuple[Kind, str]] = []
        stock = {
            place: self._load(name_of(data), data)
            for place, data in enumerate(datas)
            if not isinstance(data, BarsFeed) or data._filters
        }
        self._rows = dict(zip(stock, _in_company(list(stock.values())), strict=True))
        self._read.clear()

    def tapes(self, shared: bool) -> list[FeedTape]:
        """Fresh tapes, with every feed standing before its first bar.

        Runs that write to no feed can take `shared` arrays.
        """
        rows = self._rows
        tapes = [
            _tape(data, rows[place]) if place in rows else data.load_tape(shared)
            for place, data in enumerate(self._datas)
        ]
        tapes += (one.load_tape() for one in self._bare)
        shortest = min((tape.length for tape in tapes), default=0)
        for tape in tapes:
            from_exchange = tape.spec and tape.spec.from_exchange
            if tape.length > max(shortest, DAY_NS) and not (tape.arrives_late or from_exchange):
                tape.allow_for_end_stamps()
        return tapes

    def _load(self, name: str, data: Any) -> Rows:
        if id(data) in self._read:
            return self._read[id(data)]
        if isinstance(data, BarsFeed):
            raise UserError(
                f"feed {name} cannot be cloned or resampled: set `timeframe` on its data"
            )
        if data._compensate is not None:
            raise UserError(f"feed {name}: compensate() is not supported")
        if data._clone:
            if not hasattr(data.data, "_env"):
                data.data.setenvironment(data._env)
            rows = replace(self._load(name, data.data), forming=None)
            rows = replace(rows, columns={k: v for k, v in rows.columns.items() if k in _USUAL})
            data._start()
        else:
            rows, statuses = read_feed(name, data)
            for bar, status in statuses if len(rows) else ():
                self.statuses.append((int(rows.known_at[min(bar, len(rows) - 1)]), data, status))
        rows = cleaned(name, _through_filters(name, data, rows), data._clone or bool(data._filters))
        # Alone, a resampled feed's bars come in the same sequence whenever they show.
        if rows.repair and (len(self._datas) > 1 or not rows.is_resampled):
            self.differences.append((REPAIRED, f"feed {name} {rows.repair}"))
        self._read[id(data)] = rows
        return rows


_USUAL = ("open", "high", "low", "close", "volume", "openinterest")


def _through_filters(name: str, data: Any, rows: Rows) -> Rows:
    if data.replaying and not isinstance(data._filters[-1][0], Replayer):
        raise UserError(f"feed {name}: only replaydata can replay, and no filter can follow it")
    for resamples, group in groupby(
        data._filters, lambda f: isinstance(f[0], Resampler | Replayer)
    ):
        if not resamples:
            rows = _filtered(data, rows, list(group))
            continue
        for one, _, _ in group:
            if len(rows := cleaned(name, rows, data._clone or one is not data._filters[0][0])):
                rows = (replayed if one.replaying else resampled)(data, rows, one.p)
    return rows


def _filtered(data: Any, rows: Rows, filters: list[Any]) -> Rows:
    """What backtrader's filters make of the rows. A bar is known when the row that made it is."""
    columns = {"datetime": float_dates(rows.stamps), **rows.columns}
    lines = [(getattr(data.lines, name), values.tolist()) for name, values in columns.items()]
    row = -1

    def load() -> bool:
        nonlocal row
        if row + 1 == len(rows):
            return False
        row += 1
        for line, values in lines:
            line[0] = values[row]
        return True

    final = [entry for entry in data._ffilters if any(entry[0] is one[0] for one in filters)]
    unlimited = {"_tzinput": None, "fromdate": -inf, "todate": inf}
    sources: list[int] = []
    latest: list[float] = []
    prices = [getattr(data.lines, name) for name in PRICES]
    data.reset()
    with changed(data, _load=load, _filters=filters, _ffilters=final, **unlimited):
        while data.load():
            before, latest = latest, [line[0] for line in prices] if len(data) else []
            if len(data) > len(sources):
                sources += [row] * (len(data) - len(sources))
            elif latest and latest != before:  # the filter has changed a bar that it gave earlier
                sources[len(data) - 1 :] = [row]
        data._last()
    stamps, columns = lines_as_columns(data)
    made = rows.take(np.array((sources + [row] * len(stamps))[: len(stamps)], np.intp))
    # A bar that fills a gap is dated a whole bar or more before the row that revealed the gap.
    early = np.where(made.stamps - stamps >= rows.length, made.stamps - stamps, 0)
    last_known = np.r_[np.iinfo(np.int64).min, made.known_at[:-1]]
    is_filler = np.r_[made.known_at[1:] == made.known_at[:-1], False][: len(made)]
    early *= is_filler
    known_at = rising(made.known_at - early)
    return replace(
        made,
        stamps=stamps,
        columns=columns,
        opens_at=np.where(last_known == made.known_at, known_at - 1, made.opens_at - early),
        known_at=known_at,
        days=made.days - early // DAY_NS,
    )


def _in_company(loaded: list[Rows]) -> list[Rows]:
    """The feeds' rows, with the times that depend on what other feeds there are."""
    if any(rows.length < DAY_NS for rows in loaded):
        loaded = [_after_their_day(rows) for rows in loaded]
    if not any(rows.is_resampled for rows in loaded):
        return loaded
    shorter = np.zeros(0, np.int64)
    for length in sorted({rows.length for rows in loaded}):
        alike = [place for place, rows in enumerate(loaded) if rows.length == length]
        for place in alike:
            if loaded[place].is_resampled and len(shorter):
                loaded[place] = _with_next_step(loaded[place], shorter)
        shorter = np.unique(np.concatenate([shorter, *(loaded[at].known_at for at in alike)]))
    return loaded


def _after_their_day(rows: Rows) -> Rows:
    """Beside intraday bars, a day that may outlast midnight UTC waits for its own end."""
    if rows.length < DAY_NS or rows.is_resampled:
        return rows
    known_at = np.maximum(rows.known_at, from_wall_clock(rows.known_at, rows.zone))
    if rows.may_open_at_stamp:
        known_at = np.maximum(known_at, rows.stamps + DAY_NS)
    return replace(rows, opens_at=rows.opens_at + known_at - rows.known_at, known_at=known_at)


def _with_next_step(rows: Rows, steps: Times) -> Rows:
    """Show each resampled bar with the next shorter bar, so that `next` is not called twice."""
    known_at = rows.known_at
    later = steps[np.minimum(np.searchsorted(steps, known_at), len(steps) - 1)]
    fits = (later >= known_at) & (later < np.append(known_at[1:], np.iinfo(np.int64).max))
    return replace(rows, known_at=np.where(fits, later, known_at))


def _tape(data: Any, rows: Rows) -> FeedTape:
    data.reset()
    data._stage1()
    for alias, line in zip(data.getlinealiases(), data.lines.lines, strict=False):
        if alias in rows.columns:
            append(line.array, rows.columns[alias])
    tape = FeedTape(data, {name: getattr(data.lines, name).array for name in (*OHLCV, "datetime")})
    tape.length, tape.forming, tape.arrives_late = rows.length, rows.forming, rows.is_resampled
    tape.fault = rows.fault
    tape.unpriced = frozenset(np.flatnonzero(~rows.priced).tolist())
    append(tape.dates, float_dates(rows.stamps))
    tape.borrow_times(rows.stamps, rows.opens_at, rows.known_at, rows.days + EPOCH_ORDINAL)
    return tape
