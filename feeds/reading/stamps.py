"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from foretrade.feeds.config import DataConfig
from foretrade.feeds.time.clock import localized, time_index

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_STAMP = re.compile(
    rf"""(\w+,?\ )?(\d{{1,4}}([-/.])\d\d?\3\d{{1,4}} | \d{{4}}年.* | \d{{4}}([-/]\d\d|-?Q\d|M\d\d)
    | (\d\d?\w{{0,2}}[-/. ]*)?{_MONTH}[-/ ]*\d[-/,\w ]* | \d{{4}}-{_MONTH}-\d\d?
    | (18|19|20)\d\d[01]\d[0-3]\d | -?\d{{9,19}}(\.\d+)?)([T_, ].*)?""",
    re.VERBOSE | re.IGNORECASE,
)
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AP]M)?(Z|[-+][\d:]+)?", re.IGNORECASE)
_OFFSET = r" *(Z|UTC|GMT|(UTC|GMT)? ?[-+]\d\d?(:?\d\d)?)$"
_ZONE_NAME = r" [A-Za-z]+(?:/[A-Za-z_-]{2,30}){1,2}$"
_YEAR_LAST = r"^(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)\b"
_NUMBER = r"-?\d+([.,]\d+)?"
_NS_PER = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
NAT = np.iinfo(np.int64).min


class StampError(Exception):
    """Stamps that can be read in two ways. `row` shows it."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def looks_like_stamp(cell: object) -> bool:
    text = str(cell).strip(" '=\"")
    return len(text) < 60 and bool(_STAMP.fullmatch(text))


def parse_stamps(
    cells: Any, config: DataConfig
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex | None]:
    """The stamps, NaT where unreadable, and the wall-clock times of any written with an offset."""
    if cells.dtype.kind == "M":
        return in_nanoseconds(cells), None
    if isinstance(cells.dtype, pd.PeriodDtype):
        return in_nanoseconds(pd.PeriodIndex(cells).to_timestamp()), None
    if isinstance(cells.dtype, pd.StringDtype) and not config.date_format:
        with suppress(pa.ArrowInvalid):
            return _iso_with_offsets(pa.array(pd.array(cells, copy=False)))
    cells = pd.Series(cells).reset_index(drop=True)
    if config.date_format:
        return _formatted(cells, config.date_format)
    if cells.dtype.kind in "iuf":
        return _from_numbers(cells.dropna()).reindex(cells.index).pipe(in_nanoseconds), None
    text = cells.astype("str").str.strip(" \t\xa0'=\"")
    if text[:50].str.fullmatch(_NUMBER).sum() > text[:50].count() / 2:
        numeric = text.str.fullmatch(_NUMBER)
        numbers = pd.to_numeric(text[numeric].str.replace(",", "."))
        return _from_numbers(numbers).reindex(cells.index).pipe(in_nanoseconds), None
    return _from_text(text, config)


def in_nanoseconds(stamps: Any) -> pd.DatetimeIndex:
    """As `as_unit("ns")`, several times faster, with NaT for what nanoseconds cannot hold."""
    if isinstance(stamps, np.ndarray):
        unit, counts, zone = np.datetime_data(stamps.dtype)[0], stamps.view(np.int64), None
    else:
        index = (
            stamps if isinstance(stamps, pd.DatetimeIndex) else pd.DatetimeIndex(stamps, copy=False)
        )
        if index.unit == "ns":
            return index if index.name == "time" else index.rename("time")
        unit, counts, zone = index.unit, index.asi8, index.tz
    scale = _NS_PER[unit]
    limit = 9 * 10**18 // scale
    values = counts * scale
    if len(counts) and not -limit < counts.min() <= counts.max() < limit:
        values[(counts <= -limit) | (counts >= limit)] = NAT
    return time_index(values, zone)


def _formatted(cells: pd.Series, form: str) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex | None]:
    if cells.dtype.kind in "iuf":
        # Read as numbers, 02012024 has lost its zero.
        width = len(date(2000, 1, 1).strftime(form))
        cells = cells.round().astype("Int64").astype("str").str.zfill(width)
    text = cells.astype("str").str.strip()
    try:
        stamps = pd.to_datetime(text, format=form, errors="coerce", utc="%z" in form.lower())
        if "%z" not in form:
            return in_nanoseconds(stamps), None
        wall = pd.to_datetime(
            text, format=form.replace("%z", "").strip(), exact=False, errors="coerce"
        )
    except (ValueError, re.error) as error:
        raise StampError(0, f"cannot be read with `date_format`: {error}") from None
    return in_nanoseconds(stamps), in_nanoseconds(wall)


def _from_numbers(numbers: pd.Series) -> pd.Series:
    """Years, dates run together, spreadsheet days, or epoch stamps in any mix of units."""
    values = numbers.to_numpy(np.int64 if numbers.dtype.kind in "iu" else float)
    middle = np.median(values) if len(values) else 0
    for digits, form in enumerate(["%Y", "%Y%m", "%Y%m%d", "", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]):
        if form and 1800 <= middle / 100**digits < 2100:
            text = numbers.astype("str").str.removesuffix(".0")
            stamps = pd.to_datetime(text, format=form, errors="coerce")
            if stamps.count() > len(stamps) / 2:
                return stamps
    size = np.abs(values)
    if 10_000 < middle < 80_000:
        days = numbers.where(size < 80_000)
        return pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("s")
    scale = 1000 ** (3 - np.searchsorted([1e11, 1e14, 1e17], size))
    if len(values) and (size / 1e9 * scale).min() < 9e8:
        # Near 1970 a stamp's size does not tell its unit, so the largest speaks for all.
        scale = scale.min()
    valid = (size / 1e9 * scale < 9e9) & (size.max(initial=0) > 1e7)
    values = np.where(valid, values, 0)
    whole = values.astype(np.int64)
    stamps = whole * scale
    if values.dtype.kind == "f":
        stamps += np.round((values - whole) * scale, -3).astype(np.int64)
    return pd.Series(time_index(np.where(valid, stamps, NAT), "UTC"), numbers.index)


def _from_text(
    text: pd.Series, config: DataConfig
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex | None]:
    if text[:50].str.contains(_ZONE_NAME).any():
        return _in_named_zones(text, config)
    zoned = text.str.contains(r":\d\d(?:\.\d+)? *(?:[AP]M *)?(?:Z|UTC|GMT|[-+]\d)")
    if not zoned.any():
        return _wall_clock(text, config), None
    text = text.str.removesuffix(")").str.replace(r" \([A-Za-z ]+$", "", regex=True)
    if zoned.all() and text.str.endswith("Z").all():
        return _wall_clock(text.str.removesuffix("Z"), config).tz_localize("UTC"), None
    wall = _wall_clock(text.mask(zoned, text.str.replace(_OFFSET, "", regex=True)), config)
    lacking = ~zoned.to_numpy() & wall.notna()
    if lacking.any():
        if (wall.dropna() == wall.dropna().normalize()).all():
            return wall, None
        raise StampError(int(lacking.argmax()), "has no UTC offset, though other stamps have one")
    moments = wall.asi8 - _offsets(pa.array(text))
    return time_index(np.where(wall.isna(), NAT, moments), "UTC"), wall


def _iso_with_offsets(text: pa.Array) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """Stamps as yfinance and most programs write them. Raises if one of them needs respelling."""
    utc = text.cast(pa.timestamp("us", "UTC")).to_numpy(zero_copy_only=False)
    moments = in_nanoseconds(utc).asi8
    wall = np.where(moments == NAT, NAT, moments + _offsets(text))
    return time_index(moments, "UTC"), time_index(wall)


def _offsets(text: pa.Array) -> NDArray[np.int64]:
    endings = compute.utf8_slice_codeunits(text, -6)
    kinds = endings.unique()
    offsets = np.array([_offset(str(ending)) for ending in kinds.to_pylist()], np.int64)
    return offsets[compute.index_in(endings, kinds).to_numpy()]


def _in_named_zones(
    text: pd.Series, config: DataConfig
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex | None]:
    """Stamps that end in a zone, as Interactive Brokers writes them: `09:30:00 US/Eastern`."""
    names = text.str.extract(f"({_ZONE_NAME})")[0].str.strip()
    wall = _wall_clock(text.str.replace(_ZONE_NAME, "", regex=True), config)
    name = names.dropna().iloc[0]
    if (other := (names != name).to_numpy() & wall.notna()).any():
        raise StampError(int(other.argmax()), f"is not in {name}, as other stamps are")
    try:
        zone = ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise StampError(int(names.notna().argmax()), "names no known time zone") from None
    return localized(wall, zone), None


def _offset(ending: str) -> int:
    match = re.search(r"([-+])(\d\d?):?(\d\d)?$", ending)
    if not match:
        return 0
    return int(f"{match[1]}1") * (int(match[2]) * 60 + int(match[3] or 0)) * 60 * 10**9


def _wall_clock(text: pd.Series, config: DataConfig) -> pd.DatetimeIndex:
    """Read ISO stamps as they are, and respell all others as ISO first."""
    is_iso = text.str.match(r"\d{4}")
    stamps = _iso(text.where(is_iso))
    rest = stamps.isna() & text.notna().to_numpy()
    if not rest.any():
        return stamps
    values = stamps.asi8.copy()
    values[rest] = _respelt(text[rest], config)
    return time_index(values)


def _iso(text: pd.Series) -> pd.DatetimeIndex:
    stamps = pd.to_datetime(text, format="ISO8601", errors="coerce", cache=False, utc=True)
    return in_nanoseconds(stamps.dt.tz_localize(None))


def _respelt(text: pd.Series, config: DataConfig) -> NDArray[np.int64]:
    def swap(pattern: str, replacement: str) -> None:
        nonlocal text
        text = text.str.replace(pattern, replacement, regex=True)

    text = text.str.lower()
    swap("[ \t\xa0\u202f,]+", " ")
    swap(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.? |日", "")
    swap(r"(\d)(st|nd|rd|th)\b", r"\1")
    swap(r"[年月]", "-")
    swap(r"^(\d{4})m(\d\d)$", r"\1-\2")
    for quarter in range(4):
        swap(rf"^(\d{{4}})[- ]?q{quarter + 1}$", rf"\1-{3 * quarter + 1:02}")
    if text.str.contains(_MONTH).any():
        swap(rf"^({_MONTH})[-/ ]*(\d{{4}})$", r"1 \1 \2")
        swap(rf"^({_MONTH})[-/ ]*(\d\d?)[-/ ]+(\d\d)", r"\2 \1 \3")
        swap(rf"^(\d{{4}})[-/ ]({_MONTH})[-/ ](\d\d?)", r"\3 \2 \1")
        for number, month in enumerate(_MONTHS, 1):
            swap(rf"^(\d\d?)[-/. ]*{month}[a-z]*[-/. ]*(\d{{4}}|\d\d)", rf"\2-{number}-\1#")
    if (numeric := text.str.match(_YEAR_LAST) & ~text.str.contains("#")).any():
        order = r"\3-\2-\1" if _is_day_first(text[numeric], config) else r"\3-\1-\2"
        text = text.mask(numeric, text.str.replace(_YEAR_LAST, order, regex=True))
    swap("#", "")
    if (short := text.str.match(r"\d\d-")).any():
        past = text.str.slice(0, 2) > f"{(date.today().year + 1) % 100:02}"
        text = text.mask(short & past, "19" + text).mask(short & ~past, "20" + text)
    # Taiwan counts years from 1912.
    for year in text[text.str.match(r"1\d\d/")].str.slice(0, 3).unique():
        swap(f"^{year}/", f"{int(year) + 1911}/")

    morning, afternoon = text.str.endswith("am").to_numpy(), text.str.endswith("pm").to_numpy()
    swap(r"[- ]?[ap]m$", "")
    swap(r"[ t_](\d):", r" 0\1:")
    swap(r"(\d)[t_](\d)", r"\1 \2")
    stamps = _iso(text.where(text.str.match(r"\d{4}")))
    hours = 12 * (afternoon & (stamps.hour < 12)) - 12 * (morning & (stamps.hour == 12))
    return stamps.asi8 + hours * 3600 * 10**9


def _is_day_first(dates: pd.Series, config: DataConfig) -> bool:
    fields = dates[:500].str.extract(_YEAR_LAST)
    if len(fields[2].iloc[0]) == 2 and fields[2].nunique() > max(fields[0].nunique(), 2):
        raise StampError(dates.index[0], "may have the year first or last; set `date_format`")
    if config.dayfirst is not None:
        return config.dayfirst
    over_12 = r"(?:1[3-9]|[23]\d)[-/. ]"
    day_first = dates.str.match(over_12)
    month_first = dates.str.match(rf"\d\d?[-/. ]+{over_12}")
    if day_first.any() and month_first.any():
        rarer = min(day_first, month_first, key=np.count_nonzero)
        raise StampError(rarer.idxmax(), "has day and month in the other order than most rows")
    if not (day_first.any() or month_first.any()):
        if dates.str.match(r"\d\d?\.").all():
            return True
        cause = "may have the day or the month first; set `dayfirst: true` or `dayfirst: false`"
        raise StampError(dates.index[0], cause)
    return bool(day_first.any())
