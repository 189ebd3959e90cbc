"""The driver of our own strategies, which wakes them only when they have something to do."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from heapq import heappop, heappush
from operator import neg
from sys import maxsize
from typing import Any

import numpy as np

from foretrade.engine.compat.analyzers.hooks import overrides
from foretrade.engine.compat.drivers import Driver
from foretrade.engine.core.tape import view
from foretrade.strategies.planned import PlannedStrategy

_ACCOUNT = 2**31


class PlannedDriver(Driver):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        strategy = self.strategy
        is_unchanged = not any(
            overrides(strategy, name, PlannedStrategy) for name in ("prenext", "nextstart", "next")
        )
        self.can_skip = self.is_plain and is_unchanged and not strategy.analyzers
        self._act, self._assets = strategy.act, strategy.assets  # slow to look up
        self._choose = strategy.choose if strategy.chooses else None
        self._cursors = [tape.cursor for tape in self._timeline.tapes]
        self._steps, self._numbers = [maxsize], [0]
        """What is planned, latest first: each step, and the symbol to act on."""
        self._waiting: set[int] = set()
        """Symbols to look at on their next bar, whatever their signal."""
        self._later: list[tuple[int, int]] = []
        """A heap of the steps that `act` has asked for, each with its symbol."""
        self.last_step = self._booked_until = 0
        """The last step that the run is to take, and the one up to which trades are booked."""
        self._asked = [(-1, -1)] * len(self._cursors)
        if self.can_skip:
            self._core.orders.on_change = self._waiting.add

    def catch_up(self) -> None:
        self._batch.catch_up()
        with self._seals.opened():
            bars = self.strategy.catch_up()
        if self.ready == maxsize and (known_at := self.strategy.first_ready) is not None:
            self.ready = self._not_before_start(bisect_right(self._timeline.known_at, known_at - 1))
        if self.can_skip and self.ready != maxsize:
            self._schedule(bars)

    def look_again(self) -> None:
        """Act on every symbol's next bar, as after a restore."""
        self._waiting.update(range(len(self._cursors)))
        for asset, cursor in zip(self._assets, self._cursors, strict=True):
            asset.seen = cursor.index + 1

    def _schedule(self, bars: list[Any]) -> None:
        now, own = max(self.ready, self._timeline.clock.index + 1), self.strategy.account_steps
        parts = {_ACCOUNT: own[own >= now]}
        for number, (cursor, wanted) in enumerate(zip(self._cursors, bars, strict=True)):
            steps = view(cursor.steps)
            first, unseen = np.searchsorted(steps, [self.ready, now]).tolist()
            wanted = wanted[wanted >= max(unseen, first + 1)]
            if first == unseen < len(steps):  # a signal may date from the warm-up
                wanted = np.append(first, wanted)
            parts[number] = steps[wanted]
        steps = np.concatenate(list(parts.values()))
        numbers = np.repeat(list(parts), [len(part) for part in parts.values()])
        order = np.lexsort((numbers, steps))[::-1]
        self._steps, self._numbers = (
            [maxsize, *steps[order].tolist()],
            [0, *numbers[order].tolist()],
        )

    def _warm_up(self) -> None:
        if overrides(self.strategy, "prenext", PlannedStrategy):
            self.strategy.prenext()

    def _sit_out_first(self, step: int) -> None:
        self._core.begin(step)

    def sit_out(self, step: int) -> None:
        super().sit_out(step)
        while self._steps[-1] <= step:
            self._steps.pop()
            if self._numbers.pop() == _ACCOUNT:
                heappush(self._later, (step + 1, _ACCOUNT))
        for number, tape in enumerate(self._timeline.tapes):
            if self.can_skip and self._timeline.is_fresh(tape):
                self.strategy.miss(self._assets[number], tape.cursor.index)
                self._waiting.add(number)

    def _bar_of(self, number: int) -> int | None:
        cursor = self._cursors[number]
        is_fresh = cursor.index >= 0 and cursor.steps[cursor.index] == self._timeline.clock.index
        return cursor.index if is_fresh else None

    def hear_and_decide(self, step: int) -> int:
        self.post_and_deliver()
        return self.decide(step)

    def _book_ahead(self, step: int) -> None:
        """Have the broker book at once what trades it can, and go on from where they end."""
        firsts = [bisect_left(cursor.steps, step) for cursor in self._cursors]
        trips = None if self._timeline.growing else self.strategy.round_trips(firsts)
        reached = trips and self.strategy.router.book_round_trips(*trips, "rule", self.last_step)
        if reached and reached > step:
            left = bisect_right(self._steps, -reached, key=neg)
            del self._steps[left:], self._numbers[left:]
            self._booked_until = reached

    def decide(self, step: int) -> int:
        """Act on the symbols that need it, and return the next step that does."""
        if step <= self.ready or step < self._booked_until:
            if step == self.ready:
                self._core.begin(step)
                self._book_ahead(step)
            if step < (first := max(self.ready, self._booked_until)):
                return first
        waiting, steps, later = self._waiting, self._steps, self._later
        while steps[-1] == step:
            steps.pop()
            waiting.add(self._numbers.pop())
        while later and later[0][0] <= step:
            waiting.add(heappop(later)[1])
        for number in sorted(waiting) if len(waiting) > 1 else tuple(waiting):
            if number == _ACCOUNT:
                waiting.remove(number)
                self.strategy.act_on_account(step)
                continue
            cursor = self._cursors[number]
            if (bar := cursor.index) >= 0 and cursor.steps[bar] == step:
                waiting.remove(number)
                if bars := self._act(self._assets[number], bar):
                    if bar + bars >= len(cursor.steps):
                        waiting.add(number)
                    elif (wanted := (cursor.steps[bar + bars], number)) != self._asked[number]:
                        self._asked[number] = wanted
                        heappush(later, wanted)
        if self._choose:
            waiting.update(self._choose(self._bar_of))
        if waiting:
            return step + 1
        return later[0][0] if later and later[0][0] < steps[-1] else steps[-1]
