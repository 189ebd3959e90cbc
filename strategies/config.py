"""A strategy as strategies.yaml gives it."""

from __future__ import annotations

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from foretrade.feeds.bars import OHLCV
from foretrade.feeds.config import ForecastTable, SeriesConfig
from foretrade.feeds.settings import Settings
from foretrade.feeds.universe import UniverseConfig
from foretrade.strategies.blocks import (
    OWN_NAMES,
    Decision,
    Feature,
    Forecast,
    ForecasterConfig,
    Rule,
    Rules,
    Target,
    Train,
    table_name,
)
from foretrade.strategies.errors import suggestion
from foretrade.strategies.expressions.catalogue import CALENDAR, find
from foretrade.strategies.expressions.params import with_params
from foretrade.strategies.forecast.spec import is_reference, read_model
from foretrade.strategies.methods import METHODS
from foretrade.strategies.portfolio.config import Portfolio
from foretrade.strategies.sizing import Entries, Exits, ScaleIn, ScaleOut, Size


class StrategyConfig(Settings):
    """A method, rules, a forecaster or a portfolio. Any block overrides the method's own."""

    method: str | None = Field(None, json_schema_extra={"enum": [*METHODS, None]})
    """The name of a built-in method."""
    params: dict[str, Any] = {}
    """The settings of the method or of your own class, or numbers that expressions name."""
    features: list[Feature] | None = Field(None, min_length=1)
    """The expressions that a model learns from. Write `- name: expression` to name one."""
    target: Target | None = None
    """What the model forecasts: by default the next bar's direction."""
    model: Any = None
    """An estimator, as `{class: ..., setting: value}`, or a list of them that form a pipeline."""
    decision: Decision | None = None
    """How a forecast becomes buy, sell or hold."""
    train: Train | None = None
    """When models are fitted, and to which bars."""
    forecast: Forecast | None = None
    """In place of features and a model: a table of forecasts made elsewhere, or an expression."""
    forecasters: dict[str, ForecasterConfig] = {}
    """Forecasters by name. Expressions read `name`, `name.probability` and `name.action`."""
    functions: dict[str, Any] = Field(
        {}, json_schema_extra={"additionalProperties": {"type": "string"}}
    )
    """Your own functions for expressions, by name, each as file.py:function. It is run as code."""
    rules: Rules | None = None
    """When to enter and exit. Beside a model, both must agree to enter, and either can exit."""
    portfolio: Portfolio | None = None
    """Hold target weights, fixed or by a ranking, and rebalance to them."""
    universe: UniverseConfig | None = None
    """Which symbols may be held on which dates: a file, a list or a condition. Others are sold."""
    size: Size | None = None
    """The size of a new position."""
    exits: Exits | None = None
    """Stops, a profit target, time limits and a cooldown."""
    entries: Entries | None = None
    """Enter by a limit or a stop order, and not at the market."""
    scale_in: ScaleIn | None = None
    """When to add to a position."""
    scale_out: ScaleOut | None = None
    """When to close part of a position."""
    max_positions: int | None = Field(None, ge=1)
    """The most symbols that are held, or have an entry order, at one time."""
    score: Rule | None = None
    """With `max_positions`: the signals with the highest score are taken first. The default is
    the strength of the forecast, or else alphabetical order."""
    reinvest_dividends: bool = True
    """A position buys more with its dividends, unless it is sized in `units`, and its stop and
    target fall by each one. `false` keeps them as cash, and leaves those prices alone."""
    short: bool | None = None
    """Sell short on a sell signal. By default only a `short` rule or `broker.short` does."""
    fill: Literal["open", "close"] | None = None
    """Whether orders fill at the next bar's open, the default, or at its close."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The `random_state` of every estimator that is not given its own."""
    out_of_sample_from: date | None = None
    """Only bars from this day on count towards the verdict, as for a model that was pretrained or
    chosen on earlier ones."""
    series: dict[str, SeriesConfig] = Field({}, validate_default=True)
    """Outside series, by the names that expressions use."""
    explain: Annotated[list[date | datetime], Field(max_length=1000)] = []
    """Bars whose nearest neighbours to list, besides the last, if the model has any."""

    @model_validator(mode="before")
    @classmethod
    def _functions_named(cls, given: Any) -> Any:
        """From Python, a feature may be a function of the bars."""
        if not isinstance(given, dict) or not isinstance(
            features := given.get("features"), list | dict
        ):
            return given
        functions: dict[str, Any] = {}

        def called(feature: Any, name: str = "") -> Any:
            if isinstance(feature, dict):
                return {key: called(part, key) for key, part in feature.items()}
            if not callable(feature):
                return feature
            functions[own := f"feature_{len(functions) + 1}"] = feature
            label = getattr(feature, "__name__", "")
            return f"{own}()" if name or not label.isidentifier() else {label: f"{own}()"}

        features = [called(one) for one in (features if isinstance(features, list) else [features])]
        if not functions:
            return given
        return given | {"features": features, "functions": given.get("functions", {}) | functions}

    @model_validator(mode="before")
    @classmethod
    def _params_written_in(cls, given: Any) -> Any:
        if not isinstance(given, dict) or any(map(given.get, ("method", "class", "class_"))):
            return given
        return with_params(given) if isinstance(given.get("params"), dict) else given

    @field_validator("method")
    @classmethod
    def _built_in(cls, method: str | None) -> str | None:
        if method is not None and method not in METHODS:
            hint = suggestion(method, METHODS) or f" The methods are {', '.join(METHODS)}."
            raise ValueError(f"There is no method `{method}`.{hint}")
        return method

    @field_validator("params")
    @classmethod
    def _of_the_method(cls, params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if method := info.data.get("method"):
            METHODS[method].params.model_validate(params)
        return params

    @field_validator("features", mode="before")
    @classmethod
    def _as_list(cls, features: Any) -> Any:
        return [features] if isinstance(features, str | dict) else features

    @field_validator("model")
    @classmethod
    def _only_estimators(cls, model: Any) -> Any:
        if model is not None:
            read_model(model)
        return model

    @field_validator("functions")
    @classmethod
    def _are_functions(cls, functions: dict[str, Any]) -> dict[str, Any]:
        for name, source in functions.items():
            if not name.isidentifier() or find(name):
                cause = "a built-in function has that name" if find(name) else "it is not one word"
                raise ValueError(f"`{name}` cannot name a function: {cause}")
            if not callable(source) and not is_reference(source):
                raise ValueError(f"write the file and the function, as in mine.py:{name}")
        return functions

    @field_validator("forecasters")
    @classmethod
    def _are_words(cls, forecasters: dict[str, Any]) -> dict[str, Any]:
        for name in forecasters:
            if not name.isidentifier() or name in (*OHLCV, *CALENDAR, *OWN_NAMES):
                raise ValueError(f"`{name}` cannot name a forecaster: choose another word")
        return forecasters

    @field_validator("series")
    @classmethod
    def _with_tables(cls, series: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Tables of forecasts are loaded, recorded and audited as outside series are."""
        named = info.data.get("forecasters", {})
        if twice := series.keys() & named.keys():
            raise ValueError(f"`{min(twice)}` names both a series and a forecaster")
        for name in series:
            if not name.isidentifier() or name in OHLCV or name in CALENDAR:
                raise ValueError(f"`{name}` cannot name a series: choose a word that no column has")
        given = {"": info.data.get("forecast")} | {name: named[name].forecast for name in named}
        return series | {table_name(k): v for k, v in given.items() if isinstance(v, ForecastTable)}
