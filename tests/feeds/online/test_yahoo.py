import time

import pandas as pd
import pytest

from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.fx import load_rate
from foretrade.feeds.live import Delisted, LiveFeeds, Silent
from foretrade.feeds.live.probe import probe
from foretrade.feeds.load import load_bars
from foretrade.feeds.online import fetch_history, retry
from foretrade.feeds.online.cache import CacheEntry
from support.fake_yahoo import FakeYahoo, seconds
from support.live import SteppedClock, run


@pytest.fixture
def yahoo(cache_folder, monkeypatch):
    with FakeYahoo().serving(cache_folder) as fake:
        monkeypatch.setattr(time, "time", fake.clock)
        monkeypatch.setattr(retry, "sleep", lambda seconds: None)
        yield fake


def fetch(**options):
    return fetch_history(DataConfig(**{"yahoo": "ACME", **options}))[0]


def load(**options):
    return load_bars(DataConfig(yahoo="ACME", **options), None)[0]


def test_a_split_and_a_dividend_count_once_raw_or_adjusted(yahoo):
    yahoo.trade_daily("ACME", "2024-06-10", [100, 98, 49, 49])
    yahoo.dividends, yahoo.splits = {"2024-06-11 09:30": 2}, {"2024-06-12 09:30": 2}
    raw = load(prices="raw").frame
    assert list(raw.index) == list(pd.date_range("2024-06-10", periods=4))
    assert raw["close"].tolist() == [100, 98, 49, 49]
    assert raw["volume"].tolist() == [1000] * 4
    assert raw["dividend"].tolist() == [0, 2, 0, 0]
    assert raw["split"].tolist() == [1, 1, 2, 1]
    assert load().frame.equals(raw)


@pytest.mark.parametrize("now", ["2024-06-17 11:00", "2024-06-17 20:00"])
def test_a_split_refreshes_the_cached_past(yahoo, now):
    yahoo.trade_daily("ACME", "2024-06-03", [100] * 10 + [50, 50])
    yahoo.splits = {"2024-06-17 09:30": 2}
    assert load().frame["close"].tolist() == [100] * 10
    yahoo.now = seconds(now)
    assert load().continuous["close"].nunique() == 1
    assert load(prices="raw").frame["close"].tolist()[:10] == [100] * 10
    yahoo.now = seconds("2024-06-18 20:00")
    assert load().frame["close"].tolist() == [100] * 10 + [50] * 2


def test_an_update_asks_only_for_the_last_days(yahoo):
    yahoo.trade_daily("ACME", "2024-06-03", range(100, 112))
    fetch()
    yahoo.now = seconds("2024-06-18 20:00")
    yahoo.requests.clear()
    assert fetch().frame["close"].tolist() == list(range(100, 112))
    (request,) = yahoo.requests
    assert request["period1"] > seconds("2024-06-09")


@pytest.mark.parametrize(("now", "bars"), [("12:00", 1), ("16:05", 1), ("16:30", 2)])
def test_todays_bar_waits_for_the_close(yahoo, now, bars):
    yahoo.trade_daily("ACME", "2024-06-13", [100, 101])
    yahoo.now = seconds(f"2024-06-14 {now}")
    assert len(fetch().frame) == bars


def test_the_cache_serves_without_yahoo(yahoo):
    yahoo.trade_daily("ACME", "2024-06-03", range(100, 110))
    fetch()
    yahoo.now, yahoo.faults = seconds("2024-07-01"), ["drop"] * 50
    assert len(load(end="2024-06-07")) == 5
    assert len(yahoo.faults) == 50
    assert "using the bars cached at 2024-06-15" in fetch().notes[0]


def test_faults_are_retried(yahoo):
    yahoo.trade_daily("ACME", "2024-06-13", [100, 101])
    yahoo.faults = ["html", "429", "429", "drop", "500", "500"]
    assert fetch().frame["close"].tolist() == [100, 101]
    assert not yahoo.faults


def test_minute_bars_come_in_pieces_with_each_action_once(yahoo):
    days = pd.bdate_range("2024-05-20", "2024-06-14").strftime("%Y-%m-%d")
    yahoo.closes["ACME"] = {f"{day} {at}": 10 for day in days for at in ("09:30", "15:00")}
    yahoo.dividends = {f"{day} 09:30": 0.1 for day in days}
    yahoo.now = seconds("2024-06-14 15:40")
    yahoo.closes["ACME"]["2024-06-14 15:39:58"] = 10  # the latest trade, as Yahoo appends it
    frame = fetch(timeframe="1m").frame
    assert list(frame.index.strftime("%H:%M%z")) == ["09:30-0400", "15:00-0400"] * 20
    assert frame["dividend"].tolist() == [0.1, 0] * 20


def test_intraday_bars_outlive_yahoos_limit_and_follow_a_split(yahoo):
    days = pd.bdate_range("2024-05-01", "2024-07-31").strftime("%Y-%m-%d")
    prices = [100 if day < "2024-07-15" else 25 for day in days]
    yahoo.closes["ACME"] = {f"{day} 09:30": price for day, price in zip(days, prices, strict=True)}
    yahoo.splits = {"2024-07-15 09:30": 4}
    fetch(timeframe="5m")
    yahoo.now = seconds("2024-07-31 20:00")
    assert fetch(timeframe="5m", start="2024-05-01").frame["close"].tolist() == prices
    with pytest.raises(DataError, match="keeps 5m bars for about 58 days"):
        fetch(timeframe="5m", start="2024-01-01")


def test_weeks_are_built_from_days(yahoo):
    yahoo.trade_daily("ACME", "2024-05-27", range(100, 115))
    assert load(timeframe="1w").frame["close"].tolist()[:2] == [104, 109]


def test_an_unknown_symbol_is_named(yahoo):
    with pytest.raises(DataError, match="does not know 'NOPE'"):
        fetch(yahoo="NOPE")


def test_daily_history_is_asked_for_at_most_99_years(yahoo):
    yahoo.trade_daily("ACME", "2023-06-01", range(100, 110))
    assert len(load(start="1900-01-01")) == len(load(start="2023-06-01")) == 10
    assert min(asked.get("period1", yahoo.now) for asked in yahoo.requests) > seconds("1925-06-14")


@pytest.mark.parametrize("listed_dividend", [1, 7])
def test_a_funds_capital_gain_counts_once_however_yahoo_lists_it(yahoo, listed_dividend):
    yahoo.trade_daily("ACME", "2024-06-10", [100, 93, 93])
    yahoo.kinds, ex_date = {"ACME": "MUTUALFUND"}, "2024-06-11 09:30"
    yahoo.dividends, yahoo.capital_gains = {ex_date: listed_dividend}, {ex_date: 6}
    assert load(prices="raw").frame["dividend"].tolist() == [0, 7, 0]
    assert load().continuous["close"].tolist() == pytest.approx([100] * 3)
    assert fetch().frame["adj_close"].tolist() == pytest.approx([93] * 3)


def test_pence_are_told_from_pounds_even_in_a_cache_that_lacks_the_currency(yahoo):
    yahoo.trade_daily("VOD.L", "2024-06-03", [70] * 10)
    yahoo.currencies = {"VOD.L": "GBp"}
    for _ in range(2):
        spec = fetch(yahoo="VOD.L", end="2024-06-07").instrument
        assert (spec.currency, spec.price_unit, spec.from_exchange) == ("GBP", 0.01, False)
        entry = CacheEntry("yahoo", "VOD.L 1d")
        del entry.facts["currency"]
        entry.frame = entry.frame.drop(columns="capital_gain")
        entry.save()


def test_a_future_is_known_offline_in_a_cache_that_lacks_its_kind(yahoo):
    yahoo.trade_daily("ES=F", "2024-06-03", [70] * 10)
    fetch(yahoo="ES=F", end="2024-06-07")
    entry = CacheEntry("yahoo", "ES=F 1d")
    del entry.facts["currency"], entry.facts["kind"]
    entry.save()
    yahoo.closes.clear()
    spec = fetch(yahoo="ES=F", end="2024-06-07").instrument
    assert (spec.kind, spec.currency) == ("future", None)


def test_a_rate_is_loaded_the_way_that_it_is_quoted_and_can_be_followed(yahoo):
    yahoo.trade_daily("USDTWD=X", "2024-06-12", [32, 32, 32, 40])
    rate = load_rate("TWD", "USD", DataConfig(yahoo="2330.TW", timeframe="1w"))
    assert rate[:2] == ("USD", "TWD")
    assert rate.worth("TWD", rate.bars.frame["close"].to_numpy()).tolist() == [1 / 32] * 3
    source = LiveFeeds(yahoo.clock).open(rate.data, None)
    source.start()
    yahoo.now = seconds("2024-06-18 02:00")
    assert [step.bars[0].close for step in source.poll()] == [40]
    with pytest.raises(DataError, match="Yahoo has no rate between XXX and USD"):
        load_rate("XXX", "USD", DataConfig(yahoo="ACME"))


def test_a_symbol_that_yahoo_drops_is_silent_and_after_two_weeks_delisted(yahoo):
    for symbol in ("ACME", "GONE"):
        yahoo.trade_daily(symbol, "2024-06-13", [100] * 20)
    clock = SteppedClock(yahoo.now)
    source = LiveFeeds(clock).open(DataConfig(yahoo=["ACME", "GONE"]), None)
    source.start()
    del yahoo.closes["GONE"]
    for day, bars, event in (("2024-06-18", 2, Silent), ("2024-07-02", 10, Delisted)):
        clock.now = yahoo.now = seconds(f"{day} 20:00")
        assert len(run(source, clock, 70)) == bars
        assert [(type(each), each.symbol) for each in source.events] == [(event, "GONE")]
        source.events.clear()


@pytest.mark.parametrize(
    ("now", "status"), [("09:50", "ok"), ("12:00", "failed"), ("20:00", "not tried")]
)
def test_a_live_check_expects_a_recent_bar_only_while_the_market_is_open(yahoo, now, status):
    yahoo.trade_daily("ACME", "2024-06-10", [100] * 5)
    yahoo.now = seconds(f"2024-06-14 {now}")
    history, live, _ = probe(DataConfig(yahoo="ACME"), None)
    assert (history.status, live.status) == ("ok", status)
    assert history.text.endswith("in USD")
