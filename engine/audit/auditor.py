"""The audit of one entry."""

from __future__ import annotations

from time import monotonic

import numpy as np

from foretrade.engine.audit.columns import extra_columns, scrambled, suspects
from foretrade.engine.audit.decisions import Decisions, Moved, compare
from foretrade.engine.audit.outside import forbidden_reads, judge_other_reads
from foretrade.engine.audit.perturbation import Change, World
from foretrade.engine.audit.points import cut_points
from foretrade.engine.audit.trial import Trials
from foretrade.engine.audit.verdict import Remark, Verdict
from foretrade.engine.audit.watch import watching
from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.compat.lines.sealing import LookAheadError
from foretrade.engine.config.project import Plan
from foretrade.engine.core.collector import collector_slowed
from foretrade.feeds.errors import UserError
from foretrade.feeds.reading.columns import listed

POINTS = {"class": 24, "rules": 6, "method": 6, "forecaster": 3, "portfolio": 6}
PATIENCE = 20
"""Seconds of reruns after which the remaining points are left out."""
_FEWEST_POINTS = 3
_REPEATS = 5
# Every changed window would be fitted anew, so a forecaster's changed future is kept short.
_TAIL_WITH_MODELS = 50
_WORDS = {"flat": "held flat", "cut": "cut off"}


def could_leak(plan: Plan, runner: Runner) -> bool:
    """Expressions and walk-forward training are causal; a user's code and columns may not be."""
    bars = runner.bars(plan)
    world = World(bars, runner.series(plan, bars))
    return plan.entry.form == "class" or bool(suspects(world))


@collector_slowed()
def audit(plan: Plan, runner: Runner, points: int | None = None) -> Verdict:
    """Look for decisions that depend on later data. Given `points`, it takes as long as they do."""
    bars = runner.bars(plan)
    world = World(bars, runner.series(plan, bars))
    trials, verdict = Trials(plan, runner), Verdict()
    with watching() as seen:
        try:
            truth = trials.run(world)
        except UserError as error:
            if not any(isinstance(each, LookAheadError) for each in (error, error.__cause__)):
                raise
            message = str(error).replace("LookAheadError: ", "", 1)
            return Verdict([Remark("refused_read", message)], runs=1)
        verdict.findings += forbidden_reads(seen, plan)
        if not verdict.findings:
            Audit(plan, runner, world, trials, truth, verdict).carry_out(points)
    if plan.entry.form == "class" and not verdict.findings:
        judge_other_reads(seen, world, truth, verdict)
    verdict.runs = trials.count
    return verdict


class Audit:
    """The reruns, each compared with `truth`, the run on the real data."""

    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        world: World,
        trials: Trials,
        truth: Decisions,
        verdict: Verdict,
    ) -> None:
        self._world, self._trials, self._truth, self._verdict = world, trials, truth, verdict
        self._label, self._progress = f"Auditing {plan.name}", runner.progress
        self._begin, self._end = truth.clock[[0, -1]].tolist()
        self._tail = _TAIL_WITH_MODELS if truth.has_forecasts else None
        self._form, self._compared = plan.entry.form, 0

    def carry_out(self, points: int | None) -> None:
        verdict, truth = self._verdict, self._truth
        if finding := self._other_futures(points) or self._leaky_column():
            verdict.findings.append(finding)
            return
        if not self._compared:
            why = "every rerun failed" if verdict.points else "no bar follows its first decision"
            verdict.findings.append(Remark("not_audited", f"Nothing could be compared: {why}."))
            return
        self._less_history()
        if not truth.orders and not truth.has_forecasts:
            verdict.note("no_orders", "It placed no order, so the audit had little to compare.")
        if columns := extra_columns(self._world):
            message = (
                f"The data has columns of its own: {listed(columns)}. If one was worked out from "
                "later rows, the audit sees that only where the leak is strong."
            )
            verdict.note("extra_columns", message)
        if truth.fills_on_close:
            message = "It sets cheat-on-close: its orders fill at a close that it has already seen."
            verdict.note("cheat_on_close", message)

    def _other_futures(self, points: int | None) -> Remark | None:
        usual = POINTS["forecaster" if self._truth.has_forecasts else self._form]
        moments, started = cut_points(self._truth, points or usual), monotonic()
        earliest: tuple[Moved, int, Change] | None = None
        for number, moment in enumerate(moments):
            if points is None and number >= _FEWEST_POINTS and monotonic() - started > PATIENCE:
                message = f"Points were left out to save time; --points {usual} tries them all."
                self._verdict.note("shortened", message)
                break
            # Once a decision has moved, all that is left to look for is an earlier one.
            if earliest is None or moment < earliest[0].known_at:
                self._verdict.points += 1
                earliest = self._try_point(moment) or earliest
            self._report(number, len(moments))
        self._report(len(moments), len(moments))
        if earliest is None:
            return None
        moved, moment, change = earliest
        message = f"With {self._described(change, moment)}, an earlier decision moved:"
        world = self._world.after(moment, change, self._tail)
        return self._unrepeatable(world, moment, moved) or Remark("look_ahead", message, moved)

    def _report(self, done: int, total: int) -> None:
        if self._progress:
            self._progress(self._label, done, total)

    def _described(self, change: Change, moment: int) -> str:
        return f"the data after {self._truth.time(moment)} {_WORDS.get(change, change)}"

    def _try_point(self, moment: int) -> tuple[Moved, int, Change] | None:
        change: Change
        for change in ("raised", "lowered", "cut"):
            if not (moved := self._moved_by(change, moment)):
                continue
            decided, ended = np.searchsorted(self._truth.clock, [moved.known_at, moment])
            if change != "cut" or ended - decided > 1 or self._moved_by("flat", moment):
                return moved, moment, change
            message = (
                "It acts on where the data ends or on the next bars' dates, though not on their "
                f"prices. A paper account has neither. With {self._described(change, moment)}:"
            )
            self._verdict.note("end_of_data", message, moved)
        return None

    def _moved_by(self, change: Change, moment: int) -> Moved | None:
        try:
            moved = self._moved(self._world.after(moment, change, self._tail), moment)
        except Exception as error:  # a class may need more bars than the cut leaves it
            message = f"The run with {self._described(change, moment)} failed: {error}"
            self._verdict.note("rerun_failed", message)
            return None
        self._compared += 1
        return moved

    def _moved(self, world: World, until: int, fresh: bool = False) -> Moved | None:
        run = self._trials.run(world, until, fresh=fresh)
        difference = compare(self._truth, run, self._begin, until)
        return difference.first if difference else None

    def _unrepeatable(self, world: World, until: int, moved: Moved) -> Remark | None:
        """Chance moves decisions too. A leak moves the same one each time, and only on `world`."""
        started = monotonic()
        for _ in range(_REPEATS):
            differs = self._moved(self._world, until, fresh=True)
            if differs or self._moved(world, until, fresh=True) != moved:
                message = (
                    "Two runs on the same data decide differently, so look-ahead cannot be told "
                    "from chance. Seed every random generator, and read no clock."
                )
                return Remark("not_repeatable", message, differs or moved)
            if monotonic() - started > PATIENCE / 4:
                break
        return None

    def _leaky_column(self) -> Remark | None:
        for suspect in suspects(self._world):
            if moved := self._moved(scrambled(self._world, suspect), self._end):
                message = f"The {suspect} {suspect.reason}. With it shuffled, a decision moved:"
                return Remark("leaky_column", message, moved)
        return None

    def _less_history(self) -> None:
        """Start later with just the warm-up that it asks for, and again with all there is."""
        truth = self._truth
        # An odd number of bars shows a rule that counts them, as `len(self) % 20` does.
        dropped = int((len(truth.clock) - truth.first) * (0.8 if truth.has_forecasts else 0.3)) | 1
        dropped += 2 * (dropped % 5 == 0)
        if truth.first + dropped >= len(truth.clock):
            return
        world = self._world.since(truth.clock[dropped])
        try:
            short = self._trials.run(world)
            start = int(short.clock[short.first])
            long = truth if truth.tracks else self._trials.run(self._world, start=start)
        except Exception as error:
            self._verdict.note("rerun_failed", f"The run with less history failed: {error}")
            return
        if difference := compare(long.without_sizes(), short.without_sizes(), start, self._end):
            cause = " Training windows count from the first bar." if truth.has_forecasts else ""
            message = (
                f"The result depends on how much history is loaded.{cause} With the data starting "
                f"on {short.time(short.clock[0])}, decisions differ until "
                f"{truth.time(difference.last)}, beginning with:"
            )
            self._verdict.note("warm_up", message, difference.first)
