"""Every symbol's forecasts as arrays, apart from how they are traded.

forecaster = Forecaster(context, features=["returns(5)"], model=Ridge(), target="rank")
panel = forecaster.update(bars)               # again whenever bars are added
panel.values("xs_rank(forecast)")             # an array for each symbol, a value a bar
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import time_index, time_text
from foretrade.strategies.blocks import (
    OWN_NAMES,
    Decision,
    Rules,
    Target,
    Train,
    read_block,
    read_forecast,
)
from foretrade.strategies.context import Context
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.expressions.functions import first_known
from foretrade.strategies.expressions.nodes import Values
from foretrade.strategies.expressions.streams import Streams
from foretrade.strategies.forecast.decide import decide
from foretrade.strategies.forecast.explain import describe, nearest_cases
from foretrade.strategies.forecast.given import given_outputs
from foretrade.strategies.forecast.growing import appended
from foretrade.strategies.forecast.notes import notes_on, why_no_forecast
from foretrade.strategies.forecast.output import Output, forecast_of, no_output
from foretrade.strategies.forecast.ranking import Ranking
from foretrade.strategies.forecast.scores import ACTIONS, forecast_frame, score
from foretrade.strategies.forecast.sharing import Model
from foretrade.strategies.forecast.spec import read_model
from foretrade.strategies.forecast.table import (
    Table,
    build_tables,
    check_target,
    feature_columns,
    with_cross_section,
)
from foretrade.strategies.forecast.walk import MODELS_KEPT, WalkForward
from foretrade.strategies.panel import Panel
from foretrade.strategies.sizing import Management
from foretrade.strategies.versions import digest

if TYPE_CHECKING:
    from foretrade.strategies.forecast.latest import LatestModel

Named = dict[str, list[Values]]


class Forecaster:
    """Features -> target -> model -> decision, trained walk-forward. The arguments are blocks.

    `forecast` takes the place of features and a model. `rules`, `fill` and `management` are for
    the target `trade`. `name` is its key under `forecasters`.
    """

    def __init__(
        self,
        context: Context,
        *,
        features: Any = (),
        target: Any = None,
        model: Any = None,
        decision: Any = None,
        train: Any = None,
        forecast: Any = None,
        rules: Rules | None = None,
        fill: str = "open",
        management: Management | None = None,
        seed: int = 0,
        explain: Sequence[Any] = (),
        skip_missing: bool = False,
        notes: Sequence[str] = (),
        name: str = "",
    ) -> None:
        self.context, self.name, self.rules, self.fill = context, name, rules, fill
        self.given = None if forecast is None else read_forecast(forecast)
        self.features = {} if self.given else feature_columns(features)
        self.target = read_block(Target, target, "target")
        self.decision = read_block(Decision, decision, "decision")
        self.train = read_block(Train, train, "train")
        if self.target.is_cross_sectional:
            self.train = self.train.model_copy(update={"pool": True})
        self.management = management
        check_target(self.target, rules, management)
        self.model = None if self.given else Model(read_model(model, context.code), seed)
        self._explained, self._skip_missing, self._notes = explain, skip_missing, notes
        self._restart()

    def _restart(self) -> None:
        models = [self.model] if self.model else []
        self.walk = WalkForward(models, self.train, self.context.cache)
        self.actions: list[Values] = []
        """For each symbol and bar, 1 to buy, -1 to sell, 0 to hold, or NaN with no forecast."""
        self._tables: list[Table] = []
        self._labelled: list[Table] | None = None
        self._outputs: list[Output] = []
        self._values: Named = {}
        self._sources: Counter[int] = Counter()
        self._streams: defaultdict[int, Streams] = defaultdict(dict)

    def update(self, bars: Sequence[Bars], names: Named | None = None) -> Panel:
        """Forecast the bars that are new. The panel's expressions can read the forecasts."""
        if not all(map(_continues, self._tables, bars)):
            self._restart()
        panel = Panel(bars, self.context, self._streams if self._tables else None, names)
        if not self._tables:
            self._tables = self.tables_of(panel)
            self.actions, self._outputs = [np.empty(0)] * len(bars), [no_output(0)] * len(bars)
            self._values = {name: [np.empty(0)] * len(bars) for name in OWN_NAMES}
            self._add(self._new_outputs(panel))
        elif grown := [n for n, one in enumerate(bars) if len(one) > len(self.actions[n])]:
            for number, table in zip(grown, self.tables_of(panel, grown), strict=True):
                self._tables[number] = table
            self._add(self._new_outputs(panel))
        return panel.with_names(**self._names(bars))

    def tables_of(self, panel: Panel, numbers: Sequence[int] | None = None) -> list[Table]:
        if self.target.is_cross_sectional and len(panel.bars) < 2:
            message = f"`{self.target.kind}` compares symbols, and the data has only one."
            raise StrategyError(message, ("target",))
        features = {} if self.name in self.context.outputs else self.features
        options = self.rules, self.fill, self._skip_missing, numbers, self.management
        return build_tables(
            panel, features, self.target, *options, () if numbers is None else self._tables
        )

    def _new_outputs(self, panel: Panel) -> list[Output]:
        if (made := self.context.outputs.get(self.name)) is not None:
            whole = [made[one.symbol][: len(one)] for one in panel.bars]
        elif self.given:
            whole = given_outputs(self.given, self.name, panel, self._tables)
        else:
            return self.walk.advance(self._tables, self.context.jobs, self.context.progress)
        return [output[len(done) :] for output, done in zip(whole, self.actions, strict=True)]

    def _add(self, outputs: list[Output]) -> None:
        self._labelled, cost = None, self.context.round_trip_cost
        for number, output in enumerate(outputs):
            if not len(output):
                continue
            table, done = self._tables[number], len(self.actions[number])
            rows = slice(done, done + len(output))
            self._outputs[number] = appended(self._outputs[number], output) if done else output
            expected = table.implied_returns(output["number"], rows)
            new = (
                forecast_of(output),
                output["up"],
                expected,
                decide(table, output, self.decision, cost, rows),
            )
            for arrays, part in zip([*self._values.values(), self.actions], new, strict=True):
                arrays[number] = appended(arrays[number], part) if done else part
            self._sources.update(dict(enumerate(np.bincount(output["source"]).tolist())))

    def _names(self, bars: Sequence[Bars]) -> Named:
        values = {name: list(arrays) for name, arrays in self._values.items()}
        if self.name:
            parts = values | {"action": self.actions}
            return {self.name: parts["forecast"]} | {f"{self.name}.{k}": parts[k] for k in parts}
        # A column or series of the user's keeps its name.
        taken = {*self.context.series, *(name for one in bars for name in one.columns)}
        return {name: arrays for name, arrays in values.items() if name not in taken}

    @property
    def tables(self) -> list[Table]:
        if self._labelled is None:
            is_relative = self._tables and self.target.is_cross_sectional
            self._labelled = with_cross_section(self._tables) if is_relative else self._tables
        return self._labelled

    @property
    def outputs(self) -> list[Output]:
        """Each symbol's raw output, a row a bar."""
        return list(self._outputs)

    @property
    def ready(self) -> list[int]:
        """For each symbol, its first bar with a forecast, or its number of bars."""
        return list(map(first_known, self.actions))

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *notes_on(self._tables, self.ready, self._sources, self.train)]

    def why_not_ready(self) -> str:
        if self.given:
            return "`forecast` has no value for any bar. Check its symbols and dates."
        return why_no_forecast(self._tables, self.train)

    def forecasts(self) -> pd.DataFrame:
        """Every forecast, with what came of it and the action that it led to."""
        frames = list(map(forecast_frame, self.tables, self.outputs, self.actions))
        if not frames:
            return pd.DataFrame(columns=["time", "symbol", "forecast", "actual", "action"])
        # Beside zoned bars, daily ones count as UTC, as they do in the account's tables.
        zone = next(filter(None, (table.bars.index.tz for table in self.tables)), None)
        frames = [one.assign(time=time_index(one["time"].array.asi8, zone)) for one in frames]
        return pd.concat(frames).sort_values("time", kind="stable", ignore_index=True)

    def latest(self) -> dict[str, dict[str, Any]]:
        """By symbol, the forecast of its last bar, if that has one."""
        found = {}
        for number, (table, actions) in enumerate(zip(self._tables, self.actions, strict=True)):
            if len(actions) and not np.isnan(actions[-1]):
                index = table.bars.index
                values = {name: float(own[number][-1]) for name, own in self._values.items()}
                found[table.bars.symbol] = {
                    "time": time_text(int(index.asi8[-1]), index.tz),
                    "action": str(ACTIONS[int(actions[-1]) + 1]),
                    **{name: None if np.isnan(value) else value for name, value in values.items()},
                }
        return found

    def scores(self, since: int | None = None) -> dict[str, Any]:
        """Forecast scores, with the naive ones under `baseline`. `since` is a `known_at` time."""
        return score(self.tables, self.outputs, self.actions, since) if self._tables else {}

    def explain(self) -> dict[str, Any]:
        """Under `models`, what the latest model of each symbol, or of the pool, can tell."""
        found: dict[str, Any] = {"models": {}}
        for group, (name, tables, last) in list(self._groups().items())[:MODELS_KEPT]:
            names = list(tables[0].columns)
            ask = partial(describe, names=names)
            if (answer := self.walk.inspect(self._tables, group, last, repr(names), ask)) is None:
                continue
            found["models"][name] = answer
            for table in tables if answer.pop("has_neighbors", False) else ():
                for time in [*self._explained, table.bars.index[-1]]:
                    cases = self.neighbors(time, table.bars.symbol).to_dict("records")
                    by_time = found.setdefault("neighbors", {}).setdefault(table.bars.symbol, {})
                    by_time[pd.Timestamp(time).isoformat()] = cases
        if self._tables and (ranking := Ranking.of(self._tables, self.outputs).details()):
            found["ranking"] = ranking
        return found

    def latest_models(self) -> dict[str, LatestModel]:
        """The model in force at the last bar, by symbol, or under `pooled`."""
        from foretrade.strategies.forecast.latest import LatestModel

        found = {}
        for group, (name, tables, last) in self._groups().items():
            fitted = self.walk.model_at(self._tables, group, last)
            if fitted is not None and fitted.model is not None:
                found[name] = LatestModel(fitted, list(tables[0].columns), tables[0].target)
        return found

    def _groups(self) -> dict[int, tuple[str, list[Table], int]]:
        """For each model, its name, its symbols' tables and the time of their last bar."""
        found = {}
        groups = self.walk.groups(self._tables) if self._tables and self.model else []
        for group, members in enumerate(groups):
            if tables := [self._tables[one] for one in members if len(self._tables[one].bars)]:
                name = "pooled" if tables[1:] else tables[0].bars.symbol
                found[group] = name, tables, max(table.bars.known_at[-1] for table in tables)
        return found

    def neighbors(self, time: Any = None, symbol: str | None = None) -> pd.DataFrame:
        """The past bars behind a nearest-neighbour forecast: the last, or the last by `time`."""
        tables = self._tables
        symbols = [table.bars.symbol for table in tables]
        if symbol is not None and symbol not in symbols:
            raise StrategyError(f"There is no symbol {symbol} in this run.")
        number = 0 if symbol is None else symbols.index(symbol)
        table, group = tables[number], 0 if self.train.pool else number
        index = table.bars.index
        stamp = index[-1] if time is None else pd.Timestamp(time)
        stamp = stamp.tz_convert(index.tz) if stamp.tz else stamp.tz_localize(index.tz)
        bar, cases = index.searchsorted(stamp, "right") - 1, None
        if self.model and bar >= 0 and table.usable[bar]:
            x = table.x(np.array([bar]))
            members = [tables[member] for member in self.walk.groups(tables)[group]]
            question = digest(
                x, *(part for t in members for part in (t.bars.symbol, t.bars.known_at))
            )
            ask = partial(nearest_cases, x=x, tables=members)
            cases = self.walk.inspect(tables, group, table.bars.known_at[bar], question, ask)
        return pd.DataFrame(cases, columns=["symbol", "time", "distance", "outcome"])


def _continues(table: Table, bars: Bars) -> bool:
    """Whether the bars are the table's own with more added, so that its forecasts still stand."""
    old, new = table.bars.known_at, bars.known_at
    return len(old) <= len(new) and (
        not len(old) or (old[0], old[-1]) == (new[0], new[len(old) - 1])
    )


class NamedForecasters:
    """An entry's `forecasters`, from the arguments of each. Each can read those before it."""

    def __init__(self, arguments: Mapping[str, Mapping[str, Any]]) -> None:
        self._arguments = arguments
        self.members: dict[str, Forecaster] = {}

    def values(self, bars: Sequence[Bars], context: Context) -> Named:
        names: Named = {}
        for name, arguments in self._arguments.items():
            try:
                if name not in self.members:
                    self.members[name] = Forecaster(context, name=name, **arguments)
                names = dict(self.members[name].update(bars, names).names)  # type: ignore[arg-type]
            except StrategyError as error:
                error.path = ("forecasters", name, *error.path)
                raise
        return names

    def latest(self) -> dict[str, Any]:
        return {name: one.latest() for name, one in self.members.items()}
