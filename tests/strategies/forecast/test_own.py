"""A user's own functions, estimators, series and forecasts."""

import pickle
import subprocess
import sys
import warnings

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from foretrade.engine import backtest
from foretrade.engine.config.user_code import UserCode
from foretrade.feeds.errors import UserError
from foretrade.strategies.forecast import fitting
from support import planted_signal
from support.cli import foretrade
from support.forecasting import LINEAR, LOGISTIC
from support.paper import FileDesk

PRICES = planted_signal(160)
TRAIN = {"window": 60, "every": 30}
MODEL = """\
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
import helpers

class Model(RegressorMixin, BaseEstimator):
    def __init__(self, depth=1):
        self.depth = depth
    def fit(self, X, y):
        self.noise_ = np.random.normal() / 1e4
        return self
    def predict(self, X):
        return {}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "helpers.py").write_text("SIDE = -1")
    (tmp_path / "mine.py").write_text(
        MODEL.format("helpers.SIDE * X[:, 0] / self.depth + self.noise_")
    )
    return tmp_path


def with_function(folder, body, call="f(3)"):
    (folder / "own.py").write_text(f"import numpy as np\ndef f(bars, n):\n    return {body}\n")
    return backtest(data=PRICES, functions={"f": "own.py:f"}, rules={"enter": f"{call} < 0"})


def with_model(**options):
    model = {"class": "mine.py:Model", "depth": 2}
    blocks = {"features": "returns(1)", "target": "return", "model": model, "train": TRAIN}
    return backtest(data=PRICES, **{"jobs": 1} | blocks | options)


def test_a_function_from_a_file_or_from_python_is_the_built_in_one(folder):
    expected = backtest(data=PRICES, rules={"enter": "returns(3) < 0"}).fills
    passed = {"f": lambda bars, n: bars.close.pct_change(n)}
    for result in (
        with_function(folder, "bars.close.pct_change(n)"),
        backtest(data=PRICES, functions=passed, rules={"enter": "f(n=3) < 0"}),
    ):
        pd.testing.assert_frame_equal(result.fills, expected)


@pytest.mark.parametrize(
    "body",
    [
        "bars.close.shift(-1)",
        "bars.close - bars.close.mean()",
        "bars.close.rolling(n, center=True).mean()",
        "bars.close.rolling(20).mean().bfill()",
        "bars.close.rank()",
        "bars.close.pct_change().shift(-1) > 0.039",
        "bars.close.groupby(bars.index.to_period('M')).transform('max')",
    ],
)
def test_a_function_that_peeks_is_refused(folder, body):
    with pytest.raises(UserError, match=r"own\.py, line 2: `f` looks ahead"):
        with_function(folder, body)


@pytest.mark.parametrize(
    ("body", "call", "message"),
    [
        ("bars.cloze", "f(3)", r"own\.py, line 3: AttributeError"),
        ("bars.close.diff().dropna()", "f(3)", "line 2: `f` must give .* 160 bars, not 159"),
        ("None", "f(3)", "line 2: `f` must give .* not NoneType"),
        ("bars.close.astype(str) + 'x'", "f(3)", "line 2: `f` must give numbers"),
        ("bars.close[::-1]", "f(3)", "line 2: `f` gave a Series whose index"),
        ("bars.close", "f()", "line 2: `f` is called with the bars.*missing 1 required"),
        ("bars.close +", "f(3)", r"own\.py, line 3: SyntaxError"),
        ("bars.close", "g(3)", "There is no function `g`"),
    ],
)
def test_a_broken_function_gives_its_file_and_line(folder, body, call, message):
    with pytest.raises(UserError, match=message):
        with_function(folder, body, call)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ("functions: {f: mine.py:g}", "line 6: mine.py has no function `g`"),
        ("functions: {f: gone.py:f}", "line 6: cannot read"),
        ("functions: {f: os.system}", "line 6: functions: write the file and the function"),
        ("forecasters: {a: {method: arima}, b: {forecast: a.probability}}", "has no `probability`"),
        ("functions: {sma: mine.py:f}", "`sma` cannot name a function: a built-in function has"),
        ("functions: {my-f: mine.py:f}", "`my-f` cannot name a function: it is not one word"),
        ("forecasters: {a: {features: close, model: mine.py:Modl}}", "Did you mean `Model`"),
    ],
)
def test_what_is_not_found_gives_the_line_of_the_entry(folder, blocks, message):
    entry = f"    data: {{sample: IBM}}\n    rules:\n      enter: close > 0\n    {blocks}"
    (folder / "strategies.yaml").write_text(f"strategies:\n  a:\n{entry}")
    for command in ("backtest", "check"):
        code, out, err = foretrade(command)
        assert code and message in out + err


def test_an_estimator_gives_the_same_on_every_core_and_is_cached_by_its_sources(
    folder, monkeypatch
):
    first = with_model(cache=False).forecasts
    assert first.forecast.to_numpy() == pytest.approx(-PRICES.close.pct_change()[61:] / 2, abs=1e-3)
    pd.testing.assert_frame_equal(with_model(jobs=2).forecasts, first)
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "fit", None)
        pd.testing.assert_frame_equal(with_model().forecasts, first)
    (folder / "helpers.py").write_text("SIDE = 1.0")
    assert with_model().forecasts.forecast.corr(first.forecast) == pytest.approx(-1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("X[:, 5]", r"mine\.py, line 12: IndexError"),
        ("X[1:, 0]", "Model failed: it gave 287 forecasts for 288 rows"),
        ("X[:, 0] - X.mean()", "Model looks ahead"),
        ("np.roll(X[:, 0], -1)", "Model looks ahead"),
    ],
)
def test_a_broken_or_peeking_estimator_is_refused(folder, body, message):
    (folder / "mine.py").write_text(MODEL.format(body))
    with pytest.raises(UserError, match=message):
        with_model()


def test_code_travels_to_a_machine_that_lacks_its_files(folder):
    sent = pickle.dumps(UserCode(["mine.py:Model"], folder))
    (folder / "mine.py").unlink(), (folder / "helpers.py").unlink()
    model = pickle.loads(sent).load("mine.py:Model", ())().fit(None, None)
    assert model.predict(np.array([[5.0]])) == pytest.approx(-5, abs=0.01)


@pytest.mark.slow
def test_the_latest_model_is_saved_whole(folder):
    result = with_model()
    last = pd.DataFrame({"returns(1)": PRICES.close.pct_change()[-1:]})
    assert result.model.predict(last) == pytest.approx(result.forecasts.forecast.iloc[-1])
    with_model().model.save("model.pkl")  # from the cache, so it is fitted again
    (folder / "mine.py").unlink(), (folder / "helpers.py").unlink()
    script = "import pickle, numpy; model = pickle.load(open('model.pkl', 'rb'))\n"
    script += f"print(*model.predict(numpy.array({last.values.tolist()})))"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert float(printed) == pytest.approx(result.forecasts.forecast.iloc[-1])


def test_functions_and_series_are_features_as_they_are():
    def last_move(bars):
        return bars.close.pct_change()

    blocks = {"data": PRICES, "target": "return", "model": LINEAR, "train": TRAIN, "jobs": 1}
    expected = backtest(features="returns(1)", **blocks).forecasts
    series = {"move": {"frame": last_move(PRICES), "lag": 0}}
    for given in (
        {"features": [last_move]},
        {"features": {"move": lambda bars: last_move(bars)}},
        {"features": "move", "series": series},
        {"features": "returns(same, 1)", "series": {"same": PRICES}},
    ):
        pd.testing.assert_frame_equal(backtest(**blocks, **given).forecasts, expected)


def test_a_class_reads_a_series_as_it_becomes_known():
    class Reader(bt.Strategy):
        def start(self):
            self.seen = []

        def next(self):
            rate = self.series["rate"]
            self.seen.append((rate[0], rate[-1], len(rate.frame())))
            with pytest.raises(IndexError):
                rate[1]

    days = pd.date_range("2024-01-01", periods=5)
    rate = {"frame": pd.Series([10.0, 11, 12, 13, 14], days), "lag": "2d"}
    result = backtest(Reader, PRICES.iloc[:5].set_axis(days), series={"rate": rate})
    np.testing.assert_array_equal(
        result.strategy.seen[2:], [(10, np.nan, 1), (11, 10, 2), (12, 11, 3)]
    )
    assert len(result.strategy.datas) == 1


def test_our_forecasts_read_back_from_a_table_trade_and_score_alike():
    data = {f"S{seed}": planted_signal(160, seed) for seed in range(3)}
    decision = {"probability": 0.7, "hold": "exit"}
    blocks = {"features": "returns(1)", "model": LOGISTIC, "train": TRAIN, "jobs": 1}
    ours = backtest(data=data, decision=decision, **blocks)
    table = ours.forecasts[["time", "symbol", "probability"]]
    table.rename(columns={"probability": "p up"}).sample(frac=1, random_state=0).to_csv(
        "made.csv", index=False
    )
    for given in ({"file": "made.csv", "probability": "p up"}, {"frame": table}):
        theirs = backtest(data=data, decision=decision, forecast=given | {"lag": 0})
        pd.testing.assert_frame_equal(theirs.fills, ours.fills)
        for name in ("count", "hit_rate", "auc", "rank_ic", "baseline"):
            assert theirs.summary["forecast"][name] == pytest.approx(ours.summary["forecast"][name])


def forecast_days(rows, **options):
    """The day of the month of each forecast on January's weekdays, and its score."""
    prices = PRICES.iloc[:12].set_axis(pd.bdate_range("2024-01-01", periods=12))
    with open("made.csv", "w") as file:
        file.write(rows.replace(" ", "\n").replace("_", " "))
    found = backtest(
        data=prices, forecast={"file": "made.csv", "max_age": "1y"} | options
    ).forecasts
    return dict(zip(found.time.dt.day, found.forecast, strict=True))


def test_a_forecast_is_used_from_when_it_was_known():
    rows = "date,score 2024-01-03,1 2024-01-04,2 2024-01-05,3"
    assert forecast_days(rows, lag=0) == {3: 1, 4: 2, 5: 3}
    assert forecast_days(rows, lag="1d") == {4: 1, 5: 2, 8: 3}
    dated = "date,score,published 2024-01-03,1,2024-01-02 2024-01-04,2,2024-01-09"
    assert forecast_days(dated) == {3: 1, 9: 2}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            "date,score 2024-01-03,1 2024-01-04,1",
            {},
            "does not say when each forecast became known",
        ),
        ("date,alpha 2024-01-03,1 2024-01-04,1", {"lag": 0}, "no column `score` or `probability`"),
        ("date,probability 2024-01-03,55 2024-01-04,1", {"lag": 0}, "from 0 to 1, but .* is 55"),
        ("date,score 2024-01-03,1 2024-01-03,2 2024-01-04,1", {"lag": 0}, "two forecasts"),
        ("date,score 2025-01-02,1 2025-01-03,1", {"lag": 0}, "has no value for any bar"),
        (
            "date,symbol,score 2024-01-03,X,1 2024-01-04,X,1 2024-01-03,Y,1 2024-01-04,Y,1",
            {"lag": 0},
            "none of the data's symbols",
        ),
    ],
)
def test_a_table_that_cannot_be_traded_says_why(rows, options, message):
    with pytest.raises(UserError, match=message):
        forecast_days(rows, **options)


def test_a_paper_account_follows_a_growing_table_and_never_backdates_a_row(folder):
    prices = PRICES.iloc[:40]
    table = pd.DataFrame({"score": np.arange(40.0) * np.resize([1, -1], 40)}, prices.index)
    desk = FileDesk(folder, data={"file": "A.csv"}, forecast={"file": "made.csv", "lag": "0d"})
    desk.write(A=prices[:30], made=table[:30])
    desk.open()
    for count in range(31, 37):
        desk.write(A=prices[:count], made=table[: count - (count == 36)])
        desk.wait()
    desk.write(made=table[:36])  # after its bar
    desk.wait()
    desk.restart()
    desk.write(A=prices[:37])
    desk.wait()
    found = desk.result.forecasts.set_index("time").forecast
    assert found[prices.index[30:35]].tolist() == [30, -31, 32, -33, 34]
    assert prices.index[35] not in found
    assert found[prices.index[36]] == -35


def test_a_run_with_objects_from_python_is_saved(folder):
    table = pd.DataFrame({"score": -PRICES.close.pct_change()})
    options = {"functions": {"f": lambda bars: bars.close}, "rules": {"enter": "f() > 0"}}
    backtest(data=PRICES, forecast={"frame": table, "lag": 0}, out="runs", **options)
    assert len(pd.read_csv("runs/backtest/forecasts.csv")) == 159


def test_a_rule_that_reads_the_forecast_takes_the_place_of_the_decision():
    blocks = {
        "data": PRICES,
        "features": "returns(1)",
        "model": LOGISTIC,
        "train": TRAIN,
        "jobs": 1,
    }
    against = backtest(**blocks, rules={"enter": "probability < 0.5", "exit": "forecast > 0"})
    chance = against.forecasts.set_index("time").probability.shift()
    bought = against.fills.time[against.fills.side == "buy"]
    assert len(bought) > 20
    assert (chance[bought] < 0.5).all()


def test_forecasters_combine_as_their_own_forecasts_would():
    members = {
        name: {"features": f"returns({n})", "model": LINEAR, "target": "return", "train": TRAIN}
        for name, n in {"fast": 1, "slow": 2}.items()
    }
    alone = [backtest(one, PRICES, jobs=1).forecasts.set_index("time") for one in members.values()]
    both = backtest(data=PRICES, forecasters=members, forecast="(fast + slow) / 2", jobs=1)
    mean = ((alone[0].forecast + alone[1].forecast) / 2).dropna()
    assert both.forecasts.forecast.tolist() == pytest.approx(mean.tolist())
    assert set(both.summary["forecasters"]) == {"fast", "slow"}
    rules = {"enter": "fast.action == 1", "exit": "fast.action == -1"}
    by_rules = backtest(data=PRICES, forecasters=members, rules=rules, jobs=1)
    pd.testing.assert_frame_equal(by_rules.fills, backtest(members["fast"], PRICES, jobs=1).fills)


def test_a_model_that_does_not_show_that_it_is_fitted_is_told_how(folder):
    (folder / "mine.py").write_text(MODEL.format("X[:, 0]").replace("noise_", "noise"))
    with pytest.raises(UserError, match="must set an attribute whose name ends in _"):
        with_model(model=["sklearn.preprocessing.StandardScaler", "mine.py:Model"])


def test_a_warning_that_the_user_made_an_error_stops_the_fit(folder):
    warns = "import warnings; warnings.warn('bad rows'); self.noise_ ="
    (folder / "mine.py").write_text(MODEL.format("X[:, 0]").replace("self.noise_ =", warns))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "bad rows")
        with pytest.raises(UserError, match="line 9: UserWarning: bad rows"):
            with_model(jobs=1)
