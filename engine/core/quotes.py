"""All the instruments' latest bars as arrays, for an account that trades in baskets."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrade.engine.core.tape import view
from foretrade.engine.core.timeline import Timeline

Numbers = NDArray[np.intp]
_WINDOW = 250
"""The steps whose bars are gathered at once."""


class Quotes:
    """The latest bar of many tapes at once. The tapes must not grow."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._tapes = timeline, timeline.tapes
        self._cursors = [tape.cursor for tape in self._tapes]
        self._columns: dict[str, list[NDArray[Any]]] = {}
        self._windows: dict[str, NDArray[Any]] = {}
        self._step, self._window_ends = -2, -1
        self._bars = self._firsts = self._starts = np.zeros(len(self._tapes), np.intp)
        """A window has each tape's bars from `_firsts` on, and would have bar 0 at `_starts`."""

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
        timeline = self._timeline
        if (step := timeline.clock.index) >= self._window_ends:
            self._move_window()
        if (window := self._windows.get(name)) is None:
            window = self._windows[name] = self._window(name)
        if timeline.in_step:
            return window[step - self._window_ends + _WINDOW][numbers]
        return window[self._starts[numbers] + self.bars(numbers)]

    def _window(self, name: str) -> NDArray[Any]:
        """The tapes' next bars end to end or, if they are in step, with a row for each step."""
        if name not in self._columns:
            self._columns[name] = [_column(tape, name) for tape in self._tapes]
        pairs = zip(self._columns[name], self._firsts.tolist(), strict=True)
        window = np.concatenate([column[first : first + _WINDOW] for column, first in pairs])
        return window.reshape(len(self._tapes), -1).T.copy() if self._timeline.in_step else window

    def _move_window(self) -> None:
        lengths = np.array(list(map(len, self._tapes)))
        self._firsts = np.maximum(self.bars(slice(None)), np.zeros_like(lengths))
        counts = np.minimum(lengths - self._firsts, _WINDOW)
        self._starts = counts.cumsum() - counts - self._firsts
        self._window_ends = self._timeline.clock.index + _WINDOW
        self._windows.clear()

    def are_fresh(self, numbers: Numbers | slice = slice(None)) -> Any:
        """Whether those bars came with this step."""
        timeline = self._timeline
        return timeline.in_step or self.latest("steps", numbers) == timeline.clock.index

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
        self._columns.clear()
        self._windows.clear()


def _column(tape: Any, name: str) -> NDArray[Any]:
    if name == "steps":
        return view(tape.cursor.steps)
    if name == "halted":
        halted = view(tape.volume) == 0
        for bar in {*np.flatnonzero(halted).tolist(), *tape.unpriced}:
            halted[bar] = tape.halted(bar)
        return halted
    if name == "shares_per_unit" and not tape.shares_per_unit:
        return np.broadcast_to(1.0, len(tape))
    return view(getattr(tape, name))
