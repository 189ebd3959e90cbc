"""Random orders in contracts and currencies against the account's own invariants."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from foretrade.engine.backtesting.simulate import simulate
from foretrade.engine.core.amounts import tidy
from foretrade.engine.core.config import BrokerConfig
from foretrade.engine.core.events import FILL
from foretrade.engine.core.ledger import Ledger
from foretrade.feeds.bars import PRICES, Bars
from foretrade.feeds.funding import Funding
from foretrade.feeds.terms import Conversion, Terms
from foretrade.strategies.signal import Signals, SignalStrategy
from support import random_walk
from support.random_orders import BARS, events_of, random_order
from support.scripts import Script

KINDS = st.lists(
    st.sampled_from(["perpetual", "perpetual", "future", "spot"]), min_size=3, max_size=3
)
ACCOUNTS = st.fixed_dictionaries(
    {"leverage": st.sampled_from([1, 5, 25]), "margin": st.sampled_from([None, None, "cross"])},
    optional={
        "capital_gains": st.sampled_from(["us", "uk", "germany", {"rate": 0.3}]),
        "slippage": st.just(0.01),
        "fx_fee": st.just(0.002),
        "market": st.just("taiwan"),
    },
)


def market(rng, seed, kinds, count=BARS, freq="16h", foreign=0.4):
    found = []
    for number, (name, kind) in enumerate(zip("ABC", kinds, strict=True)):
        frame = random_walk(count, seed * 3 + number, start="2021-12-10", freq=freq)
        frame[PRICES] = frame[PRICES].mul(np.exp(rng.normal(0, 2 / count, count).cumsum()), axis=0)
        bars = Bars(name, frame[rng.random(count) > 0.1], pd.Timedelta(freq))
        times = np.arange(frame.index[0].value, bars.known_at[-1] + 1, 8 * 3600 * 10**9)
        terms = Terms(kind, 1.0 if kind == "spot" else rng.choice([0.1, 1, 5]))
        if kind == "perpetual":
            funding = Funding(name, times, rng.normal(0, 0.002, len(times)), "a test")
            marks = bars.frame[PRICES] * 1.001 if rng.random() < 0.5 else None
            terms = replace(terms, funding=funding, marks=marks)
        if rng.random() < foreign:
            rates = 0.5 * np.exp(rng.normal(0, 0.01, len(times)).cumsum())
            terms = replace(terms, conversion=Conversion("EUR/USD", times, rates))
        found.append(replace(bars, terms=terms))
    return found


@settings(max_examples=50, phases=[Phase.generate])
@given(st.integers(0, 10**6), KINDS, ACCOUNTS)
def test_the_account_adds_up_and_isolated_margin_bounds_each_loss(seed, kinds, account):
    rng, values = np.random.default_rng(seed), []

    def step(*actions):
        return lambda s: (values.append(s.broker.getvalue()), [act(s) for act in actions])

    bars = market(rng, seed, kinds)
    steps = {n: step(random_order(rng), random_order(rng)) for n in range(BARS)}
    run = simulate(bars, Script, {"steps": steps}, BrokerConfig(cash=10_000, **account))
    core, statement = run.strategy.broker.core, run.statement

    rebuilt = Ledger(10_000, core.instruments, core.timeline, core.log)
    for event in core.log.account.since(0):
        if event.kind == FILL:
            held, instrument = (
                rebuilt.positions[event.instrument],
                core.instruments[event.instrument],
            )
            closed = min(abs(event.quantity), max(-np.sign(event.quantity) * held.size, 0))
            unit = event.notional / abs(event.quantity) / event.price
            gain = np.sign(held.size) * closed * (event.price - held.price) * unit
            cash = gain if instrument.is_contract else -np.sign(event.quantity) * event.notional
            assert event.amount == pytest.approx(cash - event.commission - event.tax, abs=1e-6)
            is_taken = core.log.texts.names[event.label] == "liquidation"
            if instrument.is_isolated and closed:
                margin = closed * held.price * unit / account["leverage"]
                assert -(event.amount if is_taken else gain) <= margin + 1e-6
        rebuilt.replay([event])
    assert rebuilt.grains == core.ledger.grains
    flows = statement.flows[statement.flows.symbol == ""].amount.sum()
    assert statement.symbols.profit.sum() + flows == pytest.approx(core.ledger.equity() - 10_000)
    values[-1] -= statement.totals["capital_gains_tax_owed"]
    assert list(statement.equity.equity) == pytest.approx(values[-len(statement.equity) :])


@settings(max_examples=20, phases=[Phase.generate])
@given(st.integers(0, 10**6), KINDS, ACCOUNTS)
def test_passing_over_bars_far_from_liquidation_changes_nothing(seed, kinds, account):
    def events():
        rng = np.random.default_rng(seed)

        class Random(SignalStrategy):
            def compute(self, bars):
                return [Signals(*(rng.random((4, len(one))) < 0.01)) for one in bars]

        bars = market(rng, seed, kinds, 300, "10min", foreign=0.1)
        params = {"size": {"units": 60 * account["leverage"] ** 0.7}, "short": True}
        run = simulate(bars, Random, params, BrokerConfig(cash=10_000, **account))
        return run.strategy.broker.core.log.account.since(0)

    quick, maintenance = events(), "foretrade.engine.core.maintenance.Maintenance"
    with (
        patch("foretrade.engine.core.broker.Broker._next_on_margin", return_value=0),
        patch(f"{maintenance}.is_near", return_value=True),
    ):
        assert events() == quick


@settings(max_examples=25, phases=[Phase.generate])
@given(
    st.integers(0, 10**6),
    ACCOUNTS,
    st.sampled_from([300, 3000, 1e6]),
    st.booleans(),
    st.sampled_from([{"units": 10}, {"percent": 100}, {"percent": 99}, None]),
)
def test_a_perpetuals_trades_booked_ahead_give_the_same_events(seed, account, cash, slips, size):
    class Coin(SignalStrategy):
        def compute(self, bars):
            return [Signals(*(np.random.default_rng(seed).random((2, len(bars[0]))) < 0.3))]

    bars = market(np.random.default_rng(seed), seed, ["perpetual"] * 3, 150, "16h", foreign=0)[:1]
    account = {key: account[key] for key in ("leverage", "margin")} | {"slippage": 0.002 * slips}
    broker = BrokerConfig(cash=cash, **account)

    def events():
        run = simulate(bars, Coin, {"size": size}, broker)
        return events_of(SimpleNamespace(broker=run.strategy.broker.core))

    # For an array, a price after slippage can round the other way in its 13th digit.
    with patch("foretrade.engine.core.round_trips.tidy_all", np.vectorize(tidy)):
        ahead = events()
    with patch.object(Coin, "round_trips", return_value=None):
        assert events() == ahead


def test_a_perpetuals_plain_trades_are_booked_ahead():
    class Alternating(SignalStrategy):
        def compute(self, bars):
            return [Signals(*(np.arange(len(bars[0])) % 4 == turn for turn in (0, 2)))]

    bars = market(np.random.default_rng(0), 0, ["perpetual"] * 3, 150, foreign=0)[:1]
    with patch.object(Ledger, "fill", autospec=True, side_effect=Ledger.fill) as one_by_one:
        run = simulate(bars, Alternating, {"size": {"units": 1}}, BrokerConfig())
    assert one_by_one.call_count <= 1 and run.statement.counts["fills"] > 60
