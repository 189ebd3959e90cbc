"""The Python interface."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import backtrader as bt
import pandas as pd

from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.nodes import ConfigError, Node
from foretrade.engine.config.project import Plan, Project
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.reports.result import ReportedResult
from foretrade.feeds.progress import Progress

File = str | PathLike[str]


@collector_slowed()
def backtest(
    strategy: str | Mapping[str, Any] | type[bt.Strategy] | None = None,
    data: pd.DataFrame | pd.Series | Mapping[str, Any] | File | None = None,
    *,
    config: File = "strategies.yaml",
    out: File | None = None,
    jobs: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
    **blocks: Any,
) -> ReportedResult:
    """Run one strategy on history, beside buy-and-hold.

    `strategy` is the name of an entry in `config`, an entry as a mapping, or a bt.Strategy class.
    Keywords such as `rules=`, `params=` and `broker=` are blocks of an entry, laid over it.
    `data` is a DataFrame, a dict of them by symbol, a Series of closes, a file's path or a `data`
    block. With `out`, the run's files are written to `out`/NAME.

    >>> backtest(data=prices, rules={"enter": "rsi(14) < 30", "exit": "rsi(14) > 70"}).summary
    """
    plan, frames = plan_of(strategy, data, Path(config), blocks)
    runner = Runner(jobs, cache, progress)
    result = runner.run(plan, runner.bars(plan, frames))
    if out is not None:
        result.save(Path(out) / plan.name)
    return result


def plan_of(strategy: Any, data: Any, config: Path, blocks: Mapping[str, Any]) -> tuple[Plan, Any]:
    """The plan that the arguments of `backtest` make, and the prices if they are frames."""
    if isinstance(data, pd.Series):
        data = data.to_frame("close")
    if isinstance(strategy, Mapping):
        strategy = dict(strategy)
        if _are_frames(strategy.get("data")):
            own = strategy.pop("data")
            data = own if data is None else data
    layers, frames = layers_of(data, blocks)
    if isinstance(strategy, str):
        plan = Project.load(config).plan(strategy, layers)
    elif isinstance(strategy, type) and issubclass(strategy, bt.Strategy):
        plan = Plan.of(strategy.__name__, Node.of({"class": strategy}), Path(), layers)
    elif strategy is None or isinstance(strategy, Mapping):
        plan = Plan.of("backtest", Node.of(strategy or {}), Path(), layers)
    else:
        raise ConfigError(
            "the strategy is an entry's name, a mapping or a bt.Strategy class, not a "
            f"{type(strategy).__name__}; prices go in `data=`"
        )
    return plan, frames


def layers_of(data: Any, blocks: Mapping[str, Any]) -> tuple[list[Node], Any]:
    layers = [Node.of(blocks)]
    if data is not None:
        layers.append(Node.of({"data": _data_block(data)}))
    return layers, data if _are_frames(data) else None


def _are_frames(data: Any) -> bool:
    values = data.values() if isinstance(data, Mapping) else [data]
    return any(isinstance(value, pd.DataFrame) for value in values)


def _data_block(data: Any) -> Any:
    if _are_frames(data):
        return {"file": "<DataFrame>"}  # a source of its own, so the entry's is replaced
    if isinstance(data, str | PathLike):
        return {"file": str(Path(data).expanduser().absolute())}
    return data
