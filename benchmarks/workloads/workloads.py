"""Seeded data, workload constants and the timing harness that all the scripts here share.

W1  1 symbol x 200,000 minute bars, SMA(10/30) cross
W2  100 symbols x 2,520 daily bars, same rule, shared cash
W3  1 symbol x 3,774 daily bars, walk-forward random forest (11 fits, 2,750 forecasts)
W4  100 (fast, slow) pairs x 10,000 minute bars; reports the best pair's result
W5  500 symbols x 2,520 daily bars; every fifth bar, the 50 best by 60-bar return at 1.8% each
W6  the same symbols; every bar, all in proportion to 1 / 20-bar volatility, 90% in all

Rule of W1 to W4: buy SIZE on an upward cross when flat, sell on a downward cross; market
orders fill at the next open. "trades" counts closed round trips.
Import this module first: it makes numeric libraries single-threaded.
"""

import json
import multiprocessing
import os
import resource
import sys
import time
from functools import cache

for _name in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ[f"{_name}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

CASH, SIZE, COMMISSION = 1_000_000.0, 10, 0.001
FAST, SLOW = 10, 30
FASTS, SLOWS = range(5, 25, 2), range(30, 80, 5)
LAGS, TRAIN, REFIT, FIRST_FIT = 10, 1000, 250, 1024
BARS = {"W1": 200_000, "W2": 252_000, "W3": 3_774, "W4": 1_000_000}
BARS |= {"W5": 1_260_000, "W6": 1_260_000}


def ohlcv(n, freq, sigma, seed):
    """Geometric random walk. Opens gap, so a fill at the wrong price shows."""
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.normal(0, sigma, n)))
    open_ = np.r_[100.0, close[:-1]] * np.exp(rng.normal(0, sigma / 5, n))
    wick = np.exp(np.abs(rng.normal(0, sigma / 2, (2, n))))
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) * wick[0],
        "low": np.minimum(open_, close) / wick[1],
        "close": close,
        "volume": rng.integers(10_000, 100_000, n).astype(float),
    }
    return pd.DataFrame(columns, index=_stamps(n, freq).copy(deep=True)).round(4)


@cache
def _stamps(n, freq):
    return pd.date_range("2010-01-04", periods=n, freq=freq).as_unit("ns")


def frames(workload):
    """Return {symbol: OHLCV frame}."""
    if symbols := {"W2": 100, "W5": 500, "W6": 500}.get(workload):
        return {f"S{i:03}": ohlcv(2520, "B", 0.01, 100 + i) for i in range(symbols)}
    spec = {
        "W1": (200_000, "min", 0.0005, 1),
        "W3": (3774, "B", 0.01, 3),
        "W4": (10_000, "min", 0.0005, 4),
    }
    return {"S000": ohlcv(*spec[workload])}


def table(frames, column):
    return pd.DataFrame({symbol: frame[column] for symbol, frame in frames.items()})


def weights(workload, close):
    """W5's or W6's, with a row for each bar on which the portfolio is rebalanced."""
    if workload == "W5":
        return (close.pct_change(60).iloc[60::5].rank(axis=1, ascending=False) <= 50) * 0.018
    calm = 1 / close.pct_change().rolling(20).std().iloc[20:]
    return calm.div(calm.sum(axis=1), axis=0) * 0.9


def sma(values, period):
    return pd.Series(values).rolling(period).mean().to_numpy()


def features(close):
    """X[t] holds the LAGS returns up to bar t; y[t] says whether bar t+1 rose."""
    returns = pd.Series(np.asarray(close)).pct_change()
    x = np.column_stack([returns.shift(k) for k in range(LAGS)])
    return x, (returns.shift(-1) > 0).to_numpy(int)


def forest_factory():
    """Import scikit-learn (call it outside the timed part) and return a maker."""
    from sklearn.ensemble import RandomForestClassifier

    return lambda: RandomForestClassifier(100, random_state=0, n_jobs=1)


def arguments():
    """Return (workload, variant) from the command line."""
    if len(sys.argv) < 2 or sys.argv[1] not in BARS:
        sys.exit(f"usage: {sys.argv[0]} {'|'.join(BARS)} [variant]")
    return sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "default"


def _cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_mb():
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return max(resource.getrusage(who).ru_maxrss for who in whose) / 1024


def timed(run):
    cpu, wall = _cpu(), time.perf_counter()
    result = run()
    for child in multiprocessing.active_children():  # reap pools: count their CPU
        child.join(2)
    return result, _cpu() - cpu, time.perf_counter() - wall


def measure(peer, workload, run, variant="default", jit=False):
    """Time run() -> (trades, final_equity[, extras]) and print one JSON line.

    With jit=True, cpu_s is a second call and first_cpu_s the first one.
    rss_mb is the peak of the whole process (or its largest child) after one call,
    and added_mb what that call added to it.
    """
    before = peak_mb()
    result, cpu, wall = timed(run)
    rss = peak_mb()
    extras = {}
    if jit:
        extras = {"first_cpu_s": round(cpu, 4), "first_wall_s": round(wall, 4)}
        result, cpu, wall = timed(run)
    trades, equity, *more = result
    print(
        json.dumps(
            {
                "peer": peer if variant == "default" else f"{peer}:{variant}",
                "workload": workload,
                "bars": BARS[workload],
                "cpu_s": round(cpu, 4),
                "wall_s": round(wall, 4),
                "rss_mb": round(rss),
                "added_mb": round(rss - before),
                "trades": None if trades is None else int(trades),
                "final_equity": None if equity is None else round(float(equity), 2),
                **extras,
                **(more[0] if more else {}),
            }
        )
    )
