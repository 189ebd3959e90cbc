from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from foretrade.feeds.load import bars_from_frames
from foretrade.feeds.time.periods import ArrivedBars
from foretrade.strategies import Context
from foretrade.strategies.expressions import ExpressionError, sharing
from foretrade.strategies.panel import Panel
from support.forecasting import closes


def named(**symbols):
    return [replace(bars, symbol=symbol) for symbol, bars in symbols.items()]


def ragged(seed, symbols=9, days=60):
    """Whole prices, so that there are ties, with late listings, delistings and missing days."""
    rng = np.random.default_rng(seed)
    index = pd.bdate_range("2024-01-01", periods=days, unit="ns")
    frames = {}
    for number in range(symbols):
        frame = pd.DataFrame({"close": rng.integers(20, 26, days), "sector": number % 3}, index)
        kept = frame.iloc[rng.integers(20) : days - rng.integers(20)].sample(
            frac=0.9, random_state=rng
        )
        frames[f"S{number}"] = (kept.sort_index() if number else frame).astype(float)
    return bars_from_frames(frames)


def long_form(bars, arrays):
    pairs = zip(bars, arrays, strict=True)
    return pd.concat({one.symbol: pd.Series(own, one.frame.index) for one, own in pairs})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("group", ["", ", sector"])
def test_cross_sections_match_pandas(seed, group):
    bars = ragged(seed)
    rows = pd.concat({one.symbol: one.frame for one in bars}, names=["symbol", "time"])
    peers = rows.groupby(["time", "sector"] if group else "time").close
    mean, count = peers.transform("mean"), peers.transform("count")
    expected = {
        "xs_rank": ((peers.rank() - 1) / (count - 1)).fillna(0.5),
        "xs_mean": mean,
        "xs_sum": peers.transform("sum"),
        "xs_zscore": ((rows.close - mean) / peers.transform("std")).fillna(0),
    }
    for name, right in expected.items():
        assert_allclose(long_form(bars, Panel(bars).values(f"{name}(close{group})")), right)


@pytest.mark.parametrize(
    "source",
    [
        "xs_rank(returns(3))",
        "sma(xs_zscore(returns(1), sector), 3)",
        "xs_mean(log(close)) - on(S3, rsi(3))",
        "on('1w', xs_rank(close / S0))",
    ],
)
def test_later_bars_and_later_listings_change_no_value(source):
    bars = ragged(4)
    whole = Panel(bars).values(source)
    assert np.isfinite(whole[0][30:40]).any()
    for end in bars[0].known_at[[0, 5, 12, 30, 44]]:
        cut = [one[: np.searchsorted(one.known_at, end, "right")] for one in bars]
        for part, full in zip(Panel(cut).values(source), whole, strict=True):
            assert_array_equal(part, full[: len(part)])


def test_an_unknown_value_or_group_is_left_out():
    panel = Panel(named(A=closes(1, 1), B=closes(2, 2), C=closes(3, 9)))
    assert_array_equal(panel.values("xs_rank(1 / (close - 9))"), [[1, 1], [0.5, 0], [0, nan]])
    assert_array_equal(panel.values("xs_mean(close, 0 / (close - 9))"), [[2, 1.5]] * 2 + [[2, nan]])


def test_markets_that_close_at_different_hours_see_each_others_last_close():
    def market(zone, *prices):
        bars = closes(*prices)
        return replace(bars, hours=replace(bars.hours, zone=pd.Timestamp(0, tz=zone).tz))

    east, west = market("Asia/Taipei", *range(1, 8)), market("America/New_York", *range(10, 80, 10))
    sums = Panel(named(EAST=east, WEST=west)).values("xs_sum(close)")
    assert_array_equal(sums, [[1, 12, 23, 34, 45, 56, 67], [11, 22, 33, 44, 55, 66, 77]])


def test_a_late_bar_changes_nothing_that_was_known_without_it():
    prompt, slow = named(A=closes(1, 2, 3, 4), B=closes(10, 20, 30, 40))
    arrived = np.r_[slow.known_at[:1], slow.known_at[-1] + [1, 2, 3]]
    arrivals = {(4, slow.timeframe): arrived}
    late = ArrivedBars("B", slow.frame, slow.timeframe, arrivals=arrivals, has_late=True)
    sums = Panel([prompt, late]).values("xs_sum(close)")
    assert_array_equal(sums, [[11, 2, 3, 4], [11, 24, 34, 44]])


def test_another_symbol_is_read_in_its_own_calendar_until_it_ends():
    coin = closes(*range(1, 9), freq="D")
    panel = Panel([*named(A=closes(*[1] * 20)), replace(coin, symbol="BTC/USDT"), *named(X=coin)])
    assert_array_equal(panel.values("diff(X, 1)")[0], [nan] + [1] * 14 + [nan] * 5)
    assert_array_equal(panel.values('on("BTC/USDT", close) + close')[0][:6], [2, 3, 4, 5, 6, 9])
    assert_array_equal(panel.values("X.high - close")[2], [1] * 8)
    with pytest.raises(ExpressionError, match="Did you mean `BTC/USDT`"):
        panel.values('on("BTC/USD", close)')


def test_symbols_of_different_timeframes_are_not_compared():
    with pytest.raises(ExpressionError, match="one `timeframe`"):
        Panel(named(A=closes(1, 2), B=closes(1, 2, freq="h"))).values("xs_rank(close)")


def test_a_caller_adds_names_and_functions():
    context = Context(functions={"plus": lambda frame, x, more=0: frame.close + x + more})
    panel = Panel(named(A=closes(1, 2), B=closes(3, 4)), context)
    panel = panel.with_names(forecast=[np.array([nan, 5]), np.array([nan, 1])])
    assert_array_equal(panel.values("xs_rank(forecast)"), [[nan, 1], [nan, 0]])
    assert_array_equal(panel.values("plus(forecast, more=2) + plus(1)"), [[nan, 12], [nan, 12]])
    with pytest.raises(ExpressionError, match="Did you mean `plus`"):
        panel.values("pluss(1)")


def test_panels_share_a_value_from_its_second_use_and_within_a_limit(monkeypatch):
    bars = named(A=closes(*range(1, 11)), B=closes(*range(11, 21)))
    monkeypatch.setattr(sharing, "MAX_BYTES", 2 * 8 * 10)
    context = Context(shared=sharing.SharedValues(bars))

    def values(source):
        return Panel(bars, context).values(source)

    first, second, third = (values("mean(2)") for _ in range(3))
    assert third[0] is second[0] is not first[0]
    assert [own[-1] for own in third] == [9.5, 19.5]
    assert Panel([bars[0][:5]], context).values("mean(2)")[0][-1] == 4.5
    values("mean(3)"), values("mean(3)")
    assert values("mean(2)")[0] is not third[0]
