"""The feed over our own bars, which is copied from a blank one and borrows their arrays."""

import backtrader as bt
import numpy as np
import pandas as pd

from foretrade.engine import backtest
from foretrade.engine.compat.feeds.bars_feed import feed_for
from foretrade.feeds.load import bars_from_frames
from support import random_walk


def test_a_copied_feed_is_like_a_new_one_and_shares_nothing_that_changes():
    frame = random_walk(5).assign(score=1.0)
    first, second = map(feed_for, bars_from_frames({"A": frame, "B": frame}))
    made = type(first)(name="A", timeframe=bt.TimeFrame.Days)
    assert vars(first).keys() == {*vars(made), "_bars"}
    assert vars(first.p) == vars(made.p)
    assert first.close is first.line0 is first.lines.close
    assert first.close._owner is first
    for one, other in (first, second), (first.score, second.score):
        shared = [
            name
            for name, value in vars(one).items()
            if value is vars(other)[name] and not isinstance(value, int | str | None)
        ]
        assert shared == ([] if one is first else ["params", "p"])  # a line has no parameters


def test_only_symbols_with_the_same_stamps_share_their_times():
    frame = random_walk(9)
    frames = {
        name: frame.drop(frame.index[gap]) for name, gap in zip("ABC", (3, 3, 4), strict=True)
    }
    first, same, other = bars_from_frames(frames)
    assert same.known_at is first.known_at
    assert np.count_nonzero(other.known_at != first.known_at) == 1


def test_a_zone_that_cannot_be_hashed_is_no_obstacle():
    frame = random_walk(9)
    frame.index = pd.date_range("2024-01-02 10:00", periods=9, freq="min", tz="dateutil/Asia/Tokyo")
    portfolio = {"weights": {"A": 0.5, "B": 0.4}, "rebalance": 3}
    assert backtest(data={"A": frame, "B": frame}, portfolio=portfolio).summary["fills"] >= 2


def test_a_built_in_strategy_names_the_position_in_every_symbol():
    frames = {name: random_walk(20, seed) for seed, name in enumerate("ABC")}
    strategy = backtest(data=frames, rules={"enter": "close > 0"}, size={"units": 7}).strategy
    assert [data._name for data in strategy.datas] == [*strategy.getdatanames()] == [*"ABC"]
    assert [one.size for one in strategy.getpositionsbyname().values()] == [7, 7, 7]
    assert strategy.getpositionbyname("C").size == 7
