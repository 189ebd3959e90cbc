"""The prices that were traded, with their dividends and splits, wherever a source tells them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from foretrade.feeds.bars import OHLCV, PRICES, PRICES_RESTORED, SCALED, Prices
from foretrade.feeds.checks import drop_rows
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.implied import adjustment_factor, implied_actions, steps_of
from foretrade.feeds.splits import (
    SPLIT_SLACK,
    is_visible,
    locate_splits,
    refuse_misdated,
    restate_split_bars,
)
from foretrade.feeds.table import Floats, Table
from foretrade.feeds.time.clock import DAY_NS, time_index
from foretrade.feeds.time.timeframe import DAY

_ACTIONS = ("dividend", "split", "stock_splits")
_ADJUSTED = ("adj_open", "adj_high", "adj_low", "adj_close", "adj_volume")
_SPLITS_RUNNING = 3


def settle_prices(table: Table, config: DataConfig, actions: Table | None) -> tuple[Table, Prices]:
    """The rows and what their prices are. Only raw ones keep `dividend` and `split`.

    Actions are checked against all the source's rows, so that `start` and `end` change no bar.
    """
    if not (actions or table.columns.keys() & {*_ACTIONS, *_ADJUSTED}):
        return table, "adjusted" if config.prices == "adjusted" else "as given"
    if table.uncut is None:
        return table, _settle(table, config, actions)
    whole, rows = _with_cut_rows(table, table.uncut)
    prices = _settle(whole, config, actions)
    return whole.take(rows), prices


def _with_cut_rows(table: Table, uncut: Table) -> tuple[Table, slice]:
    """The checked rows between the usable ones that `start` and `end` left out, and their place."""
    uncut = replace(uncut, repairs=Counter())
    uncut = uncut.take(np.r_[True, np.diff(uncut.index.asi8) > 0])
    close = uncut.columns["close"]
    uncut = drop_rows(uncut, ~(np.isfinite(close) & (close > 0)))
    stamps, own = uncut.index.asi8, table.index.asi8
    first, last = stamps.searchsorted(own[0]), stamps.searchsorted(own[-1], "right")

    def joined(name: str) -> Floats:
        values = uncut.columns.get(name, uncut.columns["close"])
        if name in (*OHLCV, "adj_close"):
            stand_in = np.nan if name == "adj_close" else uncut.columns["close"]
            values = np.where(np.isfinite(values) & (values > 0), values, stand_in)
        return np.r_[values[:first], table.columns[name], values[last:]]

    index = time_index(np.r_[stamps[:first], own, stamps[last:]], table.index.tz)
    whole = replace(table, index=index, columns={name: joined(name) for name in table.columns})
    return whole, slice(first, first + len(table))


def _settle(table: Table, config: DataConfig, actions: Table | None) -> Prices:
    columns, recorded = table.columns, table.recorded
    own = {name: columns.pop(name) for name in _ACTIONS if name in columns}
    # The adjusted columns go: their level tells of later events.
    adjusted = {name: columns.pop(name) for name in _ADJUSTED if name in columns}.get("adj_close")
    factor = None if adjusted is None else adjustment_factor(table, adjusted)
    if not (actions or own) and factor is None:
        return "adjusted" if config.prices == "adjusted" else "as given"
    dividend, listed = _on_bars(actions, table) if actions else _neutral(own, len(table))
    _check_splits(table, listed)
    shown, hidden, unsure = locate_splits(table, listed, factor)

    stays_raw = recorded is not None and recorded.prices == "raw"
    was_as_traded = stays_raw and recorded is not None and PRICES_RESTORED not in recorded.repairs
    # yfinance restates its prices for splits, and unless it gives an adjusted close, for dividends.
    is_yfinance = "stock_splits" in own and not (actions or is_visible(shown).any())
    is_yfinance &= factor is not None or not was_as_traded
    if (hidden != 1).any() and not is_yfinance:
        refuse_misdated(table, shown, hidden)
    if is_yfinance:
        shown, hidden = np.ones(len(table)), listed
    elif (hidden != 1).any() and (shown == 1).all():
        hidden = hidden * unsure
    else:
        shown = shown * unsure
    is_restated = bool((hidden != 1).any())

    if factor is None and is_restated and not is_yfinance:
        if actions:
            raise _adjusted_already(table, actions, hidden)
        if (shown == 1).all() and (dividend.any() or was_as_traded):
            note = f"{table.symbol}'s dividends and splits are in its prices already."
            table.notes.append(note)
            return "adjusted"
    tells_nothing = not (actions or dividend.any() or (listed != 1).any())
    tells_nothing &= is_yfinance if factor is None else bool(np.abs(factor - 1).max() < 1e-6)
    if tells_nothing and not stays_raw and (factor is None or config.prices != "raw"):
        return "adjusted"

    if is_yfinance and factor is None:
        _scale(table, _without_dividends(columns["close"], dividend))
    if is_restated:
        later = np.cumprod(hidden[::-1])[::-1] / hidden
        _scale(table, later)
        dividend = dividend * later if is_yfinance else dividend
        factor = None if factor is None else factor / later
    if is_restated or is_yfinance:
        table.repairs[PRICES_RESTORED] = len(table)
        # The last digits are noise, which could tip a comparison of two equal prices.
        decimals = 10 - int(np.log10(columns["close"].min()))
        columns.update({name: columns[name].round(decimals) for name in PRICES})
        dividend = dividend.round(decimals)
    split = shown * hidden
    if factor is not None:
        implied, all_splits, fits = implied_actions(columns["close"], factor, split)
        if not (fits or actions or own or stays_raw or config.prices == "raw"):
            return _adjusted(table, factor)
        dividend = _as_paid(table, actions, dividend, implied)
        dividend, split = _completed(table, (dividend, split), (implied, all_splits))
    elif actions:
        _check_scale(table, actions, dividend)
    _check_dividends(table, dividend, split)
    restate_split_bars(table, split)
    _open_ex_dividend(table, dividend)
    columns.update(dividend=dividend, split=split)
    return "raw"


def _open_ex_dividend(table: Table, dividend: Floats) -> None:
    """A week opens before its dividend, but the broker pays first. So take it off the open."""
    if table.timeframe > DAY:
        open_, high, low, close = (table.columns[name] for name in PRICES)
        paid = np.where((open_ == close) | (dividend >= open_), 0, dividend)
        high = np.max([open_ - paid, close, high - paid], axis=0)
        table.columns.update(open=open_ - paid, high=high, low=np.minimum(low, open_ - paid))


def _adjusted(table: Table, factor: Floats) -> Prices:
    restate_split_bars(table, steps_of(factor))
    _scale(table, factor)
    table.notes.append(
        f"No dividends or splits explain {table.symbol}'s adjusted close, so it is traded on "
        "adjusted prices. Give `actions` to trade the real ones."
    )
    return "adjusted"


def _completed(
    table: Table, listed: tuple[Floats, Floats], implied: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """The listed dividends and splits, with those that only the adjusted close has."""
    (dividend, split), stamps = listed, table.index.asi8
    paid, slack = stamps[dividend > 0], SPLIT_SLACK * DAY_NS
    is_listed = paid.searchsorted(stamps - slack) < paid.searchsorted(stamps + slack, "right")
    # A large dividend steps the adjusted close as a split would.
    extra = implied[1] / split
    is_paid = np.abs(np.log(extra / (1 + dividend / table.columns["close"]))) < np.log(extra) / 2
    extra[is_paid] = 1
    missed = (implied[0] > 0) & ~is_listed
    if dividend.any() or (split != 1).any():
        table.count("dividends taken from the adjusted close", missed.sum())
        table.count("splits taken from the adjusted close", (extra != 1).sum())
    return np.where(missed, implied[0], dividend), split * extra


def _without_dividends(close: Floats, dividend: Floats) -> Floats:
    """What undoes Yahoo's adjustment, which scales earlier bars by 1 - dividend / last close."""
    steps, later = np.ones(len(close)), 1.0
    for row in np.flatnonzero(dividend[1:] > 0)[::-1]:
        steps[row] = 1 + dividend[row + 1] / (close[row] * later)
        later *= steps[row]
    return np.cumprod(steps[::-1], dtype=np.float64)[::-1]


def _scale(table: Table, factor: Floats) -> None:
    """Scale the prices, and the volume inversely, so that the value traded stays true."""
    for name in table.columns.keys() & SCALED:
        table.columns[name] = table.columns[name] * factor
    table.columns["volume"] = table.columns["volume"] / factor


def _neutral(columns: dict[str, Floats], rows: int) -> tuple[Floats, Floats]:
    """Dividends and splits with 0 and 1 on the days that have none."""
    dividend = _or_zero(columns["dividend"]) if "dividend" in columns else np.zeros(rows)
    if (split := columns.get("split", columns.get("stock_splits"))) is None:
        return dividend, np.ones(rows)
    split = _or_zero(split)
    return dividend, split if split.all() else np.where(split == 0, 1.0, split)


def _or_zero(values: Floats) -> Floats:
    return values if np.isfinite(values).all() else np.nan_to_num(values)


def _on_bars(actions: Table, table: Table) -> tuple[Floats, Floats]:
    """Put each action on the first bar of its date or after. Those outside the bars are moot."""
    if table.timeframe > DAY:
        raise DataError(
            f"{table.origin}: bars longer than a day do not show which of their prices came before "
            f"an action in {actions.origin}; give daily bars, and set `timeframe`"
        )
    days, dates = table.sessions(), actions.sessions()
    rows = np.searchsorted(days, dates)
    within = (dates >= days[0]) & (rows < len(table))
    amounts, ratios = _neutral(actions.columns, len(actions))
    dividend, split = np.zeros(len(table)), np.ones(len(table))
    np.add.at(dividend, rows[within], amounts[within])
    np.multiply.at(split, rows[within], ratios[within])
    return dividend, split


def _check_splits(table: Table, split: Floats) -> None:
    if (wrong := (split < 1e-6) | (split > 1e6)).any():
        raise table.error(wrong.argmax(), f"a split of {split[wrong.argmax()]:g} cannot be")
    rows = np.flatnonzero(split != 1)
    running = rows[_SPLITS_RUNNING:] - rows[:-_SPLITS_RUNNING] == _SPLITS_RUNNING
    if running.any():
        row = rows[running.argmax()]
        raise table.error(
            row,
            f"the split is {split[row]:g} here and on the next rows too, like a running adjustment "
            "factor. Give a split on its own day alone, or ignore it with `columns: {split: null}`",
        )


def _check_dividends(table: Table, dividend: Floats, split: Floats) -> None:
    close = table.columns["close"]
    before = np.append(close[0] + abs(dividend[0]), close[:-1] / split[1:])
    if (wrong := (dividend < 0) | (dividend >= before)).any():
        row = wrong.argmax()
        raise table.error(
            row,
            f"a dividend of {dividend[row]:g} cannot be paid on a price of {before[row]:g}; "
            "give the cash for one share, in the unit of the prices",
        )


def _as_paid(table: Table, actions: Table | None, listed: Floats, implied: Floats) -> Floats:
    """The listed dividends, on the prices' scale. Vendors restate old ones for later splits."""
    rows = np.flatnonzero((listed > 0) & (implied > 0))
    ratios = listed[rows] / implied[rows]
    if actions and len(rows) and np.median(ratios) > 1.15:
        row = rows[np.argsort(ratios)[len(rows) // 2]]
        raise table.error(
            row,
            f"{actions.origin} lists a dividend of {listed[row]:g} where the adjusted close "
            f"implies {implied[row]:.4g}, so the prices are adjusted already; remove `actions`",
        )
    paid, restated = listed.copy(), rows[ratios < 0.85]
    paid[restated] = implied[restated]
    table.count("dividends taken from the adjusted close", len(restated))
    return paid


def _check_scale(table: Table, actions: Table, dividend: Floats) -> None:
    """Prices may hold a split from after their last bar. Dividends then outsize their falls."""
    later = _neutral(actions.columns, len(actions))[1][actions.sessions() > table.sessions()[-1]]
    rows = np.flatnonzero(dividend[1:] > 0) + 1
    if len(rows) and later.prod() > 1:
        before = table.columns["close"][rows - 1]
        paid, fell = dividend[rows] / before, 1 - table.columns["open"][rows] / before
        if paid.sum() > 0.03 * np.sqrt(len(rows)) and fell.sum() < paid.sum() / 3:
            raise table.error(
                rows[0],
                f"the prices do not fall by the dividends in {actions.origin}, so they are "
                "adjusted already for its later splits; remove `actions`",
            )


def _adjusted_already(table: Table, actions: Table, hidden: Floats) -> DataError:
    row = np.flatnonzero(hidden != 1)[-1]
    return table.error(
        row,
        f"{actions.origin} lists a split of {hidden[row]:g} that the prices do not show, so they "
        "are adjusted already; remove `actions`",
    )
