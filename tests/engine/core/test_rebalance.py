"""A rebalance in one call, against its orders one by one and against hand arithmetic."""

from dataclasses import replace
from unittest.mock import patch

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretrade.engine.backtesting.simulate import simulate
from foretrade.engine.core.baskets import Baskets
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.core.execution import Execution
from foretrade.feeds.bars import DAY, PRICES, Bars
from foretrade.strategies.hold import BuyAndHold
from foretrade.strategies.planned import PlannedStrategy
from support import random_walk
from support.scripts import play

SYMBOLS, BARS = 14, 12


class InOneCall(PlannedStrategy):
    params = (("weights", None),)

    def plan(self):
        self.first_ready, self.account_steps = 0, np.arange(0, BARS, 3)
        return [np.empty(0, np.intp) for _ in self.datas]

    def act_on_account(self, step):
        numbers = np.flatnonzero(~np.isnan(self.p.weights[step]))
        self.router.rebalance(numbers, self.p.weights[step][numbers], "rebalance")


class InTurn(InOneCall):
    def act_on_account(self, step):
        numbers = np.flatnonzero(~np.isnan(self.p.weights[step]))
        self.router.to_percents(numbers, self.p.weights[step][numbers], "rebalance")


class OneByOne(bt.Strategy):
    params = (("weights", None),)

    def next(self):
        if (step := len(self) - 1) % 3 == 0:
            for data, weight in zip(self.datas, self.p.weights[step], strict=True):
                self.order_target_percent(data, weight, label="rebalance")


def statement_of(kind, seed, gross, shorts, broker, ragged=False):
    rng, bars = np.random.default_rng(seed), []
    for number in range(SYMBOLS):
        frame = random_walk(BARS, seed + number).assign(split=1.0, dividend=0.0)
        if ragged and number % 4 == 1:  # locked at a limit, or only flat
            row = rng.integers(1, BARS)
            frame.iloc[row, :4] = frame["close"].iloc[row - 1] * rng.choice([0.9, 1, 1.1])
        if ragged and number:
            frame.iloc[rng.integers(1, BARS), 4:] = [(0, 1, 0), (9, 1, 0.5), (9, 2, 0)][number % 3]
            frame = frame[rng.random(BARS) > 0.1]
        bars.append(Bars(f"S{number}", frame, DAY, "raw"))
    weights = (rng.random((BARS, SYMBOLS)) - 0.4 * shorts) * (rng.random((BARS, SYMBOLS)) > 0.2)
    weights *= gross / np.abs(weights).sum(axis=1, keepdims=True)
    if ragged:  # one symbol misses several bars, and later rebalances leave its order waiting
        bars[-1] = replace(bars[-1], frame=frame.drop(frame.index[3 : 5 + seed % 5]))
        weights[4:, -1] = np.nan
    if ragged and seed % 2:
        bars = [one.adjusted() for one in bars]
    config = BrokerConfig.model_validate({"cash": 1e6, "commission": 0.001, **broker})
    return simulate(bars, kind, {"weights": weights}, config).statement


MARKETS = st.sampled_from(["us", "uk", "hong_kong", "india", "taiwan", "china"])
BROKERS = st.fixed_dictionaries(
    {"lot": st.sampled_from([0, 0.01, 1, 100])},
    optional={"slippage": st.just(0.002), "leverage": st.just(2), "market": MARKETS},
)


@given(st.integers(0, 10**6), st.booleans(), BROKERS)
def test_its_fills_are_those_of_its_orders_one_by_one(seed, shorts, broker):
    ours, theirs = (statement_of(kind, seed, 0.9, shorts, broker) for kind in (InOneCall, OneByOne))
    fills = [one.fills.drop(columns="order") for one in (ours, theirs)]
    pd.testing.assert_frame_equal(*fills, rtol=1e-9)
    assert len(ours.fills) > SYMBOLS
    assert not ours.counts["refused"]


FLAGS = st.tuples(st.booleans(), st.booleans())
LIMITS = st.fixed_dictionaries(
    {}, optional={"tick": st.just(0.05), "volume_limit": st.sampled_from([0.001, 0.9])}
)


def assert_same_without_arrays(run):
    arrays = run()
    with patch.object(Baskets, "_suits_arrays", return_value=False):
        orders = run()
    for name in "orders", "fills", "equity", "trades", "positions":
        pd.testing.assert_frame_equal(getattr(arrays, name), getattr(orders, name), atol=1e-5)


@pytest.mark.parametrize("kind", [InOneCall, InTurn])
@given(st.integers(0, 10**6), st.sampled_from([0.9, 1, 2.3]), FLAGS, BROKERS, LIMITS)
def test_keeping_its_orders_as_arrays_changes_nothing(kind, seed, gross, flags, broker, limits):
    (shorts, ragged), broker = flags, broker | limits
    assert_same_without_arrays(lambda: statement_of(kind, seed, gross, shorts, broker, ragged))


@pytest.mark.parametrize("costs", [{"commission": 0.001}, {"market": "us", "slippage": 0.002}])
def test_buy_and_hold_trades_its_listings_and_delistings_as_arrays(costs):
    rng, bars = np.random.default_rng(1), []
    for number in range(30):
        frame = random_walk(60, number)[rng.random(60) > 0.04]
        frame = frame.iloc[max(number - 15, 0) : 25 + number if number < 3 else None]
        bars.append(Bars(f"S{number}", frame, DAY))
    config = BrokerConfig.model_validate({"cash": 1e6, "lot": 0, "delisted_after": 3, **costs})

    def run():
        return simulate(bars, BuyAndHold, {}, config).statement

    assert_same_without_arrays(run)
    with patch.object(Execution, "fill", autospec=True, side_effect=Execution.fill) as one_by_one:
        assert run().counts["fills"] > 4 * one_by_one.call_count > 0


def test_buy_and_hold_makes_room_for_a_listing_beside_a_subclasss_own_order():
    class SellsOne(BuyAndHold):
        def next(self):
            if len(self) == 11:
                self.sell(self.datas[0], size=1)
            super().next()

    flat = random_walk(20).assign(**dict.fromkeys(PRICES, 100.0))
    bars = [Bars("A", flat, DAY), Bars("B", flat.iloc[10:], DAY)]
    config = BrokerConfig.model_validate({"cash": 100_000, "commission": 0})
    fills = simulate(bars, SellsOne, {}, config).statement.fills
    assert fills.quantity[fills.symbol == "B"].sum() == 500


def flat_stocks(opens, broker, weights):
    """Twelve stocks at 100. The first has these prices, with no range."""
    bars = []
    for number in range(12):
        prices = np.array(opens if number == 0 else [100] * len(opens), float)
        frame = random_walk(len(opens), 0).assign(volume=1000.0, **dict.fromkeys(PRICES, prices))
        bars.append(Bars(f"S{number}", frame, DAY))
    config = BrokerConfig.model_validate({"cash": 120_000, "commission": 0, "lot": 1, **broker})
    table = np.vstack([weights, np.full((BARS, 12), np.nan)])
    return simulate(bars, InOneCall, {"weights": table}, config).statement.fills


def test_a_baskets_purchase_waits_while_its_price_is_locked_at_the_limit():
    fills = flat_stocks([100, 110, 105, *[105] * 9], {"price_limit": 0.1}, [0.05] * 12)
    assert list(zip(fills.symbol, fills.price, strict=True))[-2:] == [("S11", 100), ("S0", 105)]


def test_a_basket_uses_up_the_volume_that_a_forced_sale_could_take():
    withdrawal = {"amount": -6000, "date": str(random_walk(2, 0).index[1].date())}
    broker = {"volume_limit": 0.11, "deposits": [withdrawal]}
    fills = flat_stocks([100] * 12, broker, [1 / 12] * 12)
    # Each has bought 100 of the 110 that the bar allows.
    assert list(fills.quantity[12:]) == [10] * 6


def rebalancing(*weights):
    return {n: lambda s, w=one: s.broker.rebalance(w) for n, one in enumerate(weights)}


def test_purchases_shrink_alike_after_a_gap():
    data = {"A": [100, 125], "B": [50, 50], "C": [10, 10]}
    run = play(data, rebalancing({"A": 0.5, "B": 0.3, "C": 0.2}), lot=1)
    # 50, 60 and 200 would cost 11,250, so each gets 8/9.
    assert run.fills == [(44, 125), (53, 50), (177, 10)]
    assert set(run.statuses) == {"filled"}


def test_sales_pay_for_purchases_and_other_symbols_are_left_alone():
    data = {"A": [100] * 3, "B": [50] * 3, "C": [10] * 3}
    run = play(data, rebalancing({"B": 0.5, "C": 0.5}, {"A": 0.5, "B": 0}), lot=1)
    assert run.fills[2:] == [(-100, 50), (50, 100)]


def test_what_rounding_leaves_in_cash_buys_nothing():
    data = {"A": [100, 101, 101], "B": [0.001] * 3}
    run = play(data, rebalancing({"A": 1}, {"B": 0.5}), lot=0)
    assert 0 < run.broker.getcash() < 1e-5
    assert run.statuses == ["filled", "canceled"]


def test_minimum_fees_are_allowed_for():
    commission = {"rate": 0.001, "minimum": 100}
    run = play({"A": [1, 1], "B": [1, 1]}, rebalancing({"A": 0.5, "B": 0.5}), commission=commission)
    assert run.fills == [(4900, 1), (4900, 1)]


@pytest.mark.parametrize(
    ("long", "short", "expected"),
    [
        (0.95, -0.95, [95, -95]),
        (1.3, -0.3, [130, -30]),
        (1.5, -1.5, [100, -100]),
        (2, -0.4, [125, -25]),
    ],
)
def test_an_account_with_shorts_is_a_margin_account(long, short, expected):
    """Half of both sides together, and all of the longs less the shorts, must fit in the equity."""
    data = {"A": [100, 100], "B": [100, 100]}
    run = play(data, rebalancing({"A": long, "B": short}), lot=0)
    assert [quantity for quantity, _ in run.fills] == pytest.approx(expected)


@pytest.mark.parametrize("names", ["AB", "BA"])
def test_two_targets_of_95_percent_fill_in_either_sequence(names):
    def order(strategy):
        for name in names:
            strategy.order_target_percent(name, 0.95 if name == "A" else -0.95)

    assert sorted(play({"A": [100] * 2, "B": [100] * 2}, {0: order}, lot=1).fills) == [
        (-95, 100),
        (95, 100),
    ]
