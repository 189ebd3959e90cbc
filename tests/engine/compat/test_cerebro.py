"""The Cerebro's own behaviour: what it refuses, what it corrects and how a run ends."""

import pickle
import sys
from importlib.util import find_spec

import backtrader as bt
import pytest

from foretrade.engine import Cerebro
from foretrade.engine.backtesting.simulate import simulate
from foretrade.engine.core.config import BrokerConfig
from foretrade.feeds.bars import DAY, Bars
from foretrade.feeds.errors import UserError
from support.differential import Crossing, analyses, assert_same, feed, observe, run
from support.scripts import Script, frame, play

FLAT = frame([100] * 5)


class Live(bt.feeds.PandasData):
    def islive(self):
        return True


class Inverse(bt.CommInfoBase):
    def profitandloss(self, size, price, newprice):
        return size * (1 / price - 1 / newprice)


REFUSED = {
    "no option 'runonse'": lambda c: c.run(runonse=False),
    "no option 'stdstat'": lambda c: Cerebro(stdstat=False),
    "oldsync": lambda c: c.run(oldsync=True),
    "lookahead": lambda c: c.run(lookahead=2),
    "addstore": lambda c: c.addstore(object()),
    "add_order_history": lambda c: c.add_order_history([("2024-01-01", 1, 1)]),
    "set_fund_history": lambda c: c.set_fund_history([("2024-01-01", 1, 1)]),
    "BrokerBase": lambda c: c.setbroker(bt.BrokerBase()),
    "live feeds": lambda c: c.adddata(Live(dataname=FLAT)),
    "added twice": lambda c: c.adddata(c.datas[0]),
    "compensate": lambda c: c.datas[0].compensate(feed()),
    "interest_long": lambda c: c.broker.setcommission(interest=0.1, interest_long=True),
    "profitandloss": lambda c: c.broker.addcommissioninfo(Inverse()),
    "adjbartime": lambda c: c.replaydata(feed(), adjbartime=True),
    "only replaydata": lambda c: c.datas[0].addfilter(bt.filters.DayStepsFilter),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_supported_is_refused_by_name(name):
    with pytest.raises(UserError, match=name):
        observe([FLAT], len, setup=REFUSED[name])


@pytest.mark.parametrize("name", ["exec_type", "tradid", "Size", "prise", "trail_percent"])
def test_a_keyword_that_looks_like_an_order_term_is_not_taken_for_a_label(name):
    with pytest.raises(UserError, match=name):
        play([1, 1], {0: lambda s: s.buy(**{name: 1})})


def analyzed(bars, steps, *kinds):
    cerebro = Cerebro()
    cerebro.adddata(feed(bars))
    cerebro.addstrategy(Script, steps=steps)
    for kind in kinds:
        cerebro.addanalyzer(kind)
    return [analyzer.get_analysis() for analyzer in cerebro.run()[0].analyzers]


def test_a_withdrawal_is_not_a_loss():
    names = ("TimeReturn", "LogReturnsRolling", "AnnualReturn", "Returns", "DrawDown")
    steps = {1: lambda s: s.broker.add_cash(-1000), 2: lambda s: s.buy(size=9)}
    bars = frame([100, 100, 100, 100, 110])
    kinds = (getattr(bt.analyzers, name) for name in (*names, "TimeDrawDown"))
    daily, logged, annual, returns, drawdown, timed = analyzed(bars, steps, *kinds)
    assert list(daily.values()) == pytest.approx([0, 0, 0, 0, 0.01])
    assert list(logged.values()) == pytest.approx([0, 0, 0, 0, 0.00995], abs=1e-6)
    assert annual == {2024: pytest.approx(0.01)}
    assert returns["rtot"] == pytest.approx(0.00995, abs=1e-6)
    assert drawdown.max.drawdown == timed["maxdrawdown"] == pytest.approx(0)


def test_with_deposits_analyzers_report_what_they_do_for_a_fund():
    def pays_in(strategy):
        strategy.broker.add_cash(5000)
        strategy.buy(size=30)

    steps = dict.fromkeys((20, 90, 200), pays_in)
    results = []
    for fund in False, True:
        cerebro = Cerebro()
        cerebro.broker.set_fundmode(fund)
        cerebro.adddata(feed())
        cerebro.addstrategy(Script, steps=steps)
        cerebro.addanalyzer(bt.analyzers.Calmar, period=3)
        for kind in bt.analyzers.SharpeRatio, bt.analyzers.PeriodStats, bt.analyzers.VWR:
            cerebro.addanalyzer(kind, timeframe=bt.TimeFrame.Weeks)
        results.append(analyses(cerebro.run()[0]))
    assert_same(*results)


def test_trade_analyzer_with_no_closed_trade_and_with_an_even_one():
    (none,) = analyzed(FLAT, {}, bt.analyzers.TradeAnalyzer)
    assert (none.total.total, none.won.total, none["pnl"]["net"]["total"]) == (0, 0, 0)
    (held,) = analyzed(FLAT, {0: lambda s: s.buy()}, bt.analyzers.TradeAnalyzer)
    assert (held.total.open, held.total.closed, held.streak.won.longest) == (1, 0, 0)
    (even,) = analyzed(
        FLAT, {0: lambda s: s.buy(), 1: lambda s: s.close()}, bt.analyzers.TradeAnalyzer
    )
    assert (even.total.closed, even.won.total, even.pnl.net.total) == (1, 1, 0)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_stop_is_called_after_an_interruption(error):
    class Interrupted(bt.Strategy):
        def next(self):
            if len(self) == 4:
                raise error

        def stop(self):
            stopped.append(len(self))

    stopped = []
    with pytest.raises(error):
        run(Cerebro, lambda cerebro: cerebro.addstrategy(Interrupted))
    assert stopped == [4]


def test_orders_are_numbered_by_run_and_compare_sanely():
    for _ in range(2):
        strategy = play([1, 1], {0: lambda s: s.buy()})
        order = strategy.results[0]
        assert order.ref == 1
        assert order != None  # noqa: E711
        assert strategy.told[-1] in {order}
        assert strategy.broker.orderstatus(order) == order.Completed
        assert "Completed" in str(order)


def test_feeds_with_equal_closes_are_told_apart():
    def places(s):
        return [s.datas.index(data) for data in s.datas], s.data0 != s.data1

    assert observe([FLAT, FLAT], lambda s: (s.built, places(s)), places)[0] == (([0, 1], True),) * 2


def test_runstop_before_run():
    assert observe([FLAT], len, setup=Cerebro.runstop) == []


def test_with_a_broker_block_each_strategy_has_its_own_position():
    cerebro = Cerebro()
    cerebro.broker.configure({})
    cerebro.adddata(feed(FLAT))
    for _ in range(2):
        cerebro.addstrategy(Script, steps={0: lambda s: s.buy(size=10)})
    assert [strategy.position.size for strategy in cerebro.run()] == [10, 10]
    assert cerebro.broker.getposition(cerebro.datas[0]).size == 20


def test_trades_and_observers_that_are_read_late_follow_a_split():
    class Quiet(Script):
        notify_trade = bt.Strategy.notify_trade

    bars = frame([100, 100, 50, 60], split=[1, 1, 2, 1], dividend=0.0)
    steps = {0: lambda s: s.buy(size=10), 2: lambda s: s.close()}
    data = [Bars("A", bars, DAY, "raw")]
    strategy = simulate(data, Quiet, {"steps": steps}, BrokerConfig(commission=0)).strategy
    (trade,) = strategy._trades[strategy.data][0]
    assert (trade.isclosed, trade.pnl, trade.barlen) == (True, 200, 2)
    assert list(strategy.stats.broker.value.array) == [100_000] * 3 + [100_200]
    assert strategy.stats.trades.pnlplus[0] == 200


def test_shares_with_a_multiplier_are_marked_to_market():
    steps = {0: lambda s: s.buy(size=1), 2: lambda s: (s.broker.getvalue(), s.close())[0]}
    strategy = play([100, 100, 110, 110], steps, lambda broker: broker.setcommission(mult=100))
    assert strategy.results[2] == strategy.broker.getvalue() == 11_000


def test_an_open_trade_with_a_multiplier_returns_what_its_price_has():
    steps = {0: lambda s: s.buy(size=1)}
    strategy = play([100, 100, 110], steps, lambda broker: broker.setcommission(mult=100))
    _, (result,), closed = strategy.statement.trade_returns
    assert (len(closed), result) == (0, pytest.approx(0.1))


def test_a_future_needs_its_margin_and_is_closed_when_half_of_that_is_lost():
    def futures(broker):
        broker.setcommission(commission=1, margin=2000, mult=100)

    steps = {0: lambda s: s.buy(size=5), 1: lambda s: s.order_target_percent(target=0.9)}
    strategy = play([100, 100, 100, 84, 83, 50], steps, futures)
    assert strategy.statuses == ["rejected", "filled", "filled"]
    assert strategy.fills == [(4, 100), (-4, 83)]
    assert list(strategy.statement.equity.equity) == [10_000, 10_000, 9996, 3596, 3192, 3192]


def test_a_cerebro_pickles_without_counters():
    cerebro = Cerebro()
    cerebro.adddata(feed())
    cerebro.addstrategy(bt.strategies.MA_CrossOver)
    cerebro.run()
    saved = pickle.dumps(cerebro)
    assert b"itertools" not in saved
    twin = pickle.loads(saved)
    twin.run()
    assert twin.broker.getvalue() == cerebro.broker.getvalue() != 10_000


@pytest.mark.skipif(not find_spec("matplotlib"), reason="needs matplotlib")
@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_plotting_without_a_screen(tmp_path):
    def program(cerebro):
        cerebro.resampledata(cerebro.adddata(feed()), timeframe=bt.TimeFrame.Weeks)
        cerebro.addstrategy(Crossing)

    (strategy,) = run(Cerebro, program, exactbars=1)
    ((figure,),) = strategy.cerebro.plot(use="Agg")
    figure.savefig(tmp_path / "chart.png", dpi=30)
    drawn = [list(line.get_ydata()) for axes in figure.axes for line in axes.lines]
    assert list(strategy.stats.broker.value.array) in drawn


def test_plotting_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(UserError, match="needs matplotlib"):
        Cerebro().plot()
