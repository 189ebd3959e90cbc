"""report.json: all that a run's page draws, in a size that does not grow with the run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from foretrade.engine.metrics import bar_returns, drawdowns, years_between
from foretrade.engine.metrics.bootstrap import FEWEST_BARS, interval, intervals, resampled_means
from foretrade.engine.metrics.performance import Floats, Returns
from foretrade.engine.reports.break_even import cost_curve
from foretrade.engine.reports.candles import blocks, size_of
from foretrade.engine.reports.details import Details
from foretrade.engine.reports.folder import DIGEST_FORMAT, Json
from foretrade.engine.reports.risk import deepest_drawdowns, rolling
from foretrade.engine.reports.tables import columns_of, listing
from foretrade.engine.reports.thinning import BUCKETS, numbers, outline, seconds, stamps, wall_clock
from foretrade.engine.results.summary import cash_returns, equity_after_tax
from foretrade.strategies.blocks import Target
from foretrade.strategies.build import expand
from foretrade.strategies.planned import PlannedStrategy

if TYPE_CHECKING:
    from foretrade.engine.results.result import Result

LISTED = ("trades", "symbols", "rejected")
_MOST_POSITIONS = 200
_MOST_CHARTS = 40
# Bytes for all the price charts, of which one symbol's takes a quarter at most.
_CHARTS_SIZE = 5_000_000
_MOST_WINDOWS = 100


def digest(result: Result, details: Details | None = None) -> Json:
    details = details or Details(result)
    table, periods = result.equity, result.periods_per_year
    own, held = result.returns, result.benchmark_returns
    years = years_between(table.index.asi8, periods)
    # As in the summary, the first decision has a return only if an order filled at that close.
    rows = slice(0 if own.before_tax[0] else 1, None)
    riskless = cash_returns(result.simulation.statement, len(table) - rows.start)
    causes = details.table("rejected")["reason"].astype("str")
    causes = causes.str.replace(r"\s*[:(].*", "", regex=True)
    positions = result.positions.sort_values("value", key=abs).tail(_MOST_POSITIONS)[::-1]
    excess = (side.before_tax[rows] - riskless for side in (own, held))
    return {
        "format": DIGEST_FORMAT,
        "years": years,
        "deposits": float(table["deposits"].iloc[-1]) if "deposits" in table else 0.0,
        "intervals": intervals(
            own.rows(rows),
            held.rows(rows),
            periods,
            years,
            riskless=riskless,
            stamps=table.index.asi8[rows],
        ),
        "equity": _equity(result, own, held),
        "months": _months(table.index, own.before_tax, held.before_tax),
        "costs": _costs(result),
        "drawdowns": deepest_drawdowns(table.index, drawdowns(own.before_tax)),
        "rolling": rolling(table.index[rows], next(excess), next(excess), periods),
        "holdings": details.holdings.digest(),
        "prices": _prices(details),
        "profit": _profit(details),
        "tables": {name: listing(details.table(name)) for name in LISTED},
        "forecasts": _forecasts(result),
        "trades": _trades(result.trades),
        "positions": [
            dict(zip(positions, row, strict=True))
            for row in zip(*columns_of(positions).values(), strict=True)
        ],
        "refused": {"causes": causes.value_counts().head(20).to_dict()},
    }


def left_out(found: Json) -> list[str]:
    """The parts of `Details` of which this digest has only some."""
    tables, holdings = found["tables"], found["holdings"]
    names = [name for name in LISTED if tables[name]["total"] > len(tables[name]["data"]["symbol"])]
    names += ["holdings"] if holdings and not holdings["closes"]["is_whole"] else []
    return [*{*names, "prices", "trades"}] if found["prices"]["is_served"] else names


def _before_costs(result: Result) -> Floats:
    """The equity had nothing been paid, reckoned as the summary's `return_before_costs` is."""
    table, cash = result.equity, result.summary["starting_cash"]
    equity = table["equity"].to_numpy()
    paid = table["costs"].to_numpy() + table["capital_gains_tax"].to_numpy()
    if "deposits" in table:
        paid = paid - table["deposits"].to_numpy()
    elif not result.compounds or equity.min() <= 0:
        return equity + paid
    returns = bar_returns(np.concatenate(([cash], equity)), np.concatenate(([0], paid)))
    return cash * np.cumprod(1 + returns)


def _equity(result: Result, own: Returns, held: Returns) -> Json:
    table = result.equity
    curves = {
        "equity": equity_after_tax(result.simulation.statement),
        "benchmark": result.summary["benchmark"]["starting_cash"] * np.cumprod(1 + held.after_tax),
        "drawdown": drawdowns(own.before_tax),
        "benchmark_drawdown": drawdowns(held.before_tax),
    }
    if "deposits" in table:  # they would look like profit
        curves["equity"] = result.summary["starting_cash"] * np.cumprod(1 + own.after_tax)
    if table["costs"].iloc[-1] or own.is_taxed:
        curves["before_costs"] = _before_costs(result)
    rows = outline(*curves.values())
    return {
        "time": stamps(table.index[rows]),
        **{k: numbers(v[rows], 4 if "drawdown" in k else 7) for k, v in curves.items()},
    }


def _months(times: pd.DatetimeIndex, own: Floats, held: Floats) -> Json:
    days = wall_clock(times).astype("M8[D]")
    starts = np.flatnonzero(np.append(True, days[1:] != days[:-1]))
    months = days[starts].astype("M8[M]")  # which is too slow for every bar
    is_new = np.append(True, months[1:] != months[:-1])
    starts, months = starts[is_new], months[is_new]
    return {
        "month": np.datetime_as_string(months).tolist(),
        "return": numbers(np.multiply.reduceat(1 + own, starts) - 1, 9),
        "benchmark": numbers(np.multiply.reduceat(1 + held, starts) - 1, 9),
    }


def _costs(result: Result) -> Json | None:
    table, fills, summary = result.equity, result.fills, result.summary
    values = np.array(result.simulation.statement.fill_values)
    if not values.sum() or not np.isfinite(summary["return_before_costs"]):
        return None
    bars = table.index.searchsorted(fills["time"]).clip(max=len(table) - 1)
    traded = np.bincount(bars, values, len(table))
    equity, costs = table["equity"].to_numpy(), table["costs"].to_numpy()
    compounds = (result.compounds or "deposits" in table) and bool(equity.min() > 0)
    paid = np.diff(costs + table["capital_gains_tax"].to_numpy(), prepend=0)
    weights = traded / (equity + paid if compounds else summary["starting_cash"])
    return {"traded": float(values.sum())} | cost_curve(
        summary["return_before_costs"],
        weights[traded > 0],
        compounds,
        max(float(costs[-1] / values.sum()), 0),
        summary["benchmark"]["return_after_costs"],
    )


def _profit(details: Details) -> Json:
    trades = details.table("trades")
    reasons = trades.groupby(trades["exit_reason"].fillna("Still open"))["profit"].sum()
    return {
        "symbols": details.table("symbols")[["symbol", "profit"]].to_numpy().tolist(),
        "reasons": [[name, float(amount)] for name, amount in reasons.items()],
    }


def _prices(details: Details) -> Json:
    """The symbols that gained or lost most, and those of the best and the worst trade."""
    trades, profit = details.table("trades"), details.table("symbols").set_index("symbol")["profit"]
    ranked = [
        name for name in profit.abs().sort_values(ascending=False).index if name in details.bars
    ]
    extremes = (
        trades.loc[[trades["profit"].idxmax(), trades["profit"].idxmin()]]
        if len(trades)
        else trades
    )
    shown = list(dict.fromkeys([*ranked[:1], *extremes["symbol"], *ranked]))[:_MOST_CHARTS]
    charts, room, own_rows = [], _CHARTS_SIZE, trades.groupby("symbol").indices
    for place, symbol in enumerate(shown):
        columns, own = details.prices(symbol), trades.iloc[own_rows.get(symbol, [])]
        size = min(room // (len(shown) - place), _CHARTS_SIZE // 4)
        found = blocks(columns, size, _spans(own, columns["time"][-1]))
        room -= sum(map(size_of, found))
        charts.append({"symbol": symbol, "blocks": found})
    is_merged = any(chart["blocks"][0]["step"] > 1 for chart in charts)
    return {
        "charts": charts,
        "symbols": list(details.bars),
        "is_served": is_merged or len(shown) < len(ranked),
        "rules": details.indicators.rules,
        "indicators": [
            {"name": one.node.text, "pane": one.pane, "levels": one.levels}
            for one in details.indicators.found
        ],
    }


def _spans(trades: pd.DataFrame, end: float) -> list[tuple[float, float]]:
    """From signal to exit: the worst trade, the best and the latest, then the next of each."""
    by_profit = np.argsort(trades["profit"].to_numpy())
    orders = by_profit, by_profit[::-1], np.arange(len(trades))[::-1]
    chosen = trades.iloc[pd.unique(np.column_stack(orders).ravel())[:_MOST_WINDOWS]]
    firsts = seconds(chosen["entry_signal"].fillna(chosen["opened"]))
    return list(
        zip(firsts, np.where(chosen["closed"].isna(), end, seconds(chosen["closed"])), strict=True)
    )


def _forecasts(result: Result) -> Json | None:
    """The hit rate over a moving window, beside that of always saying "up"."""
    if not len(result.forecasts) or "actual_return" not in result.forecasts:
        return None
    from foretrade.strategies.forecast.scores import hits

    table = hits(result.forecasts, _target(result))
    if not len(table):
        return None
    pair = np.array([table["right"], table["up"]], float)
    window = min(max(len(table) // 10, 20), len(table))
    sums = np.cumsum(np.pad(pair, ((0, 0), (1, 0))), axis=1)
    moving = (sums[:, window:] - sums[:, :-window]) / window
    rows = outline(*moving, buckets=BUCKETS // 4)
    enough = len(table) >= FEWEST_BARS
    return {
        "count": len(table),
        "overall": pair.mean(axis=1).tolist(),
        "window": window,
        "time": stamps(table["time"].iloc[rows + window - 1]),
        "hit_rate": numbers(moving[0][rows], 4),
        "baseline": numbers(moving[1][rows], 4),
        "lead": interval(resampled_means(pair[:1] - pair[1:])[0]) if enough else None,
    }


def _target(result: Result) -> Target:
    """A paper account has no strategy to ask, only its settings."""
    if isinstance(result.strategy, PlannedStrategy) and result.strategy.forecaster:
        return result.strategy.forecaster.target
    return (
        expand(result.entry) if result.entry.method else result.entry
    ).target or Target.model_validate({})


def _trades(trades: pd.DataFrame) -> Json | None:
    if not len(trades):
        return None
    profit = trades["profit"].to_numpy(float)
    wins, losses = profit[profit > 0], profit[profit <= 0]
    # Bins meet at zero, so that none mixes wins with losses.
    width = max(profit.max(), 0) - min(profit.min(), 0)
    width = width / min(max(len(profit) // 3, 10), 50) or 1.0
    bins, counts = np.unique(np.ceil(profit / width), return_counts=True)
    held = pd.DatetimeIndex(trades["closed"]).asi8 - pd.DatetimeIndex(trades["opened"]).asi8
    return {
        "mean_win": float(wins.mean()) if len(wins) else None,
        "mean_loss": float(losses.mean()) if len(losses) else None,
        "best": float(profit.max()),
        "worst": float(profit.min()),
        "profit_factor": float(wins.sum() / -losses.sum()) if losses.sum() else None,
        "median_seconds": float(np.median(held)) / 1e9,
        "histogram": {"width": float(width), "bin": bins.tolist(), "count": counts.tolist()},
    }
