"""CPU seconds of each feature from Python and from the command line, small and at ten times that.

Usage: python benchmarks/features.py [--profile] [WORD...]    (only the names that hold a WORD)

Python has done its imports, and writes no run's files. Where it has no function for a command, it
calls the command's `main`. The command line is a whole process. Each run has one core and an empty
cache. --profile prints where Python's larger run spends its time, in place of the table.
"""

import cProfile
import io
import os
import pstats
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from wide import BY_RISK, CHEAP, CROSS, SCALING, SLOTS, ragged, w

import numpy as np
import pandas as pd
import yaml

from foretrade.engine import backtest, study, tune
from foretrade.engine.cli import main as foretrade

MARKET = Path(__file__).resolve().parents[2] / "shared" / "market"
CODE = """
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

def skewness(bars, length):
    return bars.close.pct_change().rolling(length).skew()

class Slope(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slopes_ = np.linalg.lstsq(X, y)[0]
        return self

    def predict(self, X):
        return X @ self.slopes_
"""


def stocks(scale):
    """5 ragged symbols of ten years, with dividends and a split, and the files to go with them."""
    rng, members = np.random.default_rng(21), []
    for name, frame in ragged(5 * scale).items():
        frame, rows = frame.assign(dividend=0.0, split=1.0), np.arange(len(frame))
        split = rng.integers(1, len(frame))
        frame.iloc[:split, :4] *= 2
        frame["split"] += rows == split
        frame["dividend"] = (frame["close"] * 0.004).round(2) * (rows % 63 == rng.integers(63))
        frame.to_csv(f"prices/{name}.csv", index_label="date")
        members.append((name, frame.index[rng.integers(300)], frame.index[-rng.integers(1, 600)]))
    pd.DataFrame(members, columns=["symbol", "start", "end"]).to_csv("members.csv", index=False)
    w.ohlcv(2520, "B", 0.005, 22).to_csv("index.csv", index_label="date")


def hours(scale):
    """One symbol's hours, with its funding rates."""
    (frame := w.ohlcv(10_000 * scale, "h", 0.004, 23)).to_csv("prices/S0.csv", index_label="time")
    times = pd.date_range(frame.index[0], frame.index[-1].ceil("D") + pd.Timedelta("8h"), freq="8h")
    rates = np.random.default_rng(24).normal(1e-4, 1e-4, len(times)).round(8)
    pd.Series(rates, times.rename("time"), name="funding_rate").to_csv("funding.csv")


def real(scale):
    """3 real stocks, where the reference prices are at hand."""
    for path in sorted(MARKET.glob("nasdaq_tech/*.csv"))[: 3 * scale]:
        Path("prices", path.name).symlink_to(path)


RULE, TREND = {"rules": CROSS}, {"rules": SLOTS["rules"]}
TOP = {"score": "returns(126)", "top": 0.4, "rebalance": "1M"}
RANKED = {"enter": "xs_rank(returns(60)) > 0.7", "exit": "xs_zscore(returns(60)) < 0"}
PERPETUAL = RULE | {
    "instruments": {"S0": {"kind": "perpetual", "funding": {"file": "funding.csv"}}},
    "broker": {"leverage": 3},
}
FUTURE = {"instruments": {"S0": {"kind": "future", "multiplier": 50, "fee": 2}}}
FOREIGN = {
    "instruments": {f"S{n}": {"currency": "JPY"} for n in range(5)},
    "broker": {"currency": "USD", "fx": {"USD/JPY": {"file": "index.csv"}}},
}
OWN = {"functions": {"skewness": "own.py:skewness"}}
OWN |= {"rules": {"enter": "skewness(60) > 0", "exit": "skewness(60) < 0"}}
RIDGE = {"features": ["returns(1)", "rsi(14)"], "target": "return"}
RIDGE |= {"model": "sklearn.linear_model.Ridge"}
BARRIERS = {"target": {"kind": "barriers", "up": 0.03, "down": 0.03, "horizon": 10}}
BARRIERS |= {"model": "sklearn.naive_bayes.GaussianNB"}
VARIED = {"params": {"n": 50}, "rules": {"enter": "close > sma(n)", "exit": "close < sma(n)"}}
GRID, VARY = {"params.n": [20, 40, 60, 80, 100]}, "--vary params.n=20:100:20"
REPLAY = "paper it --replay --speed max --fresh"

# A name, what writes the files, the entry, and the commands. Only the last command is timed.
FEATURES = [
    ("rule, stocks", stocks, RULE),
    ("portfolio by score", stocks, {"portfolio": TOP}),
    ("portfolio by weight", stocks, {"portfolio": {"weight": "1 / std(returns(1), 60)"}}),
    ("long-short", stocks, {"portfolio": TOP | {"bottom": 0.4}}),
    ("universe", stocks, {"portfolio": TOP, "universe": {"file": "members.csv"}}),
    ("optimizer", stocks, {"portfolio": {"optimizer": "hrp", "rebalance": "12M"}}),
    ("xs_ functions", stocks, {"rules": RANKED}),
    ("currencies", stocks, RULE | FOREIGN),
    ("max_positions", stocks, SLOTS | {"max_positions": 3}),
    ("own function", stocks, OWN),
    ("own benchmark", stocks, RULE | {"benchmark": {"file": "index.csv"}}),
    ("check", stocks, RULE, "check it"),
    ("signals", stocks, RULE, "signals it"),
    ("report", stocks, RULE, "backtest it", "report it"),
    ("study", stocks, VARIED, f"study it {VARY}"),
    ("paper --once", stocks, RULE, "paper it --once", "paper it --once"),
    ("rule, real stocks", real, TREND),
    ("tune", real, VARIED, f"tune it {VARY}"),
    ("rule, hours", hours, RULE),
    ("perpetual", hours, PERPETUAL),
    ("future", hours, RULE | FUTURE),
    ("risk sizing and exits", hours, RULE | BY_RISK),
    ("scaling in and out", hours, SCALING),
    ("own model", hours, RIDGE | {"model": {"class": "own.py:Slope"}}),
    ("barriers", hours, RIDGE | BARRIERS),
    ("paper --replay, a perpetual", hours, PERPETUAL, REPLAY),
    ("paper --replay, a portfolio", stocks, {"portfolio": TOP}, REPLAY),
    ("reconcile", hours, RULE, REPLAY, "reconcile it"),
    ("status", hours, RULE, REPLAY, "status it"),
]
FUNCTIONS = {
    "backtest": lambda: backtest("it", jobs=1).summary,
    "study": lambda: study("it", GRID, jobs=1),
    "tune": lambda: tune("it", GRID, jobs=1),
}


def arguments(command):
    return command.split() + ["--jobs", "1"] * (not command.startswith(("status", "report")))


def in_process(command):
    with redirect_stdout(io.StringIO()), redirect_stderr(said := io.StringIO()):
        try:
            foretrade(arguments(command))
        except SystemExit as ended:
            assert not ended.code, said.getvalue()


def from_python(command):
    FUNCTIONS.get(command.split()[0], lambda: in_process(command))()


def from_shell(command):
    program = Path(sys.executable).with_name("foretrade")
    ended = subprocess.run([program, *arguments(command)], capture_output=True, text=True)
    assert not ended.returncode, ended.stderr


def seconds(run, *given):
    with tempfile.TemporaryDirectory() as os.environ["FORETRADE_CACHE"]:
        return w.timed(lambda: run(*given))[1]


def measured(ways, scale, write, entry, *commands):
    *before, command = commands or ["backtest it"]
    entry = entry | {"data": {"file": "prices/*.csv"}, "broker": CHEAP | entry.get("broker", {})}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("prices").mkdir()
        Path("own.py").write_text(CODE)
        Path("strategies.yaml").write_text(yaml.safe_dump({"strategies": {"it": entry}}))
        write(scale)
        for earlier in before:
            seconds(in_process, earlier)
        return [seconds(way, command) for way in ways]


def profiled(command):
    with cProfile.Profile() as profile:
        from_python(command)
    pstats.Stats(profile).sort_stats("cumulative").print_stats(90)


def main(words):
    is_profile, words = "--profile" in words, [word for word in words if word != "--profile"]
    if not is_profile:
        print("| Feature | Python | Ten times | Command line | Ten times |\n|---|---|---|---|---|")
    for name, *feature in FEATURES:
        if words and not any(word in name for word in words):
            continue
        if real in feature and not MARKET.exists():
            print(f"| {name} | needs {MARKET} |")
        elif is_profile:
            measured([from_python], 1, *feature)
            measured([profiled], 10, *feature)
        else:
            small = measured([from_python, from_python, from_shell], 1, *feature)[1:]
            large = measured([from_python, from_shell], 10, *feature)
            times = (f"{one:.2f} s" for pair in zip(small, large, strict=True) for one in pair)
            print(f"| {name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
