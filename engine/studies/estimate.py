"""Counts a study's fits and runs, and estimates its time from a few small ones."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from time import thread_time
from typing import Any

from foretrade.engine.studies.design import Design
from foretrade.engine.studies.lab import Lab, Options
from foretrade.engine.studies.trading import SpanTrader
from foretrade.strategies.pool import Task
from foretrade.strategies.processes import core_count

_PROBE_ROWS = 1000
_PROBE_TREES = 10
# Deciding, trading and scoring one forecaster's run: a fixed part, and a part for each bar.
_REPLAY_SECONDS, _REPLAY_SECONDS_A_BAR = 0.005, 5e-6


def estimate(design: Design, options: Options, tuning: bool = False) -> dict[str, Any]:
    trials = design.config.trials if tuning else None
    if trials:
        variants = [variant for grid in design.grids for variant in grid.samples(10)]
    else:
        variants = design.variants()
    kind = "walk_forward" if tuning else design.config.protocol.kind
    lab = Lab(design, replace(options, scheduler=None))
    counts, seconds, paces = Counter[str](), 0.0, dict[Any, float]()
    for dataset, spans in lab.data.spans(kind).items():
        for family, cases in lab.cases(variants, dataset, kind, check_all=True):
            for span in spans:
                counts["runs"] += len(cases)
                bars = sum(len(one.known_at[span.of(one.known_at)]) for one in cases[0].bars)
                if family is None:
                    for case in cases:
                        if (name := case.variant.base.name) not in paces:
                            trader = SpanTrader(case.bars, span)
                            paces[name] = _timed(trader.trade, [case.request]) / bars
                        seconds += paces[name] * bars
                    continue
                seconds += len(cases) * (_REPLAY_SECONDS + _REPLAY_SECONDS_A_BAR * bars)
                before = counts["fits"] + counts["cached"]
                walk = family.walk(span, lab.runner.cache)
                for task in walk.tasks(family.tables, {}):
                    seconds += _fit_seconds(task, paces)
                counts.update(walk.work)
                counts["unshared"] += len(cases) * (counts["fits"] + counts["cached"] - before)
    scale = trials / len(variants) if trials else 1
    cores = core_count(options.jobs)
    return {
        "name": design.name,
        "variants": trials or len(variants),
        "by_strategy": {} if trials else dict(Counter(variant.base.name for variant in variants)),
        "datasets": len(lab.data.spans(kind)),
        **{name: round(counts[name] * scale) for name in ("runs", "fits", "cached", "unshared")},
        "cpu_seconds": seconds * scale,
        "cores": cores,
        "seconds": seconds * scale / cores,
        "failures": lab.summary()["failures"],
    }


def _fit_seconds(task: Task, paces: dict[Any, float]) -> float:
    """One model of each kind is timed with few rows and trees, and scaled up in proportion."""
    from foretrade.strategies.forecast.models import build_model, parts_of

    sample, x, _ = task.shared
    model = max(task.items, key=lambda one: one.trees)
    if model not in paces:
        estimator = build_model(model.spec, model.seed, sample.gap)
        kind = tuple((type(part), getattr(part, "kernel", "")) for part in parts_of(estimator))
        if kind not in paces:
            trees = min(model.trees, _PROBE_TREES)
            fewer = {name: trees for name in model.reusable if name.endswith("n_estimators")}
            # A user's class is built from its file, which also places its errors.
            probe = replace(model, spec=estimator.set_params(**fewer)) if fewer else model
            small = sample.last(_PROBE_ROWS)
            count = max(len(small.x), 1)
            tested = x[: len(x) * count // max(len(sample.x), 1) + 1]
            paces[kind] = _timed(task.work, small, tested, False, [probe]) / count / trees
        paces[model] = paces[kind] * model.trees
    return paces[model] * len(sample.x)


def _timed(work: Any, *arguments: Any) -> float:
    """A quick first call may be mostly imports, so it is made again."""
    for _ in range(2):
        started = thread_time()
        work(*arguments)
        if (seconds := thread_time() - started) > 2:
            break
    return seconds
