"""Bars from a CSV file that another program appends to."""

from __future__ import annotations

import codecs
import math
import os
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foretrade.feeds.bars import DAY, Bars
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.joining import (
    extended,
    lost_columns,
    rows_after,
    shared_rows,
    thinned,
)
from foretrade.feeds.live.polling import Link, PollingSource, Track, bars_so_far
from foretrade.feeds.live.source import Bar, Clock
from foretrade.feeds.load import select
from foretrade.feeds.online.retry import Unavailable
from foretrade.feeds.reading.files import find_files, split_name
from foretrade.feeds.reading.tables import tables_in, with_close
from foretrade.feeds.reading.text import read_text
from foretrade.feeds.time.clock import DAY_NS, FRIDAY, weekdays
from foretrade.feeds.time.periods import finished_bars

LOOK_EVERY = 0.25
HEAD_LINES = 10
TAIL_LINES_A_SYMBOL = 20
WATCHED_BYTES_A_SYMBOL = 2**21
"""How far back raw prices are watched for an action that is filled in: two weeks of minutes."""


Version = tuple[int, int, int]


class GrowingFile:
    """Reads whole lines only, with the reader and checks of a backtest.

    New lines are read between the file's head and the lines before them, so a bar costs the same
    however long the file is. If that does not reproduce the last bars (the file was rewritten, or
    a few lines leave its dates ambiguous), the whole file is read. So it is when the `actions`
    change.
    """

    def __init__(self, path: Path, config: DataConfig, folder: Path) -> None:
        if (
            path.suffix.lower() not in (".csv", ".tsv", ".txt")
            or "\n".encode(config.encoding)[-1:] != b"\n"
        ):
            raise DataError(f"{path}: only a plain CSV file can be followed. Replay this one.")
        self.path, self._config, self._folder = path, config, folder
        self._version: Version | None = None
        self._actions: list[Version] = []
        self._head, self._tail, self._offset = b"", b"", 0
        self._watched = b""  # the bytes before the offset that must not have changed
        self._recorded: Mapping[str, Bars] | None = None
        self._bars: dict[str, Bars] = {}  # as the file now has them; old ones are let go

    def open(self, recorded: Mapping[str, Bars] | None) -> list[Bars]:
        self._recorded = recorded
        try:
            history = self._read_all()
        except OSError as error:
            raise DataError(f"{self.path} cannot be read: {error.strerror}") from None
        self._bars = {bars.symbol: bars for bars in history}
        known = recorded or self._bars
        self._recorded = {
            name: replace(known[name], frame=known[name].frame.iloc[:0].copy())
            for name in self._bars
            if name in known
        }
        return history

    def since(self, symbol: str, stamp: int) -> Bars | None:
        """The symbol's bars from some way before a stamp, if there are any after it."""
        self._advance()
        bars = self._bars[symbol]
        seen = int(bars.frame.index.asi8.searchsorted(stamp, "right"))
        self._bars[symbol] = thinned(bars, seen)
        return self._bars[symbol] if seen < len(bars) else None

    def _advance(self) -> None:
        """A fault may be mended, so it is only `Unavailable`."""
        try:
            version = _version_of(self.path)
            if version == self._version:
                return
            found = self._read_appended() if self._actions == self._actions_now() else None
            found = self._read_all() if found is None else found
        except (OSError, DataError) as error:
            raise Unavailable(str(error)) from None
        self._version = version
        self._bars |= {bars.symbol: bars for bars in found if bars.symbol in self._bars}

    def _actions_now(self) -> list[Version]:
        name = self._config.actions
        return [_version_of(path) for path in find_files(name, self._folder)] if name else []

    def _read_all(self) -> list[Bars]:
        actions, text = self._actions_now(), _whole_lines(self.path.read_bytes())
        found = self._parse(text)
        head = text.split(b"\n", HEAD_LINES)
        self._head, self._actions = text.removesuffix(head[-1]), actions
        self._remember(head[-1], len(text), found)
        return found

    def _read_appended(self) -> list[Bars] | None:
        with self.path.open("rb") as file:
            head = file.read(len(self._head))
            start = file.seek(self._offset - len(self._watched))
            text = _whole_lines(file.read())
        if head != self._head or not text.startswith(self._watched):
            return None
        if not (added := text[len(self._watched) :]):
            return []
        with suppress(DataError):
            parsed = self._parse(head + self._tail + added)
            pairs = [(self._bars[one.symbol], one) for one in parsed if one.symbol in self._bars]
            grown = [one for old, read in pairs if (one := _grown(old, read))]
            if len(grown) == len(pairs):
                self._remember(text, start + len(text), list(self._bars.values()))
                return grown
        return None

    def _remember(self, text: bytes, offset: int, symbols: list[Bars]) -> None:
        kept = 50 + TAIL_LINES_A_SYMBOL * len(symbols)
        self._tail, self._offset = b"\n".join(text.rsplit(b"\n", kept + 1)[-kept - 1 :]), offset
        watched = WATCHED_BYTES_A_SYMBOL * sum(bars.prices == "raw" for bars in symbols)
        self._watched = text[-watched:] if watched > len(self._tail) else self._tail

    def _parse(self, text: bytes) -> list[Bars]:
        config, origin = self._config, str(self.path)
        try:
            text = text.decode(config.encoding).encode().removeprefix(codecs.BOM_UTF8)
            sheet = read_text(text, origin, split_name(self.path)[0], config)
        except UnicodeError:
            raise DataError(f"{origin} is not {config.encoding} text; set `encoding`") from None
        tables = [each for table in tables_in(sheet, config) for each in with_close(table, config)]
        if max(map(len, tables)) < 2:
            raise DataError(f"{origin} needs two whole rows to show its timeframe")
        tables = [each for each in tables if not config.symbols or each.symbol in config.symbols]
        if not tables:
            return []
        own = config.model_copy(update={"symbols": None})
        found = finished_bars(select(tables, own), own, self._folder, self._recorded)
        return [bars for bars in found if len(bars)]


def _version_of(path: Path) -> Version:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _grown(bars: Bars, read: Bars) -> Bars | None:
    """The bars with the new ones of a partial read, if it repeats their last ones."""
    old, new = bars.frame, read.frame
    if not old.columns.equals(new.columns):
        if lost_columns(old, new) or lost_columns(new, old):
            return None
        new = new.reindex(columns=old.columns)
    return extended(bars, new[rows_after(old, new) :]) if _repeats(old, new) else None


def _repeats(old: pd.DataFrame, read: pd.DataFrame) -> bool:
    mine, theirs = shared_rows(old, read)
    if not (len(mine) and mine[-1] == len(old) - 1):
        return False
    # Only the rows after the head count, and the first of those may be part of a period.
    first = np.flatnonzero(np.diff(mine, prepend=-2) > 1)[-1]
    whole = slice(min(first + 1, len(mine) - 1), None)
    before, now = old.to_numpy()[mine[whole]], read.to_numpy()[theirs[whole]]
    return np.allclose(before, now, rtol=1e-9, atol=0, equal_nan=True)


def _whole_lines(text: bytes) -> bytes:
    return text[: text.rfind(b"\n") + 1]


def _reach(bars: Bars) -> int:
    """The last close, or the end of the weekend after it for days that have no weekends."""
    close, days = int(bars[-1:].known_at[0]), weekdays(bars.frame.index.asi8[-10:] // DAY_NS)
    is_weekend = bars.timeframe == DAY and days[-1] == days.max() == FRIDAY
    return close + 2 * DAY_NS if is_weekend else close


def _in_turn(bars: Bars, reached: float) -> Bars:
    """Without a last bar that closes ahead of what shorter bars have `reached`.

    A week stamped on Friday is written a week before it counts as closed, and would make the days
    between late. Shorter bars that ended long ago hold nothing up.
    """
    if reached == math.inf or len(bars) < 2:
        return bars
    lead = bars[-1:].known_at[0] - reached
    return bars[:-1] if 0 < lead <= 2 * bars.timeframe.value else bars


class FileTrack(Track):
    def __init__(self, recorded: Bars, file: GrowingFile, now: float, notes: deque[str]) -> None:
        super().__init__(recorded, notes)
        self._file, self._grew_at = file, now
        self.patience = max(2 * recorded.timeframe.total_seconds(), 30)
        self.shorter: Sequence[FileTrack] = ()

    def read(self, now: float) -> list[Bar]:
        read = self._file.since(self.symbol, self.last)
        if read is None:
            return []
        reached = max((track.reached(now) for track in self.shorter), default=math.inf)
        bars = self._join(_in_turn(read, reached), str(self._file.path))
        self._grew_at = now if bars else self._grew_at
        return bars

    def reached(self, now: float) -> int:
        """The writer's time: its last close, which runs on by the clock after half a bar."""
        with suppress(Unavailable):  # which its own read will report
            if unread := self._file.since(self.symbol, self.last):
                return _reach(unread)
        quiet = int((now - self._grew_at) * 1e9)
        return _reach(self._recent) + max(quiet - int(self.timeframe.value) // 2, 0)

    def next_bar(self) -> tuple[int, float]:
        # The writer keeps its own time, so any later bar may come at any moment.
        return self.last + 1, -math.inf

    def stale_at(self) -> float:
        return self._grew_at + self.patience

    def next_read(self, now: float) -> float:
        return now + LOOK_EVERY


class FileSource(PollingSource):
    def __init__(self, config: DataConfig, folder: Path, clock: Clock, wait: float) -> None:
        super().__init__(Link(), clock, wait)
        self._config, self._folder = config, folder

    def _open(self, recorded: Mapping[str, Bars] | None) -> Sequence[tuple[Bars, Track]]:
        config, found = self._config, {}
        paths = [path for name in config.names for path in find_files(name, self._folder)]
        for path in dict.fromkeys(paths):
            file = GrowingFile(path, config, self._folder)
            for bars in file.open(recorded):
                if bars.symbol in found:
                    raise DataError(f"{path}: a second file holds {bars.symbol}; follow only one")
                found[bars.symbol] = bars, file
        for symbol in config.symbols or ():
            if symbol not in found:
                raise DataError(f"`symbols` has {symbol}, but the files hold no closed bar of it")
        if not found:
            raise DataError(f"{paths[0]} holds no closed bar yet")
        shortest = min(bars.timeframe for bars, _ in found.values())
        reached = max(_reach(bars) for bars, _ in found.values() if bars.timeframe == shortest)
        opened: list[tuple[Bars, FileTrack]] = []
        for symbol in dict.fromkeys(config.symbols or found):
            bars, file = found[symbol]
            bars = _in_turn(bars, reached)
            track = FileTrack(bars_so_far(bars, recorded), file, self._clock(), self.notes)
            opened.append((bars, track))
        tracks = [track for _, track in opened]
        lengths = {track.timeframe for track in tracks}
        shorter = {one: [track for track in tracks if track.timeframe < one] for one in lengths}
        for track in tracks:
            track.shorter = shorter[track.timeframe]
        return opened
