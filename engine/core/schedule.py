"""Timed events: each runs before the orders of the first step at or after its day or time."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from foretrade.engine.core.timeline import Timeline

Action = Callable[[], None]
INTEREST, TAX, DEPOSIT = range(3)
"""The sequence of one day's events. Those with a time, such as splits, come after them."""


class Schedule:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._serials = timeline, count()
        self._by_day: list[tuple[int, int, int, Action]] = []
        self._by_time: list[tuple[int, int, Action]] = []
        self.due = len(timeline)
        """The next step with an event, or else the one after the last."""

    def on_day(self, day: int, rank: int, action: Action) -> None:
        heappush(self._by_day, (day, rank, next(self._serials), action))
        self.catch_up()

    def at(self, time: int, action: Action) -> None:
        heappush(self._by_time, (time, next(self._serials), action))
        if self._by_time[0][2] is action:
            self.catch_up()

    def catch_up(self) -> None:
        """Find the next step with an event, which may be among those that were just added."""
        timeline, self.due = self._timeline, len(self._timeline.known_at)
        if self._by_day:
            self.due = bisect_left(timeline.days, self._by_day[0][0])
        if self._by_time:
            self.due = min(self.due, bisect_left(timeline.known_at, self._by_time[0][0]))

    def drop_until(self, time: int) -> None:
        """Forget the timed events that an earlier run has seen to."""
        while self._by_time and self._by_time[0][0] <= time:
            heappop(self._by_time)
        self.catch_up()

    def drop_daily(self) -> None:
        """Forget the days' events, for a restore that will plan them again."""
        self._by_day.clear()
        self.catch_up()

    def run(self, step: int) -> None:
        today, now, due = self._timeline.days[step], self._timeline.known_at[step], []
        while self._by_day and self._by_day[0][0] <= today:
            due.append(heappop(self._by_day)[1:])
        for *_, action in sorted(due):
            action()
        while self._by_time and self._by_time[0][0] <= now:
            heappop(self._by_time)[-1]()
        self.catch_up()
