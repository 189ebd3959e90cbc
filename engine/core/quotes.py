"""All the instruments' latest bars as arrays, for an account that trades in baskets."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.tape import view
from foretrade.engine.core.timeline import Timeline

Numbers = NDArray[np.intp]
_ASKS_BEFORE_JOINING = 3  # buy-and-hold asks once, which is not worth a copy of every tape


class Quotes:
    """The latest bar of many tapes at once. The tapes must not grow."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._tapes = timeline, timeline.tapes
        self._cursors = [tape.cursor for tape in self._tapes]
        self._starts = np.cumsum([0, *map(len, self._tapes)])[:-1]
        self._joined: dict[str, NDArray[Any]] = {}
        self._asks: Counter[str] = Counter()
        self._step, self._bars = -2, self._starts

    def bars(self, numbers: Numbers | slice) -> Any:
        """Each tape's latest bar, or -1. One number if they are in step."""
        step = self._timeline.clock.index
        if self._timeline.in_step:
            return step
        if step != self._step:
            self._step, self._bars = step, np.array([cursor.index for cursor in self._cursors])
        return self._bars[numbers]

    def latest(self, name: str, numbers: Numbers | slice = slice(None)) -> Any:
        """A member of `Tape` at those bars. It means nothing for a tape that has not begun."""
        in_step = self._timeline.in_step
        if (joined := self._joined.get(name)) is None:
            columns = [_column(tape, name) for tape in self._tapes]
            self._asks[name] += 1
            if self._asks[name] <= _ASKS_BEFORE_JOINING and all(map(len, columns)):
                bars = np.broadcast_to(self.bars(slice(None)), len(columns)).tolist()
                return np.array(list(map(getitem, columns, bars)))[numbers]
            joined = np.array(columns).T.copy() if in_step else np.concatenate(columns)
            self._joined[name] = joined
        if in_step:  # a row for each step
            return joined[self._timeline.clock.index][numbers]
        return joined.take(self._starts[numbers] + self.bars(numbers))

    def stamps(self, numbers: Numbers) -> Any:
        return self._timeline.stamp if self._share_stamps else self.latest("stamps", numbers)

    @cached_property
    def _share_stamps(self) -> bool:
        own = view(self._timeline.stamps)
        return self._timeline.in_step and all(
            np.array_equal(view(tape.stamps), own) for tape in self._tapes
        )

    def forget(self) -> None:
        """Free the copies of the tapes until they are next needed."""
        self._joined.clear()


def _column(tape: Any, name: str) -> NDArray[Any]:
    if name == "steps":
        return view(tape.cursor.steps)
    if name == "halted":
        halted = view(tape.volume) == 0
        for bar in {*np.flatnonzero(halted).tolist(), *tape.unpriced}:
            halted[bar] = tape.halted(bar)
        return halted
    if name == "shares_per_unit" and not tape.shares_per_unit:
        return np.ones(len(tape))
    return view(getattr(tape, name))
