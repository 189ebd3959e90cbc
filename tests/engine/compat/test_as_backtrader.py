"""Programs that once went wrong here. The right value is stock backtrader's."""

from datetime import datetime, time
from math import nan

import backtrader as bt
import numpy as np
import pytest
from backtrader import Order

from foretrade.engine import Cerebro
from foretrade.feeds.errors import UserError
from support import random_walk
from support.differential import DAILY, OTHER, Crossing, Logged, agree, assert_same, feed, on_both
from support.scripts import frame, play


class Steps(Logged):
    """Calls `steps[n](self)` on its bar n, counted from 0, and logs what that gives."""

    params = (("steps", None),)

    def decide(self):
        if step := self.p.steps.get(len(self) - 1):
            given = step(self)
            self.log("gave", None if isinstance(given, Order) else given)


def scripted(frames, steps, setup=None, fills=1):
    def program(cerebro):
        cerebro.broker.setcash(10_000)
        for name, rows in zip("AB", frames, strict=False):
            cerebro.adddata(feed(frame(rows) if isinstance(rows, list) else rows), name=name)
        if setup:
            setup(cerebro.broker)
        cerebro.addstrategy(Steps, steps=steps)

    return agree(program, fills)


@pytest.mark.parametrize(("price", "shares"), [(100, 180), (104, 172)])
def test_leverage_multiplies_a_target(price, shares):
    steps = {0: lambda s: s.order_target_percent(target=0.9)}
    run = scripted([[price] * 3], steps, lambda broker: broker.setcommission(leverage=2))
    assert run.position.size == shares


def test_a_short_pays_for_a_long():
    def pair(s):
        s.order_target_percent(s.data0, -0.95)
        s.order_target_percent(s.data1, 0.95)

    run = scripted([[100] * 3] * 2, {0: pair}, fills=2)
    assert [run.getposition(data).size for data in run.datas] == [-95, 95]


def test_each_variant_keeps_its_own_broker():
    def program(cerebro):
        cerebro.optstrategy(Crossing, fast=[3, 5, 8])

    def alone(fast):
        return on_both(lambda cerebro: cerebro.addstrategy(Crossing, fast=fast))[1][0]

    cerebro = Cerebro(optreturn=False)
    cerebro.broker.setcash(100_000)
    cerebro.adddata(feed())
    program(cerebro)
    values = [run[0].broker.getvalue() for run in cerebro.run()]
    assert_same(values, [alone(fast).broker.getvalue() for fast in (3, 5, 8)])
    assert len(set(values)) == 3


def test_orders_have_their_class_price_and_status():
    def look(order):
        sides = isinstance(order, bt.BuyOrder), isinstance(order, bt.SellOrder)
        return *sides, order.price, order.created.price, order.getstatusname()

    steps = {
        0: lambda s: look(s.order_target_percent(target=0.5)),
        1: lambda s: look(s.sell(size=-5)),
        2: lambda s: look(s.order_target_value(target=0)),
    }
    run = scripted([[100, 101, 102, 103]], steps, fills=3)
    assert ("gave", (True, False, 100, 100, "Submitted")) in run.seen


class Predicted(bt.feeds.PandasData):
    lines = ("open", "high", "low", "close", "volume", "predicted")
    params = tuple(dict.fromkeys(lines, -1).items())


def test_a_feed_may_name_its_prices_again_beside_predictions():
    class Follow(Logged):
        def decide(self):
            self.order_target_size(target=10 * (self.data.predicted[0] > 0))

    def program(cerebro):
        cerebro.adddata(Predicted(dataname=DAILY.assign(predicted=OTHER.close.diff())))
        cerebro.addstrategy(Follow)

    agree(program)


@pytest.mark.parametrize("column", ["close", "open"])
def test_a_feed_that_is_not_traded_need_not_hold_prices(column):
    class Follow(Logged):
        def decide(self):
            self.order_target_size(target=10 * (getattr(self.data1, column)[0] > 0))

    def program(cerebro):
        cerebro.adddata(feed())
        cerebro.adddata(feed(OTHER.close.diff().to_frame(column)))
        cerebro.addstrategy(Follow)

    agree(program)


class Chooser:
    def __new__(cls, *datas, fast):
        return Crossing(*datas, fast=fast)


@pytest.mark.parametrize("factory", [Chooser, lambda *datas, fast: Crossing(*datas, fast=fast)])
def test_a_strategy_may_be_chosen_as_it_is_made(factory):
    assert isinstance(agree(lambda cerebro: cerebro.addstrategy(factory, fast=4)), Crossing)


@pytest.mark.parametrize("trades_early", [False, True])
def test_next_waits_for_every_symbol_and_prenext_may_trade(trades_early):
    class Rotation(bt.Strategy):
        def __init__(self):
            self.scores, self.picks = [bt.ind.ROC(data, period=5) for data in self.datas], []

        def prenext(self):
            if trades_early and len(self) > 5:
                self.hold(self.data0)

        def next(self):
            self.hold(self.datas[int(self.scores[1][0] > self.scores[0][0])])

        def hold(self, best):
            self.picks.append((len(self), best._name))
            for data in self.datas:
                self.order_target_size(data, 10 * (data is best))

    def program(cerebro):
        cerebro.adddata(feed(), name="A")
        cerebro.adddata(feed(OTHER[100:]), name="B")
        cerebro.addstrategy(Rotation)

    (ours,), (stock,) = on_both(program)
    assert ours.picks == stock.picks
    assert ours.picks[0][0] == (6 if trades_early else 106)
    assert_same(ours.broker.getvalue(), stock.broker.getvalue())


def test_a_symbol_that_never_has_enough_bars_leaves_prenext_to_trade():
    assert play({"A": [5] * 3, "B": []}, {0: lambda s: s.buy()}).fills == [(1, 5)]


def test_a_recursive_indicator_that_starts_before_the_first_bar_converges():
    class Smooth(bt.Indicator):
        lines = ("smooth",)

        def next(self):
            before = self.line[-1] if len(self) > 1 else self.data[-1]
            self.line[0] = (before + self.data[0]) / 2

    class Watch(bt.Strategy):
        def __init__(self):
            self.smooth = Smooth()

    (ours,), (stock,) = on_both(lambda cerebro: cerebro.addstrategy(Watch))
    assert ours.smooth.array[0] == DAILY.close.iloc[0] != stock.smooth.array[0]
    assert_same(list(ours.smooth.array[60:]), list(stock.smooth.array[60:]))


def test_a_price_alone_a_keyword_of_ones_own_and_a_nan_target():
    steps = {
        0: lambda s: s.order_target_percent(target=nan),
        1: lambda s: s.order_target_size(target=nan),
        2: lambda s: s.buy(price=s.data.close[0], ticker="X", stop_loss=1, qty=2).info["ticker"],
    }
    assert scripted([[100, 100, 100, 110]], steps).position.price == 110


@pytest.mark.parametrize(
    ("kind", "first", "then"), [(Order.Stop, 90, 108), (Order.Limit, 130, 111)]
)
def test_a_resting_order_can_be_moved(kind, first, then):
    def place(s):
        s.buy(size=10)
        s.exit = s.sell(size=10, exectype=kind, price=first)

    steps = {0: place, 2: lambda s: setattr(s.exit.created, "price", then)}
    run = scripted([[110, 110, 110, (110, 112, 105, 106)]], steps, fills=2)
    assert run.exit.executed.price == then


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.getposition(s.data).set(10, 100),
        lambda s: s.position.update(10, 100),
        lambda s: setattr(s.broker.getposition(s.data), "size", 10),
        lambda s: setattr(s.buy(exectype=Order.Limit, price=1).created, "size", 5),
    ],
)
def test_what_cannot_be_changed_is_refused(change):
    with pytest.raises(UserError, match=r"only through orders|cannot change"):
        play([100, 100], {0: change})


def test_a_share_of_the_bar_is_whole_and_a_commission_may_name_another_symbol():
    def setup(broker):
        broker.set_filler(bt.broker.fillers.FixedBarPerc(perc=10))
        broker.setcommission(commission=0.01, name="ABSENT")

    run = scripted([[(10, 10, 10, 10, 105)] * 5], {0: lambda s: s.buy(size=25)}, setup)
    assert list(run.broker.statement.fills.quantity) == [10, 10, 5]


def test_a_class_can_rebalance_in_one_call():
    steps = {0: lambda s: s.broker.rebalance({s.data0: 0.6, "B": 0.4})}
    assert play({"A": [100] * 2, "B": [50] * 2}, steps).fills == [(60, 100), (80, 50)]


def test_a_sell_bracket_with_a_size():
    def bracket(s):
        s.sell_bracket(size=10, price=100, stopprice=105, limitprice=95)

    run = scripted([[100, 100, 100, (100, 100, 94, 94)]], {0: bracket}, fills=0)
    assert run.broker.getvalue() == 10_050


def test_strategies_share_their_position():
    def program(cerebro):
        cerebro.addstrategy(Steps, steps={0: lambda s: s.buy(size=10)})
        cerebro.addstrategy(Steps, steps={0: lambda s: s.buy(size=5)})

    assert agree(program, 1).position.size == 15


def test_a_whole_target_is_sized_at_the_last_close():
    run = scripted([[100, 90]], {0: lambda s: s.order_target_percent(target=1)})
    assert run.position.size == 100


def test_a_close_order_waits_for_the_end_of_the_session():
    def program(cerebro):
        bars = frame([100, 101, 102, 103, 104], "2024-01-02 12:00", "h")
        cerebro.adddata(feed(bars, timeframe=bt.TimeFrame.Minutes, sessionend=time(15)))
        cerebro.addstrategy(Steps, steps={0: lambda s: s.buy(exectype=Order.Close)})

    assert agree(program, 1).position.price == 103


@pytest.mark.parametrize("options", [{}, {"boundoff": 1}])
def test_minutes_resample_alike(options):
    minutes = random_walk(201, seed=3).set_axis(frame([1] * 201, "2024-01-02 10:00", "min").index)

    def program(cerebro):
        cerebro.adddata(
            data := feed(minutes[: 200 if options else 201], timeframe=bt.TimeFrame.Minutes)
        )
        cerebro.resampledata(data, timeframe=bt.TimeFrame.Minutes, compression=5, **options)
        cerebro.addstrategy(Crossing)

    agree(program)


def test_a_yahoo_file_is_rounded_and_cut_alike(tmp_path):
    table = DAILY[["open", "high", "low", "close", "close", "volume"]]
    table.to_csv(path := tmp_path / "a.csv")
    last = datetime.combine(DAILY.index[200], time())

    def program(cerebro):
        cerebro.adddata(bt.feeds.YahooFinanceCSVData(dataname=str(path), todate=last))
        cerebro.addstrategy(Crossing)

    run = agree(program)
    assert len(run) == 200
    assert run.data.close[0] == np.round(DAILY.close.iloc[199], 2)


def test_a_strategy_with_two_bases():
    class Dated(bt.Strategy):
        def today(self):
            return self.datetime.date(0), len(self)

    class Both(Crossing, Dated):
        def decide(self):
            self.log("today", *self.today())
            super().decide()

    agree(lambda cerebro: cerebro.addstrategy(Both))


def test_writing_to_a_line_leaves_its_twin_and_its_source_alone():
    class Twins(bt.Indicator):
        lines = ("a", "b")

        def __init__(self):
            self.lines.a = self.lines.b = self.data.high - self.data.low

    class Writes(Logged):
        def __init__(self):
            super().__init__()
            self.twins, self.mean = Twins(), bt.ind.SMA(period=5)
            self.band = bt.ind.Envelope(self.mean)

        def decide(self):
            self.twins.a[0] = self.band.lines.src[0] = 0.0
            self.log("read", self.twins.b[0], self.mean[0])

    agree(lambda cerebro: cerebro.addstrategy(Writes), fills=0)


def test_a_line_that_a_subclass_names_again_is_the_one_that_is_read():
    class Doubled(bt.ind.Momentum):
        lines = ("momentum",)

        def __init__(self):
            self.lines[0] = self.data - self.data(-1)
            self.lines.momentum = 2 * self.data

    class Reads(Logged):
        def __init__(self):
            super().__init__()
            self.doubled = Doubled()

        def decide(self):
            self.log("read", self.doubled[0], self.doubled.momentum[0])

    agree(lambda cerebro: cerebro.addstrategy(Reads), fills=0)
