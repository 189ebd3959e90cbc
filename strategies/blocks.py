"""The blocks from which rules and forecasters are built."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from foretrade.feeds.config import ForecastTable
from foretrade.feeds.settings import Settings
from foretrade.strategies.errors import StrategyError, suggestion
from foretrade.strategies.expressions import parse, parse_rule

Block = TypeVar("Block", bound=Settings)
# What expressions can read of an entry's own forecaster.
OWN_NAMES = ("forecast", "probability", "expected_return")
# The rules that can read the position.
LEAVING = ("exit", "cover")


def _parsed(feature: Any) -> Any:
    for source in feature.values() if isinstance(feature, dict) else [feature]:
        if not isinstance(source, str):
            raise ValueError("a feature is an expression, or `name: expression`")
        parse(source)
    return feature


def _parsed_rule(source: str) -> str:
    parse_rule(source)
    return source


def _as_text(value: Any) -> Any:
    """YAML reads the expressions `true` and `1` as other types."""
    return str(value).lower() if isinstance(value, int | float) else value


def _width(value: float | str) -> float | str:
    if isinstance(value, str):
        return _parsed_rule(value)
    if value <= 0:
        raise ValueError("give a fraction above 0, such as 0.03, or an expression")
    return value


Width = Annotated[float | str, AfterValidator(_width)]
Feature = Annotated[str | dict[str, str], BeforeValidator(_parsed)]
Features = Annotated[
    list[Feature],
    Field(min_length=1),
    BeforeValidator(lambda given: [given] if isinstance(given, str | dict) else given),
]
Rule = Annotated[str, BeforeValidator(_as_text), AfterValidator(_parsed_rule)]


class Rules(Settings):
    """Conditions, each tested at every close. An exit overrides an entry."""

    enter: Rule | None = None
    """When to buy."""
    exit: Rule | None = None
    """When to sell what was bought. Without it, only `exits` or `short` ends the position."""
    short: Rule | None = None
    """When to sell short."""
    cover: Rule | None = None
    """When to buy back a short."""

    @model_validator(mode="after")
    def _opens_something(self) -> Self:
        if self.enter is None and self.short is None:
            raise ValueError("give an `enter` or a `short` rule")
        return self

    def given(self) -> dict[str, str]:
        return {name: source for name, source in self if source is not None}


class Target(Settings):
    """What a model forecasts. A bare word stands for `{kind: word}`."""

    kind: Literal[
        "direction",
        "action",
        "barriers",
        "trade",
        "return",
        "log_return",
        "change",
        "price",
        "log_price",
        "volatility",
        "rank",
        "excess_return",
    ] = "direction"
    """`direction` is up or not, `action` is buy, hold or sell, `barriers` is which of two levels
    the price touches first, and `trade` is whether a trade proposed by `rules` pays. The others
    are numbers; `rank` and `excess_return` measure a return against the other symbols'."""
    horizon: int = Field(default=1, ge=1, le=100_000)
    """How many bars ahead."""
    threshold: float | None = Field(default=None, gt=-1)
    """The return that counts as up, as a buy (and, negated, a sell) or as a trade that pays.
    It is 0, but for `action` 0.02, scaled by the square root of a horizon under one day."""
    up: Width | None = None
    """For `barriers`: the upper one's distance from the close, as a fraction or an expression."""
    down: Width | None = None
    """For `barriers`: the lower one's distance."""

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if self.kind == "action" and self.threshold is not None and self.threshold < 0:
            raise ValueError("the `threshold` of an action cannot be negative")
        if self.kind == "barriers" and (self.up is None or self.down is None):
            raise ValueError("`barriers` needs `up` and `down`, such as 0.03 for 3%")
        if self.kind != "barriers" and (self.up or self.down):
            raise ValueError("`up` and `down` belong to the kind `barriers`")
        if isinstance(self.down, float) and self.down >= 1:
            raise ValueError(f"`down` is a fraction: for {self.down:g}%, write {self.down / 100:g}")
        if self.threshold is not None and self.kind not in ("direction", "action", "trade"):
            raise ValueError(f"`{self.kind}` has no threshold; set `decision.threshold` instead")
        if self.kind == "trade" and self.horizon != 1:
            raise ValueError("a trade lasts until the `exit` rule ends it, so it has no `horizon`")
        return self

    @property
    def has_classes(self) -> bool:
        return self.kind in ("direction", "action", "barriers", "trade")

    @property
    def is_action(self) -> bool:
        """Whether its classes are buy, hold and sell."""
        return self.kind in ("action", "barriers")

    @property
    def is_cross_sectional(self) -> bool:
        return self.kind in ("rank", "excess_return")

    @property
    def par(self) -> float:
        """Its value for a symbol that does as the others do, if it is cross-sectional."""
        return 0.5 if self.kind == "rank" else 0.0


class Train(Settings):
    """The walk-forward schedule, in bars. A model learns only from outcomes already known."""

    window: int = Field(1000, ge=2, le=10**9)
    """How many bars each model learns from."""
    every: int = Field(250, ge=1, le=10**9)
    """Bars from one fit to the next."""
    growing: bool = False
    """Use an expanding window, which starts at `window` bars."""
    min: int | None = Field(None, ge=2, le=10**9)
    """Start once this many bars can be learnt from, without waiting for a full window.
    Until there are `window` or `every` of them, the model is refitted whenever they double."""
    first: int | None = Field(None, ge=1, le=10**9)
    """The bar of the first fit and forecast, counted from 0, in place of `min`."""
    pool: bool = False
    """Fit one model to all symbols, not one to each. `rank` and `excess_return` always do."""
    half_life: float | None = Field(None, gt=0)
    """Weigh training rows by recency: one that is this many bars older counts half."""
    uniqueness: bool = False
    """Weigh each training row by how little its outcome's bars overlap those of other rows."""
    min_trades: int = Field(20, ge=2)
    """For the target `trade`: until this many have closed, every proposed trade is taken."""


class Decision(Settings):
    """How a forecast becomes buy, sell or hold. Changing it refits nothing."""

    threshold: Annotated[float, Field(ge=0)] | Literal["costs"] | None = None
    """For a regressor: the forecast return beyond which to buy or sell. `costs` is the cost
    of a round trip. Without it, the target's threshold applies. For a `volatility`, the one
    above which to sell."""
    probability: float | None = Field(default=None, gt=0, le=1)
    """For a classifier: buy or sell only when at least this sure."""
    cost_benefit: bool = False
    """For a classifier: take the action of highest expected gain, weighing each mistake by
    the mean rise and fall of the training window."""
    hold: Literal["keep", "exit"] = "keep"
    """Whether a forecast of neither buy nor sell keeps the position or ends it."""

    @field_validator("threshold", mode="before")
    @classmethod
    def _number_or_costs(cls, value: Any) -> Any:
        if isinstance(value, str) and value.isalpha() and value != "costs":
            raise ValueError("give a fraction, or the word `costs`")
        return value

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.threshold is not None) + (self.probability is not None) + self.cost_benefit > 1:
            raise ValueError("give only one of `threshold`, `probability` and `cost_benefit`")
        return self


class Formula(Settings):
    """A forecast as an expression, which may combine those of `forecasters`."""

    score: Rule | None = None
    """Above 0 to buy and below 0 to sell; or the target's value, if that is a number."""
    probability: Rule | None = None
    """The chance of a rise."""

    @model_validator(mode="after")
    def _one_of_two(self) -> Self:
        if (self.score is None) == (self.probability is None):
            raise ValueError("give a `file`, or an expression as either `score` or `probability`")
        return self


def read_forecast(value: Any) -> Formula | ForecastTable:
    """The `forecast` block. A bare expression stands for `{score: expression}`."""
    if isinstance(value, Formula | ForecastTable):
        return value
    if isinstance(value, dict) and value.keys() <= Formula.model_fields.keys():
        return Formula.model_validate(value)
    if isinstance(value, str) and not value.lower().endswith((".csv", ".parquet", ".gz")):
        return Formula(score=value)
    return ForecastTable.model_validate({"file": value} if isinstance(value, str) else value)


Forecast = Annotated[Formula | ForecastTable, BeforeValidator(read_forecast)]


def table_name(forecaster: str) -> str:
    """The name among the outside series of a forecaster's table. No expression can read it."""
    return f"{forecaster or 'forecast'} table"


class ForecasterConfig(Settings):
    """One of several forecasters. It has the blocks of an entry that make a forecast."""

    method: str | None = None
    """The name of a built-in method."""
    params: dict[str, Any] = {}
    """The method's settings."""
    features: Features | None = None
    """The expressions that it learns from. They can read the forecasters before it."""
    target: Target | None = None
    """What it forecasts."""
    model: Any = None
    """Its estimator."""
    decision: Decision | None = None
    """How its forecast becomes its `action`."""
    train: Train | None = None
    """When it is fitted, and to which bars."""
    forecast: Forecast | None = None
    """A table or an expression, in place of a model."""


def read_block(block: type[Block], value: Any, name: str) -> Block:
    """Settings given outside a YAML file's own checks, with errors of our kind."""
    try:
        return block.model_validate({} if value is None else value)
    except ValidationError as error:
        first = error.errors()[0]
        path = (name, *first["loc"]) if name else first["loc"]
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            message = f"There is no such setting.{suggestion(str(path[-1]), block.model_fields)}"
        raise StrategyError(f"{'.'.join(map(str, path))}: {message}".lstrip(": "), path) from None
