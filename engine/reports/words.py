"""Numbers, times and names as a reader wants them. What is undefined is a dash."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"

FIGURES = {
    "total_return": "Return",
    "cagr": "CAGR",
    "volatility": "Volatility",
    "sharpe": "Sharpe ratio",
    "sortino": "Sortino ratio",
    "calmar": "Calmar ratio",
    "max_drawdown": "Max drawdown",
    "exposure": "Time in market",
    "acarr": "ACARR",
    "trades": "Trades",
    "win_rate": "Win rate",
    "count": "Forecasts",
    "hit_rate": "Hit rate",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "specificity": "Specificity",
    "auc": "AUC",
    "macro_precision": "Precision, buys and sells",
    "macro_recall": "Recall, buys and sells",
    "mape": "Price error (MAPE)",
    "rmse": "Error (RMSE)",
    "qlike": "QLIKE",
    "ic": "IC",
    "rank_ic": "Rank IC",
}
PROTOCOLS = {
    "walk_forward": "walk-forward",
    "holdout": "hold-out",
    "monte_carlo": "Monte Carlo windows",
    "in_sample": "in sample",
}
TESTS = {"wilcoxon": "Wilcoxon", "paired_t": "paired t", "two_proportion_z": "two-proportion z"}
_PLACES = {"sharpe": 2, "sortino": 2, "calmar": 2, "auc": 3, "f1": 3, "trades": 0, "count": 0}
_PLACES |= {"qlike": 3, "ic": 3, "rank_ic": 3}
_YEAR = 31_557_600
_UNITS = {"month": _YEAR / 12, "day": 86_400, "hour": 3600, "minute": 60}
_ACRONYMS = {"sec", "finra", "taf", "ptm", "sfc", "afrc", "hkex", "stt", "gst", "sebi", "csrc"}


def number(value: float | None, places: int = 2, signed: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    text = f"{abs(value):.2e}" if abs(value) >= 1e15 else f"{abs(value):,.{places}f}"
    if not text.strip("0."):
        return text
    return (MINUS if value < 0 else "+" if signed else "") + text


def percent(fraction: float | None, signed: bool = False) -> str:
    if fraction is None or not math.isfinite(fraction):
        return MISSING
    size = abs(fraction)
    if size >= 1e5:
        return f"{MINUS if fraction < 0 else '+' * signed}{size * 100:.1e}%"
    places = 0 if size >= 1 else 2 if 0 < size < 0.001 else 1
    return f"{number(fraction * 100, places, signed)}%"


def gain(fraction: float | None) -> str:
    return percent(fraction, signed=True)


def points(difference: float) -> str:
    """A gap between two percentages."""
    return gain(difference).rstrip("%")


def money(amount: float | None, signed: bool = False) -> str:
    return number(amount, 0 if amount and abs(amount) >= 1000 else 2, signed)


def precise(value: float | None) -> str:
    """A price or a quantity, which may be 0.00001234 or 1,250,000."""
    if not value or not math.isfinite(value):
        return number(value, 0)
    places = min(max(5 - math.floor(math.log10(abs(value))), 2), 12)
    text = number(value, places)
    return text if "e" in text else text.rstrip("0").rstrip(".")


def rate(fraction: float) -> str:
    """A cost, which may be a hundredth of a percent."""
    return f"{precise(float(f'{fraction * 100:.2g}'))}%"


def figure(key: str, value: float | None) -> str:
    """One of FIGURES, in its own unit."""
    if key in _PLACES:
        return number(value, _PLACES[key])
    if key == "rmse":
        return precise(value)
    if key == "mape" and value is not None:
        return f"{value:.3%}"
    return percent(value, signed=key in ("total_return", "cagr", "acarr"))


def too_short_for(years: float) -> tuple[str, ...]:
    """The figures that would stretch a run of this length into a year, and mislead."""
    if years < 1 / 52:
        return "cagr", "calmar", "sharpe", "sortino"
    return ("cagr", "calmar") if years < 1 else ()


def figure_name(key: str) -> str:
    return FIGURES.get(key) or title(key)


def is_share(key: str) -> bool:
    """Whether the figure is shown as a percentage."""
    return key not in _PLACES and key != "rmse"


def title(key: str) -> str:
    """sec_fee becomes SEC fee."""
    text = " ".join(word.upper() if word in _ACRONYMS else word for word in key.split("_"))
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], noun: str = "symbol") -> str:
    """The names, or how many there are."""
    return ", ".join(names) if len(names) <= 5 else counted(len(names), noun)


def price_kind(kind: str) -> str:
    return "prices as given" if kind == "as given" else f"{kind} prices"


def period(span: Mapping[str, Any]) -> str:
    return f"{moment(span['start'])} to {moment(span['end'])}"


def years_in(span: Mapping[str, Any]) -> float:
    start, end = (datetime.fromisoformat(span[key][:19]) for key in ("start", "end"))
    return (end - start) / timedelta(days=365)


def moment(time: str | None) -> str:
    """An ISO time on its own clock, without a midnight or a zero second."""
    if not time:
        return MISSING
    text = time[:19].replace("T", " ")
    if len(text) == 19 and text.endswith(":00"):
        return text[:10] if text.endswith("00:00:00") else text[:16]
    return text


def duration(seconds: float) -> str:
    if seconds >= 2 * _YEAR:
        return f"{seconds / _YEAR:.1f} years"
    for name, length in _UNITS.items():
        if seconds >= 2 * length or abs(seconds / length - 1) < 0.02:
            return counted(round(seconds / length), name)
    return counted(round(seconds), "second")


def shortened(text: str, most: int) -> str:
    """Variants differ at the end. The cut falls between words where it can."""
    if len(text) <= most:
        return text
    end = text[1 - most :]
    return f"…{end[max(end.find(' '), 0) :]}"


def paper_command(status: Mapping[str, Any]) -> str:
    """The command that runs a paper account again."""
    return f"foretrade paper {status['name']}" + " --replay" * (status["source"] == "replay")
