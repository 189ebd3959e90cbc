"""What explains each trade and holding, and what a page keeps of a large run."""

import json
import shutil
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrade.engine import backtest
from foretrade.engine.paper.status import read_status
from foretrade.engine.reports import tables
from foretrade.engine.reports.details import Details
from foretrade.engine.reports.digest import digest
from foretrade.engine.reports.folder import Folder
from foretrade.engine.reports.result import run_of
from foretrade.engine.reports.risk import deepest_drawdowns
from foretrade.engine.reports.run_page import run_page
from foretrade.engine.reports.upgrade import read_run
from foretrade.engine.reports.views.account import live
from foretrade.engine.reports.views.profit import parts
from foretrade.engine.reports.views.trading import position_table
from support import ROOT, planted_signal, random_walk
from support.browser import MARKUP, Parsed, serving
from support.cli import foretrade
from support.scripts import frame

REVERSAL = {"enter": "returns(1) < 0", "exit": "returns(1) > 0"}
NAN = np.nan


def test_a_trade_has_the_values_that_its_rules_read_and_the_levels_of_its_exits():
    result = backtest(
        data={"A": frame([100, 100, 110, 110, 120, 130, 100, 100])},
        rules={"enter": "close > sma(2) and returns(1) > 0.095"},
        exits={"trailing_stop": 0.1, "take_profit": 0.5},
    )
    details = Details(result)
    found = [(one.node.text, one.pane, one.levels) for one in details.indicators.found]
    assert found == [("close", None, []), ("sma(2)", 0, []), ("returns(1)", 1, [0.095])]
    (trade,) = details.table("trades").to_dict("records")
    assert trade["entry_signal"] == result.bars[0].frame.index[2]
    assert [trade[f"entry_indicator_{n}"] for n in range(3)] == pytest.approx([110, 105, 0.1])
    assert (trade["exit_reason"], trade["exit_level"]) == ("trailing_stop", pytest.approx(117))
    assert pd.isna(trade["exit_signal"])
    prices = details.prices("A")
    np.testing.assert_allclose(prices["trailing_stop"][4:], [99, 108, 117, NAN])
    np.testing.assert_allclose(prices["take_profit"][4:], [165, 165, 165, NAN])
    assert np.isnan(prices["take_profit"][:3]).all()


def test_a_split_is_no_crash():
    prices = frame([100, 100, 100, 100, 50, 50], split=[1, 1, 1, 1, 2, 1], dividend=0)
    rules, exits = {"enter": "close >= sma(2)"}, {"stop_loss": 0.1}
    details = Details(backtest(data={"A": prices}, rules=rules, exits=exits, size={"units": 10}))
    found = details.prices("A")
    assert {*found["close"], *found["indicator_1"][1:], found["buy_price"][2]} == {50}
    assert (found["bought"][2], set(found["stop"][3:])) == (20, {45})
    assert details.table("trades")["entry_indicator_1"].tolist() == [100]


def test_profit_by_symbol_and_by_exit_counts_open_positions_and_adds_up(tmp_path):
    data = {"UP": frame([100, 100, 120, 120, 150]), "DOWN": frame([100, 100, 100, 90, 70])}
    broker = {"commission": 0.01, "capital_gains": {"rate": 0.5}}
    rules = {"enter": "close == 100", "exit": "close == 120"}
    result = backtest(data=data, rules=rules, size={"units": 10}, broker=broker)
    # UP makes 200 less 22 of commission, half of which is tax. DOWN is 300 down, and paid 10.
    tax = {"Capital-gains tax": -89}
    assert dict(parts(run_of(result), "symbols")) == pytest.approx({"UP": 178, "DOWN": -310} | tax)
    reasons = dict(parts(run_of(result), "reasons"))
    assert reasons == pytest.approx({"rule": 178, "Still open": -310} | tax)
    assert result.holdings["DOWN"].tolist() == [0, 1000, 1000, 900, 700]
    result.save(tmp_path)
    assert pd.read_csv(tmp_path / "symbols.csv")["profit"].tolist() == [178, -310]


def test_the_deepest_drawdowns_by_hand():
    days = pd.date_range("2024-01-01", periods=7)
    found = deepest_drawdowns(days, np.array([0, -0.1, -0.05, 0, -0.2, -0.3, -0.1]))
    assert [list(one.values()) for one in found] == [
        [-0.3, "2024-01-04", "2024-01-06", None, 3 * 86400],
        [-0.1, "2024-01-01", "2024-01-02", "2024-01-04", 3 * 86400],
    ]


def test_rolling_sharpe_and_beta_agree_with_pandas():
    result = backtest(data=random_walk(400), rules=REVERSAL)
    found, returns = digest(result)["rolling"], result.equity.pct_change()[1:]
    own, held = (returns[name].rolling(found["window"]) for name in ("equity", "benchmark"))
    sharpe = own.mean() / own.std() * result.periods_per_year**0.5
    assert found["sharpe"] == pytest.approx(sharpe.dropna().tolist(), rel=1e-3)
    beta = own.cov(returns["benchmark"]) / held.var()
    assert found["beta"] == pytest.approx(beta.dropna().tolist(), rel=1e-3)


@settings(max_examples=20)
@given(st.integers(1, 300), st.integers(0, 99))
def test_a_table_that_is_cut_keeps_the_extremes_of_every_column(count, seed):
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 3)))
    table.loc[1::2, 1] = NAN
    kept = tables.kept(table, 30)
    assert len(kept) <= 30
    for name, column in table.items():
        assert {*column.dropna().nlargest(5), *column.dropna().nsmallest(5)} <= {*kept[name]}


def test_the_dashboard_serves_what_a_page_leaves_out(large):
    folder, result = large
    found, trades = Folder(folder).digest(), result.trades
    kept, charted = found["tables"]["trades"], [one["symbol"] for one in found["prices"]["charts"]]
    assert len(kept["data"]["profit"]) < len(trades)
    assert min(kept["data"]["profit"]) == pytest.approx(trades["profit"].min())
    assert set(result.symbols["symbol"].iloc[[0, -1]]) <= set(charted)
    symbol = min({*result.symbols["symbol"]} - {*charted})
    with serving(folder.parent) as server:

        def ask(**query):
            with urlopen(f"{server.url}data/large?{urlencode(query)}") as response:
                return json.load(response)

        equal = json.dumps({"symbol": symbol})
        query = {"sort": "profit", "descending": "false", "start": 1, "rows": 3, "equal": equal}
        answer = ask(table="trades", words="2010-03 RULE", **query)
        own = trades[trades["symbol"] == symbol]
        own = own[(own["opened"].dt.month == 3) | (own["closed"].dt.month == 3)]
        own = own[own["opened"].dt.year == 2010]
        assert answer["data"]["profit"] == pytest.approx(sorted(own["profit"])[1:4])
        assert answer["count"] == len(own)
        assert set(ask(prices=symbol)["blocks"][0]["trades"]["symbol"]) == {symbol}
        for query in {"prices": "none"}, {"table": "summary"}, {"holdings": "x"}:
            with pytest.raises(OSError, match="422") as refusal:
                ask(**query)
            refusal.value.close()


def test_a_smaller_run_leaves_none_of_the_last_ones_details(large, tmp_path):
    shutil.copytree(large[0], tmp_path / "run")
    assert list((tmp_path / "run").glob("*.parquet"))
    backtest(data=planted_signal(50), rules=REVERSAL).save(tmp_path / "run")
    assert not list((tmp_path / "run").glob("*.parquet"))


def test_a_folder_of_format_1_shows_every_trade_and_fill_and_its_true_profit():
    folder = Folder(ROOT / "tests/fixtures/format_1/research/runs/cross")
    run, trades = read_run(folder), pd.read_csv(folder.path / "trades.csv")
    assert run.digest["tables"]["trades"]["data"]["profit"] == pytest.approx(list(trades["profit"]))
    profit = run.summary["final_equity"] - run.summary["starting_cash"]
    tax = run.summary["capital_gains_tax"]
    assert dict(parts(run, "symbols")) == pytest.approx(
        {"AAA": profit + tax, "Capital-gains tax": -tax}
    )
    assert {"close", "bought", "sold"} <= {
        *run.digest["prices"]["charts"][0]["blocks"][0]["columns"]
    }


def test_an_accounts_changes_are_marked_and_its_liquidation_prices_shown():
    run = run_of(backtest(data=frame([100, 101, 102, 103]), rules={"enter": "close > 0"}))
    time = run.summary["end"]
    run.summary["paper"] = {"changes": [{"time": time, "text": MARKUP}]}
    page = Parsed(run_page(run).body)
    assert (page.charts[0]["marks"], MARKUP in page.text) == ([[time, "1"]], True)
    (position,) = run.digest["positions"]
    assert "Liquidation" not in position_table([position])
    assert "80.402" in position_table([position | {"liquidation_price": 80.402}])


def test_a_replay_that_is_cut_short_says_so(runs, tmp_path):
    config = runs.parent / "strategies.yaml"
    ran = foretrade(
        "paper", "dip", "-c", config, "--out", tmp_path, "--replay", "--speed=max", "--bars=200"
    )
    assert "stopped after 200 bars" in ran.err + ran.out
    assert "reached its end" not in ran.err + ran.out


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"state": "failed", "error": MARKUP}, ["Failed", "Fix the error. To resume, run", MARKUP]),
        ({"state": "stopped"}, ["run foretrade paper dip --replay with"]),
        ({"state": "stopped", "source": "yahoo"}, ["run foretrade paper dip with"]),
        ({"state": "running", "halted": "the drawdown limit"}, ["Halted", "the drawdown limit"]),
        ({"state": "running", "feed": "market closed"}, ["Running, market closed"]),
    ],
)
def test_an_accounts_state_is_told_in_words(runs, change, said):
    text = Parsed(live(read_status(runs / "paper" / "dip") | change)).text
    assert [part for part in said if part not in text] == []
