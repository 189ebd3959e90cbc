"""What a fitted model can say about itself, as plain JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.forecast.table import Table

if TYPE_CHECKING:
    from foretrade.strategies.forecast.fitting import Fitted
    from foretrade.strategies.forecast.windows import Sample

LABELS = {
    "direction": {0: "down", 1: "up"},
    "action": {-1: "sell", 0: "hold", 1: "buy"},
    "barriers": {-1: "lower", 0: "neither", 1: "upper"},
    "trade": {0: "unfavourable", 1: "favourable"},
}
# These keep each feature in its place, though not in its units.
SCALERS = ("Scaler", "QuantileTransformer", "PowerTransformer")


def _innermost(model: Any) -> tuple[Any, list[Any], bool]:
    """The estimator under any wrappers, the steps before it, and whether no row was resampled."""
    steps: list[Any] = []
    same_rows = True
    while True:
        if hasattr(model, "steps"):
            *before, model = (step for _, step in model.steps if step not in (None, "passthrough"))
            steps += [step for step in before if not hasattr(step, "fit_resample")]
            same_rows &= not any(hasattr(step, "fit_resample") for step in before)
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "regressor_"):
            model = model.regressor_
        elif hasattr(model, "estimator_") and not hasattr(model, "estimators_"):
            same_rows &= not type(model).__name__.startswith("Resampled")
            model = model.estimator_
        else:
            return model, steps, same_rows


def describe(fitted: Fitted, sample: Sample, names: list[str]) -> dict[str, Any]:
    """Feature importance, printed rules and searched settings, where the model has them."""
    found: dict[str, Any] = {"training_rows": len(sample.x)}
    model, steps, _ = _innermost(fitted.model)
    found["has_neighbors"] = hasattr(model, "kneighbors")
    searches = [fitted.model, *(step for _, step in getattr(fitted.model, "steps", ()))]
    for search in searches:
        for name, value in getattr(search, "best_params_", {}).items():
            plain = isinstance(value, str | int | float | None)
            found.setdefault("best_params", {})[name] = value if plain else str(value)
    if not all(type(step).__name__.endswith(SCALERS) for step in steps):
        return found
    weights = getattr(model, "feature_importances_", None)
    if weights is None and (slopes := getattr(model, "coef_", None)) is not None:
        spread = _transformed(sample.x, steps).std(axis=0)
        weights = np.abs(np.atleast_2d(slopes)).mean(axis=0) * spread
    if weights is not None and len(weights) == len(names) and np.sum(weights) > 0:
        shares = np.asarray(weights, float) / np.sum(weights)
        found["importance"] = {
            names[i]: float(shares[i]) for i in np.argsort(-shares, kind="stable")
        }
    if hasattr(model, "export_text"):
        shown = [f"scaled {name}" for name in names] if steps else names
        labels = [LABELS[sample.target.kind]] if hasattr(model, "rules") else []
        found["rules"] = model.export_text(shown, *labels)
    return found


def _transformed(x: Values, steps: list[Any]) -> Values:
    for step in steps:
        x = step.transform(x)
    return x


def nearest_cases(
    fitted: Fitted, sample: Sample, x: Values, tables: Sequence[Table]
) -> list[dict[str, Any]]:
    """The training bars that one row's forecast was made from, nearest first."""
    model, steps, same_rows = _innermost(fitted.model)
    if not hasattr(model, "kneighbors") or not same_rows or sample.source is None:
        return []
    distances, rows = model.kneighbors(_transformed(x, steps))
    return [
        {
            "symbol": tables[table].bars.symbol,
            "time": tables[table].bars.index[bar].isoformat(),
            "distance": float(distance),
            "outcome": float(sample.numbers[row]),
        }
        for distance, row, (table, bar) in zip(
            distances[0], rows[0], sample.source[rows[0]], strict=True
        )
    ]
