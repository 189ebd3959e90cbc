"""Runs every variant of a study under its protocol, and compares them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from foretrade.engine.studies.comparison import pair_tests, rank_tests
from foretrade.engine.studies.datasets import Dataset, Span, combined
from foretrade.engine.studies.design import Design
from foretrade.engine.studies.evidence import Calendar, Part, over_cash
from foretrade.engine.studies.forecasts import Forecasts
from foretrade.engine.studies.grid import Variant
from foretrade.engine.studies.lab import Lab, Options
from foretrade.engine.studies.results import StudyResult, variant_row
from foretrade.engine.studies.runs import Figures, VariantRun, mean_figures, merit, sign_of

# With fewer data sets than this, the tests between models count each window as a block.
ENOUGH_DATASETS = 5
_CURVES_SHOWN = 8


@dataclass(frozen=True)
class _Measured:
    """What is kept of a run."""

    figures: Figures
    windows: list[tuple[Span, Figures]]
    part: Part
    roc: Any
    errors: Any


def run_study(design: Design, options: Options | None = None) -> StudyResult:
    variants, config = design.variants(), design.config
    with Lab(design, options or Options()) as lab:
        measured, calendar = _measure(lab, variants)
        variants, datasets = lab.survivors(variants, config.protocol.kind)
        by_dataset = {
            variant: [mean_figures([m.figures for m in measured[variant, one]]) for one in datasets]
            for variant in variants
        }
        overall = {variant: mean_figures(own) for variant, own in by_dataset.items()}
        variants.sort(key=lambda variant: -merit(overall[variant], config.metric))
        best, kind = variants[0], config.protocol.kind
        if merit(overall[best], config.metric) == -np.inf:
            raise design.error(
                f"none of these strategies' forecasts has a {config.metric}", "metric"
            )

        windows = {
            variant: [
                (one, *window)
                for one in datasets
                for m in measured[variant, one]
                for window in m.windows
            ]
            for variant in variants
        }
        by_window = len(datasets) < ENOUGH_DATASETS and len(windows[best]) > len(datasets)
        blocks = {
            one.label: [figures for *_, figures in windows[one]] if by_window else by_dataset[one]
            for one in variants
        }
        parts = [[m.part for one in datasets for m in measured[v, one]] for v in variants]
        pairs = ([part.pair for part in own] for own in parts)
        excess = ([over_cash(one.times, one.own, one.riskless) for one in own] for own in pairs)
        subject = "The best variant" if variants[1:] else "It"
        summary = {
            "name": design.name,
            "description": config.description,
            "protocol": config.protocol.described(),
            **calendar.data.dates(calendar.span),
            "metric": config.metric,
            "higher_is_better": sign_of(config.metric) > 0,
            "alpha": config.alpha,
            "datasets": [dataset.name for dataset in datasets],
            "best": best.label,
            "variants": [variant_row(variant, overall[variant]) for variant in variants],
            **rank_tests(
                blocks, config.metric, "windows" if by_window else "data sets", config.alpha
            ),
            "pairs": pair_tests(blocks, config.metric, overlapping=kind == "monte_carlo"),
            "overfitting": calendar.overfitting(excess, len(parts))
            | {"intervals": calendar.intervals(parts[0])},
            "roc": _curves(variants, datasets, measured),
            "benchmark": {"name": parts[0][0].rival},
            "verdict": calendar.verdict(parts, overall[best], subject, best.label),
            **lab.summary(),
        }
    dates = {(one, span): one.dates(span) for one, span, _ in windows[best]}
    numbers: dict[Dataset, dict[Span, int]] = defaultdict(dict)
    rows = [
        {"variant": variant.label, "strategy": variant.base.name, "dataset": dataset.name}
        | {"window": numbers[dataset].setdefault(span, len(numbers[dataset]) + 1)}
        | dates[dataset, span]
        | figures
        for variant in variants
        for dataset, span, figures in windows[variant]
    ]
    errors = {
        (variant.label, dataset.name): np.concatenate([one.errors for one in own])
        for (variant, dataset), own in measured.items()
        if own[0].errors is not None
    }
    return StudyResult(summary, calendar.curves(parts[0]), rows, errors)


def _measure(
    lab: Lab, variants: list[Variant]
) -> tuple[dict[tuple[Variant, Dataset], list[_Measured]], Calendar]:
    protocol = lab.design.config.protocol
    spans = lab.data.spans(protocol.kind)
    measured: dict[tuple[Variant, Dataset], dict[Span, _Measured]] = defaultdict(dict)

    def measure(variant: Variant, span: Span, run: VariantRun) -> None:
        figures = lab.baselines.beside(run, span)
        windows = [(span, figures)]
        if protocol.kind == "walk_forward" and protocol.folds > 1:
            folds = span.parts(run.dataset.clock, protocol.folds)
            windows = [(fold, lab.baselines.beside(run, fold, within=span)) for fold in folds]
        roc = errors = None
        if isinstance(run.forecasts, Forecasts):
            roc = run.forecasts.roc(span) if figures.get("auc") else None
            errors = run.forecasts.errors(span) if lab.options.errors else None
        part = calendar.part(run, lab.baselines, span)
        measured[variant, run.dataset][span] = _Measured(figures, windows, part, roc, errors)

    runs: dict[tuple[Variant, Dataset], VariantRun] = {}
    if protocol.kind == "walk_forward":
        # Variants are compared from when the last of them can decide, which only running shows.
        runs = lab.runs(variants)
        variants, datasets = lab.survivors(variants, protocol.kind)
        spans = {one: [lab.common_span(one, runs, variants)] for one in datasets}
        runs |= lab.rerun_from_cash(runs, {one: own[0] for one, own in spans.items()})
    calendar = Calendar(
        combined(list(spans)), [span for own in spans.values() for span in own], lab.design.config
    )
    if runs:
        for dataset, (span,) in spans.items():
            for variant in variants:
                measure(variant, span, runs.pop((variant, dataset)))
    else:
        lab.evaluate(variants, protocol.kind, measure)
    return {key: [own[span] for span in sorted(own)] for key, own in measured.items()}, calendar


def _curves(
    variants: list[Variant], datasets: list[Dataset], measured: dict[Any, list[_Measured]]
) -> dict[str, Any]:
    """The ROC curves of the best variants, averaged over the windows."""
    found: dict[str, Any] = {}
    for dataset in datasets:
        for variant in variants[:_CURVES_SHOWN]:
            if own := [one for one in measured[variant, dataset] if one.roc is not None]:
                found.setdefault(dataset.name, {})[variant.label] = {
                    "auc": float(np.mean([one.figures["auc"] for one in own])),
                    "tpr": np.mean([one.roc for one in own], axis=0).round(4).tolist(),
                }
    return found
