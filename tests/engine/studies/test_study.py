"""A study's figures against `backtest`, scikit-learn and arithmetic."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from foretrade.engine import backtest, study, tune
from foretrade.engine.studies import lab, resume
from foretrade.feeds.errors import UserError
from support import planted_signal, prices_from_returns, random_walk
from support.cli import foretrade
from support.studies import CROSS, REVERSAL, forecaster, without_work, write_project

PRICES = random_walk(500)
LOGISTIC = forecaster("linear_model.LogisticRegression")


def rows_of(prices):
    """Three lagged returns, and the return that followed, for each bar."""
    returns = prices["close"].pct_change()
    return np.column_stack([returns.shift(k) for k in range(3)]), returns.shift(-1).to_numpy()


def test_one_variant_walk_forward_is_its_backtest():
    costs = {"market": "us", "capital_gains": "us", "slippage": 0.001}
    for entry in CROSS, LOGISTIC, {"method": "filter_tree", "params": {"k": 0.005, "n": 2}}:
        expected = backtest(entry, PRICES, broker=costs, jobs=1).summary
        (found,) = study(entry, data=PRICES, broker=costs, jobs=1).summary["variants"]
        for name in "total_return", "cagr", "sharpe", "max_drawdown", "trades", "win_rate":
            assert found[name] == approx(expected[name])
        assert found["baseline"]["total_return"] == approx(expected["benchmark"]["total_return"])
        assert found.get("hit_rate") == expected["forecast"]["hit_rate"]


def test_variants_are_compared_from_when_the_slowest_can_decide():
    result = study(CROSS, {"params.slow": [20, 100]}, PRICES)
    equity = backtest(CROSS, PRICES).equity["equity"]
    start = backtest(CROSS, PRICES, params={"slow": 100}).equity.index[0]
    folds = result.results.query("variant == 'strategy slow=20'")
    assert folds["start"].iloc[0] == start.isoformat()
    assert list(folds["start"][1:]) == list(folds["end"][:-1])
    assert np.prod(1 + folds["total_return"]) == approx(equity.iloc[-1] / equity[start])


@pytest.mark.parametrize("test", [0.2, 100, PRICES.index[400].date()])
def test_a_holdout_scores_as_scikit_learn_does(test):
    entry = LOGISTIC | {"model": LOGISTIC["model"] | {"C": 10000}}
    result = study(entry, data=PRICES, protocol={"kind": "holdout", "test": test}, jobs=1)
    x, y = rows_of(PRICES)
    model, truth = LogisticRegression(C=10000).fit(x[3:399], y[3:399] > 0), y[399:499] > 0
    called, (found,) = model.predict(x[399:499]), result.summary["variants"]
    assert 0 < called.sum() < found["count"] == 100
    assert found["accuracy"] == approx(metrics.accuracy_score(truth, called))
    assert found["f1"] == approx(metrics.f1_score(truth, called))
    assert found["specificity"] == approx(metrics.recall_score(~truth, ~called))
    assert found["auc"] == approx(metrics.roc_auc_score(truth, model.decision_function(x[399:499])))
    assert found["baseline"]["accuracy"] == approx(truth.mean())
    (curve,) = next(iter(result.summary["roc"].values())).values()
    assert np.trapezoid(curve["tpr"], dx=0.02) == approx(found["auc"], abs=0.02)


def test_monte_carlo_windows_learn_from_half_and_test_on_a_quarter():
    entry = forecaster("linear_model.LinearRegression", target="return")
    results = study(entry, data=PRICES, protocol="monte_carlo", metric="mape", jobs=1).results
    assert results["start"].nunique() == len(results) == 10
    x, y = rows_of(PRICES)
    for window in results.itertuples():
        at = PRICES.index.get_loc(window.start)
        assert PRICES.index.get_loc(window.end) == at + 125
        learnt, tested = slice(max(at - 250, 3), at), slice(at, at + 125)
        forecast = LinearRegression().fit(x[learnt], y[learnt]).predict(x[tested])
        assert window.mape == approx(
            metrics.mean_absolute_percentage_error(1 + y[tested], 1 + forecast)
        )
        assert window.baseline_mape == approx(np.mean(np.abs(y[tested] / (1 + y[tested]))))


def test_the_benchmarks_acarr_is_that_of_its_symbols_though_one_lists_late():
    index = pd.date_range("2021-01-01", "2023-01-01", freq="D")
    close = np.linspace(100, 144, len(index) - 1)
    frames = {
        "A": pd.DataFrame({"close": np.append(100, close)}, index),
        "B": pd.DataFrame({"close": np.where(np.arange(331) < 100, 50, 60.5)}, index[400:]),
    }
    entry = {"rules": {"enter": "true"}, "broker": {"commission": 0.01}}
    result = tune(entry, {"size.units": [10]}, frames, protocol="in_sample").summary["result"]
    assert result["baseline"]["acarr"] == approx((1.2 + 1.1) / 2 / 1.01**0.5 - 1)


def test_acarr_compounds_each_symbols_trades_after_costs():
    # Over two years, both are bought at 100; one is sold at 121, and the other held at 144.
    index = pd.date_range("2021-01-01", "2023-01-01", freq="D")
    frames = {}
    for symbol, price, leave in ("A", 121.0, 400), ("B", 144.0, 9999):
        bar = np.arange(len(index))
        close = np.where(bar < 300, 100.0, price)
        frames[symbol] = pd.DataFrame({"close": close, "hold": 1.0 * (bar < leave)}, index)
    entry = {"rules": {"enter": "hold > 0", "exit": "hold < 1"}, "broker": {"commission": 0.01}}
    result = tune(entry, {"size.units": [10]}, frames, protocol="in_sample").summary["result"]
    expected = (1.21 * 0.99 / 1.01) ** 0.5 + (1.44 / 1.01) ** 0.5
    assert (result["acarr"], result["trades"]) == (approx(expected / 2 - 1), 1)


@pytest.mark.parametrize(
    ("model", "key", "values"),
    [
        ("ensemble.RandomForestClassifier", "model.n_estimators", [3, 8, 5]),
        ("ensemble.GradientBoostingRegressor", "model.n_estimators", [3, 8]),
        ("neighbors.KNeighborsClassifier", "model.n_neighbors", [1, 9]),
        ({"class": "PrunedTreeRegressor"}, "model.se", [0, 2]),
        ("naive_bayes.GaussianNB", "decision.probability", [0.5, 0.55]),
        ("naive_bayes.GaussianNB", "broker.commission", [0, 0.01]),
    ],
)
def test_variants_that_share_a_fit_get_what_they_would_alone(model, key, values):
    options = {"data": planted_signal(300), "protocol": "holdout", "cache": False, "jobs": 1}
    together = study(forecaster(model), {key: values}, **options).summary
    assert together["work"] == {"fits": 1, "cached": 0, "runs": len(values)}
    for row in together["variants"]:
        assert study(forecaster(model), row["settings"], **options).summary["variants"] == [row]


def test_other_settings_get_fits_of_their_own():
    grid = {"model.max_depth": [1, 2], "model.n_estimators": [2, 3], "seed": [0, 1]}
    entry = forecaster("ensemble.RandomForestClassifier")
    assert study(entry, grid, PRICES, protocol="holdout", jobs=1).summary["work"]["fits"] == 4


def test_the_cache_is_shared_with_backtest_and_misses_where_the_data_changed():
    backtest(LOGISTIC, PRICES, jobs=1)
    first = study(LOGISTIC, data=PRICES, jobs=1).summary
    assert first["work"] == {"fits": 0, "cached": 3, "runs": 1}
    assert without_work(study(LOGISTIC, data=PRICES, cache=False, jobs=1).summary) == without_work(
        first
    )
    changed = PRICES.copy()
    changed.iloc[-5, :4] *= 1.01
    assert study(LOGISTIC, data=changed, jobs=1).summary["work"] == {
        "fits": 1,
        "cached": 2,
        "runs": 1,
    }


def stop_after(runs):
    def progress(label, done, total):
        if label == "mine" and done >= runs:
            raise KeyboardInterrupt

    return progress


RESUMED = """
    defaults: {data: {file: a.csv}}
    strategies:
      breakout: {class: mine.py:Breakout}
      near: {method: numeric_cbr}
    studies:
      mine:
        strategies: {breakout: {params.period: [5, 10, 15]}, near: {params.days: [1, 2]}}
"""


def test_an_interrupted_study_resumes(tmp_path, cache_folder):
    config = write_project(tmp_path, RESUMED)
    whole = study("mine", config=config, cache=False, jobs=1).summary
    with pytest.raises(KeyboardInterrupt):
        study("mine", config=config, progress=stop_after(4), jobs=1)
    resumed = study("mine", config=config, jobs=1).summary
    assert without_work(resumed) == without_work(whole)
    assert (resumed["work"]["runs"], resumed["work"]["fits"]) == (2, whole["work"]["fits"] / 2)
    assert not any((cache_folder / "unfinished").iterdir())


def test_runs_are_saved_as_they_end_and_dropped_if_a_module_of_the_class_changes(
    tmp_path, monkeypatch
):
    config = write_project(tmp_path, RESUMED)
    monkeypatch.setattr(resume, "SAVE_SECONDS", -1)
    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(lab.Lab, "__exit__", lambda *_: None)
        study("mine", config=config, progress=stop_after(2), jobs=1)
    with monkeypatch.context() as kept:
        kept.setattr(resume.Checkpoint, "discard", lambda _: None)
        assert study("mine", config=config, jobs=1).summary["work"]["runs"] == 3
    (tmp_path / "helpers.py").write_text("def above(a, b):\n    return a > b * 1.01\n")
    assert study("mine", config=config, jobs=1).summary["work"]["runs"] == 5


@pytest.mark.parametrize("damage", [lambda run: run[:-9], lambda run: run[:-9] + b"\1" * 9])
def test_a_damaged_run_of_an_interrupted_sweep_is_made_again(tmp_path, cache_folder, damage):
    text = """
        strategies:
          mine:
            data: {file: a.csv}
            params: {n: 5}
            rules: {enter: close > sma(n), exit: close < sma(n)}
            broker: {capital_gains: us}
    """
    given = {"grid": {"params.n": [5, 10, 20, 40]}, "config": write_project(tmp_path, text)}
    whole = study("mine", **given, cache=False, jobs=1).summary
    with pytest.raises(KeyboardInterrupt):
        study("mine", **given, progress=stop_after(3), jobs=1)
    (path,) = cache_folder.rglob("*.runs")
    path.write_bytes(damage(path.read_bytes()))
    resumed = study("mine", **given, jobs=1).summary
    assert without_work(resumed) == without_work(whole)
    assert resumed["work"]["runs"] == whole["work"]["runs"] - 2


@pytest.mark.parametrize("jobs", [1, 2])
def test_variants_that_share_their_account_and_indicators_are_each_their_backtest(jobs):
    rules = {"enter": "close > sma(n) and macd().hist > 0", "exit": "close < on('1w', sma(2))"}
    entry = {"params": {"n": 5}, "rules": rules}
    grid = {
        "params.n": [0, 5, 2.5, 10],
        "broker.commission": [0, 0.01],
        "exits": [{"stop_loss": 0.01}, {"take_profit": "atr(5) / close"}, {"max_hold": 2}],
    }
    frames = {"A": PRICES, "B": random_walk(500, seed=5)}
    summary = tune(entry, grid, frames, jobs=jobs, protocol="in_sample").summary
    assert (len(summary["failures"]), summary["work"]["runs"]) == (12, 12)
    for row in summary["variants"]:
        own = {key: {name: value} for key, name, value in dotted(row["settings"])}
        expected = backtest(entry, frames, **own).summary
        assert row["total_return"] == approx(expected["total_return"])
        assert row["trades"] == expected["trades"] > 0


def dotted(settings):
    return ((*key.split("."), value) for key, value in settings.items())


def test_a_variant_that_fails_is_reported_and_the_rest_go_on():
    grid = {"model.n_neighbors": [5, 0, 400, 7], "train.window": [150, 9000]}
    summary = study(forecaster("neighbors.KNeighborsClassifier"), grid, PRICES, jobs=1).summary
    assert sorted(row["settings"]["model.n_neighbors"] for row in summary["variants"]) == [5, 7]
    errors = {
        failure["variant"].removeprefix("strategy "): failure["error"]
        for failure in summary["failures"]
    }
    assert len(errors) == 6
    assert "must be an int in the range" in errors["n_neighbors=0 window=150"]
    assert "n_neighbors <= n_samples_fit" in errors["n_neighbors=400 window=150"]
    assert "has 500 bars" in errors["n_neighbors=5 window=9000"]


def test_a_data_set_that_is_too_short_is_left_out_and_all_failing_is_an_error():
    data = {"long": PRICES, "short": PRICES[:60], "tiny": PRICES[:5]}
    summary = study(LOGISTIC, data=data, jobs=1).summary
    assert summary["datasets"] == ["long"]
    assert [failure["dataset"] for failure in summary["failures"]] == ["short"]
    assert any("tiny has 5 bars" in note for note in summary["notes"])
    with pytest.raises(UserError, match=r"every variant failed.*has 60 bars"):
        study(CROSS, {"params.slow": [70, 80]}, PRICES[:60])


def test_a_study_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(lab, "MAX_BYTES", 20_000)
    with pytest.raises(UserError, match="2 variants on 499 bars would need"):
        study(CROSS, {"params.slow": [20, 30]}, PRICES)


def test_processes_give_the_same_result_and_outlive_a_variant_that_kills_one(tmp_path):
    config = write_project(tmp_path, RESUMED)
    local = study("mine", config=config, cache=False, jobs=1).summary
    with (tmp_path / "mine.py").open("a") as file:
        file.write("        if self.p.period == 7:\n            __import__('os')._exit(1)\n")
    config.write_text(config.read_text().replace("[5, 10, 15]", "[5, 7, 10, 15]"))
    found = study("mine", config=config, cache=False, jobs=2).summary
    assert found["variants"] == local["variants"]
    assert [failure["variant"] for failure in found["failures"]] == ["breakout period=7"]


def test_a_dry_run_counts_what_the_study_then_does(tmp_path, monkeypatch):
    monkeypatch.chdir(
        write_project(tmp_path, RESUMED.replace("days: [1, 2]", "neighbors: [3, 5]")).parent
    )
    before = json.loads(foretrade("study", "--dry-run", "--json").out)["mine"]
    assert not (tmp_path / "runs").exists()
    work = json.loads(foretrade("study", "--json", "-j", 1).out)["mine"]["work"]
    assert (before["fits"], before["runs"]) == (work["fits"], work["runs"])
    assert before["unshared"] == 2 * work["fits"] > 0 < before["seconds"]
    assert f"0 fits ({work['fits']} more are cached" in foretrade("study", "--dry-run").out


def test_many_data_sets_are_the_blocks_of_the_tests():
    data = {f"S{seed}": planted_signal(150, seed) for seed in range(6)}
    summary = study([REVERSAL, CROSS, {"method": "buy_and_hold"}], data=data).summary
    assert (summary["ranks"]["over"], summary["ranks"]["blocks"]) == ("data sets", 6)
    assert next(iter(summary["ranks"]["mean_ranks"].items())) == ("strategy", 1)
    assert summary["pairs"][0] == {
        "test": "wilcoxon",
        "against": "baseline",
        "statistic": 0,
        "p": 2 / 2**6,
    }


TWO_HUNDRED = {"params.days": range(1, 21), "params.fall": {"low": 0, "high": 0.045, "step": 0.005}}
FREE = {"broker": {"commission": 0}, "protocol": {"folds": 1}, "jobs": 1}


@pytest.mark.slow
def test_the_best_of_200_variants_on_noise_is_not_called_a_winner():
    summaries = [
        study(REVERSAL, TWO_HUNDRED, random_walk(250, seed), **FREE).summary for seed in range(20)
    ]
    assert {len(summary["variants"]) for summary in summaries} == {200}
    assert sum(summary["verdict"]["beats_baseline"] for summary in summaries) >= 18
    assert sum(not summary["verdict"]["winner"] for summary in summaries) >= 18


@pytest.mark.parametrize("seed", range(2))
def test_a_planted_edge_among_200_variants_is_a_winner(seed):
    summary = study(REVERSAL, TWO_HUNDRED, planted_signal(400, seed, reversal=0.75), **FREE).summary
    assert summary["verdict"]["winner"]
    assert summary["variants"][0]["settings"]["params.days"] == 1


def test_staying_out_of_a_falling_market_is_no_win():
    falling = prices_from_returns(np.random.default_rng(0).normal(-0.005, 0.01, 400))
    verdict = study({"rules": {"enter": "close < 0"}}, data=falling).summary["verdict"]
    assert (verdict["beats_baseline"], verdict["winner"]) == (True, False)
    assert "never traded" in verdict["text"]


@pytest.mark.parametrize("protocol", ["walk_forward", "holdout", "monte_carlo"])
def test_a_forecast_metric_tells_an_edge_from_noise(protocol):
    entry, grid = forecaster("neighbors.KNeighborsClassifier"), {"model.n_neighbors": [3, 9, 15]}
    for prices, wins in (planted_signal(600), True), (random_walk(600), False):
        result = study(entry, grid, prices, protocol=protocol, metric="hit_rate", jobs=1)
        assert result.summary["verdict"]["winner"] == wins


def test_a_model_that_remembers_its_rows_is_no_winner_in_sample():
    result = study(
        forecaster("tree.DecisionTreeClassifier"), data=PRICES, protocol="in_sample", jobs=1
    )
    assert result.summary["variants"][0]["accuracy"] == 1
    assert not result.summary["verdict"]["winner"]
    assert result.verdict.startswith("No winner. In-sample only")


@pytest.mark.parametrize("metric", ["accuracy", "precision", "f1", "auc", "mape", "rmse"])
def test_every_forecast_metric_finds_an_edge_and_none_in_a_bet_on_the_mean(metric):
    options = {"metric": metric, "protocol": {"folds": 1}, "jobs": 1}
    entry = forecaster("linear_model.LinearRegression", target="return")
    assert study(entry, data=planted_signal(500), **options).summary["verdict"]["winner"]
    # Over a short stretch, a random walk seems to return to that stretch's own mean.
    noise = {f"S{seed}": random_walk(400, seed) for seed in range(8)}
    entry |= {"features": ["close"], "train": {"window": 30, "every": 40}}
    assert not study(entry, data=noise, **options).summary["verdict"]["winner"]


def test_always_saying_no_to_a_rare_event_is_no_win():
    entry = forecaster("dummy.DummyClassifier", target={"threshold": 0.01})
    verdict = study(entry, data=PRICES, metric="hit_rate", jobs=1).summary["verdict"]
    assert (verdict["beats_baseline"], verdict["winner"]) == (True, False)
    assert verdict["p"] > 0.05


def test_set_reaches_the_study_and_its_entries(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path, RESUMED + "        protocol: holdout\n").parent)
    options = [
        "--set",
        "protocol.test=50",
        "--set",
        "grid.seed=[1]",
        "--set",
        "broker.commission=0",
    ]
    code, _, err = foretrade("study", *options)
    assert code == 2
    assert "`seed` does not apply to a `class`" in err
    summary = json.loads(
        foretrade("study", *options[:2], *options[4:], "--data", "b.csv", "--json").out
    )["mine"]
    assert (summary["protocol"], summary["datasets"]) == ({"kind": "holdout", "test": 50}, ["b"])
    held = random_walk(450, 1)[-50:]
    expected = held["close"].iloc[-1] / held["open"].iloc[0] - 1
    assert summary["variants"][0]["baseline"]["total_return"] == approx(expected, abs=5e-4)


def test_hourly_bars_in_a_zone_and_a_symbol_listed_late():
    early = random_walk(400, freq="h").tz_localize("Asia/Tokyo")
    data = {"early": early, "late": random_walk(400, 1, freq="h").tz_localize("Asia/Tokyo")[250:]}
    expected = backtest(CROSS, data).summary
    found = tune(CROSS, {"params.fast": [5]}, data, protocol="in_sample").summary["result"]
    assert (found["end"], found["final_equity"]) == (
        expected["end"],
        approx(expected["final_equity"]),
    )
    assert tune(CROSS, {"params.fast": [3, 5]}, data).curves.index[-1] == early.index[-1]
    assert study(CROSS, {"params.fast": [3, 5]}, data).summary["datasets"] == ["early", "late"]


@pytest.mark.parametrize("metric", ["sharpe", "sortino", "total_return"])
def test_interest_on_idle_cash_is_no_win(metric):
    falling = prices_from_returns(np.random.default_rng(0).normal(-0.005, 0.01, 400))
    idle = {"rules": {"enter": "close < 0"}, "broker": {"interest": 0.04}}
    summary = study(idle, data=falling, metric=metric).summary
    (figures,) = summary["variants"]
    assert figures["cagr"] == pytest.approx(np.expm1(0.04), rel=0.01)
    assert (figures["sharpe"], summary["overfitting"]["intervals"]["sharpe"]) == (0, [0, 0])
    assert (summary["verdict"]["beats_baseline"], summary["verdict"]["winner"]) == (True, False)
