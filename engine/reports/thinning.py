"""Long series as short JSON lists that draw the same picture."""

import math
from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.engine.metrics.performance import Floats

Rows = NDArray[np.intp]

# About one for each pixel across a chart.
BUCKETS = 1000


def outline(*series: Floats, buckets: int = BUCKETS) -> Rows:
    """The rows of the first and last value, and of each series' high and low in every bucket."""
    count = len(series[0])
    if count <= 4 * buckets:
        return np.arange(count)
    size = math.ceil(count / buckets)
    starts = np.arange(0, count, size)
    rows = [np.array([0, count - 1])]
    for values in series:
        whole, last = values[: starts[-1]].reshape(-1, size), values[starts[-1] :]
        rows += [
            starts + np.append(pick(whole, axis=1), pick(last)) for pick in (np.argmin, np.argmax)
        ]
    return np.unique(np.concatenate(rows))


def numbers(values: Any, digits: int = 6) -> list[Any]:
    """Rounded to significant digits, with None for what is not a number."""
    values = np.asarray(values, float)
    known = np.isfinite(values)
    sizes = np.log10(np.abs(values), out=np.zeros_like(values), where=known & (values != 0))
    scale = 10.0 ** np.clip(digits - 1 - np.floor(sizes), 0, 22)
    rounded = np.rint(values * scale) / scale
    return (
        rounded.tolist()
        if known.all()
        else [v if math.isfinite(v) else None for v in rounded.tolist()]
    )


def wall_clock(times: Any) -> NDArray[np.datetime64]:
    """Times as their market's clock shows them."""
    return pd.DatetimeIndex(times).tz_localize(None).to_numpy()


def stamps(times: Any) -> list[str]:
    """ISO times, no finer than they need to be."""
    wall = wall_clock(times)
    known = wall[~np.isnat(wall)]
    unit: Any = next((u for u in "Dms" if (known == known.astype(f"M8[{u}]")).all()), "ms")
    return np.datetime_as_string(wall, unit).tolist()


def seconds(times: Any) -> Floats:
    """Since 1970, on the market's clock."""
    return wall_clock(times).astype("M8[us]").view(np.int64) / 1e6


def packed(values: Any, kind: str) -> str:
    """An array's bytes as text, which is smaller than a JSON list and far quicker to write."""
    with np.errstate(over="ignore"):
        return b64encode(np.asarray(values).astype(f"<{kind}").tobytes()).decode()
