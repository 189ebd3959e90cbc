"""Which of a sheet's columns is which."""

from dataclasses import replace

import pandas as pd

from foretrade.feeds.bars import OHLCV
from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.reading.names import ROLES, candidates, identifier, key
from foretrade.feeds.reading.sheet import Cells, Sheet
from foretrade.feeds.reading.stamps import CLOCK, looks_like_stamp

# The usual order, Coinbase's, and that of Bitfinex and KuCoin.
_PRICE_ORDERS = (OHLCV[:4], ("low", "high", "open", "close"), ("open", "close", "high", "low"))


def flat_sheets(sheet: Sheet) -> list[Sheet]:
    """Sheets with one level of labels: one for each symbol, where a second level names them."""
    if not all(isinstance(label, tuple) and len(label) > 1 for label in sheet.labels):
        return [sheet]
    levels = [list(map(str, level)) for level in zip(*sheet.labels, strict=False)]
    levels.sort(key=lambda level: len(candidates(tuple(dict.fromkeys(level)))))
    fields, symbols = levels[-1], max(levels[:-1], key=lambda level: len(set(level)))
    places: dict[str, list[int]] = {}
    for at, (field, symbol) in enumerate(zip(fields, symbols, strict=True)):
        places.setdefault(field and symbol, []).append(at)
    shared, sheets = places.pop("", []), []
    for symbol, own in places.items():
        own = sorted(shared + own)
        labels, columns = (
            [fields[at] or symbols[at] for at in own],
            [sheet.columns[at] for at in own],
        )
        sheets.append(replace(sheet, labels=labels, columns=columns, symbol=symbol))
    return sheets


def name_columns(sheet: Sheet, config: DataConfig) -> dict[str, Cells]:
    """The sheet's columns under our names. `time` is always among them."""
    columns, given = sheet.columns[:], sheet.labels
    if isinstance(config.columns, list):
        given = [*config.columns, *[""] * len(columns)][: len(columns)]
    elif all(isinstance(label, int) for label in given):
        given = _by_position(sheet, columns)
    labels = [str(label).strip() for label in given]
    if (index := sheet.index) is not None:
        columns.append(index)
        labels.append("open time" if index.dtype.kind == "M" else str(index.name or ""))

    found = candidates(tuple(labels))
    chosen = {role: positions[0] for role, positions in found.items()}
    ignored = _apply_setting(chosen, labels, sheet, config)
    if "time" not in chosen:
        chosen["time"] = _time_by_content(sheet, columns, labels, set(chosen.values()))
    named = {role: columns[at] for role, at in chosen.items()}
    if len(found.get("time", ())) > 1:
        names = [*sheet.labels, None if index is None else index.name]
        times = {
            at: pd.Series(columns[at], name=names[at]) for at in (chosen["time"], *found["time"])
        }
        named["time"] = _with_clock(
            times[chosen["time"]], [times[at] for at in found["time"]]
        ).array
    if "close" in chosen:
        _refuse_twins(sheet, columns, labels, chosen)
    used = {*chosen.values(), *found.get("time", ()), *found.get("symbol", ()), *ignored}
    for at, label in enumerate(labels):
        if at not in used and (name := identifier(label)) and not name.startswith("unnamed"):
            named.setdefault(f"{name}_2" if name in ROLES else name, columns[at])
    return named


def _apply_setting(
    chosen: dict[str, int], labels: list[str], sheet: Sheet, config: DataConfig
) -> set[int]:
    """Let `columns` overrule the choice. Returns the positions that it says to ignore."""
    ignored = set()
    for name, label in config.columns.items() if isinstance(config.columns, dict) else ():
        role = "time" if name == "date" else name
        if label is None:
            ignored.add(chosen.pop(role, -1))
            continue
        matches = [at for at, other in enumerate(labels) if other == label]
        matches = matches or [at for at, other in enumerate(labels) if key(other) == key(label)]
        if not matches:
            raise DataError(f"{sheet.origin} has no column {label!r}; it has {listed(labels)}")
        for other in [other for other, at in chosen.items() if at == matches[0]]:
            del chosen[other]
        chosen[role] = matches[0]
    return ignored


def listed(names: list[str]) -> str:
    names = [name[:40] for name in names if name]
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def _refuse_twins(
    sheet: Sheet, columns: list[Cells], labels: list[str], chosen: dict[str, int]
) -> None:
    label = labels[chosen["close"]]
    if labels.count(label) > 1:
        twins = [column for column, other in zip(columns, labels, strict=True) if other == label]
        if not all(pd.Series(twins[0]).equals(pd.Series(twin)) for twin in twins):
            raise DataError(
                f"{sheet.origin} has {len(twins)} columns named {label!r}; "
                "name each column in order with `columns: [date, open, ...]`"
            )


def _typical(cells: Cells) -> str:
    """One of a column's early cells, past any oddity in its first row."""
    early = pd.Series(cells[:9]).dropna()
    early = early if len(early) else pd.Series(cells).dropna()
    return str(early.iloc[len(early) // 2]).strip() if len(early) else ""


def _time_by_content(sheet: Sheet, columns: list[Cells], labels: list[str], taken: set[int]) -> int:
    for at, column in enumerate(columns):
        if at not in taken and _holds_stamps(column):
            return at
    raise DataError(
        f"{sheet.origin} has no column of dates among {listed(labels)}; "
        "name it with `columns: {date: NAME}`"
    )


def _holds_stamps(cells: Cells) -> bool:
    if cells.dtype.kind == "M":
        return bool(pd.notna(cells).any())
    return isinstance(cells.dtype, pd.PeriodDtype) or looks_like_stamp(_typical(cells))


def _with_clock(chosen: pd.Series, times: list[pd.Series]) -> pd.Series:
    """Join a date to the time of day, where that has a column of its own."""
    clocks = [cells for cells in times if CLOCK.fullmatch(_typical(cells)) or _is_hhmm(cells)]
    dates = [cells for cells in (chosen, *times) if not any(cells is clock for clock in clocks)]
    if not clocks or not dates:
        return chosen
    first = _typical(dates[0])
    if _is_epoch(first) or (":" in first and not first.endswith("00:00:00")):
        return dates[0]
    date, clock = (cells.astype("str").str.strip() for cells in (dates[0], clocks[0]))
    if _is_hhmm(clocks[0]):
        clock = clock.str.removesuffix(".0").str.zfill(6 if clocks[0].max() > 2400 else 4)
    date = date.str.removesuffix(" 00:00:00").str.removesuffix(".0")
    return date + " " + clock


def _is_epoch(text: str) -> bool:
    return text[:9].isdigit() and len(text) > 8


def _is_hhmm(cells: pd.Series) -> bool:
    """Whether whole numbers are times of day, such as 930 or 153000, and not years or months."""
    return cells.dtype.kind in "if" and key(cells.name) == "time" and cells.max() <= 240000


def _by_position(sheet: Sheet, columns: list[Cells]) -> list[str]:
    """Names for a table with no header: a symbol perhaps, the stamp, then the prices and volume."""
    firsts = [_typical(column) for column in columns]
    at = next((at for at, cell in enumerate(firsts) if looks_like_stamp(cell)), 0)
    labels = ["symbol" if cell[:1].isalpha() else "" for cell in firsts[:at]] + ["date"]
    for cell in firsts[at + 1 : at + 3]:
        if not (CLOCK.fullmatch(cell) or cell[:1].isalpha()):
            break
        labels.append("symbol" if cell[:1].isalpha() else "time")
    values = [column for column, cell in zip(columns, firsts, strict=True) if cell][len(labels) :]
    if len(values) == 1:
        labels.append("close")
    elif len(values) < 4:
        raise DataError(
            f"{sheet.origin} has no header; name its columns with `columns: [date, close, ...]`"
        )
    else:
        labels += _price_labels(sheet, values)
    return [*labels, *[""] * len(columns)][: len(columns)]


def _price_labels(sheet: Sheet, columns: list[Cells]) -> list[str]:
    """Open, high, low, close and volume, unless the numbers show one of the other usual orders."""
    numbers = [pd.to_numeric(pd.Series(cells[:500]), errors="coerce") for cells in columns[:6]]
    close, rest = numbers[3], numbers[4:]

    def misfit(order: tuple[str, ...]) -> int:
        bar = dict(zip(order, numbers, strict=False))
        return sum(
            int(((bar[name] > bar["high"]) | (bar[name] < bar["low"])).sum()) for name in bar
        )

    fitting = [order for order in _PRICE_ORDERS if not misfit(order)]
    if fitting and fitting[0] != OHLCV[:4]:
        if len(fitting) > 1:
            raise DataError(
                f"{sheet.origin} has no header, and its prices fit several orders; name them with "
                "`columns: [date, open, close, high, low, volume]` or the like"
            )
        return [*fitting[0], "volume"]
    # A column that moves with the close is no volume.
    steps = (rest[0] / close).pct_change().abs() if len(rest) == 2 else None
    if steps is not None and rest[0].nunique() > 1 and steps.clip(upper=1).quantile(0.75) < 0.03:
        return [*OHLCV[:4], "adj_close" if len(columns) == 6 else "vwap", "volume"]
    return list(OHLCV)
