"""Tuning picks on the past and reports on what came later."""

import json
from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from foretrade.engine import backtest, tune
from foretrade.engine.backtesting.api import plan_of
from foretrade.engine.backtesting.runner import Runner
from foretrade.engine.cli.study_table import print_tuning
from foretrade.engine.config.nodes import Node
from foretrade.engine.config.overrides import nested
from foretrade.engine.config.project import Project
from foretrade.engine.studies.datasets import Span
from foretrade.engine.studies.design import Design
from foretrade.engine.studies.lab import Lab, Options
from foretrade.engine.studies.trading import SpanTrader
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import UserError
from foretrade.feeds.load import bars_from_frames
from support import planted_signal, prices_from_returns, random_walk
from support.cli import foretrade
from support.studies import CROSS, REVERSAL, forecaster, write_project

PRICES = random_walk(600, seed=3)
GRID = {"params.fast": [2, 4, 8], "params.slow": [15, 30]}
PROJECT = """
    defaults: {data: {file: a.csv}, broker: {commission: 0.0001}}
    strategies:
      breakout: {class: mine.py:Breakout}
      cross: {rules: {enter: sma(fast) > sma(30), exit: sma(fast) < sma(30)}, params: {fast: 5}}
    studies:
      mine: {strategies: cross, grid: {params.fast: [3, 9]}, data: {file: "[ab].csv"}}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_project(tmp_path, PROJECT)


def test_each_pick_is_the_best_backtest_of_the_bars_before_it():
    summary = tune(CROSS, GRID, PRICES, metric="total_return").summary
    curves = {
        f"strategy fast={fast} slow={slow}": backtest(
            CROSS, PRICES, params={"fast": fast, "slow": slow}
        ).equity["equity"]
        for fast in GRID["params.fast"]
        for slow in GRID["params.slow"]
    }
    table = pd.DataFrame(curves).dropna()
    for fold in summary["folds"]:
        past = table.loc[fold["start"]] / table.iloc[0] - 1
        assert (fold["variant"], fold["past"]) == (past.idxmax(), approx(past.max()))
    assert len({fold["variant"] for fold in summary["folds"]}) > 1
    assert summary["best"] == summary["folds"][-1]["variant"]
    compounded = np.prod([1 + fold["total_return"] for fold in summary["folds"]]) - 1
    assert summary["result"]["total_return"] == approx(compounded)


@pytest.mark.parametrize(
    ("entry", "grid", "options"),
    [
        (CROSS, GRID, {"broker": {"capital_gains": "us"}}),
        (CROSS, GRID, {"metric": "acarr"}),
        (CROSS, {"params.fast": range(2, 15), "params.slow": range(15, 40)}, {"trials": 24}),
        (
            forecaster("neighbors.KNeighborsClassifier", target={"horizon": 5}),
            {"model.n_neighbors": [1, 5, 9, 15]},
            {"metric": "auc"},
        ),
    ],
)
def test_later_bars_change_no_earlier_pick(entry, grid, options):
    first = tune(entry, grid, PRICES, jobs=1, **options).summary
    changed = PRICES.copy()
    later = changed.index > first["folds"][2]["start"]
    changed[later] = planted_signal(600)[later]
    second = tune(entry, grid, changed, jobs=1, **options).summary
    picks = [[(fold["variant"], fold["past"]) for fold in one["folds"]] for one in (first, second)]
    assert picks[0][:3] == picks[1][:3]
    assert picks[0][3:] != picks[1][3:]


def test_the_later_result_is_a_fresh_backtest_from_the_pick_on(project):
    summary = tune(
        "cross", {"params.fast": [3, 9]}, protocol={"kind": "holdout", "test": 100}
    ).summary
    plan = Project.load(project).plan("cross")
    runner, fast = Runner(), summary["variants"][0]["settings"]["params.fast"]
    start = runner.bars(plan)[0].known_at[-101]
    expected = runner.run(plan.changed(nested("params.fast", fast)), start=start).summary
    assert summary["result"]["final_equity"] == approx(expected["final_equity"])
    assert summary["result"]["baseline"]["sharpe"] == approx(expected["benchmark"]["sharpe"])


def test_a_change_of_pick_pays_to_sell_and_to_buy_again():
    # Prices rise, fall further, and rise: holding 90 units is picked first, and then 10.
    prices = prices_from_returns(np.repeat([0.001, -0.004, 0.001], 100)).assign(
        open=lambda f: f["close"]
    )[["close"]]
    entry = {"method": "buy_and_hold", "broker": {"commission": 0.01, "cash": 20_000}}
    folds = tune(
        entry, {"size.units": [10, 90]}, prices, metric="total_return", protocol={"folds": 2}
    ).summary["folds"]
    assert [fold["variant"][-2:] for fold in folds] == ["90", "10"]
    held = prices["close"][folds[0]["start"] : folds[0]["end"]]
    profit = 90 * (held.iloc[-1] * 0.99 - held.iloc[1] * 1.01)
    assert folds[0]["total_return"] == approx(profit / 20_000, abs=1e-6)


def test_an_in_sample_sweep_finds_the_best_backtest_and_says_what_it_is(project):
    arguments = [
        "breakout",
        "--vary",
        "params.period=5:25:10",
        "--metric",
        "total_return",
        "--in-sample",
    ]
    runs = {n: backtest("breakout", params={"period": n}).summary for n in (5, 15, 25)}
    best = max(runs, key=lambda n: runs[n]["final_equity"])
    summary = json.loads(foretrade("tune", *arguments, "--json").out)
    assert summary["best"] == f"breakout period={best}"
    assert summary["result"]["final_equity"] == approx(runs[best]["final_equity"], abs=1e-6)
    assert summary["result"]["trades"] == runs[best]["trades"]
    assert "IN-SAMPLE" in foretrade("tune", *arguments).out


def test_the_printed_winner_can_be_pasted(project):
    code, out, _ = foretrade(
        "tune", "cross", "--vary", "params.fast=3,9", "--vary", "exits.stop_loss=0.00005,0.5"
    )
    summary = json.loads((project.parent / "runs/cross-tuned/tune.json").read_text())
    assert code == 0
    assert summary["winner_yaml"] in out
    settings = summary["variants"][0]["settings"]
    expected = backtest(
        "cross",
        params={"fast": settings["params.fast"]},
        exits={"stop_loss": settings["exits.stop_loss"]},
    )
    project.write_text(f"strategies:\n{summary['winner_yaml']}")
    assert backtest("cross").fills.equals(expected.fills)


def test_a_study_is_tuned_over_all_its_data_sets(project):
    summary = json.loads(foretrade("tune", "mine", "--folds", 2, "--json").out)
    assert (summary["datasets"], len(summary["folds"]), len(summary["variants"])) == (
        ["a", "b"],
        2,
        2,
    )


def test_optuna_finds_a_planted_edge_and_repeats_itself():
    grid = {"params.days": range(1, 7), "params.fall": {"low": 0.0001, "high": 0.05, "log": True}}
    first, second = (tune(REVERSAL, grid, planted_signal(500), trials=30) for _ in range(2))
    assert first.winner["params.days"] == 1
    assert first.summary["verdict"]["winner"]
    assert first.summary == second.summary
    assert first.summary["overfitting"]["trials"] <= 30


def test_a_class_from_python_and_a_timeframe_can_be_tuned():
    class Trend(bt.Strategy):
        params = (("period", 5),)

        def __init__(self):
            self.mean = bt.ind.SMA(period=self.p.period)

        def next(self):
            self.order_target_size(target=100 * (self.data.close[0] > self.mean[0]))

    grid = {"params.period": np.array([3, 6]), "data.timeframe": ["1d", "1w"]}
    result = tune(Trend, grid, PRICES, protocol="in_sample")
    assert len(result.variants) == 4
    (weekly,) = bars_from_frames(PRICES, DataConfig(timeframe="1w"))
    expected = backtest(Trend, weekly.frame, params={"period": 6}).summary["total_return"]
    found = result.variants.set_index("variant")["total_return"]["Trend period=6 timeframe=1w"]
    assert found == approx(expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["cross"], "nothing to tune"),
        (["cros", "--vary", "params.fast=3"], "Did you mean `cross`?"),
        (["cross", "--vary", "params.fast"], "write KEY=A,B,C"),
        (["cross", "--vary", "broker.spread=0:0.1"], "`tune` with `trials`"),
        (["cross", "--vary", "params.fast=3,4", "--folds", "100"], "--folds: "),
        (["cross", "--vary", "params.fast=3,4", "--metric", "sharp"], "Did you mean `sharpe`?"),
        (["breakout", "--vary", "params.perod=3,4"], "Did you mean `period`?"),
    ],
)
def test_mistakes_on_the_command_line(project, arguments, words):
    code, out, err = foretrade("tune", *arguments)
    assert (code, out) == (2, "")
    assert words in err


def test_monte_carlo_windows_cannot_tune():
    with pytest.raises(UserError, match="forward in time"):
        tune(CROSS, GRID, PRICES, protocol="monte_carlo")


def test_a_pick_that_is_still_warming_up_stays_in_cash():
    prices, entry = random_walk(400), forecaster("dummy.DummyRegressor", target="return")
    design = Design.of(
        "late", Node.of({"strategies": "it"}), ["it"], lambda _: plan_of(entry, prices, None, {})[0]
    )
    with Lab(design, Options(jobs=1, frames=prices)) as lab:
        (run,) = lab.runs(design.variants()).values()
    early = Span(*run.dataset.clock[[20, 60]])
    (trace,) = SpanTrader(run.bars, early).trade([run.request])
    assert not replace(run, trace=trace).returns(early).after_tax.any()


def test_the_scores_of_several_picks_count_every_forecast_alike():
    entry = forecaster("neighbors.KNeighborsRegressor", target="return")
    summary = tune(entry, {"model.n_neighbors": [1, 3, 9, 27]}, PRICES, jobs=1).summary
    folds = pd.DataFrame(summary["folds"])
    assert folds["variant"].nunique() > 1
    assert summary["result"]["count"] == folds["count"].sum()
    assert summary["result"]["rmse"] ** 2 == approx(
        np.average(folds["rmse"] ** 2, weights=folds["count"])
    )


@pytest.mark.parametrize(("bars", "is_shown"), [(200, False), (900, True)])
def test_a_span_of_under_a_year_shows_no_cagr(bars, is_shown, capsys):
    print_tuning(tune(CROSS, GRID, random_walk(bars)).summary)
    assert ("CAGR" in capsys.readouterr().out) == is_shown
