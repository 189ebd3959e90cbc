"""How good forecasts were, each score beside that of a forecast that takes no skill."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from foretrade.strategies.blocks import Target
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.forecast.output import Output, Source
from foretrade.strategies.forecast.ranking import Ranking
from foretrade.strategies.forecast.table import NEVER, Table, classes_of, relative

Scores = dict[str, Any]
NAIVE_BARS = 21
ACTIONS = np.array(["sell", "hold", "buy"], object)


def forecast_frame(table: Table, output: Output, actions: Values, first: int = 0) -> pd.DataFrame:
    """The forecasts from bar `first` on. `actual` is in their own units, and NaN until known."""
    source = output["source"][first:]
    rows = first + np.flatnonzero((source != Source.NONE) & (source != Source.UNSCREENED))
    output, outcomes = output[rows], table.outcomes(rows)
    classified = ~np.isnan(output["label"])
    columns = {
        "time": table.bars.index[rows],
        "symbol": table.bars.symbol,
        "forecast": np.where(classified, output["label"], output["number"]),
        "actual": np.where(classified, table.classes(rows), table.numbers(rows)),
        "action": pd.array(ACTIONS[actions[rows].astype(int) + 1], "str"),
        "probability": output["up"],
        "expected_return": table.implied_returns(output["number"], rows),
        "actual_return": outcomes,
    }
    return pd.DataFrame(columns)


def hits(forecasts: pd.DataFrame, target: Target) -> pd.DataFrame:
    """The forecasts that `hit_rate` counts: whether each was `right`, and whether it went `up`."""
    table = forecasts[np.isfinite(forecasts["actual_return"].to_numpy(float))]
    outcomes, expected = table["actual_return"].to_numpy(), table["expected_return"].to_numpy()
    if target.kind == "volatility":
        return table.assign(right=False, up=False)[:0]
    if target.is_cross_sectional:
        said, lead = (table[name].to_numpy(float) - target.par for name in ("forecast", "actual"))
        return table.assign(right=said * lead > 0, up=lead > 0)[~np.isnan(lead)]
    if target.is_action:
        acted = (table["action"] == "buy").to_numpy() * 1 - (table["action"] == "sell").to_numpy()
        return table.assign(right=np.sign(outcomes) == acted, up=outcomes > 0)[acted != 0]
    labelled, up = np.isnan(expected), classes_of(outcomes, target) == 1
    called = np.where(labelled, table["forecast"], classes_of(expected, target)) == 1
    if target.kind == "trade" or target.threshold:
        return table.assign(right=called == up, up=up)
    said = np.where(labelled, 2 * called - 1, np.sign(expected))
    return table.assign(right=said * outcomes > 0, up=up)


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def auc(scores: Values, truth: Any) -> float | None:
    """The chance that a positive row outranks a negative one, ties counting half."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    if np.isnan(scores).any():
        return None
    ranks = pd.Series(scores).rank().to_numpy()
    return _share(ranks[truth].sum() - positives * (positives + 1) / 2, positives * negatives)


def binary_scores(called: Any, truth: Any) -> Scores:
    hits, passes = (called & truth).sum(), (~called & ~truth).sum()
    return {
        "accuracy": _share(hits + passes, len(truth)),
        "precision": _share(hits, called.sum()),
        "recall": _share(hits, truth.sum()),
        "f1": _share(2 * hits, called.sum() + truth.sum()),
        "specificity": _share(passes, (~truth).sum()),
    }


def macro_scores(called: Values, truth: Values) -> Scores:
    """The mean over buy and sell. A side that was never called, or never true, counts as 0."""
    sides = [binary_scores(called == side, truth == side) for side in (1, -1)]
    return {
        f"macro_{name}": sum(side[name] or 0 for side in sides) / 2
        for name in ("precision", "recall")
    }


def price_scores(forecast: Values, actual: Values) -> Scores:
    """MAPE as a fraction, and RMSE in the units of the price."""
    errors = forecast - actual
    mape = np.abs(relative(forecast, actual))[actual != 0]
    scores = {"mape": mape.mean() if len(mape) else np.nan, "rmse": np.sqrt((errors**2).mean())}
    return {name: float(value) if np.isfinite(value) else None for name, value in scores.items()}


def score(
    tables: Sequence[Table],
    outputs: Sequence[Output],
    actions: Sequence[Values],
    since: int | None = None,
    until: int | None = None,
) -> Scores:
    """Scores over all symbols' settled forecasts, with the naive ones under `baseline`.

    The baseline says "up" every time, but "hold" for an action's accuracy, "no change" for price
    errors, and the last move again for macro scores and `repeat_hit_rate`.
    Only forecasts made from `since` on, and settled by `until`, count.
    """
    parts: list[tuple[Any, ...]] = []
    target = tables[0].target
    span = -NEVER if since is None else since, NEVER if until is None else until
    for table, output, acted in zip(tables, outputs, actions, strict=True):
        known = ~np.isnan(output["label"]) | ~np.isnan(output["number"])
        known &= np.isfinite(table.outcomes() if table.labels is None else table.labels)
        rows = np.flatnonzero(
            known & (table.settled_at <= span[1]) & (table.bars.known_at >= span[0])
        )
        if target.kind == "volatility":
            parts.append(
                (output["number"][rows], table.numbers(rows), usual_volatility(table)[rows])
            )
        elif target.is_cross_sectional:
            parts.append((output["number"][rows] - target.par, table.numbers(rows) - target.par))
        else:
            parts.append((output[rows], acted[rows], *_moves(table, output, rows)))
    arrays = [np.concatenate(part) for part in zip(*parts, strict=True)]
    if len(arrays[0]) == 0:
        return {}
    if target.kind == "volatility":
        scores, baseline = (_volatility_scores(one, arrays[1]) for one in (arrays[0], arrays[2]))
    elif target.is_cross_sectional:
        said, lead = arrays
        scores = {
            "hit_rate": (said * lead > 0).mean(),
            "accuracy": ((said > 0) == (lead > 0)).mean(),
        }
        baseline = dict.fromkeys(scores, (lead > 0).mean()) | {"down_hit_rate": (lead < 0).mean()}
        scores, baseline = ({k: float(v) for k, v in one.items()} for one in (scores, baseline))
    else:
        scores, baseline = _direction_scores(target, *arrays)
    if ranked := Ranking.of(tables, outputs, *span).scores():
        scores, baseline = scores | ranked, baseline | {"ic": 0.0, "rank_ic": 0.0}
    return {"count": len(arrays[0]), **scores, "baseline": baseline}


def naive_class(truth: Values, target: Target) -> int:
    """Hold. But uneven barriers make one side the usual outcome, so for them the commonest."""
    if target.kind != "barriers":
        return 0
    return int(np.bincount(truth.astype(int) + 1).argmax()) - 1


def usual_volatility(table: Table) -> Values:
    """The naive forecast: the root mean square of the last bars' log returns."""
    with np.errstate(all="ignore"):
        squares = pd.Series(np.log(table.close)).diff() ** 2
    return np.sqrt(squares.rolling(NAIVE_BARS, 1).mean().fillna(0).to_numpy())


def _volatility_scores(forecast: Values, actual: Values) -> Scores:
    """Both are of the variance: an error in the volatility itself would reward too low a one."""
    variance = np.maximum(forecast**2, 1e-12)
    return {
        "rmse": float(np.sqrt(((variance - actual**2) ** 2).mean())),
        "qlike": float((np.log(variance) + actual**2 / variance).mean()),
    }


def _moves(table: Table, output: Output, rows: Any) -> list[Values]:
    """The closes; the forecast, the actual and the last return; and the class of each."""
    close, before = table.close[rows], table.close[np.maximum(rows - table.target.horizon, 0)]
    expected, last = table.implied_returns(output["number"][rows], rows), relative(close, before)
    implied, repeated = (classes_of(move, table.target) for move in (expected, last))
    return [close, expected, table.outcomes(rows), last, implied, table.classes(rows), repeated]


def _direction_scores(target: Target, output: Output, *arrays: Values) -> tuple[Scores, Scores]:
    acted, close, expected, outcomes, last, implied, truth, repeated = arrays
    kind, classifier = target.kind, bool(np.isnan(expected).all())
    if target.is_action:
        calls = acted != 0
        scores = {
            "calls": int(calls.sum()),
            "hit_rate": _share((np.sign(outcomes) == acted)[calls].sum(), calls.sum()),
            "accuracy": float((acted == truth).mean()),
            **macro_scores(acted, truth),
        }
        baseline = {
            "hit_rate": _share((outcomes > 0)[calls].sum(), calls.sum()),
            "accuracy": float((truth == naive_class(truth, target)).mean()),
            **macro_scores(repeated, truth),
        }
    else:
        called, up = (output["label"] if classifier else implied) == 1, truth == 1
        scores, baseline = binary_scores(called, up), binary_scores(np.ones(len(up), bool), up)
        scores = {"hit_rate": scores["accuracy"], **scores}
        baseline = {"hit_rate": baseline["accuracy"], **baseline, "auc": 0.5}
        scores["auc"] = auc(output["score"] if classifier else expected, up)
        if kind != "trade":
            scores |= macro_scores(acted, 2 * truth - 1)
            baseline |= macro_scores(2 * repeated - 1, 2 * truth - 1)
        if kind != "trade" and not target.threshold:
            # An unchanged price is a hit for no forecast, or thin markets would flatter a pessimist
            # and a model that says nothing.
            said = 2 * called - 1 if classifier else np.sign(expected)
            scores["hit_rate"] = float((said * outcomes > 0).mean())
            baseline["down_hit_rate"] = float((outcomes < 0).mean())
            baseline["repeat_hit_rate"] = float((last * outcomes > 0).mean())
    # A score that was given for a target of classes need not be a return.
    has_units = not (target.has_classes and output["source"][0] == Source.GIVEN)
    if not classifier and kind != "trade" and has_units:
        actual = close + np.abs(close) * outcomes
        scores |= price_scores(close + np.abs(close) * expected, actual)
        baseline |= price_scores(close, actual)
    return scores, baseline
