"""Perpetuals and other currencies in paper accounts, studies and audits."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import yaml

from foretrade.engine import backtest, tune
from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.config.project import Project
from foretrade.engine.paper.result import read_result
from foretrade.engine.paper.store import Store
from support import random_walk
from support.cli import foretrade
from support.contracts import perpetual
from support.fake_yahoo import FakeYahoo
from support.many_exchanges import MARK_PREMIUM, funding_rate, ms, price
from support.scripts import frame

PERPETUAL = "BTC/USDT:USDT"
HOLD = {"enter": "close > 0", "exit": "close < 0"}
FOLDER = "runs/paper/bot"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(studies=None, **entry):
        project = {"strategies": {"bot": entry}} | ({"studies": studies} if studies else {})
        (tmp_path / "strategies.yaml").write_text(yaml.safe_dump(project))

    return write


def succeed(*arguments):
    outcome = foretrade(*arguments)
    assert outcome.code == 0, outcome.err + outcome.out
    return outcome


def on_exchange(world, name, symbols):
    data = {"exchange": name, "symbols": symbols, "timeframe": "1m", "start": "2026-06-10 15:40"}
    world.clock.now = ms("2026-06-10 15:55:20") / 1000
    return data | {"ccxt": world.settings(name)}


def assert_equals_its_backtest():
    paper = read_result(FOLDER)
    runner_start = paper.meta["account"]["start"]

    runner, plan = Runner(), Project.load("strategies.yaml").plan("bot")
    bars = [one[: len(own)] for one, own in zip(runner.bars(plan), paper.bars, strict=True)]
    ideal = runner.run(plan, bars, runner_start)
    assert len(ideal.simulation.statement.fills)
    for table in "flows", "equity", "positions", "trades", "gains":
        pd.testing.assert_frame_equal(
            *(getattr(one.simulation.statement, table) for one in (paper, ideal))
        )
    for key in "total_return", "funding":
        assert paper.summary["benchmark"][key] == pytest.approx(ideal.summary["benchmark"][key])
    assert json.loads(succeed("reconcile", "bot", "--json").out)["bot"]["matches"]
    return paper


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "name", ["gate", *(pytest.param(one, marks=pytest.mark.slow) for one in ("binance", "okx"))]
)
@pytest.mark.parametrize("commits", [False, True])
def test_an_account_killed_at_a_funding_time_equals_its_backtest(world, write, name, commits):
    broker = {"fills": "bars", "leverage": 5}
    write(data=on_exchange(world, name, [PERPETUAL]), rules=HOLD, broker=broker)
    commit, is_dead = Store.commit, []

    def die_at_funding(store, changes):
        if not is_dead and changes.meta.get("state", {}).get("last_bar", "")[11:16] == "15:59":
            is_dead.append(commits and commit(store, changes))
        if is_dead:
            raise Killed
        commit(store, changes)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Store, "commit", die_at_funding)
        foretrade("paper", "bot", "--bars", 9)
    world.clock.now += 300
    succeed("paper", "bot", "--once")
    paper, time = assert_equals_its_backtest(), ms("2026-06-10 16:00")
    (held,) = paper.simulation.statement.positions.itertuples()
    owed = held.value / held.price * (price(time) + MARK_PREMIUM) * funding_rate(time)
    assert list(paper.simulation.statement.flows.amount) == pytest.approx([-owed])
    (shown,) = json.loads(succeed("status", "--json").out)["bot"]["positions"]
    rate = 0.005 if name == "binance" else 0.004  # its tiers are not public
    level = held.entry_price * 0.8 / (1 - rate)
    assert shown["liquidation_price"] == pytest.approx(level, rel=4e-4)
    assert "Liquidation" in succeed("status").out


def test_a_payment_that_is_listed_late_is_booked_once(world, write):
    write(data=on_exchange(world, "gate", [PERPETUAL]), rules=HOLD)
    world.funding_delay = 5 * 60_000
    for bars in 7, 6, 1:
        succeed("paper", "bot", "--bars", bars)
    assert list(read_result(FOLDER).simulation.statement.flows.kind) == ["funding"]


def test_an_exchanges_rate_is_followed_live(world, write):
    data = on_exchange(world, "gate", ["ETH/USDT"])
    write(data=data, rules=HOLD, broker={"fills": "bars", "currency": "BTC", "cash": 2})
    for _ in range(2):
        succeed("paper", "bot", "--bars", 3)
        world.clock.now += 120
    assert assert_equals_its_backtest().simulation.statement.positions.value[0] == pytest.approx(
        2, rel=0.01
    )


def open_as_format_1(*options, kept=()):
    """Format 1 kept at most an exchange's lots and fees, and no terms."""
    with pytest.MonkeyPatch.context() as patch:
        only_those = lambda spec: {key: getattr(spec, key) for key in kept} or None  # noqa: E731
        patch.setattr("foretrade.engine.paper.streams.asdict", only_those)
        succeed("paper", "bot", *options)
    with closing(sqlite3.connect(f"{FOLDER}/account.sqlite")) as journal, journal:
        remove = "json_remove(value, '$.streams[0].terms', '$.streams[1].terms')"
        journal.execute(f"UPDATE meta SET value = {remove} WHERE key = 'account'")
    return read_result(FOLDER).equity


def assert_refused(cause, before, *options):
    outcome = foretrade("paper", "bot", *options)
    assert outcome.code == 2 and cause in " ".join(outcome.err.split())
    pd.testing.assert_frame_equal(read_result(FOLDER).equity, before)


@pytest.mark.parametrize("is_fresh", [False, True])
def test_a_perpetual_that_was_recorded_as_spot_waits_for_a_choice(world, write, is_fresh):
    entry = {"data": on_exchange(world, "okx", [PERPETUAL]), "rules": HOLD}
    entry["broker"] = {"fills": "bars"}
    write(**entry)
    before = open_as_format_1("--bars", 2, kept=("lot", "tick", "min_value", "maker", "taker"))
    assert_refused("as spot, with no funding or liquidation", before, "--bars", 5)
    if is_fresh:
        succeed("paper", "bot", "--fresh", "--bars", 5)
        assert list(read_result(FOLDER).flows.kind) == ["funding"]
        pd.testing.assert_frame_equal(read_result(f"{FOLDER}/earlier/1").equity, before)
        return
    write(**entry, instruments={PERPETUAL: {"kind": "spot"}})
    succeed("paper", "bot", "--accept-change", "--bars", 5)
    after = read_result(FOLDER)
    pd.testing.assert_frame_equal(after.equity[: len(before)], before)
    assert after.equity.cash.iloc[-1] == before.cash.iloc[-1] < 50_000 and after.flows.empty
    write(**entry)
    assert_refused("as spot", after.equity, "--accept-change", "--bars", 1)


@pytest.fixture
def yahoo(cache_folder):
    with FakeYahoo("2024-06-18 20:00").serving(cache_folder) as fake:
        for symbol in "ES=F", "ACME", "VOD.L", "BP.L":
            fake.trade_daily(symbol, "2024-06-03", range(100, 110))
        fake.kinds, fake.currencies = {"ES=F": "FUTURE"}, {"VOD.L": "GBp", "BP.L": "GBp"}
        yield fake


REPLAY = "--replay", "--speed", "inf"
ONE_UNIT = {"rules": HOLD, "size": {"units": 1}, "broker": {"commission": 0}}


def test_a_future_that_was_recorded_as_spot_waits_for_a_choice(yahoo, write):
    write(data={"yahoo": "ES=F"}, **ONE_UNIT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foretrade.feeds.online.yahoo._spec", lambda *_: None)
        before = open_as_format_1(*REPLAY, "--bars", 2)
    assert_refused("as spot, with no multiplier", before, *REPLAY)
    write(data={"yahoo": "ES=F"}, **ONE_UNIT, instruments={"ES=F": {"multiplier": 50}})
    assert_refused("as spot, with no multiplier", before, *REPLAY, "--accept-change")
    write(data={"yahoo": "ES=F"}, **ONE_UNIT, instruments={"ES=F": {"kind": "spot"}})
    succeed("paper", "bot", *REPLAY, "--accept-change")
    assert read_result(FOLDER).summary["final_equity"] == 100_000 + 109 - 106


def test_currencies_that_were_added_up_unconverted_wait_for_a_choice(yahoo, write):
    write(data={"yahoo": ["VOD.L", "ACME"]}, **ONE_UNIT)
    before = open_as_format_1(*REPLAY, "--bars", 2)
    assert_refused("VOD.L in GBp and ACME in USD unconverted", before, *REPLAY)
    write(data={"yahoo": ["VOD.L"]}, **ONE_UNIT)
    for _ in range(2):  # its cash has always been in pence
        succeed("paper", "bot", *REPLAY, "--accept-change", "--bars", 1)
    after = read_result(FOLDER)
    assert after.summary["final_equity"] == 100_000 + 108 - 106
    write(data={"yahoo": ["VOD.L", "BP.L"]}, **ONE_UNIT)
    assert_refused("BP.L in GBP, VOD.L in GBp", after.equity, *REPLAY, "--accept-change")


@pytest.fixture
def mixed(tmp_path):
    for seed, name in enumerate(["SOL", "2330", "rate"]):
        random_walk(90, seed, start="2023-11-01", freq="D").to_csv(tmp_path / f"{name}.csv")
    times = pd.date_range("2023-11-01", periods=275, freq="8h", name="time")
    rates = np.random.default_rng(0).normal(0, 3e-4, len(times)).round(8)
    pd.Series(rates, times, name="funding_rate").to_csv(tmp_path / "funding.csv")
    return {
        "data": {"file": ["SOL.csv", "2330.csv"]},
        "params": {"n": 5},
        "rules": {"enter": "close > sma(n)", "exit": "close < sma(n)"},
        "instruments": {
            "SOL": {"kind": "perpetual", "funding": {"file": "funding.csv"}},
            2330: {"currency": "TWD", "market": "taiwan"},
        },
        "broker": {
            "currency": "USD",
            "leverage": 2,
            "capital_gains": "us",
            "fx_fee": 0.001,
            "fx": {"USD/TWD": {"file": "rate.csv"}},
        },
    }


def test_a_replay_that_is_resumed_equals_its_backtest(write, mixed):
    write(**mixed)
    succeed("paper", "bot", "--replay", "--speed", "inf", "--bars", 20)
    succeed("paper", "bot", "--replay", "--speed", "inf")
    assert assert_equals_its_backtest().summary["funding"]
    mixed["instruments"]["SOL"]["multiplier"] = 2
    write(**mixed)
    outcome = foretrade("paper", "bot", "--replay", "--accept-change")
    assert "SOL's multiplier cannot change from 1.0 to 2.0" in outcome.err


def test_tuning_by_walk_forward_has_a_benchmark_that_pays_funding():
    data = {"A": frame([100] * 400, freq="8h")}
    entry = {"rules": {"enter": "close > n", "exit": "close < 0"}, "params": {"n": 1}}
    entry |= {"instruments": perpetual(funding={"rate": 0.001}), "broker": {"commission": 0}}
    tuned = tune(entry, {"params.n": [1, 2]}, data, jobs=1, protocol="walk_forward")
    result = tuned.summary["result"]
    payments = round(-result["total_return"] / 0.001)
    assert payments > 100
    assert result["baseline"]["total_return"] == pytest.approx(0.999**payments - 1, abs=0.005)


def test_a_paper_accounts_gains_have_a_futures_year_end(write, mixed):
    terms = {"SOL": {"kind": "future", "multiplier": 5}}
    write(data={"file": "SOL.csv"}, rules=HOLD, instruments=terms, broker={"capital_gains": "us"})
    succeed("paper", "bot", "--replay", "--speed", "inf")
    assert list(assert_equals_its_backtest().gains.rule) == ["section_1256"]


def test_the_other_commands_trade_on_the_same_terms(write, mixed, tmp_path):
    write(**mixed, studies={"grid": {"strategies": {"bot": {"params.n": [5, 8]}}}})
    assert "funding" in succeed("backtest", "bot").out
    summary = json.loads((tmp_path / "runs/bot/summary.json").read_text())
    assert summary["funding"] == backtest("bot").summary["funding"] != 0
    assert summary["charges"]["conversion"] > 0
    succeed("check", "bot")
    succeed("study", "grid")
    tuned = tune("bot", {"params.n": [5]}, jobs=1, protocol="in_sample").summary["result"]
    assert tuned["total_return"] == pytest.approx(summary["total_return"])
