"""Fits one model to one sample, and turns its predictions into output."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from foretrade.feeds.errors import UserError
from foretrade.strategies.context import Code
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.estimators.history import HistoryModel
from foretrade.strategies.estimators.utility import SELL, mean_moves
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.forecast.models import (
    build_model,
    check_weights,
    classifies,
    is_ranker,
    last_step,
    library_of,
    parts_of,
)
from foretrade.strategies.forecast.output import Output, Source, no_output
from foretrade.strategies.forecast.spec import code_of
from foretrade.strategies.forecast.windows import Sample

# A matrix product rounds differently for one row than for many. Models that may use one always
# get blocks of this many rows, so a bar's forecast is the same live as in a backtest.
BLOCK = 288
LIBRARIES = {"sklearn", "imblearn", "lightgbm", "xgboost", "foretrade"}
# Estimators, by how their public names begin, that use none. Trees also pick the likeliest class.
TREES = (
    *("DecisionTree", "ExtraTree", "RandomForest", "Bagging", "GradientBoosting", "HistGradient"),
    *("LGBM", "XGB", "AdaBoostM1", "C45", "PrunedTree", "EarlyStoppedBoosting"),
    *("Pipeline", "StandardScaler", "MinMaxScaler", "RobustScaler"),
)
ROW_BY_ROW = (
    *TREES,
    *("SVC", "SVR", "NuSV", "TransformedTarget"),
    *("CaseBased", "Platt", "Resampled", "SMOTER", "CostBenefit", "BayesSearch"),
)
# A ranker learns which fifth of the symbols each one ended in.
GRADES = 5


@lru_cache(maxsize=1)
def _thread_pools(loaded_modules: int) -> ThreadpoolController:
    """Finding the pools takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


@contextmanager
def _running(fitted: Fitted) -> Iterator[list[warnings.WarningMessage]]:
    """One thread, no warnings on the terminal, and the model's failure as the user's to mend."""
    with (
        _thread_pools(len(sys.modules)).limit(limits=1),
        warnings.catch_warnings(record=True) as caught,
    ):
        # scikit-learn sets every filter again for each tree, and only `error` has an effect here.
        if all(action != "error" for action, *_ in warnings.filters):
            warnings.resetwarnings()
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            with fitted.code.active(fitted.seed) if fitted.code else nullcontext():
                yield caught
        except UserError:
            raise
        except Exception as error:
            name, reason = type(fitted.model).__name__, str(error).strip().partition("\n\n")[0]
            if isinstance(error, NotFittedError):
                reason = "`fit` must set an attribute whose name ends in _, such as `self.coef_`"
            raise StrategyError(f"{name} failed: {reason[:500]}", ("model",)) from error


@dataclass(frozen=True)
class Fitted:
    """A window's model. `dataclasses.replace(fitted, model=...)` swaps in a variant of it."""

    model: Any
    source: Source
    classes: Values | None = None
    """The labels that a classifier saw, in order."""
    bottom: float = 0
    rise: float = np.nan
    fall: float = np.nan
    history: Values | None = None
    """For a model that reads a history, the bars before its window."""
    horizon: int = 1
    code: Code | None = None
    seed: int = 0

    @cached_property
    def is_users(self) -> bool:
        return any(library_of(part) not in LIBRARIES for part in parts_of(self.model))

    def _only(self, names: tuple[str, ...]) -> bool:
        parts = parts_of(self.model)
        return not self.is_users and all(type(part).__name__.startswith(names) for part in parts)

    @cached_property
    def block(self) -> int:
        """How many rows must be predicted together for each to come out the same."""
        return 1 if self.model is None or self._only(ROW_BY_ROW) else BLOCK

    @cached_property
    def picks_likeliest(self) -> bool:
        """True if `predict` is known to pick the likeliest class, which saves calling it."""
        return self._only(TREES)


def fit(model: Any, sample: Sample, seed: int = 0) -> Fitted:
    """Fit a copy of the model. A sample of one class gives that class, and an empty one nothing."""
    code, target = code_of(model), sample.target
    model = build_model(model, seed, sample.gap)
    classifier = classifies(model, target)
    if len(sample.x) == 0:
        return Fitted(None, Source.NONE)
    if target.kind == "action":
        for part in parts_of(model):
            if type(part).__name__ == "ResampledRegressor" and part.threshold is None:
                part.set_params(threshold=target.threshold)
    fitted = Fitted(model, Source.MODEL, horizon=target.horizon, code=code, seed=seed)
    if target.kind == "volatility":
        fitted = replace(fitted, rise=float(np.sqrt((sample.numbers**2).mean())))
    given: tuple[Any, ...] = sample.x, sample.numbers
    extra: dict[str, Any] = {}
    if sample.weights is not None:
        check_weights(model)
        extra["sample_weight"] = sample.weights
    if isinstance(model, HistoryModel):
        if sample.purged is None:
            message = f"{type(model).__name__} reads one symbol's history, so it cannot be pooled."
            raise StrategyError(message, ("train", "pool"))
        model.check()
        fitted = replace(fitted, history=np.concatenate([sample.x, sample.purged]))
        given = (np.array(fitted.history),)
    elif is_ranker(model):
        _, firsts, extra["group"] = np.unique(sample.times, return_index=True, return_counts=True)
        given = sample.x, np.minimum(sample.numbers * GRADES, GRADES - 1).astype(int)
        if sample.weights is not None and _counts_classes(model):  # XGBoost weighs whole groups
            extra["sample_weight"] = np.add.reduceat(sample.weights, firsts) / extra["group"]
    elif classifier:
        labels = sample.classes
        classes, bottom = np.unique(labels), -1 if target.is_action else 0
        fall, rise = mean_moves(np.where(labels == bottom, SELL, labels), sample.outcomes)
        fitted = replace(fitted, classes=classes, bottom=bottom, rise=rise, fall=fall)
        if len(classes) == 1:
            return replace(fitted, model=None, source=Source.ONE_CLASS)
        y = np.searchsorted(classes, labels) if _counts_classes(model) else labels.astype(int)
        given = sample.x, y
        if _takes_returns(model):
            extra["returns"] = sample.outcomes
    prefix = last_step(model)[0]
    with _running(fitted) as caught:
        model.fit(*given, **{prefix + name: value for name, value in extra.items()})
    unconverged = any(warning.category.__name__ == "ConvergenceWarning" for warning in caught)
    return replace(fitted, source=Source.UNCONVERGED) if unconverged else fitted


def _takes_returns(model: Any) -> bool:
    """Whether `fit` takes each row's return, as CostBenefitClassifier's does."""
    return has_fit_parameter(last_step(model)[1], "returns")


def _counts_classes(model: Any) -> bool:
    """XGBoost takes only the labels 0, 1, 2..."""
    boosts = any(library_of(part) == "xgboost" for part in parts_of(model))
    return boosts and not _takes_returns(model)


def predict(fitted: Fitted, x: Values, seen: int = 0) -> Output:
    """The output for a window's rows. It may be left blank for the first `seen` of them."""
    if fitted.source == Source.NONE or len(x) == seen:
        return no_output(len(x))
    if fitted.history is not None:
        return np.concatenate([no_output(seen), _read_history(fitted, x, seen)])
    if fitted.block == 1:
        return np.concatenate([no_output(seen), *_in_blocks(fitted, [x[seen:]])])
    skipped = seen - seen % BLOCK
    blocks = np.split(x[skipped:], range(BLOCK, len(x) - skipped, BLOCK))
    blocks[-1] = np.pad(blocks[-1], ((0, -len(x) % BLOCK), (0, 0)), mode="edge")
    outputs = _in_blocks(fitted, blocks)
    if fitted.is_users and not skipped and (cut := min(len(x), BLOCK) // 2):
        # `predict` gets many bars at once, so one that scales or shifts its rows reads the future.
        (again,) = _in_blocks(fitted, [np.pad(x[:cut], ((0, BLOCK - cut), (0, 0)), "edge")])
        _refuse_look_ahead(fitted, outputs[0][:cut], again[:cut])
    return np.concatenate([no_output(skipped), *outputs])[: len(x)]


def _in_blocks(fitted: Fitted, blocks: list[Values]) -> list[Output]:
    with _running(fitted):
        # A user's model may write into its input.
        return [_predict(fitted, block.copy() if fitted.is_users else block) for block in blocks]


def _refuse_look_ahead(fitted: Fitted, output: Output, without_later: Output) -> None:
    for name in ("label", "number", "up"):
        if not np.allclose(output[name], without_later[name], 1e-5, 1e-9, equal_nan=True):
            raise StrategyError(
                f"{type(fitted.model).__name__} looks ahead: its forecast for a bar changes with "
                "the later bars that it is given, or from one call to the next.",
                ("model",),
            )


def _read_history(fitted: Fitted, x: Values, seen: int) -> Output:
    assert fitted.history is not None
    history, first = np.concatenate([fitted.history, x]), len(fitted.history) + seen

    def until(end: int) -> Output:
        with _running(fitted):
            numbers = fitted.model.forecast_each(history[:end].copy(), first, fitted.horizon)
            return _numbered(fitted, numbers, end - first)

    output = until(len(history))
    if fitted.is_users and len(output) > 1:
        _refuse_look_ahead(fitted, output[:1], until(first + 1))
    return output


def _numbered(fitted: Fitted, numbers: Any, rows: int) -> Output:
    numbers, output = _one_a_row(numbers, rows), no_output(rows)
    output["number"] = np.where(np.isfinite(numbers), numbers, np.nan)
    output["source"], output["rise"] = np.isfinite(numbers) * fitted.source, fitted.rise
    return output


def _one_a_row(values: Any, rows: int) -> Values:
    values = np.ravel(np.asarray(values, float))
    if len(values) != rows:
        raise ValueError(f"it gave {len(values):,} forecasts for {rows:,} rows")
    return values


def _predict(fitted: Fitted, x: Values) -> Output:
    model, classes = fitted.model, fitted.classes
    if classes is None:
        numbers = _one_a_row(model.predict(x), len(x))
        # A ranker's scores have no scale; this keeps their order, between 0 and 1 as a rank is.
        return _numbered(fitted, expit(numbers) if is_ranker(model) else numbers, len(x))
    output = no_output(len(x))
    output["source"], output["rise"], output["fall"] = fitted.source, fitted.rise, fitted.fall
    chances = None
    if model is None or hasattr(model, "predict_proba"):
        chances = np.ones((len(x), 1)) if model is None else model.predict_proba(x)
        output["up"] = output["score"] = chances[:, classes == 1].sum(axis=1)
        output["down"] = chances[:, classes == fitted.bottom].sum(axis=1)
    elif hasattr(model, "decision_function") and len(classes) == 2:
        output["score"] = model.decision_function(x)
    if chances is not None and fitted.picks_likeliest:
        output["label"] = classes[chances.argmax(axis=1)]
    else:
        labels = _one_a_row(model.predict(x), len(x))
        output["label"] = classes[labels.astype(int)] if _counts_classes(model) else labels
    return output
