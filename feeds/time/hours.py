"""Giving each symbol's rows their market's hours."""

from dataclasses import replace
from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np

from foretrade.feeds.checks import drop_rows
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.table import Table
from foretrade.feeds.time.clock import DAY_NS
from foretrade.feeds.time.sessions import TradingHours, infer_hours, is_named, parse_session
from foretrade.feeds.time.timeframe import DAY


def with_hours(tables: list[Table], config: DataConfig) -> list[Table]:
    """Hours come from all of a symbol's rows, so that they do not depend on `start` or `end`."""
    zoned = [table for table in tables if table.hours.zone or table.index.tz]
    naive = [table for table in tables if table.timeframe < DAY and table.index.tz is None]
    if zoned and naive:
        raise unknown_zone(naive[0].origin, zoned[0].origin)
    # Dates with no zone, among those of one market, are that market's.
    zones = {ZoneInfo(config.timezone)} if config.timezone else {one.hours.zone for one in zoned}
    usual = zones.pop() if len(zones) == 1 else None
    stated = parse_session(config.session) if config.session else None
    found = []
    for table in tables:
        if table.timeframe >= DAY:
            # An exchange's daily candles are its own, wherever the user is.
            hours = TradingHours(UTC) if config.exchange else stated or TradingHours()
            zone = hours.zone or table.hours.zone or usual
            hours = replace(hours, zone=zone) if zone else hours
            found.append(table if hours == table.hours else replace(table, hours=hours))
        elif stated:
            found.append(_in_session(table, replace(stated, zone=table.index.tz), config))
        elif config.exchange:
            found.append(replace(table, hours=TradingHours(table.index.tz)))
        else:
            found.append(replace(table, hours=infer_hours(table.index, table.timeframe)))
    return found


def unknown_zone(naive: str, zoned: str) -> DataError:
    return DataError(
        f"{naive} has times with no zone, and {zoned} has one, so their order is unknown. Give the "
        "former its `timezone`, such as Asia/Taipei or UTC"
    )


def _in_session(table: Table, hours: TradingHours, config: DataConfig) -> Table:
    """The intraday bars within the stated hours."""
    if hours.closes - hours.opens == DAY_NS:
        return replace(table, hours=hours)
    if hours.zone and not (config.timezone or is_named(hours.zone)):
        raise DataError(f"{table.origin}: set `timezone`, the zone of the `session` hours")
    stamps = table.index.asi8
    ends, dates = stamps + table.timeframe.value, hours.dates(stamps)
    opens, closes = hours.open_of(dates), hours.close_of(dates)
    outside = ends <= opens
    if outside.any():  # trading goes on, so a bar across the open or close has prices from outside
        outside = (stamps < opens) | (ends > closes)
    if outside.all():
        raise DataError(f"{table.origin} has no bars within the `session` {config.session}")
    table.count("bars outside the session dropped", np.count_nonzero(outside))
    return replace(drop_rows(table, outside), hours=replace(hours, ends_bars=True))
