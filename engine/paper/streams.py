"""Recorded bars and outside series, which grow without being copied."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.engine.config.instruments import InstrumentConfig
from foretrade.engine.paper.store import joined
from foretrade.feeds.bars import OHLCV, PRICES, Bars
from foretrade.feeds.contract import ContractSpec
from foretrade.feeds.funding import RecordedFunding
from foretrade.feeds.live.source import extra_columns
from foretrade.feeds.series import Series
from foretrade.feeds.terms import FUNDING, Conversion, Terms
from foretrade.feeds.time.periods import ArrivedBars
from foretrade.feeds.time.sessions import TradingHours

Times = NDArray[np.int64]
Block = tuple[int, bytes]
_TIME_FIELDS = 2
MARKS, RATES = "marks", "rates"


class Stream:
    """Rows of a stamp, the time it became known, and floats: eight little-endian bytes each."""

    def __init__(self, number: int, shape: dict[str, Any]) -> None:
        self.number, self.shape = number, shape
        """The number is its place in the journal, for good. Recorded events name a symbol by it."""
        self.name: str = shape["name"]
        self.is_prices, self.is_series = shape["kind"] == "bars", shape["kind"] == "series"
        self.length = self.checksum = 0
        self.is_new = False
        """Whether this process has added it to the journal."""
        self.beside: dict[str, Stream] = {}
        """By kind, a symbol's streams of funding, mark prices and exchange rates."""
        self._stated: Terms | None = None
        self._has_late = False
        self._table = np.empty((_TIME_FIELDS + len(shape["columns"]), 0), "<i8")
        self._columns = pd.Index(shape["columns"])
        self._timeframe = pd.Timedelta(shape["timeframe"])
        self._dtype = pd.DatetimeTZDtype("ns", shape["tz"]) if shape["tz"] else "M8[ns]"

    @classmethod
    def of_bars(cls, number: int, bars: Bars) -> Stream:
        details: dict[str, Any] = {
            "columns": [*OHLCV, *extra_columns(bars.frame)],
            "prices": bars.prices,
            "close_only": bars.close_only,
            "instrument": bars.instrument and asdict(bars.instrument),
            "repairs": bars.repairs,
            "hours": bars.hours.as_dict(),
        }
        if bars.end_slack:
            details["end_slack"] = bars.end_slack
        stream = cls(number, _shape("bars", bars.symbol, bars) | details)
        stream.is_new = True
        return stream

    @classmethod
    def of_terms(cls, number: int, kind: str, name: str) -> Stream:
        """A symbol's funding or mark prices, or a currency's rates."""
        columns = PRICES if kind == MARKS else ["rate"]
        return cls(
            number, {"kind": kind, "name": name, "columns": columns, "timeframe": 0, "tz": None}
        )

    @classmethod
    def of_series(cls, number: int, name: str, series: Series) -> Stream:
        return cls(number, _shape("series", name, series))

    @property
    def stamps(self) -> Times:
        return self._table[0, : self.length]

    @property
    def known_at(self) -> Times:
        return self._table[1, : self.length]

    @property
    def values(self) -> NDArray[np.float64]:
        return self._table[_TIME_FIELDS:, : self.length].view("<f8").T

    @property
    def last_close(self) -> float:
        return float(self._table[_TIME_FIELDS + OHLCV.index("close")].view("<f8")[self.length - 1])

    def add(self, stamps: Times, known_at: Times, values: Any) -> Block:
        """Append rows, and return them as a block for the journal."""
        floats = np.asarray(values, "<f8").view("<i8")
        block = np.column_stack([stamps, known_at, floats]).astype("<i8", copy=False).tobytes()
        self.load(block)
        return self.number, block

    def add_frame(self, frame: pd.DataFrame, known_at: Times) -> Block:
        return self.add(frame.index.asi8, known_at, frame.reindex(columns=self._columns))

    def load(self, block: bytes) -> None:
        rows = np.frombuffer(block, "<i8").reshape(-1, len(self._table))
        end = self.length + len(rows)
        if end > self._table.shape[1]:
            larger = np.empty((len(self._table), end + end // 8 + 64), "<i8")
            larger[:, : self.length] = self._table[:, : self.length]
            self._table = larger
        self._table[:, self.length : end] = rows.T
        if self.is_prices and not self._has_late:
            self._has_late = not np.array_equal(rows[:, 1], self.closes_at(rows[:, 0]))
        self.length, self.checksum = end, zlib.crc32(block, self.checksum)

    def complete_spec(self, spec: ContractSpec | None) -> None:
        """Add the kind and the currency that its source gives, if none was recorded.

        Its prices have counted as they were quoted, so pence stay a currency of their own.
        """
        recorded = self.shape["instrument"] or {}
        if spec and not recorded.get("currency"):
            learnt = {"kind": spec.kind, "from_exchange": spec.from_exchange}
            self.shape["instrument"] = recorded | learnt | {"currency": spec.quoting_unit}
            vars(self).pop("_details", None)

    def take_settings(self, instruments: Mapping[str, InstrumentConfig]) -> None:
        """Its kind and multiplier are recorded for good. Its margins and costs are the entry's."""
        fixed, own = self.shape.get("terms", {}), instruments.get(self.name)
        costs = {"market": fixed["market"]} if "market" in fixed else {}
        terms = Terms(fixed.get("kind", "spot"), fixed.get("multiplier", 1.0), costs=costs)
        if own:
            margins = own.margin, own.maintenance_margin
            terms = Terms(terms.kind, terms.multiplier, *margins, costs | own.costs())
        self._stated = None if terms.is_plain and not self.beside else terms

    def terms(self) -> Terms | None:
        if not (terms := self._stated):
            return None
        if paid := self.beside.get(FUNDING):
            rates, times = paid.values[:, 0], paid.known_at
            known = (self.name, times[rates == rates], rates[rates == rates], "its data")
            funding = RecordedFunding(*known, unknown=times[rates != rates])
            terms = replace(terms, funding=funding, marks=self.beside[MARKS]._frame())
        if own := self.beside.get(RATES):
            pair = f"{own.name}/{self.shape['terms']['account']}"
            terms = replace(terms, conversion=Conversion(pair, own.known_at, own.values[:, 0]))
        return terms

    def bars(self, as_arrived: bool = False) -> Bars:
        """The bars so far, as a backtest would read them or as they came."""
        details: dict[str, Any] = self._details | {"frame": self._frame(), "terms": self.terms()}
        if as_arrived:
            arrivals = {(self.length, self._timeframe): self.known_at}
            return ArrivedBars(arrivals=arrivals, has_late=self._has_late, **details)
        return Bars(**details)

    def series(self) -> Series:
        return Series(self._frame(), self.known_at, self._timeframe, tuple(self.shape["notes"]))

    def closes_at(self, stamps: Times) -> Times:
        return self._details["hours"].bar_closes(stamps, self._timeframe)

    def opens_at(self, stamp: int) -> int:
        """When a bar that is yet to be added opened."""
        frame = pd.DataFrame(index=self.index(np.array([stamp])))
        return int(Bars(frame=frame, **self._details).opens_at[0])

    def count_until(self, time: int) -> int:
        return int(self.known_at.searchsorted(time, "right"))

    def index(self, stamps: Times) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(stamps, dtype=self._dtype, name="time", copy=False)

    def _frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.index(self.stamps), self._columns, copy=False)

    @cached_property
    def _details(self) -> dict[str, Any]:
        shape = self.shape
        return {key: shape[key] for key in ("prices", "close_only", "repairs")} | {
            "symbol": self.name,
            "timeframe": self._timeframe,
            "instrument": shape["instrument"] and ContractSpec(**shape["instrument"]),
            "notes": tuple(shape["notes"]),
            "end_slack": shape.get("end_slack", 0),
            "hours": TradingHours.from_dict(shape.get("hours") or {"zone": shape["zone"]}),
        }


def _shape(kind: str, name: str, source: Bars | Series) -> dict[str, Any]:
    zone = source.frame.index.tz
    return {
        "kind": kind,
        "name": name,
        "columns": source.frame.columns.tolist(),
        "timeframe": source.timeframe.value,
        "tz": zone and str(zone),
        "notes": list(source.notes),
    }


def read_streams(meta: dict[str, Any], blocks: Iterable[Block]) -> list[Stream]:
    """A journal's streams, checked against the sums written with them."""
    streams = [Stream(*numbered) for numbered in enumerate(meta["account"]["streams"])]
    data = joined(blocks)
    for stream, written in zip(streams, meta["state"]["streams"], strict=True):
        stream.load(data.pop(stream.number, b""))
        if [stream.length, stream.checksum] != written:
            raise ValueError(f"the bars of {stream.name} are not those that were written")
    link(streams)
    return streams


def link(streams: list[Stream]) -> None:
    """Give each symbol the streams that go with its bars."""
    found = {(one.shape["kind"], one.name): one for one in streams}
    for one in prices_of(streams):
        currency = one.shape.get("terms", {}).get("currency")
        keys = (FUNDING, one.name), (MARKS, one.name), (RATES, currency)
        one.beside = {key[0]: found[key] for key in keys if key in found}


def prices_of(streams: Iterable[Stream]) -> list[Stream]:
    return [stream for stream in streams if stream.is_prices]


def latest_time(streams: Iterable[Stream]) -> int:
    """When the newest bar became known."""
    return max(int(one.known_at[-1]) for one in prices_of(streams) if one.length)
