"""What a run came to. Each table and figure is built when it is first asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foretrade.engine.config.entry import Entry
from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.metrics.performance import Floats, Returns, bar_returns
from foretrade.engine.metrics.relative import relative_figures
from foretrade.engine.results.conduct import Conduct, conduct_of
from foretrade.engine.results.edge import Pair, edge_of
from foretrade.engine.results.simulation import Rival, Simulation
from foretrade.engine.results.summary import (
    account_figures,
    account_returns,
    cash_returns,
    closes_of,
    deposits_of,
    periods_of,
    sizes_by_equity,
)
from foretrade.engine.results.verdict import ALPHA, Findings
from foretrade.feeds.bars import Bars
from foretrade.feeds.errors import UserError
from foretrade.feeds.series import Series
from foretrade.feeds.time.clock import Times
from foretrade.strategies.forecast.forecaster import Forecaster
from foretrade.strategies.hold import Cash
from foretrade.strategies.planned import PlannedStrategy
from foretrade.strategies.sizing import Management
from foretrade.strategies.trades import trade_figures, years_of

if TYPE_CHECKING:
    from foretrade.strategies.forecast.latest import LatestModel

_FORECAST_COLUMNS = ["time", "symbol", "forecast", "actual", "action"]


def _statement_table(name: str, doc: str) -> Any:
    return property(lambda result: getattr(result.simulation.statement, name), doc=doc)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A strategy's simulation beside that of its benchmark."""

    name: str
    entry: Entry
    bars: list[Bars]
    simulation: Simulation
    rival: Rival
    series: Mapping[str, Series] = field(default_factory=dict)

    is_live = False

    fills = _statement_table("fills", "Every fill, with each charge by name.")
    orders = _statement_table("orders", "Every order, with how it ended and why.")
    trades = _statement_table("trades", "Round trips.")
    symbols = _statement_table("symbols", "Each symbol's profit, with its open position.")
    holdings = _statement_table("holdings", "Each symbol's notional at each close.")
    flows = _statement_table("flows", "Dividends, interest, borrow costs and tax payments.")
    gains = _statement_table("gains", "Disposals, with the gain that tax counts.")
    positions = _statement_table("positions", "What is held at the end.")

    @property
    def strategy(self) -> Any:
        """The strategy's instance, as the run left it.

        A built-in strategy has no observers, and no lines on its feeds after the first: see `bars`.
        """
        return self.simulation.strategy

    @cached_property
    def benchmark(self) -> Simulation:
        """The benchmark's run, with the strategy's dates, cash and deposits."""
        own = self.simulation
        deposits = deposits_of(own.statement, self._closes)
        rival = self.rival.paying(own.own_costs)
        return rival.run(own.start, own.end, own.statement.starting_cash, deposits)

    @cached_property
    def equity(self) -> pd.DataFrame:
        """The account at each close after warm-up, and the benchmark's equity as `benchmark`."""
        own, held = self.simulation.statement, self.benchmark.statement
        values = held.equity["equity"].to_numpy()
        if self._benchmark_rows is not None:
            values = np.append(held.starting_cash, values)[self._benchmark_rows]
        table = own.equity.assign(benchmark=values)
        if self.entry.broker.capital_gains or "deposits" in table:
            table["benchmark_return"] = self.benchmark_returns.before_tax
        return table

    @cached_property
    def returns(self) -> Returns:
        """One for each row of `equity`."""
        return account_returns(self.simulation.statement)

    @cached_property
    def benchmark_returns(self) -> Returns:
        """One for each row of `equity`, though the benchmark may have other bars."""
        returns, rows = self._benchmarks_own_returns, self._benchmark_rows
        if rows is None:
            return returns
        return returns.map(
            lambda own: bar_returns(np.append(1, 1 + own).cumprod()[np.append(0, rows)])
        )

    @cached_property
    def _benchmarks_own_returns(self) -> Returns:
        return account_returns(self.benchmark.statement)

    @cached_property
    def _closes(self) -> Times:
        """When each row of `equity` became known."""
        return closes_of(self.simulation, self.bars)

    @cached_property
    def _benchmark_rows(self) -> Times | None:
        """How many rows the benchmark has by each of the strategy's. None if they are the same."""
        closes = closes_of(self.benchmark, self.rival.bars)
        is_same = np.array_equal(closes, self._closes)
        return None if is_same else closes.searchsorted(self._closes, "right")

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """Each forecast beside what happened; empty for a strategy that makes none."""
        table = self._ask("forecasts")
        return pd.DataFrame(columns=_FORECAST_COLUMNS) if table is None else table

    @cached_property
    def explanation(self) -> dict[str, Any]:
        """What the model learned: feature importance, printed rules or nearest cases."""
        found = self._ask("explain") or {}
        if "screened" in found and Management.of(self.entry).given():
            # Cash, slots or a late start can keep the account out of a trade that the model took.
            by_symbol = self.trades.groupby("symbol", observed=True)["return"]
            made = {symbol: returns.to_numpy() for symbol, returns in by_symbol}
            returns = [made.get(one.symbol, np.empty(0)) for one in self.bars]
            return found | {"screened": trade_figures(returns, years_of(self.bars))}
        return found

    @cached_property
    def models(self) -> dict[str, "LatestModel"]:
        """The model behind the last forecast, by symbol, `pooled`, or `forecaster.symbol`."""
        own = isinstance(self.strategy, PlannedStrategy) and self.strategy.forecaster
        found = own.latest_models() if own else {}
        for name, one in self._named.items():
            found |= {f"{name}.{key}": model for key, model in one.latest_models().items()}
        return found

    @property
    def _named(self) -> dict[str, Forecaster]:
        is_run = self.entry.forecasters and self.strategy is not None
        return self.strategy.context.forecasters.members if is_run else {}

    @property
    def model(self) -> "LatestModel":
        """The latest model, where there is just one. `model.save(path)` writes it."""
        if len(self.models) != 1:
            raise UserError(
                f"this run has {len(self.models)} models; `models` holds them by symbol"
            )
        return next(iter(self.models.values()))

    @cached_property
    def periods_per_year(self) -> float:
        return periods_of(self.simulation.statement, self.bars)

    @cached_property
    def compounds(self) -> bool:
        """Whether positions are a share of equity, and so grow with it."""
        if self.entry.form != "class":
            return not (self.entry.size and self.entry.size.units)
        paid = self.simulation.statement.equity[["costs", "capital_gains_tax"]].iloc[-1].any()
        return bool(paid) and sizes_by_equity(self.simulation.statement)

    @cached_property
    @collector_slowed()
    def summary(self) -> dict[str, Any]:
        """The figures of summary.json."""
        statement, periods = self.simulation.statement, self.periods_per_year
        times, (pair, pair_periods) = statement.equity.index, self._pair()
        own = account_figures(statement, self.returns, periods, self.compounds)
        held = self._benchmark_figures()
        edge = edge_of([[pair]], pair_periods, ALPHA, if_ahead=True)
        findings = Findings(
            own, held, self.rival.name, edge, self._conduct, pair.own.is_taxed, is_live=self.is_live
        )
        return {
            "name": self.name,
            "verdict": findings.verdict(),
            "start": times[0].isoformat(),
            "end": times[-1].isoformat(),
            "bars": len(times),
            "periods_per_year": periods,
            **own,
            **relative_figures(
                pair.own.before_tax, pair.held.before_tax, pair_periods, pair.riskless
            ),
            "refusals": self._refusals(),
            "benchmark": {"name": self.rival.name} | held,
            "forecast": {"hit_rate": None} | (self._ask("scores", self.simulation.start) or {}),
            **(
                {
                    "forecasters": {
                        k: one.scores(self.simulation.start) for k, one in self._named.items()
                    }
                }
                if self._named
                else {}
            ),
            "data": self._data(),
            "notes": self._notes(),
        }

    @property
    def verdict(self) -> str:
        return self.summary["verdict"]["text"]

    @cached_property
    def _conduct(self) -> Conduct:
        return conduct_of(self.entry, self.simulation, self.bars)

    def _benchmark_figures(self) -> dict[str, Any]:
        statement, periods = self.benchmark.statement, self.periods_per_year
        if self.rival.has_own_data:
            periods = periods_of(statement, self.rival.bars)
        return account_figures(statement, self._benchmarks_own_returns, periods, compounds=True)

    def _pair(self) -> tuple[Pair, float]:
        """Both sides' returns between the closes that both have, and how many make a year."""
        own, held = self.returns.after_first(), self.benchmark_returns.after_first()
        times, periods = self._closes[1:], self.periods_per_year
        riskless = cash_returns(self.simulation.statement, len(times))
        ends = np.flatnonzero([] if self._benchmark_rows is None else np.diff(self._benchmark_rows))
        if 0 < len(ends) < len(times):
            firsts = np.append(0, ends[:-1] + 1)

            def joined(returns: Floats) -> Floats:
                return np.multiply.reduceat(1 + returns, firsts) - 1

            own, held = own.map(joined), held.map(joined)
            riskless = joined(riskless) if isinstance(riskless, np.ndarray) else riskless
            times, periods = times[ends], periods * len(ends) / len(times)
        sides = own, held, riskless, self.bars, self.rival.bars
        return Pair(int(self._closes[0]), times, *sides, self._conduct.counts_from), periods

    @cached_property
    def record(self) -> dict[str, Any]:
        """The settings without secrets, the data's hash and the versions of the code."""
        from foretrade.engine.results.record import run_record

        return run_record(self.entry, self.bars, self.series, type(self.strategy))

    def __repr__(self) -> str:
        summary = self.summary
        return (
            f"<Result {self.name}: {summary['total_return']:+.2%} in {summary['fills']:,} fills, "
            f"{self.rival.name} {summary['benchmark']['total_return']:+.2%}>"
        )

    def _ask(self, method: str, *arguments: Any) -> Any:
        """Call a method that our strategies may offer. A user's of that name is left alone."""
        is_ours = isinstance(self.strategy, PlannedStrategy)
        return getattr(self.strategy, method)(*arguments) if is_ours else None

    def _refusals(self) -> list[str]:
        """Why the first few refused orders were refused."""
        if not self.simulation.statement.counts["refused"]:
            return []
        refused = self.orders[self.orders["status"] == "rejected"]
        return list(refused["reason"].unique()[:5])

    def _data(self) -> dict[str, Any]:
        kinds = {each.prices for each in self.bars}
        return {
            "symbols": [each.symbol for each in self.bars],
            "timeframe_seconds": min(each.timeframe for each in self.bars).total_seconds(),
            "prices": kinds.pop() if len(kinds) == 1 else "mixed",
            "repairs": {each.symbol: each.repairs for each in self.bars if each.repairs},
        }

    def _notes(self) -> list[str]:
        sources: list[Bars | Series] = [*self.bars, *self.series.values()]
        notes = [note for each in sources for note in each.notes]
        if isinstance(self.strategy, PlannedStrategy):
            notes += self.strategy.notes
            notes += [f"{name}: {note}" for name, one in self._named.items() for note in one.notes]
        notes += [*self.simulation.statement.notes, *filter(None, [self.rival.note])]
        if "deposits" in (table := self.simulation.statement.equity):
            notes.append(
                f"Deposits less withdrawals came to {table['deposits'].iloc[-1]:,.2f}. The final "
                "equity includes them; the returns and the chart do not."
            )
        if (
            isinstance(percent := self.entry.size and self.entry.size.percent, float)
            and percent <= 1
        ):
            notes.append(
                f"Each position is {percent:g}% of equity. `size.percent` is a percentage: "
                f"for {percent:.0%}, write {percent * 100:g}."
            )
        if not self.simulation.statement.counts["fills"]:
            notes.append("The strategy never traded.")
        elif self.entry.form == "class" and (table["invested"] < table["equity"] / 100).all():
            notes.append(
                "Positions stayed below 1% of equity. Without a sizer or a `size`, an order "
                "is for one unit."
            )
        if self.rival.strategy is not Cash and not self.benchmark.statement.counts["fills"]:
            notes.append(
                "The benchmark could not buy: there is too little cash, or no bar to fill on."
            )
        return list(dict.fromkeys(notes))
