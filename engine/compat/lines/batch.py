"""Decide which indicators can be computed ahead, and compute them.

A node is computed ahead only if it runs backtrader's own causal code, or a user's `once`, on one
feed's bars or on other such nodes. Any other is stepped. Both kinds are sealed, and read alike.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterator
from math import nan
from typing import Any

import backtrader as bt
import numpy as np
from backtrader.linebuffer import LineActions

from foretrade.engine.compat.lines.kernels import KERNELS
from foretrade.engine.compat.lines.nodes import (
    CAUSAL_NEXT,
    children,
    defines,
    descendants,
    has_own_once,
    inputs_of,
    is_causal,
    lines_of,
    runs_code,
)
from foretrade.engine.compat.lines.once import OwnOnce
from foretrade.engine.compat.lines.repairs import is_builtin, repair
from foretrade.engine.compat.lines.sealing import Seals, cursor_of, follow
from foretrade.engine.compat.lines.stepping import Stage
from foretrade.engine.compat.lines.steps import Call, quick_steps
from foretrade.engine.core.tape import Cursor

_BARS_AT_ONCE = 16_000
"""So that a kernel's arrays stay in the cache."""


class Batch:
    """The indicators of one strategy.

    Timers and `next_open` run before indicators move on. If there are any, the lines are `lagging`:
    they follow twins of the feeds' cursors, which only `step` moves.
    """

    def __init__(self, strategy: Any, seals: Seals, lagging: bool) -> None:
        self._seals, self._lagging = seals, lagging
        self._clock: Cursor = strategy.lines.datetime._cursor
        self._twins: dict[Cursor, Cursor] = {}
        self._stages: list[Stage] = []
        self._lines: list[Any] = []
        self._ahead: list[tuple[Any, Cursor]] = []
        self._done: dict[Cursor, int] = {}
        family = list(descendants(strategy))
        # Lines are told apart by id, since comparing two of them compares their values.
        self._makers = {id(line): node for node, _ in family for line in lines_of(node)}
        self._known = {id(line) for data in strategy.datas for line in lines_of(data)}
        self._stepped: set[int] = set()
        self._watched: dict[int, frozenset[Cursor]] = {}
        self._cursors: dict[int, Cursor] = {}
        for node, parent in family:
            repair(node, parent)
        plan = [(node, self._place(node)) for node, _ in family]
        self._share_arrays([node for node, _ in family])
        self._seal(strategy, [node for node, _ in family])
        self._own = {
            id(node): OwnOnce(node, seals) for node, _ in self._ahead if has_own_once(type(node))
        }
        for node, watched in plan:
            if watched:
                self._add_stepped(node, watched)
        self.has_steps = bool(self._stages or self._twins)

    def _cursor(self, line: Any) -> Cursor:
        """The feed's cursor, or the strategy's, that a line has one value for each bar of."""
        if (cursor := self._cursors.get(id(line))) is None:
            self._cursors[id(line)] = self._clock  # should the clocks form a circle
            if (maker := self._makers.get(id(line))) is None:
                cursor = cursor_of(line) or self._clock
            else:
                cursor = self._cursor(lines_of(maker._clock)[0])
            self._cursors[id(line)] = cursor
        return cursor

    def _place(self, node: Any) -> frozenset[Cursor] | None:
        """Schedule the node to be computed ahead, or give the cursors whose moves it follows."""
        own = lines_of(node)
        cursor = self._cursor(own[0])
        if not runs_code(node.__class__):
            return None
        inputs = inputs_of(node)
        if not isinstance(node, LineActions):
            inputs += [line for child in children(node) for line in lines_of(child)]
        written = [bound for line in own for bound in _with_bindings(line)]
        if (
            cursor.ticks is None
            and (is_causal(node) or (has_own_once(node.__class__) and not node._nextforce))
            and all(id(line) in self._known for line in inputs)
            and all(self._cursor(line) is cursor for line in (*inputs, *written))
            and all(id(line) in self._makers and id(line) not in self._stepped for line in written)
        ):
            self._ahead.append((node, cursor))
            self._done[cursor] = 0
            for line in written:  # an indicator with code of its own may yet change its lines
                maker = self._makers[id(line)]
                if maker is node or not runs_code(maker.__class__):
                    self._known.add(id(line))
            return None
        watched = frozenset({cursor}).union(
            *(self._watched.get(id(line)) or {self._cursor(line)} for line in inputs)
        )
        for line in written:
            self._known.discard(id(line))
            self._stepped.add(id(line))
            self._watched[id(line)] = watched
        return watched

    def _share_arrays(self, nodes: list[Any]) -> None:
        """A line that only names one which is computed ahead needs no values of its own.

        That one must be hidden in an indicator of backtrader's, or a user could write to both.
        """
        sources = Counter(
            id(bound) for node in nodes for line in lines_of(node) for bound in line.bindings
        )

        def share(line: Any) -> None:
            if len(line.bindings) != 1 or sources[id(bound := line.bindings[0])] != 1:
                return
            maker = self._makers[id(bound)]
            is_hidden = self._makers[id(line)]._owner is maker and is_builtin(maker.__class__)
            if is_hidden and not runs_code(maker.__class__):
                bound.array = line.array
                share(bound)

        for node, _ in self._ahead:
            for line in lines_of(node):
                share(line)

    def _shown(self, cursor: Cursor) -> Cursor:
        if not self._lagging:
            return cursor
        if cursor not in self._twins:
            self._twins[cursor] = Cursor(cursor.ticks)
            self._twins[cursor].steps = cursor.steps
        return self._twins[cursor]

    def _seal(self, strategy: Any, nodes: list[Any]) -> None:
        seals = self._seals
        # A strategy with two bases has two lines of dates, and the name is the last one's.
        own = (one for one in lines_of(strategy) if one is not strategy.lines.datetime)
        for line in (*own, *(one for node in nodes for one in lines_of(node))):
            seals.line(line, self._shown(self._cursor(line)))
            self._lines.append(line)
        follow(strategy.lines.datetime, self._shown(self._clock))
        groups = {id(node): node for node in nodes if not isinstance(node, LineActions)}
        for node in list(groups.values()):
            if runs_code(node.__class__):
                for data in node.datas:  # a single line is wrapped, and slow to read through that
                    if type(data) is bt.LineSeriesStub and cursor_of(lines_of(data)[0]):
                        groups[id(data)] = data
        for group in groups.values():
            seals.group(group)

    def _add_stepped(self, node: Any, watched: frozenset[Cursor]) -> None:
        cursor, stages = self._cursor(lines_of(node)[0]), self._stages
        if not (stages and stages[-1].cursor is cursor and stages[-1].watched == watched):
            stages.append(Stage(cursor, watched))
        written, quick = list(_with_bindings(lines_of(node)[0])), None
        if all(self._cursor(line) is cursor for line in (*inputs_of(node), *written)):
            quick = None if has_own_once(type(node)) else quick_steps(node, written, cursor)
        stages[-1].add(node, self._seals, quick)

    def warm_calls(self, step: int) -> list[Call] | None:
        """All that `step` comes to from this step on, if every node then runs on every step."""
        clock = self._clock
        if self._twins or not all(
            stage.watched == {clock} and not clock.ticks and stage.warm_after < step
            for stage in self._stages
        ):
            return None
        return [call for stage in self._stages for call in stage.calls]

    def catch_up(self) -> None:
        """Make room for the bars that were loaded since the last call, and compute those ahead."""
        blanks: dict[int, array[float]] = {}
        for line in self._lines:
            values = line._values
            if (missing := len(line._cursor.steps) - len(values)) not in blanks:
                blanks[missing] = array("d", [nan]) * missing
            values.extend(blanks[missing])
        with self._seals.opened(), np.errstate(all="ignore"):
            for node, cursor in self._ahead:
                start, end = self._done[cursor], len(cursor.steps)
                if own := self._own.get(id(node)):
                    own.compute(cursor, start, end)
                else:
                    _compute(node, cursor, start, end)
                _follow_bindings(node, start, end)
        self._done = {cursor: len(cursor.steps) for cursor in self._done}

    def step(self, step: int) -> None:
        for cursor, twin in self._twins.items():
            twin.index = cursor.index
        for stage in self._stages:
            stage.run(step)


def _with_bindings(line: Any) -> Iterator[Any]:
    yield line
    for bound in line.bindings:
        yield from _with_bindings(bound)


def _compute(node: Any, cursor: Cursor, start: int, end: int) -> None:
    kind, first = type(node), node._minperiod - 1
    if kind.next in CAUSAL_NEXT:
        _walk(node, cursor, start, end)
    elif first < end > start:
        begin = max(start, first)
        if begin == first and defines(kind, "oncestart"):
            node.oncestart(first, first + 1)
            begin += 1
        kernel = KERNELS.get(kind.once)
        if not kernel:
            node.once(begin, end)
            return
        for at in range(begin, end, count := max(_BARS_AT_ONCE, 8 * first)):
            if (values := kernel(node, at, stop := min(at + count, end))) is None:
                node.once(at, stop)
            else:
                np.frombuffer(node._values)[at:stop] = values


def _follow_bindings(node: Any, start: int, end: int) -> None:
    for line in lines_of(node):
        for bound in _with_bindings(line):
            if bound._values is not line._values:
                memoryview(bound._values)[start:end] = memoryview(line._values)[start:end]


def _walk(node: Any, cursor: Cursor, start: int, end: int) -> None:
    """Compute a node that has only `next`, by moving the cursors ahead and then back."""
    shown, first = node._cursor, node._minperiod - 1
    places = cursor.index, shown.index
    try:
        for bar in range(start, end):
            cursor.index = shown.index = bar
            (node.next if bar > first else node.nextstart if bar == first else node.prenext)()
    finally:
        cursor.index, shown.index = places
