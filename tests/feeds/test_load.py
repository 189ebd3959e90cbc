import subprocess
import sys
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from foretrade.feeds import DataError, read_bars
from foretrade.feeds.config import DataConfig
from foretrade.feeds.load import bars_from_frames, load_bars
from support import random_walk
from support.files import stamps

PRICES = random_walk(30)


def lengths(folder, **settings):
    return {bars.symbol: len(bars) for bars in load_bars(DataConfig(**settings), folder)}


def test_sample(tmp_path):
    everything = {"AAPL": 3270, "FB": 196, "GOOG": 2148, "IBM": 3270, "MSFT": 3270}
    assert lengths(tmp_path, sample="all") == lengths(tmp_path, sample=True) == everything
    assert list(lengths(tmp_path, sample=["msft", "FB"])) == ["MSFT", "FB"]


def test_symbol_with_no_bars_in_the_range_is_left_out_and_named(tmp_path):
    loaded = load_bars(DataConfig(sample="all", end=2003), tmp_path)
    assert [bars.symbol for bars in loaded] == ["AAPL", "IBM", "MSFT"]
    assert loaded[0].notes == ("Left out, with no prices in these dates: FB, GOOG.",)
    assert stamps(loaded[0].frame)[-1] == "2003-12-31"
    assert not load_bars(DataConfig(sample="AAPL"), tmp_path)[0].notes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"file": "nothing.csv"}, "nothing.csv: no such file"),
        ({"file": "*.csv"}, "no price file matches"),
        ({"sample": "FB", "start": 2020}, "no prices from 2020-01-01; .* 2012-05-18 to 2013-03-01"),
        ({"sample": "FB", "symbols": "IBM"}, "holds only FB"),
        ({"sample": "FB", "timeframe": "1h"}, "FB has 1d bars"),
        ({}, "needs one of file, sample"),
    ],
)
def test_nothing_to_load(tmp_path, settings, message):
    with pytest.raises(DataError, match=message):
        lengths(tmp_path, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"file": "a.csv", "yahoo": "A"}, "one source"),
        ({"exchange": "kraken"}, "needs symbols"),
        ({"sample": "TSLA"}, "but no TSLA"),
        ({"start": "2021-01-01", "end": "2020-01-01"}, "is after end"),
        ({"start": "01/02/2020"}, "as 2024-01-31"),
        ({"timeframe": "hourly"}, "as 5m, 1h"),
        ({"timezone": "Mars/Olympus"}, "not a time zone"),
        ({"encoding": "rot13"}, "not an encoding"),
        ({"ccxt": {"apiKey": "x"}}, "is a credential"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValidationError, match=message):
        DataConfig(**settings)


def test_read_bars_checks_its_options():
    with pytest.raises(DataError, match="day_first"):
        read_bars("X.csv", day_first=True)


def test_glob_gives_a_symbol_a_file(tmp_path):
    PRICES.to_csv(tmp_path / "A.csv")
    PRICES[10:].to_csv(tmp_path / "B[1].csv")
    assert lengths(tmp_path, file="*.csv") == lengths(tmp_path, file=".") == {"A": 30, "B[1]": 20}
    assert lengths(tmp_path, file="B[1].csv") == {"B[1]": 20}


def test_files_named_for_periods_are_one_symbol(tmp_path):
    for month in ("2010-01", "2010-02"):
        PRICES.loc[month].to_csv(tmp_path / f"BTC-1d-{month}.csv")
    assert lengths(tmp_path, file="*.csv") == {"BTC-1d": 30}


def test_long_table_keeps_symbols_as_written(tmp_path):
    rows = [PRICES.assign(Ticker=symbol) for symbol in ("0050", "NA")]
    pd.concat(rows).sort_index(kind="stable").to_csv(tmp_path / "X.csv")
    assert lengths(tmp_path, file="X.csv") == {"0050": 30, "NA": 30}
    assert lengths(tmp_path, file="X.csv", symbols="NA") == {"NA": 30}


def test_symbol_in_another_case_is_the_same(load):
    bars = load(
        "symbol,date,close\nibm,2024-01-15,1\nIBM,2024-01-16,2\nIBM ,2024-01-17,3\nIBM,2024-01-18,3"
    )
    assert (bars.symbol, len(bars)) == ("IBM", 4)


def test_wide_table_of_closes(load):
    bars = load("date,AAPL,BRK-B\n2024-01-15,1,2\n", symbols="BRK-B")
    assert (bars.symbol, bars.frame["close"].tolist()) == ("BRK-B", [2])


@pytest.mark.parametrize(
    ("end", "last"),
    [
        (date(2010, 1, 5), "2010-01-05 23:00"),
        ("2010-01-05", "2010-01-05 23:00"),
        ("2010-01-05 09:00", "2010-01-05 09:00"),
        (datetime(2010, 1, 5, 9, tzinfo=UTC), "2010-01-05 18:00"),
    ],
)
def test_end_is_included(end, last):
    hourly = random_walk(100, freq="h").tz_localize("Asia/Tokyo")
    (bars,) = bars_from_frames(hourly, DataConfig(start="2010-01-05", end=end))
    assert stamps(bars.frame)[0] == "2010-01-05 00:00:00+09:00"
    assert stamps(bars.frame)[-1] == f"{last}:00+09:00"


def test_end_at_midnight_keeps_that_daily_bar():
    (bars,) = bars_from_frames(PRICES, DataConfig(end=datetime(2010, 1, 5)))
    assert stamps(bars.frame) == ["2010-01-04", "2010-01-05"]


FRAMES = {
    "clean": PRICES,
    "capitalised": PRICES.rename(columns=str.upper),
    "newest first": PRICES[::-1],
    "date column": PRICES.reset_index(names="Date"),
    "date objects": PRICES.set_axis(PRICES.index.date),
    "date text": PRICES.set_axis(PRICES.index.astype(str)),
    "epoch index": PRICES.set_axis(PRICES.index.asi8 // 10**9),
    "periods": PRICES.to_period("D"),
    "seconds": PRICES.set_axis(PRICES.index.as_unit("s")),
    "tokyo": PRICES.tz_localize(ZoneInfo("Asia/Tokyo")),
    "utc": PRICES.tz_localize(UTC),
    "nullable": PRICES.convert_dtypes(),
    "arrow": PRICES.reset_index().convert_dtypes(dtype_backend="pyarrow"),
    "objects": PRICES.astype(object),
    "text": PRICES.astype(str),
    "remarks": PRICES.assign(remark="fine"),
    "ticker level": pd.concat({"X": PRICES}, axis=1).swaplevel(axis=1),
    "ticker in index": pd.concat({"X": PRICES}),
}


@pytest.mark.parametrize("form", FRAMES)
def test_ordinary_frames(form):
    frame = FRAMES[form].copy()
    (bars,) = bars_from_frames(frame)
    pd.testing.assert_frame_equal(bars.frame, PRICES, check_freq=False)
    pd.testing.assert_frame_equal(frame, FRAMES[form])


@pytest.mark.parametrize("dtype", [float, "Float64", object])
def test_repairs_leave_the_users_frame_alone(dtype):
    frame = PRICES.assign(signal=1.0).astype(dtype)
    frame.iloc[3, 3] = frame.iloc[5, 0] = np.nan if dtype is float else pd.NA
    before = frame.copy()
    (bars,) = bars_from_frames({"A": frame})
    assert (bars.symbol, len(bars), sum(bars.repairs.values())) == ("A", 29, 2)
    assert bars.frame["signal"].eq(1).all()
    pd.testing.assert_frame_equal(frame, before)


def test_bars_do_not_follow_later_changes_to_the_frame():
    frame = PRICES.copy()
    (bars,) = bars_from_frames(frame)
    frame.iloc[0, 3] = 1
    assert bars.frame.iloc[0, 3] == PRICES.iloc[0, 3]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PRICES.reset_index(drop=True), "no column of dates"),
        (PRICES.drop(columns="close"), "no close"),
        (PRICES[:0], "no rows"),
        (PRICES.values, "not a pandas DataFrame"),
        ({}, "is empty"),
    ],
)
def test_unusable_frames(data, message):
    with pytest.raises(DataError, match=message):
        bars_from_frames(data)


def test_reading_a_file_imports_nothing_heavy(tmp_path):
    PRICES.to_csv(tmp_path / "X.csv")
    script = (
        "import sys, foretrade.feeds as feeds; assert 'pandas' not in sys.modules;"
        "feeds.read_bars('X.csv');"
        "assert not {'ccxt', 'yfinance', 'scipy', 'backtrader', 'requests'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_bars_outlast_changes_to_the_frame_that_they_came_from():
    frame = random_walk(50, 1).astype(float).copy()
    closes = frame["close"].tolist()
    (bars,) = bars_from_frames(frame)
    frame.iloc[3] = 1.0
    frame *= 2
    assert bars.columns["close"].tolist() == bars.frame["close"].tolist() == closes
    bars.frame.iloc[4] = 1.0
    assert frame["close"].iloc[4] == 2 * closes[4]


@pytest.mark.parametrize("kind", [float, int, np.float32])
def test_bars_outlast_changes_to_the_arrays_behind_a_frame(kind):
    dates, closes = PRICES.index.to_numpy("M8[ns]", copy=True), np.arange(100, 130, dtype=kind)
    (bars,) = bars_from_frames(pd.DataFrame({"date": dates, "close": closes}, copy=False))
    dates += np.timedelta64(400, "D")
    closes *= 2
    assert bars.index.equals(PRICES.index)
    assert bars.frame["close"].tolist() == list(range(100, 130))


def test_symbols_with_the_same_dates_are_each_put_in_order():
    frames = {name: random_walk(50, seed)[::-1] for seed, name in enumerate("AB")}
    for bars in bars_from_frames(frames):
        assert bars.frame["close"].tolist() == frames[bars.symbol]["close"].tolist()[::-1]
