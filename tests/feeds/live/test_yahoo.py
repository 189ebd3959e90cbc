import pandas as pd
import pytest

from foretrade.engine import backtest
from foretrade.feeds.config import AdjustedDataConfig, DataConfig
from foretrade.feeds.errors import DataError, UserError
from foretrade.feeds.live import LiveFeeds, extra_columns
from foretrade.feeds.live.hours import hours_of
from support.fake_yahoo import ZONE, FakeYahoo, seconds
from support.live import run


@pytest.fixture
def yahoo(cache_folder):
    with FakeYahoo("2024-06-18 12:00").serving(cache_folder) as fake:
        yield fake


def source_of(yahoo, **options):
    return LiveFeeds(yahoo.clock).open(DataConfig(**{"yahoo": "ACME", **options}), None)


def run_until(source, yahoo, time):
    return [bar for step in run(source, yahoo, seconds(time) - yahoo.now) for bar in step.bars]


def test_daily_bars_are_asked_for_only_after_a_sessions_close(yahoo):
    yahoo.trade_daily("ACME", "2024-06-13", [100, 101, 102, 103])
    yahoo.trade_daily("ACME", "2024-06-20", [104, 105, 106])
    source = source_of(yahoo)
    assert source.start()[0].frame["close"].tolist() == [100, 101, 102]
    assert run_until(source, yahoo, "2024-06-18 16:29") == []
    yahoo.requests.clear()
    assert [bar.close for bar in run_until(source, yahoo, "2024-06-19 12:00")] == [103]
    assert source.health == ("market closed", None)  # Juneteenth
    assert source.due == seconds("2024-06-20 16:30")
    assert [bar.close for bar in run_until(source, yahoo, "2024-06-24 12:00")] == [104, 105]
    assert source.health == ("live", None)
    assert len(yahoo.requests) == 3


def test_bars_missed_before_a_split_come_as_they_traded(yahoo):
    yahoo.trade_daily("ACME", "2024-06-12", [100, 100, 98, 49, 24.5])
    yahoo.dividends = {"2024-06-14 09:30": 2}
    yahoo.splits = {"2024-06-17 09:30": 2, "2024-06-18 09:30": 2}
    source = source_of(yahoo)
    (empty,) = source.start({"ACME": source_of(yahoo).start()[0][:1]})
    assert (empty.prices, extra_columns(empty.frame)) == ("raw", ["dividend", "split"])
    bars = run_until(source, yahoo, "2024-06-18 17:00")
    assert [(bar.close, *bar.extra) for bar in bars] == [
        (100, 0, 1),
        (98, 2, 1),
        (49, 0, 2),
        (24.5, 0, 2),
    ]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_class_gets_bars_that_a_split_does_not_move(yahoo, is_late):
    yahoo.trade_daily("ACME", "2024-06-13", [100, 100, 100, 50])
    yahoo.trade_daily("ACME", "2024-06-20", [50, 50])
    yahoo.now = seconds("2024-06-17 20:00")
    source = LiveFeeds(yahoo.clock).open(AdjustedDataConfig(yahoo="ACME"), None)
    assert source.start()[0].prices == "adjusted"
    bars = run_until(source, yahoo, "2024-06-18 17:00") if is_late else []
    yahoo.splits = {"2024-06-18 09:30": 2}
    bars += run_until(source, yahoo, "2024-06-21 17:00")
    assert [bar.close for bar in bars] == [50 if is_late else 100, 100, 100], source.health


@pytest.mark.parametrize("timeframe", ["1d", pytest.param("1h", marks=pytest.mark.slow)])
def test_actions_that_are_listed_late_come_once_with_the_next_bar(yahoo, timeframe):
    yahoo.trade_daily("ACME", "2024-06-13", [100, 100, 100, 49])
    yahoo.trade_daily("ACME", "2024-06-20", [49, 49])
    yahoo.now = seconds("2024-06-17 20:00")
    source = source_of(yahoo, timeframe=timeframe)
    source.start()
    assert [bar.extra for bar in run_until(source, yahoo, "2024-06-18 17:00")] == [(0, 1)]
    yahoo.splits, yahoo.dividends = {"2024-06-18 09:30": 2}, {"2024-06-18 09:30": 1}
    assert [bar.extra for bar in run_until(source, yahoo, "2024-06-21 17:00")] == [(1, 2), (0, 1)]


def test_actions_of_days_whose_intraday_bars_are_gone_come_with_the_next_bar(yahoo):
    yahoo.trade_daily("ACME", "2024-03-04", [100] * 5 + [98] * 5 + [49] * 66)
    yahoo.now = seconds("2024-03-06 20:00")
    recorded = source_of(yahoo, timeframe="15m").start()[0]
    yahoo.dividends, yahoo.splits = {"2024-03-11 09:30": 2}, {"2024-03-18 09:30": 2}
    yahoo.now = seconds("2024-06-17 20:00")
    source = source_of(yahoo, timeframe="15m")
    source.start({"ACME": recorded})
    first, *later = run_until(source, yahoo, "2024-06-17 20:01")
    assert (first.close, *first.extra) == (49, 1, 2)  # 2 a share is 1 for each of two shares
    assert {bar.extra for bar in later} == {(0, 1)}


def test_a_future_is_refused_without_its_multiplier(yahoo):
    yahoo.trade_daily("ES=F", "2024-06-12", [100, 100, 102])
    yahoo.kinds["ES=F"] = "FUTURE"
    entry = {"data": {"yahoo": "ES=F"}, "rules": {"enter": "close > 0"}, "size": {"units": 1}}
    with pytest.raises(UserError, match="ES=F is a future, and its source gives no `multiplier`"):
        backtest(entry)
    result = backtest(entry, instruments={"ES=F": {"multiplier": 50}}, broker={"commission": 0})
    assert result.summary["final_equity"] == 100_000 + 2 * 50
    result = backtest(entry, instruments={"ES=F": {"kind": "spot"}}, broker={"commission": 0})
    assert result.summary["final_equity"] == 100_000 + 2


def test_a_future_that_is_only_a_benchmark_or_a_series_needs_no_multiplier(yahoo):
    yahoo.trade_daily("ES=F", "2024-06-11", [100, 100, 102, 110])
    yahoo.trade_daily("ACME", "2024-06-11", [10, 10, 11, 12])
    yahoo.kinds["ES=F"] = "FUTURE"
    entry = {"data": {"yahoo": "ACME"}, "size": {"units": 1}, "broker": {"commission": 0}}
    read = backtest(entry, series={"es": {"yahoo": "ES=F"}}, rules={"enter": "es > 0"})
    assert read.summary["final_equity"] == 100_000 + 2
    entry |= {"rules": {"enter": "close > 0"}, "benchmark": {"yahoo": "ES=F"}}
    for instruments in {}, {"ES=F": {"multiplier": 50}}:
        held = backtest(entry, instruments=instruments).summary["benchmark"]
        assert held["total_return"] == pytest.approx(0.1)
    with pytest.raises(UserError, match="gives no `multiplier`"):  # how many fees would it pay?
        backtest(entry, instruments={"ES=F": {"fee": 2.25}})


def test_an_unknown_currency_is_refused_where_it_can_matter(yahoo):
    for symbol in "ACME", "2330.TW", "VOD.L", "BTC-USD":
        yahoo.trade_daily(symbol, "2024-06-12", [100, 100, 132])
        yahoo.currencies[symbol] = None

    def gain(symbols, broker=None, **blocks):
        blocks |= {"rules": {"enter": "close > 0"}, "size": {"units": 1}}
        broker = {"commission": 0, **(broker or {})}
        result = backtest(data={"yahoo": symbols}, broker=broker, **blocks)
        return result.summary["final_equity"] - 100_000

    assert (gain("2330.TW"), gain(["ACME", "BTC-USD"])) == (32, 64)
    dollars = {"currency": "USD", "fx": {"USD/TWD": 32}}
    for symbols, blocks in (
        (["ACME", "2330.TW"], {}),
        ("2330.TW", {"broker": dollars}),
        ("2330.TW", {"benchmark": {"yahoo": "ACME"}}),
        ("ACME", {"benchmark": {"yahoo": "2330.TW"}}),
        ("VOD.L", {}),
    ):
        with pytest.raises(UserError, match=r"\.(TW|L)'s currency is not known"):
            gain(symbols, **blocks)
    stated = {"2330.TW": {"currency": "TWD", "commission": 0, "lot": 1}}
    assert gain(["ACME", "2330.TW"], dollars, instruments=stated) == pytest.approx(32 + 1, abs=0.02)


def test_intraday_bars_look_two_weeks_back_once_a_day(yahoo):
    days = pd.bdate_range("2024-06-03", "2024-06-18")
    yahoo.closes["ACME"] = {f"{day:%F} {hour}:30": 100 for day in days for hour in range(9, 16)}
    yahoo.now = seconds("2024-06-17 20:00")
    source = source_of(yahoo, timeframe="1h")
    source.start()
    yahoo.dividends, yahoo.requests = {"2024-06-03 09:30": 2}, []
    assert [bar.extra[0] for bar in run_until(source, yahoo, "2024-06-18 17:00")] == [2] + [0] * 6
    assert yahoo.requests[-1]["period1"] > seconds("2024-06-12")


def test_hourly_bars_follow_the_session_through_an_outage(yahoo):
    opens = [f"2024-06-{day} {hour}:30" for day in (17, 18, 20) for hour in range(9, 16)]
    yahoo.closes["ACME"] = {time: 100 + count for count, time in enumerate(opens)}
    source = source_of(yahoo, timeframe="1h")
    assert len(source.start()[0]) == 9
    assert [bar.close for bar in run_until(source, yahoo, "2024-06-18 12:30")] == [109]
    yahoo.faults = ["drop"] * 200
    assert run_until(source, yahoo, "2024-06-18 14:01") == []
    assert source.health.state == "stale"
    yahoo.faults = []
    assert [bar.close for bar in run_until(source, yahoo, "2024-06-18 17:00")] == [
        110,
        111,
        112,
        113,
    ]
    assert (source.health.state, source.due) == ("market closed", seconds("2024-06-20 10:30"))


@pytest.mark.parametrize(
    ("zone", "kind", "now", "opens", "closes"),
    [
        (ZONE, "EQUITY", "2024-07-03 08:00", "2024-07-03 09:30", "2024-07-03 13:00"),
        ("Asia/Hong_Kong", "INDEX", "2024-06-18 12:15", "2024-06-18 13:00", "2024-06-18 16:00"),
        ("Europe/London", "CURRENCY", "2024-06-15 12:00", "2024-06-17", "2024-06-18"),
        ("UTC", "CRYPTOCURRENCY", "2024-06-15 12:00", "2024-06-15", "2024-06-16"),
    ],
)
def test_half_days_lunch_breaks_and_weekends(zone, kind, now, opens, closes):
    now, opens, closes = (pd.Timestamp(time, tz=zone).value for time in (now, opens, closes))
    assert hours_of(zone, kind).period_at(now)[:2] == (opens, closes)


def test_a_timeframe_that_yahoo_lacks_is_refused(yahoo):
    with pytest.raises(DataError, match="1m, 2m, 5m"):
        source_of(yahoo, timeframe="4h").start()
