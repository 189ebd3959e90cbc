"""Orders that meet each other, partial fills, splits, limits and the broker's own exits."""

import decimal

import backtrader as bt
import pandas as pd
import pytest
from backtrader import Order

from foretrade.engine import Cerebro, backtest
from foretrade.engine.compat.arguments import OrderError
from foretrade.engine.compat.feeds.bars_feed import feed_for
from foretrade.feeds.bars import Bars
from foretrade.feeds.errors import UserError
from support.scripts import Script, frame, play


def thin(price, volume):
    return (price, price, price, price, volume)


def raw(rows, split=1.0, dividend=0.0):
    return frame(rows, split=split, dividend=dividend)


def signed(fills):
    quantity = fills.quantity.where(fills.side == "buy", -fills.quantity)
    return list(zip(quantity, fills.price, strict=True))


def follow(signal, rows, broker=None, **blocks):
    """A YAML strategy that is told when to go long (1), leave (0) and go short (-1)."""
    rules = {"enter": "signal == 1", "exit": "signal == 0", "short": "signal == -1"}
    broker = {"cash": 10_000, "commission": 0, "short": True, **(broker or {})}
    return backtest(data=frame(rows, signal=signal), rules=rules, broker=broker, **blocks)


def together(data, *scripts, risk=None):
    cerebro = Cerebro()
    cerebro.broker.configure({"cash": 10_000, "commission": 0}, risk)
    cerebro.adddata(feed_for(Bars("A", data, pd.Timedelta(days=1), "raw")))
    for steps in scripts:
        cerebro.addstrategy(Script, steps=steps)
    return cerebro.run()


def rivals(place, *orders):
    first = None
    for kind, price in orders:
        first = place(size=10, price=price, exectype=kind, oco=first)


def test_the_nearer_of_two_stops_fills():
    exits = {"stop_loss": 0.1, "trailing_stop": 0.05}
    result = follow([1, 9, 9], [100, 100, (100, 100, 85, 88)], size={"units": 10}, exits=exits)
    assert signed(result.fills) == [(10, 100), (-10, 95)]


def test_the_nearer_of_two_rival_limits_fills():
    steps = {0: lambda s: rivals(s.buy, (Order.Limit, 90), (Order.Limit, 95))}
    assert play([100, (100, 100, 85, 88)], steps).fills == [(10, 95)]


@pytest.mark.parametrize(("close", "fill"), [(108, (-10, 95)), (92, (10, 105))])
def test_a_breakout_both_ways_takes_the_side_that_loses(close, fill):
    def straddle(s):
        s.sell(size=10, price=95, exectype=Order.Stop, oco=s.buy(size=10, price=105, exectype=3))

    assert play([100, (100, 110, 90, close)], {0: straddle}).fills == [fill]


def test_a_reversal_in_parts_keeps_its_stop():
    rows = [100, 100, thin(100, 50), thin(100, 50), 100, (100, 100, 90, 90)]
    result = follow(
        [-1, 1, 9, 9, 9, 9],
        rows,
        {"volume_limit": 0.1},
        size={"units": 10},
        exits={"stop_loss": 0.05},
    )
    assert signed(result.fills) == [(-10, 100), (5, 100), (5, 100), (10, 100), (-10, 95)]


def test_a_stop_that_finds_no_volume_still_ends_its_entry_and_sells_all():
    bracket = {0: lambda s: s.buy_bracket(size=50, exectype=0, stopprice=95, limitprice=120)}
    run = play([100, (100, 100, 90, 90, 100), thin(90, 150), 90], bracket, volume_limit=0.1)
    assert run.fills == [(10, 100), (-10, 90)]


def test_a_stop_guards_until_the_exit_at_the_close():
    rows = [100, 100, (100, 100, 80, 80)]
    result = follow([1, 0, 9], rows, size={"units": 10}, exits={"stop_loss": 0.05}, fill="close")
    assert signed(result.fills) == [(10, 100), (-10, 95)]


def test_a_stop_survives_an_exit_that_was_called_off():
    rows = [100, 100, thin(100, 0), (100, 100, 90, 90)]
    result = follow([1, 0, 1, 9], rows, size={"units": 10}, exits={"stop_loss": 0.05})
    assert signed(result.fills) == [(10, 100), (-10, 95)]


def test_a_reversal_too_small_to_open_still_closes():
    result = follow(
        [1, 9, -1, 9], [100, 100, 300, 300], size={"percent": 1}, exits={"stop_loss": 0.05}
    )
    assert signed(result.fills) == [(1, 100), (-1, 300)]
    assert result.orders.reason.iloc[-1] == "its entry opened no position"


def test_a_target_is_not_overshot_when_a_stop_fills_first():
    steps = {
        0: lambda s: s.buy_bracket(size=10, exectype=0, stopprice=95, limitprice=120),
        1: lambda s: s.order_target_size(target=-10),
    }
    assert play([100, 100, 90], steps).fills == [(10, 100), (-10, 90), (-10, 90)]


def test_a_target_is_not_overshot_behind_a_refused_order():
    steps = {0: lambda s: (s.buy(size=150), s.order_target_size(target=-10))}
    assert play([100, 100], steps).fills == [(-10, 100)]


def test_the_last_of_two_targets_holds_though_it_fills_first():
    def both(s):
        s.order_target_size(target=10, exectype=Order.Close)
        s.order_target_size(target=30)

    assert play([100, (100, 105, 100, 105)], {0: both}).fills == [(20, 100), (10, 105)]


def test_a_close_waits_for_an_entry_that_fills_in_parts():
    steps = {0: lambda s: s.buy(size=30), 1: lambda s: s.close()}
    run = play([thin(100, 100)] * 8, steps, volume_limit=0.1)
    assert run.fills == [(10, 100)] * 3 + [(-10, 100)] * 3


def test_a_close_waits_for_an_entry_at_the_close():
    steps = {0: lambda s: (s.buy(size=10, exectype=Order.Close), s.close())}
    assert play([100, 101, 102], steps).fills == [(10, 101), (-10, 102)]


def test_a_reversal_by_size_that_lacks_margin_leaves_its_old_side():
    steps = {0: lambda s: s.buy(size=10), 1: lambda s: s.order_target_size(target=-500)}
    run = play([100] * 3, steps)
    assert run.fills == [(10, 100), (-10, 100)]
    assert run.reasons[1].startswith("cut from 510: not enough cash or margin")


def test_a_reversal_closes_an_odd_lot():
    steps = {0: lambda s: s.buy(size=10), 2: lambda s: s.order_target_value(target=-100)}
    run = play(raw([100, 100, 200, 200], split=[1, 1, 0.5, 1]), steps, lot=10)
    assert run.fills == [(10, 100), (-5, 200)]


def test_a_sale_smaller_than_a_lot_fits_a_thin_bar():
    steps = {0: lambda s: s.buy(size=100), 1: lambda s: s.close()}
    run = play([10, 10, thin(10, 600), thin(10, 600)], steps, lot=100, volume_limit=0.1)
    assert run.fills == [(100, 10), (-60, 10), (-40, 10)]


def test_legs_added_to_a_filled_entry_all_work():
    def guard(s):
        s.sell(size=10, price=95, exectype=Order.Stop, parent=s.results[0], transmit=False)
        s.sell(size=10, price=120, exectype=Order.Limit, parent=s.results[0])

    run = play([100, 100, (100, 100, 90, 90)], {0: lambda s: s.buy(size=10), 1: guard})
    assert run.fills == [(10, 100), (-10, 95)]


def test_an_all_in_order_that_runs_out_of_cash_in_parts_is_filled():
    steps = {0: lambda s: s.order_target_percent(target=1)}
    run = play([100, thin(100, 990), 101], steps, volume_limit=0.1)
    assert (run.fills, run.statuses) == ([(99, 100)], ["filled"])


def test_an_all_in_order_says_when_the_risk_limit_cut_it():
    run = play(
        [100] * 2, {0: lambda s: s.order_target_percent(target=1)}, risk={"max_position": 0.4}
    )
    assert run.reasons == ["cut from 100: above the `max_position` limit"]


def test_a_stop_may_use_the_funds_that_its_rival_reserved():
    def either(s):
        s.buy(
            size=90,
            price=105,
            exectype=Order.Stop,
            oco=s.buy(size=90, price=95, exectype=Order.Limit),
        )

    assert play([100, (100, 106, 99, 106)], {0: either}).fills == [(90, 105)]


def test_the_rest_of_a_partly_filled_limit_stays_reserved():
    steps = {
        0: lambda s: s.buy("A", 100, price=90, exectype=Order.Limit),
        1: lambda s: s.buy("B", 50),
    }
    data = {"A": [100, (100, 100, 89, 95, 100), 95, 90], "B": [100] * 4}
    run = play(data, steps, volume_limit=0.1)
    assert (run.fills, run.statuses) == ([(10, 90), (90, 90)], ["filled", "rejected"])


@pytest.mark.parametrize("sequence", [1, -1])
def test_a_sale_inside_the_bar_does_not_fund_another_symbol_inside_it(sequence):
    orders = [
        lambda s: s.sell("A", 100, price=110, exectype=Order.Limit),
        lambda s: s.buy("B", 90, price=105, exectype=Order.Stop),
    ]
    steps = {0: lambda s: s.buy("A", 100), 1: lambda s: [one(s) for one in orders[::sequence]]}
    run = play(dict.fromkeys("AB", (100, 100, (100, 111, 100, 110))), steps)
    assert run.fills == [(100, 100), (-100, 110)]


def test_a_price_below_one_tick_can_still_be_sold():
    steps = {0: lambda s: s.buy(size=50), 1: lambda s: s.close()}
    run = play([0.02, 0.02, 0.004], steps, tick=0.01, slippage=0.1)
    assert run.fills == [(50, 0.03), (-50, 0.0036)]


def test_a_stop_on_the_entry_day_pays_the_day_trade_rate():
    bracket = {0: lambda s: s.buy_bracket(size=1000, exectype=0, stopprice=95, limitprice=120)}
    run = play([100, (100, 100, 90, 90)], bracket, market="taiwan", cash=1e6)
    assert run.statement.totals["tax"] == 95_000 * 0.0015


def test_a_stop_on_the_entry_day_waits_for_the_next_open_under_t_plus_one():
    bracket = {0: lambda s: s.buy_bracket(size=100, exectype=0, stopprice=95, limitprice=120)}
    run = play([100, (100, 100, 90, 90), 97], bracket, market="china", cash=1e6)
    assert run.fills == [(100, 100), (-100, 97)]


def test_the_smallest_value_counts_at_the_limit():
    run = play(
        [100] * 2, {0: lambda s: s.buy(size=1, price=40, exectype=Order.Limit)}, min_value=50
    )
    assert run.reasons == ["below the smallest order value, 50"]


@pytest.mark.parametrize("exit_", ["stop_loss", "trailing_stop"])
def test_a_moved_stop_lies_on_a_tick(exit_):
    rows = [100, 103, (103, 103, 90, 90)]
    result = follow([1, 9, 9], rows, {"tick": 0.5}, size={"units": 10}, exits={exit_: 0.033})
    assert signed(result.fills) == [(10, 103), (-10, 99.5)]  # 103 x 0.967 = 99.601


def test_exits_sell_whole_lots_after_a_fee_in_the_coin():
    broker = {"commission": 0.0015, "fee_in_asset": True, "lot": 0.001}
    rows = [100, 100, (100, 100, 90, 90)]
    result = follow([1, 9, 9], rows, broker, size={"units": 1}, exits={"stop_loss": 0.05})
    assert signed(result.fills) == [(0.9985, 100), (-0.998, 95)]


def test_a_stop_also_sells_the_lot_that_earlier_dust_has_made():
    broker = {"commission": 0.0015, "fee_in_asset": True, "lot": 0.001}
    rows = [100, (100, 100, 90, 90)] * 2
    result = follow([1, 9, 1, 9], rows, broker, size={"units": 1}, exits={"stop_loss": 0.05})
    assert signed(result.fills)[2:] == [(0.9985, 100), (-0.999, 95)]


def test_a_bad_order_that_the_strategy_catches_leaves_no_trace():
    def bad(s):
        with pytest.raises(OrderError, match="price"):
            s.buy(size=1, price=-1, exectype=Order.Limit)
        with pytest.raises(OrderError, match="oco"):
            s.buy(size=1, oco=[])

    assert play([100] * 2, {0: bad}).statuses == []


def test_a_strategys_own_exit_does_not_double_a_margin_call():
    steps = {0: lambda s: s.sell(size=200), 2: lambda s: s.buy(size=200)}
    assert play([100, 100, 120, 20], steps).fills == [(-200, 100), (200, 20)]


def test_a_strategys_own_exit_opens_nothing_during_a_halt():
    steps = {0: lambda s: s.buy(size=100), 2: lambda s: s.sell(size=100)}
    run = play([100, 100, 80, 80], steps, risk={"max_drawdown": 0.1})
    assert run.fills == [(100, 100), (-100, 80)]


@pytest.mark.parametrize("limit", ["daily_loss", "max_drawdown"])
def test_a_withdrawal_is_no_loss_to_the_risk_limits(limit):
    steps = {0: lambda s: (s.broker.add_cash(-5000), s.buy(size=50))}
    run = play([100, 100, 95, 80, 80], steps, risk={limit: 0.1})
    assert run.fills == [(50, 100), (-50, 80)]


def test_last_years_tax_is_no_daily_loss():
    steps = {0: lambda s: s.buy(size=100), 1: lambda s: s.close(), 3: lambda s: s.buy(size=1)}
    bars = frame([100, 100, 200, 200, 200], start="2023-12-29")
    run = play(bars, steps, risk={"daily_loss": 0.05}, capital_gains={"rate": 0.3})
    assert (run.statuses, run.broker.getvalue()) == (["filled"] * 3, 17_000)


def test_a_short_through_a_split_and_a_dividend_with_every_cost():
    bars = frame([100, 100, 49, 40], split=[1, 1, 2, 1], dividend=[0, 0, 1, 0])
    steps = {0: lambda s: s.sell(size=50), 2: lambda s: s.close()}
    costs = {"commission": 0.001, "slippage": 0.01, "borrow_rate": 0.365}
    run = play(bars, steps, capital_gains={"rate": 0.2}, **costs)
    gain = 50 * 99 * 0.999 - 100 * 40.4 * 1.001
    assert run.fills == [(-50, 99), (100, 40.4)]
    assert run.statement.equity.equity.iloc[-1] == pytest.approx(10_000 + (gain - 100) * 0.8 - 9.9)


def test_each_notice_of_an_order_in_parts_shows_its_own_total():
    rows = [100, thin(100, 100), thin(110, 100), thin(120, 100)]
    run = play(rows, {0: lambda s: s.buy(size=30)}, volume_limit=0.1)
    shown = [(o.executed.size, o.executed.price, o.executed.remsize) for o in run.told[2:]]
    assert shown == [(10, 100, 20), (20, 105, 10), (30, 110, 0)]


def test_losing_everything_is_reported():
    run = play([100, 100, 300, 300], {0: lambda s: s.sell(size=100)})
    assert run.broker.getvalue() == -10_000
    assert any("lost everything" in note for note in run.statement.notes)


def test_the_largest_position_counts_all_strategies():
    steps = {0: lambda s: s.buy(size=30)}
    first, second = together(raw([100] * 2), steps, steps, risk={"max_position": 0.4})
    assert (first.position.size, second.position.size) == (30, 10)


def long_and_short(leave):
    """One strategy is long 80 and the other short 80, so the account has nothing."""
    long = {n: lambda s: s.buy(size=40) for n in (0, 1)} | {3: leave}
    return long, {n: lambda s: s.sell(size=40) for n in (0, 1)}


EXITS = pytest.mark.parametrize("leave", [lambda s: s.close(), lambda s: s.sell(size=80)])


@EXITS
def test_one_strategys_exit_cannot_open_more_than_the_largest_position(leave):
    first, second = together(raw([100] * 6), *long_and_short(leave), risk={"max_position": 0.5})
    assert (first.position.size, second.position.size) == (30, -80)


@EXITS
def test_exits_that_offset_each_other_pass_the_largest_position(leave):
    long, short = long_and_short(leave)
    short[3] = lambda s: s.close()
    first, second = together(raw([100] * 6), long, short, risk={"max_position": 0.5})
    assert (first.position.size, second.position.size) == (0, 0)


def test_one_strategys_exit_cannot_buy_more_than_the_account_can_pay_for():
    long = {n: lambda s: s.buy(size=90) for n in (0, 1)}
    short = {0: lambda s: s.sell(size=90), 2: lambda s: s.close()}
    first, second = together(raw([100] * 5), long, short)
    assert (first.position.size, second.position.size) == (180, -90)
    assert second.told[-1].status == Order.Margin
    assert first.statement.equity.cash.min() == 1000


def test_the_brokers_own_exits_end_every_strategys_position():
    long = {n: lambda s: s.buy(size=40) for n in (0, 1, 2)}
    short = {n: lambda s: s.sell(size=40) for n in (0, 1)}
    risk = {"max_position": 0.5, "max_drawdown": 0.1}
    first, second = together(raw([100] * 4 + [60] * 3), long, short, risk=risk)
    assert (first.position.size, second.position.size, first.broker.getcash()) == (0, 0, 8400)


@pytest.mark.parametrize(("other", "left", "paid"), [(15, 1, 20), (-15, -1, 0)])
def test_a_split_rescales_each_strategys_own_position(other, left, paid):
    scripts = [{0: lambda s, size=size: s.order_target_size(target=size)} for size in (15, other)]
    first, second = together(raw([2, 2, 20], split=[1, 1, 0.1]), *scripts)
    assert (first.position.size, second.position.size) == (1, left)
    assert first.statement.flows.amount.sum() == paid
    assert first.broker.getvalue() == 10_000


def test_a_position_that_a_reverse_split_pays_out_is_a_finished_trade():
    run = play(raw([2, 2, 3, 30], split=[1, 1, 1, 0.1]), {0: lambda s: s.buy(size=5)})
    assert run.statement.trades[["side", "profit"]].values.tolist() == [["long", 5]]


def test_a_fractional_order_keeps_its_fraction_through_a_split():
    run = play(raw([90, 60], split=[1, 1.5]), {0: lambda s: s.buy(size=0.5)}, lot=0)
    assert run.fills == [(0.75, 60)]


def test_cheat_on_close_trades_before_the_split_and_the_dividend():
    bars = raw([100, 49], split=[1, 2], dividend=[0, 1])
    run = play(bars, {0: lambda s: s.buy(size=10)}, lambda broker: broker.set_coc(True), lot=1)
    assert (run.fills, run.position.size, run.broker.getvalue()) == ([(10, 100)], 20, 10_000)


def test_cheat_on_close_gets_that_price_for_one_fill_only():
    rows, steps = [100, thin(110, 100), thin(120, 100)], {0: lambda s: s.buy(size=20)}
    run = play(rows, steps, lambda broker: broker.set_coc(True), volume_limit=0.1)
    assert run.fills == [(10, 100), (10, 120)]


def test_a_target_placed_at_the_open_is_not_sized_by_that_bars_close():
    class AtTheOpen(bt.Strategy):
        def next_open(self):
            if len(self.data) == 2:
                self.order_target_percent(target=0.5)

    cerebro = Cerebro(cheat_on_open=True)
    cerebro.adddata(bt.feeds.PandasData(dataname=frame([100, (100, 100, 50, 50), 50])))
    cerebro.addstrategy(AtTheOpen)
    assert cerebro.run()[0].position.size == 50


def test_shares_bought_on_a_symbols_last_day_are_settled_under_t_plus_one():
    data = {"A": [10] * 6, "B": [10, 10]}
    run = play(data, {0: lambda s: s.buy("B", 100)}, market="china", delisted_after=0)
    assert run.fills == [(100, 10), (-100, 10)]


def test_an_order_for_an_ended_symbol_does_not_claim_a_settlement():
    run = play({"A": [10] * 6, "B": [10, 10]}, {1: lambda s: s.buy("B", 1)}, delisted_after=0)
    assert run.reasons == ["the symbol's data ended"]


def test_the_funds_follow_each_short_of_one_rebalance():
    def all_three(s):
        return [s.sell(name, 80) for name in "ABC"], s.sell("C", 40)

    run = play(dict.fromkeys("ABC", (100, 100)), {0: all_three})
    assert run.statuses == ["filled", "filled", "rejected", "filled"]
    assert run.reasons[2].endswith("needs 4,000.00, has 2,000.00")


def test_an_absurd_size_is_refused():
    run = play([100] * 2, {0: lambda s: (s.buy(size=1e15), s.sell(size=1e40))}, lot=0.001)
    assert run.statuses == ["rejected"] * 2


@pytest.mark.parametrize("lot", [0, 1])
@pytest.mark.parametrize(("buy", "sell"), [(1e-9, 2e-9), (1, 1e9)])
def test_huge_amounts_still_add_up(buy, sell, lot):
    broker = {"cash": 1e15, "commission": 0.001, "lot": lot, "capital_gains": {"rate": 0}}
    result = follow([1, 0, 1, 0, 9], [buy, buy, sell, buy, sell], broker)
    assert result.positions.empty
    growth = sell / buy * 0.999 / 1.001
    assert result.summary["final_equity"] == pytest.approx(1e15 * growth**2, rel=1e-9)


def test_a_lowered_decimal_precision_is_named():
    with decimal.localcontext(prec=8), pytest.raises(UserError, match="precision"):
        play([100] * 2, {0: lambda s: s.buy(size=10)}, market="us")
