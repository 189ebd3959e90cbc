"""A study against a plain scikit-learn loop, on Baía and Torgo's forests, boosting and k-NN.

    python benchmarks/studies.py [--scale 0.1] [--windows 2] [--cores 1 2] [--only classifier]

The variants are those of the paper's full grid, with `--scale` times its numbers of trees, on
the bundled AAPL prices. The loop only fits and predicts, from rows prepared for it. The study also
builds its features, trades every variant, tests them and writes its cache. Wall times mean
something only on a quiet machine.

The grid bounds the gain: one fit serves 2.4 times its trees in a forest, but only 1.5 times in
gradient boosting, and a classifier's also serves its variants with the cost-benefit matrix.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
import warnings
from dataclasses import replace

for name in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{name}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from joblib import Parallel, delayed  # noqa: E402
from joblib.externals.loky import get_reusable_executor  # noqa: E402
from sklearn.base import clone, is_classifier  # noqa: E402

from foretrade.engine.config.nodes import Node  # noqa: E402
from foretrade.engine.studies.config import Protocol  # noqa: E402
from foretrade.engine.studies.lab import Lab, Options  # noqa: E402
from foretrade.engine.studies.papers import find_paper  # noqa: E402
from foretrade.engine.studies.papers.replication import Replication  # noqa: E402
from foretrade.engine.studies.study import run_study  # noqa: E402
from foretrade.strategies.build import expand  # noqa: E402
from foretrade.strategies.forecast.models import build_model  # noqa: E402
from foretrade.strategies.forecast.table import classes_of  # noqa: E402


def slice_of_the_grid(scale, windows, only):
    design = Replication(find_paper("trading_actions"), full=True).designs[0]

    def scaled(axis):
        if not axis.key.endswith("n_estimators"):
            return axis
        return replace(axis, values=[Node(round(node.value * scale)) for node in axis.values])

    grids = [
        replace(grid, axes=tuple(map(scaled, grid.axes)))
        for grid in design.grids
        if only in (None, grid.plan.name)
        and next(grid.variants()).settings["params.family"] in ("forest", "boosting", "knn")
    ]
    protocol = Protocol(kind="monte_carlo", repeats=windows)
    return replace(
        design,
        grids=grids,
        layers={"": Node.of({"data": {"sample": "AAPL", "start": "2006-01-01"}})},
        config=design.config.model_copy(update={"protocol": protocol}),
    )


def cached_forecasts(design):
    """For each variant and window: what the loop needs, and what the study forecast."""
    cases = []

    def keep(variant, span, run):
        (table,), (output,) = run.forecasts.tables, run.forecasts.outputs
        learnt, tested = table.rows(span.since, span.start), table.rows(span.start, span.end)
        model, y = build_model(expand(run.request.plan.entry).model), table.outcomes(learnt)
        y = classes_of(y, table.target).astype(int) if is_classifier(model) else y
        ours = output["up" if is_classifier(model) else "number"][tested]
        x = np.ascontiguousarray(table.x(learnt))  # as in a study: the layout moves a last bit
        cases.append(((model, x, y, table.x(tested)), ours))

    with Lab(design, Options(jobs=1)) as lab:
        lab.evaluate(design.variants(), "monte_carlo", keep)
    assert not lab.diagnostics.work["fits"] and not lab.diagnostics.failures
    return cases


def fit_and_predict(model, x, y, tested):
    with warnings.catch_warnings(action="ignore"):
        model = clone(model).fit(x, y)
    return model.predict_proba(tested)[:, -1] if is_classifier(model) else model.predict(tested)


def plain_loop(cases, cores):
    forecasts = Parallel(cores)(delayed(fit_and_predict)(*inputs) for inputs, _ in cases)
    if cores > 1:
        get_reusable_executor(reuse=True).shutdown()  # so that their CPU time is counted
    return forecasts


def timed(work, *arguments):
    def cpu():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    started = cpu(), time.perf_counter()
    result = work(*arguments)
    return result, cpu() - started[0], time.perf_counter() - started[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=0.1)
    parser.add_argument("--windows", type=int, default=2)
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", choices=["classifier", "regressor"])
    arguments = parser.parse_args()
    design, first_wall = slice_of_the_grid(arguments.scale, arguments.windows, arguments.only), None
    for cores in arguments.cores:
        with tempfile.TemporaryDirectory() as os.environ["FORETRADE_CACHE"]:
            result, cpu, wall = timed(run_study, design, Options(jobs=cores))
            cases = cached_forecasts(design)
        theirs, loop_cpu, loop_wall = timed(plain_loop, cases, cores)
        first_wall = first_wall or wall
        if not all(map(np.array_equal, theirs, (ours for _, ours in cases))):
            sys.exit("the study's predictions are not those of the plain loop")
        figures = {
            "study_cpu_s": cpu,
            "loop_cpu_s": loop_cpu,
            "faster_by_cpu": loop_cpu / cpu,
            "study_wall_s": wall,
            "loop_wall_s": loop_wall,
            "faster_by_wall": loop_wall / wall,
            "faster_than_first_row": first_wall / wall,
        }
        counts = {"variants": len(result.variants), "fits": result.summary["work"]["fits"]}
        rounded = {name: round(value, 2) for name, value in figures.items()}
        print(json.dumps({"cores": cores, **counts, **rounded}), flush=True)


if __name__ == "__main__":
    main()
