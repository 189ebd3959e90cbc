"""From a strategy's settings to a backtrader class and its parameters."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import backtrader as bt

from foretrade.feeds.universe import load_universe
from foretrade.strategies.blocks import LEAVING, OWN_NAMES, Formula, read_block
from foretrade.strategies.config import StrategyConfig
from foretrade.strategies.context import Code, Context
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.expressions import (
    Expression,
    ExpressionError,
    check_names,
    parse,
    parse_rule,
)
from foretrade.strategies.expressions.position import POSITION_NAMES, check_position_names
from foretrade.strategies.forecast.spec import out_of_sample_from, with_probabilities
from foretrade.strategies.hold import AlwaysLong, BuyAndHold
from foretrade.strategies.methods import METHODS
from foretrade.strategies.portfolio.config import Portfolio
from foretrade.strategies.portfolio.index import UniverseIndex
from foretrade.strategies.portfolio.optimizers import check_installed
from foretrade.strategies.portfolio.strategy import PortfolioStrategy
from foretrade.strategies.rules import RuleStrategy
from foretrade.strategies.sizing import MANAGEMENT_KEYS, Management

__all__ = ["METHODS", "Context", "build_strategy", "check_strategy", "expand"]

FORECAST_BLOCKS = ("features", "target", "model", "decision", "train", "forecast")


def expand(config: StrategyConfig) -> StrategyConfig:
    """The same strategy with its method written out as blocks, under the blocks that it gives."""
    config = _with_method(config)
    parts = [config, *map(_with_method, named_forecasters(config).values())]
    models = [part.model for part in parts if part.model is not None]
    if (day := out_of_sample_from(models, config.out_of_sample_from)) != config.out_of_sample_from:
        config = config.model_copy(update={"out_of_sample_from": day})
    decision = config.decision
    if config.model is not None and decision and (decision.cost_benefit or decision.probability):
        return config.model_copy(update={"model": with_probabilities(config.model)})
    return config


def named_forecasters(config: StrategyConfig) -> dict[str, StrategyConfig]:
    """Each of `forecasters`, as if it were an entry."""
    found = {}
    shared = {"seed": config.seed, "out_of_sample_from": config.out_of_sample_from}
    for name, blocks in config.forecasters.items():
        given = {key: getattr(blocks, key) for key in blocks.model_fields_set}
        with _inside("forecasters", name):
            own = read_block(StrategyConfig, given | shared, "")
            if not makes_forecasts(_with_method(own)):
                raise StrategyError("Give a `method` that forecasts, a `model` or a `forecast`.")
        found[name] = own
    return found


@contextmanager
def _inside(*path: str | int) -> Iterator[None]:
    try:
        yield
    except StrategyError as error:
        error.path = (*path, *error.path)
        raise


def makes_forecasts(expanded: StrategyConfig) -> bool:
    return expanded.model is not None or expanded.forecast is not None


def forecaster_params(given: StrategyConfig) -> dict[str, Any]:
    """The keywords of a `Forecaster`, from settings that are not yet expanded."""
    config = expand(given)
    params = {name: getattr(config, name) for name in (*FORECAST_BLOCKS, "seed", "explain")}
    if config.method is not None and given.features is None:
        params |= {"skip_missing": True, "notes": METHODS[config.method].notes(config.series)}
    return params


def with_own(config: StrategyConfig, context: Context) -> Context:
    """The context with the strategy's functions and named forecasters."""
    if config.functions:
        from foretrade.strategies.functions import load_functions

        loaded = load_functions(config.functions, context.code, context.cache)
        context = replace(context, functions=loaded)
    if config.forecasters:
        from foretrade.strategies.forecast.forecaster import NamedForecasters

        named = {name: forecaster_params(one) for name, one in named_forecasters(config).items()}
        context = replace(context, forecasters=NamedForecasters(named))
    return context


def _with_method(config: StrategyConfig) -> StrategyConfig:
    if config.method is None:
        if config.params:
            raise StrategyError("`params` needs a `method` or a `class`.", ("params",))
        return config
    method = METHODS[config.method]
    blocks = method.blocks(read_block(method.params, config.params, "params"), config.series)
    for name in ("target", "train", "decision", "rules"):
        if name in blocks and (given := getattr(config, name)) is not None:
            blocks[name] = _merged(name, blocks[name], given.model_dump(exclude_unset=True))
    for name in ("features", "model", "fill", "out_of_sample_from"):
        if getattr(config, name) is not None:
            blocks.pop(name, None)
    own = read_block(StrategyConfig, blocks, "")
    return config.model_copy(update={name: getattr(own, name) for name in blocks})


def _merged(name: str, own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    other_kind = name == "target" and given.get("kind", own["kind"]) != own["kind"]
    other_rule = name == "decision" and given.keys() != {"hold"}
    return given if other_kind or other_rule else own | given


def build_strategy(
    config: StrategyConfig | Mapping[str, Any], context: Context | None = None
) -> tuple[type[bt.Strategy], dict[str, Any]]:
    """The class and parameters to hand to `cerebro.addstrategy`. Nothing is fitted yet."""
    given = config if isinstance(config, StrategyConfig) else read_block(StrategyConfig, config, "")
    config, context = expand(given), with_own(given, context or Context())
    _check_form(config)
    if config.universe and context.universe is None:
        context = replace(context, universe=load_universe(config.universe, Path()))
    if config.portfolio:
        return _portfolio(given, config, context)
    short = config.short
    if short is None:
        short = context.short or bool(config.rules and config.rules.short)
    management = Management.of(config).given()
    params = management | {"short": short, "fill": config.fill or "open"}
    if not makes_forecasts(config) and config.rules is None:
        is_index = not management and context.leverage == 1
        if is_index and context.universe:
            return UniverseIndex, {"context": context, "min_order": context.min_order}
        if is_index:
            return BuyAndHold, params | {"min_order": context.min_order}
        if context.universe:
            return RuleStrategy, params | {"rules": {"enter": "true"}, "context": context}
        return AlwaysLong, params | {"context": context}
    params |= {"rules": config.rules, "context": context}
    if config.model is None and config.method == "filter_rule":
        from foretrade.strategies.trades import FilterRuleStrategy

        return FilterRuleStrategy, params
    if not makes_forecasts(config):
        return RuleStrategy, params

    from foretrade.strategies.forecast.strategy import ForecastStrategy

    return ForecastStrategy, params | forecaster_params(given)


def _portfolio(
    given: StrategyConfig, config: StrategyConfig, context: Context
) -> tuple[type[bt.Strategy], dict[str, Any]]:
    portfolio = config.portfolio
    assert portfolio is not None
    if portfolio.ranks and portfolio.score is None:
        is_price = config.target and config.target.kind in ("change", "price", "log_price")
        score = "expected_return" if is_price else "forecast"
        portfolio = portfolio.model_copy(update={"score": score})
    params: dict[str, Any] = {"portfolio": portfolio, "rules": config.rules, "context": context}
    params |= {"short": config.short is not False, "fill": given.fill or "open"}
    if not makes_forecasts(config):
        horizon = config.target.horizon if config.target else 1
        return PortfolioStrategy, params | {"horizon": horizon}

    from foretrade.strategies.portfolio.forecasts import ForecastPortfolio

    return ForecastPortfolio, params | forecaster_params(given)


def _check_portfolio(config: StrategyConfig, portfolio: Portfolio) -> None:
    for name in Management.of(config).given():
        message = f"A portfolio's weights say what it holds, so `{name}` does not apply."
        hint = " Its own `score` goes under `portfolio`." * (name == "score")
        raise StrategyError(message + hint, (name,))
    if portfolio.ranks and portfolio.score is None and not makes_forecasts(config):
        raise StrategyError("Give a `score` to rank by, or a model.", ("portfolio",))
    if makes_forecasts(config) and not (portfolio.ranks or portfolio.expressions()):
        message = "Say how the forecast is used: give `top`, `bottom` or a `weight` that reads it."
        raise StrategyError(message, ("portfolio",))
    if config.method == "buy_and_hold":
        raise StrategyError("buy_and_hold takes no `portfolio`.", ("portfolio",))
    if config.short is False and portfolio.sides[1]:
        raise StrategyError("This portfolio sells short, but `short` is false.", ("short",))
    if portfolio.optimizer:
        check_installed()


def _check_form(config: StrategyConfig) -> None:
    if config.portfolio:
        _check_portfolio(config, config.portfolio)
    Management.of(config).check()
    used = [name for name in FORECAST_BLOCKS if getattr(config, name) is not None]
    if config.method == "buy_and_hold" and (used or config.rules or config.forecasters):
        name = used[0] if used else "rules" if config.rules else "forecasters"
        raise StrategyError(f"buy_and_hold takes no `{name}`.", (name,))
    if config.forecast is not None:
        if others := [name for name in ("features", "model", "train") if name in used]:
            message = f"`forecast` is already made, so it takes no `{others[0]}`."
            raise StrategyError(f"{message} Put a model under `forecasters`.", ("forecast",))
    elif used and not (used == ["target"] and config.portfolio and config.portfolio.score):
        for needed in ("features", "model"):
            if needed not in used:
                raise StrategyError(f"A forecaster needs `{needed}` too.", (used[0],))
    elif config.method is None and config.rules is None and config.portfolio is None:
        raise StrategyError("Give a `method`, `rules`, a `portfolio`, or `features` and a `model`.")


def _expressions(config: StrategyConfig) -> Iterator[tuple[tuple[str | int, ...], str]]:
    for number, feature in enumerate(config.features or []):
        for source in feature.values() if isinstance(feature, dict) else [feature]:
            yield ("features", number), source
    for name, source in config.rules.given().items() if config.rules else ():
        yield ("rules", name), source
    yield from Management.of(config).expressions()
    for name, source in config.portfolio.expressions().items() if config.portfolio else ():
        yield ("portfolio", name), source
    for name, source in config.forecast if isinstance(config.forecast, Formula) else ():
        if source is not None:
            yield ("forecast", name), source
    for name in ("up", "down"):
        if isinstance(width := getattr(config.target, name, None), str):
            yield ("target", name), width
    if config.universe and config.universe.where:
        yield ("universe",), config.universe.where


def reads_several_symbols(config: StrategyConfig, symbols: Collection[str]) -> bool:
    """Whether the symbols depend on each other, so that they cannot be run one at a time."""

    def reads_others(node: Expression) -> bool:
        named = node.value.reads if node.kind == "series" else node.reads
        is_shared = node.kind == "across" or not named.isdisjoint(symbols)
        return is_shared or any(map(reads_others, node.inputs))

    parts = [config, *named_forecasters(config).values()]
    nodes = (node for part in parts for _, source in _expressions(part) for node in parse(source))
    ranks = any(part.target and part.target.is_cross_sectional for part in parts)
    is_joint = config.portfolio or config.universe or config.max_positions
    return bool(is_joint) or ranks or any(map(reads_others, nodes))


def check_strategy(
    config: StrategyConfig,
    columns: Collection[str] | None = None,
    load_model: bool = True,
    symbols: Collection[str] | None = None,
    code: Code | None = None,
) -> None:
    """Raise a StrategyError for whatever can be found wrong without prices.

    `load_model` imports the model's library to check its settings. Without it, the first fit
    checks them, and a run whose forecasts are all cached never pays for that import.
    """
    names, forecasters = list(config.series), dict[str, StrategyConfig]()
    functions = config.functions
    if load_model:
        with_own(config, Context(code=code))
    for name, own in [*named_forecasters(config).items(), ("", config)]:
        with _inside(*(("forecasters", name) if name else ())):
            own = expand(own)
            _check_form(own)
            for path, source in _expressions(own):
                is_traded = makes_forecasts(own) and path[0] not in (*FORECAST_BLOCKS, "universe")
                known = [*names, *OWN_NAMES] if is_traded else names
                with _inside(*path):
                    for node in parse(source) if path[0] == "features" else [parse_rule(source)]:
                        readable = _position_names_at(path, own)
                        if columns is not None:  # one of them may have such a name
                            check_position_names(node, readable, [*columns, *known])
                        check_names(node, [*known, *POSITION_NAMES], columns, symbols, functions)
                        _check_circle(node, path, own, [*names, *(columns or ())])
                        _check_parts(node, forecasters)
            if makes_forecasts(own):
                _check_forecaster(own, code, load_model)
        names.append(name)
        forecasters[name] = own
    if config.portfolio and symbols is not None:
        config.portfolio.check_symbols(list(symbols))


def _position_names_at(path: tuple[str | int, ...], config: StrategyConfig) -> Collection[str]:
    if path[0] == "rules":
        return POSITION_NAMES if path[1] in LEAVING and not config.portfolio else ()
    if path[0] in ("scale_in", "scale_out"):
        return POSITION_NAMES
    return ["side"] if path[0] in MANAGEMENT_KEYS else ()


def _check_circle(
    node: Expression, path: tuple[str | int, ...], config: StrategyConfig, taken: Collection[str]
) -> None:
    labels = path[0] in ("rules", "exits", "entries", "scale_in", "scale_out")
    is_screen = config.target is not None and config.target.kind == "trade"
    if labels and is_screen and (own := node.reads.intersection(OWN_NAMES).difference(taken)):
        raise ExpressionError(
            f"The target `trade` learns from the trades that `{path[0]}` makes, so that cannot "
            f"read `{min(own)}`. `size` and `score` can.",
            node.place,
        )


def _check_parts(node: Expression, forecasters: Mapping[str, StrategyConfig]) -> None:
    """Refuse a `name.part` that this named forecaster does not give."""
    if node.kind == "name" and node.value[0] in forecasters and node.value[1]:
        target = forecasters[node.value[0]].target
        parts = [*OWN_NAMES, "action"]
        if target and not target.has_classes:
            parts.remove("probability")
        if node.value[1] not in parts:
            message = f"`{node.value[0]}` has no `{node.value[1]}`, only {', '.join(parts)}."
            raise ExpressionError(message, node.place)
    for part in node.inputs if forecasters else ():
        _check_parts(part, forecasters)


def _check_forecaster(config: StrategyConfig, code: Code | None, load_model: bool) -> None:
    from foretrade.strategies.forecast.forecaster import Forecaster

    blocks = {name: getattr(config, name) for name in FORECAST_BLOCKS}
    management = Management.of(config)
    one = Forecaster(Context(code=code), rules=config.rules, management=management, **blocks)
    if load_model and one.model:
        from foretrade.strategies.forecast.models import check_model

        check_model(one.model.spec, one.target, one.decision, one.train)
