"""Puts all runs on one calendar, and weighs the best against its baseline and the others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from foretrade.engine.metrics.bootstrap import intervals
from foretrade.engine.metrics.luck import block_count, block_sums, luck_p
from foretrade.engine.metrics.performance import Floats, Returns, excess_returns, pooled
from foretrade.engine.results.conduct import Conduct
from foretrade.engine.results.edge import Pair, edge_of
from foretrade.engine.results.verdict import Findings, Score
from foretrade.engine.studies.baselines import Baselines
from foretrade.engine.studies.config import StudyConfig
from foretrade.engine.studies.datasets import Dataset, Span
from foretrade.engine.studies.figures import name_of, shown
from foretrade.engine.studies.forecasts import Gains
from foretrade.engine.studies.runs import TRADING_METRICS, Figures, VariantRun, merit
from foretrade.engine.studies.statistics import overfitting
from foretrade.feeds.time.clock import Times

_VARIANTS_AT_ONCE = 4


@dataclass(frozen=True)
class Part:
    """A span of a run, beside its benchmark."""

    pair: Pair
    rival: str
    conduct: Conduct
    gains: Sequence[Gains] = ()
    """For a forecast metric."""


class Calendar:
    """The tested bars of all data sets, in blocks that every variant shares."""

    def __init__(self, data: Dataset, spans: Sequence[Span], config: StudyConfig) -> None:
        self.data, self.config, self.metric = data, config, config.metric
        self.span = Span(min(span.start for span in spans), max(span.end for span in spans))
        tested = np.zeros(len(data.clock), bool)
        for span in spans:
            tested[span.of(data.clock)] = True
        self.clock = data.clock[tested]

    def part(self, run: VariantRun, baselines: Baselines, span: Span) -> Part:
        made = None if self.metric in TRADING_METRICS else run.forecasts
        gains = list(made.gains(span, self.metric)) if made else []
        held, conduct = baselines.held(run, span), run.trace.conduct
        sides = run.returns(span), held.returns(span), run.riskless(span), run.bars, held.bars
        pair = Pair(span.start, run.times(span), *sides, conduct.counts_from)
        if run.dataset is not self.data:
            located = [f"{one} ({run.dataset.name})" for one in conduct.objections]
            conduct = conduct._replace(objections=located)
        return Part(pair, baselines.benchmark(run).name, conduct, gains)

    def verdict(
        self, variants: Sequence[Sequence[Part]], figures: Figures, subject: str, label: str
    ) -> dict[str, Any]:
        """On the first variant, whose `figures` these are, allowing for the others."""
        config, metric, baseline = self.config, self.metric, figures["baseline"]
        pairs = [[part.pair for part in parts] for parts in variants]
        rival, trades = variants[0][0].rival, metric in TRADING_METRICS
        own, other = (shown(metric, side.get(metric)) for side in (figures, baseline))
        score = Score(
            name_of(metric),
            f"{label}: {name_of(metric)} {own}, against {other} for "
            f"{rival if trades else 'the naive forecast'}.",
            merit(figures, metric) > merit(baseline, metric) + 1e-9,
            None if trades else self._forecast_p(variants),
        )
        return Findings(
            figures,
            baseline,
            rival,
            edge_of(pairs, self.data.periods, config.alpha, config.seed),
            Conduct.joined([part.conduct for part in variants[0]]),
            any(pair.own.is_taxed for pair in pairs[0]),
            subject,
            score,
            len(variants),
            config.alpha,
            config.protocol.kind == "in_sample",
        ).verdict()

    def _forecast_p(self, variants: Sequence[Sequence[Part]]) -> float:
        """For the first variant against each of two naive forecasts, allowing for the others."""
        overlaps = (gains.overlap for parts in variants for part in parts for gains in part.gains)
        blocks = block_count(len(self.clock), max(overlaps, default=1))
        sums = [block_sums(self._forecast_gains(parts), blocks) for parts in variants]
        return max(luck_p(rival, 0, self.config.seed) for rival in np.array(sums).swapaxes(0, 1))

    def _forecast_gains(self, parts: Sequence[Part]) -> Floats:
        sums = np.zeros((2, len(self.clock)))
        for part in parts:
            for gains in part.gains:
                bars = self.clock.searchsorted(gains.settled_at).clip(max=len(self.clock) - 1)
                counts = gains.settled_at >= (part.pair.counts_from or part.pair.start)
                sums += [np.bincount(bars, row * counts, len(self.clock)) for row in gains.values]
        return sums

    def overfitting(
        self, variants: Iterable[Iterable[tuple[Times, Floats]]], count: int
    ) -> dict[str, Any]:
        """The first variant's Sharpe ratio against all, from each data set's excess returns."""
        rows: Iterator[Floats] = (pooled(parts, self.clock) for parts in variants)
        first, row = next(rows), np.dtype((float, len(self.clock)))
        rows = chain([first], rows)
        sizes = map(len, np.array_split(range(count), -(-count // _VARIANTS_AT_ONCE)))
        moments = overfitting.Moments.of(np.fromiter(rows, row, size) for size in sizes)
        sharpes = overfitting.sharpe_of(moments.sums, moments.squares, moments.bars)
        variance = float(sharpes.var(ddof=1)) if len(sharpes) > 1 else 0.0
        luck = overfitting.luck_sharpe(len(sharpes), variance)
        return {
            "trials": len(sharpes),
            "luck_sharpe": luck * math.sqrt(self.data.periods),
            "deflated_sharpe": overfitting.deflated_sharpe(first, luck),
            "pbo": overfitting.overfitting_probability(moments),
        }

    def intervals(self, parts: Sequence[Part]) -> dict[str, Any]:
        """Of the mean over the data sets and windows that cover each bar."""
        times = [part.pair.times for part in parts]

        def mean(sides: Sequence[Returns]) -> Returns:
            kinds = zip(*sides, strict=True)
            return Returns(*(pooled(zip(times, own, strict=True), self.clock) for own in kinds))

        own, held = mean([one.pair.own for one in parts]), mean([one.pair.held for one in parts])
        riskless = pooled(((part.pair.times, part.pair.riskless) for part in parts), self.clock)
        stamps = self.data.stamps(self.clock).asi8
        return intervals(own, held, self.data.periods, None, self.config.seed, riskless, stamps)

    def curves(self, parts: Sequence[Part]) -> pd.DataFrame:
        """Equal sums in each data set and window, so that the curves end at the mean returns."""
        growth = np.zeros((len(self.clock) + 1, 2))
        for pair in (part.pair for part in parts):
            returns = np.zeros_like(growth)
            rows = self.clock.searchsorted(pair.times) + 1
            returns[rows, 0], returns[rows, 1] = pair.own.after_tax, pair.held.after_tax
            growth += np.cumprod(1 + returns, axis=0)
        times = self.data.stamps(np.append(self.span.start, self.clock))
        return pd.DataFrame(growth / len(parts), times, ["best", "baseline"])


def over_cash(times: Times, returns: Returns, riskless: Floats | float) -> tuple[Times, Floats]:
    return times, excess_returns(returns.before_tax, riskless)
