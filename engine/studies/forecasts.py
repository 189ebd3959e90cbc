"""A variant's forecasts on one data set, over any span of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foretrade.engine.metrics.performance import Floats
from foretrade.engine.studies.config import RANKING_METRICS
from foretrade.engine.studies.datasets import Span
from foretrade.feeds.time.clock import Times
from foretrade.strategies.forecast.output import Output, no_output
from foretrade.strategies.forecast.ranking import Ranking
from foretrade.strategies.forecast.scores import (
    forecast_frame,
    hits,
    naive_class,
    score,
    usual_volatility,
)
from foretrade.strategies.forecast.table import Table, classes_of

ROC_STEPS = 50


class Gains(NamedTuple):
    """How much better each forecast of one symbol was than a naive one."""

    settled_at: Times
    values: Floats
    """Two rows: over the naive forecast and, where that is "up", over "down" every time."""
    overlap: float
    """How many bars a forecast usually takes to settle."""


class Forecasts(NamedTuple):
    tables: list[Table]
    outputs: list[Output]
    actions: list[Floats]

    def scores(self, span: Span) -> list[dict[str, Any]]:
        found = score(*self, since=span.start, until=span.end)
        return [found] if found else []

    def _settled(self, span: Span) -> Iterator[tuple[Table, pd.DataFrame]]:
        """Each symbol's forecasts by bar, with `up` as it came and `ranked` as the AUC takes it."""
        for table, output, actions in zip(*self, strict=True):
            frame = forecast_frame(table, output, actions)
            frame.index = rows = table.bars.index.searchsorted(frame["time"])
            frame["up"] = table.classes(rows) == 1
            frame["ranked"] = np.fmin(output["score"][rows], frame["expected_return"])
            inside = (table.bars.known_at[rows] >= span.start) & (
                table.settled_at[rows] <= span.end
            )
            yield table, frame[inside & np.isfinite(frame["actual_return"])]

    def errors(self, span: Span) -> Floats:
        """The absolute error of each forecast price, as a share of the actual one."""
        return np.concatenate([_errors(frame, "mape")[0] for _, frame in self._settled(span)])

    def roc(self, span: Span) -> Floats:
        """The true-positive rate at evenly spaced false-positive rates."""
        from sklearn.metrics import roc_curve

        frame = pd.concat([frame for _, frame in self._settled(span)])
        false_rates, true_rates, _ = roc_curve(frame["up"], frame["ranked"])
        return np.interp(np.linspace(0, 1, ROC_STEPS + 1), false_rates, true_rates)

    def gains(self, span: Span, metric: str) -> Iterator[Gains]:
        if metric in RANKING_METRICS:
            ranking = Ranking.of(self.tables, self.outputs, span.start, span.end)
            times, values = ranking.series(metric == "rank_ic")
            if len(times):
                places = ranking.times.searchsorted(times) + ranking.horizon
                settled_at = ranking.times[places.clip(max=len(ranking.times) - 1)]
                yield Gains(settled_at, np.array([values] * 2), ranking.horizon)
            return
        for table, frame in self._settled(span):
            if len(frame):
                rows = frame.index.to_numpy()
                waits = table.bars.known_at.searchsorted(table.settled_at[rows]) - rows
                values = np.nan_to_num(
                    np.array(_gains(table, frame, metric), float), posinf=0, neginf=0
                )
                yield Gains(table.settled_at[rows], values, float(np.median(waits)))


class Succession(NamedTuple):
    """The forecasts of one variant after another, each within its own span."""

    stints: list[tuple[Forecasts, Span]]

    def _within(self, span: Span) -> Iterator[tuple[Forecasts, Span]]:
        for forecasts, own in self.stints:
            yield forecasts, Span(max(span.start, own.start), min(span.end, own.end))

    def scores(self, span: Span) -> list[dict[str, Any]]:
        """One set of scores for each kind of forecast, over all its stints together."""
        kinds: dict[tuple[str, bool], Forecasts] = {}
        for forecasts, own in self._within(span):
            labels = any(np.isfinite(output["label"]).any() for output in forecasts.outputs)
            joined = kinds.setdefault(
                (forecasts.tables[0].target.kind, labels), Forecasts([], [], [])
            )
            for table, output, actions in zip(*forecasts, strict=True):
                inside = (table.bars.known_at >= own.start) & (table.settled_at <= own.end)
                joined.tables.append(table)
                joined.outputs.append(np.where(inside, output, no_output(1)))
                joined.actions.append(actions)
        return [found for joined in kinds.values() for found in joined.scores(span)]

    def gains(self, span: Span, metric: str) -> Iterator[Gains]:
        return (gains for one, own in self._within(span) for gains in one.gains(own, metric))


def _errors(frame: pd.DataFrame, metric: str) -> list[Floats]:
    """Of the forecast price and of an unchanged one, free of the price's units."""
    actual = frame["actual_return"]
    misses = [frame["expected_return"] - actual, actual]
    return [(one**2 if metric == "rmse" else abs(one / (1 + actual))).to_numpy() for one in misses]


def _gains(table: Table, frame: pd.DataFrame, metric: str) -> list[Any]:
    """Terms whose sum is positive where the metric is above its naive value."""
    if table.target.kind == "volatility":
        naive = usual_volatility(table)[frame.index.to_numpy()]
        own, usual = ((one**2 - frame["actual"] ** 2) ** 2 for one in (frame["forecast"], naive))
        return [usual - own] * 2
    if metric in ("mape", "rmse"):
        own, naive = _errors(frame, metric)
        return [naive - own] * 2
    up, target = frame["up"].astype(float), table.target
    if metric == "hit_rate" or target.is_cross_sectional:
        counted = hits(frame, target)
        is_signed = target.is_action or not (target.kind == "trade" or target.threshold)
        is_signed &= not target.is_cross_sectional
        down = counted["actual_return"] < 0 if is_signed else ~counted["up"]
        leads = (counted["right"].astype(float) - naive for naive in (counted["up"], down))
        return [lead.reindex(frame.index, fill_value=0) for lead in leads]
    if target.is_action:
        truth = table.classes(frame.index.to_numpy())
        acted = (frame["action"] == "buy") * 1 - (frame["action"] == "sell")
        return [(acted == truth) * 1.0 - (truth == naive_class(truth, target))] * 2
    expected = frame["expected_return"].to_numpy()
    called = np.where(np.isnan(expected), frame["forecast"], classes_of(expected, target)) == 1
    if metric == "accuracy":
        return [(called == up) - up, (called == up) - (1 - up)]
    # The share of rises among later rows, which the forecast cannot know. Against a share that
    # counts earlier ones, a bet on a return to the mean shows skill even on a random walk.
    base = up[::-1].expanding().mean()[::-1].shift(-target.horizon)
    if metric == "f1":
        return [2 * called * up - 2 * base / (1 + base) * (called + up)] * 2
    if metric == "auc":
        called = frame["ranked"].expanding().rank(pct=True) - 0.5
    return [called * (up - base)] * 2
