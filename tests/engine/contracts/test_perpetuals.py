"""Funding, margin and liquidation, against hand arithmetic and exchanges' own examples."""

from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from foretrade.engine import backtest
from foretrade.engine.backtesting.simulate import simulate
from foretrade.engine.core.config import BrokerConfig
from foretrade.feeds.errors import UserError
from foretrade.feeds.load import bars_from_frames
from foretrade.feeds.terms import Terms
from support import MARKET, needs_shared
from support.contracts import perpetual, trade
from support.many_exchanges import HOUR, MARK_PREMIUM, funding_rate, ms, price
from support.scripts import Script, frame

SOL = MARKET / "crypto_intraday/SOLUSDT_perp_5m.csv.gz"
SIDES = pytest.mark.parametrize("side", [1, -1])
HOLD = {"enter": "close > 0", "exit": "close < 0"}


def opening(quantity, name=None):
    return {0: lambda s: s.order_target_size(name, quantity)}


def funding_file(folder, rates):
    rows = "".join(f"2024-01-{time},{rate}\n" for time, rate in rates.items())
    (folder / "funding.csv").write_text(f"time,funding_rate\n{rows}")
    return {"file": str(folder / "funding.csv")}


@SIDES
def test_funding_is_the_rate_times_the_value_held_just_before(tmp_path, side):
    rates = {"01 00:00": 0.003, "01 08:00": 0.001, "01 16:00": -0.002, "02 00:00": 0.004}
    terms = perpetual(funding=funding_file(tmp_path, rates), multiplier=0.1)
    steps = opening(side * 50) | {15: lambda s: s.close()}  # it leaves at 16:00 sharp
    run = trade([100] * 7 + [110] + [120] * 20, steps, terms)
    flows = run.simulation.statement.flows
    assert list(flows.kind) == ["funding"] * 2
    assert list(flows.time.dt.hour) == [8, 16]
    assert list(flows.amount) == pytest.approx([-side * 0.55, side * 1.2])
    assert run.summary["funding"] == pytest.approx(-side * 0.65)
    assert run.trades.profit[0] == pytest.approx(side * 100.65)
    assert run.summary["return_before_costs"] == pytest.approx(side * 0.01, rel=1e-3)


def test_a_position_opened_at_the_payments_time_does_not_pay_it():
    run = trade([100] * 12, {7: lambda s: s.buy(size=1)}, perpetual(funding={"rate": 0.01}))
    assert run.summary["fills"] == 1 and run.summary["funding"] == 0


def test_a_daily_bar_pays_each_of_its_three():
    bars = frame([100, (100, 200, 100, 200)])
    flows = trade(bars, opening(10), perpetual(funding={"rate": 0.001})).simulation.statement.flows
    assert list(flows.amount) == pytest.approx([-1, -1, -2])


def test_a_missing_rate_is_refused_only_while_a_position_is_held(tmp_path):
    rates = dict.fromkeys(["01 00:00", "01 08:00", "02 00:00", "02 08:00"], 0.001)
    file, bars = funding_file(tmp_path, rates), [100] * 30
    with pytest.raises(UserError, match=r"A is held at 2024-01-01 16:00:00 UTC.*funding\.csv"):
        trade(bars, opening(10), perpetual(funding=file))
    flat_then = trade(bars, opening(10) | {9: lambda s: s.close()}, perpetual(funding=file))
    assert flat_then.summary["funding"] == pytest.approx(1)
    given = trade(bars, opening(10), perpetual(funding=file | {"rate": 0.005}))
    assert given.summary["funding"] == pytest.approx(1 + 5 + 1)


def test_expressions_see_a_rate_from_its_own_time_on(tmp_path):
    file = funding_file(tmp_path, {"01 00:00": 0.001, "01 08:00": -0.001, "01 16:00": 0.001})
    rules = {"enter": "funding < 0", "exit": "funding > 0"}
    data = {"A": frame([100] * 20, freq="h")}
    run = backtest(data=data, rules=rules, instruments=perpetual(funding=file))
    assert list(run.fills.time.dt.hour) == [8, 16]


@SIDES
@pytest.mark.parametrize(
    ("rate", "price_", "quantity", "paid"),
    # Hyperliquid's documentation, "Funding": the rate of its example, by its formula.
    [(0.0095, 10_000, 10, 950)],
)
def test_a_published_funding_example(side, rate, price_, quantity, paid):
    terms = perpetual(funding={"rate": rate, "interval": "1h"})
    run = trade([price_] * 2, opening(side * quantity), terms, cash=200_000)
    assert run.summary["funding"] == pytest.approx(side * paid)


@pytest.mark.parametrize(("side", "level"), [(1, 80.402), (-1, 119.403)])
def test_an_isolated_position_is_liquidated_inside_the_bar_and_loses_its_margin(side, level):
    def bar(beyond):
        worst = level - side * beyond
        return 100, max(worst, 100), min(worst, 100), 100

    safe = trade([100, 100, bar(-0.001)], opening(side * 100), perpetual(), leverage=5)
    assert safe.simulation.statement.positions.liquidation_price[0] == pytest.approx(
        level, abs=5e-4
    )
    run = trade([100, 100, bar(0.001), 100], opening(side * 100), perpetual(), leverage=5)
    assert run.fills.price[1] == pytest.approx(level, abs=5e-4)
    assert run.summary["final_equity"] == pytest.approx(8000)
    assert list(run.trades.exit_reason) == ["liquidation"]
    assert run.orders.label[1] == "liquidation"


def level_of(run):
    return run.simulation.statement.positions.liquidation_price[0]


def test_dydxs_examples():
    """docs.dydx.xyz, "Liquidations": its isolated and its cross example."""
    terms = perpetual(maintenance_margin=0.05)
    alone = trade([3000] * 2, opening(-3), terms, cash=1000, leverage=9)
    assert level_of(alone) == pytest.approx(3174.60, abs=0.005)
    terms |= {"B": terms["A"] | {"maintenance_margin": 0.1}}
    steps = {0: lambda s: (s.sell("A", 1.5), s.buy("B", 1000))}
    account = {"cash": 1000, "leverage": 9, "margin": "cross"}
    both = trade({"A": [3000] * 2, "B": [1.75] * 2}, steps, terms, **account)
    assert level_of(both) == pytest.approx(3380.95, abs=0.005)
    hit = trade({"A": [3000, (3000, 3400, 3000, 3000)], "B": [1.75] * 2}, steps, terms, **account)
    assert list(hit.fills.price[2:]) == pytest.approx([3380.95, 1.75], abs=0.005)
    assert hit.summary["final_equity"] == pytest.approx(0, abs=1e-6)


def test_phemexs_example():
    """phemex.com/help-center/liq-price-for-USDTM. It adds its fee of 0.06% to the rate of 1%.

    It also posts 0.096 for that fee on top of the margin of 40, which is 0.0002 of the price.
    """
    run = trade([0.4] * 2, opening(500), perpetual(maintenance_margin=0.0106), leverage=5)
    assert level_of(run) - 0.096 / 500 / 0.9894 == pytest.approx(0.3232, abs=5e-5)


@pytest.mark.parametrize(
    ("entry", "quantity", "multiplier", "leverage", "rate", "published"),
    [
        (10_000, 1, 1, 50, 0.005, 9850),  # help.bybit.com, "Liquidation Price (USDT Contract)"
        (8000, -1, 1, 40, 0.005, 8160),
        (28_000, -5, 0.001, 100, 0.004, 28_168),  # kucoin.com/support/4408061803033
    ],
)
def test_examples_that_take_the_maintenance_margin_at_the_entry_price(
    entry, quantity, multiplier, leverage, rate, published
):
    terms = perpetual(maintenance_margin=rate, multiplier=multiplier)
    level = level_of(trade([entry] * 2, opening(quantity), terms, leverage=leverage))
    assert level == pytest.approx(published, rel=1e-4)
    assert level + np.sign(quantity) * rate * (entry - level) == pytest.approx(published)


@SIDES
@pytest.mark.parametrize(("distance", "loss"), [(10, 1000), (25, 2000)])
def test_only_a_nearer_stop_comes_before_the_liquidation(side, distance, loss):
    def stop(strategy):
        strategy.close(price=100 - side * distance, exectype=bt.Order.Stop)
        strategy.close(price=100 + side * 5, exectype=bt.Order.Limit)

    steps = opening(side * 100) | {1: stop}
    run = trade([100, 100, (100, 140, 60, 100), 100], steps, perpetual(), leverage=5)
    assert run.summary["final_equity"] == pytest.approx(10_000 - loss)
    assert run.summary["fills"] == 2


@pytest.mark.parametrize(("margin", "left"), [("isolated", 8000), ("cross", 0)])
@SIDES
def test_a_gap_costs_no_more_than_what_stands_behind_the_position(side, margin, left):
    leverage, gap = (20 if margin == "cross" else 5), 100 - side * 90
    quantity = side * (500 if margin == "cross" else 100)
    steps = opening(quantity) | {1: lambda s: s.close()}
    run = trade([100, 100, gap, gap], steps, perpetual(), leverage=leverage, margin=margin)
    assert run.summary["final_equity"] == pytest.approx(left, abs=1e-6)


def test_funding_that_the_free_cash_cannot_pay_comes_out_of_the_margin():
    terms = perpetual(funding={"rate": 0.01})
    run = trade([100] * 9, opening(500), terms, leverage=5)
    assert level_of(run) == pytest.approx((100 - 9500 / 500) / 0.995)
    assert trade([100] * 9 + [50], opening(500), terms, leverage=5).summary["final_equity"] == 0


@needs_shared
def test_the_crash_of_october_2025_liquidates_a_long_of_3_9_times():
    run = backtest(
        data={"file": str(SOL), "timeframe": "1h"},
        trade_from="2025-10-10",
        **{"class": CrashBuyer},
        instruments={"SOLUSDT_perp_5m": {"kind": "perpetual", "funding": {"rate": 0}}},
        broker={"leverage": 3.9, "commission": 0},
    )
    assert list(run.trades.exit_reason) == ["liquidation"]
    assert run.fills.price[1] == pytest.approx(196.85 * (1 - 1 / 3.9) / 0.995, rel=1e-3)
    assert run.summary["total_return"] == pytest.approx(-1, abs=0.01)


class CrashBuyer(bt.Strategy):
    def next(self):
        if str(self.data.datetime.datetime()) == "2025-10-10 20:00:00":
            self.order_target_percent(target=3.9)


@pytest.mark.parametrize("exchange", ["binanceusdm", "binance", "gate"])
def test_an_exchanges_perpetual_pays_its_funding_on_the_mark_price(world, exchange):
    data = world.data(exchange, ["BTC/USDT:USDT"], "4h", "2026-05-01")
    contracts = 1000 if exchange == "gate" else 0.1  # each of Gate's is 0.0001 BTC
    run = backtest(data=data.model_dump(exclude_unset=True), rules=HOLD, size={"units": contracts})
    times = range(ms("2026-05-01 08:00"), ms("2026-06-10 12:00"), 8 * HOUR)
    owed = sum(0.1 * (price(at) + MARK_PREMIUM) * funding_rate(at) for at in times)
    assert run.summary["funding"] == pytest.approx(owed, abs=1e-5)
    assert run.simulation.statement.positions.value[0] == pytest.approx(
        0.1 * price(ms("2026-06-10 12:00"))
    )
    held = run.summary["benchmark"]
    assert held["funding"] == pytest.approx(
        owed * 1e5 / run.simulation.statement.fill_values[0], rel=0.02
    )


def test_an_exchanges_tiers_set_the_maintenance_margin_and_the_largest_position(world):
    def run(units, leverage):
        data = world.data("bybit", ["BTC/USDT:USDT"], "1m", "2026-06-10 11:58")
        broker = {"leverage": leverage, "cash": 1e6}
        blocks = {"rules": HOLD, "size": {"units": units}, "broker": broker}
        return backtest(
            data=data.model_dump(exclude_unset=True), **blocks
        ).simulation.statement.positions

    for units, rate in (1, 0.004), (40, 0.01):
        (held,) = run(units, 5).itertuples()
        assert held.liquidation_price == pytest.approx(held.entry_price * 0.8 / (1 - rate))
    (held,) = run(40, 51).itertuples()
    assert held.quantity * held.entry_price == pytest.approx(1e6, rel=1e-4)


def test_liquidation_follows_the_mark_price():
    (bars,) = bars_from_frames(frame([100, 100, (100, 100, 70, 100), (100, 100, 81, 100)]))
    marks = frame([100, 100, (100, 100, 90, 100), (100, 100, 80, 100)]).iloc[:, :4]
    bars = replace(bars, terms=Terms("perpetual", marks=marks))
    run = simulate([bars], Script, {"steps": opening(1)}, BrokerConfig(leverage=5))
    assert list(run.statement.trades.closed) == [pd.Timestamp("2024-01-04")]


def test_the_benchmark_stays_unlevered_while_it_pays_funding():
    data = {"A": frame([100] * 200, freq="8h")}
    run = backtest(data=data, rules=HOLD, instruments=perpetual(funding={"rate": 0.002}),
                   broker={"commission": 0, "leverage": 3}, size={"units": 1})  # fmt: skip
    assert run.summary["benchmark"]["total_return"] == pytest.approx(0.998**199 - 1, abs=0.005)


@pytest.mark.parametrize(
    ("terms", "broker", "message"),
    [
        ({"A": {"kind": "inverse"}}, {}, "inverse contracts are not simulated"),
        ({"A": {"kind": "option"}}, {}, "options are not simulated"),
        ({"A": {"kind": "dated"}}, {}, "would need rolling"),
        ({"a": {"kind": "future"}}, {}, "the data has no symbol `a`"),
        ({"A": {"multiplier": 50}}, {}, "`multiplier` needs `kind: perpetual` or `kind: future`"),
        ({}, {"margin": "isolated"}, "is for perpetuals"),
        (perpetual(maintenance_margin=0.05), {"leverage": 25}, "A allows less than 20"),
        (perpetual(maintenance_margin=5), {}, "is a fraction"),
    ],
)
def test_what_cannot_be_simulated_is_refused_by_name(terms, broker, message):
    with pytest.raises(UserError, match=message):
        trade([100] * 3, {}, terms, **broker)
