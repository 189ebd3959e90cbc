"""The figures of one account, from its statement."""

from typing import Any

import numpy as np
import pandas as pd

from foretrade.engine.metrics import bar_returns, performance, periods_per_year, years_between
from foretrade.engine.metrics.performance import Floats, Returns, riskless_returns
from foretrade.engine.results.simulation import Simulation
from foretrade.engine.results.statement import Statement
from foretrade.feeds.bars import Bars
from foretrade.feeds.time.clock import Times, merged


def closes_of(simulation: Simulation, bars: list[Bars]) -> Times:
    """When each row of the equity table became known."""
    clock = merged(one.known_at for one in bars)
    stop = int(clock.searchsorted(simulation.end, "right"))
    return clock[stop - len(simulation.statement.curves["equity"]) : stop]


def periods_of(statement: Statement, bars: list[Bars]) -> float:
    """How many rows of the equity table make a year."""
    stamps = statement.equity.index.asi8
    timeframe = min(each.timeframe for each in bars)
    if len(stamps) * timeframe < pd.Timedelta(weeks=4):
        # Too short to show its calendar, which the warm-up may still do.
        finest = (each.stamps for each in bars if each.timeframe == timeframe)
        stamps = max(stamps, *finest, key=len)
    return periods_per_year(stamps, timeframe, any(each.from_exchange for each in bars))


def deposits_of(statement: Statement, closes: Times) -> list[tuple[int, float]]:
    """Each deposit or withdrawal, with the time of the close at which it was made."""
    if "deposits" not in statement.curves:
        return []
    amounts = np.diff(statement.curves["deposits"], prepend=0)
    return [(int(closes[row]), round(float(amounts[row]), 8)) for row in np.flatnonzero(amounts)]


def equity_after_tax(statement: Statement) -> Floats:
    """The equity table's, with the last row as if everything were sold at that close."""
    equity = statement.curves["equity"].copy()
    equity[-1] -= statement.deferred_tax
    return equity


def account_returns(statement: Statement) -> Returns:
    """A return for each row of the equity table. Deposits and withdrawals are none."""
    table, before_tax = statement.curves, statement.returns
    if not (statement.deferred_tax or table["capital_gains_tax"].any()):
        return Returns(before_tax, before_tax)
    withdrawn = np.append(0, -table["deposits"]) if "deposits" in table else None
    equity = np.append(statement.starting_cash, equity_after_tax(statement))
    return Returns(before_tax, bar_returns(equity, withdrawn))


def cash_returns(statement: Statement, count: int) -> Floats | float:
    """What idle cash would have earned on the last `count` rows of the equity table."""
    if not statement.interest_rate:
        return 0.0
    earned = np.append(0, riskless_returns(statement.equity.index, statement.interest_rate))
    return earned[len(earned) - count :]


def sizes_by_equity(statement: Statement) -> bool:
    """Whether its entries are steadier as a share of equity than in units or in money."""
    table, fills = statement.equity, statement.fills
    equity = table["equity"].to_numpy()
    if len(statement.trades) < 2 or equity.min() <= 0:
        return bool((table["invested"].to_numpy() >= 0.9 * equity).any())
    fills = fills.assign(value=statement.fill_values)
    opened = statement.trades[["symbol", "opened"]].rename(columns={"opened": "time"})
    entries = fills.merge(opened).drop_duplicates(["symbol", "time"], keep="last")
    before = equity[np.maximum(table.index.searchsorted(entries["time"]) - 1, 0)]
    sizes = pd.DataFrame(
        {
            "units": entries["quantity"],
            "money": entries["value"],
            "share": entries["value"] / before,
        }
    )
    logs = np.log(sizes.astype(float).clip(lower=1e-12))
    by_symbol = logs - logs.groupby(entries["symbol"]).transform("median")
    spread = by_symbol.abs().mean() + 1e-6 * (logs - logs.median()).abs().mean()
    return spread.idxmin() == "share"


def money_weighted_return(statement: Statement, years: float) -> float | None:
    """The yearly rate at which the cash and each deposit would have grown to the final equity."""
    from scipy.optimize import brentq

    table = statement.equity
    paid = np.diff(table["deposits"].to_numpy(), prepend=0)
    paid[0] += statement.starting_cash
    rows, stamps = np.flatnonzero(paid), table.index.asi8
    share_left = (stamps[-1] - stamps[rows]) / max(stamps[-1] - stamps[0], 1)
    final = equity_after_tax(statement)[-1]

    def surplus(log_growth: float) -> float:
        return paid[rows] @ np.exp(log_growth * share_left) - final

    if years <= 0 or surplus(-50) * surplus(50) >= 0:
        return None
    with np.errstate(over="ignore"):
        return float(np.expm1(brentq(surplus, -50, 50) / years))


def account_figures(
    statement: Statement, returns: Returns, periods: float, compounds: bool
) -> dict[str, Any]:
    """Return, risk, charges and counts. Risk is measured before capital-gains tax.

    With `compounds`, positions are a share of equity, so money that was not paid in costs would
    have been invested: returns before costs are chained bar by bar. Otherwise it is added back.
    """
    table, totals, counts = statement.equity, statement.totals, statement.counts
    cash = totals["starting_cash"]
    final = float(statement.curves["equity"][-1])

    def curve(column: str, opening: float = 0.0) -> Floats:
        return np.concatenate(([opening], statement.curves[column]))

    equity, paid = curve("equity", cash), curve("costs")
    tax = curve("capital_gains_tax") if statement.curves["capital_gains_tax"].any() else None
    if tax is not None:
        paid += tax
    withdrawn = -curve("deposits") if "deposits" in table else None
    if withdrawn is not None and not withdrawn.any():
        withdrawn = None

    def total_return(left_out: Floats | None = None) -> float:
        if withdrawn is not None:
            left_out = withdrawn if left_out is None else left_out + withdrawn
        elif left_out is None or not left_out.any():
            return final / cash - 1
        elif not compounds or equity.min() <= 0:
            return float((final + left_out[-1]) / cash - 1)
        growth = bar_returns(equity, left_out)
        return float(np.add(growth, 1, out=growth).prod() - 1)

    # The first row is the first decision. It has a return only if an order filled at that close.
    if returns.before_tax[0] == 0:
        returns = returns.rows(slice(1, None))
    years = years_between(table.index.asi8, periods)
    riskless, trades = cash_returns(statement, len(returns.before_tax)), counts["trades"]
    stamps = table.index.asi8[len(table) - len(returns.before_tax) :]
    after_tax = (final - statement.deferred_tax) / cash - 1
    if withdrawn is not None:
        after_tax = float(np.prod(1 + returns.after_tax) - 1)
    traded, capital = float(statement.fill_values.sum()), float(equity.mean()) * years
    with_deposits = {}
    if withdrawn is not None:
        with_deposits = {
            "deposits": float(-withdrawn[-1]),
            "money_weighted_return": money_weighted_return(statement, years),
        }
    return {
        "final_equity": final,
        "total_return": after_tax,
        "return_before_costs": total_return(paid),
        "return_after_costs": total_return(tax),
        "return_before_deferred_tax": total_return(),
        "return_after_tax": after_tax,
        "risk_free_rate": statement.interest_rate,
        **performance(returns.before_tax, periods, years, riskless, returns.after_tax, stamps),
        **with_deposits,
        "exposure": np.count_nonzero(statement.curves["invested"]) / len(table),
        "turnover": traded / 2 / capital if capital > 0 else None,
        **totals,
        "charges": dict(statement.charges),
        **counts,
        "win_rate": counts["winning_trades"] / trades if trades else None,
    }
