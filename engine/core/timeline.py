"""The steps of a run: one for each moment at which some feed's bar closes."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from foretrade.engine.core.tape import Cursor, Tape, append, view
from foretrade.feeds.time.clock import Times, merged

BEFORE_ALL = -(2**63)

_SAME_CLOSE = 1000
"""Closes that are within this many nanoseconds of each other count as one."""


class Timeline:
    """Merges the tapes by the time their bars become known, and moves their cursors.

    Tapes with the same times share a cursor, unless they are `growing` and so may part later.
    """

    def __init__(self, tapes: Sequence[Tape], growing: bool = False) -> None:
        self.tapes = tapes
        self.clock = Cursor()
        self.known_at, self.stamps = array("q"), array("q")
        self.days = array("i")
        self.growing = growing
        self.shortest = min((tape.length for tape in tapes), default=0)
        self.has_longer_bars = any(tape.length > self.shortest for tape in tapes)
        self._leaders = tapes if growing else _share_cursors(tapes)
        if len(self._leaders) == 1:
            self.clock = tapes[0].cursor
        self.in_step = len(self._leaders) == 1
        """Whether every tape follows the clock itself, so that `move` has nothing to do."""
        self._cursors = np.array([tape.cursor for tape in self._leaders], object)
        self._moves = np.empty(0, np.int32)
        """The cursors that move, step by step."""
        self._moves_until = array("q")
        self._moved = 0
        self.catch_up()

    @property
    def zone(self) -> tzinfo | None:
        return next((tape.zone for tape in self.tapes if tape.zone), None)

    def __len__(self) -> int:
        return len(self.known_at)

    @property
    def now(self) -> int:
        """When the current step became known."""
        return self.known_at[self.clock.index] if self.clock.index >= 0 else BEFORE_ALL

    @property
    def stamp(self) -> int:
        return self.stamps[max(self.clock.index, 0)] if self.stamps else 0

    def step_at(self, time: int) -> int:
        """The step of an event."""
        return bisect_left(self.known_at, time)

    def catch_up(self) -> None:
        """Add steps for the bars that the tapes have loaded since the last call."""
        if self.in_step:
            self._follow(self._leaders[0])
            return
        news = [(tape, len(tape.cursor.steps)) for tape in self._leaders]
        moments = merged(view(tape.known_at)[seen:] for tape, seen in news)
        stamps = np.full(len(moments), np.iinfo(np.int64).min)
        labels, days = stamps.copy(), np.zeros(len(moments), np.int32)
        counts, places = np.zeros(len(moments), np.intp), []
        for tape, seen in news:
            own = moments.searchsorted(view(tape.known_at)[seen:])
            append(tape.cursor.steps, own + len(self))
            target = labels if tape.arrives_late else stamps
            target[own] = np.maximum(target[own], view(tape.stamps)[seen:])
            days[own] = np.maximum(days[own], view(tape.days)[seen:])
            counts[own] += 1
            places.append(own)
        # A resampled bar's label gives the time only on a step that has no other bar.
        stamps = np.where(stamps == np.iinfo(np.int64).min, labels, stamps)
        if self._moved == len(self._moves):
            self._moves, self._moved = self._moves[:0], 0
        ends = len(self._moves) + counts.cumsum()
        append(self._moves_until, ends)
        self._moves = np.append(self._moves, np.empty(counts.sum(), np.int32))
        for number, own in enumerate(places):
            ends[own] -= 1
            self._moves[ends[own]] = number
        if len(self) and len(moments):  # a live bar may come after later ones of other symbols
            stamps[0], days[0] = max(stamps[0], self.stamps[-1]), max(days[0], self.days[-1])
        self._add(moments, np.maximum.accumulate(stamps), np.maximum.accumulate(days))

    def _follow(self, tape: Tape) -> None:
        self.known_at, self.stamps = tape.known_at, tape.stamps
        self.days = tape.days
        append(self.clock.steps, np.arange(len(self.clock.steps), len(tape)))

    def _add(self, known_at: Times, stamps: Times, days: Times) -> None:
        append(self.clock.steps, np.arange(len(self), len(self) + len(known_at)))
        append(self.known_at, known_at)
        append(self.stamps, stamps)
        append(self.days, days)

    def move(self, step: int) -> None:
        """Go on to a step, and show every bar that is known by then."""
        self.clock.index = step
        if self.in_step:
            return
        until = self._moves_until[step]
        for cursor in self._cursors[self._moves[self._moved : until]].tolist():
            cursor.index += 1
        self._moved = until

    def is_fresh(self, tape: Tape) -> bool:
        """Whether the tape's latest bar arrived on the current step."""
        cursor = tape.cursor
        return cursor.index >= 0 and cursor.steps[cursor.index] == self.clock.index

    def is_under_way(self, tape: Tape, not_before: int) -> bool:
        """Whether a bar of the tape has opened, no sooner than this time, and has yet to close."""
        bar = tape.cursor.index + 1
        if self.in_step or not bar:
            return False
        if not self.growing:
            return bar < len(tape) and not_before <= tape.opens_at[bar] < self.now
        # The next bar has not come. Allow for one, unless it would have closed just now.
        last_close = tape.known_at[bar - 1]
        since_close = (self.now - last_close + _SAME_CLOSE) % tape.length
        return not_before <= last_close and since_close > 2 * _SAME_CLOSE


def _share_cursors(tapes: Sequence[Tape]) -> list[Tape]:
    """Give tapes with equal times one cursor, and return one tape for each cursor."""
    leaders: dict[tuple[int, ...], list[Tape]] = {}
    for tape in tapes:
        key = (tape.arrives_late, len(tape), *tape.known_at[:1], *tape.known_at[-1:])
        alike = leaders.setdefault(key, [])
        times = view(tape.known_at)
        leader = next((one for one in alike if (view(one.known_at) == times).all()), None)
        if leader is None:
            alike.append(tape)
        else:
            tape.cursor = leader.cursor
    return [tape for alike in leaders.values() for tape in alike]
